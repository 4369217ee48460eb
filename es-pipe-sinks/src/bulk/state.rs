//! The sink's saved state: a stored format, which docs/stored-formats.md describes.

use es_pipe_core::{Error, ErrorKind, Result, SinkContext};
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::written_to::WrittenTo;

pub(super) const VERSION: u64 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) version: u64,
    #[serde(rename = "seq_nos", default, skip_serializing_if = "Option::is_none")]
    pub(super) baseline: Option<Baseline>,
    #[serde(default, skip_serializing_if = "WrittenTo::is_empty")]
    pub(super) written_to: WrittenTo,
}

pub(super) fn read(context: &SinkContext) -> Result<State> {
    let state: State = context.saved_state()?.unwrap_or_default();
    if state.version > VERSION {
        let newer = "a newer es-pipe saved this job's output; upgrade to continue it";
        return Err(Error::new(ErrorKind::Checkpoint, newer));
    }
    Ok(state)
}
