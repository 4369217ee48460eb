//! Compiling a program, and running it within its limits.

use std::sync::LazyLock;

use jaq_core::compile::Undefined;
use jaq_core::data::{HasLut, JustLut};
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::{self, Fun};
use jaq_core::{Compiler, Ctx, Cv, DataT, Filter, Lut, ValXs, Vars};
use jaq_json::Val;

use super::limits::Budget;
use super::reads;
use super::value::{Value, wrap_error};
use crate::{Error, Result};

/// jaq's `range` yields without taking a step, so it is wrapped in a definition that takes one.
const RANGE: &str = "def range($from; $to; $by): native_range($from; $to; $by) as $n | $n;";

const AS_IN_JQ: &str = include_str!("as_in_jq.jq");
/// jaq's `del` removes one path after another, which is faster, but miscounts within an array.
const DEL_AS_IN_JQ: &str = "def del(paths): delpaths([path(paths)]);";

/// The filters that jaq has only for its own value, with how many arguments each takes.
const JSON_FILTERS: [(&str, usize); 7] = [
    ("fromjson", 0),
    ("tojson", 0),
    ("length", 0),
    ("contains", 1),
    ("has", 1),
    ("indices", 1),
    ("bsearch", 1),
];

pub(super) struct Program(Filter<Budgeted>);

struct Budgeted;

impl DataT for Budgeted {
    type V<'a> = Value;
    type Data<'a> = Running<'a>;
}

#[derive(Clone)]
struct Running<'a> {
    table: &'a Lut<Budgeted>,
    budget: &'a Budget,
}

/// jaq asks for its table at each term that it runs.
impl<'a> HasLut<'a, Budgeted> for Running<'a> {
    #[inline]
    fn lut(&self) -> &'a Lut<Budgeted> {
        self.budget.step();
        self.table
    }
}

impl Program {
    pub(super) fn compile(text: &str) -> Result<Self> {
        let refuse = |flaw: Option<String>| {
            Error::usage(format!("the jq program is not valid: {}", flaw.unwrap_or_default()))
        };
        let ours = |text| load::parse(text, |parser| parser.defs()).unwrap_or_default();
        let del = if reads::deletes_only_members(text) { "" } else { DEL_AS_IN_JQ };
        let standard = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let definitions = ours(RANGE).into_iter().chain(standard).chain(ours(AS_IN_JQ));
        let arena = Arena::default();
        let modules = Loader::new(definitions.chain(ours(del)))
            .load(&arena, File { code: text, path: () })
            .map_err(|errors| refuse(errors.first().and_then(|(_, error)| describe(error))))?;

        let core = jaq_core::funs().map(|(name, arguments, filter)| {
            (if name == "range" { "native_range" } else { name }, arguments, filter)
        });
        let compiler =
            Compiler::default().with_funs(core.chain(jaq_std::funs()).chain(json_filters()));
        compiler.compile(modules).map(Self).map_err(|errors| {
            let first = errors.iter().flat_map(|(_, undefined)| undefined).next();
            refuse(first.map(|(name, kind)| match kind {
                Undefined::Filter(0) if !name.starts_with('@') => format!(
                    "there is no such filter as {name}; a field is written .{name}, and text \"{name}\""
                ),
                _ => format!("there is no such {} as {name}", kind.as_str()),
            }))
        })
    }

    /// The results for `input`, or the message of an error.
    pub(super) fn run<'a>(
        &'a self,
        input: Val,
        budget: &'a Budget,
    ) -> impl Iterator<Item = Result<Val, String>> {
        let context = Ctx::<Budgeted>::new(Running { table: &self.0.lut, budget }, Vars::new([]));
        self.0.id.run((context, Value::new(input))).map(|result| match result {
            Ok(value) => Ok(value.0),
            Err(exception) => Err(match exception.get_err().map(|error| error.into_val().0) {
                Ok(Val::TStr(message)) => String::from_utf8_lossy(&message).into_owned(),
                Ok(other) => other.to_string(),
                Err(_) => "it halted".into(),
            }),
        })
    }
}

fn describe(error: &load::Error<&str>) -> Option<String> {
    let (expected, rest) = match error {
        load::Error::Io(_) => return Some("it cannot import or include".into()),
        load::Error::Lex(errors) => errors.first().map(|(what, rest)| (what.as_str(), *rest))?,
        load::Error::Parse(errors) => errors.first().map(|(what, rest)| (what.as_str(), *rest))?,
    };
    Some(match rest {
        "" => format!("expected {expected} at its end"),
        _ if rest.starts_with('\'') => "text goes in double quotes, not single ones".into(),
        _ => format!("expected {expected} at {:?}", rest.chars().take(30).collect::<String>()),
    })
}

fn json_filters() -> impl Iterator<Item = Fun<Budgeted>> {
    let calls: [jaq_core::RunPtr<Budgeted>; JSON_FILTERS.len()] =
        [call::<0>, call::<1>, call::<2>, call::<3>, call::<4>, call::<5>, call::<6>];
    let filter =
        |((name, arguments), call)| native::run::<Budgeted>((name, native::v(arguments), call));
    JSON_FILTERS.into_iter().zip(calls).map(filter)
}

/// Runs filter `N` of [`JSON_FILTERS`] on the value inside ours, as a program of its own.
fn call<'a, const N: usize>((mut context, input): Cv<'a, Budgeted>) -> ValXs<'a, Value> {
    type Plain = Option<Filter<JustLut<Val>>>;
    static COMPILED: LazyLock<[Plain; JSON_FILTERS.len()]> = LazyLock::new(|| {
        JSON_FILTERS.map(|(name, arguments)| {
            let text = name.to_owned() + &"($x)".repeat(arguments);
            let arena = Arena::default();
            let modules = Loader::new([]).load(&arena, File { code: &*text, path: () }).ok()?;
            let compiler = Compiler::default().with_funs(jaq_json::funs());
            compiler.with_global_vars(["$x"]).compile(modules).ok()
        })
    });
    let Some(filter) = &COMPILED[N] else {
        return native::bome(Err(jaq_core::Error::str("a standard filter is missing")));
    };
    let argument = if JSON_FILTERS[N].1 == 0 { Val::Null } else { context.pop_var().0 };
    let context = Ctx::<JustLut<Val>>::new(&filter.lut, Vars::new([argument]));
    Box::new(filter.id.run((context, input.0)).map(|result| {
        let error = |exception: jaq_core::Exn<'_, Val>| match exception.get_err() {
            Ok(error) => wrap_error(error).into(),
            Err(_) => jaq_core::Exn::halt(0),
        };
        result.map(Value::new).map_err(error)
    }))
}
