//! A hidden file beside the rejects that says which unfinished job added which bytes. This is a
//! stored format: a line `TOKEN FROM` for the job that added last, and `TOKEN FROM TO` for each
//! stretch that another run has since written after.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use es_pipe_core::plumbing::replace_file;
use xxhash_rust::xxh3::xxh3_64;

use crate::file::paths::if_found;

#[derive(Clone, PartialEq)]
pub(super) struct Stretch {
    pub(super) token: String,
    pub(super) from: u64,
    /// `None` while it runs to the end of the file.
    pub(super) to: Option<u64>,
}

pub(super) fn read(rejects: &Path) -> Vec<Stretch> {
    let stretch = |line: &str| {
        let mut words = line.split(' ');
        let token = words.next()?.into();
        let from = words.next()?.parse().ok()?;
        Some(Stretch { token, from, to: words.next().map(str::parse).transpose().ok()? })
    };
    fs::read_to_string(path(rejects)).unwrap_or_default().lines().filter_map(stretch).collect()
}

/// The caller holds the lock on the rejects.
pub(super) fn edit(rejects: &Path, change: impl FnOnce(&mut Vec<Stretch>)) -> io::Result<()> {
    let before = read(rejects);
    let mut stretches = before.clone();
    change(&mut stretches);
    if stretches == before {
        return Ok(());
    }
    let path = path(rejects);
    if stretches.is_empty() {
        return if_found(fs::remove_file(path)).map(drop);
    }
    replace_file(&path, &path.with_extension("draft"), |out| {
        for Stretch { token, from, to } in stretches {
            writeln!(out, "{token} {from}{}", to.map(|to| format!(" {to}")).unwrap_or_default())?;
        }
        Ok(())
    })
}

fn path(rejects: &Path) -> PathBuf {
    let name = rejects.file_name().unwrap_or_default().as_encoded_bytes();
    rejects.with_file_name(format!(".es-pipe-{:016x}.writer", xxh3_64(name)))
}
