//! Index names and expressions. No I/O.

use std::collections::{BTreeMap, BTreeSet};

/// A stock server takes a request line of 4 KiB, which also holds the API and its parameters.
const LONGEST_LIST: usize = 3200;

/// `names` with commas between them, in as many pieces as it takes for each to fit in a URL.
pub fn lists<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let in_a_url =
        |byte: u8| if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) { 1 } else { 3 };
    let mut lists = Vec::<String>::new();
    let mut length = 0;
    for name in names {
        let more = name.bytes().map(in_a_url).sum::<usize>() + 1;
        length += more;
        match lists.last_mut().filter(|_| length <= LONGEST_LIST) {
            Some(list) => list.extend([",", name]),
            None => {
                lists.push(name.clone());
                length = more;
            }
        }
    }
    lists
}

/// Whether the expression spells `name` out.
pub fn names(expression: &str, name: &str) -> bool {
    expression.split(',').any(|part| part == name)
}

/// Whether an expression such as `logs-*,-logs-old*` takes in `name`.
pub fn covers(expression: &str, name: &str) -> bool {
    expression.split(',').fold(false, |covered, part| match part.strip_prefix('-') {
        Some(excluded) => covered && !matches(excluded, name),
        None => covered || part == "_all" || matches(part, name),
    })
}

/// The stored indices that an expression picks. Each of `all` comes with the name that its documents
/// go by: a backing index's stream, unless the expression spells the index out.
///
/// The error says what is lacking, as the rest of a sentence about what holds them.
pub fn pick(
    all: &BTreeMap<String, String>,
    expression: &str,
) -> Result<BTreeMap<String, String>, String> {
    const NAMED: usize = 20;
    let mut picked = BTreeMap::new();
    for (index, name) in all {
        if covers(expression, name) {
            picked.insert(index.clone(), name.clone());
        } else if index != name && names(expression, index) {
            picked.insert(index.clone(), index.clone());
        }
    }
    let finds = |part: &str| all.iter().any(|(index, name)| index == part || covers(part, name));
    let unknown = expression.split(',').find(|part| !part.starts_with('-') && !finds(part));
    let Some(unknown) = unknown.or(picked.is_empty().then_some(expression)) else {
        return Ok(picked);
    };
    let held = Vec::from_iter(BTreeSet::from_iter(all.values().map(String::as_str)));
    let more = if held.len() > NAMED { ", …" } else { "" };
    let held =
        if held.is_empty() { "none".into() } else { held[..held.len().min(NAMED)].join(", ") };
    Err(format!("has no {unknown}; it holds {held}{more}"))
}

/// Whether `name` fits a pattern in which `*` is any text.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |left, piece| Some(left.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stars_take_any_text_and_later_parts_outrank_earlier_ones() {
        for (expression, name, covered) in [
            ("a*a", "a", false),
            ("a*b*c", "a-c-b-c", true),
            ("a*b*c", "a-c", false),
            ("*", "", true),
            ("logs-*,-*-v2", "logs-a-v2", false),
            ("logs-*,-*-v2,logs-a*", "logs-a-v2", true),
            ("x,_all", "y", true),
        ] {
            assert_eq!(covers(expression, name), covered, "{expression} {name}");
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for pattern in ["logs-app", "*", "logs-*", "*-app", "l*s*a*", "logs-app*", "**"] {
            assert!(matches(pattern, "logs-app"), "{pattern}");
        }
        for pattern in ["logs", "*-web", "logs-a*app", "l*x*p", "*app*logs*"] {
            assert!(!matches(pattern, "logs-app"), "{pattern}");
        }
    }
}
