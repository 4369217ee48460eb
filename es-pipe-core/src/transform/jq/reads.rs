//! Which parts of a record a program can see. No I/O.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::path::{Part, Path};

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

pub(super) fn needs(program: &str) -> Needs {
    let term = jaq_core::load::parse(program, |parser| parser.term());
    let mut read = Vec::new();
    let mut edited = Vec::new();
    match term {
        Some(term) if only_reads_members(&term, &mut read) => Needs::Only(read),
        Some(term) if only_edits_members(&term, &mut edited) => Needs::Edits(edited),
        _ => Needs::All,
    }
}

/// Whether each `del` in `program` is as plain as `del(.a, .b.c)`.
pub(super) fn deletes_only_members(program: &str) -> bool {
    let is_plain =
        |path: &str| path.trim().starts_with('.') && !path.contains(['[', '(', '|', '"']);
    let after = program.match_indices("del").map(|(at, word)| &program[at + word.len()..]);
    let mut calls = after.filter_map(|rest| rest.trim_start().strip_prefix('('));
    calls.all(|rest| rest.split_once(')').is_some_and(|(paths, _)| paths.split(',').all(is_plain)))
}

/// Whether the truth of `test` is that of an assignment, as when `=` is typed for `==`.
pub(super) fn decides_by_assignment(test: &str) -> bool {
    fn is_assignment(term: &Term<&str>) -> bool {
        match term {
            Term::BinOp(_, BinaryOp::Assign, _) => true,
            Term::BinOp(left, BinaryOp::And | BinaryOp::Or, right) => {
                is_assignment(left) || is_assignment(right)
            }
            Term::BinOp(_, BinaryOp::Pipe(_), last) => is_assignment(last),
            Term::Call("select", arguments) => arguments.iter().any(is_assignment),
            _ => false,
        }
    }
    jaq_core::load::parse(test, |parser| parser.term()).is_some_and(|term| is_assignment(&term))
}

/// Like [`only_reads_members`], but a result may also be the record, changed at literal keys.
fn only_edits_members(term: &Term<&str>, keys: &mut Vec<String>) -> bool {
    use BinaryOp::{Assign, Comma, Pipe, Update, UpdateAlt, UpdateMath};
    let reads = only_reads_members;
    let edits = only_edits_members;
    match term {
        Term::Id => true,
        Term::BinOp(left, Pipe(None), _) if reads(left, keys) => true,
        Term::BinOp(left, Pipe(None) | Comma, right) => edits(left, keys) && edits(right, keys),
        Term::BinOp(left, Pipe(Some(Pattern::Var(_))), right) => {
            reads(left, keys) && edits(right, keys)
        }
        Term::BinOp(path, Update, _) => reads(path, keys),
        Term::BinOp(path, Assign | UpdateMath(_) | UpdateAlt, value) => {
            reads(path, keys) && reads(value, keys)
        }
        Term::Call("del" | "select", arguments) => arguments.iter().all(|it| reads(it, keys)),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter().all(|(test, then)| reads(test, keys) && edits(then, keys))
                && otherwise.iter().all(|otherwise| edits(otherwise, keys))
        }
        _ => reads(term, keys),
    }
}

/// Whether `term`, run on the record, gets at it only by literal keys, which it adds to `keys`.
fn only_reads_members(term: &Term<&str>, keys: &mut Vec<String>) -> bool {
    let mut all = |terms: &[&Term<&str>]| terms.iter().all(|term| only_reads_members(term, keys));
    match term {
        Term::Num(_) | Term::Var(_) | Term::Arr(None) => true,
        Term::Str(None, parts) => parts
            .iter()
            .all(|part| if let StrPart::Term(term) = part { all(&[term]) } else { true }),
        Term::Arr(Some(term)) | Term::Neg(term) | Term::TryCatch(term, None) => all(&[term]),
        // What follows a pipe sees only the results before it.
        Term::BinOp(left, BinaryOp::Pipe(None), _) => all(&[left]),
        Term::BinOp(left, operator, right) => {
            use BinaryOp::{Alt, And, Cmp, Comma, Math, Or, Pipe};
            let only_reads = matches!(operator, Comma | Alt | Or | And | Math(_) | Cmp(_))
                || matches!(operator, Pipe(Some(Pattern::Var(_))));
            only_reads && all(&[left, right])
        }
        Term::IfThenElse(branches, Some(otherwise)) => {
            branches.iter().all(|(test, then)| all(&[test, then])) && all(&[otherwise])
        }
        Term::Call(name, arguments) => match (*name, &arguments[..]) {
            ("null" | "true" | "false" | "empty", []) => true,
            ("has", [key]) => literal(key).map(|key| keys.push(key)).is_some(),
            _ => false,
        },
        Term::Obj(members) => members.iter().all(|(key, value)| match (key, value) {
            (key, Some(value)) => only_reads_members(key, keys) && only_reads_members(value, keys),
            (Term::Var(_), None) => true,
            (key, None) => literal(key).map(|key| keys.push(key)).is_some(),
        }),
        Term::Path(base, Path(parts)) => {
            let indices = parts.iter().all(|(part, _)| match part {
                Part::Index(index) => all(&[index]),
                Part::Range(from, to) => from.iter().chain(to).all(|bound| all(&[bound])),
            });
            indices
                && match (&**base, parts.first()) {
                    (Term::Id, Some((Part::Index(key), _))) => {
                        literal(key).map(|key| keys.push(key)).is_some()
                    }
                    (base, _) => only_reads_members(base, keys),
                }
        }
        _ => false,
    }
}

pub(super) fn literal(term: &Term<&str>) -> Option<String> {
    match term {
        Term::Str(None, parts) => match parts[..] {
            [StrPart::Str(text)] => Some(text.to_owned()),
            _ => None,
        },
        _ => None,
    }
}
