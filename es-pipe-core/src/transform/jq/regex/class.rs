//! Sets of characters. Unicode's tables come from `regex-syntax`.

use std::sync::LazyLock;

use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

pub(super) struct Class {
    /// One bit for each ASCII character.
    ascii: u128,
    all: ClassUnicode,
}

impl Class {
    pub(super) fn new(all: ClassUnicode) -> Self {
        let ascii =
            all.iter().flat_map(|range| range.start()..=range.end()).take_while(char::is_ascii);
        Self { ascii: ascii.map(|letter| 1_u128 << letter as u32).sum(), all }
    }

    pub(super) fn contains(&self, letter: char) -> bool {
        if letter.is_ascii() {
            return self.ascii >> letter as u32 & 1 == 1;
        }
        let ranges = self.all.ranges();
        ranges
            .get(ranges.partition_point(|range| range.end() < letter))
            .is_some_and(|it| it.start() <= letter)
    }
}

pub(super) fn between(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// The set that `source` is in the syntax of the `regex` crate.
fn from_source(source: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(source).ok()?.into_kind() {
        HirKind::Class(hir::Class::Unicode(class)) => Some(class),
        _ => None,
    }
}

/// The set for `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    from_source(match name {
        "alnum" => r"[\p{Alphabetic}\d]",
        "alpha" => r"\p{Alphabetic}",
        "ascii" => r"\p{ASCII}",
        "blank" => r"[\p{Zs}\t]",
        "cntrl" => r"\p{Cc}",
        "digit" => r"\d",
        "graph" => r"[^\s\p{Cc}\p{Cn}]",
        "lower" => r"\p{Lowercase}",
        "print" => r"[[^\s\p{Cc}\p{Cn}]\p{Zs}]",
        "punct" => r"[\p{P}\p{S}]",
        "space" => r"\s",
        "upper" => r"\p{Uppercase}",
        "word" => r"[\p{Alphabetic}\p{M}\d\p{Pc}]",
        "xdigit" => "[0-9A-Fa-f]",
        _ => return None,
    })
}

/// The set for `\p{name}`.
pub(super) fn property(name: &str) -> Option<ClassUnicode> {
    let lower = name.to_ascii_lowercase();
    if lower == "word" {
        return Some(word());
    }
    let is_plain =
        name.chars().all(|letter| letter.is_ascii_alphanumeric() || " _-".contains(letter));
    let posix = posix(&lower).filter(|_| lower != "punct");
    posix.or_else(|| from_source(&format!(r"\p{{{name}}}")).filter(|_| is_plain))
}

/// What `\w` and `\b` take for a word. Outside of brackets, jq adds some numbers of Latin-1.
pub(super) fn word() -> ClassUnicode {
    let mut word = from_source("[²³¹¼½¾]").unwrap_or_else(ClassUnicode::empty);
    word.union(&posix("word").unwrap_or_else(ClassUnicode::empty));
    word
}

pub(super) fn is_word(letter: char) -> bool {
    static WORD: LazyLock<Class> = LazyLock::new(|| Class::new(word()));
    WORD.contains(letter)
}
