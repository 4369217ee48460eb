//! A file that names every document on which two sides differ, as lines of JSON.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use es_pipe_core::{Error, ErrorKind, Result};

use super::Difference;
use crate::lock;

/// Clones share the file.
#[derive(Debug, Clone)]
pub struct DifferenceFile {
    path: PathBuf,
    shared: Arc<Mutex<Written>>,
}

#[derive(Debug)]
struct Written {
    file: File,
    lines: u64,
    /// Kept for the end, so that the comparison still gives its verdict.
    failure: Option<io::Error>,
}

impl DifferenceFile {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create(path).map_err(|cause| failed(path, cause))?;
        let shared = Arc::new(Mutex::new(Written { file, lines: 0, failure: None }));
        Ok(Self { path: path.into(), shared })
    }

    pub(super) fn add(&self, difference: &Difference) {
        let mut written = lock(&self.shared);
        written.lines += 1;
        if written.failure.is_none() {
            let line = serde_json::to_string(difference).map_err(io::Error::from);
            let writing = line.and_then(|line| written.file.write_all((line + "\n").as_bytes()));
            written.failure = writing.err();
        }
    }

    /// Fails if a line could not be written, and warns if there are fewer than were `found`.
    pub fn finish(&self, found: u64) -> Result<()> {
        let mut written = lock(&self.shared);
        if written.lines < found {
            let path = self.path.display();
            let lines = written.lines;
            tracing::warn!(
                "{path} names only {lines} of the {found} differences: the rest can only be counted"
            );
        }
        written.failure.take().map_or(Ok(()), |cause| Err(failed(&self.path, cause)))
    }
}

fn failed(path: &Path, cause: io::Error) -> Error {
    let message = format!("cannot write the differences to {}", path.display());
    Error::new(ErrorKind::Output, message).with_source(cause)
}
