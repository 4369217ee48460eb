//! Running terms. Each hands its results, in jq's order, to a function that runs what follows it.

use std::cell::Cell;

use super::builtins::{Arguments, Builtin, Plain};
use super::limits;
use super::paths;
use super::scope::{Binding, Item, Scope};
use super::syntax::{Assignment, Fold, Function, Infix, Kind, Program, Results, Term};
use super::value::{Array, Object, Outcome, Stop, Value, error};

pub(super) type Flow = Outcome<()>;
pub(super) type Emit<'e, T = Item> = &'e mut dyn FnMut(T) -> Flow;

/// Shows `emit` each result of `program` for `input`.
pub(super) fn run(program: &Program, input: Value, emit: Emit<'_, Value>) -> Flow {
    let machine = Machine { functions: &program.functions, labels: Cell::new(0) };
    machine.values(&program.main, &Scope::default(), input, emit)
}

pub(super) struct Machine<'a> {
    functions: &'a [Function],
    labels: Cell<usize>,
}

/// The term that gives the rest of the results. It runs in a loop, so a tail call takes no stack.
type Tail<'a> = Option<(&'a Term, Scope<'a>, Item)>;

fn has_at_most_one_result(term: &Term, scope: &Scope<'_>) -> bool {
    if let Kind::Argument(ago) = term.kind {
        return scope.filter(ago).0.results == Results::AtMostOne;
    }
    term.results == Results::AtMostOne
}

impl<'a> Machine<'a> {
    pub(super) fn run(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let mut tail = self.start(term, scope, input, emit)?;
        while let Some((term, scope, input)) = tail {
            tail = self.start(term, &scope, input, emit)?;
        }
        Ok(())
    }

    fn start(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        limits::step();
        let flow = match &term.kind {
            Kind::Pipe(left, right) => return self.pipe(left, right, scope, input, emit),
            Kind::Comma(terms) => return self.comma(terms, scope, input, emit),
            Kind::If { test, then, otherwise } => {
                return self.branch([test, then, otherwise], scope, input, emit);
            }
            Kind::Bind { source, pattern, body } => {
                return self.bind(source, pattern, body, scope, input, emit);
            }
            Kind::Call { function, hidden, arguments, .. } => {
                let call = Call { function: &self.functions[*function], arguments, caller: scope };
                return self.call(&call, 0, scope.without_latest(*hidden).clone(), input, emit);
            }
            Kind::Argument(ago) => {
                let (term, scope) = scope.filter(*ago);
                return Ok(Some((term, scope.clone(), input)));
            }
            Kind::Identity => emit(input),
            Kind::Constant(value) => emit(input.trail.with_new(value.clone())),
            Kind::Variable(ago) => replace(input, scope.value(*ago), emit),
            Kind::Index { target, key, is_optional } => {
                self.index(target, key, *is_optional, scope, input, emit)
            }
            Kind::Iterate { target, is_optional } => {
                self.run(target, scope, input, &mut |item| item.iterate(*is_optional, emit))
            }
            Kind::Array(elements) => self.array(elements, scope, input, emit),
            Kind::Object(members) => {
                self.object(members, Object::with_capacity(members.len()), scope, input, emit)
            }
            Kind::Binary(infix, left, right) => {
                self.binary(*infix, left, right, scope, input, emit)
            }
            Kind::Try { body, handler } => {
                self.attempt(body, handler.as_deref(), scope, input, emit)
            }
            Kind::Fold(fold) => self.fold(fold, scope, input, emit),
            Kind::Label(body) => self.label(body, scope, input, emit),
            Kind::Builtin { builtin: Builtin::Plain(function), arguments, .. } => {
                self.plain(*function, arguments, Default::default(), scope, input, emit)
            }
            Kind::Builtin { builtin: Builtin::Control(_, function), arguments, .. } => {
                function(&Arguments { machine: self, terms: arguments, scope }, input, emit)
            }
        };
        flow.map(|()| None)
    }

    /// Runs `term` for its values, and not for their paths.
    pub(super) fn values(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Value,
        emit: Emit<'_, Value>,
    ) -> Flow {
        self.run(term, scope, input.into(), &mut |item| emit(item.value))
    }

