//! Finds every insert, update and delete of an index that is in use.
//!
//! A [`survey`] tells how far each shard has come. A [`Tracker`] follows one index or data stream:
//! its [`Writes`] are the documents with higher sequence numbers than it has reached, and its
//! [`Deletes`] are found with the `id_log`. The feed, the mirror and backups are its users. Only
//! [`IndexChanges`] and [`Change`] are API.

mod baseline;
mod deletes;
mod feed;
mod id_log;
mod position;
mod replaced;
mod seed;
pub mod survey;
mod tracker;
mod writes;

use es_pipe_core::{Error, ErrorKind, Result};

pub use self::baseline::{Baseline, temporary_file_error};
pub use self::deletes::Deletes;
pub use self::feed::{Change, IndexChanges};
pub use self::id_log::discard;
pub use self::position::{Reached, ShardState};
pub use self::seed::{Seed, SeedCopy};
pub use self::survey::SourceIndex;
pub use self::tracker::{Held, Tracker};
pub use self::writes::{Writes, WrittenPage};

/// A follower begins a round this often. Each refreshes the indices that changed, and this is the
/// stock refresh interval, so that costs the cluster little.
pub const ROUND_EVERY: std::time::Duration = std::time::Duration::from_secs(1);

/// Whether a follower should wait, and try again.
pub fn is_outage(error: &Error) -> bool {
    use ErrorKind::{Connection, RetriesSpent, SnapshotLost};
    error.kind().is_transient() || matches!(error.kind(), Connection | RetriesSpent | SnapshotLost)
}

/// The error of a follower's `round`, unless it is an outage to wait out. Until both sides have
/// answered, a wrong address is more likely than that.
pub fn unless_outage<T>(round: Result<T>, has_answered: bool) -> Result<()> {
    match round {
        Err(error) if has_answered && is_outage(&error) => {
            tracing::warn!("waiting for an outage to pass: {error:#}");
            Ok(())
        }
        round => round.map(drop),
    }
}
