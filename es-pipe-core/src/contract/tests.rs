//! Each check passes a sound adapter, and names the rule that a flawed one breaks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::rule::fresh_name;
use super::*;
use crate::Result;
use crate::{Batch, Checkpoint, Claim, JobKey, MemoryCheckpoint, Outcome, Record, Resend, Saved};
use crate::{Sink, SinkContext, SinkInfo, Source, SourceContext, SourceInfo, lock};

#[track_caller]
fn assert_verdict<T: Debug>(flaw: &str, result: Result<T>, rule: Option<&str>) {
    match (result, rule) {
        (Ok(_), None) => {}
        (Err(error), Some(rule)) if error.to_string().contains(rule) => {}
        (result, _) => panic!("{flaw}: expected {rule:?}, and got {result:?}"),
    }
}

struct Counting {
    flaw: &'static str,
    next: u32,
    context: SourceContext,
}

#[async_trait]
impl Source for Counting {
    fn info(&self) -> SourceInfo {
        let name = if self.flaw == "random identity" { fresh_name() } else { "counting".into() };
        SourceInfo::new(name)
            .resumable(true)
            .shardable(true)
            .with_deletes(self.flaw == "gives changes without ids")
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.context = context.clone();
        self.next = match (context.position("")?, self.flaw) {
            (None, _) | (_, "ignores its position") => 0,
            (Some(next), "skips a record") => 1_u32 + next,
            (Some(next), _) => next,
        };
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let shard = self.context.shard();
        let end = 40.min(self.next + 10);
        let is_ours = |n: &u32| n % shard.count() == shard.index() || self.flaw == "ignores shards";
        let mut numbers: Vec<_> = (self.next..end).filter(is_ours).collect();
        if self.flaw == "changes its order" && self.context.partitions().count() > 0 {
            numbers.reverse();
        }
        let records = numbers.iter().map(|n| Record::from_value(&json!({ "n": n })).unwrap());
        let mut batch: Batch = records.collect();
        if self.flaw == "hides its deletes" {
            batch.push(Record::delete("a"));
        }
        let batch = if self.flaw == "gives no position" { batch } else { batch.at(end) };
        Ok((std::mem::replace(&mut self.next, end) < end).then_some(batch))
    }
}

#[tokio::test]
async fn a_flawed_source_fails_on_its_rule() {
    for (flaw, rule) in [
        ("none", None),
        ("random identity", Some("same identity")),
        ("gives no position", Some("gives positions")),
        ("ignores its position", Some("1 times, and not 0")),
        ("skips a record", Some("0 times, and not 1")),
        ("changes its order", Some("another order")),
        ("ignores shards", Some("no overlap")),
        ("hides its deletes", Some("without saying so")),
        ("gives changes without ids", Some("a record has none")),
    ] {
        let source = || Counting { flaw, next: 0, context: SourceContext::default() };
        assert_verdict(flaw, check_source(source).await, rule);
    }
}

#[derive(Clone)]
struct Lines {
    flaw: &'static str,
    lines: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Sink for Lines {
    fn info(&self) -> SinkInfo {
        let admits = self.flaw == "repeats, and says so";
        SinkInfo::new("lines")
            .with_resend(if admits { Resend::Duplicates } else { Resend::Safe })
            .with_deletes(self.flaw == "stores its deletes")
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let length = context.saved_state()?.unwrap_or(0);
        match self.flaw {
            "never cuts back" | "repeats, and says so" => {}
            "starts empty" => lock(&self.lines).clear(),
            _ => lock(&self.lines).truncate(length),
        }
        Ok(())
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut lines: Vec<_> = records.iter().map(|r| format!("{:?}", r.root())).collect();
        match self.flaw {
            "loses a record" => drop(lines.pop()),
            "reverses" => lines.reverse(),
            "rounds" => lines[0] = lines[0].replace("1.10", "1.1"),
            _ => {}
        }
        lock(&self.lines).extend(lines);
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        Ok(Some(lock(&self.lines).len().into()))
    }
}

#[tokio::test]
async fn a_flawed_sink_fails_on_its_rule() {
    for (flaw, rule) in [
        ("none", None),
        ("repeats, and says so", None),
        ("loses a record", Some("reported as stored")),
        ("rounds", Some("unchanged")),
        ("reverses", Some("declared order")),
        ("never cuts back", Some("a resumed job")),
        ("starts empty", Some("a resumed job")),
        ("stores its deletes", Some("a delete removes")),
    ] {
        let outputs = RefCell::new(HashMap::<String, Arc<std::sync::Mutex<Vec<String>>>>::new());
        let lines = |name: &str| outputs.borrow_mut().entry(name.into()).or_default().clone();
        let sink = |name: &str| Lines { flaw, lines: lines(name) };
        assert_verdict(flaw, check_sink(sink, async |name| lock(&lines(name)).clone()).await, rule);
    }
}

#[derive(Clone)]
struct Store {
    flaw: &'static str,
    inner: MemoryCheckpoint,
}

impl Store {
    fn key(&self, job: &JobKey) -> JobKey {
        match self.flaw {
            "folds case" => JobKey::new(job.name().to_lowercase(), job.shard()),
            "ignores the shard" => JobKey::new(job.name(), 0),
            _ => job.clone(),
        }
    }

    async fn generation(&self, job: &JobKey) -> Result<u64> {
        Ok(self.load(job).await?.map_or(0, |saved| saved.generation()))
    }
}

#[async_trait]
impl Checkpoint for Store {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        self.inner.load(&self.key(job)).await
    }

    async fn save(&self, job: &JobKey, mut replaces: u64, mut state: &str) -> Result<()> {
        match self.flaw {
            "ignores generations" => replaces = self.generation(job).await?,
            "checks, then writes" if replaces == self.generation(job).await? => {
                tokio::task::yield_now().await;
                replaces = self.generation(job).await?;
            }
            "cuts long states" => state = &state[..state.floor_char_boundary(65_535)],
            _ => {}
        }
        self.inner.save(&self.key(job), replaces, state).await
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        if self.flaw == "lists nothing" { Ok(Vec::new()) } else { self.inner.jobs().await }
    }

    async fn claim(&self, job: &JobKey) -> Result<Claim> {
        let claim = self.inner.claim(job).await?;
        let leaks = self.flaw == "never lets go";
        Ok(if leaks { Claim::new(std::mem::ManuallyDrop::new(claim)) } else { claim })
    }
}

#[tokio::test(start_paused = true)]
async fn a_flawed_store_fails_on_its_rule() {
    for (flaw, rule) in [
        ("none", None),
        ("ignores generations", Some("fails with JobTaken")),
        ("cuts long states", Some("another state")),
        ("folds case", Some("its own state")),
        ("ignores the shard", Some("its own state")),
        ("lists nothing", Some("lists each")),
        ("checks, then writes", Some("saves that race")),
        ("never lets go", Some("stayed claimed")),
    ] {
        let store = Store { flaw, inner: MemoryCheckpoint::new() };
        assert_verdict(flaw, check_checkpoint(|| store.clone()).await, rule);
    }
}
