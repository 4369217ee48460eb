//! Pairs the records of the input with those of the output, by their digests. No I/O.

use std::collections::{BTreeMap, HashSet};

use super::digest::{Details, Digest, Side};
use super::{Difference, DifferenceKind, Differences};

/// Takes the digests a part at a time: first by key, and then what is left by content.
pub struct Matching {
    /// Whether the output keeps only the last record with each id.
    pub overwrites: bool,
    /// Whether to count the input's records: as the same, different or missing.
    pub counts_inputs: bool,
    /// Whether a record that only the output has is a difference.
    pub counts_extras: bool,
    pub found: Differences,
}

#[derive(Default)]
struct Group {
    inputs: Vec<Digest>,
    outputs: Vec<Digest>,
}

/// One group for each value of `by`.
fn grouped(
    digests: impl IntoIterator<Item = Digest>,
    by: fn(&Digest) -> Option<u128>,
) -> impl Iterator<Item = Group> {
    let mut groups = BTreeMap::<_, Group>::new();
    for digest in digests {
        let group = groups.entry(by(&digest)).or_default();
        match digest.side {
            Side::Input => group.inputs.push(digest),
            Side::Output => group.outputs.push(digest),
        }
    }
    groups.into_values()
}

impl Matching {
    /// Matches records that have ids. It gives back those of the output that are left, since a
    /// record without an id may have got one there.
    pub fn by_key(&mut self, digests: Vec<Digest>) -> Vec<Digest> {
        let mut left = Vec::new();
        for Group { mut inputs, outputs } in grouped(digests, |digest| digest.key) {
            if self.overwrites {
                let mut seen = HashSet::new();
                inputs.reverse();
                inputs.retain(|input| seen.insert(input.origin));
            }
            let mut unmatched = self.remove_same(inputs.into_iter().chain(outputs));
            for input in &unmatched.inputs {
                self.add_unmatched(input, unmatched.outputs.pop());
            }
            left.extend(unmatched.outputs);
        }
        left
    }

    pub fn by_content(&mut self, digests: Vec<Digest>) {
        let unmatched = self.remove_same(digests);
        for input in &unmatched.inputs {
            self.add_unmatched(input, None);
        }
        if self.counts_extras {
            for output in unmatched.outputs {
                self.found.add(&Difference::new(DifferenceKind::Extra, output.details().0));
            }
        }
    }

    /// Counts the pairs that have the same content, and gives the records that are left over.
    fn remove_same(&mut self, digests: impl IntoIterator<Item = Digest>) -> Group {
        let mut left = Group::default();
        for Group { inputs, outputs } in grouped(digests, |digest| digest.content) {
            let pairs = inputs.len().min(outputs.len());
            if self.counts_inputs {
                self.found.add_same(pairs as u64);
            }
            left.inputs.extend(inputs.into_iter().skip(pairs));
            left.outputs.extend(outputs.into_iter().skip(pairs));
        }
        left
    }

    /// `output` is what the output holds under the same key, if anything.
    fn add_unmatched(&mut self, input: &Digest, output: Option<Digest>) {
        let is_deleted_as_asked = input.content.is_none() && output.is_none();
        if is_deleted_as_asked || !self.counts_inputs {
            return;
        }
        let Details(document, fields) = input.details();
        self.found.add(&match output {
            Some(output) => {
                let fields = fields.differing_from(&output.details().1);
                Difference { kind: DifferenceKind::Different, document, fields }
            }
            None => Difference::new(DifferenceKind::Missing, document),
        });
    }
}

#[cfg(test)]
mod tests {
    use es_pipe_core::{Action, Record};

    use super::*;

    /// Each word is `ID=VALUE`, a `VALUE` with no id, or `ID=` for a delete. `INDEX/` may lead it.
    fn compare(input: &str, output: &str, overwrites: bool) -> [u64; 3] {
        let digest = |side, word: &str| {
            let (target, word) = word.split_once('/').unwrap_or(("", word));
            let (id, value) =
                word.split_once('=').map_or((None, word), |(id, value)| (Some(id), value));
            let mut record = Record::from_value(&serde_json::json!({ "v": value })).unwrap();
            record.set_id(id.map(Into::into));
            record.set_action(value.is_empty().then_some(Action::Delete));
            Digest::of(&record, side, Some(target), false)
        };
        let inputs = input.split_whitespace().map(|word| digest(Side::Input, word));
        let all = inputs.chain(output.split_whitespace().map(|word| digest(Side::Output, word)));
        let (keyed, mut rest): (Vec<_>, Vec<_>) = all.partition(|digest| digest.key.is_some());
        let found = Differences::default();
        let mut matching = Matching { overwrites, counts_inputs: true, counts_extras: true, found };
        rest.extend(matching.by_key(keyed));
        matching.by_content(rest);
        [DifferenceKind::Missing, DifferenceKind::Different, DifferenceKind::Extra]
            .map(|kind| matching.found.count(kind))
    }

    #[test]
    fn each_record_needs_a_match_of_its_own_in_its_own_index() {
        for (input, output, overwrites, missing_different_extra) in [
            ("1=a 2=b c", "c 2=b 1=a", false, [0, 0, 0]),
            ("1=a 2=b", "1=x 3=b", false, [1, 1, 1]),
            ("a a b", "7=a 8=b 9=b", true, [1, 0, 1]),
            ("1=a", "a", false, [1, 0, 1]),
            ("1=a 1=b", "1=b", true, [0, 0, 0]),
            ("1=a 1=b", "1=a", true, [0, 1, 0]),
            ("1=a 1=b", "1=b", false, [1, 0, 0]),
            ("1=a 1= 2=", "2=b", true, [0, 1, 0]),
            ("x/1=a y/1=b", "x/1=a y/1=b", true, [0, 0, 0]),
            ("x/1=a y/1=b", "x/1=b y/1=a", true, [0, 2, 0]),
            ("x/1=a x/b", "y/1=a y/2=b", true, [2, 0, 2]),
        ] {
            assert_eq!(
                compare(input, output, overwrites),
                missing_different_extra,
                "{input} | {output}"
            );
        }
    }
}
