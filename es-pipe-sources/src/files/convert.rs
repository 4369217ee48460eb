//! Makes batches of frames. Bundles are converted side by side, on blocking threads.

use std::path::Path;
use std::sync::{Arc, Once};

use bytes::Bytes;
use es_pipe_core::plumbing::{IdOrigin, push_string};
use es_pipe_core::{Batch, Error, Location, Record, Rejection, Remedy, Result};
use jiff::Timestamp;

use super::complaint::{NOT_UTF8, reject_bytes};
use super::dataset::PartitionColumns;
use super::document::{self, Document};
use super::format::Format;
use super::frame::{Frame, Kind};
use super::input::Input;
use super::options::Options;
use super::origin::{self, Ids};
use super::position::FilePosition;
use super::{exports, lines, stray_bytes};

pub(super) enum Piece {
    Frames {
        converter: Arc<Converter>,
        /// Each with its number in the file.
        frames: Vec<(u64, Frame)>,
        position: Option<FilePosition>,
        work: u64,
    },
    Unreadable(String, Error),
}

#[derive(Default)]
pub(super) struct Converted {
    pub(super) batches: Vec<Batch>,
    pub(super) unreadable: Vec<(String, Error)>,
}

/// What the records of one input have in common.
pub(super) struct Converter {
    pub(super) name: Arc<str>,
    pub(super) partition: String,
    pub(super) format: Format,
    pub(super) options: Arc<Options>,
    pub(super) partition_columns: PartitionColumns,
    /// The path of a log that is followed among others.
    pub(super) followed_log: Option<Arc<str>>,
    origin: Option<String>,
    ids: Option<Ids>,
    pub(super) id_origin: Option<Arc<IdOrigin>>,
    /// When the input was last written, as far as that is known.
    written: Timestamp,
    warned: Once,
}

/// `merge` gives one batch for all the pieces, where no position needs them apart.
pub(super) fn convert(pieces: Vec<Piece>, merge: bool) -> Converted {
    let mut converted = Converted::default();
    let mut batch = Batch::new();
    let mut total_work = 0;
    for piece in pieces {
        let (converter, frames, mut position, work) = match piece {
            Piece::Frames { converter, frames, position, work } => {
                (converter, frames, position, work)
            }
            Piece::Unreadable(name, reason) => {
                converted.unreadable.push((name, reason));
                continue;
            }
        };
        for (number, frame) in frames {
            if let Err(reason) = converter.add(frame, number, &mut batch) {
                converted.unreadable.push((converter.name.to_string(), reason));
                position = None;
            }
        }
        total_work += work;
        if !merge {
            let batch =
                std::mem::take(&mut batch).in_partition(&converter.partition).covering(work);
            converted.batches.extend(position.map(|position| batch.at(position.to_json())));
        }
    }
    if merge {
        converted.batches.push(batch.covering(total_work));
    }
    converted
}

impl Converter {
    pub(super) fn new(
        input: &Input,
        partition: String,
        format: Format,
        ids: Option<Ids>,
        working_folder: &Path,
        options: &Arc<Options>,
    ) -> Self {
        let modified = input.stamp().and_then(|stamp| i64::try_from(stamp.modified.0).ok());
        let written = modified.and_then(|second| Timestamp::from_second(second).ok());
        Self {
            name: Arc::clone(&input.name),
            partition,
            format,
            options: Arc::clone(options),
            partition_columns: PartitionColumns::default(),
            followed_log: None,
            origin: origin::origin(&input.address, working_folder),
            ids,
            id_origin: None,
            written: written.unwrap_or_else(Timestamp::now),
            warned: Once::new(),
        }
    }

