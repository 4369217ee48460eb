//! The documents of one index that a round has read. A stored format, with no I/O.

use std::ops::Not;

use es_pipe_client::cluster::shards::NO_WRITE;
use es_pipe_core::Result;
use serde::{Deserialize, Serialize};

use super::bookmark::SavedValue;
use super::order::Order;

/// The latest sequence number of each shard, by the shard's number.
pub(super) type SeqNos = Vec<i64>;

pub(super) fn seq_no_of(seq_nos: &[i64], shard: u32) -> i64 {
    seq_nos.get(shard as usize).copied().unwrap_or(NO_WRITE)
}

/// Every document that is within all three limits has been read: its write, its time, and its
/// place in the sort.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Coverage {
    /// Written no later than this. Without it, every write is presumed read, which needs an audit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seq_nos: Option<SeqNos>,
    /// With a time before this millisecond, if the job ends at a time that moves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<i64>,
    /// With a sort value up to this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<SavedValue>,
    /// Documents without a sort value are read too. They come last, so the round has finished.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) done: bool,
    /// Any value past `after` is covered too. That is not so if a later run's query may match more
    /// of the same writes.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) all_values: bool,
}

/// Adds the latest round's coverage, and drops earlier ones that it includes. A round goes up to
/// later writes and times than any before it, so the list grows only while rounds are interrupted.
pub(super) fn add(earlier: &mut Vec<Coverage>, mut latest: Coverage, order: &Order) -> Result<()> {
    let mut kept = Vec::new();
    for old in earlier.drain(..) {
        let is_further = match (&old.after, &latest.after) {
            (Some(old), Some(new)) => {
                order.compare(&[order.value_of(old)?], &[order.value_of(new)?]).is_gt()
            }
            (old, _) => old.is_some(),
        };
        if latest.done && is_further {
            latest.after = old.after;
        } else if !latest.done && (old.done || is_further) {
            kept.push(old);
        }
    }
    kept.extend(Some(latest).filter(|latest| latest.done || latest.after.is_some()));
    *earlier = kept;
    Ok(())
}
