//! A sink that keeps its records, for tests and small jobs.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use crate::{Error, ErrorKind, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo, lock};

/// Keeps records in input order. Clones share them, so keep one to look at after the run.
///
/// Like a file, it cuts back to its saved length when a checkpointed job resumes. A
/// [delete](Record::delete) is kept as one more record.
#[derive(Debug, Clone, Default)]
pub struct MemorySink(Arc<Mutex<Vec<Record>>>);

impl MemorySink {
    /// An empty sink.
    pub fn new() -> Self {
        Self::default()
    }

    /// The records written so far.
    pub fn records(&self) -> Vec<Record> {
        lock(&self.0).clone()
    }

    /// The records written so far, each [as a file would hold it](Record::write_line).
    pub fn lines(&self) -> Vec<String> {
        let line = |record: &Record| {
            let mut line = Vec::new();
            match record.is_delete() {
                true => record.write_change_line(&mut line),
                false => record.write_line(&mut line),
            }
            String::from_utf8_lossy(&line).into_owned()
        };
        lock(&self.0).iter().map(line).collect()
    }
}

#[async_trait]
impl Sink for MemorySink {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        lock(&self.0).extend_from_slice(records);
        Ok(vec![Outcome::Stored; records.len()])
    }

    fn info(&self) -> SinkInfo {
        SinkInfo::new("memory").with_resend(Resend::Safe).with_deletes(true)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let Some(saved) = context.saved_state()? else { return Ok(()) };
        let mut records = lock(&self.0);
        if records.len() < saved {
            let message = format!("the job wrote {saved} records to another memory sink");
            return Err(Error::new(ErrorKind::JobChanged, message));
        }
        records.truncate(saved);
        Ok(())
    }

    async fn flush(&self) -> Result<Option<Value>> {
        Ok(Some(lock(&self.0).len().into()))
    }
}
