//! How `es-pipe status` lists a snapshot repository.

use bytesize::ByteSize;
use es_pipe::sources::{IndexSummary, RepositoryStatus, SnapshotSummary};
use serde_json::{Value, json};

use crate::restore_points::time_that_picks;
use crate::run::printable;
use crate::units::grouped;

pub(crate) fn to_json(status: &RepositoryStatus) -> Value {
    let snapshot = |snapshot: &SnapshotSummary| {
        json!({
            "name": snapshot.name,
            "finished": snapshot.finished.to_string(),
            "state": snapshot.state,
            "indices": snapshot.indices,
        })
    };
    let index = |index: &IndexSummary| {
        json!({
            "name": index.name,
            "data_stream": index.data_stream,
            "shards": index.shards,
            "documents": index.documents,
            "bytes": index.bytes,
            "obstacle": index.obstacle,
        })
    };
    json!({
        "version": 1,
        "snapshots": Value::from_iter(status.snapshots.iter().map(snapshot)),
        "shown": status.shown,
        "indices": Value::from_iter(status.indices.iter().map(index)),
    })
}

pub(crate) fn to_table(status: &RepositoryStatus) -> String {
    let snapshots = status.snapshots.iter().map(|snapshot| &snapshot.name);
    let names = snapshots.chain(status.indices.iter().map(|index| &index.name));
    let width = names.map(|name| name.chars().count()).fold("SNAPSHOT".len(), usize::max);

    let mut lines =
        vec![format!("{:<width$}  {:<20}  {:<7}  INDICES", "SNAPSHOT", "FINISHED", "STATE")];
    for SnapshotSummary { name, finished, state, indices, .. } in &status.snapshots {
        let finished = time_that_picks(*finished);
        lines.push(format!("{name:<width$}  {finished:<20}  {state:<7}  {:>7}", indices.len()));
    }
    if let Some(shown) = &status.shown {
        lines.push(format!("\nIn {shown}:"));
        lines.push(format!("{:<width$}  SHARDS {:>13} {:>11}", "INDEX", "DOCUMENTS", "SIZE"));
    }
    for index in &status.indices {
        let IndexSummary { name, shards, .. } = index;
        let documents = grouped(index.documents).to_string();
        let size = ByteSize(index.bytes).to_string();
        let stream =
            index.data_stream.as_ref().map(|stream| format!("in the data stream {stream}"));
        let note = index.obstacle.clone().or(stream).unwrap_or_default();
        lines.push(format!("{name:<width$}  {shards:>6} {documents:>13} {size:>11}  {note}"));
    }
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}
