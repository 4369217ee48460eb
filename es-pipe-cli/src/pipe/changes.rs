//! `--changes`, and the flags that go with it.

use std::path::{Path, PathBuf};

use es_pipe::{FileSource, IndexChanges, Job};

const HEADING: &str = "Mirroring";

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct ChangesArgs {
    /// Read what was written to an index or deleted from it since the job's last run
    #[arg(long, conflicts_with_all = ["mirror", "verify", "verify_only"], help_heading = HEADING)]
    changes: bool,

    /// File with the ids that the consumer of the changes holds; read only if the ledger is lost
    #[arg(long, value_name = "FILE", requires = "changes", help_heading = HEADING)]
    held: Option<String>,
}

impl ChangesArgs {
    pub(super) fn apply(&self, job: Job, follow: bool, ledger: Option<&Path>) -> Job {
        if !self.changes {
            return job;
        }
        let ledger = ledger.map(PathBuf::from);
        let held = self.held.clone();
        job.changes(move |mut changes: IndexChanges| {
            if let Some(ledger) = ledger {
                changes = changes.ledger(ledger);
            }
            if let Some(held) = held {
                changes = changes.held(move || FileSource::builder([held.as_str()]).build());
            }
            changes.follow(follow)
        })
    }
}
