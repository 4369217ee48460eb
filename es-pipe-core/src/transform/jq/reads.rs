//! Which parts of a record a program can see. No I/O.

use super::convert::UNSEEN;
use super::syntax::{Assignment, Infix, Kind, Term};
use crate::MetadataField;

/// The metadata that `program` names as a whole word, so not `_id` for `user_id`.
pub(super) fn named_metadata(program: &str) -> Vec<MetadataField> {
    let words = || program.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_named = |field: &MetadataField| words().any(|word| word == field.name());
    MetadataField::ALL.into_iter().filter(is_named).collect()
}

/// The top-level members that a program must be given as values.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Needs {
    /// Its results follow from these alone.
    Only(Vec<String>),
    /// It reads or changes these, and passes the others on unseen.
    Edits(Vec<String>),
    All,
}

impl Needs {
    pub(super) fn of(program: &Term) -> Self {
        let mut read = Vec::new();
        let mut edited = Vec::new();
        if only_reads_members(program, &mut read) {
            Self::Only(read)
        } else if only_edits_members(program, &mut edited) {
            Self::Edits(edited)
        } else {
            Self::All
        }
    }

    pub(super) fn includes(&self, key: &[u8]) -> bool {
        match self {
            Self::Only(keys) | Self::Edits(keys) => {
                keys.iter().any(|needed| needed.as_bytes() == key)
            }
            Self::All => true,
        }
    }
}

/// Whether the truth of `test` is that of an assignment, as when `=` is typed for `==`.
pub(super) fn decides_by_assignment(test: &Term) -> bool {
    match &test.kind {
        Kind::Binary(Infix::Assign(Assignment::Set), ..) => true,
        Kind::Binary(Infix::And | Infix::Or, left, right) => {
            decides_by_assignment(left) || decides_by_assignment(right)
        }
        Kind::Pipe(_, last) | Kind::Bind { body: last, .. } => decides_by_assignment(last),
        Kind::Builtin { name, arguments, .. } if name == "select" => {
            arguments.iter().any(decides_by_assignment)
        }
        _ => false,
    }
}

/// Like [`only_reads_members`], but a result may also be the record, changed at literal keys.
fn only_edits_members(term: &Term, keys: &mut Vec<String>) -> bool {
    let reads = only_reads_members;
    let edits = only_edits_members;
    match &term.kind {
        Kind::Identity => true,
        Kind::Pipe(left, _) if reads(left, keys) => true,
        Kind::Pipe(left, right) => edits(left, keys) && edits(right, keys),
        Kind::Comma(terms) => terms.iter().all(|term| edits(term, keys)),
        Kind::Bind { source, body, .. } => reads(source, keys) && edits(body, keys),
        Kind::Binary(Infix::Assign(Assignment::Update), path, _) => reads(path, keys),
        Kind::Binary(Infix::Assign(_), path, value) => reads(path, keys) && reads(value, keys),
        Kind::Builtin { name, arguments, .. } if name == "del" || name == "select" => {
            arguments.iter().all(|argument| reads(argument, keys))
        }
        Kind::If { test, then, otherwise } => {
            reads(test, keys) && edits(then, keys) && edits(otherwise, keys)
        }
        _ => reads(term, keys),
    }
}

/// Whether `term`, run on the record, gets at it only by literal keys, which it adds to `keys`.
fn only_reads_members(term: &Term, keys: &mut Vec<String>) -> bool {
    let reads = only_reads_members;
    match &term.kind {
        Kind::Constant(_) | Kind::Variable(_) => true,
        Kind::Index { target, key, .. } if target.is_identity() => add_literal(key, keys),
        Kind::Index { target, key, .. } => reads(key, keys) && reads(target, keys),
        // What follows a pipe sees only the results before it, and a handler only the error.
        Kind::Iterate { target: first, .. }
        | Kind::Array(first)
        | Kind::Pipe(first, _)
        | Kind::Try { body: first, .. } => reads(first, keys),
        Kind::Binary(Infix::Assign(_), ..) => false,
        Kind::Binary(_, left, right) | Kind::Bind { source: left, body: right, .. } => {
            reads(left, keys) && reads(right, keys)
        }
        Kind::Comma(terms) => terms.iter().all(|term| reads(term, keys)),
        Kind::If { test, then, otherwise } => {
            [test, then, otherwise].iter().all(|term| reads(term, keys))
        }
        Kind::Object(members) => {
            members.iter().all(|(key, value)| reads(key, keys) && reads(value, keys))
        }
        Kind::Builtin { name, arguments, .. } => match (name.as_str(), &arguments[..]) {
            ("empty", []) => true,
            ("has", [key]) => add_literal(key, keys),
            _ => false,
        },
        _ => false,
    }
}

fn add_literal(key: &Term, keys: &mut Vec<String>) -> bool {
    let key = key.as_literal().filter(|key| !key.starts_with(UNSEEN));
    keys.extend(key.map(str::to_owned));
    key.is_some()
}
