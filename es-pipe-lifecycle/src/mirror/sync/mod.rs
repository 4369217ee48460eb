//! Mirrors an input that has no sequence numbers, by comparing ids and hashes.
//!
//! A `round` reads the whole input into a `spool`, which has an `entry` for each record. The
//! `ledger` has one for each document of the `target`. `diff` joins the two, and gives `changes`,
//! which is a source for the job's ordinary sink. So every guard is checked before the first write.

mod changes;
mod diff;
mod entry;
mod ledger;
mod round;
mod spool;
mod state;
mod target;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Checkpoint, Error, ErrorKind, Pipeline, Result, SourceInfo, async_trait};

pub use self::changes::Changes;
pub(super) use self::round::Preview;
pub use self::spool::Spool;
use super::report::Progress;

/// What each of a round's sorts may hold in memory.
const SORT_MEMORY: usize = 8 << 20;

pub struct SyncConfig {
    pub to: Cluster,
    pub index: String,
    pub take_over: bool,
    pub start_over: bool,
    /// Of several records with one id, the last one counts.
    pub merges: bool,
    /// Lets it go on although the login may not see every document of the target.
    pub allow_missing: bool,
    pub max_shrink: Option<f64>,
    pub store: Option<Arc<dyn Checkpoint>>,
    pub job: String,
    /// Where a job with a checkpoint keeps its ledger.
    pub ledger_folder: PathBuf,
    pub progress: Progress,
}

/// The pipelines of a round, as the job would have them.
#[async_trait]
pub trait Passes: Send {
    /// From the input as it is now, through the job's transforms, to `spool`.
    async fn reading(&mut self, spool: Spool) -> Result<(SourceInfo, Pipeline)>;

    /// From `changes` to the job's output.
    async fn writing(&mut self, changes: Changes) -> Result<Pipeline>;
}

/// Runs work on temporary files off the async threads.
async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    es_pipe_core::plumbing::spawn_blocking(work).await?.map_err(disk_error)
}

fn disk_error(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message =
        format!("cannot keep the input in {} (TMPDIR names another folder)", folder.display());
    Error::new(ErrorKind::Other, message).with_source(cause)
}
