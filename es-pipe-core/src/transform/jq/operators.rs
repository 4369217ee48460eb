//! Arithmetic and comparison.

use super::limits::{self, Limit, TEXT_BYTES};
use super::value::{Object, Outcome, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    pub(super) fn apply(self, left: Value, right: Value) -> Outcome {
        Ok(Value::Bool(match self {
            Self::Add => return add(left, right),
            Self::Subtract => return subtract(left, right),
            Self::Multiply => return multiply(left, right),
            Self::Divide => return divide(left, right),
            Self::Remainder => return remainder(left, right),
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left.compare(&right).is_lt(),
            Self::LessOrEqual => left.compare(&right).is_le(),
            Self::Greater => left.compare(&right).is_gt(),
            Self::GreaterOrEqual => left.compare(&right).is_ge(),
        }))
    }
}

pub(super) fn add(left: Value, right: Value) -> Outcome {
    Ok(match (left, right) {
        (Value::Null, other) | (other, Value::Null) => other,
        (Value::Number(a), Value::Number(b)) => (a.as_f64() + b.as_f64()).into(),
        (Value::String(mut text), Value::String(more)) => {
            text.push_str(&more);
            text.into()
        }
        (Value::Array(mut elements), Value::Array(more)) => {
            more.iter().for_each(|element| elements.push(element.clone()));
            elements.into()
        }
        (Value::Object(mut members), Value::Object(more)) => {
            for (key, value) in more.iter() {
                limits::step();
                members.insert(key.clone(), value.clone());
            }
            members.into()
        }
        (left, right) => return Err(left.error_with(&right, "cannot be added")),
    })
}

fn subtract(left: Value, right: Value) -> Outcome {
    match (&left, &right) {
        (Value::Number(a), Value::Number(b)) => Ok((a.as_f64() - b.as_f64()).into()),
        (Value::Array(elements), Value::Array(unwanted)) => {
            let mut unwanted: Vec<_> = unwanted.iter().collect();
            unwanted.sort_by(|a, b| a.sort_order(b));
            let is_kept = |element: &&Value| {
                unwanted.binary_search_by(|other| other.compare(element)).is_err()
            };
            Ok(elements.iter().filter(is_kept).cloned().collect())
        }
        _ => Err(left.error_with(&right, "cannot be subtracted")),
    }
}

fn multiply(left: Value, right: Value) -> Outcome {
    Ok(match (left, right) {
        (Value::Number(a), Value::Number(b)) => (a.as_f64() * b.as_f64()).into(),
        (Value::String(text), Value::Number(times))
        | (Value::Number(times), Value::String(text)) => {
            let times = times.as_f64();
            if times < 0.0 || times.is_nan() {
                return Ok(Value::Null);
            }
            Limit::Size.check(text.len().saturating_mul(times as usize) > TEXT_BYTES);
            text.repeat(times as usize).into()
        }
        (Value::Object(members), Value::Object(more)) => merge_deeply(members, &more).into(),
        (left, right) => return Err(left.error_with(&right, "cannot be multiplied")),
    })
}

fn merge_deeply(mut members: Object, more: &Object) -> Object {
    for (key, new) in more.iter() {
        limits::step();
        let merged = match (members.get(key), new) {
            (Some(Value::Object(old)), Value::Object(new)) => merge_deeply(old.clone(), new).into(),
            _ => new.clone(),
        };
        members.insert(key.clone(), merged);
    }
    members
}

fn divide(left: Value, right: Value) -> Outcome {
    match (&left, &right) {
        (Value::Number(_), Value::Number(b)) if b.as_f64() == 0.0 => {
            Err(left.error_with(&right, "cannot be divided because the divisor is zero"))
        }
        (Value::Number(a), Value::Number(b)) => Ok((a.as_f64() / b.as_f64()).into()),
        (Value::String(text), Value::String(separator)) => Ok(split(text, separator)),
        _ => Err(left.error_with(&right, "cannot be divided")),
    }
}

pub(super) fn split(text: &str, separator: &str) -> Value {
    if text.is_empty() || separator.is_empty() {
        return text.chars().map(|letter| letter.to_string().into()).collect();
    }
    text.split(separator).map(Value::from).collect()
}

fn remainder(left: Value, right: Value) -> Outcome {
    let (Some(a), Some(b)) = (left.as_f64(), right.as_f64()) else {
        return Err(left.error_with(&right, "cannot be divided (remainder)"));
    };
    if a.is_nan() || b.is_nan() {
        return Ok(f64::NAN.into());
    }
    if b as i64 == 0 {
        return Err(
            left.error_with(&right, "cannot be divided (remainder) because the divisor is zero")
        );
    }
    Ok((a as i64).wrapping_rem(b as i64).into())
}
