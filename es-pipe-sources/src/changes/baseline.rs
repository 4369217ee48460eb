//! Starts a tracker from a copy that was made without it, such as a backup or a snapshot.

use std::collections::BTreeMap;
use std::io;

use es_pipe_client::cluster::search::Key;
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{Error, ErrorKind, Result};

use super::{ShardState, Tracker};
use crate::external_sort::{ExternalSort, Sorted};

const MEMORY: usize = 4 << 20;
const ENTRIES_AT_ONCE: usize = 20_000;

/// Sequence numbers and keys, by the name of their shard.
type Entries = BTreeMap<String, Vec<(u64, Key)>>;

/// The documents that a copy holds. They may come in any order, and wait in a temporary file. Its
/// methods block.
#[derive(Debug)]
pub struct Baseline(ExternalSort);

impl Baseline {
    pub fn new() -> Result<Self> {
        ExternalSort::new(MEMORY).map(Self).map_err(temporary_file_error)
    }

    /// Adds the document that had `seq_no` in the shard with this name, such as `logs/0`.
    pub fn add(&mut self, shard: &str, seq_no: u64, key: &Key) -> Result<()> {
        let line = serde_json::to_vec(&(shard, &key.id, &key.routing))?;
        self.0.add(seq_no.cast_signed(), |item| item.extend(line)).map_err(temporary_file_error)
    }
}

impl Tracker {
    /// Begins new id logs from `baseline`, so that the next round gives only what has changed since
    /// the copy. The caller has checked the history of `shards`.
    ///
    /// The copy must hold every document that is still below its shard's `next`. It may hold others
    /// too, and outdated versions. A shard that `shards` lacks is read from its start.
    pub async fn preload(
        &mut self,
        shards: &BTreeMap<String, ShardState>,
        baseline: Baseline,
    ) -> Result<()> {
        self.start_anew();
        for (name, known) in &mut self.reached.shards {
            known.next = shards.get(name).map_or(0, |copied| copied.next);
        }
        self.open_id_logs().await?;
        let sorted = spawn_blocking(move || baseline.0.finish()).await?;
        let mut sorted = sorted.map_err(temporary_file_error)?;
        loop {
            let entries;
            (entries, sorted) = spawn_blocking(move || (take(&mut sorted), sorted)).await?;
            let entries = entries.map_err(temporary_file_error)?;
            if entries.is_empty() {
                return self.sync().await.map(drop);
            }
            for (shard, entries) in entries {
                self.enter(&shard, entries).await?;
            }
        }
    }

    /// `entries` ascend, and follow those that were entered before.
    async fn enter(&self, shard: &str, entries: Vec<(u64, Key)>) -> Result<()> {
        let (Some(id_log), Some(known)) = (self.id_logs.get(shard), self.reached.shards.get(shard))
        else {
            let message =
                format!("the copy has documents of the shard {shard}, which is not there");
            return Err(Error::new(ErrorKind::Input, message));
        };
        let settled = entries.partition_point(|(seq_no, _)| *seq_no < known.next);
        let entering = id_log.with(move |lists| {
            let (settled, ahead) = entries.split_at(settled);
            lists.copied.add(settled.iter().map(|(seq_no, key)| (*seq_no, key)))?;
            lists.add_unsettled(ahead.iter().map(|(_, key)| key))
        });
        entering.await
    }
}

fn take(sorted: &mut Sorted) -> io::Result<Entries> {
    let mut entries = Entries::new();
    for _ in 0..ENTRIES_AT_ONCE {
        let Some((seq_no, line)) = sorted.pop()? else { break };
        let (shard, id, routing) = serde_json::from_slice(&line)?;
        entries.entry(shard).or_default().push((seq_no.cast_unsigned(), Key { id, routing }));
    }
    Ok(entries)
}

/// For a failure of a temporary file that holds ids.
pub fn temporary_file_error(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot keep ids in {} (TMPDIR names another folder)", folder.display());
    Error::new(ErrorKind::Other, message).with_source(cause)
}
