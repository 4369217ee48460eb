//! Divides what is left of a job into parts, and a part into lanes.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use es_pipe_core::{Result, Shard, SourceContext};
use serde_json::{Value, json};

use super::builder::Options;
use super::cursor::Kind;
use super::lane::Slice;
use super::order::Order;
use super::position::{AS_A_WHOLE, BY_VALUE, Position};
use super::survey::{Survey, Surveyor};

/// The most searches that run side by side.
pub(super) const MAX_LANES: u32 = 64;

/// Documents that are read from one snapshot.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) partition: String,
    pub(super) kind: Kind,
    pub(super) order: Arc<Order>,
    /// What to search, and the indices that can match there.
    pub(super) expression: String,
    pub(super) indices: Vec<String>,
    pub(super) filter: Option<Value>,
}

/// The parts that are not finished, in the order to read them.
pub(super) fn parts(
    options: &Options,
    survey: &Survey,
    order: &Arc<Order>,
    context: &SourceContext,
) -> Result<VecDeque<Part>> {
    let saved = |name: &str| context.position::<Position>(name).map(Option::unwrap_or_default);
    let part = |partition: &str, kind, order: &Arc<Order>, filter| Part {
        partition: partition.to_owned(),
        kind,
        order: Arc::clone(order),
        expression: options.indices.clone(),
        indices: survey.indices.clone(),
        filter,
    };
    let mut parts = VecDeque::new();

    if let Some(field) = order.position_field() {
        let (position, has_field) = (saved(BY_VALUE)?, json!({"exists": {"field": field}}));
        if position.within.is_none() && !survey.types_of(field).is_empty() {
            parts.push_back(part(BY_VALUE, Kind::ByValue, order, Some(has_field.clone())));
        }
        // These get a pass of their own, as servers disagree on what their sort value is.
        if !position.done {
            let rest = Arc::new(Order::new(&options.sort[1..], |field| survey.types_of(field)));
            let lacks_field = json!({"bool": {"must_not": has_field}});
            parts.push_back(part(BY_VALUE, Kind::WithoutValue, &rest, Some(lacks_field)));
        }
    } else if !order.is_empty() {
        if !saved(AS_A_WHOLE)?.done {
            parts.push_back(part(AS_A_WHOLE, Kind::Whole, order, None));
        }
    } else {
        // A started index may be gone by now, and its provisional position must still be settled.
        let listed = survey.indices.iter().map(String::as_str);
        for index in listed.chain(context.partitions()).collect::<BTreeSet<_>>() {
            let position = saved(index)?;
            let mut part = part(index, Kind::Whole, order, None);
            part.indices = vec![index.to_owned()];
            if survey.through_aliases {
                part.filter = Some(json!({"term": {"_index": index}}));
            } else {
                part.expression = index.to_owned();
            }
            match position {
                Position { done: true, .. } => {}
                Position { within: Some(_), .. } => parts.push_front(part),
                _ => parts.push_back(part),
            }
        }
    }
    Ok(parts)
}

impl Part {
    pub(super) fn slices(&self, max: u32) -> Vec<Slice> {
        let slice = |id| Slice { indices: self.expression.clone(), shard: None, id, max };
        (0..max).map(slice).collect()
    }

    /// One scroll for each of the server's shards, which gives only the documents of our `share`.
    /// `None` where that cannot be asked for, so that we must read everything and pick.
    pub(super) async fn slices_of_share(
        &self,
        share: Shard,
        survey: &Survey,
        surveyor: Surveyor<'_>,
    ) -> Result<Option<Vec<Slice>>> {
        // A server refuses more slices than this.
        const MAX_SLICES: u32 = 1024;
        if !survey.can_name_shards
            || (survey.through_aliases && survey.indices.len() > 1)
            || surveyor.options.has_dsl_sort()
            || share.count() > MAX_SLICES
            || self.indices.len() > MAX_LANES as usize
            || self.indices.iter().any(|index| index.contains(':'))
        {
            return Ok(None);
        }
        let mut slices = Vec::new();
        for index in &self.indices {
            let name = if survey.through_aliases { &self.expression } else { index };
            let Some(shards) = surveyor.shard_numbers(name).await? else { return Ok(None) };
            slices.extend(shards.into_iter().map(|shard| Slice {
                indices: name.clone(),
                shard: Some(shard),
                id: share.index(),
                max: share.count(),
            }));
        }
        Ok(Some(slices).filter(|slices| slices.len() <= MAX_LANES as usize))
    }
}
