//! An index's changes as the input.

use std::path::PathBuf;

use es_pipe_core::{Error, Remedy, Result, Source, async_trait};
use es_pipe_sources::{IndexChanges, IndexSource};

use crate::input::Input;
use crate::job::Job;
use crate::options::{EndpointOptions, Options, Scope};

impl Job {
    /// Reads the [changes](IndexChanges) of the input, which is an index: every document at first,
    /// and with a checkpoint, whatever was written or deleted since the last run. The ledger is
    /// beside a checkpoint that is a file, unless `change` names a folder.
    pub fn changes(
        self,
        change: impl FnOnce(IndexChanges) -> IndexChanges + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("changes", change)
    }
}

impl EndpointOptions for IndexChanges {
    const SCOPE: Scope = Scope::Input("an index as the input (es+http:// forces that)");
}

/// Where a job keeps the ids of a feed.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) folder: Option<PathBuf>,
    /// Tells the job from others with the same folder. It holds no secret.
    pub(crate) job: String,
}

/// `source`, or its changes if the job asks for those.
pub(super) fn input(source: IndexSource, options: &mut Options) -> Result<Box<dyn Input>> {
    if !options.asks_for::<IndexChanges>() {
        return Ok(Box::new(source));
    } else if source.is_filtered() || !source.sort_keys().is_empty() && options.time_order.is_none()
    {
        let error = Error::usage(
            "changes are those of whole indices, in their own order; keep some with a filter on \
             the records",
        );
        return Err(error.with_remedy(Remedy::Unset("read_index")));
    } else if source.indices().contains(':') {
        return Err(Error::usage(
            "changes cannot be read across clusters; name the remote one's address",
        ));
    }
    let mut changes = IndexChanges::new(source.client().clone(), source.indices())
        .allow_missing(source.allows_missing())
        .of_job(&options.ledger.job);
    if let Some(folder) = &options.ledger.folder {
        changes = changes.ledger(folder);
    }
    Ok(Box::new(options.take()(changes)))
}

#[async_trait]
impl Input for IndexChanges {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }

    fn is_endless(&self) -> bool {
        self.is_following()
    }
}
