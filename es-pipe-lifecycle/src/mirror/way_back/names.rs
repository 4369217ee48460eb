//! From the names of a mirror's sources to those of its targets, and back. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::expression;
use es_pipe_sinks::IndexName;
use serde::{Deserialize, Serialize};

/// A stored format. In `from` and `to`, a `*` stands for the part of a name that stays.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::mirror) struct Renaming {
    from: String,
    to: String,
    /// The names that do not follow from those.
    exceptions: BTreeMap<String, String>,
}

impl Renaming {
    pub(super) fn of(names: &IndexName) -> Self {
        const ANY: &str = "0any0name0";
        let to = names.for_index(ANY).unwrap_or_default().replace(ANY, "*");
        Self { from: "*".into(), to, exceptions: BTreeMap::new() }
    }

    /// A name that the rule does not fit stays as it is.
    pub(in crate::mirror) fn apply(&self, name: &str) -> String {
        self.exceptions.get(name).cloned().or_else(|| self.by_rule(name)).unwrap_or(name.into())
    }

    fn by_rule(&self, name: &str) -> Option<String> {
        let (start, end) = self.from.split_once('*')?;
        Some(self.to.replace('*', name.strip_prefix(start)?.strip_suffix(end)?))
    }

    /// The other direction, which gives each target the old name beside it.
    pub(super) fn reversed(&self, old_names: BTreeMap<String, String>) -> Self {
        let mut back =
            Self { from: self.to.clone(), to: self.from.clone(), exceptions: BTreeMap::new() };
        let unruly = old_names.into_iter().filter(|(new, old)| back.apply(new) != *old);
        back.exceptions = unruly.collect::<BTreeMap<_, _>>();
        back
    }

    /// An expression for the targets of `sources`, and for indices that will join them as they would
    /// have joined those. `targets` are their names, each with its aliases.
    pub(super) fn expression(
        &self,
        sources: &str,
        targets: &BTreeMap<&String, BTreeSet<&String>>,
    ) -> String {
        let mut parts = Vec::<String>::new();
        for part in sources.split(',').map(|part| if part == "_all" { "*" } else { part }) {
            let (sign, pattern) = part.strip_prefix('-').map_or(("", part), |rest| ("-", rest));
            // A server refuses to leave out a name that it lacks, so only patterns can do that.
            if pattern.contains('*') && self.to.contains('*') {
                if sign.is_empty() || parts.iter().any(|earlier| earlier.contains('*')) {
                    parts
                        .push(format!("{sign}{}", self.by_rule(pattern).unwrap_or(pattern.into())));
                }
            } else if targets.values().flatten().any(|alias| *alias == part) {
                parts.push(part.into());
            }
        }
        let so_far = parts.join(",");
        for (name, aliases) in targets {
            let is_covered = expression::covers(&so_far, name)
                || aliases.iter().any(|alias| expression::names(&so_far, alias));
            if !is_covered || name.starts_with('.') {
                parts.push((*name).clone());
            }
        }
        parts.join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renaming(to: &str) -> Renaming {
        Renaming { from: "*".into(), to: to.into(), exceptions: BTreeMap::new() }
    }

    #[test]
    fn patterns_are_renamed_aliases_stay_and_the_rest_is_spelled_out() {
        let [logs, users, orders, live] =
            ["logs-1-v2", "users-v2", "orders-7-v2", "live"].map(String::from);
        let targets = BTreeMap::from([
            (&logs, BTreeSet::new()),
            (&users, BTreeSet::new()),
            (&orders, BTreeSet::from([&live])),
        ]);
        assert_eq!(
            renaming("*-v2").expression("logs-*,-logs-old*,-logs-0,users,live", &targets),
            "logs-*-v2,-logs-old*-v2,live,users-v2"
        );
    }

    #[test]
    fn the_way_back_undoes_a_rule_and_a_single_name_and_twice_is_the_way_there() {
        let pair = |new: &str, old: &str| BTreeMap::from([(new.to_owned(), old.to_owned())]);
        let back = renaming("new-*").reversed(pair("new-a", "a"));
        assert_eq!(["new-a", "new-b", "c"].map(|name| back.apply(name)), ["a", "b", "c"]);
        assert_eq!(back.reversed(pair("a", "new-a")), renaming("new-*"));

        let back = renaming("copy").reversed(pair("copy", "a"));
        assert_eq!(back.apply("copy"), "a");
        assert_eq!(back.reversed(pair("a", "copy")), renaming("copy"));
    }
}
