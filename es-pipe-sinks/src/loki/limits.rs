//! The limits that Loki puts on one entry and one stream.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HOUR, Labels, SECOND};

/// What a Loki accepts. A limit that is not given here is the one that Loki publishes, or else a
/// stock Loki 3's.
///
/// A document past these is rejected before it is sent. Lower limits on lines and metadata need
/// not be known, since Loki's replies tell them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LokiLimits {
    pub(super) line_bytes: Option<usize>,
    labels: Option<usize>,
    pub(super) window: Option<i64>,
}

/// The limits that a run applies. A checkpoint may hold them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Limits {
    pub(super) entry: EntryLimits,
    pub(super) labels: usize,
    /// In nanoseconds.
    pub(super) window: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct EntryLimits {
    pub(super) line_bytes: usize,
    pub(super) metadata_bytes: usize,
    pub(super) metadata_pairs: usize,
}

const NAME_BYTES: usize = 1024;
const VALUE_BYTES: usize = 2048;
/// How far in the future an entry may lie.
pub(super) const GRACE: i64 = 600 * SECOND;

impl LokiLimits {
    /// Loki's `max_line_size`.
    #[must_use]
    pub fn with_line_bytes(mut self, bytes: usize) -> Self {
        self.line_bytes = Some(bytes);
        self
    }

    /// Loki's `max_label_names_per_series`.
    #[must_use]
    pub fn with_labels(mut self, labels: usize) -> Self {
        self.labels = Some(labels);
        self
    }

    /// How far an entry may lie behind its stream's newest: half of Loki's `max_chunk_age`. It is
    /// rounded down to whole seconds, and is at least one.
    #[must_use]
    pub fn with_window(mut self, window: Duration) -> Self {
        self.window = Some(window.as_secs().clamp(1, 1 << 30).cast_signed() * SECOND);
        self
    }

    /// These limits where they are given, and `others` elsewhere.
    pub(super) fn or(&self, others: Limits) -> Limits {
        let line_bytes = self.line_bytes.unwrap_or(others.entry.line_bytes);
        Limits {
            entry: EntryLimits { line_bytes, ..others.entry },
            labels: self.labels.unwrap_or(others.labels),
            window: self.window.unwrap_or(others.window),
        }
    }
}

impl Limits {
    pub(super) const STOCK: Self = Self {
        entry: EntryLimits { line_bytes: 256 << 10, metadata_bytes: 64 << 10, metadata_pairs: 128 },
        labels: 15,
        window: HOUR,
    };

    /// Why Loki would refuse a stream that has these labels and `extra` more, if it would.
    pub(super) fn violation(&self, labels: &Labels, extra: usize) -> Option<String> {
        let count = labels.iter().filter(|&(name, _)| name != "service_name").count() + extra;
        if labels.is_empty() {
            return Some("it has no label, and Loki needs one".into());
        }
        if count > self.labels {
            let limit = self.labels;
            return Some(format!(
                "its stream has {count} labels, over Loki's limit of {limit}; make some of them metadata"
            ));
        }
        let (name, _) = labels
            .iter()
            .find(|(name, value)| name.len() > NAME_BYTES || value.len() > VALUE_BYTES)?;
        Some(format!("its label {name:.40} is longer than Loki takes; make it metadata instead"))
    }
}

impl EntryLimits {
    /// Why Loki would refuse an entry with a line of this length and this metadata, if it would.
    #[inline]
    pub(super) fn violation(&self, line: usize, metadata: &Labels) -> Option<String> {
        let bytes: usize = metadata.iter().map(|(name, value)| name.len() + value.len()).sum();
        if line > self.line_bytes {
            let limit = self.line_bytes;
            let advice = "raise max_line_size, or have long lines truncated";
            Some(format!("its line is {line} bytes long, over Loki's limit of {limit}; {advice}"))
        } else if bytes > self.metadata_bytes || metadata.iter().len() > self.metadata_pairs {
            let bytes = self.metadata_bytes;
            let pairs = self.metadata_pairs;
            Some(format!("its metadata is over Loki's limit of {bytes} bytes in {pairs} pairs"))
        } else {
            None
        }
    }

    pub(super) fn lower_to(&mut self, other: Self) {
        self.line_bytes = self.line_bytes.min(other.line_bytes);
        self.metadata_bytes = self.metadata_bytes.min(other.metadata_bytes);
        self.metadata_pairs = self.metadata_pairs.min(other.metadata_pairs);
    }
}
