//! What reading back keeps of a record. No I/O.

use es_pipe_core::{Action, Record};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_seed};

use super::DocumentName;
use super::content::{self, FieldHashes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Input,
    Output,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Digest {
    pub(super) side: Side,
    /// A hash of the target, id and routing, if the record has an id.
    pub key: Option<u128>,
    /// A hash of the target and the content, or `None` for a delete.
    pub content: Option<u128>,
    /// A hash of the index that the record came from, since several may hold one id.
    pub(super) origin: u64,
    /// [`Details`] as JSON, which is parsed only for a record that differs.
    details: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Details(pub(super) DocumentName, pub(super) FieldHashes);

impl Digest {
    /// Where the output is made of indices, `target` is the one that the record belongs to, and it
    /// matches only a record of the same target. `with_fields` makes the digest much larger, and
    /// lets a difference name its fields.
    pub fn of(record: &Record, side: Side, target: Option<&str>, with_fields: bool) -> Self {
        let target_hash = xxh3_64(target.unwrap_or_default().as_bytes());
        let routing = record.routing().unwrap_or_default();
        let key_seed = xxh3_64_with_seed(routing.as_bytes(), target_hash);
        let is_delete = record.action() == Some(Action::Delete);
        let fields = match with_fields && record.id().is_some() && !is_delete {
            true => FieldHashes::of(record.root()),
            false => FieldHashes::default(),
        };
        let details = Details(DocumentName::of(record, target.or(record.index())), fields);
        Self {
            side,
            key: record.id().map(|id| xxh3_128_with_seed(id.as_bytes(), key_seed)),
            content: (!is_delete).then(|| content::hash(record.root()) ^ u128::from(target_hash)),
            origin: xxh3_64(record.index().unwrap_or_default().as_bytes()),
            details: serde_json::to_vec(&details).unwrap_or_default(),
        }
    }

    pub(super) fn details(&self) -> Details {
        serde_json::from_slice(&self.details).unwrap_or_default()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let flags = [self.side == Side::Input, self.key.is_some(), self.content.is_some()];
        out.extend(flags.map(u8::from));
        out.extend(self.key.unwrap_or(0).to_le_bytes());
        out.extend(self.content.unwrap_or(0).to_le_bytes());
        out.extend(self.origin.to_le_bytes());
        out.extend((self.details.len() as u64).to_le_bytes());
        out.extend(&self.details);
    }

    /// Takes the next digest off `bytes`.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        let [is_input, has_key, has_content] = take(bytes)?.map(|flag: u8| flag == 1);
        let key = u128::from_le_bytes(take(bytes)?);
        let content = u128::from_le_bytes(take(bytes)?);
        let origin = u64::from_le_bytes(take(bytes)?);
        let length = u64::from_le_bytes(take(bytes)?) as usize;
        Some(Self {
            side: if is_input { Side::Input } else { Side::Output },
            key: has_key.then_some(key),
            content: has_content.then_some(content),
            origin,
            details: bytes.split_off(..length)?.to_vec(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_comes_back_from_its_bytes() {
        let digests = [r#"{"_id":"é","_routing":"r","a":1}"#, "{}"]
            .map(|text| Digest::of(&Record::parse(text).unwrap(), Side::Output, Some("i"), true));
        let mut bytes = Vec::new();
        digests.iter().for_each(|digest| digest.encode(&mut bytes));
        let mut rest = &bytes[..];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| Digest::decode(&mut rest))), digests);
    }
}
