//! The list beside a part: gzip, with `[SHARD,SEQ_NO,ID,ROUTING]` for each of its lines.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use es_pipe_client::cluster::search::Key;
use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Error, Record, Result};
use flate2::bufread::MultiGzDecoder;

use super::live::Outdated;
use super::manifest::Part;
use super::part::gzip;

/// The write that left a document as it is. It is attached to the document's record.
#[derive(Debug, Clone, Copy)]
pub(super) struct LastWrite {
    pub(super) shard: u32,
    pub(super) seq_no: u64,
}

/// It blocks.
pub(super) fn encode(records: &[Record]) -> Result<Bytes> {
    let mut text = Vec::new();
    for record in records {
        let LastWrite { shard, seq_no } = record.attachment().ok_or_else(replaced)?;
        serde_json::to_writer(&mut text, &(shard, seq_no, record.id(), record.routing()))?;
        text.push(b'\n');
    }
    Ok(gzip(&text)?)
}

/// For records that are not those which the source gave.
pub(super) fn replaced() -> Error {
    Error::usage("a transform was added by tuning, which a backup cannot allow for; use `shape`")
}

/// A part's list, fetched and checked.
pub(super) struct Keys {
    store: Arc<dyn Store>,
    part: Part,
    packed: Bytes,
    outdated: Outdated,
}

impl Keys {
    pub(super) async fn read(part: &Part, store: &Arc<dyn Store>) -> Result<Self> {
        let lacking = || part.listed.flaw(&**store, "has no list of keys");
        let packed = part.keys.as_ref().ok_or_else(lacking)?.read(&**store).await?;
        let outdated = Outdated::read(part, &**store).await?;
        Ok(Self { store: Arc::clone(store), part: part.clone(), packed, outdated })
    }

    /// Calls `take` for each line that belongs to the point, with its number. It blocks.
    pub(super) fn for_each_live(
        &self,
        mut take: impl FnMut(u64, LastWrite, &Key) -> Result<()>,
    ) -> Result<()> {
        let damaged = || self.part.listed.flaw(&*self.store, "does not fit its list of keys");
        let mut lines = BufReader::new(MultiGzDecoder::new(&self.packed[..])).lines();
        for number in 0..self.part.documents {
            let line = lines.next().and_then(Result::ok).ok_or_else(damaged)?;
            if !self.outdated.has(number) {
                let (shard, seq_no, id, routing) =
                    serde_json::from_str(&line).map_err(|_| damaged())?;
                take(number, LastWrite { shard, seq_no }, &Key { id, routing })?;
            }
        }
        Ok(())
    }
}
