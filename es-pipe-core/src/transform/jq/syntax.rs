//! A parsed program, whose names are already resolved.

use super::builtins::Builtin;
use super::limits::Limit;
use super::operators::Operator;
use super::value::Value;
use crate::Record;

pub(super) struct Program {
    pub(super) main: Term,
    pub(super) functions: Vec<Function>,
}

pub(super) struct Function {
    pub(super) parameters: Vec<Parameter>,
    pub(super) body: Term,
}

/// A call binds each parameter as a filter, and each `$parameter` also as a value.
#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub(super) is_value: bool,
    pub(super) is_called: bool,
}

pub(super) struct Term {
    pub(super) kind: Kind,
    pub(super) results: Results,
    depth: usize,
}

/// How many results a term can have. One with at most one returns before the next term starts,
/// which frees its stack and lets the next change its input in place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Results {
    AtMostOne,
    /// At most one, if that holds for the arguments of the call.
    AsArguments,
    Many,
}

pub(super) enum Kind {
    Identity,
    Constant(Value),
    /// The value that was bound this many bindings ago.
    Variable(usize),
    /// The filter that was bound this many bindings ago.
    Argument(usize),
    Index {
        target: Box<Term>,
        key: Box<Term>,
        is_optional: bool,
    },
    Iterate {
        target: Box<Term>,
        is_optional: bool,
    },
    Array(Box<Term>),
    Object(Vec<(Term, Term)>),
    Pipe(Box<Term>, Box<Term>),
    Comma(Vec<Term>),
    Binary(Infix, Box<Term>, Box<Term>),
    If {
        test: Box<Term>,
        then: Box<Term>,
        otherwise: Box<Term>,
    },
    Try {
        body: Box<Term>,
        handler: Option<Box<Term>>,
    },
    Bind {
        source: Box<Term>,
        pattern: Pattern,
        body: Box<Term>,
    },
    Fold(Box<Fold>),
    Label(Box<Term>),
    /// `hidden` counts the caller's bindings that were made after the function was defined.
    Call {
        function: usize,
        hidden: usize,
        arguments: Vec<Term>,
        results: Results,
    },
    Builtin {
        name: String,
        builtin: Builtin,
        arguments: Vec<Term>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Infix {
    Operator(Operator),
    And,
    Or,
    /// `//`
    Alternative,
    Assign(Assignment),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Assignment {
    /// `=`
    Set,
    /// `|=`
    Update,
    /// `//=`
    Default,
    /// `+=` and its like.
    Arithmetic(Operator),
}

/// What is bound after the whole value: one term for each part, which reads an earlier binding.
pub(super) type Pattern = Vec<Term>;

/// `reduce`, or with `extract`, `foreach`.
pub(super) struct Fold {
    pub(super) source: Term,
    pub(super) pattern: Pattern,
    pub(super) start: Term,
    pub(super) update: Term,
    pub(super) extract: Option<Term>,
}

impl Term {
    /// The text of a string without `\(...)`.
    pub(super) fn as_literal(&self) -> Option<&str> {
        if let Kind::Constant(value) = &self.kind { value.as_str() } else { None }
    }

    pub(super) fn is_identity(&self) -> bool {
        matches!(self.kind, Kind::Identity)
    }

    pub(super) fn constant(value: impl Into<Value>) -> Self {
        Kind::Constant(value.into()).into()
    }

    pub(super) fn pipe(self, next: Self) -> Self {
        Kind::Pipe(self.into(), next.into()).into()
    }

    pub(super) fn index(self, key: Self, is_optional: bool) -> Self {
        Kind::Index { target: self.into(), key: key.into(), is_optional }.into()
    }

    pub(super) fn binary(self, infix: Infix, right: Self) -> Self {
        Kind::Binary(infix, self.into(), right.into()).into()
    }
}

/// The most results that any of `terms` can have.
pub(super) fn most_results<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Results {
    terms.into_iter().map(|term| term.results).max().unwrap_or(Results::AtMostOne)
}

impl From<Kind> for Term {
    fn from(kind: Kind) -> Self {
        let parts = kind.parts();
        let results = match &kind {
            Kind::Array(_) => Results::AtMostOne,
            Kind::Argument(_) => Results::AsArguments,
            Kind::Iterate { .. } | Kind::Comma(_) => Results::Many,
            Kind::Binary(Infix::Assign(Assignment::Update), ..) => Results::AtMostOne,
            Kind::Binary(Infix::Assign(_), _, value) => value.results,
            Kind::Fold(fold) if fold.extract.is_none() => fold.start.results,
            Kind::Call { results, .. } => *results,
            Kind::Builtin { builtin: Builtin::Control(results, _), .. }
                if *results != Results::AsArguments =>
            {
                *results
            }
            _ => most_results(parts.iter().copied()),
        };
        // Dropping a term recurses, and cannot check the stack.
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        Limit::Depth.check(depth > Record::MAX_DEPTH);
        Self { kind, results, depth }
    }
}

impl Kind {
    fn parts(&self) -> Vec<&Term> {
        match self {
            Self::Identity | Self::Constant(_) | Self::Variable(_) | Self::Argument(_) => vec![],
            Self::Iterate { target: only, .. } | Self::Array(only) | Self::Label(only) => {
                vec![only]
            }
            Self::Index { target: a, key: b, .. } | Self::Pipe(a, b) | Self::Binary(_, a, b) => {
                vec![a, b]
            }
            Self::Object(members) => members.iter().flat_map(|(key, value)| [key, value]).collect(),
            Self::If { test, then, otherwise } => vec![test, then, otherwise],
            Self::Try { body, handler } => {
                handler.as_deref().into_iter().chain([&**body]).collect()
            }
            Self::Bind { source, pattern, body } => {
                pattern.iter().chain([&**source, &**body]).collect()
            }
            Self::Fold(fold) => {
                let always = [&fold.source, &fold.start, &fold.update];
                fold.pattern.iter().chain(always).chain(&fold.extract).collect()
            }
            Self::Comma(all)
            | Self::Call { arguments: all, .. }
            | Self::Builtin { arguments: all, .. } => all.iter().collect(),
        }
    }
}
