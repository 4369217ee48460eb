//! Any source, in order of time.

mod notices;
mod runs;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_core::{
    Action, Batch, Error, ErrorKind, Record, Rejection, Remedy, Result, Source, SourceContext,
    SourceInfo,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::notices::Notices;
use self::runs::{Merger, Sorter};

/// Reads another source to its end, and then yields its records by the time in one of their fields,
/// as a backfill into Loki needs. Ties keep their order, and records with no time come first.
///
/// The records wait in a temporary file, so memory stays within the budget. A resumed job sorts the
/// unfinished part again, and a finished one sorts only what is new. The inner source hears
/// of [delivery](Batch::on_delivered) once the last record has arrived.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, StreamSource};
/// use es_pipe_sources::SortedByTime;
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let days = StreamSource::from_values([json!({ "at": "2025-03-02" }), json!({ "at": "2025-03-01" })]);
/// let sink = MemorySink::new();
/// Pipeline::new(SortedByTime::new(days, "at"), sink.clone()).run().await?;
/// assert_eq!(sink.lines()[0], r#"{"at":"2025-03-01"}"#);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct SortedByTime<S> {
    inner: S,
    field: Arc<str>,
    context: SourceContext,
    saved: SortPosition,
    /// How far the inner source has been read.
    reached: BTreeMap<String, Value>,
    /// A checksum of all that came before the next record, in any order.
    digest: u64,
    stage: Stage,
    notices: Notices,
}

/// A stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct SortPosition {
    /// Where the inner source starts.
    from: BTreeMap<String, Value>,
    /// Every record up to this time is taken, and this is their digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    up_to: Option<(i64, u64)>,
}

#[derive(Debug)]
enum Stage {
    Sorting(Box<Sorter>),
    Merging(Box<Merger>),
    Done,
}

impl<S: Source> SortedByTime<S> {
    /// Sorts `source` by the field at this dotted path.
    pub fn new(source: S, field: &str) -> Self {
        Self {
            inner: source,
            field: field.into(),
            context: Default::default(),
            saved: Default::default(),
            reached: Default::default(),
            digest: 0,
            stage: Stage::Done,
            notices: Notices::default(),
        }
    }

    /// Spools the batch's records, and gives what else it holds.
    async fn spool(&mut self, mut sorter: Box<Sorter>, mut batch: Batch) -> Result<Batch> {
        self.reached
            .extend(batch.position().map(|position| (batch.partition().into(), position.clone())));
        if batch.is_retiring() {
            self.reached.remove(batch.partition());
        }
        self.notices.hold(&mut batch);
        let mut rest = Batch::new().covering(0);
        let mut records = Vec::new();
        rest.reject_inputs_of(&batch);
        let gives_deletes = self.inner.info().gives_deletes();
        for item in batch {
            match item {
                Ok(record) if gives_deletes || record.is_change() => {
                    let message = "changes must keep their order, so they cannot go to an output that is sorted by time";
                    return Err(Error::usage(message));
                }
                Ok(record)
                    if matches!(record.action(), None | Some(Action::Index | Action::Create)) =>
                {
                    records.push(record)
                }
                Ok(record) => rest
                    .reject(Rejection::of_record(record, "an update or a delete cannot be sorted")),
                Err(rejection) => rest.reject(rejection),
            }
        }
        self.digest =
            self.digest.wrapping_add((rest.len() + rest.rejected_inputs().count()) as u64);
        let field = Arc::clone(&self.field);
        let add = move || {
            records
                .iter()
                .try_for_each(|record| sorter.add(key(record, &field), record))
                .map(|()| sorter)
        };
        self.stage = Stage::Sorting(
            es_pipe_core::plumbing::spawn_blocking(add).await?.map_err(spool_error)?,
        );
        // These came before the first position, so a resumed job has had them.
        Ok(if self.saved.up_to.is_some() { Batch::new() } else { rest })
    }

    async fn merge(&mut self, mut merger: Box<Merger>) -> Result<Batch> {
        let records = self.context.batch_records();
        let bytes = self.context.read_ahead_bytes() / 8;
        let up_to = self.saved.up_to.take();
        let mut digest = self.digest;
        let work = move || {
            if let Some((time, saved)) = up_to {
                digest = digest.wrapping_add(merger.skip_up_to(time).map_err(spool_error)?);
                if digest != saved {
                    let message = "what the job already read of its input has changed; restore it";
                    let error = Error::new(ErrorKind::JobChanged, message);
                    return Err(error.with_remedy(Remedy::StartOver));
                }
            }
            let taken = merger.take(records, bytes).map_err(spool_error)?;
            Ok((merger, digest.wrapping_add(taken.digest), taken))
        };
        let (merger, digest, taken) = es_pipe_core::plumbing::spawn_blocking(work).await??;
        self.digest = digest;
        if merger.is_empty() {
            let end = json!(SortPosition { from: self.reached.clone(), up_to: None });
            return Ok(self.notices.answer_after(taken.batch.at(end)));
        }
        self.stage = Stage::Merging(merger);
        let batch = self.notices.watch(taken.batch);
        Ok(match taken.ends_a_time {
            Some(time) => batch.at(json!(SortPosition {
                from: self.saved.from.clone(),
                up_to: Some((time, digest))
            })),
            None => batch,
        })
    }
}

