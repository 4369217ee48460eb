//! The standard filters. Each file looks its own up by their name and their number of arguments.

mod collections;
mod control;
mod formats;
mod matching;
mod math;
mod strftime;
mod strptime;
mod text;
mod time;

use super::eval::{Emit, Flow, Machine};
use super::parse::Parsed;
use super::scope::{Item, Scope};
use super::syntax::{Kind, Results, Term};
use super::value::{Array, Outcome, Value};

/// The filters that are written in the language itself.
pub(super) const PRELUDE: &str = include_str!("prelude.jq");

/// jq has these, but a record's program has no other input, no process to end and no modules.
const LEFT_OUT: [&str; 11] = [
    "builtins",
    "get_jq_origin",
    "get_prog_origin",
    "get_search_list",
    "halt",
    "halt_error",
    "input",
    "input_filename",
    "input_line_number",
    "inputs",
    "modulemeta",
];

/// Has one result for its input and the values of its arguments, of which unused ones are `null`.
pub(super) type Plain = fn(Value, &[Value; 3]) -> Outcome;
/// Runs its arguments itself.
pub(super) type Control = fn(&Arguments<'_, '_>, Item, Emit<'_>) -> Flow;

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Plain(Plain),
    Control(Results, Control),
}

/// The term that calls a standard filter. A literal pattern or format is checked here, at the start.
pub(super) fn call(name: &str, arguments: Vec<Term>) -> Parsed {
    let lookups = [
        control::find,
        collections::find,
        text::find,
        formats::find,
        matching::find,
        math::find,
        time::find,
    ];
    let Some(builtin) = lookups.iter().find_map(|find| find(name, arguments.len())) else {
        return Err(match arguments.len() {
            _ if LEFT_OUT.contains(&name) => format!("jq's {name} is not supported"),
            0 if name.starts_with('@') => format!("there is no such format as {name}"),
            0 => format!(
                "there is no such filter as {name}; a field is written .{name}, and text \"{name}\""
            ),
            1 => format!("there is no such filter as {name} with one argument"),
            count => format!("there is no such filter as {name} with {count} arguments"),
        });
    };
    matching::check_literals(name, &arguments)?;
    time::check_literal(name, &arguments)?;
    Ok(Kind::Builtin { name: name.to_owned(), builtin, arguments }.into())
}

/// The arguments of one call, which its methods take by number.
pub(super) struct Arguments<'a, 'c> {
    pub(super) machine: &'c Machine<'a>,
    pub(super) terms: &'a [Term],
    pub(super) scope: &'c Scope<'a>,
}

impl Arguments<'_, '_> {
    fn run(&self, at: usize, input: Item, emit: Emit<'_>) -> Flow {
        self.machine.run(&self.terms[at], self.scope, input, emit)
    }

    fn first(&self, at: usize, input: Item) -> Outcome<Option<Item>> {
        self.machine.first(&self.terms[at], self.scope, input)
    }

    fn collect(&self, at: usize, input: Value) -> Outcome<Array> {
        self.machine.collect(&self.terms[at], self.scope, input.into())
    }

    /// Gives `then` each value with the input. An argument that was left out is `null`.
    fn with_values(
        &self,
        at: usize,
        input: Item,
        then: &mut dyn FnMut(Value, Item) -> Flow,
    ) -> Flow {
        match self.terms.get(at) {
            Some(term) => self.machine.with_values(term, self.scope, input, then),
            None => then(Value::Null, input),
        }
    }
}
