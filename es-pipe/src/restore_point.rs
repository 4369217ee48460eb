//! Listing a backup's restore points, and reading one of them.

use es_pipe_core::Result;
use es_pipe_sources::{At, RestorePoint};

use crate::endpoint;
use crate::job::Job;
use crate::load_data::LoadData;
use crate::options::{EndpointOptions, Options, Scope};

/// The point to read, or `None` for the latest.
pub(crate) struct ReadAt(pub(crate) Option<At>);

impl EndpointOptions for ReadAt {
    const SCOPE: Scope = Scope::Input("a backup or a snapshot repository as the input");
}

impl ReadAt {
    /// Takes the job's choice, for an input that has restore points.
    pub(crate) fn take(options: &mut Options) -> Option<At> {
        options.take()(Self(None)).0
    }
}

impl Job {
    /// Reads this restore point of a backup, or this snapshot of a repository, by its name or by a
    /// time. The default is the latest.
    pub fn at(self, point: impl Into<At>) -> Self {
        let point = point.into();
        self.option("at", |_| ReadAt(Some(point)))
    }
}

impl LoadData {
    /// As [`Job::at`].
    pub fn at(self, point: impl Into<At>) -> Self {
        let point = point.into();
        self.option("at", |_| ReadAt(Some(point)))
    }
}

/// The restore points of the backup at `address`, oldest first, or `None` if no backup is there.
///
/// ```no_run
/// # async fn oldest() -> es_pipe::Result<()> {
/// let points = es_pipe::restore_points("nightly/").await?.unwrap_or_default();
/// if let Some(oldest) = points.first() {
///     es_pipe::Job::new("nightly/", "oldest.ndjson").at(oldest).run().await?;
/// }
/// # Ok(()) }
/// ```
///
/// # Errors
/// If the folder cannot be read, or its manifest is damaged.
pub async fn restore_points(address: &str) -> Result<Option<Vec<RestorePoint>>> {
    endpoint::backup_points(address, &Options::default()).await
}
