//! Index names and expressions. No I/O.

use es_pipe_core::{Record, Result};
use es_pipe_sinks::IndexName;

/// Where all of the index `source` goes. An error if that depends on the documents.
pub(crate) fn target_of(names: &IndexName, source: &str) -> Result<String> {
    let mut record = Record::parse("{}")?;
    record.set_index(Some(source.into()));
    names.for_record(&record).map(Into::into)
}

/// Whether the expression spells `name` out.
pub(crate) fn names(expression: &str, name: &str) -> bool {
    expression.split(',').any(|part| part == name)
}

/// Whether an expression such as `logs-*,-logs-old*` takes in `name`.
pub(crate) fn covers(expression: &str, name: &str) -> bool {
    expression.split(',').fold(false, |covered, part| match part.strip_prefix('-') {
        Some(excluded) => covered && !matches(excluded, name),
        None => covered || part == "_all" || matches(part, name),
    })
}

/// Whether `name` fits a pattern in which `*` is any text.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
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
}
