//! Matching by backtracking, within the record's steps and memory.

use super::class::is_word;
use super::compile::Instruction;
use super::{Anchor, Groups, Regex, fold_case};
use crate::transform::jq::limits::{self, Reservation};

/// A record's step pays for this many instructions.
const INSTRUCTIONS_PER_STEP: usize = 16;
const LARGEST_MEMO_BITS: usize = 1 << 30;

impl Regex {
    /// The first match that starts at byte `from` or later.
    pub(in crate::transform::jq) fn find(&self, text: &str, from: usize) -> Option<Groups> {
        let mut search = Search {
            regex: self,
            text,
            slots: vec![None; self.slots],
            undo: Vec::new(),
            memo: Vec::new(),
            memory: Reservation::new(0),
            instructions: 0,
        };
        limits::step();
        let mut start = from;
        loop {
            let is_anchored = match &self.instructions[1] {
                Instruction::Text(first) => {
                    start += text[start..].find(first.as_str())?;
                    false
                }
                first => matches!(first, Instruction::Anchor(Anchor::Start)),
            };
            let skips_empty = self.flags.skips_empty_matches;
            if search.run(0, start, &|end| !skips_empty || end > start).is_some() {
                return Some(Groups(search.slots));
            }
            start += text[start..].chars().next().filter(|_| !is_anchored)?.len_utf8();
        }
    }
}

struct Search<'s> {
    regex: &'s Regex,
    text: &'s str,
    slots: Vec<Option<usize>>,
    undo: Vec<Undo>,
    /// One bit for each instruction and position that was tried. It stays empty in a short search, and
    /// keeps a long one from taking more than linear time.
    memo: Vec<u64>,
    memory: Reservation,
    instructions: usize,
}

enum Undo {
    /// The other branch of a fork.
    Resume {
        next: usize,
        position: usize,
    },
    Restore {
        slot: usize,
        old: Option<usize>,
    },
}

