//! The records that make a target equal to its input, as a source.

use std::io;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Batch, Record, Result, Source, SourceContext, SourceInfo, async_trait};
use es_pipe_sources::external_sort::Sorted;
use futures::future::BoxFuture;

use super::entry::Entry;
use super::on_disk;
use super::spool::Records;
use crate::lock;

pub struct Changes {
    info: SourceInfo,
    files: Arc<Mutex<(Sorted, Arc<Mutex<Records>>)>>,
    /// It is done once the sink is open, and so has had its chance to create the target.
    first: Option<BoxFuture<'static, Result<()>>>,
    context: SourceContext,
}

impl Changes {
    /// An entry with no content is a delete, and any other is one of `records`.
    pub(super) fn new(
        info: SourceInfo,
        entries: Sorted,
        records: Arc<Mutex<Records>>,
        first: BoxFuture<'static, Result<()>>,
    ) -> Self {
        let files = Arc::new(Mutex::new((entries, records)));
        Self { info, files, first: Some(first), context: SourceContext::default() }
    }
}

#[async_trait]
impl Source for Changes {
    fn info(&self) -> SourceInfo {
        self.info.clone()
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.context = context.clone();
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        if let Some(first) = self.first.take() {
            first.await?;
        }
        let files = Arc::clone(&self.files);
        let context = self.context.clone();
        let batch = on_disk(move || {
            let (entries, records) = &mut *lock(&files);
            next_batch(entries, &mut lock(records), &context)
        });
        Ok(Some(batch.await?).filter(|batch| !batch.is_empty()))
    }
}

fn next_batch(
    entries: &mut Sorted,
    records: &mut Records,
    context: &SourceContext,
) -> io::Result<Batch> {
    let mut batch = Batch::new();
    let mut bytes = 0;
    while let Some(entry) = Entry::pop(entries)? {
        let record = match entry.content {
            Some(_) => records.get(&entry)?,
            None => {
                let mut delete = Record::delete(entry.key.id);
                delete.set_routing(entry.key.routing);
                delete
            }
        };
        bytes += record.json().len();
        batch.push(record);
        if batch.len() >= context.batch_records() || bytes >= context.read_ahead_bytes() / 8 {
            break;
        }
    }
    Ok(batch)
}
