//! The filters that take a regular expression.

use std::ops::Range;
use std::rc::Rc;

use super::{Arguments, Builtin};
use crate::transform::jq::eval::{Emit, Flow};
use crate::transform::jq::limits::{self, Limit};
use crate::transform::jq::operators::add;
use crate::transform::jq::parse::Parsed;
use crate::transform::jq::regex::{Flags, Flaw, Groups, Regex};
use crate::transform::jq::scope::Item;
use crate::transform::jq::syntax::Results::{AsArguments, Many};
use crate::transform::jq::syntax::{Kind, Term};
use crate::transform::jq::value::{Array, Object, Outcome, Value, error};

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    use Builtin::Control;
    Some(match (name, arguments) {
        ("test", 1 | 2) => Control(AsArguments, |arguments, input, emit| {
            search(arguments, input, emit, |search, emit| {
                emit(search.matches().next().is_some().into())
            })
        }),
        ("match", 1 | 2) => {
            Control(Many, |arguments, input, emit| search(arguments, input, emit, describe_matches))
        }
        ("capture", 1 | 2) => Control(Many, |arguments, input, emit| {
            search(arguments, input, emit, |search, emit| {
                search.matches().try_for_each(|groups| emit(search.named_groups(&groups)))
            })
        }),
        ("scan", 1 | 2) => {
            Control(Many, |arguments, input, emit| search_all(arguments, input, emit, scan))
        }
        ("splits", 1 | 2) => Control(Many, |arguments, input, emit| {
            search_all(arguments, input, emit, |search, emit| {
                search.gaps().iter().cloned().try_for_each(emit)
            })
        }),
        ("split", 2) => Control(AsArguments, |arguments, input, emit| {
            search_all(arguments, input, emit, |search, emit| emit(search.gaps().into()))
        }),
        ("sub", 2 | 3) => {
            Control(AsArguments, |arguments, input, emit| substitute(arguments, input, emit, false))
        }
        ("gsub", 2 | 3) => {
            Control(AsArguments, |arguments, input, emit| substitute(arguments, input, emit, true))
        }
        _ => return None,
    })
}

/// Refuses a literal pattern that no record could be matched with.
pub(super) fn check_literals(name: &str, arguments: &[Term]) -> Parsed<()> {
    let pattern = find(name, arguments.len()).and(arguments.first()).and_then(Term::as_literal);
    let flags =
        match arguments.get(if name.ends_with("sub") { 2 } else { 1 }).map(|flags| &flags.kind) {
            None | Some(Kind::Constant(Value::Null)) => "",
            Some(Kind::Constant(Value::String(flags))) => flags,
            Some(_) => return Ok(()),
        };
    match pattern.map(|pattern| Flags::parse(flags).and_then(|flags| Regex::cached(pattern, flags)))
    {
        Some(Err(Flaw::Invalid(flaw) | Flaw::Unsupported(flaw))) => Err(flaw),
        _ => Ok(()),
    }
}

struct Search<'t> {
    text: &'t str,
    regex: Rc<Regex>,
    is_global: bool,
}

type Report = fn(&Search<'_>, Emit<'_, Value>) -> Flow;

/// For the filters that take their flags from an argument, or from `[pattern, flags]`.
fn search(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>, report: Report) -> Flow {
    arguments.with_values(1, input, &mut |flags, input| {
        arguments.with_values(0, input, &mut |pattern, input| {
            let (pattern, flags) = match pattern.as_array() {
                _ if arguments.terms.len() == 2 || pattern.as_str().is_some() => (&pattern, &flags),
                Some([pattern, rest @ ..]) => (pattern, rest.first().unwrap_or(&flags)),
                _ => return Err(error(format!("{} not a string or array", pattern.type_name()))),
            };
            report(&Search::new(&input.value, pattern, flags)?, &mut |result| {
                emit(input.trail.with(result))
            })
        })
    })
}

/// For the filters that always look at every match.
fn search_all(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>, report: Report) -> Flow {
    arguments.with_values(0, input, &mut |pattern, input| {
        arguments.with_values(1, input, &mut |flags, input| {
            let search = Search::new(&input.value, &pattern, &add(flags, "g".into())?)?;
            report(&search, &mut |result| emit(input.trail.with(result)))
        })
    })
}

