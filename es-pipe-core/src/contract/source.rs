//! The contract of a [`Source`].

use std::collections::BTreeMap;

use super::rule::Rule;
use crate::batch::BatchPosition;
use crate::{Batch, ErrorKind, MetadataField, Result, Shard, Source, SourceContext};

const READS: Rule = Rule("the input is read to its end, the same each time");
const IDENTITY: Rule = Rule("the same input has the same identity");
const POSITIONS: Rule = Rule("a resumable source gives positions, its last batch included");
const RESUMES: Rule = Rule("from a saved position, a source yields exactly what followed it");
const SHARDS: Rule = Rule("shards share the input, with no gap and no overlap");

const DELETES: Rule = Rule("a source that gives deletes says so, and gives each record an id");

/// Small, so that a modest input makes several batches.
const READ_AHEAD: usize = 64 << 10;
const RESUMES_TRIED: usize = 6;

/// Checks a source, as far as its [`SourceInfo`](crate::SourceInfo) claims: that it reads the same
/// twice, continues from its positions, and splits into shards. If it gives deletes, it must
/// [say so](crate::SourceInfo::with_deletes), and each record needs an id.
///
/// Each call of `make` gives a new source over the same input, which must end and should fill
/// several batches. Returns the number of records and rejections read, to compare with your input.
///
/// # Errors
/// If the source breaks its contract, fails, or yields nothing.
pub async fn check_source<S: Source>(mut make: impl FnMut() -> S) -> Result<usize> {
    let info = make().info();
    let is_stable = info.identity() == make().info().identity();
    IDENTITY.require(is_stable, "it differs from one source to the next")?;
    let mut fresh = SourceContext::default().with_checkpointed(info.is_resumable());
    fresh.read_ahead = READ_AHEAD;

    let whole = READS.succeeds(read_all(make(), &fresh).await)?;
    let expected = items(&whole);
    READS.require(!expected.is_empty(), "it yielded nothing, so there is nothing to check")?;
    for record in whole.iter().flat_map(Batch::records) {
        let is_declared = info.gives_deletes() || record.is_change();
        DELETES.require(is_declared || !record.is_delete(), "it gave one without saying so")?;
        DELETES.require(!is_declared || record.id().is_some(), "a record has none")?;
    }
    let again = READS.succeeds(read_all(make(), &fresh.clone().with_checkpointed(false)).await)?;
    READS.same_items(&expected, &items(&again), 0)?;
    if info.is_resumable() {
        resumes(&mut make, &fresh, &whole).await?;
    }
    for count in [2, 3].into_iter().filter(|_| info.is_shardable()) {
        let mut shared = Vec::new();
        for index in 0..count {
            let context = fresh.clone().with_shard(Shard::new(index, count)?);
            let share = SHARDS.succeeds(read_all(make(), &context).await)?;
            if info.is_resumable() && count == 2 && !share.is_empty() {
                resumes(&mut make, &context, &share).await?;
            }
            shared.extend(items(&share));
        }
        SHARDS.same_items(&expected, &shared, 0)?;
    }
    Ok(expected.len())
}

async fn resumes<S: Source>(
    make: &mut impl FnMut() -> S,
    fresh: &SourceContext,
    whole: &[Batch],
) -> Result<()> {
    let cuts: Vec<_> =
        (1..=whole.len()).filter(|&cut| positions(&whole[..cut]).is_some()).collect();
    POSITIONS.require(cuts.last() == Some(&whole.len()), "a partition ends without one")?;
    for &cut in cuts.iter().rev().step_by(cuts.len().div_ceil(RESUMES_TRIED)) {
        let (before, after) = whole.split_at(cut);
        let saved = positions(before).unwrap_or_default();
        let is_provisional = saved.values().any(|position| position.provisional);
        let saved = saved.iter().map(|(&name, position)| (name.into(), position.value.clone()));
        let rest = match read_all(make(), &fresh.clone().with_positions(saved)).await {
            Err(error) if is_provisional && error.kind() == ErrorKind::SnapshotLost => continue,
            rest => RESUMES.succeeds(rest)?,
        };
        RESUMES.same_items(&items(after), &items(&rest), 0)?;
        let in_order = without_ids(after) == without_ids(&rest);
        RESUMES.require(in_order, "records without an id came in another order")?;
    }
    Ok(())
}

async fn read_all(mut source: impl Source, context: &SourceContext) -> Result<Vec<Batch>> {
    let batches = async {
        source.open(context).await?;
        let mut batches = Vec::new();
        while let Some(batch) = source.read().await? {
            batches.push(batch);
        }
        Ok(batches)
    }
    .await;
    source.close().await;
    batches
}

/// What the runner would save after `batches`, if it could save there.
fn positions(batches: &[Batch]) -> Option<BTreeMap<&str, &BatchPosition>> {
    let mut latest = BTreeMap::new();
    for batch in batches {
        if batch.is_retiring() {
            latest.remove(batch.partition());
        } else if !batch.is_empty() || batch.position.is_some() {
            latest.insert(batch.partition(), batch.position.as_ref());
        }
    }
    latest.into_iter().map(|(name, position)| Some((name, position?))).collect()
}

fn items(batches: &[Batch]) -> Vec<String> {
    let describe = |item: &Result<crate::Record, crate::Rejection>| match item {
        Ok(record) => {
            let mut line = Vec::new();
            match record.is_delete() {
                true => record.write_change_line(&mut line),
                false => record.write_line_with(&MetadataField::ALL, &mut line),
            }
            String::from_utf8_lossy(&line).into_owned()
        }
        Err(rejection) => format!("rejected: {}", rejection.reason()),
    };
    batches.iter().flat_map(|batch| &batch.items).map(describe).collect()
}

/// The records whose ids the runner would derive from their order, by partition.
fn without_ids(batches: &[Batch]) -> BTreeMap<&str, Vec<&[u8]>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for batch in batches {
        for record in batch.records().filter(|record| record.id().is_none()) {
            partitions.entry(batch.partition()).or_default().push(record.json());
        }
    }
    partitions
}
