//! Catches `es-pipe *.ndjson`, where the shell makes the last input the output.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use es_pipe::checkpoint::open_checkpoint;
use es_pipe::{Error, ErrorKind, JobPlan, Remedy, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::output_mark;
use crate::run::{Session, printable};

/// A job's output on this machine, and what came before it on the command line.
pub(super) struct OutputFile {
    path: PathBuf,
    arguments: Vec<PathBuf>,
    /// The files that those arguments stand for.
    inputs: Vec<PathBuf>,
}

impl OutputFile {
    pub(super) fn of(plan: &JobPlan, arguments: &[String]) -> Option<Self> {
        Some(Self {
            path: plan.output().path()?.into(),
            arguments: arguments.iter().map(Into::into).collect(),
            inputs: plan.input().paths().into(),
        })
    }

    /// Refuses to replace a file that looks like one more input. On a terminal, it asks instead.
    pub(super) async fn check_is_meant(&self, has_format: bool, session: &Session) -> Result<()> {
        if !self.path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
            return Ok(());
        }
        let is_doubtful = match output_mark::has(&self.path, &self.mark()) {
            Some(true) => false,
            _ if self.has_name_of_an_input() && !has_format => true,
            // Without marks, every rerun of a job with one input would be refused.
            None if self.arguments.len() == 1 => false,
            None => self.may_end_a_glob(),
            Some(false) => self.may_end_a_glob() || self.may_end_a_wide_glob(),
        };
        if !is_doubtful || is_saved_job(session).await? {
            return Ok(());
        }
        let name = printable(&self.path.to_string_lossy());
        let doubt = format!("{name} exists and looks like one more input");
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        if can_ask && !session.is_dry_run() {
            eprint!("{doubt}. Replace it? [y/N] ");
            let read =
                async { Ok(tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?) };
            let answer = session.unless_stopped(read).await?.transpose()?.unwrap_or_default();
            if matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
                return Ok(());
            }
        }
        let error = Error::usage(format!(
            "{doubt}, so it is left alone. Either name the output last, or say that it may be replaced"
        ));
        Err(error.with_remedy(Remedy::Set("overwrite")))
    }

    /// Lets the same command replace the file next time.
    pub(super) fn mark_if_written(&self, result: &Result<()>, session: &Session) {
        let has_ended =
            result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Rejected);
        if has_ended && !session.is_dry_run() && !self.inputs.is_empty() && self.path.is_file() {
            output_mark::put(&self.path, &self.mark());
        }
    }

    /// The inputs' names without their folders, so that it holds from any working folder.
    fn mark(&self) -> String {
        let names = self.arguments.iter().filter_map(|path| path.file_name());
        let names = Vec::from_iter(names.map(OsStr::as_encoded_bytes)).join(&b'/');
        format!("{:016x}", xxh3_64(&names))
    }

    /// Whether several inputs go to a file that no output would be named like.
    fn has_name_of_an_input(&self) -> bool {
        let end = extension(&self.path);
        // Parquet is made of other files, but among its own kind it is more likely one more input.
        let is_converted =
            end == "parquet" && self.inputs.iter().any(|input| extension(input) != end);
        self.inputs.len() > 1
            && !is_converted
            && !["ndjson", "jsonl", "csv", "tsv"].contains(&&*end)
    }

    /// Whether `*` or `*/*.EXTENSION` could have made them. A job's own rerun may well look so too,
    /// so this is only for where a mark tells the two apart.
    fn may_end_a_wide_glob(&self) -> bool {
        let output = &self.path;
        if !self.arguments.iter().all(|path| path.is_file() && may_sort_before(path, output)) {
            return false;
        }
        if let [only] = &self.arguments[..] {
            let above = |path: &Path| path.parent().and_then(Path::parent).map(Path::to_path_buf);
            return only.parent() != output.parent()
                && above(only).is_some()
                && above(only) == above(output)
                && extension(only) == extension(output);
        }
        let entries = Path::new(".")
            .join(output)
            .with_file_name("")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        let visible =
            entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        self.arguments.iter().all(|path| path.parent() == output.parent())
            && visible.count() == self.arguments.len() + 1
    }

    /// Whether a shell could have made the arguments and the output from one pattern.
    fn may_end_a_glob(&self) -> bool {
        let output = &self.path;
        let is_alike = |path: &PathBuf| {
            path.is_file()
                && extension(path) == extension(output)
                && path.components().count() == output.components().count()
        };
        let Some(last) = self.arguments.last() else { return false };
        if !self.arguments.iter().all(is_alike) || !may_sort_before(last, output) {
            return false;
        }
        let is_beside = last.parent() == output.parent();
        match self.arguments.len() {
            1 => is_beside && are_the_only_matches(last, output),
            _ => is_beside || self.arguments.iter().any(|path| path.parent() != last.parent()),
        }
    }
}

/// A job in the checkpoint has had its output accepted, and refuses any other.
async fn is_saved_job(session: &Session) -> Result<bool> {
    let Some(location) = &session.args().checkpoint else { return Ok(false) };
    let name = session.args().job.as_deref().unwrap_or("default");
    let store = open_checkpoint(location)?;
    let jobs = session.unless_stopped(store.jobs()).await?;
    Ok(!session.args().start_over && jobs.iter().any(|job| job.name() == name))
}

/// A shell sorts by bytes, or in most locales by letters and digits alone.
fn may_sort_before(first: &Path, second: &Path) -> bool {
    let letters = |path: &Path| {
        let name = path.to_string_lossy().to_lowercase();
        String::from_iter(name.chars().filter(|c| c.is_alphanumeric()))
    };
    first.as_os_str() < second.as_os_str() || letters(first) <= letters(second)
}

/// Whether the narrowest pattern `START*END` for two files of a folder finds no third.
fn are_the_only_matches(first: &Path, second: &Path) -> bool {
    let [one, other] =
        [first, second].map(|path| path.file_name().unwrap_or_default().as_encoded_bytes());
    let start = &one[..one.iter().zip(other).take_while(|(a, b)| a == b).count()];
    let shared = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    let end = &one[one.len() - shared..];
    let Ok(entries) = Path::new(".").join(first).with_file_name("").read_dir() else {
        return false;
    };
    let matches = entries.flatten().filter(|entry| {
        let name = entry.file_name();
        let name = name.as_encoded_bytes();
        name.starts_with(start) && name.ends_with(end) && !name.starts_with(b".")
    });
    matches.count() == 2
}

/// In lower case, and before any `.gz` or `.zst`.
fn extension(path: &Path) -> String {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name.rsplit_once('.').map_or("", |(_, end)| end).into()
}
