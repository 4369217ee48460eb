//! The saved position of a source that has one partition, and a version in its position.

use es_pipe_core::{Error, ErrorKind, Result, SourceContext};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Refuses one whose version is past `newest`.
pub(crate) fn position<T: DeserializeOwned>(
    context: &SourceContext,
    newest: u32,
) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    if context.position("")?.is_some_and(|saved: Versioned| saved.version > newest) {
        let message = "the job was saved by a newer es-pipe; upgrade to continue it";
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    context.position("")
}
