//! Filters that steer others, or that work on paths.

use super::{Arguments, Builtin};
use crate::transform::jq::eval::{Emit, Flow};
use crate::transform::jq::operators::{Operator, add};
use crate::transform::jq::scope::Item;
use crate::transform::jq::syntax::Results::{AsArguments, AtMostOne, Many};
use crate::transform::jq::value::{Array, Object, Outcome, Stop, Value, error};
use crate::transform::jq::{json, limits, paths};

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    use Builtin::{Control, Plain};
    Some(match (name, arguments) {
        ("empty", 0) => Control(AtMostOne, |_, _, _| Ok(())),
        ("error", 0) => Plain(|message, _| Err(Stop::Error(message))),
        ("not", 0) => Plain(|value, _| Ok((!value.is_true()).into())),
        ("select", 1) => Control(AsArguments, |arguments, input, emit| {
            arguments.with_values(0, input, &mut |test, input| {
                if test.is_true() { emit(input) } else { Ok(()) }
            })
        }),
        ("map", 1) => Control(AtMostOne, map),
        ("recurse", 0) => Control(Many, |_, input, emit| recurse(input, emit)),
        ("range", 1..=3) => Control(Many, range),
        ("first", 1) => Control(AtMostOne, |arguments, input, emit| {
            arguments.first(0, input)?.map_or(Ok(()), emit)
        }),
        ("last", 1) => Control(AtMostOne, last),
        ("limit", 2) => Control(Many, limit),
        ("skip", 2) => Control(Many, skip),
        ("path", 1) => Control(AsArguments, |arguments, input, emit| {
            arguments.run(0, Item::root(input.value), &mut |end| {
                emit(input.trail.with(end.path()?.into()))
            })
        }),
        ("getpath", 1) => Control(AsArguments, |arguments, input, emit| {
            arguments.with_values(0, input, &mut |path, input| {
                let keys = paths::keys_of(&path)?;
                emit(input.descend(keys, paths::get_path(&input.value, keys)?))
            })
        }),
        ("setpath", 2) => Control(AsArguments, set_path),
        ("delpaths", 1) => Plain(|root, [doomed, ..]| {
            paths::delete_paths(
                root,
                doomed.as_array().ok_or_else(|| error("Paths must be specified as an array"))?,
            )
        }),
        ("del", 1) => Control(AtMostOne, |arguments, input, emit| {
            let mut doomed = Array::empty();
            arguments.machine.paths(
                &arguments.terms[0],
                arguments.scope,
                &input.value,
                &mut doomed,
            )?;
            emit(input.trail.with(paths::delete_paths(input.value, &doomed)?))
        }),
        ("env", 0) => Plain(|_, _| Ok(environment().into())),
        ("debug" | "stderr", 0) => Plain(|value, _| {
            tracing::info!("the jq program says {}", json::to_text(&value).as_str());
            Ok(value)
        }),
        _ => return None,
    })
}

fn map(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    let mut all = Array::empty();
    input.iterate(false, &mut |element| {
        arguments.run(0, element, &mut |result| {
            all.push(result.value);
            Ok(())
        })
    })?;
    emit(input.trail.with(all.into()))
}

fn recurse(input: Item, emit: Emit<'_>) -> Flow {
    emit(input.clone())?;
    input.iterate(true, &mut |child| recurse(child, emit))
}

fn set_path(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    arguments.with_values(1, input, &mut |new, input| {
        arguments.with_values(0, input, &mut |path, input| {
            emit(input.trail.with(paths::set_path(
                input.value,
                paths::keys_of(&path)?,
                new.clone(),
            )?))
        })
    })
}

fn range(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    arguments.with_values(0, input, &mut |first, input| {
        arguments.with_values(1, input, &mut |second, input| {
            arguments.with_values(2, input, &mut |step, input| {
                let (start, end, step) = match arguments.terms.len() {
                    1 => (0.0.into(), &first, 1.0.into()),
                    2 => (first.clone(), &second, 1.0.into()),
                    _ => (first.clone(), &second, step),
                };
                if arguments.terms.len() < 3 && start.as_f64().and(end.as_f64()).is_none() {
                    return Err(error("Range bounds must be numeric"));
                }
                let towards_end = Value::from(0.0).compare(&step);
                let mut next: Value = start;
                while towards_end.is_ne() && next.compare(end) == towards_end {
                    emit(input.trail.with(next.clone()))?;
                    next = add(next, step.clone())?;
                }
                Ok(())
            })
        })
    })
}

fn last(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    let trail = input.trail.clone();
    let mut last = None;
    arguments.run(0, input, &mut |item| {
        last = Some(item.value);
        Ok(())
    })?;
    last.map_or(Ok(()), |value| emit(trail.with(value)))
}

/// Whether the `count` of a `filter` is above zero.
fn is_positive(count: &Value, filter: &str) -> Outcome<bool> {
    let order = count.compare(&0.0.into());
    if order.is_lt() {
        Err(error(format!("{filter} doesn't support negative count")))
    } else {
        Ok(order.is_gt())
    }
}

/// Takes one from `count`, and gives what is left.
fn count_down(count: &mut Value) -> Outcome<f64> {
    *count = Operator::Subtract.apply(count.clone(), 1.0.into())?;
    Ok(count.as_f64().unwrap_or_default())
}

fn limit(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    arguments.with_values(0, input, &mut |mut count, input| {
        if !is_positive(&count, "limit")? {
            return Ok(());
        }
        let mut has_enough = false;
        let flow = arguments.run(1, input, &mut |item| {
            let left = count_down(&mut count)?;
            emit(item)?;
            has_enough = left <= 0.0;
            if has_enough { Err(Stop::Enough) } else { Ok(()) }
        });
        if has_enough { Ok(()) } else { flow }
    })
}

fn skip(arguments: &Arguments<'_, '_>, input: Item, emit: Emit<'_>) -> Flow {
    arguments.with_values(0, input, &mut |mut count, input| {
        is_positive(&count, "skip")?;
        arguments.run(1, input, &mut |item| {
            if count_down(&mut count)? < 0.0 { emit(item) } else { Ok(()) }
        })
    })
}

fn environment() -> Object {
    let mut variables = Object::with_capacity(0);
    for (name, value) in std::env::vars_os() {
        limits::step();
        variables.insert(
            name.to_string_lossy().as_ref().into(),
            value.to_string_lossy().as_ref().into(),
        );
    }
    variables
}
