//! What a file sink writes to, and how that goes back to a save and is completed. All of it blocks.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use es_pipe_core::{Outcome, Record};
use serde::{Deserialize, Serialize};

use super::compression;
use super::growing_table::{GrowingTable, HeldTable};
use super::output::Encoder;
use super::paths::{self, if_found};
use super::staging::Staging;
use super::tally::Committed;

/// What a checkpoint holds.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedOutput {
    /// For a growing table, this is its spool.
    #[serde(flatten)]
    committed: Committed,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    columns: Vec<String>,
}

pub(super) struct Output {
    encoder: Encoder,
    destination: Destination,
}

enum Destination {
    File { staging: Staging, header: Vec<u8> },
    TableFile { table: GrowingTable, spool: Staging, target: PathBuf },
    Stream { stream: File, is_empty: bool },
    TableStream { stream: File, table: HeldTable },
}

impl Output {
    pub(super) fn new(path: &Path, encoder: Encoder, resumable: bool) -> io::Result<Self> {
        let mut header = Vec::new();
        encoder.write_header(&mut header)?;
        let destination = match (paths::is_stream(path), GrowingTable::of(&encoder.format)) {
            (true, None) => {
                let mut stream = paths::open_stream(path)?;
                stream.write_all(&header)?;
                Destination::Stream { stream, is_empty: true }
            }
            (true, Some(table)) => {
                let table = HeldTable::new(table)?;
                Destination::TableStream { stream: paths::open_stream(path)?, table }
            }
            (false, None) => {
                let staging = Staging::new(paths::resolve(path)?, resumable);
                Destination::File { staging, header }
            }
            (false, Some(table)) => {
                let target = paths::resolve(path)?;
                let spool = Staging::spool_for(target.clone(), resumable);
                Destination::TableFile { table, spool, target }
            }
        };
        Ok(Self { encoder, destination })
    }

    /// `false` if the file no longer holds what was saved.
    pub(super) fn go_back_to(&mut self, saved: Option<SavedOutput>) -> io::Result<bool> {
        match (&mut self.destination, saved.filter(|saved| saved.committed.length > 0)) {
            (Destination::File { staging, .. }, Some(saved)) => staging.resume(&saved.committed),
            (Destination::File { staging, header }, None) => {
                staging.start()?;
                staging.append(|out| out.write_all(header)).map(|()| true)
            }
            (Destination::TableFile { table, spool, .. }, None) => {
                table.set_columns(Vec::new());
                spool.start().map(|()| true)
            }
            (Destination::TableFile { table, spool, target }, Some(saved)) => {
                table.set_columns(saved.columns);
                if spool.resume_draft(&saved.committed)? {
                    return Ok(true);
                }
                // The job had finished, so its rows are in the table.
                let Some(written) = if_found(File::open(target))? else { return Ok(false) };
                let written = compression::unpack(self.encoder.compression, written)?;
                spool.start()?;
                let respooled = spool.append(|out| table.spool_again(written, out));
                let is_same = respooled.and_then(|()| Ok(spool.commit()? == saved.committed));
                if !matches!(is_same, Ok(true)) {
                    spool.discard();
                }
                is_same
            }
            _ => Ok(true),
        }
    }

    pub(super) fn append(&mut self, records: &[Record]) -> io::Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::Stored; records.len()];
        match &mut self.destination {
            Destination::File { staging, .. } => {
                staging.append(|out| self.encoder.write_records(records, out))?;
            }
            Destination::TableFile { table, spool, .. } => {
                spool.append(|out| table.spool(records, out).map(|each| outcomes = each))?;
            }
            Destination::Stream { stream, is_empty } => {
                *is_empty = false;
                self.encoder.write_records(records, stream)?;
            }
            Destination::TableStream { table, .. } => outcomes = table.add(records)?,
        }
        Ok(outcomes)
    }

    pub(super) fn commit(&mut self) -> io::Result<Option<SavedOutput>> {
        let (committed, columns) = match &self.destination {
            // Nothing depends on a file with no record, which may never be published.
            Destination::File { .. } if self.has_no_record() => (Committed::nothing(), Vec::new()),
            Destination::File { staging, .. } => (staging.commit()?, Vec::new()),
            Destination::TableFile { table, spool, .. } => {
                (spool.commit()?, table.columns().to_vec())
            }
            _ => return Ok(None),
        };
        Ok(Some(SavedOutput { committed, columns }))
    }

    /// Does `work` with the file open, which it is at no other time.
    pub(super) fn briefly<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        self.staging().map_or(Ok(()), Staging::unpark)?;
        let result = work(self)?;
        self.staging().map_or(Ok(()), Staging::park).map(|()| result)
    }

    fn staging(&mut self) -> Option<&mut Staging> {
        match &mut self.destination {
            Destination::File { staging, .. } | Destination::TableFile { spool: staging, .. } => {
                Some(staging)
            }
            _ => None,
        }
    }

    fn has_no_record(&self) -> bool {
        match &self.destination {
            Destination::File { staging, header } => staging.length() <= header.len() as u64,
            Destination::TableFile { spool, .. } => spool.length() == 0,
            _ => false,
        }
    }

    /// Drops the draft if it holds no record while the target holds something, and says if it did.
    pub(super) fn spare_target(&mut self) -> bool {
        let has_no_record = self.has_no_record();
        let Some(staging) = self.staging() else { return false };
        let spares = has_no_record && staging.would_replace_something();
        if spares {
            staging.discard();
        }
        spares
    }

    /// Whether finishing would replace records with none.
    pub(super) fn would_empty_target(&mut self) -> io::Result<bool> {
        if !self.has_no_record() {
            return Ok(false);
        }
        let mut empty = Vec::new();
        match &self.destination {
            Destination::File { header, .. } if !header.is_empty() => empty.clone_from(header),
            Destination::TableFile { table, spool, .. } => {
                if let Some(rows) = spool.draft() {
                    table.write(rows, &self.encoder, &mut empty)?;
                }
            }
            _ => self.encoder.write_empty(&mut empty)?,
        }
        Ok(self.staging().is_some_and(|staging| staging.would_replace_more_than(&empty)))
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        match &mut self.destination {
            Destination::File { staging, .. } => {
                if staging.length() == 0 {
                    staging.append(|out| self.encoder.write_empty(out))?;
                }
                staging.publish()
            }
            Destination::TableFile { table, spool, target } => {
                let Some(rows) = spool.draft() else { return Ok(()) };
                let mut whole = Staging::new(target.clone(), false);
                whole.start()?;
                whole.append(|out| table.write(rows, &self.encoder, out))?;
                whole.publish()?;
                spool.discard();
                Ok(())
            }
            Destination::Stream { stream, is_empty: true } => self.encoder.write_empty(stream),
            Destination::Stream { .. } => Ok(()),
            Destination::TableStream { stream, table } => table.write(&self.encoder, stream),
        }
    }
}
