//! What the runner does about each kind of answer and ending.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::adapters::{Answers, Numbers, Slow, Store, number};
use crate::{Batch, Checkpoint, Error, ErrorKind, JobKey, JobStatus, MemoryCheckpoint, MemorySink};
use crate::{Order, Outcome, Pipeline, Record, Result, Shard, Sink, SinkContext, SinkInfo, Source};
use crate::{SourceContext, SourceInfo, StreamSource, async_trait, channel, lock};

fn failing(kind: ErrorKind) -> impl Sink {
    Answers(move |_: &[Record]| Err(Error::new(kind, "no")))
}

async fn status(saves: &MemoryCheckpoint) -> JobStatus {
    JobStatus::all(saves).await.unwrap().remove(0)
}

#[tokio::test(start_paused = true)]
async fn an_outage_ends_the_run_after_its_patience_and_rejects_nothing() {
    let start = Instant::now();
    let saves = MemoryCheckpoint::new();
    let pipeline = Pipeline::new(Numbers::up_to(20), failing(ErrorKind::OutcomeUnknown));
    let error = pipeline.checkpoint(saves.clone()).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::RetriesSpent);
    assert_eq!(
        error.report().to_string(),
        "20 read, 0 written, 20 unfinished, 20 maybe stored twice"
    );
    assert_eq!(start.elapsed().as_secs(), 60);
    assert_eq!(status(&saves).await.counts().read(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_one_record_spoils_is_halved_down_to_it() {
    let sink =
        Answers(|records: &[Record]| match records.iter().any(|record| number(record) == 41) {
            true => Err(Error::new(ErrorKind::BadRecord, "spoiled")),
            false => Ok(vec![Outcome::Stored; records.len()]),
        });
    let rejects = MemorySink::new();
    let error = Pipeline::new(Numbers::up_to(100), sink).rejects(rejects.clone()).run().await;
    assert_eq!(error.unwrap_err().report().to_string(), "100 read, 99 written, 1 rejected");
    assert!(rejects.lines()[0].ends_with(r#""line":42,"reason":"spoiled","document":{"n":41}}"#));
}

#[tokio::test(start_paused = true)]
async fn too_few_outcomes_are_never_a_success() {
    let sink = Answers(|records: &[Record]| Ok(vec![Outcome::Stored; records.len() - 1]));
    let error = Pipeline::new(Numbers::up_to(5), sink).run().await.unwrap_err();
    assert_eq!((error.kind(), error.report().unfinished()), (ErrorKind::Output, 5));
}

#[tokio::test(start_paused = true)]
async fn a_transform_that_fails_rejects_the_record_as_it_was_read() {
    let rejects = MemorySink::new();
    let pipeline =
        Pipeline::new(Numbers::up_to(3), MemorySink::new())
            .transform(|record: Record, out: &mut Vec<Record>| {
                out.extend([Record::parse("{}")?, record]);
                Ok(())
            })
            .map(|record| {
                if record.json() == br#"{"n":1}"# { Err(Error::other("one")) } else { Ok(record) }
            });
    let report = pipeline.rejects(rejects.clone()).run().await.unwrap_err().into_parts().1;
    assert_eq!((report.counts().emitted(), report.written(), report.rejected()), (2, 4, 1));
    assert!(rejects.lines()[0].ends_with(r#""reason":"one","document":{"n":1}}"#));
}

#[tokio::test(start_paused = true)]
async fn too_many_rejections_end_the_run_early() {
    let source = Numbers { has_bad_lines: true, ..Numbers::up_to(100_000) };
    let error = Pipeline::new(source, MemorySink::new()).max_rejects(2).run().await.unwrap_err();
    assert_eq!((error.kind(), error.report().rejected()), (ErrorKind::TooManyRejects, 3));
}

#[tokio::test(start_paused = true)]
async fn a_lone_value_leaves_within_a_second_while_the_input_is_idle() {
    let (sender, source) = channel(8);
    let run = tokio::spawn(Pipeline::new(source, MemorySink::new()).run());
    let receipt = sender.send(&json!({ "n": 1 })).await.unwrap();
    timeout(Duration::from_secs(1), receipt).await.unwrap().unwrap();
    drop(sender);
    assert_eq!(run.await.unwrap().unwrap().written(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_spreads_records_evenly() {
    let start = Instant::now();
    let store = Store::new(Order::Any, 0.0, 1);
    Pipeline::new(Numbers::up_to(500), store.clone()).rate(100.0).run().await.unwrap();
    assert!((4.8..5.5).contains(&start.elapsed().as_secs_f64()), "{:?}", start.elapsed());
    assert!(lock(&store.state).requests.iter().all(|request| request.len() == 10));
}

#[tokio::test(start_paused = true)]
async fn progress_is_saved_at_least_once_a_second() {
    let saves = MemoryCheckpoint::new();
    let pipeline = Pipeline::new(Numbers::up_to(100_000), Slow(MemorySink::new())).batch_size(25);
    let _run = tokio::spawn(pipeline.checkpoint(saves.clone()).run());
    let mut before = 0;
    for _ in 0..5 {
        sleep(Duration::from_secs(1)).await;
        let written = status(&saves).await.counts().written();
        assert!(written > std::mem::replace(&mut before, written));
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_job_takes_only_what_is_new() {
    let sink = MemorySink::new();
    let saves = MemoryCheckpoint::new();
    for (end, new) in [(20, 20), (20, 0), (25, 5)] {
        let run = Pipeline::new(Numbers::up_to(end), sink.clone()).checkpoint(saves.clone()).run();
        assert_eq!((run.await.unwrap().written(), sink.lines().len() as u64), (new, end));
    }
    assert_eq!(status(&saves).await.counts().written(), 25);
}

#[tokio::test(start_paused = true)]
async fn another_job_under_the_same_name_is_refused_until_it_starts_over() {
    let saves = MemoryCheckpoint::new();
    let job = || Pipeline::new(Numbers::up_to(5), MemorySink::new()).checkpoint(saves.clone());
    job().run().await.unwrap();
    let error = job().filter(|_| true).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::JobChanged);
    assert!(
        error.to_string().contains("other transforms")
            && error.error().remedies().contains(&crate::Remedy::StartOver)
    );
    assert_eq!(job().filter(|_| true).start_over(true).run().await.unwrap().written(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_job_was_saved_over_stops_at_its_next_save() {
    let saves = MemoryCheckpoint::new();
    let key = JobKey::new("default", 0);
    let pipeline = Pipeline::new(Numbers::up_to(100_000), Slow(MemorySink::new())).batch_size(10);
    let run = tokio::spawn(pipeline.checkpoint(saves.clone()).run());
    sleep(Duration::from_millis(800)).await;
    let generation = saves.load(&key).await.unwrap().unwrap().generation();
    saves.save(&key, generation, "{}").await.unwrap();
    assert_eq!(run.await.unwrap().unwrap_err().kind(), ErrorKind::JobTaken);
    assert_eq!(saves.load(&key).await.unwrap().unwrap().state(), "{}");
}

#[tokio::test(start_paused = true)]
async fn what_a_source_cannot_do_is_bad_usage() {
    let pipeline = || Pipeline::new(StreamSource::from_values([json!({})]), MemorySink::new());
    let shard = Shard::new(0, 2).unwrap();
    for pipeline in [pipeline().checkpoint(MemoryCheckpoint::new()), pipeline().shard(shard)] {
        assert_eq!(pipeline.run().await.unwrap_err().kind(), ErrorKind::Usage);
    }
}

/// Loses its snapshot once, after three batches.
struct Expiring {
    next: u64,
    has_expired: bool,
}

#[async_trait]
impl Source for Expiring {
    fn info(&self) -> SourceInfo {
        SourceInfo::new("expiring").resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.next = context.position("")?.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        if self.next == 3 && !std::mem::replace(&mut self.has_expired, true) {
            return Err(Error::new(ErrorKind::SnapshotLost, "expired"));
        }
        self.next += 1;
        let batch = Batch::from_iter([Record::from_value(&json!({ "n": self.next }))?]);
        Ok(match self.next {
            1 | 5 => Some(batch.at(self.next)),
            2..5 => Some(batch.at_provisional(self.next)),
            _ => None,
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_snapshot_takes_the_output_back_to_the_last_firm_position() {
    let sink = MemorySink::new();
    let pipeline = Pipeline::new(Expiring { next: 0, has_expired: false }, sink.clone());
    let report = pipeline.checkpoint(MemoryCheckpoint::new()).run().await.unwrap();
    assert_eq!(sink.records().iter().map(number).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
    assert_eq!((report.written(), report.resumed_from().map(|from| from.written())), (5, Some(1)));
}

/// Notes an intent, has it saved, and checks that it was.
struct Careful {
    context: SinkContext,
    has_intent: Arc<AtomicBool>,
    saves: MemoryCheckpoint,
}

#[async_trait]
impl Sink for Careful {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("careful").with_order(Order::OneKeyPerRequest)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.context = context.clone();
        Ok(())
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.has_intent.store(true, Ordering::SeqCst);
        self.context.save_state().await?;
        let saved = self.saves.load(&JobKey::new("default", 0)).await?.unwrap();
        assert!(saved.state().contains(r#""sink":true"#), "{}", saved.state());
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<serde_json::Value>> {
        Ok(Some(self.has_intent.load(Ordering::SeqCst).into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_can_have_its_state_saved_before_a_write() {
    let saves = MemoryCheckpoint::new();
    let sink = Careful {
        context: SinkContext::default(),
        has_intent: Arc::default(),
        saves: saves.clone(),
    };
    assert_eq!(
        Pipeline::new(Numbers::up_to(5), sink).checkpoint(saves).run().await.unwrap().written(),
        5
    );
}
