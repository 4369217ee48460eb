//! Divides what is left of a job into parts, and a part into slices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use es_pipe_client::cluster::IndexSettings;
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::bookmark::{AS_A_WHOLE, BY_VALUE};
use super::cursor::PartKind;
use super::lane::Slice;
use super::options::MAX_LANES;
use super::order::Order;
use super::query::{has_field, not};
use super::scope::ReadScope;
use super::survey::shard_numbers;

/// Half of the longest request line that a stock server takes.
const MAX_EXPRESSION: usize = 2048;
/// The slices share the memory for pages, so more of them only make each page smaller.
const MOST_USUAL_SLICES: u32 = 4;

/// Documents that are read from one snapshot.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) partition: String,
    pub(super) kind: PartKind,
    pub(super) order: Arc<Order>,
    /// What to search, and the indices that can match there.
    pub(super) expression: String,
    pub(super) indices: Vec<String>,
    pub(super) filter: Option<Value>,
    /// The shard numbers to search one by one, or `None` alone to search all together. Only the
    /// search can tell which shard a hit's sequence number belongs to.
    pub(super) shards: Vec<Option<u32>>,
}

/// The parts that cover these shards of these indices, in the order to read them.
pub(super) fn parts(scope: &ReadScope, due: &BTreeMap<String, BTreeSet<Option<u32>>>) -> Vec<Part> {
    if due.is_empty() || !scope.order.is_empty() {
        let shards: BTreeSet<_> = due.values().flatten().copied().collect();
        return over_all(scope, due.keys().cloned().collect(), shards.into_iter().collect());
    }
    let of_index = |(index, shards): (&String, &BTreeSet<_>)| {
        let mut part = part(scope, index, vec![index.clone()], shards.iter().copied().collect());
        if scope.survey.through_aliases {
            part.filter = Some(json!({"term": {"_index": index}}));
        } else {
            part.expression = index.clone();
        }
        part
    };
    due.iter().map(of_index).collect()
}

/// Parts that each cover all of `indices`.
pub(super) fn over_all(
    scope: &ReadScope,
    indices: Vec<String>,
    shards: Vec<Option<u32>>,
) -> Vec<Part> {
    let survey = &scope.survey;
    let names = indices.join(",");
    let part = |partition| {
        let mut part = part(scope, partition, indices.clone(), shards.clone());
        // This spares the server a search context on each idle shard.
        if indices != survey.indices && !survey.through_aliases && names.len() < MAX_EXPRESSION {
            part.expression = names.clone();
        }
        part
    };
    let field = match scope.order.position_field() {
        _ if indices.is_empty() => return Vec::new(),
        None => return vec![part(AS_A_WHOLE)],
        Some(field) => field,
    };
    let by_value =
        Part { kind: PartKind::ByValue, filter: Some(has_field(field)), ..part(BY_VALUE) };
    // These get a pass of their own, as servers disagree on what their sort value is.
    let without_value = Part {
        kind: PartKind::WithoutValue,
        order: Arc::new(Order::new(&scope.options.sort[1..], |field| survey.types_of(field))),
        filter: Some(not(has_field(field))),
        ..part(BY_VALUE)
    };
    let is_mapped = !survey.types_of(field).is_empty();
    is_mapped.then_some(by_value).into_iter().chain([without_value]).collect()
}

fn part(
    scope: &ReadScope,
    partition: &str,
    indices: Vec<String>,
    shards: Vec<Option<u32>>,
) -> Part {
    Part {
        partition: partition.to_owned(),
        kind: PartKind::Whole,
        order: Arc::clone(&scope.order),
        expression: scope.options.indices.clone(),
        indices,
        filter: None,
        shards,
    }
}

impl Part {
    /// How many slices to read if the user does not say. With no more slices than shards, each is
    /// made of whole shards, and costs the server nothing.
    pub(super) fn usual_slices(&self, scope: &ReadScope) -> u32 {
        let ReadScope { options, survey, .. } = scope;
        let is_plain = options.sort.is_empty() && options.limit.is_none();
        // OpenSearch 3 refuses to slice an index that has no mapping yet.
        let is_mapped = !survey.types_of("_id").is_empty();
        if !is_plain || !is_mapped || survey.through_aliases || !survey.can_name_shards {
            return 1;
        }
        let settings = survey.settings.get(&self.expression);
        let shards = settings.and_then(|it| it.text(IndexSettings::SHARDS)?.parse().ok());
        shards.unwrap_or(1).clamp(1, MOST_USUAL_SLICES)
    }

    /// At least `count` slices, the same number for each of `shards`.
    pub(super) fn slices(&self, shards: &[Option<u32>], count: usize) -> Vec<Slice> {
        let max = count.div_ceil(shards.len().max(1)) as u32;
        let slice =
            |shard, id| Slice { indices: self.expression.clone(), shard, id, max, by_id: false };
        shards.iter().flat_map(|&shard| (0..max).map(move |id| slice(shard, id))).collect()
    }

    /// Fails if an index has left the pattern or alias, which a new snapshot would silently lack.
    pub(super) async fn check_none_has_left(&self, scope: &ReadScope) -> Result<()> {
        if self.expression == self.indices.join(",") {
            return Ok(());
        }
        let open = scope.cluster.open_indices(&self.expression).await?;
        let Some(gone) = self.indices.iter().find(|index| !open.contains(*index)) else {
            return Ok(());
        };
        let name = scope.options.name();
        let message = format!("{gone} was closed, hidden or deleted while {name} was being read");
        Err(Error::new(ErrorKind::Input, message))
    }

    /// One scroll for each of the server's shards, which gives only the documents of the job's
    /// share. `None` where that cannot be asked for, so that we must read everything and pick.
    pub(super) async fn slices_of_share(&self, scope: &ReadScope) -> Result<Option<Vec<Slice>>> {
        // A server refuses more slices than this.
        const MAX_SLICES: u32 = 1024;
        let share = scope.context.shard();
        let survey = &scope.survey;
        if share.is_whole()
            || !survey.can_name_shards
            || (survey.through_aliases && survey.indices.len() > 1)
            || scope.options.has_dsl_sort()
            || share.count() > MAX_SLICES
            || self.indices.len() > MAX_LANES as usize
            || self.indices.iter().any(|index| index.contains(':'))
        {
            return Ok(None);
        }
        let mut slices = Vec::new();
        for index in &self.indices {
            let name = if survey.through_aliases { &self.expression } else { index };
            let searched = scope.shards_searched(name, None).await? as usize;
            let shards = shard_numbers(&scope.cluster, name).await?;
            let Some(shards) = shards.filter(|shards| shards.len() == searched) else {
                return Ok(None);
            };
            let is_wanted = |&shard: &u32| self.shards.iter().any(|n| n.is_none_or(|n| n == shard));
            slices.extend(shards.into_iter().filter(is_wanted).map(|shard| Slice {
                indices: name.clone(),
                shard: Some(shard),
                id: share.index(),
                max: share.count(),
                by_id: true,
            }));
        }
        Ok(Some(slices).filter(|slices| slices.len() <= MAX_LANES as usize))
    }
}
