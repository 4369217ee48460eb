//! How far an index's changes have been read: a stored format. No I/O.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use es_pipe_client::cluster::shards::{Shard, ShardPosition};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde::{Deserialize, Serialize};

use super::SourceIndex;
use super::replaced::former_names;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reached {
    /// The identities of the source's indices.
    pub sources: Vec<String>,
    /// Random. It names the folder of the shards' id logs, and changes when they are begun anew.
    #[serde(rename = "ledger")]
    pub id_log: u64,
    /// By the name of the shard.
    pub shards: BTreeMap<String, ShardState>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ShardState {
    /// The shard's history uuid.
    pub history: String,
    /// Its primary term.
    pub term: u64,
    /// Every document with a lower sequence number has been passed on.
    pub next: u64,
    /// The sequence number of the source's next write, at the last survey.
    pub end: u64,
    /// How far the id log's two lists had come.
    pub listed: [u64; 2],
}

impl ShardState {
    /// The state of a shard of which nothing has been read.
    pub fn unread(shard: &Shard) -> Self {
        Self {
            history: shard.position.history_uuid.clone().unwrap_or_default(),
            term: shard.position.primary_term.unwrap_or_default(),
            end: shard.end(),
            ..Self::default()
        }
    }

    /// The last write that has been passed on.
    fn position(&self) -> ShardPosition {
        ShardPosition {
            index_uuid: None,
            history_uuid: Some(self.history.clone()),
            primary_term: Some(self.term),
            seq_no: self.next.cast_signed().saturating_sub(1),
        }
    }
}

impl Reached {
    /// The state of a source of which nothing has been read.
    pub fn unread(source: &SourceIndex) -> Self {
        let shards = source.shards.iter().map(|shard| (shard.name(), ShardState::unread(shard)));
        Self { sources: source.identities(), id_log: fastrand::u64(..), shards: shards.collect() }
    }

    /// The folder of its id logs.
    pub fn folder(&self, ledger: &Path) -> PathBuf {
        ledger.join(format!("{:016x}", self.id_log))
    }

    pub fn is_unread(&self) -> bool {
        self.shards.values().all(|shard| shard.next == 0)
    }

    /// The writes that were still to be read at the last survey.
    pub fn behind(&self) -> u64 {
        self.shards.values().map(|shard| shard.end.saturating_sub(shard.next)).sum()
    }

    /// Refuses a source that is not the one whose changes were followed so far.
    pub fn check_history(&self, source: &SourceIndex) -> Result<()> {
        let was_rewound = source.shards.iter().any(|shard| {
            let known = self.shards.get(&shard.name());
            known.is_some_and(|known| !shard.position.continues(&known.position()))
        });
        let was_read = |index: &str| self.shards.contains_key(&format!("{index}/0"));
        let mut former = source.indices.iter().flat_map(|(index, it)| former_names(index, it));
        let is_same = source.is_among(&self.sources) || (source.is_stream && former.any(was_read));
        match was_rewound || !is_same {
            true => Err(Self::replaced(&source.name)),
            false => Ok(()),
        }
    }

    pub fn replaced(source: &str) -> Error {
        let message = format!(
            "{source} is not the index that was followed so far: it was recreated or restored. The \
             output is left alone, as it may hold what {source} has lost"
        );
        Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
    }

    /// Why reading on from here may miss a change, if it may.
    pub fn reason_to_read_again(&self, source: &SourceIndex) -> Option<&'static str> {
        let positions: BTreeMap<_, _> =
            source.shards.iter().map(|shard| (shard.name(), &shard.position)).collect();
        self.shards.iter().find_map(|(name, known)| match positions.get(name) {
            None => Some("one of the source's indices is gone"),
            // A failover undoes the writes that only the old primary had, and leaves no trace.
            Some(now) if now.has_failed_over_since(&known.position()) => {
                Some("a shard of the source has failed over or restarted")
            }
            Some(_) => None,
        })
    }
}
