//! The bulk sink as a load uses it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use es_pipe_core::{Action, Outcome, Record, Result, Sink, SinkContext, SinkInfo, async_trait};
use es_pipe_sinks::BulkSink;

use crate::definitions::table::guard::Guard;
use crate::load::step::Destination;

/// What the records that reach the sink would do there.
#[derive(Default)]
pub(super) struct Census {
    documents: AtomicU64,
    deletes: AtomicU64,
}

impl Census {
    pub(super) fn documents(&self) -> u64 {
        self.documents.load(Relaxed)
    }

    pub(super) fn deletes(&self) -> u64 {
        self.deletes.load(Relaxed)
    }
}

/// Counts the documents, and gives them the routing of their alias.
pub(super) struct LoadSink {
    bulk: BulkSink,
    routing: Option<String>,
    guard: Guard,
    census: Arc<Census>,
}

impl LoadSink {
    pub(super) fn new(bulk: BulkSink, to: &Destination, guard: Guard, census: Arc<Census>) -> Self {
        Self { bulk, routing: to.routing.clone(), guard, census }
    }

    pub(super) fn checking(bulk: BulkSink, census: Arc<Census>) -> Self {
        Self { bulk, routing: None, guard: Guard::default(), census }
    }
}

#[async_trait]
impl Sink for LoadSink {
    fn info(&self) -> SinkInfo {
        self.bulk.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.bulk.open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        if self.routing.is_some() && record.routing().is_none() {
            record.set_routing(self.routing.clone());
        }
        let settled = self.guard.check(record).or_else(|| self.bulk.prepare(record));
        if settled.is_none() {
            let Census { documents, deletes } = &*self.census;
            let tally = if record.action() == Some(Action::Delete) { deletes } else { documents };
            tally.fetch_add(1, Relaxed);
        }
        settled
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.bulk.write(records).await
    }

    async fn finish(&self) -> Result<()> {
        self.bulk.finish().await
    }
}
