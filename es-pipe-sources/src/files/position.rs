//! What a checkpoint holds for a file, which is a stored format, and finding that place again.
//!
//! A position counts frames and hashes them. Resuming reads the file from its start and compares,
//! which works for every format and compression, and notices any change to what was read.

use std::fs::Metadata;
use std::time::UNIX_EPOCH;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::frame::{Frame, Kind};

/// It rises when files are cut into other frames. A job stays with the version that it began with.
pub(super) const VERSION: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FilePosition {
    /// Version 1 has no such member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    frames: u64,
    hash: String,
    /// The hash without the last frame, if that was half a line. It is read again once it changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    before_torn_line: Option<String>,
    /// The file as it was when it was read to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) finished: Option<Stamp>,
}

impl FilePosition {
    /// From version 3 on it is an array of the members' values, which is half as long.
    pub(super) fn to_json(&self) -> Value {
        let Self { version, frames, hash, before_torn_line, finished } = self;
        if *version < Some(3) {
            return json!(self);
        }
        let finished = finished.map(|stamp| (stamp.length, stamp.modified));
        json!((version, frames, hash, before_torn_line, finished))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) length: u64,
    pub(super) modified: (u64, u32),
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let modified = modified.unwrap_or_default();
        Self { length: metadata.len(), modified: (modified.as_secs(), modified.subsec_nanos()) }
    }
}

/// The version of a job's positions.
pub(super) fn version_of(context: &es_pipe_core::SourceContext) -> Result<u32> {
    let Some(partition) = context.partitions().next() else { return Ok(VERSION) };
    let saved: Value = context.position(partition)?.unwrap_or_default();
    let version = saved.get("version").or(saved.get(0)).and_then(Value::as_u64);
    match u32::try_from(version.unwrap_or(1)) {
        Ok(version @ ..=VERSION) => Ok(version),
        _ => Err(Error::new(
            ErrorKind::Checkpoint,
            "the job was saved by a newer es-pipe; upgrade to continue it",
        )),
    }
}

/// Follows one file's frames.
#[derive(Default)]
pub(super) struct Tracker {
    saved: FilePosition,
    version: Option<u32>,
    frames: u64,
    hash: u64,
    before_torn_line: Option<u64>,
}

impl Tracker {
    pub(super) fn new(saved: FilePosition, version: u32) -> Self {
        Self { saved, version: (version > 1).then_some(version), ..Self::default() }
    }

    /// Whether the frame is past the saved position.
    #[inline]
    pub(super) fn is_new(&mut self, frame: &Frame) -> Result<bool> {
        let before = self.hash;
        self.hash = xxh3_64_with_seed(&frame.text, before);
        self.before_torn_line = None;
        match &frame.kind {
            Kind::Member(key) => self.hash = xxh3_64_with_seed(key.as_bytes(), self.hash),
            Kind::Bulk(action) => self.hash = xxh3_64_with_seed(action, self.hash),
            _ => self.before_torn_line = frame.may_grow().then_some(before),
        }
        self.frames += 1;
        if self.frames != self.saved.frames || hex(self.hash) == self.saved.hash {
            return Ok(self.frames > self.saved.frames);
        }
        if self.saved.before_torn_line == Some(hex(before)) { Ok(true) } else { Err(changed()) }
    }

    /// Fails if the file ended before the saved position.
    pub(super) fn check_end(&self) -> Result<()> {
        if self.frames < self.saved.frames { Err(changed()) } else { Ok(()) }
    }

    /// `None` until the saved position is reached.
    pub(super) fn position(&self, finished: Option<Stamp>) -> Option<FilePosition> {
        (self.frames >= self.saved.frames).then(|| FilePosition {
            version: self.version,
            frames: self.frames,
            hash: hex(self.hash),
            before_torn_line: self.before_torn_line.map(hex),
            finished,
        })
    }
}

fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

fn changed() -> Error {
    let message = "what the job already read of it has changed";
    Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
}
