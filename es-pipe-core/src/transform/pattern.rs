//! Matching dotted paths against patterns with `*`.

use memchr::memmem;

/// A pattern, split at its stars.
#[derive(Debug, Clone)]
pub(super) struct Pattern {
    start: String,
    middles: Vec<String>,
    /// `None` if there is no star.
    end: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    Nothing,
    /// The pattern may name something inside the field.
    Inside,
    /// The pattern names the field, or one that holds it.
    Whole,
}

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        let mut pieces = text.split('*').map(str::to_owned);
        let start = pieces.next().unwrap_or_default();
        let end = pieces.next_back();
        Self { start, middles: pieces.collect(), end }
    }

    /// How the field at `path` matches, whose own key starts at `key_start`. A flat key counts as
    /// the nested keys that it spells.
    #[inline]
    pub(super) fn test(&self, path: &[u8], key_start: usize) -> Match {
        let start = self.start.as_bytes();
        let ends_a_key = |text: &[u8], at| text.get(at).is_none_or(|&byte| byte == b'.');
        if start.len() > path.len() {
            let leads_inside = ends_a_key(start, path.len()) && start.starts_with(path);
            return if leads_inside { Match::Inside } else { Match::Nothing };
        }
        let Some(end) = &self.end else {
            let is_whole = ends_a_key(path, start.len()) && path.starts_with(start);
            return if is_whole { Match::Whole } else { Match::Nothing };
        };
        if !path.starts_with(start) {
            return Match::Nothing;
        }
        let mut matched = start.len();
        for middle in &self.middles {
            let Some(at) = memmem::find(&path[matched..], middle.as_bytes()) else {
                return Match::Inside;
            };
            matched += at + middle.len();
        }
        let mut ends = (matched + end.len()).max(key_start)..=path.len();
        match ends.any(|at| ends_a_key(path, at) && path[..at].ends_with(end.as_bytes())) {
            true => Match::Whole,
            false => Match::Inside,
        }
    }
}
