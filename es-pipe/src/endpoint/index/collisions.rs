//! Where a sink finds the ids that other runs of its job have sent.

use es_pipe_core::{RetryPolicy, Source};
use es_pipe_lifecycle::copy::keeping_ids_apart;
use es_pipe_lifecycle::definitions::Origin;
use es_pipe_sinks::BulkSink;

use super::origin_of;
use crate::endpoint::{FileInput, stored_indices};
use crate::input::Input;

/// `sink`, for the records of `input`.
pub(super) fn for_input(sink: BulkSink, input: &dyn Input, retry: &RetryPolicy) -> BulkSink {
    let stored = stored_indices(input).map(Origin::Stored);
    if let Some(origin) = stored.or_else(|| origin_of(input, retry)) {
        return keeping_ids_apart(sink, &origin);
    }
    match FileInput::of(input).map(FileInput::files) {
        Some(files) if files.info().is_resumable() && !input.is_endless() => {
            sink.reading_again(Box::new(files))
        }
        _ => sink,
    }
}
