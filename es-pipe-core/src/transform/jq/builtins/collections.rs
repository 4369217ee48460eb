//! Filters on arrays and objects.

use std::cmp::Ordering;

use super::{Arguments, Builtin};
use crate::transform::jq::eval::{Emit, Flow, insert};
use crate::transform::jq::operators::{Operator, add};
use crate::transform::jq::scope::Item;
use crate::transform::jq::syntax::Results::AtMostOne;
use crate::transform::jq::value::{Array, Object, Outcome, Text, Value, error};
use crate::transform::jq::{limits, paths};

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    use Builtin::{Control, Plain};
    Some(match (name, arguments) {
        ("type", 0) => Plain(|value, _| Ok(value.type_name().into())),
        ("length", 0) => Plain(|value, _| length(&value)),
        ("keys", 0) => Plain(|value, _| match &value {
            Value::Object(members) => {
                Ok(members.sorted_keys().into_iter().cloned().map(Value::from).collect())
            }
            _ => keys(&value).map(Value::from),
        }),
        ("keys_unsorted", 0) => Plain(|value, _| keys(&value).map(Value::from)),
        ("has", 1) => Plain(|value, [key, ..]| has(&value, key).map(Value::from)),
        ("contains", 1) => Plain(|whole, [part, ..]| match (&whole, part) {
            (Value::Bool(a), Value::Bool(b)) if a == b => Ok(true.into()),
            _ if whole.type_name() != part.type_name() || matches!(whole, Value::Bool(_)) => {
                Err(whole.error_with(part, "cannot have their containment checked"))
            }
            _ => Ok(contains(&whole, part).into()),
        }),
        ("indices", 1) => Plain(|whole, [part, ..]| indices(&whole, part)),
        ("add", 0) => Plain(|all, _| all.children()?.cloned().try_fold(Value::Null, add)),
        ("reverse", 0) => Plain(|value, _| {
            let length = length(&value)?.as_f64().unwrap_or_default();
            let positions = (0..length.ceil() as usize).map(|back| length - 1.0 - back as f64);
            positions.map(|at| paths::get(&value, &at.into())).collect()
        }),
        ("flatten", 0) => {
            Plain(|value, _| flatten(Array::empty(), &value, &(-1.0).into()).map(Value::from))
        }
        ("flatten", 1) => Plain(|value, [depth, ..]| match depth.compare(&0.0.into()) {
            Ordering::Less => Err(error("flatten depth must not be negative")),
            _ => flatten(Array::empty(), &value, depth).map(Value::from),
        }),
        ("to_entries", 0) => Plain(|value, _| to_entries(&value)),
        ("from_entries", 0) => Plain(|entries, _| from_entries(&entries)),
        ("bsearch", 1) => Plain(|sorted, [wanted, ..]| binary_search(&sorted, wanted)),
        ("sort", 0) => Plain(|value, _| sort(own_keys(&value)?)),
        ("unique", 0) => Plain(|value, _| unique(own_keys(&value)?)),
        ("min", 0) => Plain(|value, _| {
            least(own_keys(&value).map_err(|_| value.error_with(&value, NOT_ITERABLE))?)
        }),
        ("max", 0) => Plain(|value, _| {
            greatest(own_keys(&value).map_err(|_| value.error_with(&value, NOT_ITERABLE))?)
        }),
        ("sort_by", 1) => {
            Control(AtMostOne, |key, input, emit| by(key, input, emit, sort, NOT_SORTABLE))
        }
        ("group_by", 1) => {
            Control(AtMostOne, |key, input, emit| by(key, input, emit, group, NOT_SORTABLE))
        }
        ("unique_by", 1) => {
            Control(AtMostOne, |key, input, emit| by(key, input, emit, unique, NOT_SORTABLE))
        }
        ("min_by", 1) => {
            Control(AtMostOne, |key, input, emit| by(key, input, emit, least, NOT_ITERABLE))
        }
        ("max_by", 1) => {
            Control(AtMostOne, |key, input, emit| by(key, input, emit, greatest, NOT_ITERABLE))
        }
        _ => return None,
    })
}

const NOT_SORTABLE: &str = "cannot be sorted, as they are not both arrays";
const NOT_ITERABLE: &str = "cannot be iterated over";

fn length(value: &Value) -> Outcome {
    Ok(match value {
        Value::Null => 0.0.into(),
        Value::Number(number) => Value::Number(number.absolute()),
        Value::String(text) => text.chars().count().into(),
        Value::Array(elements) => elements.len().into(),
        Value::Object(members) => members.len().into(),
        _ => return Err(value.error("has no length")),
    })
}

fn keys(value: &Value) -> Outcome<Array> {
    match value {
        Value::Object(members) => Ok(members.keys().cloned().map(Value::from).collect()),
        Value::Array(elements) => Ok((0..elements.len()).map(Value::from).collect()),
        _ => Err(value.error("has no keys")),
    }
}

fn has(value: &Value, key: &Value) -> Outcome<bool> {
    match (value, key) {
        (Value::Null, _) => Ok(false),
        (Value::Object(members), Value::String(key)) => Ok(members.contains_key(key)),
        (Value::Array(elements), Value::Number(at)) => {
            Ok((0.0..elements.len() as f64).contains(&at.as_f64().trunc()))
        }
        _ => Err(error(format!(
            "Cannot check whether {} has a {} key",
            value.type_name(),
            key.type_name()
        ))),
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    limits::step();
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => {
            limits::scan(whole.len());
            whole.contains(part.as_str())
        }
        (Value::Array(whole), Value::Array(parts)) => {
            parts.iter().all(|part| whole.iter().any(|element| contains(element, part)))
        }
        (Value::Object(whole), Value::Object(parts)) => parts
            .iter()
            .all(|(key, part)| whole.get(key).is_some_and(|member| contains(member, part))),
        _ => whole == part,
    }
}

