//! What a running term can see: its bindings, and where its input is in the document.

use std::rc::Rc;

use super::json::excerpt;
use super::limits::Limit;
use super::paths;
use super::syntax::Term;
use super::value::{Array, Outcome, Value, error};

/// Dropping a chain of bindings recurses, and cannot check the stack.
const LONGEST_CHAIN: usize = 2000;

/// The bindings, with the latest first.
#[derive(Clone, Default)]
pub(super) struct Scope<'a>(Option<Rc<Link<'a>>>);

struct Link<'a> {
    binding: Binding<'a>,
    earlier: Scope<'a>,
    chain: usize,
}

#[derive(Clone)]
pub(super) enum Binding<'a> {
    Value(Value),
    /// An argument, with the scope of its caller.
    Filter(&'a Term, Scope<'a>),
}

impl<'a> Scope<'a> {
    pub(super) fn with(&self, binding: Binding<'a>) -> Self {
        let captured = if let Binding::Filter(_, scope) = &binding { scope.chain() } else { 0 };
        let chain = 1 + self.chain().max(captured);
        Limit::Stack.check(chain > LONGEST_CHAIN);
        Self(Some(Rc::new(Link { binding, earlier: self.clone(), chain })))
    }

    pub(super) fn with_value(&self, value: Value) -> Self {
        self.with(Binding::Value(value))
    }

    fn chain(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.chain)
    }

    pub(super) fn without_latest(&self, count: usize) -> &Self {
        let mut scope = self;
        for _ in 0..count {
            scope = scope.0.as_ref().map_or(scope, |link| &link.earlier);
        }
        scope
    }

    pub(super) fn value(&self, ago: usize) -> Value {
        match self.binding(ago) {
            Some(Binding::Value(value)) => value.clone(),
            _ => unreachable!("the parser resolved a variable to something else"),
        }
    }

    pub(super) fn filter(&self, ago: usize) -> (&'a Term, &Self) {
        match self.binding(ago) {
            Some(Binding::Filter(term, scope)) => (term, scope),
            _ => unreachable!("the parser resolved an argument to something else"),
        }
    }

    fn binding(&self, ago: usize) -> Option<&Binding<'a>> {
        self.without_latest(ago).0.as_ref().map(|link| &link.binding)
    }
}

/// A term's input or result.
#[derive(Clone)]
pub(super) struct Item {
    pub(super) value: Value,
    pub(super) trail: Trail,
}

/// Within `path(f)`, or left of an assignment: the path so far, and the value that it leads to.
#[derive(Clone, Default)]
pub(super) struct Trail(Option<Rc<(Array, Value)>>);

impl Trail {
    pub(super) fn with(&self, value: Value) -> Item {
        Item { value, trail: self.clone() }
    }

    /// For a value that is new. A number cannot show that by its address, so the trail loses its own.
    pub(super) fn with_new(self, value: Value) -> Item {
        match self.0.as_deref() {
            Some((path, Value::Number(_))) => {
                Item::at(path.clone(), Array::empty().into()).trail.with(value)
            }
            _ => Item { value, trail: self },
        }
    }
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self { value, trail: Trail::default() }
    }
}

impl Item {
    /// Starts a trail at `value`.
    pub(super) fn root(value: Value) -> Self {
        Self::at(Array::empty(), value)
    }

    fn at(path: Array, value: Value) -> Self {
        Self { trail: Trail(Some(Rc::new((path, value.clone())))), value }
    }

    /// Whether the value was computed, and so is not the one that the trail leads to.
    fn has_left_its_trail(&self) -> bool {
        self.trail.0.as_ref().is_some_and(|trail| !trail.1.is_identical(&self.value))
    }

    pub(super) fn path(&self) -> Outcome<Array> {
        match &self.trail.0 {
            Some(trail) if !self.has_left_its_trail() => Ok(trail.0.clone()),
            _ => {
                Err(error(format!("Invalid path expression with result {}", excerpt(&self.value))))
            }
        }
    }

    /// The item for `value`, which `keys` lead to from here.
    pub(super) fn descend(&self, keys: &[Value], value: Value) -> Item {
        match &self.trail.0 {
            Some(trail) if !self.has_left_its_trail() => {
                Self::at(trail.0.iter().chain(keys).cloned().collect(), value)
            }
            _ => self.trail.with(value),
        }
    }

    /// `.[key]`, or `.[key]?` if it `is_optional`.
    pub(super) fn index(&self, key: &Value, is_optional: bool) -> Outcome<Option<Item>> {
        if self.has_left_its_trail() {
            return Err(error(format!(
                "Invalid path expression near attempt to access element {} of {}",
                excerpt(key),
                excerpt(&self.value)
            )));
        }
        match paths::get(&self.value, key) {
            Ok(value) => Ok(Some(self.descend(std::slice::from_ref(key), value))),
            Err(_) if is_optional => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `.[]`, or `.[]?` if it `is_optional`.
    pub(super) fn iterate(
        &self,
        is_optional: bool,
        emit: &mut dyn FnMut(Item) -> Outcome<()>,
    ) -> Outcome<()> {
        if self.has_left_its_trail() {
            let value = excerpt(&self.value);
            return Err(error(format!(
                "Invalid path expression near attempt to iterate through {value}"
            )));
        }
        if is_optional && !matches!(self.value, Value::Array(_) | Value::Object(_)) {
            return Ok(());
        }
        for (at, child) in self.value.children()?.enumerate() {
            emit(self.child(at, child))?;
        }
        Ok(())
    }

    fn child(&self, at: usize, child: &Value) -> Item {
        let key = match &self.value {
            _ if self.trail.0.is_none() => return child.clone().into(),
            Value::Object(members) => members.keys()[at].clone().into(),
            _ => at.into(),
        };
        self.descend(&[key], child.clone())
    }
}