impl Search<'_> {
    /// Follows the instructions from `first` to their `Done`, and gives the position there if it `may_end`.
    fn run(
        &mut self,
        first: usize,
        mut position: usize,
        may_end: &dyn Fn(usize) -> bool,
    ) -> Option<usize> {
        let base = self.undo.len();
        let mut at = first;
        loop {
            self.instructions += 1;
            if self.instructions.is_multiple_of(INSTRUCTIONS_PER_STEP) {
                self.pay();
            }
            let onward = match self.regex.instructions[at] {
                Instruction::Done if may_end(position) => {
                    self.forget_forks(base);
                    return Some(position);
                }
                // An inner search can succeed, so what it tried says nothing about the next.
                Instruction::Fork { .. } if first == 0 && self.was_tried(at, position) => None,
                _ => self.follow(at, position),
            };
            (at, position) = onward.or_else(|| self.backtrack(base))?;
        }
    }

    /// The next instruction and position, unless this one fails.
    fn follow(&mut self, at: usize, position: usize) -> Option<(usize, usize)> {
        let rest = &self.text[position..];
        let length = match self.regex.instructions[at] {
            Instruction::Text(ref wanted) => {
                limits::scan(wanted.len());
                rest.starts_with(wanted.as_str()).then_some(wanted.len())?
            }
            Instruction::FoldedText(ref wanted) => folded_prefix(rest, wanted.chars())?,
            Instruction::Class(class) => rest
                .chars()
                .next()
                .filter(|letter| self.regex.classes[class].contains(*letter))?
                .len_utf8(),
            Instruction::Anchor(anchor) => {
                is_at(anchor, &self.text[..position], rest).then_some(0)?
            }
            Instruction::BackReference { group, ignores_case } => {
                let wanted = self.text.get(self.slots[2 * group]?..self.slots[2 * group + 1]?)?;
                limits::scan(wanted.len());
                match ignores_case {
                    true => folded_prefix(rest, wanted.chars().flat_map(fold_case))?,
                    false => rest.starts_with(wanted).then_some(wanted.len())?,
                }
            }
            Instruction::Save(slot) => {
                self.undo.push(Undo::Restore { slot, old: self.slots[slot].replace(position) });
                0
            }
            Instruction::Jump(next) => return Some((next, position)),
            Instruction::Fork { first, second } => {
                self.undo.push(Undo::Resume { next: second, position });
                return Some((first, position));
            }
            Instruction::LeaveIfEmpty { slot, exit } if self.slots[slot] == Some(position) => {
                return Some((exit, position));
            }
            Instruction::LeaveIfEmpty { .. } => 0,
            Instruction::Atomic { exit } => {
                return Some((exit, self.run(at + 1, position, &|_| true)?));
            }
            Instruction::Look { behind, is_negated, exit } => {
                return (self.look(at + 1, position, behind) != is_negated)
                    .then_some((exit, position));
            }
            Instruction::Done => return None,
        };
        Some((at + 1, position + length))
    }

    fn look(&mut self, first: usize, position: usize, behind: Option<usize>) -> bool {
        let Some(most) = behind else { return self.run(first, position, &|_| true).is_some() };
        let earlier = self.text[..position].char_indices().rev().take(most).map(|(start, _)| start);
        let mut starts = std::iter::once(position).chain(earlier);
        starts.any(|start| self.run(first, start, &|end| end == position).is_some())
    }

    fn backtrack(&mut self, base: usize) -> Option<(usize, usize)> {
        while self.undo.len() > base {
            match self.undo.pop()? {
                Undo::Resume { next, position } => return Some((next, position)),
                Undo::Restore { slot, old } => self.slots[slot] = old,
            }
        }
        None
    }

    /// A search that has succeeded is not resumed, but what it saved may have to be taken back.
    fn forget_forks(&mut self, base: usize) {
        self.undo.extract_if(base.., |undo| matches!(undo, Undo::Resume { .. })).for_each(drop);
    }

    fn was_tried(&mut self, at: usize, position: usize) -> bool {
        if self.memo.is_empty() {
            return false;
        }
        let bit = position * self.regex.instructions.len() + at;
        let word = &mut self.memo[bit / 64];
        let was_tried = *word >> (bit % 64) & 1 == 1;
        *word |= 1 << (bit % 64);
        was_tried
    }

    /// Takes a step, and starts the memo once the search has cost more than that does.
    fn pay(&mut self) {
        limits::step();
        let bits = (self.text.len() + 1).saturating_mul(self.regex.instructions.len());
        let is_worthwhile = bits <= LARGEST_MEMO_BITS && self.instructions > 1000 + bits / 64;
        if self.memo.is_empty() && self.regex.is_memoizable && is_worthwhile {
            self.memo = vec![0; bits.div_ceil(64)];
        }
        self.memory.grow_to(self.undo.capacity() * size_of::<Undo>() + size_of_val(&self.memo[..]));
    }
}

fn is_at(anchor: Anchor, before: &str, after: &str) -> bool {
    let is_boundary = || before.ends_with(is_word) != after.starts_with(is_word);
    match anchor {
        Anchor::Start => before.is_empty(),
        Anchor::End => after.is_empty(),
        Anchor::LastLineEnd => after.is_empty() || after == "\n",
        Anchor::LineStart => before.is_empty() || (before.ends_with('\n') && !after.is_empty()),
        Anchor::LineEnd => after.is_empty() || after.starts_with('\n'),
        Anchor::WordBoundary => is_boundary(),
        Anchor::NoWordBoundary => !is_boundary(),
    }
}

/// The length of the start of `text` that folds to `wanted`.
fn folded_prefix(text: &str, wanted: impl Iterator<Item = char>) -> Option<usize> {
    let mut wanted = wanted.peekable();
    let mut letters = text.chars();
    while wanted.peek().is_some() {
        let is_same = match letters.next()? {
            letter if letter.is_ascii() => wanted.next() == Some(letter.to_ascii_lowercase()),
            letter => fold_case(letter).all(|folded| wanted.next() == Some(folded)),
        };
        is_same.then_some(())?;
    }
    Some(text.len() - letters.as_str().len())
}
