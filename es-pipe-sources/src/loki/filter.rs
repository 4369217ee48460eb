//! Finds a pair of opposite LogQL filters that split some lines about evenly. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::loki::Line;

/// Enough lines to find an even split, and few enough to try every short substring of each.
const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: usize = 2000;

/// The name of a label or of metadata, or `None` for the line's text, and a substring of its value.
type Substring<'a> = (Option<&'a str>, &'a str);

/// One filter for the lines that contain some substring, and one for the rest. `None` if the lines
/// are all the same.
pub(super) fn halves(lines: &[Line]) -> Option<[String; 2]> {
    let spread = lines.iter().step_by(lines.len().div_ceil(SAMPLE_LINES).max(1));
    let sample: Vec<_> = spread.chain(lines.last()).collect();
    let (name, substring) = short_substring(&sample).or_else(|| whole_value(lines))?;
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    Some(match name {
        None => ["|=", "!="].map(|operator| format!("{operator} {}", quoted(substring))),
        Some(name) => {
            let pattern = quoted(&format!("(?s).*{}.*", regex::escape(substring)));
            ["=~", "!~"].map(|operator| format!("| {name}{operator}{pattern}"))
        }
    })
}

fn values(line: &Line) -> impl Iterator<Item = Substring<'_>> {
    let pairs = line.labels.iter().chain(&line.metadata).chain(&line.parsed);
    let pairs = pairs.map(|(name, value)| (Some(name.as_str()), value.as_str()));
    pairs.chain([(None, line.text.as_str())])
}

/// The substring of up to three bytes that occurs in closest to half of the lines.
fn short_substring<'a>(sample: &[&'a Line]) -> Option<Substring<'a>> {
    let mut counts = BTreeMap::<Substring<'_>, usize>::new();
    for line in sample {
        let mut substrings = BTreeSet::new();
        for (name, value) in values(line) {
            let spans =
                (0..value.len().min(SAMPLE_BYTES)).flat_map(|at| [1, 2, 3].map(|n| at..at + n));
            substrings.extend(spans.filter_map(|span| Some((name, value.get(span)?))));
        }
        substrings.into_iter().for_each(|substring| *counts.entry(substring).or_default() += 1);
    }
    // U+FFFD replaces bytes that are not UTF-8, so a filter for it would not match them in Loki.
    counts.retain(|(_, substring), count| *count < sample.len() && !substring.contains('\u{fffd}'));
    let mut substrings = Vec::from_iter(counts);
    substrings.sort_by_key(|&(_, count)| (count * 2).abs_diff(sample.len()));
    // Only the start of a long value was counted, so check that some line really lacks it.
    let lacks = |line: &Line, (name, substring): Substring<'_>| {
        !values(line).any(|(other, value)| other == name && value.contains(substring))
    };
    let mut substrings = substrings.into_iter().map(|(substring, _)| substring);
    substrings.find(|&substring| sample.iter().any(|line| lacks(line, substring)))
}

/// The longest value that the first and last line do not share. The other line's value for that
/// name is no longer, so it cannot contain this one.
fn whole_value(lines: &[Line]) -> Option<Substring<'_>> {
    let [first, last] =
        [lines.first()?, lines.last()?].map(|line| BTreeSet::from_iter(values(line)));
    first.symmetric_difference(&last).max_by_key(|(_, value)| value.len()).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_texts(texts: &[&str]) -> Option<[String; 2]> {
        let lines = texts.iter().map(|&text| Line { text: text.into(), ..Line::default() });
        halves(&Vec::from_iter(lines))
    }

    #[test]
    fn a_substring_stays_text_in_its_filter() {
        assert_eq!(of_texts(&["a\"", "a"]).unwrap(), [r#"|= "\"""#, r#"!= "\"""#]);
        let line =
            |pod: &str| Line { metadata: [("pod".into(), pod.into())].into(), ..Line::default() };
        assert_eq!(halves(&[line("a"), line("a.")]).unwrap()[1], r#"| pod!~"(?s).*\\..*""#);
    }

    #[test]
    fn only_equal_lines_cannot_be_split() {
        assert_eq!(of_texts(&["aaaa", "aaaaa"]).unwrap()[0], r#"|= "aaaaa""#);
        assert_eq!(of_texts(&["a", "a"]), None);
    }
}
