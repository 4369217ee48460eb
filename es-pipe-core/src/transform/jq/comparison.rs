//! The commonest test, `.a.b == "text"`, answered from a record's text. Starting the interpreter
//! costs more than reading the record.

use super::operators::Operator;
use super::syntax::{Infix, Kind, Term};
use crate::Field;
use crate::json::unescape;

#[derive(Debug, Clone)]
pub(super) struct Comparison {
    keys: Vec<String>,
    text: String,
    passes_if_equal: bool,
}

impl Comparison {
    /// `None` for any other test.
    pub(super) fn of(test: &Term) -> Option<Self> {
        let Kind::Binary(
            Infix::Operator(operator @ (Operator::Equal | Operator::NotEqual)),
            left,
            right,
        ) = &test.kind
        else {
            return None;
        };
        let mut keys = Vec::new();
        let mut path = left;
        while let Kind::Index { target, key, .. } = &path.kind {
            keys.insert(0, key.as_literal()?.to_owned());
            path = target;
        }
        let text = right.as_literal()?.to_owned();
        path.is_identity().then_some(Self {
            keys,
            text,
            passes_if_equal: *operator == Operator::Equal,
        })
    }

    /// `None` where the path meets something other than an object, which the interpreter judges.
    pub(super) fn passes(&self, mut value: Field<'_>) -> Option<bool> {
        for key in &self.keys {
            if !value.is_object() {
                return None;
            }
            // As in jq, the last of a repeated key counts.
            let mut members = value.members();
            let members = std::iter::from_fn(|| members.next_raw());
            match members.filter(|(name, _)| *unescape(name) == *key.as_bytes()).last() {
                Some((_, found)) => value = found,
                None => return Some(!self.passes_if_equal),
            }
        }
        let is_equal =
            value.json().starts_with(b"\"") && *unescape(value.json()) == *self.text.as_bytes();
        Some(is_equal == self.passes_if_equal)
    }
}
