//! Reads what has changed in some indices since a backup's latest restore point.
//!
//! Each index is tracked by itself, a stream's backing indices too, so one that is replaced or
//! deleted costs the others nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{
    Batch, Error, ErrorKind, Remedy, Result, Source, SourceContext, SourceInfo, async_trait,
};
use es_pipe_sources::IndexSource;
use es_pipe_sources::changes::{Tracker, is_outage, survey, temporary_file_error};
use futures::{StreamExt, TryStreamExt, stream};

use super::index_reading::{IndexReading, PARTITION, Surroundings};
use super::leftovers::LedgerFolder;
use super::manifest::{Listed, files_in};
use super::sink::BackupSettings;
use crate::definitions::{IndexDefinition, SourceDefinitions};

/// How many indices are asked at once whether they have sequence numbers.
const INDICES_AT_ONCE: usize = 8;

/// The source for a [`BackupSink`](super::BackupSink) with the same settings. Where changes cannot
/// be told, it gives every document.
pub struct BackupChanges {
    whole: IndexSource,
    settings: BackupSettings,
    tracked: Option<Tracked>,
}

struct Tracked {
    cluster: Cluster,
    context: SourceContext,
    waiting: VecDeque<Tracker>,
    current: Option<IndexReading>,
    /// Known from the first read on, since the sink opens after the source.
    surroundings: Option<Arc<Surroundings>>,
    _ledger: LedgerFolder,
}

impl BackupChanges {
    /// `whole` must leave no document out.
    pub fn new(whole: IndexSource, settings: BackupSettings) -> Self {
        Self { whole, settings, tracked: None }
    }

    /// The error says why the changes cannot be told.
    async fn track(&self, context: &SourceContext) -> Result<Tracked> {
        let cluster = Cluster::new(self.whole.client().clone(), context.retry_policy().clone());
        let expression = self.whole.indices();
        let indices = SourceDefinitions::fetch(&cluster, [expression]).await?.indices;
        if let Some((name, _)) = indices.iter().find(|(name, it)| !is_whole(expression, name, it)) {
            return Err(Error::other(format!("the input may be only a part of {name}")));
        }
        let mut found = Vec::new();
        for list in expression::lists(indices.keys()) {
            let survey = survey::survey(&cluster, &list).await?;
            if let Some(refusal) = survey.refusal {
                return Err(Error::new(ErrorKind::Denied, refusal));
            }
            found.extend(survey.source_indices);
        }
        if found.is_empty() || found.len() != indices.len() {
            return Err(Error::other("an index is closed or missing"));
        }
        let ledger = spawn_blocking(LedgerFolder::new).await?.map_err(temporary_file_error)?;
        let tracker = |index| Tracker::new(&cluster, index, None, ledger.folder.path().into());
        let trackers = Vec::from_iter(found.into_iter().map(tracker));
        let mut waiting: VecDeque<_> =
            stream::iter(trackers).buffered(INDICES_AT_ONCE).try_collect().await?;
        if let Some(tracker) = waiting.iter().find(|tracker| !tracker.has_seq_nos) {
            let name = &tracker.index.name;
            return Err(Error::other(match tracker.can_refresh {
                true => format!("{name} has documents without a sequence number"),
                false => format!("this login may not refresh {name}"),
            }));
        }
        for tracker in &mut waiting {
            tracker.page_size = self.whole.page_size();
        }
        let context = context.clone();
        Ok(Tracked {
            cluster,
            context,
            waiting,
            current: None,
            surroundings: None,
            _ledger: ledger,
        })
    }
}

/// Whether a search of `expression` shows all of an index. An alias may filter it.
fn is_whole(expression: &str, index: &str, definition: &IndexDefinition) -> bool {
    let mut names = [index].into_iter().chain(definition.data_stream.as_deref());
    names.any(|name| expression::covers(expression, name))
        || (definition.aliases.keys().any(|alias| expression::covers(expression, alias))
            && survey::refuse_partial_alias(expression, index, &definition.aliases).is_ok())
}

impl Tracked {
    async fn surroundings(&mut self, settings: &BackupSettings) -> Result<Arc<Surroundings>> {
        if let Some(known) = &self.surroundings {
            return Ok(Arc::clone(known));
        }
        let start = Arc::clone(&settings.tracking.lock().start);
        let folders = start.latest.iter().flat_map(|point| point.files()).map(Listed::folder);
        let folders = folders.collect();
        let files = files_in(&*settings.store, folders).await?;
        let context = self.context.clone();
        let cluster = self.cluster.clone();
        let surroundings =
            Surroundings { settings: settings.clone(), cluster, context, start, files };
        let unread = self.waiting.iter().map(|tracker| surroundings.unread_writes(&tracker.index));
        self.context.expect_work(unread.sum::<Result<u64>>()?);
        Ok(Arc::clone(self.surroundings.insert(Arc::new(surroundings))))
    }

    async fn read(&mut self, settings: &BackupSettings) -> Result<Option<Batch>> {
        let surroundings = self.surroundings(settings).await?;
        loop {
            if let Some(current) = &mut self.current
                && let Some(batch) = current.next().await?
            {
                return Ok(Some(batch));
            }
            self.current = None;
            let Some(tracker) = self.waiting.pop_front() else { return Ok(None) };
            self.current = IndexReading::begin(tracker, Arc::clone(&surroundings)).await?;
        }
    }
}

#[async_trait]
impl Source for BackupChanges {
    fn info(&self) -> SourceInfo {
        self.whole.info().with_deletes(self.tracked.is_some())
    }

    /// An interrupted job goes on in the way that it began.
    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.close().await;
        let began_tracked = context.partitions().next().map(|name| name.starts_with(PARTITION));
        if began_tracked != Some(false) {
            match Box::pin(self.track(context)).await {
                Ok(tracked) => self.tracked = Some(tracked),
                Err(error) if is_outage(&error) => return Err(error),
                Err(error) if began_tracked.is_some() => {
                    let error = error.context("cannot resume").with_kind(ErrorKind::JobChanged);
                    return Err(error.with_remedy(Remedy::StartOver));
                }
                Err(reason) => {
                    self.whole.open(context).await?;
                    let reason = match reason.kind() {
                        ErrorKind::Denied => {
                            "the login lacks the rights to find what has changed".into()
                        }
                        _ => format!("{reason:#}"),
                    };
                    tracing::info!("this restore point stores every document: {reason}");
                }
            }
        } else {
            self.whole.open(context).await?;
        }
        let mut exchange = self.settings.tracking.lock();
        exchange.is_on = self.tracked.is_some();
        exchange.indices.clear();
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        match &mut self.tracked {
            Some(tracked) => Box::pin(tracked.read(&self.settings)).await,
            None => self.whole.read().await,
        }
    }

    async fn close(&mut self) {
        self.tracked = None;
        self.whole.close().await;
    }
}
