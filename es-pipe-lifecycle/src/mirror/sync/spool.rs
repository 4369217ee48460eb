//! A sink that keeps an input in temporary files, until it is known which records differ.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use es_pipe_core::{
    Action, Error, Location, Outcome, Record, Remedy, Resend, Result, Sink, SinkInfo, async_trait,
};
use es_pipe_sources::external_sort::{ExternalSort, Sorted, read_u64};

use super::entry::{Entry, read_text, write_text};
use super::{SORT_MEMORY, disk_error, on_disk};
use crate::lock;

/// Clones share the files.
#[derive(Clone)]
pub struct Spool {
    /// `None` once they are taken.
    files: Arc<Mutex<Option<Files>>>,
    keeps: Keeps,
    checker: Option<Arc<dyn Sink>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeps {
    Records,
    Hashes,
    Ids,
}

struct Files {
    entries: ExternalSort,
    /// Each record's line number, the name of its input, and its text.
    records: File,
    length: u64,
}

impl Spool {
    pub(super) fn new(keeps: Keeps) -> Result<Self> {
        let entries = ExternalSort::new(SORT_MEMORY).map_err(disk_error)?;
        let records = tempfile::tempfile().map_err(disk_error)?;
        let files = Files { entries, records, length: 0 };
        Ok(Self { files: Arc::new(Mutex::new(Some(files))), keeps, checker: None })
    }

    /// Rejects what `sink` would reject without asking its server, as a dry run does.
    #[must_use]
    pub fn checked_by(self, sink: Box<dyn Sink>) -> Self {
        Self { checker: Some(sink.into()), ..self }
    }

    /// The entries in their [order](Entry::order), and the records that they point to.
    pub(super) async fn finish(self) -> Result<(Sorted, Records)> {
        on_disk(move || {
            let Files { entries, records, .. } = lock(&self.files).take().ok_or_else(taken)?;
            let records = Records { file: BufReader::with_capacity(1 << 16, records), at: None };
            Ok((entries.finish()?, records))
        })
        .await
    }

    fn add(&self, records: &[Record]) -> io::Result<()> {
        let mut files = lock(&self.files);
        let files = files.as_mut().ok_or_else(taken)?;
        let mut bytes = Vec::new();
        for record in records {
            let mut entry = Entry::of(record, files.length + bytes.len() as u64);
            match self.keeps {
                Keeps::Records => {
                    let place = record.location();
                    bytes.extend(place.line().unwrap_or(0).to_le_bytes());
                    write_text(place.input().map(str::as_bytes), &mut bytes);
                    write_text(Some(record.json()), &mut bytes);
                }
                Keeps::Hashes => {}
                Keeps::Ids => entry.content = None,
            }
            entry.add_to(&mut files.entries, entry.order())?;
        }
        files.length += bytes.len() as u64;
        files.records.write_all(&bytes)
    }
}

fn taken() -> io::Error {
    io::Error::other("the reading has ended")
}

#[async_trait]
impl Sink for Spool {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("the comparison").with_resend(Resend::Safe).with_deletes(true)
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        if matches!(record.action(), Some(Action::Update | Action::Upsert | Action::RawUpdate)) {
            return Some(Outcome::rejected("it is an update, and a mirror takes whole documents"));
        }
        let outcome = self.checker.as_ref()?.prepare(record);
        outcome.filter(|outcome| matches!(outcome, Outcome::Rejected(_)))
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        if let Some(record) = records.iter().find(|record| record.id().is_none()) {
            return Err(has_no_id(record));
        }
        let spool = self.clone();
        let batch = records.to_vec();
        on_disk(move || spool.add(&batch)).await?;
        Ok(vec![Outcome::Skipped; records.len()])
    }
}

fn has_no_id(record: &Record) -> Error {
    let place = record.location();
    let name = place.input().map_or_else(|| "a record".into(), |_| place.to_string());
    Error::usage(format!(
        "{name} has no _id, by which a mirror knows each document; give the input a field or a \
         column of that name"
    ))
    .with_remedy(Remedy::SetTo("id_field", "PATH".into()))
    .with_remedy(Remedy::Set("id_hash"))
}

/// The records of a finished spool. Its methods block.
pub(super) struct Records {
    file: BufReader<File>,
    /// The offset that the next read would begin at.
    at: Option<u64>,
}

impl Records {
    /// The record that `entry` was made of. Ascending offsets are the quickest.
    pub(super) fn get(&mut self, entry: &Entry) -> io::Result<Record> {
        match self.at.take() {
            Some(at) => self.file.seek_relative(entry.offset.wrapping_sub(at).cast_signed())?,
            None => _ = self.file.seek(SeekFrom::Start(entry.offset))?,
        }
        let line = read_u64(&mut self.file)?;
        let input = read_text(&mut self.file)?;
        let json = read_text(&mut self.file)?.unwrap_or_default();
        let numbers = size_of::<u64>() + 2 * size_of::<u32>();
        let texts = input.as_ref().map_or(0, String::len) + json.len();
        self.at = Some(entry.offset + (numbers + texts) as u64);

        let damaged = |_| io::Error::other("the temporary file is damaged");
        let mut record = Record::from_document(json).map_err(damaged)?.with_id(&*entry.key.id);
        record.set_routing(entry.key.routing.clone());
        Ok(record.at(input.map(|input| Location::new(input, line)).unwrap_or_default()))
    }
}
