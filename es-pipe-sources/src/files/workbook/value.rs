//! A cell's value as text, and what kind of value that is.

use std::borrow::Cow;

use calamine::{Data, DataRef, ExcelDateTime};

use crate::files::table::CellKind;

pub(super) type Value<'a> = (CellKind, Cow<'a, str>);

pub(super) const UNCALCULATED: Value<'static> = (CellKind::Failed, Cow::Borrowed("a formula"));

/// `None` for an empty cell.
pub(super) fn of(data: &Data) -> Option<Value<'_>> {
    Some(match data {
        Data::Empty => return None,
        Data::String(text) | Data::DurationIso(text) => return of_text(text),
        Data::Int(number) => (CellKind::Literal, number.to_string().into()),
        Data::Float(number) => of_number(*number),
        Data::Bool(truth) => (CellKind::Literal, truth.to_string().into()),
        Data::DateTime(time) => of_days(time),
        Data::DateTimeIso(text) => (CellKind::Date, text.into()),
        Data::Error(error) => (CellKind::Failed, error.to_string().into()),
    })
}

/// The same, with no copy of a string that many cells share.
pub(super) fn of_borrowed<'a>(data: &'a DataRef<'_>) -> Option<Value<'a>> {
    match data {
        DataRef::SharedString(text) => of_text(text),
        DataRef::String(text) => of_text(text),
        other => of(&other.clone().into()).map(|(kind, text)| (kind, text.into_owned().into())),
    }
}

fn of_text(text: &str) -> Option<Value<'_>> {
    (!text.is_empty()).then(|| (CellKind::Text, text.into()))
}

pub(super) fn of_number(number: f64) -> Value<'static> {
    if !number.is_finite() {
        (CellKind::Failed, number.to_string().into())
    } else if number.fract() == 0.0 && number.abs() < 1e18 {
        (CellKind::Literal, number.to_string().into())
    } else {
        (CellKind::Literal, serde_json::Value::from(number).to_string().into())
    }
}

/// A time of day or a duration, such as `09:30:00` or `-36:00:00.250`.
pub(super) fn of_millis(millis: f64) -> Value<'static> {
    let sign = if millis < 0.0 { "-" } else { "" };
    (CellKind::Text, format!("{sign}{}", clock(millis.abs().round() as u64)).into())
}

fn clock(millis: u64) -> String {
    let seconds = millis / 1000;
    let fraction = millis % 1000;
    let fraction = if fraction == 0 { String::new() } else { format!(".{fraction:03}") };
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Excel counts days, so a time of day is a count below one.
fn of_days(time: &ExcelDateTime) -> Value<'static> {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        return of_millis(days * 86_400_000.0);
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(milli) {
        0 => (CellKind::Date, date.into()),
        millis => (CellKind::Date, format!("{date}T{}", clock(millis)).into()),
    }
}
