//! The `--report` file.

use std::io;
use std::path::{Path, PathBuf};

use es_pipe_core::plumbing::path_for_shard;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, Shard};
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
        if file.holds_other_data() {
            let path = file.0.display();
            let error = Error::usage(format!(
                "the --report file {path} holds something else than a report"
            ));
            return Err(error.with_remedy(Remedy::SetTo("report", "ANOTHER-FILE".into())));
        }
        Ok(file)
    }

    /// In `--report *.ndjson`, the shell makes the first input the report.
    fn holds_other_data(&self) -> bool {
        const LARGEST_REPORT: u64 = 16 << 20;
        let Some(found) = self.0.metadata().ok().filter(|it| it.is_file() && it.len() > 0) else {
            return false;
        };
        // A device such as /dev/stdout may stand for a file that the shell has opened.
        if self.is_stdout() || self.0.starts_with("/dev") {
            return false;
        }
        let is_report = |text: Vec<u8>| {
            serde_json::from_slice::<Value>(&text).is_ok_and(|it| it.get("exit_code").is_some())
        };
        found.len() > LARGEST_REPORT || !std::fs::read(&self.0).is_ok_and(is_report)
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