fn indices(whole: &Value, part: &Value) -> Outcome {
    match (whole, part) {
        (Value::String(whole), Value::String(part)) => {
            let starts = whole.char_indices().enumerate().filter(|(_, (offset, _))| {
                limits::scan(part.len());
                !part.is_empty() && whole[*offset..].starts_with(part.as_str())
            });
            Ok(starts.map(|(at, _)| at.into()).collect())
        }
        (Value::Array(_), _) if part.as_array().is_none() => {
            paths::get(whole, &Value::from_iter([part.clone()]))
        }
        _ => paths::get(whole, part),
    }
}

/// Adds the elements of `nested` to `flat`.
fn flatten(mut flat: Array, nested: &Value, depth: &Value) -> Outcome<Array> {
    for element in nested.children()? {
        if element.as_array().is_some() && depth.as_f64() != Some(0.0) {
            flat = flatten(flat, element, &Operator::Subtract.apply(depth.clone(), 1.0.into())?)?;
        } else {
            flat.push(element.clone());
        }
    }
    Ok(flat)
}

fn to_entries(container: &Value) -> Outcome {
    let names = ["key", "value"].map(Text::from);
    let entry = |(key, value): (&Value, &Value)| {
        let mut entry = Object::with_capacity(2);
        entry.insert(names[0].clone(), key.clone());
        entry.insert(names[1].clone(), value.clone());
        Value::from(entry)
    };
    Ok(keys(container)?.iter().zip(container.children()?).map(entry).collect())
}

fn from_entries(entries: &Value) -> Outcome {
    let mut object = Object::with_capacity(entries.as_array().map_or(0, <[_]>::len));
    for entry in entries.children()? {
        let Value::Object(entry) = entry else {
            paths::get(entry, &"key".into())?;
            return Err(error("Cannot use null (null) as object key"));
        };
        let mut keys = ["key", "Key", "name"].into_iter().filter_map(|name| entry.get(name));
        let key = keys
            .find(|key| key.is_true())
            .or_else(|| entry.get("Name"))
            .cloned()
            .unwrap_or_default();
        let value = entry.get("value").or_else(|| entry.get("Value")).cloned().unwrap_or_default();
        insert(&mut object, key, value)?;
    }
    Ok(object.into())
}

fn binary_search(sorted: &Value, wanted: &Value) -> Outcome {
    let elements = sorted.as_array().ok_or_else(|| sorted.error("cannot be searched from"))?;
    // The standard library's search may find another of several equal elements than jq does.
    let mut left = 0..elements.len();
    while !left.is_empty() {
        let middle = left.start.midpoint(left.end);
        match elements[middle].compare(wanted) {
            Ordering::Equal => return Ok(middle.into()),
            Ordering::Less => left.start = middle + 1,
            Ordering::Greater => left.end = middle,
        }
    }
    Ok((-1.0 - left.start as f64).into())
}

/// Each element after the key that it is ordered by.
type Keyed<'a> = Vec<(&'a Value, &'a Value)>;

fn own_keys(value: &Value) -> Outcome<Keyed<'_>> {
    let elements =
        value.as_array().ok_or_else(|| value.error("cannot be sorted, as it is not an array"))?;
    Ok(elements.iter().zip(elements).collect())
}

fn by(
    key: &Arguments<'_, '_>,
    input: Item,
    emit: Emit<'_>,
    arrange: fn(Keyed<'_>) -> Outcome,
    flaw: &str,
) -> Flow {
    let keys =
        input.value.children()?.map(|element| key.collect(0, element.clone()).map(Value::from));
    let keys: Array = keys.collect::<Outcome<_>>()?;
    let Some(elements) = input.value.as_array() else {
        return Err(input.value.error_with(&keys.into(), flaw));
    };
    emit(input.trail.with(arrange(keys.iter().zip(elements).collect())?))
}

fn sorted(mut keyed: Keyed<'_>) -> Keyed<'_> {
    keyed.sort_by(|a, b| a.0.sort_order(b.0));
    keyed
}

fn elements_of(keyed: &[(&Value, &Value)]) -> Value {
    keyed.iter().map(|&(_, element)| element.clone()).collect()
}

fn sort(keyed: Keyed<'_>) -> Outcome {
    Ok(elements_of(&sorted(keyed)))
}

fn group(keyed: Keyed<'_>) -> Outcome {
    Ok(sorted(keyed).chunk_by(|a, b| a.0 == b.0).map(elements_of).collect())
}

fn unique(keyed: Keyed<'_>) -> Outcome {
    Ok(sorted(keyed).chunk_by(|a, b| a.0 == b.0).map(|equal| equal[0].1.clone()).collect())
}

fn least(keyed: Keyed<'_>) -> Outcome {
    let found = keyed.into_iter().min_by(|a, b| a.0.sort_order(b.0));
    Ok(found.map(|(_, element)| element.clone()).unwrap_or_default())
}

fn greatest(keyed: Keyed<'_>) -> Outcome {
    let found = keyed.into_iter().max_by(|a, b| a.0.sort_order(b.0));
    Ok(found.map(|(_, element)| element.clone()).unwrap_or_default())
}
