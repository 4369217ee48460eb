//! A file that is added to in place, and that a job can cut back without losing what others added.
//!
//! Bytes past the committed length may be a killed run's, or those of another run that used the
//! same file later. So a job notes in the [`marker`] where it starts to add, and cuts back only if
//! nobody has added since. Otherwise its entries stay, and it leaves them out when they come again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use es_pipe_core::{Record, plumbing};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::marker::{self, Stretch};
use crate::file::compression;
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
    /// How often each entry stands where a killed run left it and it could not be cut back.
    stranded: HashMap<u64, u32>,
}

impl Log {
    pub(super) fn new(path: PathBuf, token: Option<&str>) -> Self {
        let token = token.map(str::to_owned);
        Self {
            path,
            token,
            file: None,
            tally: Default::default(),
            added_from: None,
            unsynced: false,
            stranded: Default::default(),
        }
    }

    /// Takes the file as it is, if there is one.
    pub(super) fn adopt(path: PathBuf, token: Option<&str>) -> io::Result<Self> {
        let mut log = Self::new(path, token);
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
        let ours = self.our_stretches();
        self.added_from = ours.iter().find(|stretch| stretch.to.is_none()).map(|it| it.from);
        // What was saved does not come again.
        marker::edit(&self.path, |stretches| {
            for stretch in stretches.iter_mut().filter(|stretch| ours.contains(stretch)) {
                if stretch.to.is_some_and(|to| committed.length <= to) {
                    stretch.from = stretch.from.max(committed.length);
                }
            }
        })?;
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

    /// Learns which of this job's entries are in the file beyond its last save.
    pub(super) fn find_stranded(&mut self, encoder: &Encoder) -> io::Result<()> {
        let Some(mut file) = if_found(File::open(&self.path))? else { return Ok(()) };
        for Stretch { from, to, .. } in self.our_stretches() {
            // That one was cut back.
            if to.is_none() && self.added_from.is_some() {
                continue;
            }
            file.seek(io::SeekFrom::Start(from))?;
            let stored = (&file).take(to.unwrap_or(u64::MAX).saturating_sub(from));
            let lines = BufReader::new(compression::unpack(encoder.compression, stored)?);
            // The kill may have torn the last one.
            for line in lines.split(b'\n').map_while(Result::ok) {
                if let Ok(entry) = Record::from_document(line) {
                    *self.stranded.entry(fingerprint(&entry)).or_default() += 1;
                }
            }
        }
        Ok(())
    }

    fn is_stranded(&mut self, entry: &Record) -> bool {
        if self.stranded.is_empty() {
            return false;
        }
        let count = self.stranded.get_mut(&fingerprint(entry)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }

    pub(super) fn append(&mut self, encoder: &Encoder, mut entries: Vec<Record>) -> io::Result<()> {
        entries.retain(|entry| !self.is_stranded(entry));
        let file = match self.file.take() {
            Some(file) => file,
            None => self.take_over(encoder)?,
        };
        self.unsynced = true;
        self.tally.append(self.file.insert(file), |out| encoder.write_records(&entries, out))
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
        if !self.our_stretches().is_empty() {
            let file = self
                .file
                .take()
                .map_or_else(|| if_found(File::open(&self.path)), |it| Ok(Some(it)))?;
            // While another run holds the file, the marker is its to change.
            if file.as_ref().is_none_or(|file| paths::lock(file).is_ok()) {
                let is_others = |stretch: &Stretch| Some(&stretch.token) != self.token.as_ref();
                marker::edit(&self.path, |stretches| stretches.retain(is_others))?;
            }
        }
        self.file = None;
        self.added_from = None;
        Ok(())
    }

    fn take_over(&mut self, encoder: &Encoder) -> io::Result<File> {
        let mut file = options().create(true).open(&self.path)?;
        paths::lock(&file)?;
        let length = file.metadata()?.len();
        let is_last_writer = self.our_stretches().iter().any(|stretch| stretch.to.is_none());
        if length != self.tally.length() {
            self.tally = Tally::of(&file, u64::MAX)?;
            self.added_from = None;
        }
        if self.added_from.is_none() || !is_last_writer {
            self.added_from = Some(length);
            let ours = self.token.clone().map(|token| Stretch { token, from: length, to: None });
            marker::edit(&self.path, |stretches| {
                stretches.iter_mut().for_each(|stretch| _ = stretch.to.get_or_insert(length));
                stretches.retain(|stretch| stretch.to > Some(stretch.from));
                stretches.extend(ours);
            })?;
        }
        plumbing::sync_folder_of(&self.path);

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

    fn our_stretches(&self) -> Vec<Stretch> {
        let mut stretches = marker::read(&self.path);
        stretches.retain(|stretch| Some(&stretch.token) == self.token.as_ref());
        stretches
    }
}

/// Without the reason, which a server may word differently the next time.
fn fingerprint(entry: &Record) -> u64 {
    let members = entry.root().members().filter(|(name, _)| name != "reason");
    members.fold(0, |hash, (_, value)| xxh3_64_with_seed(value.json(), hash))
}

fn options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).append(true);
    options
}
