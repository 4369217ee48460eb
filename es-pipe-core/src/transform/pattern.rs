//! Matching dotted paths against patterns with `*`, one key at a time.

/// What is left of each pattern that the keys so far have not ruled out.
pub(super) struct Patterns<'a>(Vec<&'a [u8]>);

pub(super) enum Match<'a> {
    /// A pattern names this field, or one that holds it.
    Whole,
    /// These may name something inside it.
    Inside(Patterns<'a>),
    Nothing,
}

impl<'a> Patterns<'a> {
    pub(super) fn new(patterns: &'a [String]) -> Self {
        Self(patterns.iter().map(String::as_bytes).collect())
    }

    /// How the field under `key` matches. A flat key counts as the nested keys that it spells.
    pub(super) fn enter(&self, key: &str) -> Match<'a> {
        let mut bytes = key.bytes().chain([b'.']);
        let (mut live, mut next) = (Vec::new(), Vec::new());
        let mut current = &self.0;
        while let Some(byte) = bytes.next().filter(|_| !current.is_empty()) {
            if byte == b'.' && current.iter().any(|rest| rest.iter().all(|&byte| byte == b'*')) {
                return Match::Whole;
            }
            next.clear();
            current.iter().for_each(|rest| step(rest, byte, &mut next));
            std::mem::swap(&mut live, &mut next);
            current = &live;
        }
        if live.is_empty() { Match::Nothing } else { Match::Inside(Self(live)) }
    }
}

/// Adds what can be left of a pattern after `byte`.
fn step<'a>(mut rest: &'a [u8], byte: u8, next: &mut Vec<&'a [u8]>) {
    let mut add = |rest: &'a [u8]| {
        if !next.iter().any(|known| std::ptr::eq(*known, rest)) {
            next.push(rest);
        }
    };
    while let [b'*', after @ ..] = rest {
        add(rest);
        rest = after;
    }
    if let Some(after) = rest.strip_prefix(&[byte]) {
        add(after);
    }
}
