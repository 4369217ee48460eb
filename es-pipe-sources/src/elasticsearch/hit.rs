//! A hit, with its sort values and its last write worked out. No I/O.

use bytes::Bytes;
use es_pipe_client::cluster::search::{self, Key};
use es_pipe_core::{Location, Record, Rejection, Time};
use serde_json::Value;

use super::order::{Order, SortValues};

#[derive(Debug, Default)]
pub(super) struct Hit {
    pub(super) index: String,
    pub(super) key: Key,
    pub(super) source: Option<Bytes>,
    pub(super) sort: SortValues,
    /// Only if the search asked for it.
    pub(super) write: Option<LastWrite>,
}

/// The write that left a document as it is.
#[derive(Debug, Clone, Copy)]
pub(super) struct LastWrite {
    /// The shard's number, and the write's sequence number in that shard.
    pub(super) shard_and_seq_no: Option<(u32, i64)>,
    /// The write created the document.
    pub(super) is_first: bool,
    /// The document's earliest time, if the job ends at a time such as `now-5m`.
    pub(super) millis: Option<i64>,
}

impl Hit {
    /// `shard` is the only shard number that was searched, if there was just one.
    pub(super) fn new(
        hit: search::Hit,
        order: &Order,
        shard: Option<u32>,
    ) -> serde_json::Result<Self> {
        // A `date_nanos` has a fraction.
        let millis = |time: &Value| time.as_str()?.split('.').next()?.parse().ok();
        let write = hit.version.map(|version| LastWrite {
            shard_and_seq_no: shard.zip(hit.seq_no.map(u64::cast_signed)),
            is_first: version == 1,
            millis: hit.fields.values().flatten().filter_map(millis).min(),
        });
        let sort = match order.is_empty() {
            true => Vec::new(),
            false => order.values(hit.sort.as_deref().unwrap_or(b"[]"))?,
        };
        Ok(Self { index: hit.index, key: hit.key, source: hit.source, sort, write })
    }

    pub(super) fn bytes(&self) -> usize {
        let source = self.source.as_ref().map_or(0, Bytes::len);
        size_of::<Self>() + self.index.len() + self.key.id.len() + source
    }

    pub(super) fn into_record(
        self,
        time: Option<Time>,
        location: Location,
    ) -> Result<Record, Rejection> {
        let Self { index, key, source, .. } = self;
        let hit = search::Hit { index, key, source, ..search::Hit::default() };
        let mut record = hit.into_record(location)?;
        record.set_time(time);
        Ok(record)
    }
}