    /// An error is why the whole input cannot be read.
    #[inline]
    pub(super) fn add(&self, frame: Frame, number: u64, batch: &mut Batch) -> Result<()> {
        let Frame { mut text, line, kind, .. } = frame;
        if matches!(kind, Kind::Json | Kind::LastLine | Kind::Line { .. }) {
            text = stray_bytes::mend(text, self.options.replaces_bad_bytes);
        }
        let parse = |text| parse(text, &self.options);
        let mut key = None;
        let item = match kind {
            // The first line of another kind of file is the place to say so.
            Kind::Json | Kind::LastLine if number == 0 && !text.starts_with(b"{") => parse(text)
                .map_err(|rejection| match rejection.remedies() {
                    [] => rejection.with_remedy(Remedy::Set("format")),
                    _ => rejection,
                }),
            Kind::Json | Kind::LastLine => parse(text),
            Kind::Line { .. } => lines::record(text, &self.options, self.written),
            Kind::Change => Record::from_change_line(text),
            Kind::Mongo => exports::from_mongo(text),
            Kind::Member(name) => parse(text).and_then(|record| with_key(record, key.insert(name))),
            Kind::Hit => exports::from_hit(text, &self.warned),
            Kind::Bulk(action) => {
                let changes = self.options.format == Some(Format::Bulk);
                exports::from_bulk(*action, text, changes, &self.warned)
            }
            Kind::Rejected(rejection) => Err(rejection),
            Kind::Document => {
                let name = &*self.name;
                let origin = self.origin.as_deref();
                let file = Document { name, format: self.format, origin, options: &self.options };
                for (number, text) in (0..).zip(document::convert(&text, &file)?) {
                    self.locate(parse(text.into()), 0, || format!("record:{number}"), batch);
                }
                return Ok(());
            }
        };
        let position = || match key {
            Some(key) => format!("key:{key}"),
            None if self.options.split.is_some() && self.format.is_json() => {
                format!("index:{number}")
            }
            None => format!("record:{number}"),
        };
        self.locate(self.partition_columns.add_to(item), line, position, batch);
        Ok(())
    }

    #[inline]
    fn locate(
        &self,
        mut item: Result<Record, Rejection>,
        line: u64,
        position: impl FnOnce() -> String,
        batch: &mut Batch,
    ) {
        if let Some(origin) = self.origin.as_ref().filter(|_| self.options.origin) {
            item = item.and_then(|record| with_origin(record, origin));
        }
        let location = Location::new(Arc::clone(&self.name), line);
        match item {
            Ok(mut record) => {
                if let Some(ids) = self.ids.as_ref().filter(|_| record.id().is_none()) {
                    record.set_generated_id(ids.at(&position()));
                    record.set_id_origin(self.id_origin.clone());
                }
                if let Some(path) = &self.followed_log {
                    record.set_followed_log(Arc::clone(path));
                }
                batch.push(record.at(location));
            }
            Err(rejection) => batch.reject(rejection.at(location)),
        }
    }
}

#[inline]
fn parse(text: Bytes, options: &Options) -> Result<Record, Rejection> {
    Record::parse(text.clone()).map_err(|rejection| {
        let is_text = std::str::from_utf8(&text).is_ok()
            && !text.starts_with(b"{\0")
            && !text.starts_with(b"\0");
        if is_text { rejection } else { reject_bytes(text, NOT_UTF8, options) }
    })
}

fn has_member(record: &Record, name: &str) -> bool {
    record.root().members().any(|(key, _)| key == name)
}

fn with_key(record: Record, key: &str) -> Result<Record, Rejection> {
    if has_member(&record, "id") {
        let reason = format!("it has an id field, where its key {key:?} must go");
        return Err(Rejection::of_record(record, reason));
    }
    let mut value = Vec::new();
    push_string(&mut value, key);
    append(record, "id", &value)
}

fn with_origin(record: Record, origin: &str) -> Result<Record, Rejection> {
    let is_request = record.action() == Some(es_pipe_core::Action::RawUpdate);
    if is_request || has_member(&record, "origin") {
        Ok(record)
    } else {
        append(record, "origin", origin.as_bytes())
    }
}

fn append(mut record: Record, key: &str, value: &[u8]) -> Result<Record, Rejection> {
    let open = record.json()[..record.json().len() - 1].trim_ascii_end();
    let comma = if open.len() > 1 { "," } else { "" };
    let text = [open, comma.as_bytes(), b"\"", key.as_bytes(), b"\":", value, b"}"].concat();
    match record.set_json(text) {
        Ok(()) => Ok(record),
        Err(error) => Err(Rejection::of_record(record, error.to_string())),
    }
}
