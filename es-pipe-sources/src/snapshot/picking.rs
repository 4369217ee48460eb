//! Which of a snapshot's indices an expression picks, by a cluster's rules. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::expression::{self, matches};

#[derive(Debug, Default)]
pub(super) struct Choice {
    /// Each index to read, and the name that its documents go by.
    pub(super) picked: BTreeMap<String, String>,
    /// What a wildcard passed over, as it is hidden or the cluster's own.
    pub(super) left_out: BTreeSet<String>,
}

/// `all` has each index with its data stream, or else with its own name. The error says what is
/// lacking, as the rest of a sentence about the snapshot.
pub(super) fn choose(
    all: &BTreeMap<String, String>,
    hidden: &BTreeSet<String>,
    wanted: &str,
) -> Result<Choice, String> {
    let wanted = if wanted.is_empty() { "*" } else { wanted };
    let takes = |part: &str, name: &str| {
        if name.starts_with('.') {
            part.starts_with('.') && matches(part, name)
        } else {
            part == name || (expression::covers(part, name) && !hidden.contains(name))
        }
    };
    let mut choice = Choice::default();
    let mut unused = Vec::from_iter(wanted.split(',').filter(|part| !part.starts_with('-')));
    for (index, name) in all {
        let mut goes_by: Option<&String> = None;
        for part in wanted.split(',') {
            if let Some(excluded) = part.strip_prefix('-') {
                let is_for_backing = excluded == index || excluded.starts_with(".ds-");
                let is_out = is_for_backing && matches(excluded, index);
                goes_by = goes_by.filter(|known| !is_out && !matches(excluded, known));
                continue;
            }
            if takes(part, name) {
                goes_by = Some(name);
            } else if part == index || (index.starts_with('.') && takes(part, index)) {
                goes_by = goes_by.or(Some(index));
            } else {
                continue;
            }
            unused.retain(|other| *other != part);
        }
        if let Some(goes_by) = goes_by {
            choice.picked.insert(index.clone(), goes_by.clone());
        } else if expression::covers(wanted, name)
            && !wanted.split(',').any(|part| takes(part, name))
        {
            choice.left_out.insert(name.clone());
        }
    }
    let Some(unknown) = unused.first().copied().or(choice.picked.is_empty().then_some(wanted))
    else {
        return Ok(choice);
    };
    Err(expression::pick(all, unknown).err().unwrap_or_else(|| {
        format!("has no {unknown} but what is excluded, hidden or the cluster's own; name an index")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_treat_hidden_and_backing_indices_as_a_cluster_does() {
        let all = [(".ds-s-1", "s"), (".ds-s-2", "s"), (".own", ".own"), ("a", "a"), ("h", "h")];
        let all = BTreeMap::from(all.map(|(index, name)| (index.to_owned(), name.to_owned())));
        let hidden = BTreeSet::from(["h".to_owned()]);
        for (wanted, picked, left_out) in [
            ("", ".ds-s-1 .ds-s-2 a", ".own h"),
            ("*,h,-s", "a h", ".own"),
            ("s,-.ds-s-1", ".ds-s-2", ""),
            (".ds-*", ".ds-s-1 .ds-s-2", ""),
            (".o*", ".own", ""),
        ] {
            let choice = choose(&all, &hidden, wanted).unwrap();
            assert_eq!(Vec::from_iter(choice.picked.into_keys()).join(" "), picked, "{wanted}");
            assert_eq!(Vec::from_iter(choice.left_out).join(" "), left_out, "{wanted}");
        }
        assert!(choose(&all, &hidden, "h*").unwrap_err().contains("hidden"));
        assert!(choose(&all, &hidden, "a,b").unwrap_err().starts_with("has no b; it holds"));
    }
}
