//! Tells the documents that a round has to read from the others. No I/O.
//!
//! The query filters leave most of the others out on the server, but may let some through.
//! [`UnreadFilter::status_of`] then decides exactly, for each hit.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::coverage::{Coverage, SeqNos, seq_no_of};
use super::cursor::PartKind;
use super::history::History;
use super::hit::{Hit, LastWrite};
use super::order::Order;
use super::query::{all_of, any_of, has_field, millis_bound, not};
use super::sort::SortValue;

#[derive(Debug)]
pub(super) struct UnreadFilter {
    order: Arc<Order>,
    time_field: String,
    has_moving_end: bool,
    indices: HashMap<String, IndexCoverage>,
}

#[derive(Debug)]
struct IndexCoverage {
    seq_nos: Option<SeqNos>,
    /// Each with the value of its `after`.
    read: Vec<(Coverage, Option<SortValue>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadStatus {
    /// An earlier round has read it.
    Read,
    /// This round has to read it.
    Due,
    /// It was written after the round began, so the next round reads it.
    Later,
}

impl UnreadFilter {
    pub(super) fn new(history: &History, order: &Arc<Order>, time_field: &str) -> Result<Self> {
        let with_value = |read: &Coverage| {
            Ok((read.clone(), read.after.as_ref().map(|after| order.value_of(after)).transpose()?))
        };
        let mut indices = HashMap::new();
        for (name, index) in history.indices.iter().filter(|(_, index)| !index.absent) {
            let read = index.read.iter().map(with_value).collect::<Result<_>>()?;
            indices.insert(name.clone(), IndexCoverage { seq_nos: index.seq_nos.clone(), read });
        }
        Ok(Self {
            order: Arc::clone(order),
            time_field: time_field.to_owned(),
            has_moving_end: history.until.is_some(),
            indices,
        })
    }

    /// What a search must ask for, so that its hits can be judged.
    pub(super) fn search_members(&self) -> Vec<(&'static str, Value)> {
        let mut members = vec![("version", true.into())];
        if self.indices.values().any(|index| index.seq_nos.is_some()) {
            members.push(("seq_no_primary_term", true.into()));
        }
        if self.has_moving_end {
            let time = json!([{"field": self.time_field, "format": "epoch_millis"}]);
            members.push(("docvalue_fields", time));
        }
        members
    }

    pub(super) fn status_of(&self, hit: &Hit, kind: PartKind) -> Result<ReadStatus> {
        let Some(index) = self.indices.get(&hit.index) else { return Ok(ReadStatus::Later) };
        let write = hit.write.filter(|write| {
            (write.shard_and_seq_no.is_some() || index.seq_nos.is_none())
                && (write.millis.is_some() || !self.has_moving_end)
        });
        let Some(write) = write else {
            let message = format!(
                "the server gave {:?} of {} without the version, sequence number or time that was \
                 asked for; check any proxy on the way",
                hit.key.id, hit.index
            );
            return Err(Error::new(ErrorKind::Input, message));
        };
        let covers = |(read, after): &(Coverage, Option<SortValue>)| {
            let has_value = match (kind, after) {
                _ if read.all_values => true,
                (PartKind::ByValue, None) => false,
                (PartKind::ByValue, Some(after)) => {
                    self.order.compare(&hit.sort, std::slice::from_ref(after)).is_le()
                }
                (PartKind::WithoutValue | PartKind::Whole, _) => read.done,
            };
            let is_in_time = read.until.zip(write.millis).is_none_or(|(end, time)| time < end);
            has_value && is_in_time && is_within(write, read.seq_nos.as_deref())
        };
        Ok(if index.read.iter().any(covers) {
            ReadStatus::Read
        } else if write.is_first && !is_within(write, index.seq_nos.as_deref()) {
            ReadStatus::Later
        } else {
            // An update during the round is read now. The version that it replaced may be unread,
            // and a document that is updated all the time would otherwise never be read.
            ReadStatus::Due
        })
    }

    /// A filter that passes all that is due in one shard number of these indices.
    pub(super) fn unread(&self, indices: &[String], shard: Option<u32>) -> Value {
        self.by_index(indices, |index| {
            let outside = |(read, after): &(Coverage, Option<SortValue>)| {
                let mut ways = Vec::new();
                ways.extend(index.last_read(read, shard).map(|last| seq_no_bound("gt", last)));
                ways.extend(read.until.map(|end| self.time("gte", end)));
                if let Some(field) = self.order.position_field().filter(|_| !read.all_values) {
                    let onward = after.as_ref().and_then(|after| self.order.onward_from(after));
                    ways.push(onward.unwrap_or_else(|| has_field(field)));
                    ways.extend((!read.done).then(|| not(has_field(field))));
                } else if !read.done {
                    ways.push(all_of(Vec::new()));
                }
                any_of(ways)
            };
            all_of(index.read.iter().map(outside).collect())
        })
    }

    /// A filter that passes all that earlier rounds claim to have read there.
    pub(super) fn read(&self, indices: &[String], shard: Option<u32>) -> Value {
        self.by_index(indices, |index| {
            let inside = |(read, after): &(Coverage, Option<SortValue>)| {
                let mut limits = Vec::new();
                let last = read.seq_nos.as_ref().zip(shard);
                limits
                    .extend(last.map(|(last, shard)| seq_no_bound("lte", seq_no_of(last, shard))));
                limits.extend(read.until.map(|end| self.time("lt", end)));
                if let Some(field) = self.order.position_field().filter(|_| !read.all_values) {
                    let up_to = |after| self.order.up_to(after).unwrap_or_else(|| has_field(field));
                    let without = read.done.then(|| not(has_field(field)));
                    limits.push(any_of(after.iter().map(up_to).chain(without).collect()));
                }
                all_of(limits)
            };
            any_of(index.read.iter().map(inside).collect())
        })
    }

    /// Indices with the same filter share a clause, so thousands of idle ones make a short query.
    fn by_index(&self, indices: &[String], filter: impl Fn(&IndexCoverage) -> Value) -> Value {
        let mut groups = BTreeMap::<String, (Value, Vec<&str>)>::new();
        for name in indices {
            let Some(filter) = self.indices.get(name).map(&filter) else { continue };
            groups.entry(filter.to_string()).or_insert((filter, Vec::new())).1.push(name);
        }
        let clause = |(filter, names)| all_of(vec![json!({"terms": {"_index": names}}), filter]);
        // As a filter, it leaves the user's scores alone.
        json!({"bool": {"filter": any_of(groups.into_values().map(clause).collect())}})
    }

    fn time(&self, operator: &str, millis: i64) -> Value {
        millis_bound(&self.time_field, operator, millis.into())
    }
}

impl IndexCoverage {
    /// The last write that `read` covers in a shard, if the shard has had another since.
    fn last_read(&self, read: &Coverage, shard: Option<u32>) -> Option<i64> {
        let last = read.seq_nos.as_ref()?;
        let now = self.seq_nos.as_ref()?;
        Some(seq_no_of(last, shard?)).filter(|&last| Some(last) < shard.map(|n| seq_no_of(now, n)))
    }
}

fn is_within(write: LastWrite, seq_nos: Option<&[i64]>) -> bool {
    write
        .shard_and_seq_no
        .zip(seq_nos)
        .is_none_or(|((shard, seq_no), last)| seq_no <= seq_no_of(last, shard))
}

fn seq_no_bound(operator: &str, seq_no: i64) -> Value {
    json!({"range": {"_seq_no": {operator: seq_no}}})
}
