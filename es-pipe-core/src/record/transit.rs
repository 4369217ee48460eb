//! What a record carries between the runner and a sink.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;

use super::document::{IdKind, Metadata, Record};

impl Record {
    /// Keeps `value` with the record, typically from [`Sink::prepare`](crate::Sink::prepare) for
    /// [`Sink::write`](crate::Sink::write). A record holds one such value.
    pub fn attach<T: Any + Send + Sync>(&mut self, value: T) {
        self.annotate().attachment = Some(Arc::new(value));
    }

    /// The [attached](Self::attach) value, if it is a `T`.
    pub fn attachment<T: Any>(&self) -> Option<&T> {
        self.metadata()?.attachment.as_ref()?.downcast_ref()
    }

    /// The key whose records must keep their [`Order`](crate::Order), if one was set.
    pub fn key(&self) -> Option<u64> {
        self.key
    }

    /// The key that was set, or else a hash of the id. Derived ids never repeat, and need none.
    pub(crate) fn ordering_key(&self) -> Option<u64> {
        self.key.or_else(|| match &self.metadata()?.id {
            None | Some((_, IdKind::Derived)) => None,
            Some((id, _)) => Some(xxhash_rust::xxh3::xxh3_64(id.as_bytes())),
        })
    }

    /// Sets the ordering key. Without one, the runner orders by id.
    pub fn set_key(&mut self, key: u64) {
        self.key = Some(key);
    }

    /// A number that rises with each record that the runner hands to the sink, in input order. It
    /// means nothing outside the run.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub(crate) fn set_sequence(&mut self, sequence: u64) {
        self.sequence = sequence;
    }

    /// Whether the record may already be stored: it was in a request with an unknown outcome, or
    /// an earlier run of the job may have sent it.
    pub fn is_replayed(&self) -> bool {
        self.replayed
    }

    pub(crate) fn mark_replayed(&mut self) {
        self.replayed = true;
    }

    /// Roughly the memory that the record holds.
    pub(crate) fn footprint(&self) -> usize {
        let metadata = self.metadata().map_or(0, |metadata| {
            let texts = [self.id(), self.routing(), self.index()].into_iter().flatten();
            size_of::<Metadata>()
                + texts.map(str::len).sum::<usize>()
                + metadata.verbatim.as_ref().map_or(0, Bytes::len)
        });
        // The runner's queue and the sink's encoder each hold a copy of the struct.
        2 * size_of::<Self>() + self.json.len() + metadata
    }
}
