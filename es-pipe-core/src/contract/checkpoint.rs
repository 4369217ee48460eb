//! The contract of a [`Checkpoint`].

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use super::rule::{Rule, fresh_name};
use crate::{Checkpoint, ErrorKind, JobKey, Result};

const EMPTY: Rule = Rule("a job without a save loads as None");
const DURABLE: Rule = Rule("a save is there for the next run, with its generation");
const STALE: Rule = Rule("a save that replaces another generation fails with JobTaken");
const APART: Rule = Rule("each name and shard has its own state");
const LISTED: Rule = Rule("jobs lists each saved job once");
const ATOMIC: Rule = Rule("of saves that race, exactly one succeeds");
const CLAIM: Rule = Rule("a claim holds only its own job, and ends when dropped");

/// Checks a checkpoint store: generations, racing saves, odd names, large states and claims.
///
/// Each call of `connect` gives a new handle on the same store, as another process would have. The
/// store may hold other jobs. The check leaves a few, whose names start with `contract-`.
///
/// # Errors
/// If the store breaks its contract, or fails.
pub async fn check_checkpoint<C: Checkpoint>(mut connect: impl FnMut() -> C) -> Result<()> {
    let writer = connect();
    let reader = connect();
    generations(&writer, &reader).await?;
    names(&writer, &reader).await?;
    races(&[connect(), connect(), connect(), connect()]).await?;
    claims(&writer, &reader).await
}

async fn generations(writer: &dyn Checkpoint, reader: &dyn Checkpoint) -> Result<()> {
    let job = JobKey::new(fresh_name(), 0);
    EMPTY.require(EMPTY.succeeds(reader.load(&job).await)?.is_none(), "it loaded a state")?;
    refuses(writer, &job, 1).await?;
    let large = json!({ "text": "é😀 '\"\\?$1\n".repeat(10_000), "number": u64::MAX });
    for (replaces, state) in (0..).zip([json!({ "first": true }), large, json!({})]) {
        DURABLE.succeeds(writer.save(&job, replaces, &state.to_string()).await)?;
        holds(DURABLE, reader, &job, replaces + 1, &state).await?;
    }
    for replaces in [0, 2, 4] {
        refuses(reader, &job, replaces).await?;
    }
    holds(STALE, writer, &job, 3, &json!({})).await
}

async fn refuses(store: &dyn Checkpoint, job: &JobKey, replaces: u64) -> Result<()> {
    match store.save(job, replaces, r#"{"stale":true}"#).await {
        Err(error) => STALE.require(error.kind() == ErrorKind::JobTaken, format!("{error:?}")),
        Ok(()) => Err(STALE.broken(format!("it replaced generation {replaces}, which it lacks"))),
    }
}

async fn holds(
    rule: Rule,
    store: &dyn Checkpoint,
    job: &JobKey,
    generation: u64,
    state: &Value,
) -> Result<()> {
    let saved = rule.succeeds(store.load(job).await)?;
    let saved = saved.ok_or_else(|| rule.broken(format!("{job} has no state")))?;
    let found = saved.generation();
    rule.require(found == generation, format!("{job} is at generation {found}, not {generation}"))?;
    let is_same = serde_json::from_str::<Value>(saved.state()).is_ok_and(|found| found == *state);
    rule.require(is_same, format!("{job} loads another state than was saved"))
}

async fn names(writer: &dyn Checkpoint, reader: &dyn Checkpoint) -> Result<()> {
    let base = fresh_name();
    let keys =
        [("a", 0), ("a", 1), ("a", 70_000), ("A", 0), ("a ", 0), ("á", 0), ("'\"/..%?😀", 0)];
    let keys = keys.map(|(name, shard)| JobKey::new(format!("{base}{name}"), shard));
    for (n, job) in keys.iter().enumerate() {
        APART.succeeds(writer.save(job, 0, &json!({ "n": n }).to_string()).await)?;
    }
    for (n, job) in keys.iter().enumerate() {
        holds(APART, reader, job, 1, &json!({ "n": n })).await?;
    }
    let mut listed = LISTED.succeeds(reader.jobs().await)?;
    listed.retain(|job| job.name().starts_with(&base));
    LISTED.same_items(&keys, &listed, 0)
}

async fn races(stores: &[impl Checkpoint]) -> Result<()> {
    let job = &JobKey::new(fresh_name(), 0);
    for replaces in 0..3 {
        let saves = stores.iter().enumerate().map(|(n, store)| async move {
            let state = json!({ "winner": n });
            store.save(job, replaces, &state.to_string()).await.map(|()| state)
        });
        let mut winners = Vec::new();
        for result in join_all(saves).await {
            match result {
                Ok(state) => winners.push(state),
                Err(error) if error.kind() == ErrorKind::JobTaken => {}
                Err(error) if error.kind().is_transient() => {}
                Err(error) => return Err(ATOMIC.broken(error)),
            }
        }
        let [winner] = &winners[..] else {
            return Err(ATOMIC.broken(format!("{} of {} did", winners.len(), stores.len())));
        };
        holds(ATOMIC, &stores[0], job, replaces + 1, winner).await?;
    }
    Ok(())
}

async fn claims(first: &dyn Checkpoint, second: &dyn Checkpoint) -> Result<()> {
    let job = JobKey::new(fresh_name(), 0);
    let claim = CLAIM.succeeds(first.claim(&job).await)?;
    CLAIM.succeeds(first.save(&job, 0, "{}").await)?;
    for other in [JobKey::new(job.name(), 1), JobKey::new(fresh_name(), 0)] {
        CLAIM.succeeds(second.claim(&other).await)?;
    }
    // A store need not keep anyone off.
    if let Err(error) = second.claim(&job).await {
        CLAIM.require(error.kind() == ErrorKind::JobTaken, format!("{error:?}"))?;
    }
    drop(claim);
    // A server may take a moment to see that the session has gone.
    for _ in 0..20 {
        if second.claim(&job).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Err(CLAIM.broken("the job stayed claimed"))
}
