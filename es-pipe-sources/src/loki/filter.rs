//! Two LogQL filters that part any lines between them, and a given sample about evenly. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::line::Line;

/// Enough to find an even cut, and few enough to try every short piece of each.
const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: usize = 2000;

/// The name of a label or of metadata, or `None` for the line's text, and a piece of its value.
type Piece<'a> = (Option<&'a str>, &'a str);

/// What holds a piece of text, and what does not. `None` if the lines are all the same.
pub(super) fn halves(lines: &[Line]) -> Option<[String; 2]> {
    let spread = lines.iter().step_by(lines.len().div_ceil(SAMPLE_LINES).max(1));
    let sample: Vec<_> = spread.chain(lines.last()).collect();
    let (name, piece) = short_piece(&sample).or_else(|| whole_value(lines))?;
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    Some(match name {
        None => ["|=", "!="].map(|operator| format!("{operator} {}", quoted(piece))),
        Some(name) => {
            let pattern = quoted(&format!("(?s).*{}.*", regex::escape(piece)));
            ["=~", "!~"].map(|operator| format!("| {name}{operator}{pattern}"))
        }
    })
}

fn values(line: &Line) -> impl Iterator<Item = Piece<'_>> {
    let pairs = line.pairs().map(|(name, value)| (Some(name.as_str()), value.as_str()));
    pairs.chain([(None, line.text.as_str())])
}

/// The piece of up to three bytes that is in nearest to half of the lines.
fn short_piece<'a>(sample: &[&'a Line]) -> Option<Piece<'a>> {
    let mut counts = BTreeMap::<Piece<'_>, usize>::new();
    for line in sample {
        let mut pieces = BTreeSet::new();
        for (name, value) in values(line) {
            let spans =
                (0..value.len().min(SAMPLE_BYTES)).flat_map(|at| [1, 2, 3].map(|n| at..at + n));
            pieces.extend(spans.filter_map(|span| Some((name, value.get(span)?))));
        }
        pieces.into_iter().for_each(|piece| *counts.entry(piece).or_default() += 1);
    }
    // That character stands for bytes that are no text, and would match none of them.
    counts.retain(|(_, piece), count| *count < sample.len() && !piece.contains('\u{fffd}'));
    let mut pieces = Vec::from_iter(counts);
    pieces.sort_by_key(|&(_, count)| (count * 2).abs_diff(sample.len()));
    // Only the start of a long value was looked at.
    let lacks = |line: &Line, (name, piece): Piece<'_>| {
        !values(line).any(|(other, value)| other == name && value.contains(piece))
    };
    let mut pieces = pieces.into_iter().map(|(piece, _)| piece);
    pieces.find(|&piece| sample.iter().any(|line| lacks(line, piece)))
}

/// Of two values that differ, the longer is no piece of the other.
fn whole_value(lines: &[Line]) -> Option<Piece<'_>> {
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
    fn a_piece_stays_text_in_its_filter() {
        assert_eq!(of_texts(&["a\"", "a"]).unwrap(), [r#"|= "\"""#, r#"!= "\"""#]);
        let line =
            |pod: &str| Line { metadata: [("pod".into(), pod.into())].into(), ..Line::default() };
        assert_eq!(halves(&[line("a"), line("a.")]).unwrap()[1], r#"| pod!~"(?s).*\\..*""#);
    }

    #[test]
    fn only_equal_lines_cannot_be_parted() {
        assert_eq!(of_texts(&["aaaa", "aaaaa"]).unwrap()[0], r#"|= "aaaaa""#);
        assert_eq!(of_texts(&["a", "a"]), None);
    }
}
