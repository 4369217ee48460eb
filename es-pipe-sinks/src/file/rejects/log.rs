//! A file that is added to in place, and that a job can cut back without losing what others added.
//!
//! Bytes past the committed length may be a killed run's, or those of another run that used the
//! same file later. So a job leaves a marker beside the file before it adds to it, which the next
//! writer replaces, and only the marker's owner cuts back.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use es_pipe_core::Record;
use xxhash_rust::xxh3::xxh3_64;

use crate::file::output::Encoder;
use crate::file::paths::{self, if_found};
use crate::file::tally::{Committed, Tally};

/// Its methods block.
pub(super) struct Log {
    path: PathBuf,
    token: Option<String>,
    /// Open and locked from the first entry on.
    file: Option<File>,
    tally: Tally,
    /// Where the bytes start that only this job has added.
    added_from: Option<u64>,
    unsynced: bool,
}

impl Log {
    pub(super) fn new(path: PathBuf, token: Option<&str>, added_from: Option<u64>) -> Self {
        let token = token.map(str::to_owned);
        Self { path, token, file: None, tally: Tally::default(), added_from, unsynced: false }
    }

    /// Takes the file as it is, if there is one.
    pub(super) fn adopt(path: PathBuf, token: Option<&str>) -> io::Result<Self> {
        let mut log = Self::new(path, token, None);
        if let Some(file) = if_found(options().open(&log.path))? {
            log.tally = Tally::of(&file, u64::MAX)?;
        }
        Ok(log)
    }

    /// Removes what this job added after `committed`. `false` if someone has changed the rest.
    pub(super) fn go_back_to(&mut self, committed: &Committed) -> io::Result<bool> {
        let Some(file) = if_found(options().open(&self.path))? else {
            return Ok(committed.length == 0);
        };
        paths::lock(&file)?;
        self.added_from = self.added_from.or(self.read_marker());
        let Some(tally) = Tally::recognize(&file, committed)? else { return Ok(false) };
        self.tally = tally;

        let length = file.metadata()?.len();
        let keep = self.added_from.map_or(length, |from| from.max(committed.length).min(length));
        if keep < length && keep == 0 {
            fs::remove_file(&self.path)?;
        } else if keep < length {
            file.set_len(keep)?;
        }
        if keep > committed.length {
            self.tally = Tally::of(&file, keep)?;
        }
        Ok(true)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tally.length() == 0
    }

    pub(super) fn added_from(&self) -> Option<u64> {
        self.added_from
    }

    pub(super) fn append(&mut self, encoder: &Encoder, entries: &[Record]) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.take_over(encoder)?,
        };
        self.unsynced = true;
        self.tally.append(self.file.insert(file), |out| encoder.write_records(entries, out))
    }

    pub(super) fn commit(&mut self) -> io::Result<Committed> {
        if let Some(file) = self.file.as_ref().filter(|_| self.unsynced) {
            paths::ensure_in_place(file, &self.path)?;
            file.sync_data()?;
            self.unsynced = false;
        }
        Ok(self.tally.committed())
    }

    /// Gives up the right to cut back, once all is committed and saved.
    pub(super) fn close(&mut self) -> io::Result<()> {
        if self.read_marker().is_some() {
            fs::remove_file(self.marker_path())?;
        }
        (self.file, self.added_from) = (None, None);
        Ok(())
    }

    fn take_over(&mut self, encoder: &Encoder) -> io::Result<File> {
        let mut file = options().create(true).open(&self.path)?;
        paths::lock(&file)?;
        if file.metadata()?.len() != self.tally.length() {
            (self.tally, self.added_from) = (Tally::of(&file, u64::MAX)?, None);
        }
        let from = *self.added_from.get_or_insert(self.tally.length());
        if_found(fs::remove_file(self.marker_path()))?;
        if let Some(token) = &self.token {
            let mut marker = File::create_new(self.marker_path())?;
            marker.write_all(format!("{token} {from}\n").as_bytes())?;
            marker.sync_data()?;
        }
        paths::sync_folder_of(&self.path);

        if encoder.compression.is_none() && !self.is_empty() {
            let mut last = [0];
            file.seek(io::SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
            if last != *b"\n" {
                self.tally.append(&file, |out| out.write_all(b"\n"))?;
            }
        }
        Ok(file)
    }

    /// Where this job's bytes start, if the marker is this job's.
    fn read_marker(&self) -> Option<u64> {
        let marker = fs::read_to_string(self.marker_path()).ok()?;
        marker.strip_prefix(self.token.as_ref()?)?.strip_prefix(' ')?.trim_end().parse().ok()
    }

    fn marker_path(&self) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        self.path.with_file_name(format!(".es-pipe-{:016x}.writer", xxh3_64(name)))
    }
}

fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).append(true);
    options
}
