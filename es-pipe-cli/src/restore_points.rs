//! How `es-pipe status` lists a backup's restore points.

use bytesize::ByteSize;
use es_pipe::{RestorePoint, Time};
use jiff::{RoundMode, TimestampRound, Unit};
use serde_json::{Value, json};

use crate::run::printable;
use crate::units::grouped;

pub(crate) fn to_json(points: &[RestorePoint]) -> Value {
    let point = |point: &RestorePoint| {
        json!({
            "name": point.name(),
            "finished": point.finished().to_string(),
            "documents": point.documents(),
            "added_bytes": point.added_bytes(),
        })
    };
    json!({ "version": 1, "points": Value::from_iter(points.iter().map(point)) })
}

pub(crate) fn to_table(points: &[RestorePoint]) -> String {
    let width = points.iter().map(|point| point.name().chars().count()).fold(4, usize::max);
    let row = |name: &str, finished: &str, documents: &str, added: &str| {
        let line = format!("{name:<width$}  {finished:<20} {documents:>13} {added:>11}");
        printable(line.trim_end()) + "\n"
    };
    let mut table = row("NAME", "FINISHED", "DOCUMENTS", "ADDED");
    for point in points {
        table += &row(
            point.name(),
            &time_that_picks(point.finished()),
            &point.documents().map(|count| grouped(count).to_string()).unwrap_or_default(),
            &point.added_bytes().map(|bytes| ByteSize(bytes).to_string()).unwrap_or_default(),
        );
    }
    table
}

/// Rounded up, so that the time as it is shown picks its point.
pub(crate) fn time_that_picks(finished: Time) -> String {
    let up = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
    let finished = finished.timestamp();
    finished.round(up).unwrap_or(finished).to_string()
}
