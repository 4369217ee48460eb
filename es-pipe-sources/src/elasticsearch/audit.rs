//! Checks by counting that a job has read all that its history claims.
//!
//! Updates and deletes can only lower the number of documents before the saved position. So if
//! there are more than the job has taken, the rest are new, and the job would pass them over.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_core::Result;
use serde_json::{Value, json};

use super::cursor::PartKind;
use super::history::History;
use super::pass::{Pass, Selection};
use super::plan::{self, Part};
use super::scope::ReadScope;
use super::snapshot::Snapshot;
use super::unread::{ReadStatus, UnreadFilter};

type Counts = BTreeMap<String, u64>;

/// Describes the documents that the job would miss. `taken_in_all` is for a job that has one count
/// for all its indices.
pub(super) async fn run(
    scope: &ReadScope,
    filter: &UnreadFilter,
    history: &mut History,
    taken_in_all: Option<u64>,
) -> Result<Vec<String>> {
    let is_countable = scope.context.shard().is_whole() && scope.start.is_empty();
    // An alias's filter may follow the clock too, or be changed.
    let doubts_all = !scope.is_steady() || (scope.survey.through_aliases && is_countable);
    let indices = history.indices.iter().filter(|(_, i)| !i.absent && !i.read.is_empty());
    let indices = indices.filter(|(_, index)| index.in_doubt || doubts_all);
    let indices: Vec<_> = indices.map(|(name, _)| name.clone()).collect();
    if indices.is_empty() {
        return Ok(Vec::new());
    }

    let audit = Audit { scope, filter, history, indices: &indices };
    let excess = |counts: &Counts| -> Vec<(String, u64)> {
        let of_each = counts.iter().map(|(name, &count)| {
            (name.clone(), count, history.indices.get(name).map_or(0, |index| index.taken))
        });
        let compared: Vec<_> = match taken_in_all {
            Some(taken) => vec![(scope.options.indices.clone(), counts.values().sum(), taken)],
            None => of_each.collect(),
        };
        let excess = |(name, count, taken)| (count > taken).then(|| (name, count - taken));
        compared.into_iter().filter_map(excess).collect()
    };
    let mut counts = audit.count_at_most().await?;
    if !is_countable || !excess(&counts).is_empty() {
        counts = audit.count_exactly().await?;
    }
    let words = |(name, missing)| {
        format!(
            "{name} has {missing} new documents that sort before the saved position, so this job \
             would miss them"
        )
    };
    let losses = excess(&counts).into_iter().map(words).collect();
    // Start from today's counts, or documents that retention has deleted would hide a later loss.
    for name in indices {
        let count = counts.get(&name).copied().unwrap_or(0);
        history.indices.entry(name).or_default().taken = count;
    }
    Ok(losses)
}

struct Audit<'a> {
    scope: &'a ReadScope,
    filter: &'a UnreadFilter,
    history: &'a History,
    indices: &'a [String],
}

impl Audit<'_> {
    fn filters(&self, shard: Option<u32>) -> Vec<Value> {
        let mut filters = self.scope.filters(self.history.until);
        filters.push(self.filter.read(self.indices, shard));
        filters
    }

    async fn count_at_most(&self) -> Result<Counts> {
        let mut counts = Counts::new();
        for shard in self.history.shards() {
            for matches in self.scope.count_by_index(shard, self.filters(shard), json!({})).await? {
                *counts.entry(matches.index).or_default() += matches.count;
            }
        }
        Ok(counts)
    }

    /// Lists the ids, since only we know a job's share and where a sort value falls.
    async fn count_exactly(&self) -> Result<Counts> {
        let mut counts = Counts::new();
        for part in plan::over_all(self.scope, self.indices.to_vec(), self.history.shards()) {
            let snapshot = Snapshot::new(self.scope.options.client.clone());
            let listed = self.list(&part, &snapshot, &mut counts).await;
            snapshot.close().await;
            listed?;
        }
        Ok(counts)
    }

    async fn list(&self, part: &Part, snapshot: &Arc<Snapshot>, counts: &mut Counts) -> Result<()> {
        let mut members = self.filter.search_members();
        members.push(("_source", false.into()));
        let selection = Selection { filters: &|shard| self.filters(shard), members };
        let mut pass = Pass::start(self.scope, part, snapshot, selection, None).await?;
        let start = &self.scope.start;
        let has_start = !start.is_empty() && part.kind != PartKind::WithoutValue;
        while !pass.is_finished() {
            for hit in pass.next().await? {
                let is_wanted = !has_start || part.order.compare(&hit.sort, start).is_gt();
                if is_wanted && self.filter.status_of(&hit, part.kind)? == ReadStatus::Read {
                    *counts.entry(hit.index).or_default() += 1;
                }
            }
        }
        Ok(())
    }
}
