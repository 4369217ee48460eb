//! Which records of the input have their like in the output. No I/O.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use es_pipe_lifecycle::compare::DifferenceFile;

use super::digest::{Digest, Side};
use crate::verification::Verification;

const NAMED: usize = 10;

#[derive(Default)]
pub(super) struct Matching {
    /// Whether the output keeps only the last record with each id.
    overwrites: bool,
    counts_extras: bool,
    same: u64,
    missing: Names,
    different: Names,
    extra: Names,
}

#[derive(Default)]
struct Names {
    count: u64,
    first: Vec<String>,
    /// Where all of them go, and as what.
    file: Option<(DifferenceFile, &'static str)>,
}

impl Names {
    fn add(&mut self, digest: Digest) {
        self.count += 1;
        self.file.iter().for_each(|(file, difference)| file.add_named(difference, &digest.name));
        self.first.extend((self.first.len() < NAMED).then_some(digest.name));
    }
}

/// The input's and the output's digests, for each value of `by`.
fn grouped(
    digests: Vec<Digest>,
    by: impl Fn(&Digest) -> Option<u128>,
) -> impl Iterator<Item = (Vec<Digest>, Vec<Digest>)> {
    let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for digest in digests {
        let (inputs, outputs) = groups.entry(by(&digest)).or_default();
        if digest.side == Side::Input { inputs } else { outputs }.push(digest);
    }
    groups.into_values()
}

impl Matching {
    pub(super) fn new(overwrites: bool, counts_extras: bool) -> Self {
        Self { overwrites, counts_extras, ..Self::default() }
    }

    pub(super) fn writing_to(mut self, file: Option<DifferenceFile>) -> Self {
        let to = |difference| file.clone().map(|file| (file, difference));
        (self.missing.file, self.different.file, self.extra.file) =
            (to("missing"), to("different"), to("extra"));
        self
    }

    /// Matches records that have ids. It gives back those of the output that are left, since a
    /// record without an id may have got one there.
    pub(super) fn by_key(&mut self, digests: Vec<Digest>) -> Vec<Digest> {
        let mut left = Vec::new();
        for (mut inputs, outputs) in grouped(digests, |digest| digest.key) {
            if self.overwrites {
                let mut seen = HashSet::new();
                inputs.reverse();
                inputs.retain(|input| seen.insert(input.index));
            }
            let (mut wanted, mut held) = (Vec::new(), Vec::new());
            for (inputs, outputs) in grouped([inputs, outputs].concat(), |digest| digest.content) {
                let (inputs, outputs) = self.pair_off(inputs, outputs);
                wanted.extend(inputs);
                held.extend(outputs);
            }
            for input in wanted {
                match (held.pop(), input.content) {
                    (Some(_), _) => self.different.add(input),
                    (None, Some(_)) => self.missing.add(input),
                    (None, None) => {}
                }
            }
            left.extend(held);
        }
        left
    }

    pub(super) fn by_content(&mut self, digests: Vec<Digest>) {
        for (inputs, outputs) in grouped(digests, |digest| digest.content) {
            let (inputs, outputs) = self.pair_off(inputs, outputs);
            inputs.into_iter().for_each(|input| self.missing.add(input));
            if self.counts_extras {
                outputs.into_iter().for_each(|output| self.extra.add(output));
            }
        }
    }

    /// Counts pairs of equal records, and gives those that are left over.
    fn pair_off(&mut self, mut a: Vec<Digest>, mut b: Vec<Digest>) -> (Vec<Digest>, Vec<Digest>) {
        let pairs = a.len().min(b.len());
        self.same += pairs as u64;
        (a.split_off(pairs), b.split_off(pairs))
    }

    pub(super) fn verdict(&self) -> Verification {
        let [missing, different, extra] =
            [&self.missing, &self.different, &self.extra].map(|it| it.count);
        Verification::new(missing + different + extra == 0, self)
            .with_count("missing", missing)
            .with_count("different", different)
            .with_count("extra", extra)
    }
}

impl fmt::Display for Matching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.same + self.missing.count + self.different.count;
        write!(f, "{} of {all} documents are the same on both sides", self.same)?;
        let kinds = [
            (&self.missing, "missing from the output"),
            (&self.different, "different"),
            (&self.extra, "only in the output"),
        ];
        for (Names { count, first, .. }, what) in
            kinds.into_iter().filter(|(names, _)| names.count > 0)
        {
            let more = if *count > first.len() as u64 { ", …" } else { "" };
            write!(f, "\n{count} {what}: {}{more}", first.join(", "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use es_pipe_core::{Action, Record};

    use super::*;

    /// Each word is `ID=VALUE`, a `VALUE` with no id, or `ID=` for a delete.
    fn compare(input: &str, output: &str, overwrites: bool) -> [u64; 3] {
        let digest = |side, word: &str| {
            let (id, value) =
                word.split_once('=').map_or((None, word), |(id, value)| (Some(id), value));
            let mut record = Record::from_value(&serde_json::json!({ "v": value })).unwrap();
            record.set_id(id.map(Into::into));
            record.set_action(value.is_empty().then_some(Action::Delete));
            Digest::of(&record, side)
        };
        let inputs = input.split_whitespace().map(|word| digest(Side::Input, word));
        let all = inputs.chain(output.split_whitespace().map(|word| digest(Side::Output, word)));
        let (keyed, mut rest): (Vec<_>, Vec<_>) = all.partition(|digest| digest.key.is_some());
        let mut matching = Matching::new(overwrites, true);
        rest.extend(matching.by_key(keyed));
        matching.by_content(rest);
        [0, 1, 2].map(|nth| matching.verdict().counts()[nth].1)
    }

    #[test]
    fn each_record_needs_its_own_like() {
        for (input, output, overwrites, missing_different_extra) in [
            ("1=a 2=b c", "c 2=b 1=a", false, [0, 0, 0]),
            ("1=a 2=b", "1=x 3=b", false, [1, 1, 1]),
            ("a a b", "7=a 8=b 9=b", true, [1, 0, 1]),
            ("1=a", "a", false, [1, 0, 1]),
            ("1=a 1=b", "1=b", true, [0, 0, 0]),
            ("1=a 1=b", "1=a", true, [0, 1, 0]),
            ("1=a 1=b", "1=b", false, [1, 0, 0]),
            ("1=a 1= 2=", "2=b", true, [0, 1, 0]),
        ] {
            assert_eq!(
                compare(input, output, overwrites),
                missing_different_extra,
                "{input} | {output}"
            );
        }
    }
}
