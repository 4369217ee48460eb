//! The bulk sink as a load uses it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use es_pipe_core::{Action, Outcome, Record, Result, Sink, SinkContext, SinkInfo, async_trait};
use es_pipe_sinks::BulkSink;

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

/// Gives each document without an id one that is new in this run, so that a request sent twice
/// stores nothing twice, while a second run adds its documents as the server's own ids would.
pub(super) struct LoadSink {
    bulk: BulkSink,
    routing: Option<String>,
    id_prefix: Option<String>,
    census: Arc<Census>,
}

impl LoadSink {
    pub(super) fn new(bulk: BulkSink, to: &Destination, census: Arc<Census>) -> Self {
        let id_prefix = to.takes_ids.then(|| (0..12).map(|_| fastrand::alphanumeric()).collect());
        Self { bulk, routing: to.routing.clone(), id_prefix, census }
    }

    pub(super) fn checking(bulk: BulkSink, census: Arc<Census>) -> Self {
        Self { bulk, routing: None, id_prefix: None, census }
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
        let is_new = matches!(record.action(), None | Some(Action::Index | Action::Create));
        if let Some(prefix) = self.id_prefix.as_ref().filter(|_| is_new && record.id().is_none()) {
            record.set_generated_id(format!("{prefix}{:08x}", self.census.documents()));
        }
        if self.routing.is_some() && record.routing().is_none() {
            record.set_routing(self.routing.clone());
        }
        let settled = self.bulk.prepare(record);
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
}
