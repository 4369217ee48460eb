//! The contract of a [`Sink`].

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::rule::{Rule, fresh_name};
use crate::checkpoint::state::State;
use crate::{Batch, Checkpoint, Error, ErrorKind, JobKey, MemoryCheckpoint, Order, Pipeline};
use crate::{
    Record, Report, Result, RunError, Saved, Sink, Source, SourceContext, SourceInfo, StreamSource,
};

const IDENTITY: Rule = Rule("the same output has the same identity");
const STORES: Rule = Rule("what is reported as stored is there once, unchanged");
const ORDER: Rule = Rule("records are applied in the declared order");
const RESUMES: Rule = Rule("a resumed job loses nothing, and repeats only what it reports");

const DELETES: Rule = Rule("a delete removes its document, in order, and may find none");

const RECORDS: u64 = 60;
const BATCH: u64 = 10;

/// Checks a sink: that it stores what it says, keeps its [`Order`], and lives up to its
/// [`Resend`](crate::Resend) when a checkpointed job crashes, resumes and later grows.
///
/// `make` gives a new sink for the output with the given name, such as a file or a table. A new
/// name, of lower-case letters, digits and `-`, is an empty output. `stored` gives that output's
/// documents as JSON, in the order in which they were stored if the sink declares [`Order::Total`].
///
/// The sink must accept records such as `{"n":7,"@timestamp":"…","price":1.10}`, some of which
/// share an id. A stored document needs only its `n`.
///
/// A sink that [takes deletes](crate::SinkInfo::with_deletes) gets some too. If it keeps a log of
/// them, `stored` gives its [change lines](Record::write_line).
///
/// ```
/// use std::{cell::RefCell, collections::HashMap};
///
/// use es_pipe_core::{MemorySink, contract};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let outputs = RefCell::new(HashMap::<String, MemorySink>::new());
/// let sink = |name: &str| outputs.borrow_mut().entry(name.to_owned()).or_default().clone();
/// contract::check_sink(sink, async |name| sink(name).lines()).await
/// # }
/// ```
///
/// # Errors
/// If the sink breaks its contract, or fails.
pub async fn check_sink<S: Sink + 'static>(
    mut make: impl FnMut(&str) -> S,
    mut stored: impl AsyncFnMut(&str) -> Vec<String>,
) -> Result<()> {
    let start = Timestamp::now() - SignedDuration::from_mins(1);
    let source = |end| Numbers { next: 0, end, breaks: false, ids: None, start };
    let all = |end| (0..end).collect::<Vec<_>>();

    let name = &fresh_name();
    let info = make(name).info();
    let is_stable = info.identity() == make(name).info().identity();
    IDENTITY.require(is_stable, "it differs from one sink to the next")?;
    let report = finished(STORES, pipeline(source(RECORDS), make(name)).run().await)?;
    STORES.require(report.written() == RECORDS, format!("of {RECORDS} records, {report}"))?;
    let found = numbers(&stored(name).await)?;
    STORES.same_items(&all(RECORDS), &found, 0)?;
    ORDER.require(info.order() != Order::Total || found.is_sorted(), format!("got {found:?}"))?;

    if info.order() != Order::Any {
        let name = &fresh_name();
        let ids = 3;
        let source = Numbers { ids: Some(ids), ..source(RECORDS) };
        finished(ORDER, pipeline(source, make(name)).run().await)?;
        let found = numbers(&stored(name).await)?;
        let last_wins = (RECORDS - ids..RECORDS).all(|n| found.contains(&n));
        ORDER.require(last_wins, format!("the last record of an id is not among {found:?}"))?;
    }

    if info.why_no_changes().is_none() {
        DELETES.require(info.order() != Order::Any, "the sink declares no order")?;
        let name = &fresh_name();
        let report = finished(DELETES, pipeline(changes()?, make(name)).run().await)?;
        DELETES.require(report.written() == report.read(), report)?;
        let found =
            numbers(&after_changes(stored(name).await)).map_err(|error| DELETES.broken(error))?;
        DELETES.same_items(&Vec::from_iter(BATCH..2 * BATCH), &found, 0)?;
    }

    let name = &fresh_name();
    let store = MemoryCheckpoint::new();
    let mut run = async |source, dies_at| {
        let store = Crashing { store: store.clone(), dies_at };
        pipeline(source, make(name)).checkpoint(store).run().await
    };
    let moved: DiesAt = |state| state.progress.counts.read > 2 * BATCH;
    for (source, dies_at) in [
        (Numbers { breaks: true, ..source(BATCH) }, (|s| s.progress.counts.read > 0) as DiesAt),
        (Numbers { breaks: true, ..source(2 * BATCH) }, |_| false),
        (Numbers { breaks: true, ..source(4 * BATCH) }, moved),
        (source(RECORDS), |state| state.finished),
    ] {
        match run(source, dies_at).await {
            Err(error) if matches!(error.kind(), ErrorKind::Input | ErrorKind::Checkpoint) => {}
            other => drop(finished(RESUMES, other)?),
        }
    }
    let mut spare = 0;
    for end in [RECORDS, RECORDS, RECORDS + BATCH] {
        spare += finished(RESUMES, run(source(end), |_| false).await)?.counts().maybe_duplicated();
        RESUMES.same_items(&all(end), &numbers(&stored(name).await)?, spare)?;
    }
    Ok(())
}

