//! The records on their way to a Parquet file, as lines in a hidden file beside it. All of it blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use es_pipe_core::{MetadataField, Outcome, Record};
use parquet::basic::Compression;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::columns::Columns;
use super::kind::Schema;
use super::{groups, read_back};
use crate::file::paths::{self, if_found};
use crate::file::staging::Staging;
use crate::file::tally::Committed;

/// The footer names the spool that the file was made from, so that a finished job knows its own.
const MADE_FROM: &str = "es_pipe.made_from";

pub(super) struct Spool {
    target: PathBuf,
    lines: Staging,
    schema: Schema,
    metadata: Option<Vec<MetadataField>>,
    /// What the target holds, if the job had finished before this run.
    finished: Option<Committed>,
}

impl Spool {
    pub(super) fn new(
        path: &Path,
        metadata: Option<Vec<MetadataField>>,
        resumable: bool,
    ) -> io::Result<Self> {
        let target = paths::resolve(path)?;
        let lines = Staging::spool_for(target.clone(), resumable);
        Ok(Self { target, lines, schema: Schema::default(), metadata, finished: None })
    }

    /// `false` if neither the spool nor the target holds what was saved.
    pub(super) fn go_back_to(&mut self, saved: Option<Committed>) -> io::Result<bool> {
        self.schema = Schema::default();
        self.finished = None;
        let Some(saved) = saved.filter(|saved| saved.length > 0) else {
            return self.lines.start().map(|()| true);
        };
        if self.lines.resume_draft(&saved)? {
            return self.find_schema().map(|()| true);
        }
        let Some(file) = if_found(File::open(&self.target))? else { return Ok(false) };
        let Ok(footer) = ParquetMetaDataReader::new().parse_and_finish(&file) else {
            return Ok(false);
        };
        let ours = made_from(&saved)?;
        let is_ours =
            footer.file_metadata().key_value_metadata().is_some_and(|it| it.contains(&ours));
        if is_ours {
            self.lines.discard();
            self.finished = Some(saved);
        }
        Ok(is_ours)
    }

    fn find_schema(&mut self) -> io::Result<()> {
        read_all(&self.lines, |lines| {
            lines.split(b'\n').try_for_each(|line| {
                let record = Record::from_document(line?).map_err(|_| changed())?;
                self.schema.add(record.root()).map_err(io::Error::other)
            })
        })
    }

    /// Takes a finished job's rows back, once there is one to add.
    fn reopen(&mut self) -> io::Result<()> {
        let written = File::open(&self.target)?;
        self.lines.start()?;
        self.lines.append(|out| read_back::lines(written, out))?;
        self.find_schema()?;
        self.finished = None;
        Ok(())
    }

    pub(super) fn append(&mut self, records: &[Record]) -> io::Result<Vec<Outcome>> {
        if self.finished.is_some() {
            self.reopen()?;
        }
        let mut lines = Vec::with_capacity(records.iter().map(|it| it.json().len() + 1).sum());
        let mut outcomes = Vec::with_capacity(records.len());
        for record in records {
            let start = lines.len();
            match &self.metadata {
                Some(fields) => record.write_line_with(fields, &mut lines),
                None => record.write_line(&mut lines),
            }
            let added = match &lines[start..] {
                line if line == record.json() => self.schema.add(record.root()),
                line => Record::from_document(line.to_vec())
                    .map_err(|rejection| rejection.reason().into())
                    .and_then(|line| self.schema.add(line.root())),
            };
            match added {
                Ok(()) => lines.push(b'\n'),
                Err(_) => lines.truncate(start),
            }
            outcomes.push(added.map_or_else(Outcome::Rejected, |()| Outcome::Stored));
        }
        self.lines.append(|out| out.write_all(&lines)).map(|()| outcomes)
    }

    pub(super) fn commit(&mut self) -> io::Result<Committed> {
        self.finished.clone().map_or_else(|| self.lines.commit(), Ok)
    }

    /// Drops the spool if it holds no record while the target holds something, and says if it did.
    pub(super) fn spare_target(&mut self) -> bool {
        let spares = self.lines.length() == 0 && self.lines.would_replace_something();
        if spares {
            self.lines.discard();
        }
        spares
    }

    /// Whether finishing would replace records with none.
    pub(super) fn would_empty_target(&mut self) -> io::Result<bool> {
        if self.lines.length() > 0 || self.lines.draft().is_none() || self.finished.is_some() {
            return Ok(false);
        }
        let mut empty = Vec::new();
        self.write(&Columns::new(&self.schema.root)?, &mut empty)?;
        Ok(self.lines.would_replace_more_than(&empty))
    }

    /// Replaces the target. Gives each field that it holds as JSON text, with the reason.
    pub(super) fn finish(&mut self) -> io::Result<Vec<String>> {
        if self.lines.draft().is_none() || self.finished.is_some() {
            return Ok(Vec::new());
        }
        let columns = Columns::new(&self.schema.root)?;
        let mut whole = Staging::new(self.target.clone(), false);
        whole.start()?;
        whole.append(|out| self.write(&columns, out))?;
        whole.publish()?;
        self.lines.discard();
        Ok(columns.conflicts)
    }

    fn write(&self, columns: &Columns, out: &mut dyn Write) -> io::Result<()> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            // An index of pages would be held until the end, and so grow with the file.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(Some(vec![made_from(&self.lines.commit()?)?]));
        // The library wants a writer that may change threads, so `out` takes each group from this.
        let mut file = SerializedFileWriter::new(
            Vec::new(),
            columns.schema.clone(),
            properties.build().into(),
        )?;
        read_all(&self.lines, |lines| groups::write(lines, &self.schema.root, &mut file, out))?;
        out.write_all(&file.into_inner()?)
    }
}

fn made_from(spool: &Committed) -> io::Result<KeyValue> {
    Ok(KeyValue::new(MADE_FROM.into(), serde_json::to_string(spool)?))
}

/// Has `read` go through the lines. That leaves the file at its end, where it is appended to.
fn read_all(
    lines: &Staging,
    read: impl FnOnce(&mut dyn BufRead) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = lines.draft().ok_or_else(changed)?;
    file.rewind()?;
    let mut reader = BufReader::with_capacity(256 << 10, file.take(lines.length()));
    read(&mut reader)?;
    if reader.get_ref().limit() == 0 { Ok(()) } else { Err(changed()) }
}

pub(super) fn changed() -> io::Error {
    io::Error::other("the hidden file of its rows was changed during the run")
}
