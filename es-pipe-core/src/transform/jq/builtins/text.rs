//! Filters on strings, and to and from them.

use super::Builtin;
use crate::transform::jq::json::{self, Spelling};
use crate::transform::jq::limits::{ELEMENTS, Limit};
use crate::transform::jq::number::Number;
use crate::transform::jq::operators::{add, split};
use crate::transform::jq::value::{Outcome, Value, error};

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    Some(Builtin::Plain(match (name, arguments) {
        ("tostring", 0) => |value, _| Ok(value.into_text().into()),
        ("tojson", 0) => |value, _| Ok(json::to_text(&value).into()),
        ("fromjson", 0) => |value, _| from_json(&value),
        ("tonumber", 0) => |value, _| match &value {
            Value::Number(_) => Ok(value),
            _ => {
                let number = value.as_str().and_then(Number::parse);
                number.map(Value::Number).ok_or_else(|| value.error("cannot be parsed as a number"))
            }
        },
        ("toboolean", 0) => |value, _| match &value {
            Value::Bool(_) => Ok(value),
            _ => {
                let truth = value.as_str().and_then(|text| text.parse().ok());
                truth.map(Value::Bool).ok_or_else(|| value.error("cannot be parsed as a boolean"))
            }
        },
        ("utf8bytelength", 0) => |value, _| {
            Ok(value
                .as_str()
                .ok_or_else(|| value.error("only strings have UTF-8 byte length"))?
                .len()
                .into())
        },
        ("explode", 0) => |value, _| {
            let text = string(&value, EXPLODE)?;
            Limit::Size.check(text.chars().count() > ELEMENTS);
            Ok(text.chars().map(|letter| (letter as usize).into()).collect())
        },
        ("implode", 0) => |value, _| implode(&value),
        ("ascii_downcase", 0) => {
            |value, _| Ok(string(&value, EXPLODE)?.to_ascii_lowercase().into())
        }
        ("ascii_upcase", 0) => |value, _| Ok(string(&value, EXPLODE)?.to_ascii_uppercase().into()),
        ("trim", 0) => |value, _| Ok(string(&value, TRIM)?.trim().into()),
        ("ltrim", 0) => |value, _| Ok(string(&value, TRIM)?.trim_start().into()),
        ("rtrim", 0) => |value, _| Ok(string(&value, TRIM)?.trim_end().into()),
        ("startswith", 1) => |value, [start, ..]| {
            Ok(string(&value, STARTS)?.starts_with(string(start, STARTS)?).into())
        },
        ("endswith", 1) => {
            |value, [end, ..]| Ok(string(&value, ENDS)?.ends_with(string(end, ENDS)?).into())
        }
        ("ltrimstr", 1) => |value, [start, ..]| {
            Ok(string(&value, STARTS)?
                .strip_prefix(string(start, STARTS)?)
                .map(Value::from)
                .unwrap_or(value))
        },
        ("rtrimstr", 1) => |value, [end, ..]| {
            Ok(string(&value, ENDS)?
                .strip_suffix(string(end, ENDS)?)
                .map(Value::from)
                .unwrap_or(value))
        },
        ("split", 1) => {
            |value, [separator, ..]| Ok(split(string(&value, SPLIT)?, string(separator, SPLIT)?))
        }
        ("join", 1) => |value, [separator, ..]| join(&value, separator),
        _ => return None,
    }))
}

const EXPLODE: &str = "explode input must be a string";
const TRIM: &str = "trim input must be a string";
const STARTS: &str = "startswith() requires string inputs";
const ENDS: &str = "endswith() requires string inputs";
const SPLIT: &str = "split input and separator must be strings";

/// The content of a string, or else an error with `message`.
pub(super) fn string<'a>(value: &'a Value, message: &str) -> Outcome<&'a str> {
    value.as_str().ok_or_else(|| error(message))
}

fn from_json(value: &Value) -> Outcome {
    let text = value.as_str().ok_or_else(|| value.error("only strings can be parsed"))?;
    json::read(text.strip_prefix('\u{feff}').unwrap_or(text), Spelling::Jq).map_err(|flaw| {
        error(format!("{flaw} (while parsing '{}')", &text[..text.floor_char_boundary(1000)]))
    })
}

fn implode(value: &Value) -> Outcome {
    if value.as_array().is_none() {
        return Err(error("implode input must be an array"));
    }
    let letters = value.children()?.map(|code| match code.as_f64() {
        Some(code) if !code.is_nan() => {
            let letter = u32::try_from(code as i64).ok().and_then(char::from_u32);
            Ok(letter.unwrap_or(char::REPLACEMENT_CHARACTER))
        }
        _ => Err(code.error("can't be imploded, unicode codepoint needs to be numeric")),
    });
    letters.collect::<Outcome<String>>().map(Value::from)
}

fn join(parts: &Value, separator: &Value) -> Outcome {
    let mut joined = Value::from("");
    for (at, part) in parts.children()?.enumerate() {
        if at > 0 {
            joined = add(joined, separator.clone())?;
        }
        let is_spelled_out = matches!(part, Value::Bool(_) | Value::Number(_));
        joined =
            add(joined, if is_spelled_out { json::to_text(part).into() } else { part.clone() })?;
    }
    Ok(joined)
}
