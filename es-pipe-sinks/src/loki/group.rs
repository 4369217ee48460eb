//! Groups streams so that one metric query can count each stream of a group. No I/O.

use std::collections::BTreeSet;

use super::Labels;
use super::entry::SERVICE;
use super::labels::write_quoted;

/// By default a result holds up to 500 series. This leaves room for streams that are not the job's.
const MAX_STREAMS: usize = 400;
/// A selector may triple in length when it is URL-encoded, and gateways often limit a URL to 8 KiB.
const MAX_SELECTOR_BYTES: usize = 2500;

/// How many lines a stream should have in one hour.
pub(super) struct Expected<'a> {
    pub(super) labels: &'a Labels,
    pub(super) lines: u64,
}

/// Streams with the same label names, in the order of their values. There is at least one.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub(super) streams: &'a [Expected<'a>],
    /// The label names of all the job's streams.
    all_names: &'a BTreeSet<&'a str>,
    /// Labels that only other jobs' streams have.
    extra_names: Option<&'a BTreeSet<String>>,
    /// What Loki may have added as `service_name`, if that must be said.
    services: Option<&'a BTreeSet<&'a str>>,
}

fn names(labels: &Labels) -> impl Iterator<Item = &str> {
    labels.iter().map(|(name, _)| name)
}

/// Puts streams in the order that [`Group::all`] needs.
pub(super) fn order(a: &Labels, b: &Labels) -> std::cmp::Ordering {
    names(a).cmp(names(b)).then_with(|| a.iter().cmp(b.iter()))
}

impl<'a> Group<'a> {
    /// Puts each stream in one group. No group's selector matches a stream of another group with
    /// the same label names.
    pub(super) fn all(streams: &'a [Expected<'a>], all_names: &'a BTreeSet<&'a str>) -> Vec<Self> {
        // Only streams with the same label names are grouped. `sum by` also groups by metadata, so
        // a label that a stream lacks could be filled in from its metadata.
        let alike = streams.chunk_by(|a, b| names(a.labels).eq(names(b.labels)));
        let mut pending: Vec<_> = alike
            .rev()
            .map(|streams| Self { streams, all_names, extra_names: None, services: None })
            .collect();
        let mut groups = Vec::new();
        while let Some(group) = pending.pop() {
            let fits =
                group.streams.len() <= MAX_STREAMS && group.selector().len() <= MAX_SELECTOR_BYTES;
            match group.halves().filter(|_| !fits) {
                Some([first, second]) => pending.extend([second, first]),
                None => groups.push(group),
            }
        }
        groups
    }

    /// Splits it between two values of the first label that varies, unless it is one stream.
    pub(super) fn halves(self) -> Option<[Self; 2]> {
        let first = self.streams.first()?.labels;
        let last = self.streams.last()?.labels;
        let ((name, lowest), _) = first.iter().zip(last.iter()).find(|(a, b)| a != b)?;
        let middle = self.streams[self.streams.len() / 2].labels.get(name);
        let at = self.streams.partition_point(|stream| {
            let value = stream.labels.get(name);
            value < middle || value == Some(lowest)
        });
        let halves: [_; 2] = self.streams.split_at(at).into();
        Some(halves.map(|streams| Self { streams, ..self }))
    }

    /// Only the stream at `index`.
    pub(super) fn only(self, index: usize) -> Self {
        Self { streams: &self.streams[index..=index], ..self }
    }

    /// Whether any of the job's streams has this label.
    pub(super) fn knows(self, name: &str) -> bool {
        self.all_names.contains(name)
    }

    /// The same streams, with a selector that matches none that has one of these labels.
    pub(super) fn without(self, names: &'a BTreeSet<String>) -> Self {
        Self { extra_names: Some(names), ..self }
    }

    /// The same streams, with a selector that matches only these values of `service_name`.
    pub(super) fn with_services(self, services: &'a BTreeSet<&'a str>) -> Self {
        Self { services: Some(services), ..self }
    }

    /// The labels that tell its streams apart.
    pub(super) fn varying(self) -> Vec<&'a str> {
        names(self.streams[0].labels).filter(|name| self.values(name).len() > 1).collect()
    }

    /// A selector for exactly these streams. It matches a label that they lack with `""`, except
    /// `service_name`, which Loki adds to every stream that lacks it.
    pub(super) fn selector(self) -> String {
        let mut matchers = Vec::new();
        let mut names = self.all_names.clone();
        names.extend(self.extra_names.into_iter().flatten().map(String::as_str));
        names.extend(self.services.map(|_| SERVICE));
        for name in names {
            let services = self.services.filter(|_| name == SERVICE);
            let values = Vec::from_iter(services.cloned().unwrap_or_else(|| self.values(name)));
            let (operator, value) = match values[..] {
                [""] if name == SERVICE && services.is_none() => continue,
                [only] => ("=", only.to_owned()),
                _ => ("=~", Vec::from_iter(values.into_iter().map(as_pattern)).join("|")),
            };
            let mut matcher = format!("{name}{operator}");
            let _ = write_quoted(&mut matcher, &value);
            matchers.push(matcher);
        }
        format!("{{{}}}", matchers.join(", "))
    }

    fn values(self, name: &str) -> BTreeSet<&'a str> {
        self.streams.iter().map(|stream| stream.labels.get(name).unwrap_or_default()).collect()
    }
}

/// The regular expression that matches only `text`.
fn as_pattern(text: &str) -> String {
    let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selectors(mut streams: Vec<Labels>) -> Vec<(String, usize)> {
        streams.sort_by(order);
        let all_names = streams.iter().flat_map(names).collect();
        let streams: Vec<_> = streams.iter().map(|labels| Expected { labels, lines: 1 }).collect();
        let groups = Group::all(&streams, &all_names).into_iter();
        groups.map(|group| (group.selector(), group.streams.len())).collect()
    }

    #[test]
    fn streams_with_the_same_names_share_a_selector_in_which_values_stay_text() {
        let job = || Labels::new().with("job", "a.b");
        let streams = vec![job().with("app", "x|y"), job(), job().with("app", "\"z\".*")];
        let shared = r#"{app=~"\"z\"\\.\\*|x\\|y", job="a.b"}"#;
        assert_eq!(selectors(streams), [(shared.into(), 2), (r#"{app="", job="a.b"}"#.into(), 1)]);
    }

    #[test]
    fn no_group_outgrows_an_answer_or_a_url() {
        for hosts in [1, 7, 5000] {
            let stream =
                |n| Labels::new().with("a", format!("{}", n % hosts)).with("b", format!("{n}"));
            let groups = selectors((0..5000).map(stream).collect());
            assert_eq!(groups.iter().map(|(_, streams)| streams).sum::<usize>(), 5000);
            assert!(groups.len() <= 32, "{} groups", groups.len());
            for (selector, streams) in groups {
                assert!(selector.len() <= MAX_SELECTOR_BYTES && streams <= MAX_STREAMS);
            }
        }
    }
}
