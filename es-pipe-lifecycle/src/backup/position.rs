//! How far a restore point has read an index's writes: a stored format. No I/O.

use es_pipe_sources::changes::{Reached, ShardState, SourceIndex};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Position {
    /// Changes when the index is made anew or restored.
    identity: String,
    /// In the order of their numbers.
    shards: Vec<ShardPosition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct ShardPosition {
    history_uuid: String,
    primary_term: u64,
    /// The point has every document with a lower sequence number.
    next_seq_no: u64,
}

impl Position {
    pub(super) fn unread(index: &SourceIndex) -> Self {
        let shards = index.shards.iter().map(ShardState::unread).map(|state| ShardPosition {
            history_uuid: state.history,
            primary_term: state.term,
            next_seq_no: 0,
        });
        Self { identity: index.identities().concat(), shards: shards.collect() }
    }

    pub(super) fn next_of(&self, shard: u32) -> u64 {
        self.shards.get(shard as usize).map_or(0, |shard| shard.next_seq_no)
    }

    pub(super) fn advance(&mut self, shard: u32, next_seq_no: u64) {
        if let Some(shard) = self.shards.get_mut(shard as usize) {
            shard.next_seq_no = next_seq_no;
        }
    }

    /// How many writes the index had taken, over all its shards.
    pub(super) fn writes(&self) -> u64 {
        self.shards.iter().fold(0, |sum, shard| sum.saturating_add(shard.next_seq_no))
    }

    /// As a tracker of `index` has it.
    pub(super) fn reached(&self, index: &SourceIndex) -> Reached {
        let mut reached = Reached::unread(index);
        reached.sources = vec![self.identity.clone()];
        for (shard, known) in index.shards.iter().zip(&self.shards) {
            let state = reached.shards.entry(shard.name()).or_default();
            state.history = known.history_uuid.clone();
            state.term = known.primary_term;
            state.next = known.next_seq_no;
        }
        reached
    }

    /// Why reading on from here may miss a change of `index`, if it may.
    pub(super) fn reason_to_read_again(&self, index: &SourceIndex) -> Option<&'static str> {
        let reached = self.reached(index);
        if self.shards.len() != index.shards.len() || reached.check_history(index).is_err() {
            return Some("it was recreated or restored");
        }
        reached.reason_to_read_again(index)
    }

    /// Whether `index` has had no write past it.
    pub(super) fn is_at_end_of(&self, index: &SourceIndex) -> bool {
        self.reason_to_read_again(index).is_none() && self.reached(index).behind() == 0
    }
}