impl<'t> Search<'t> {
    fn new(text: &'t Value, pattern: &Value, flags: &Value) -> Outcome<Self> {
        let text =
            text.as_str().ok_or_else(|| text.error("cannot be matched, as it is not a string"))?;
        let pattern = pattern.as_str().ok_or_else(|| pattern.error("is not a string"))?;
        let flags = if flags.is_null() {
            ""
        } else {
            flags.as_str().ok_or_else(|| flags.error("is not a string"))?
        };
        limits::scan(text.len());
        match Flags::parse(flags).and_then(|flags| Regex::cached(pattern, flags)) {
            Ok(regex) => Ok(Self { text, regex, is_global: flags.contains('g') }),
            Err(Flaw::Invalid(flaw)) => Err(error(flaw)),
            Err(Flaw::Unsupported(flaw)) => Limit::Unsupported(flaw).end_the_program(),
        }
    }

    fn matches(&self) -> impl Iterator<Item = Groups> {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let groups = self.regex.find(self.text, from?)?;
            let Range { start, end } = groups.whole();
            from = match self.text[end..].chars().next() {
                _ if !self.is_global => None,
                _ if start < end => Some(end),
                next => next.map(|next| end + next.len_utf8()),
            };
            Some(groups)
        })
    }

    fn group(&self, groups: &Groups, number: usize) -> Value {
        groups.get(number).map_or(Value::Null, |range| self.text[range].into())
    }

    fn named_groups(&self, groups: &Groups) -> Value {
        let mut named = Object::with_capacity(0);
        for (number, name) in self.regex.groups() {
            if let Some(name) = name {
                named.insert(name.into(), self.group(groups, number));
            }
        }
        named.into()
    }

    /// The text before, between and after the matches.
    fn gaps(&self) -> Array {
        let mut gaps = Array::empty();
        let mut previous_end = 0;
        for groups in self.matches() {
            gaps.push(self.text[previous_end..groups.whole().start].into());
            previous_end = groups.whole().end;
        }
        gaps.push(self.text[previous_end..].into());
        gaps
    }
}

fn scan(search: &Search<'_>, emit: Emit<'_, Value>) -> Flow {
    search.matches().try_for_each(|groups| {
        let parts: Array =
            search.regex.groups().map(|(number, _)| search.group(&groups, number)).collect();
        emit(if parts.is_empty() { search.group(&groups, 0) } else { parts.into() })
    })
}

fn describe_matches(search: &Search<'_>, emit: Emit<'_, Value>) -> Flow {
    // Offsets count characters. Each is counted from the one before, which is near.
    let mut known = (0, 0);
    let mut offset_of = |byte: usize| {
        let between = search.text[byte.min(known.0)..byte.max(known.0)].chars().count();
        known = (byte, if byte < known.0 { known.1 - between } else { known.1 + between });
        Value::from(known.1)
    };
    for groups in search.matches() {
        let whole = groups.whole();
        let mut describe = |range: Range<usize>| {
            let offset = offset_of(range.start);
            let text = &search.text[range];
            Object::of([
                ("offset", offset),
                ("length", text.chars().count().into()),
                ("string", text.into()),
            ])
        };
        let captures = search.regex.groups().map(|(number, name)| {
            let mut capture = match groups.get(number) {
                Some(range) => describe(range),
                None => Object::of([
                    ("offset", (-1.0).into()),
                    ("length", 0.0.into()),
                    ("string", Value::Null),
                ]),
            };
            // jq gives the keys of an empty group in another order.
            if capture["length"] == 0.0.into() {
                capture.rearrange().swap_indices(1, 2);
            }
            capture.insert("name".into(), name.map_or(Value::Null, Value::from));
            capture.into()
        });
        let captures = captures.collect();
        let mut found = describe(whole);
        found.insert("captures".into(), captures);
        emit(found.into())?;
    }
    Ok(())
}

fn substitute(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>, is_global: bool) -> Flow {
    arguments.with_values(0, input, &mut |pattern, input| {
        arguments.with_values(2, input, &mut |flags, input| {
            let flags = if is_global { add(flags, "g".into())? } else { flags };
            let search = Search::new(&input.value, &pattern, &flags)?;
            // There is one result for each value of the replacement.
            let mut results: Vec<Value> = Vec::new();
            let mut previous_end = 0;
            for groups in search.matches() {
                let gap = Value::from(&search.text[previous_end..groups.whole().start]);
                let replacements = arguments.collect(1, search.named_groups(&groups))?;
                results.resize(results.len().max(replacements.len()), Value::Null);
                for (result, replacement) in results.iter_mut().zip(replacements.iter()) {
                    *result = add(std::mem::take(result), add(gap.clone(), replacement.clone())?)?;
                }
                previous_end = groups.whole().end;
            }
            if results.is_empty() {
                return emit(input);
            }
            let rest = Value::from(&search.text[previous_end..]);
            results
                .into_iter()
                .try_for_each(|result| emit(input.trail.with(add(result, rest.clone())?)))
        })
    })
}
