//! A document as Loki will hold it.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use es_pipe_core::{Error, Outcome, Record, Shard, Time};

use super::labeling::Labeling;
use super::labels::write_selector;
use super::limits::{GRACE, Limits};
use super::options::Options;
use super::timeline::Placement;
use super::{Labels, instant, now};

/// Loki does not shard a stream that already has this label.
pub(super) const SHARD_LABEL: (&str, &str) = ("__stream_shard__", "0");
/// The label that Loki adds to a stream that lacks it.
pub(super) const SERVICE: &str = "service_name";
/// What an entry adds to a push besides its text.
const OVERHEAD: usize = 50;

/// A stream's labels, as they are sent.
#[derive(Debug)]
pub(super) struct StreamName {
    pub(super) key: u64,
    /// The key of the stream that Loki may store it in. Loki adds a `service_name`, so labels with
    /// and without one can end up in the same stream.
    pub(super) key_in_loki: u64,
    pub(super) labels: Labels,
    pub(super) is_pinned: bool,
}

impl StreamName {
    pub(super) fn new(labels: Labels, is_pinned: bool) -> Self {
        let is_implied = labels.get(SERVICE).is_some_and(|name| may_imply_service(&labels, name));
        let key_in_loki = if is_implied { without_service(&labels).key(0) } else { labels.key(0) };
        Self { key: labels.key(0), key_in_loki, labels, is_pinned }
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.is_pinned.then_some(SHARD_LABEL).into_iter().chain(self.labels.iter())
    }

    pub(super) fn selector(&self) -> String {
        let mut selector = String::new();
        let _ = write_selector(&mut selector, self.pairs());
        selector
    }
}

/// Whether Loki might choose `service` as the `service_name` of a stream with the other labels.
pub(super) fn may_imply_service(labels: &Labels, service: &str) -> bool {
    service == "unknown_service"
        || labels.iter().any(|(name, value)| name != SERVICE && value == service)
}

fn without_service(labels: &Labels) -> Labels {
    labels.clone().with(SERVICE, "")
}

/// What the extractor and the limits make of a document.
pub(super) struct Line {
    /// The document's original time, in nanoseconds.
    pub(super) time: i64,
    /// Always UTF-8.
    pub(super) text: Bytes,
    pub(super) metadata: Labels,
    pub(super) is_whole_document: bool,
}

/// A line in its stream, attached to its record.
pub(super) struct Entry {
    pub(super) stream: Arc<StreamName>,
    pub(super) line: Line,
    pub(super) placement: Placement,
}

impl Entry {
    /// The time that Loki gets.
    pub(super) fn time(&self) -> i64 {
        self.placement.time
    }

    pub(super) fn bytes(&self) -> usize {
        let metadata = self.line.metadata.iter().map(|(name, value)| name.len() + value.len() + 8);
        OVERHEAD + self.line.text.len() + metadata.sum::<usize>()
    }
}

/// A document's labels and line. `Err` is the outcome of one that is not to be pushed.
pub(super) fn describe(
    record: &Record,
    options: &Options,
    labeling: &Labeling,
    limits: &Limits,
    shard: Shard,
) -> Result<(Labels, Line), Outcome> {
    let extractor = labeling.extractor(options);
    let mut labels = extractor.labels(record).ok_or(Outcome::Skipped)?;
    let (time, nanos) = usable_time(record, options).map_err(Outcome::Rejected)?;
    if options.import_labels {
        let date = time.offset().to_datetime(time.timestamp());
        let month = i32::from(date.year()) * 100 + i32::from(date.month());
        labeling.add(&mut labels, "imported", "yes");
        labeling.add(&mut labels, "import_month", month.to_string());
        if let Some(path) = record.followed_log().filter(|_| labeling.is_current()) {
            labeling.add(&mut labels, "import_file", path.to_owned());
        }
    }
    if !shard.is_whole() {
        labeling.add(&mut labels, "import_shard", shard.index().to_string());
    }

    let line = extractor.line(record);
    let mut is_whole_document = line.is_none();
    let mut text = match line {
        None => record.bytes().clone(),
        Some(Cow::Owned(line)) => line.into(),
        Some(Cow::Borrowed(line)) => Bytes::copy_from_slice(line.as_bytes()),
    };
    if let Some(limit) = options.truncate_at().filter(|&limit| text.len() > limit) {
        is_whole_document = false;
        text.truncate(std::str::from_utf8(&text).map_or(0, |line| line.floor_char_boundary(limit)));
    }
    let metadata = extractor.metadata(record);
    let violation = limits.entry.violation(text.len(), &metadata);
    match violation.or_else(|| limits.violation(&labels, options.pin_shard.into())) {
        Some(violation) => Err(Outcome::Rejected(violation)),
        None => Ok((labels, Line { time: nanos, text, metadata, is_whole_document })),
    }
}

/// The document's time, also in nanoseconds. `Err` is the reason to reject it.
fn usable_time(record: &Record, options: &Options) -> Result<(Time, i64), String> {
    let field = record.get(&options.time_field);
    let written = field.and_then(|field| field.as_time());
    let agrees = |written: &Time| {
        record
            .time()
            .is_none_or(|known| written.unix_nanos().abs_diff(known.unix_nanos()) < 1_000_000)
    };
    let usual = written.filter(agrees).or(record.time());
    let time = options.extractor.timestamp(record, usual).ok_or_else(|| match field {
        Some(field) => {
            format!("its {} is not a time: {:.60}", options.time_field, format!("{field:?}"))
        }
        None => format!("it has no {}", options.time_field),
    })?;
    match i64::try_from(time.unix_nanos()) {
        Ok(nanos @ 1..) if nanos <= now().saturating_add(GRACE) => Ok((time, nanos)),
        _ if time.unix_nanos() <= 0 => Err(format!("its time, {time}, is not after 1970 began")),
        _ => Err(format!(
            "its time, {time}, is too far in the future for Loki (it is now {:.0})",
            instant(now())
        )),
    }
}

pub(super) fn entries_of(records: &[Record]) -> es_pipe_core::Result<Vec<&Entry>> {
    let entries: Option<Vec<&Entry>> = records.iter().map(Record::attachment).collect();
    let is_one_stream = |entries: &Vec<&Entry>| {
        entries.iter().all(|entry| entry.stream.key == entries[0].stream.key)
    };
    entries
        .filter(is_one_stream)
        .ok_or_else(|| Error::usage("a write to Loki takes prepared records of one stream"))
}
