//! When two documents have the same content, and in which fields they differ. No I/O.
//!
//! Spacing, escapes and the order of keys do not count. Numbers go by their text, since rounding
//! would hide a difference.

use std::collections::BTreeSet;

use es_pipe_core::Field;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed, xxh3_128, xxh3_128_with_seed};

/// Two values are the same if their hashes are. Each kind of value has a seed of its own.
pub(crate) fn hash(value: Field<'_>) -> u128 {
    if value.is_object() {
        let mut sum = 1_u128;
        for (name, member) in value.members() {
            let both = [xxh3_128(name.as_bytes()), hash(member)].map(u128::to_le_bytes);
            sum = sum.wrapping_add(xxh3_128(both.as_flattened()));
        }
        sum
    } else if value.is_array() {
        let mut elements = Xxh3::with_seed(2);
        for element in value.elements() {
            elements.update(&hash(element).to_le_bytes());
        }
        elements.digest128()
    } else if let Some(text) = value.as_str() {
        xxh3_128_with_seed(text.as_bytes(), 3)
    } else {
        xxh3_128_with_seed(value.json(), 4)
    }
}

/// The dotted path of each field of a document, with a hash of its value. An array is one field.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct FieldHashes(BTreeSet<(String, u64)>);

impl FieldHashes {
    pub(super) fn of(document: Field<'_>) -> Self {
        let mut fields = Self::default();
        fields.add_members(document, "", 0);
        fields
    }

    /// `seed` follows the nesting, which tells `{"a.b":1}` from `{"a":{"b":1}}`.
    fn add_members(&mut self, object: Field<'_>, prefix: &str, seed: u64) {
        for (name, value) in object.members() {
            let seed = xxh3_64_with_seed(name.as_bytes(), seed);
            if value.is_object() && value.members().next().is_some() {
                self.add_members(value, &format!("{prefix}{name}."), seed);
            } else {
                let value_hash = xxh3_64_with_seed(&hash(value).to_le_bytes(), seed);
                self.0.insert((format!("{prefix}{name}"), value_hash));
            }
        }
    }

    /// The paths, sorted, that only one side has or whose values differ.
    pub(super) fn differing_from(&self, other: &Self) -> Vec<String> {
        let differing = self.0.symmetric_difference(&other.0);
        let mut paths: Vec<_> = differing.map(|(path, _)| path.clone()).collect();
        paths.dedup();
        paths
    }
}

#[cfg(test)]
mod tests {
    use es_pipe_core::Record;

    use super::*;

    #[test]
    fn only_meaning_sets_documents_apart() {
        let content = |text: &'static str| hash(Record::parse(text).unwrap().root());
        assert_eq!(content(r#"{"a":[1,"é"],"b":{}}"#), content(r#"{ "b":{ },"a":[1, "\u00e9"]}"#));
        let all = [r#"{"a":1}"#, r#"{"a":1.0}"#, r#"{"a":"1"}"#, r#"{"a":[1]}"#, r#"{"b":1}"#];
        let more = [r#"{"a":[1,2]}"#, r#"{"a":[2,1]}"#, r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#];
        let distinct: BTreeSet<_> = all.into_iter().chain(more).map(content).collect();
        assert_eq!(distinct.len(), 9);
    }

    #[test]
    fn the_fields_that_differ_are_named_by_their_paths() {
        let fields = |text: &'static str| FieldHashes::of(Record::parse(text).unwrap().root());
        for (ours, theirs, paths) in [
            (r#"{"a":1,"b":"é"}"#, r#"{"b":"\u00e9", "a":1}"#, ""),
            (r#"{"a":{"b":1,"c":2},"d":[1]}"#, r#"{"a":{"b":1,"c":3},"d":[1,2]}"#, "a.c d"),
            (r#"{"a":null}"#, r#"{"b":{}}"#, "a b"),
            (r#"{"a.b":1}"#, r#"{"a":{"b":1}}"#, "a.b"),
        ] {
            assert_eq!(fields(ours).differing_from(&fields(theirs)).join(" "), paths);
        }
    }
}