    pub(super) fn collect(&self, term: &'a Term, scope: &Scope<'a>, input: Item) -> Outcome<Array> {
        let mut all = Array::empty();
        self.run(term, scope, input, &mut |item| {
            all.push(item.value);
            Ok(())
        })?;
        Ok(all)
    }

    /// Runs `term` only until it has a result.
    pub(super) fn first(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Item,
    ) -> Outcome<Option<Item>> {
        let mut first = None;
        let flow = self.run(term, scope, input, &mut |item| {
            first = Some(item);
            Err(Stop::Enough)
        });
        if let Err(Stop::Error(error)) = flow { Err(Stop::Error(error)) } else { Ok(first) }
    }

    fn first_value(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: &Value,
    ) -> Outcome<Option<Value>> {
        match &term.kind {
            Kind::Constant(value) => Ok(Some(value.clone())),
            Kind::Variable(ago) => Ok(Some(scope.value(*ago))),
            _ => Ok(self.first(term, scope, input.clone().into())?.map(|item| item.value)),
        }
    }

    pub(super) fn paths(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: &Value,
        found: &mut Array,
    ) -> Flow {
        self.run(term, scope, Item::root(input.clone()), &mut |item| {
            found.push(item.path()?.into());
            Ok(())
        })
    }

    /// Gives `then` each value of `term`, together with the input.
    pub(super) fn with_values(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        then: &mut dyn FnMut(Value, Item) -> Flow,
    ) -> Flow {
        if !has_at_most_one_result(term, scope) {
            return self
                .values(term, scope, input.value.clone(), &mut |value| then(value, input.clone()));
        }
        self.first_value(term, scope, &input.value)?.map_or(Ok(()), |value| then(value, input))
    }

    /// Runs the tail that `choose` gives for each value of `term`. It leaves the only one to the caller.
    fn with_tails(
        &self,
        term: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
        mut choose: impl FnMut(Value, Item, Emit<'_>) -> Outcome<Tail<'a>>,
    ) -> Outcome<Tail<'a>> {
        if has_at_most_one_result(term, scope) {
            let value = self.first_value(term, scope, &input.value)?;
            return value.map_or(Ok(None), |value| choose(value, input, emit));
        }
        self.values(term, scope, input.value.clone(), &mut |value| match choose(
            value,
            input.clone(),
            emit,
        )? {
            Some((term, scope, input)) => self.run(term, &scope, input, emit),
            None => Ok(()),
        })?;
        Ok(None)
    }

    fn pipe(
        &self,
        left: &'a Term,
        right: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        if has_at_most_one_result(left, scope) {
            return Ok(self.first(left, scope, input)?.map(|item| (right, scope.clone(), item)));
        }
        self.run(left, scope, input, &mut |item| self.run(right, scope, item, emit))?;
        Ok(None)
    }

    fn comma(
        &self,
        terms: &'a [Term],
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        let Some((last, others)) = terms.split_last() else { return Ok(None) };
        for term in others {
            self.run(term, scope, input.clone(), emit)?;
        }
        Ok(Some((last, scope.clone(), input)))
    }

