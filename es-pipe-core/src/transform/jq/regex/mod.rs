//! Regular expressions as jq has them: Perl's syntax, Unicode classes, look-around and back-references.
//!
//! The `regex` crate has neither of the last two, and could not count its work against a record's steps.

mod class;
mod compile;
mod parse;
mod search;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use self::class::Class;
use self::compile::Instruction;
use super::limits;

const CACHED: usize = 32;

#[derive(Debug)]
pub(super) enum Flaw {
    /// jq raises an error too.
    Invalid(String),
    /// jq may have a meaning for it.
    Unsupported(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flags {
    ignores_case: bool,
    ignores_spaces: bool,
    dot_matches_newline: bool,
    anchors_match_lines: bool,
    skips_empty_matches: bool,
}

impl Flags {
    /// The flags that a filter takes as an argument, whose letters differ from those of `(?ms)`.
    pub(super) fn parse(letters: &str) -> Result<Self, Flaw> {
        limits::scan(letters.len());
        let mut flags = Self::default();
        for letter in letters.chars() {
            match letter {
                'g' | 's' => {}
                'i' => flags.ignores_case = true,
                'x' => flags.ignores_spaces = true,
                'm' | 'p' => flags.dot_matches_newline = true,
                'n' => flags.skips_empty_matches = true,
                'l' => {
                    return Err(Flaw::Unsupported(
                        "a regular expression cannot have the flag l".into(),
                    ));
                }
                _ => {
                    return Err(Flaw::Invalid(format!("{letters} is not a valid modifier string")));
                }
            }
        }
        Ok(flags)
    }
}

pub(super) struct Regex {
    pattern: String,
    flags: Flags,
    instructions: Vec<Instruction>,
    classes: Vec<Class>,
    /// One for each group, from group 1 on.
    names: Vec<Option<String>>,
    /// The positions that a search keeps: two for each group, and one for each loop that could be empty.
    slots: usize,
    /// Whether the outcome of a search from some instruction and position depends on nothing else.
    is_memoizable: bool,
}

impl Regex {
    pub(super) fn cached(pattern: &str, flags: Flags) -> Result<Rc<Self>, Flaw> {
        thread_local! {
            static RECENT: RefCell<Vec<Rc<Regex>>> = const { RefCell::new(Vec::new()) };
        }
        // A record's steps must not depend on what is cached.
        limits::scan(pattern.len().saturating_mul(16));
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) =
                recent.iter().find(|known| known.pattern == pattern && known.flags == flags)
            {
                return Ok(Rc::clone(known));
            }
            let regex = Rc::new(compile::compile(pattern, flags)?);
            recent.truncate(CACHED - 1);
            recent.insert(0, Rc::clone(&regex));
            Ok(regex)
        })
    }

    /// The number and the name of each group.
    pub(super) fn groups(&self) -> impl Iterator<Item = (usize, Option<&str>)> {
        (1..).zip(self.names.iter().map(Option::as_deref))
    }
}

/// Where each group of one match starts and ends.
pub(super) struct Groups(Vec<Option<usize>>);

impl Groups {
    pub(super) fn whole(&self) -> Range<usize> {
        self.get(0).unwrap_or_default()
    }

    /// `None` if the group took no part in the match. As in jq, an empty match has only empty groups.
    pub(super) fn get(&self, number: usize) -> Option<Range<usize>> {
        let range = self.0[2 * number]?..self.0[2 * number + 1]?;
        Some(if self.0[0] == self.0[1] { self.0[0]?..self.0[1]? } else { range })
    }
}

/// A place between characters.
#[derive(Clone, Copy)]
enum Anchor {
    Start,
    End,
    /// The end, or before a newline that ends the text.
    LastLineEnd,
    LineStart,
    LineEnd,
    WordBoundary,
    NoWordBoundary,
}

/// The letters that stand for `letter` when case is ignored, such as `ss` for `ß`.
fn fold_case(letter: char) -> impl Iterator<Item = char> {
    // The upper case of the dotless i is I, but the two are different letters.
    let folded = letter.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    folded.map(move |folded| if letter == 'ı' { letter } else { folded })
}
