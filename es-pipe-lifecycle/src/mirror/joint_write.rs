//! Small writes to many targets, in one `_bulk` request.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Result, Sink};
use es_pipe_sinks::BulkSink;

/// A larger write is worth a request of its own.
const MOST_BYTES: usize = 256 << 10;

/// The outcomes of `records` in a [joint request](es_pipe_client::cluster::gather), or `None` if
/// they were not stored, and must go alone. `any_index` writes each record to its own index.
pub(super) async fn write(
    to: &Cluster,
    any_index: &BulkSink,
    target: &str,
    records: &[Record],
) -> Option<Result<Vec<Outcome>>> {
    if records.iter().map(|record| record.json().len()).sum::<usize>() > MOST_BYTES {
        return None;
    }
    let addressed = || {
        let mut records = records.to_vec();
        records.iter_mut().for_each(|record| record.set_index(Some(target.into())));
        records
    };
    let write_all = |writes: Vec<Vec<Record>>| async move {
        match any_index.write(&writes.concat()).await {
            Ok(outcomes) => {
                let mut outcomes = outcomes.into_iter();
                let own = |write: &Vec<_>| Some(Ok(outcomes.by_ref().take(write.len()).collect()));
                writes.iter().map(own).collect()
            }
            Err(error) if error.kind().stored_nothing() => Vec::new(),
            // Each tries again alone, and so learns whether the fault is its own.
            Err(error) => {
                let unknown = || Error::new(ErrorKind::OutcomeUnknown, format!("{error:#}"));
                writes.iter().map(|_| Some(Err(unknown()))).collect()
            }
        }
    };
    to.together(addressed, write_all).await
}
