//! What a comparison keeps of a record. No I/O.

use es_pipe_core::{Action, Field, Record};
use xxhash_rust::xxh3::{Xxh3, xxh3_128, xxh3_128_with_seed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    Output,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Digest {
    pub(super) side: Side,
    /// Of the id and the routing, if there is an id.
    pub(super) key: Option<u128>,
    /// `None` for a delete.
    pub(super) content: Option<u128>,
    /// Of the index that it came from, as one id may stand in several.
    pub(super) index: u128,
    /// What a message calls it.
    pub(super) name: String,
}

impl Digest {
    pub(super) fn of(record: &Record, side: Side) -> Self {
        let routing = xxh3_128(record.routing().unwrap_or_default().as_bytes()) as u64;
        Self {
            side,
            key: record.id().map(|id| xxh3_128_with_seed(id.as_bytes(), routing)),
            content: (record.action() != Some(Action::Delete)).then(|| hash(record.root())),
            index: xxh3_128(record.index().unwrap_or_default().as_bytes()),
            name: record.id().map_or_else(|| record.location().to_string(), |id| format!("{id:?}")),
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(
            [self.side == Side::Input, self.key.is_some(), self.content.is_some()].map(u8::from),
        );
        for number in [self.key.unwrap_or(0), self.content.unwrap_or(0), self.index] {
            out.extend(number.to_le_bytes());
        }
        out.extend((self.name.len() as u32).to_le_bytes());
        out.extend(self.name.as_bytes());
    }

    /// Takes the next digest off `bytes`.
    pub(super) fn decode(bytes: &mut &[u8]) -> Option<Self> {
        fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
            bytes.split_off(..N)?.try_into().ok()
        }
        let [is_input, has_key, has_content] = take(bytes)?.map(|flag: u8| flag == 1);
        let [key, content, index] =
            [take(bytes)?, take(bytes)?, take(bytes)?].map(u128::from_le_bytes);
        let length = u32::from_le_bytes(take(bytes)?) as usize;
        Some(Self {
            side: if is_input { Side::Input } else { Side::Output },
            key: has_key.then_some(key),
            content: has_content.then_some(content),
            index,
            name: String::from_utf8_lossy(bytes.split_off(..length)?).into_owned(),
        })
    }
}

/// The same whatever the spacing, the escapes and the order of keys. Numbers go by their text, as
/// rounding would hide a difference.
fn hash(value: Field<'_>) -> u128 {
    if value.is_object() {
        let member = |(name, value): (std::borrow::Cow<'_, str>, _)| {
            let both = [xxh3_128(name.as_bytes()), hash(value)].map(u128::to_le_bytes);
            xxh3_128(both.as_flattened())
        };
        value.members().map(member).fold(1, u128::wrapping_add)
    } else if value.is_array() {
        let mut elements = Xxh3::with_seed(2);
        value.elements().for_each(|element| elements.update(&hash(element).to_le_bytes()));
        elements.digest128()
    } else if let Some(text) = value.as_str() {
        xxh3_128_with_seed(text.as_bytes(), 3)
    } else {
        xxh3_128_with_seed(value.json(), 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &'static str) -> Digest {
        Digest::of(&Record::parse(text).unwrap(), Side::Output)
    }

    #[test]
    fn only_meaning_sets_documents_apart() {
        let content = |text| digest(text).content;
        assert_eq!(content(r#"{"a":[1,"é"],"b":{}}"#), content(r#"{ "b":{ },"a":[1, "\u00e9"]}"#));
        let all = [r#"{"a":1}"#, r#"{"a":1.0}"#, r#"{"a":"1"}"#, r#"{"a":[1]}"#, r#"{"b":1}"#];
        let more = [r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#];
        let distinct: std::collections::BTreeSet<_> =
            all.into_iter().chain(more).map(content).collect();
        assert_eq!(distinct.len(), 9);
    }

    #[test]
    fn a_digest_comes_back_from_its_bytes() {
        let (digests, mut bytes) =
            ([digest(r#"{"_id":"é","_routing":"r"}"#), digest("{}")], Vec::new());
        digests.iter().for_each(|digest| digest.encode(&mut bytes));
        let mut rest = &bytes[..];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| Digest::decode(&mut rest))), digests);
    }
}
