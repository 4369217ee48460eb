//! From chunks of stored fields to records. No I/O, and all of it blocks.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use es_pipe_client::cluster::search::{Hit, Key};
use es_pipe_core::{Batch, Bytes, Location, Record, Rejection};
use es_pipe_lucene::{Chunk, Decompressor, Error, stored_values};

use super::seed::Seeding;
use super::segment::OpenSegment;

/// Makes the records of one segment.
pub(super) struct Unpacker {
    pub(super) segment: OpenSegment,
    /// The index that its records go by.
    name: String,
    backing_index: Option<Arc<str>>,
    place: Arc<str>,
    /// The numbers of `_id`, `_routing` and `_source`.
    numbers: [Option<u64>; 3],
    seeding: Option<Arc<Seeding>>,
}

impl Unpacker {
    pub(super) fn new(segment: OpenSegment, name: String, seeding: Option<Arc<Seeding>>) -> Self {
        let index = segment.of.shard.index.as_str();
        let number = |name| segment.fields.named(name).map(|field| u64::from(field.number));
        Self {
            backing_index: (index != name).then(|| index.into()),
            place: segment.of.to_string().into(),
            numbers: ["_id", "_routing", "_source"].map(number),
            name,
            segment,
            seeding,
        }
    }

    /// The live documents of `chunks`, each of which comes with its bytes.
    pub(super) fn batch(&self, chunks: &[(Chunk, Bytes)]) -> es_pipe_core::Result<Batch> {
        let mut written = Vec::new();
        let batch = self.unpack(chunks, &mut written);
        let batch = batch.map_err(|flaw| self.segment.of.failed(self.segment.file.flawed(flaw)))?;
        if let Some(seeding) = &self.seeding
            && let Some(baseline) = &mut *crate::lock(&seeding.baseline)
        {
            let shard = self.segment.of.shard.name();
            written.iter().try_for_each(|(seq_no, key)| baseline.add(&shard, *seq_no, key))?;
        }
        Ok(batch)
    }

    /// For a seed, `written` gets each document's sequence number and key.
    fn unpack(
        &self,
        chunks: &[(Chunk, Bytes)],
        written: &mut Vec<(u64, Key)>,
    ) -> Result<Batch, Error> {
        let is_live = |document: u32| !self.segment.deleted.contains(document);
        let expected: usize = chunks.iter().map(|(chunk, _)| chunk.unpacked_size()).sum();
        let mut buffer = Vec::with_capacity(expected.min(16 << 20));
        let mut decompressor = Decompressor::default();
        let mut live = Vec::new();
        for (chunk, bytes) in chunks.iter().filter(|(it, _)| it.documents.clone().any(is_live)) {
            let start = buffer.len();
            decompressor.unpack(chunk, bytes, &mut buffer)?;
            let places = chunk.places().filter(|(document, _)| is_live(*document));
            live.extend(places.map(|(document, it)| (document, start + it.start..start + it.end)));
        }

        // A record keeps the whole buffer alive, and the memory budget counts only its own bytes.
        let is_sparse = live.iter().map(|(_, place)| place.len()).sum::<usize>() < expected / 2;
        let buffer = Bytes::from(buffer);
        let share = |source: &[u8]| match is_sparse {
            true => Bytes::copy_from_slice(source),
            false => buffer.slice_ref(source),
        };
        let mut items = Vec::with_capacity(live.len());
        for (document, place) in live {
            let mut values = [None; 3];
            stored_values(&buffer[place], |number, value| {
                if let Some(nth) = self.numbers.iter().position(|it| *it == Some(number)) {
                    values[nth] = Some(value);
                }
            })?;
            match values {
                [Some(id), routing, Some(source)] => {
                    let routing = routing.map(text).transpose()?;
                    let key = Key { id: decode_id(id)?, routing };
                    if let Some(seq_nos) = &self.segment.seq_nos {
                        written.push((seq_nos.of(document)?, key.clone()));
                    }
                    let mut item = self.record(key, share(source));
                    if let (Some(versions), Ok(record)) = (&self.segment.versions, &mut item) {
                        record.set_version(Some(versions.of(document)?));
                    }
                    items.push(item);
                }
                // A nested object comes before its document, so it is never the last.
                [None, _, None] if document + 1 < self.segment.of.segment().documents => {}
                _ => {
                    return Err(Error::Unsupported(
                        "documents with no stored _id or _source".into(),
                    ));
                }
            }
        }
        Ok(items.into_iter().collect())
    }

    fn record(&self, key: Key, source: Bytes) -> Result<Record, Rejection> {
        let location = Location::new(Arc::clone(&self.place), 0);
        if let Some(format) = other_format(&source) {
            let reason = format!(
                "the _source of {:?} in {} was indexed as {format}, which only a cluster turns into \
                 JSON; restore the index, and copy that",
                key.id, self.name
            );
            return Err(Rejection::of_text(source, reason).at(location));
        }
        let hit = Hit { index: self.name.clone(), key, source: Some(source), ..Hit::default() };
        let mut record = hit.into_record(location)?;
        if self.backing_index.is_some() {
            record.set_backing_index(self.backing_index.clone());
        }
        Ok(record)
    }
}

/// A server stores a `_source` as it was sent.
fn other_format(source: &[u8]) -> Option<&'static str> {
    match source {
        [b':', b')', b'\n', ..] => Some("SMILE"),
        [0xa0..=0xbf, ..] | [0xd9, 0xd9, 0xf7, ..] => Some("CBOR"),
        [b'-', b'-', b'-', ..] => Some("YAML"),
        _ => None,
    }
}

fn text(bytes: &[u8]) -> Result<String, Error> {
    String::from_utf8(bytes.into()).map_err(|_| Error::Damaged("an _id or a routing is not UTF-8"))
}

/// An id is stored in the shortest of three forms, which its first byte tells apart.
fn decode_id(stored: &[u8]) -> Result<String, Error> {
    match stored {
        [] => Err(Error::Damaged("an _id is empty")),
        [0xff, utf8 @ ..] => text(utf8),
        // Two digits to a byte, and then 0xf if their number is odd.
        [0xfe, pairs @ ..] => {
            let digits = pairs.iter().flat_map(|pair| [pair >> 4, pair & 0xf]);
            Ok(digits.take_while(|&digit| digit != 0xf).map(|it| char::from(b'0' + it)).collect())
        }
        [0xfd, bytes @ ..] | bytes => Ok(URL_SAFE_NO_PAD.encode(bytes)),
    }
}
