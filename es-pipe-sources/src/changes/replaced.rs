//! The indices that a lifecycle policy puts in the place of others. No I/O.
//!
//! A shrink or a mount makes an index with the same documents and a prefix to its name, deletes the
//! original, and gives its name to the new one as an alias.

use es_pipe_client::cluster::IndexSettings;

const POLICY: &str = "index.lifecycle.name";
/// The uuid of the index that this one was shrunk from. Newer servers drop it after a while.
pub(super) const SHRUNK_FROM: &str = "index.resize.source.uuid";

/// The names that `index` may have had, from the latest to the first.
pub(super) fn former_names<'a>(index: &'a str, settings: &IndexSettings) -> Vec<&'a str> {
    let mut names = Vec::new();
    // People give these prefixes to restored indices too, which may be older than the original.
    if settings.text("index.store.type") == Some("snapshot") {
        for prefix in ["partial-", "restored-"] {
            names.extend(names.last().unwrap_or(&index).strip_prefix(prefix));
        }
    }
    if let Some(rest) = names.last().unwrap_or(&index).strip_prefix("shrink-") {
        names.push(rest);
        // Since 7.13, four random characters come between.
        names.extend(rest.get(4..).and_then(|rest| rest.strip_prefix('-')));
    }
    names
}

/// Whether a policy is making `index` from another that is still there. `find` gives an index's
/// settings.
pub(super) fn is_in_the_making<'a>(
    index: &str,
    settings: &IndexSettings,
    find: impl Fn(&str) -> Option<&'a IndexSettings>,
) -> bool {
    let mut originals = former_names(index, settings).into_iter().filter_map(find);
    originals.any(|original| original.text(POLICY).is_some_and(|policy| !policy.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> IndexSettings {
        IndexSettings([(name.to_owned(), value.into())].into_iter().collect())
    }

    #[test]
    fn each_prefix_of_a_policy_comes_off_and_a_plain_restore_has_no_former_name() {
        let mounted = with("index.store.type", "snapshot");
        assert_eq!(
            former_names("partial-restored-shrink-a_-1-logs", &mounted),
            ["restored-shrink-a_-1-logs", "shrink-a_-1-logs", "a_-1-logs", "logs"]
        );
        assert_eq!(former_names("shrink-events", &IndexSettings::default()), ["events"]);
        assert!(former_names("restored-logs", &IndexSettings::default()).is_empty());
    }

    #[test]
    fn only_an_original_with_a_policy_is_being_replaced() {
        let managed = with(POLICY, "logs");
        let plain = IndexSettings::default();
        assert!(is_in_the_making("shrink-ab12-x", &plain, |name| (name == "x").then_some(&managed)));
        assert!(!is_in_the_making("shrink-ab12-x", &plain, |name| (name == "x").then_some(&plain)));
        assert!(!is_in_the_making("shrink-ab12-x", &managed, |_| None));
    }
}