/// Of the documents 0 to 19, half are deleted for good, and half come back. Some were never there.
fn changes() -> Result<StreamSource> {
    let time = Timestamp::now();
    let id = |n| format!("id-{n}");
    let document = |n| {
        let text = format!(r#"{{"n":{n},"@timestamp":"{time:.3}","price":1.10}}"#);
        Record::parse(text).map(|record| record.with_id(id(n)))
    };
    let mut records = Vec::new();
    for n in 0..2 * BATCH {
        records.extend([document(n)?, Record::delete(id(n)), Record::delete(id(n + RECORDS))]);
        if n >= BATCH {
            records.push(document(n)?);
        }
    }
    Ok(StreamSource::from_records(futures::stream::iter(records)).with_deletes(true))
}

/// The documents that are left once the change lines among `lines` are applied.
fn after_changes(lines: Vec<String>) -> Vec<String> {
    let mut documents = Vec::new();
    let mut by_id = BTreeMap::new();
    for line in lines {
        let Ok(change) = Record::from_change_line(line.clone()) else {
            documents.push(line);
            continue;
        };
        let text = String::from_utf8_lossy(change.json()).into_owned();
        by_id.insert(change.id().map(String::from), (!change.is_delete()).then_some(text));
    }
    documents.extend(by_id.into_values().flatten());
    documents
}

fn pipeline(source: impl Source + 'static, sink: impl Sink + 'static) -> Pipeline {
    Pipeline::new(source, sink).batch_size(7).linger(Duration::from_millis(10))
}

fn finished(rule: Rule, result: Result<Report, RunError>) -> Result<Report> {
    rule.succeeds(result.map_err(Error::from))
}

fn numbers(documents: &[String]) -> Result<Vec<u64>> {
    let number = |text: &String| {
        let record = Record::parse(text.clone()).ok()?;
        let is_unchanged = record.get("price").is_none_or(|price| price.json() == b"1.10");
        record.text("n")?.parse().ok().filter(|_| is_unchanged)
    };
    let changed = |text| STORES.broken(format!("no record was {text}"));
    documents.iter().map(|text| number(text).ok_or_else(|| changed(text))).collect()
}

/// Records numbered from 0 up to `end`.
struct Numbers {
    next: u64,
    end: u64,
    /// Whether the end is an error, which leaves the job unfinished.
    breaks: bool,
    /// How many ids the records share, if they have any.
    ids: Option<u64>,
    start: Timestamp,
}

#[async_trait]
impl Source for Numbers {
    fn info(&self) -> SourceInfo {
        SourceInfo::new("numbers").resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.next = context.position("")?.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        if self.next >= self.end {
            let broke = Error::new(ErrorKind::Input, "the check broke the input");
            return if self.breaks { Err(broke) } else { Ok(None) };
        }
        let mut batch = Batch::new();
        for n in self.next..self.next + BATCH {
            let time = self.start + Duration::from_millis(n);
            let text = format!(r#"{{"n":{n},"@timestamp":"{time:.3}","price":1.10}}"#);
            let mut record = Record::parse(text)?;
            record.set_id(self.ids.map(|ids| format!("id-{}", n % ids)));
            batch.push(record);
        }
        self.next += BATCH;
        Ok(Some(batch.at(self.next)))
    }
}

type DiesAt = fn(&State) -> bool;

/// Ends a run just before a save, as a kill would, with what was written since left in the sink.
struct Crashing {
    store: MemoryCheckpoint,
    dies_at: DiesAt,
}

#[async_trait]
impl Checkpoint for Crashing {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        self.store.load(job).await
    }

    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
        if (self.dies_at)(&State::decode(job, state)?) {
            return Err(Error::new(ErrorKind::Checkpoint, "the check crashed the run"));
        }
        self.store.save(job, replaces, state).await
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        self.store.jobs().await
    }
}