    fn branch(
        &self,
        [test, then, otherwise]: [&'a Term; 3],
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        self.with_tails(test, scope, input, emit, |answer, input, _| {
            Ok(Some((if answer.is_true() { then } else { otherwise }, scope.clone(), input)))
        })
    }

    fn bind(
        &self,
        source: &'a Term,
        pattern: &'a [Term],
        body: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        self.with_tails(source, scope, input, emit, |value, input, emit| {
            let scope = scope.with_value(value);
            match pattern.split_first() {
                Some((part, rest)) => self.bind(part, rest, body, &scope, input, emit),
                None => Ok(Some((body, scope, input))),
            }
        })
    }

    /// Binds the parameters from number `at` on.
    fn call(
        &self,
        call: &Call<'a, '_>,
        at: usize,
        scope: Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Outcome<Tail<'a>> {
        let Some(parameter) = call.function.parameters.get(at) else {
            return Ok(Some((&call.function.body, scope, input)));
        };
        let argument = &call.arguments[at];
        // Holding on to the caller's scope without need would make each tail call cost memory.
        let scope = scope.with(match argument.kind {
            _ if !parameter.is_called => Binding::Value(Value::Null),
            Kind::Argument(ago) => {
                let (term, scope) = call.caller.filter(ago);
                Binding::Filter(term, scope.clone())
            }
            _ => Binding::Filter(argument, call.caller.clone()),
        });
        if !parameter.is_value {
            return self.call(call, at + 1, scope, input, emit);
        }
        self.with_tails(argument, call.caller, input, emit, |value, input, emit| {
            self.call(call, at + 1, scope.with_value(value), input, emit)
        })
    }

    /// Finds the `values` of the arguments from the last to the first.
    fn plain(
        &self,
        function: Plain,
        arguments: &'a [Term],
        values: [Value; 3],
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let Some((last, others)) = arguments.split_last() else {
            limits::scan(input.value.as_str().map_or(0, str::len));
            return emit(input.trail.with_new(function(input.value, &values)?));
        };
        self.with_values(last, scope, input, &mut |value, input| {
            let mut values = values.clone();
            values[others.len()] = value;
            self.plain(function, others, values, scope, input, emit)
        })
    }

    fn index(
        &self,
        target: &'a Term,
        key: &'a Term,
        is_optional: bool,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let mut index = |key: &Value, input: Item| {
            let mut select = |item: Item| {
                let part = item.index(key, is_optional)?;
                drop(item);
                part.map_or(Ok(()), &mut *emit)
            };
            if target.is_identity() {
                select(input)
            } else {
                self.run(target, scope, input, &mut select)
            }
        };
        match &key.kind {
            Kind::Constant(key) => index(key, input),
            _ => self.with_values(key, scope, input, &mut |key, input| index(&key, input)),
        }
    }

    fn array(&self, elements: &'a Term, scope: &Scope<'a>, input: Item, emit: Emit<'_>) -> Flow {
        let trail = input.trail.clone();
        emit(trail.with(self.collect(elements, scope, input)?.into()))
    }

    /// Adds `members` to the `object` so far.
    fn object(
        &self,
        members: &'a [(Term, Term)],
        mut object: Object,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        for (at, (key, value)) in members.iter().enumerate() {
            if !has_at_most_one_result(key, scope) || !has_at_most_one_result(value, scope) {
                return self.values(key, scope, input.value.clone(), &mut |key| {
                    self.values(value, scope, input.value.clone(), &mut |value| {
                        let mut object = object.clone();
                        insert(&mut object, key.clone(), value)?;
                        self.object(&members[at + 1..], object, scope, input.clone(), emit)
                    })
                });
            }
            let Some(key) = self.first_value(key, scope, &input.value)? else { return Ok(()) };
            let Some(value) = self.first_value(value, scope, &input.value)? else { return Ok(()) };
            insert(&mut object, key, value)?;
        }
        replace(input, object.into(), emit)
    }

    fn binary(
        &self,
        infix: Infix,
        left: &'a Term,
        right: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let trail = input.trail.clone();
        match infix {
            Infix::Operator(operator) => {
                self.with_values(right, scope, input, &mut |right, input| {
                    self.values(left, scope, input.value, &mut |left| {
                        emit(trail.with(operator.apply(left, right.clone())?))
                    })
                })
            }
            Infix::And | Infix::Or => self.with_values(left, scope, input, &mut |left, input| {
                if left.is_true() == (infix == Infix::Or) {
                    return emit(trail.with(left.is_true().into()));
                }
                self.values(right, scope, input.value, &mut |right| {
                    emit(trail.with(right.is_true().into()))
                })
            }),
            Infix::Alternative => self.alternative(left, right, scope, input, emit),
            Infix::Assign(Assignment::Update) => {
                let update =
                    |old: Value| Ok(self.first(right, scope, old.into())?.map(|new| new.value));
                emit(trail.with(self.modify(left, scope, input.value, &update)?))
            }
            Infix::Assign(assignment) => {
                self.with_values(right, scope, input, &mut |value, input| {
                    let update = |old: Value| match assignment {
                        Assignment::Arithmetic(operator) => {
                            operator.apply(old, value.clone()).map(Some)
                        }
                        Assignment::Default if old.is_true() => Ok(Some(old)),
                        _ => Ok(Some(value.clone())),
                    };
                    emit(trail.with(self.modify(left, scope, input.value, &update)?))
                })
            }
        }
    }

    fn alternative(
        &self,
        left: &'a Term,
        right: &'a Term,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let mut is_found = false;
        self.run(left, scope, input.clone(), &mut |item| {
            is_found |= item.value.is_true();
            if item.value.is_true() { emit(item) } else { Ok(()) }
        })?;
        if is_found { Ok(()) } else { self.run(right, scope, input, emit) }
    }

    /// Replaces what `target` names by its `update`, and deletes it if there is none.
    fn modify(
        &self,
        target: &'a Term,
        scope: &Scope<'a>,
        mut root: Value,
        update: &dyn Fn(Value) -> Outcome<Option<Value>>,
    ) -> Outcome {
        let mut targets = Array::empty();
        // jq updates each path as it finds it, so an update's error comes before a later path's.
        let search = self.paths(target, scope, &root, &mut targets);
        let mut doomed = Vec::new();
        for path in targets.iter() {
            let keys = paths::keys_of(path)?;
            let old = match targets.len() {
                1 => paths::take_path(&mut root, keys)?,
                _ => paths::get_path(&root, keys)?,
            };
            match update(old)? {
                Some(new) => root = paths::set_path(root, keys, new)?,
                None => doomed.push(path.clone()),
            }
        }
        search?;
        paths::delete_paths(root, &doomed)
    }

    fn attempt(
        &self,
        body: &'a Term,
        handler: Option<&'a Term>,
        scope: &Scope<'a>,
        input: Item,
        emit: Emit<'_>,
    ) -> Flow {
        let trail = input.trail.clone();
        let mut is_from_later_term = false;
        let flow = self.run(body, scope, input, &mut |item| {
            emit(item).inspect_err(|_| is_from_later_term = true)
        });
        match flow {
            Err(Stop::Error(error)) if !is_from_later_term => {
                handler.map_or(Ok(()), |handler| self.run(handler, scope, trail.with(error), emit))
            }
            other => other,
        }
    }

    /// As in jq, `break` raises the label's value as an error.
    fn label(&self, body: &'a Term, scope: &Scope<'a>, input: Item, emit: Emit<'_>) -> Flow {
        let number = self.labels.replace(self.labels.get() + 1);
        let label = Value::from(Object::of([("__jq", number.into())]));
        match self.run(body, &scope.with_value(label.clone()), input, emit) {
            Err(Stop::Error(error)) if error == label => Ok(()),
            other => other,
        }
    }

    fn fold(&self, fold: &'a Fold, scope: &Scope<'a>, input: Item, emit: Emit<'_>) -> Flow {
        let mut source_input = input.value.clone();
        self.run(&fold.start, scope, input, &mut |start| {
            let mut state = start.value;
            let elements = start.trail.with(source_input.clone());
            // As in jq, the source of `reduce` gets `null` for any start after the first.
            if fold.extract.is_none() {
                source_input = Value::Null;
            }
            self.run(&fold.source, scope, elements, &mut |element| {
                self.destructure(&fold.pattern, scope.with_value(element.value), &mut |scope| {
                    let old = element.trail.with(std::mem::take(&mut state));
                    self.run(&fold.update, &scope, old, &mut |new| {
                        state = new.value.clone();
                        fold.extract
                            .as_ref()
                            .map_or(Ok(()), |extract| self.run(extract, &scope, new, emit))
                    })
                })
            })?;
            if fold.extract.is_some() { Ok(()) } else { emit(start.trail.with(state)) }
        })
    }

    fn destructure(
        &self,
        pattern: &'a [Term],
        scope: Scope<'a>,
        then: Emit<'_, Scope<'a>>,
    ) -> Flow {
        let Some((part, rest)) = pattern.split_first() else { return then(scope) };
        self.values(part, &scope, Value::Null, &mut |value| {
            self.destructure(rest, scope.with_value(value), then)
        })
    }
}

struct Call<'a, 's> {
    function: &'a Function,
    arguments: &'a [Term],
    caller: &'s Scope<'a>,
}

/// Emits `value` in the place of `input`, which is dropped first.
fn replace(mut input: Item, value: Value, emit: Emit<'_>) -> Flow {
    input.value = value;
    emit(input)
}

/// Adds a member whose key was computed.
pub(super) fn insert(object: &mut Object, key: Value, value: Value) -> Flow {
    let Value::String(key) = key else {
        return Err(error(format!("Cannot use {} as object key", key.described())));
    };
    object.insert(key, value);
    Ok(())
}
