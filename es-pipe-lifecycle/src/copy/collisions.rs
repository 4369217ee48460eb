//! Tells a sink what it needs to know of its input to keep the ids of several indices apart.

use es_pipe_sinks::BulkSink;

use crate::definitions::Origin;

/// `sink`, for the documents of `origin`.
pub fn keeping_ids_apart(sink: BulkSink, origin: &Origin) -> BulkSink {
    match origin {
        Origin::Indices { cluster, expression } => sink.reading_indices(cluster, expression),
        // One index has nothing to collide with, so its ids need not be remembered.
        Origin::Stored(stored) if stored.picked().len() == 1 => sink.with_merge(true),
        Origin::Stored(stored) => sink.reading_again(stored.source()),
    }
}
