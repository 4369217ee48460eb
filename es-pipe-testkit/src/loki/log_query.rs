//! The part of LogQL that the double knows: a selector, `|=`, `!=`, `| name=~` or `!~`, and lines
//! of comment.

use std::collections::BTreeMap;

use regex::Regex;

use super::wire::{self, Entry, Pairs};

pub(super) struct LogQuery {
    selector: BTreeMap<String, Vec<String>>,
    filters: Vec<Filter>,
}

struct Filter {
    /// A label or metadata, or else the line.
    name: Option<String>,
    pattern: Regex,
    must_match: bool,
}

impl LogQuery {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
        let text = &lines.join("\n");
        let (selector, mut rest) = text
            .match_indices('}')
            .find_map(|(at, _)| Some((wire::matchers(&text[..=at])?, &text[at + 1..])))?;
        let mut filters = Vec::new();
        while let Some(quote) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[quote..]).into_iter();
            let stage = rest[..quote].trim();
            let value: String = strings.next()?.ok()?;
            let (name, pattern) = match stage {
                "|=" | "!=" => (None, regex::escape(&value)),
                _ => {
                    let name = stage.strip_suffix("=~").or(stage.strip_suffix("!~"))?;
                    (Some(name.strip_prefix('|')?.trim().into()), format!("^(?:{value})$"))
                }
            };
            let pattern = Regex::new(&pattern).ok()?;
            let must_match = !stage.contains('!');
            filters.push(Filter { name, pattern, must_match });
            rest = &rest[quote + strings.byte_offset()..];
        }
        rest.trim().is_empty().then_some(Self { selector, filters })
    }

    pub(super) fn has_filter(&self) -> bool {
        !self.filters.is_empty()
    }

    pub(super) fn matches(&self, labels: &Pairs, entry: &Entry) -> bool {
        let passes = |filter: &Filter| {
            let value = match &filter.name {
                Some(name) => labels.get(name).or(entry.metadata.get(name)),
                None => Some(&entry.line),
            };
            filter.pattern.is_match(value.map_or("", String::as_str)) == filter.must_match
        };
        self.selector
            .iter()
            .all(|(name, values)| values.contains(labels.get(name).unwrap_or(&String::new())))
            && self.filters.iter().all(passes)
    }
}