/// Milliseconds would do for Loki's window, but lines read best in their exact order.
fn key(record: &Record, field: &str) -> i64 {
    let time = record.get(field).and_then(|field| field.as_time());
    time.map_or(i64::MIN, |time| time.unix_nanos().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn spool_error(cause: std::io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot sort in {} (TMPDIR names another folder)", folder.display());
    Error::new(ErrorKind::Input, message).with_source(cause)
}

#[async_trait]
impl<S: Source> Source for SortedByTime<S> {
    fn info(&self) -> SourceInfo {
        let inner = self.inner.info();
        let identity = json!(["sorted", self.field, inner.identity()]).to_string();
        inner.with_identity(identity)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.saved = context.position("")?.unwrap_or_default();
        self.context = context.clone();
        self.reached = self.saved.from.clone();
        self.digest = 0;
        self.inner.open(&context.clone().with_positions(self.saved.from.clone())).await?;
        self.stage =
            Stage::Sorting(Sorter::new(context.read_ahead_bytes()).map_err(spool_error)?.into());
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        loop {
            let batch = match std::mem::replace(&mut self.stage, Stage::Done) {
                Stage::Done => return Ok(None),
                Stage::Merging(merger) => return self.merge(merger).await.map(Some),
                Stage::Sorting(sorter) => match self.inner.read().await? {
                    Some(batch) => self.spool(sorter, batch).await?,
                    None => {
                        self.context.expect_work(sorter.records());
                        let merger =
                            es_pipe_core::plumbing::spawn_blocking(|| sorter.finish()).await?;
                        self.stage = Stage::Merging(merger.map_err(spool_error)?.into());
                        continue;
                    }
                },
            };
            if !batch.is_empty() || batch.rejected_inputs().next().is_some() {
                return Ok(Some(self.notices.watch(batch)));
            }
        }
    }

    async fn close(&mut self) {
        self.stage = Stage::Done;
        self.notices = Notices::default();
        self.inner.close().await;
    }
}

#[cfg(test)]
mod tests {
    use es_pipe_core::{MemorySink, Pipeline, channel, contract};

    use super::*;
    use crate::FileSource;

    #[tokio::test]
    async fn each_inner_batch_hears_of_its_delivery_and_of_its_own_rejections() {
        let (sender, source) = channel(1);
        let mut receipts = Vec::new();
        let pipeline = Pipeline::new(SortedByTime::new(source, "t"), MemorySink::new());
        let refuse = |record: Record| match record.get("bad") {
            Some(_) => Err(Error::other("bad")),
            None => Ok(record),
        };
        let run = tokio::spawn(pipeline.map(refuse).batch_size(1).run());
        for value in [json!({ "t": 3 }), json!({ "t": 1, "bad": 1 }), json!({ "t": 2 })] {
            receipts.push(sender.send(&value).await.unwrap());
        }
        drop(sender);
        assert_eq!(run.await.unwrap().unwrap_err().report().written(), 2);
        let mut heard = Vec::new();
        for receipt in receipts {
            heard.push(receipt.await.map_err(|error| error.kind()));
        }
        assert_eq!(heard, [Ok(()), Err(ErrorKind::Rejected), Ok(())]);
    }

    #[tokio::test]
    async fn many_runs_merge_in_order_and_keep_the_source_contract() {
        let file = tempfile::NamedTempFile::with_suffix(".ndjson").unwrap();
        let line = |n: u64| format!("{{\"t\":{},\"n\":{n}}}\n", 1_700_000_000 + n * 7919 % 500);
        std::fs::write(&file, (0..3000).map(line).collect::<String>() + "bad\n{}\n").unwrap();
        let source = || SortedByTime::new(FileSource::new(file.path()).unwrap(), "t");
        assert_eq!(contract::check_source(source).await.unwrap(), 3002);

        let sink = MemorySink::new();
        let report =
            Pipeline::new(source(), sink.clone()).memory(64 << 10).run().await.unwrap_err();
        let number = |record: &Record, path| record.get(path).and_then(|field| field.as_i64());
        assert!(
            sink.records()
                .iter()
                .map(|record| (number(record, "t"), number(record, "n")))
                .is_sorted()
        );
        assert_eq!(
            (report.report().written(), sink.records()[0].location().line()),
            (3001, Some(3002))
        );
    }
}
