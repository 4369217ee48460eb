//! The `--report` file.

use std::io;
use std::path::{Path, PathBuf};

use es_pipe_core::plumbing::path_for_shard;
use es_pipe_core::{Error, ErrorKind, Result, Shard};
use serde_json::Value;

pub(super) struct ReportFile(PathBuf);

impl ReportFile {
    /// Finds a mistyped path before the run and not after it, and leaves nothing behind.
    pub(super) fn check(path: &Path, shard: Option<Shard>) -> Result<Self> {
        let own_path = path_for_shard(path, shard.unwrap_or_default());
        let file = Self(own_path.unwrap_or_else(|| path.into()));
        let folder = file.0.parent().filter(|folder| folder != &Path::new(""));
        let probe = if file.0.is_dir() {
            Err(io::ErrorKind::IsADirectory)
        } else if file.0.exists() || file.is_stdout() {
            Ok(())
        } else {
            tempfile::tempfile_in(folder.unwrap_or(Path::new("."))).map(drop).map_err(|e| e.kind())
        };
        probe.map_err(|kind| file.cannot_write(kind.into()).with_kind(ErrorKind::Usage))?;
        Ok(file)
    }

    pub(super) fn write(&self, description: &Value) -> Result<()> {
        if self.is_stdout() {
            return super::console::print(format_args!("{description}\n"));
        }
        let text = format!("{description:#}\n");
        std::fs::write(&self.0, text).map_err(|cause| self.cannot_write(cause))
    }

    fn is_stdout(&self) -> bool {
        self.0 == Path::new("-")
    }

    fn cannot_write(&self, cause: io::Error) -> Error {
        let message = format!("cannot write the --report file {}", self.0.display());
        Error::new(ErrorKind::Output, message).with_source(cause)
    }
}
