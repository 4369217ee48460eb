//! The commonest test, `.a.b == "text"`, answered from a record's text. Starting the interpreter
//! costs more than reading the record.

use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::Cmp;
use jaq_core::path::{Part, Path};

use super::reads::literal;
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
    pub(super) fn of(test: &str) -> Option<Self> {
        let term = jaq_core::load::parse(test, |parser| parser.term())?;
        let Term::BinOp(left, BinaryOp::Cmp(operator @ (Cmp::Eq | Cmp::Ne)), right) = term else {
            return None;
        };
        let Term::Path(base, Path(parts)) = *left else { return None };
        let keys = parts.iter().map(|(part, _)| match part {
            Part::Index(key) if matches!(*base, Term::Id) => literal(key),
            _ => None,
        });
        Some(Self {
            keys: keys.collect::<Option<_>>()?,
            text: literal(&right)?,
            passes_if_equal: matches!(operator, Cmp::Eq),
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
