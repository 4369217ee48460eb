//! The sink for files whose names come from the records.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use es_pipe_core::{
    Error, ErrorKind, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
};
use serde_json::{Value, json};

use super::compression::Compression;
use super::destination::{Output, SavedOutput};

use super::job_files::JobFiles;
use super::output::{BlockingOutput, Encoder, cannot_write};
use super::paths;
use super::sink::changed;
use super::{FileName, OutputFormat};
use crate::name_part::NAMED_BY_FIELDS;

/// Each has its entry in every save.
const MOST_FILES: usize = 10_000;

/// Writes each record to the file that a [`FileName`] gives it, and makes the folders above that.
///
/// Each file is written as by a [`FileSink`](super::FileSink): none is replaced until the run
/// finishes, and a checkpointed job resumes exactly. One file is open at a time, and a job may have
/// 10,000.
///
/// ```
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::{NamedFiles, OutputFormat};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let temporary = tempfile::tempdir()?;
/// # let folder = temporary.path().display();
/// let logs = StreamSource::from_values([serde_json::json!({ "level": "warn" })]);
/// let name = format!("{folder}/{{level}}.ndjson").parse()?;
/// Pipeline::new(logs, NamedFiles::new(name, OutputFormat::ndjson())).run().await?;
/// assert!(std::fs::exists(format!("{folder}/warn.ndjson"))?);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct NamedFiles {
    name: FileName,
    format: OutputFormat,
    inputs: JobFiles,
    context: SinkContext,
    files: BlockingOutput<Files>,
}

/// Its methods block.
struct Files {
    encoder: Encoder,
    inputs: JobFiles,
    is_resumable: bool,
    /// Each with its state, unless it has been written since that was taken.
    begun: BTreeMap<PathBuf, (Output, Option<Value>)>,
}

impl NamedFiles {
    /// A sink for these files, which are compressed if the name ends in `.gz` or `.zst`. Nothing is
    /// touched until it opens.
    pub fn new(name: FileName, format: OutputFormat) -> Self {
        Self {
            name,
            format,
            inputs: Default::default(),
            context: Default::default(),
            files: BlockingOutput::closed(),
        }
    }

    /// Names the files that the run reads or keeps, with `-` for stdin. The run ends if a record
    /// would go to one of them, under any name.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = JobFiles::reading(paths);
        self
    }
}

impl Files {
    fn begin(&mut self, path: &Path, saved: Option<SavedOutput>) -> Result<()> {
        if self.begun.len() == MOST_FILES {
            let advice = "name them by a field with fewer values";
            return Err(Error::new(
                ErrorKind::Output,
                format!("a job may write {MOST_FILES} files; {advice}"),
            ));
        }
        self.inputs.refuse_path(path)?;
        let begin = || {
            if paths::is_stream(path) {
                return Err(io::Error::other("that is a device or a pipe"));
            }
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let mut output = Output::new(path, self.encoder.clone(), self.is_resumable)?;
            Ok(output.briefly(|output| output.go_back_to(saved))?.then_some(output))
        };
        let output = begin().map_err(|cause| cannot_write(path.display(), cause))?;
        self.begun.insert(path.into(), (output.ok_or_else(|| changed(path))?, None));
        Ok(())
    }

    fn append(&mut self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut places = BTreeMap::<&PathBuf, Vec<usize>>::new();
        for (place, record) in records.iter().enumerate() {
            let path =
                record.attachment().ok_or_else(|| Error::usage("a record was not prepared"))?;
            places.entry(path).or_default().push(place);
        }
        let mut outcomes = vec![Outcome::Stored; records.len()];
        for (path, places) in places {
            if !self.begun.contains_key(path) {
                self.begin(path, None)?;
            }
            let its = Vec::from_iter(places.iter().map(|&place| records[place].clone()));
            let (output, state) = self.begun.get_mut(path).expect("it has just been begun");
            *state = None;
            let found = output.briefly(|output| output.append(&its));
            let found = found.map_err(|cause| cannot_write(path.display(), cause))?;
            places.into_iter().zip(found).for_each(|(place, outcome)| outcomes[place] = outcome);
        }
        Ok(outcomes)
    }

    fn commit(&mut self) -> Result<Option<Value>> {
        let mut states = serde_json::Map::new();
        for (path, (output, state)) in self.begun.iter_mut().filter(|_| self.is_resumable) {
            if state.is_none() {
                let saved = output.briefly(Output::commit);
                *state = Some(json!(saved.map_err(|cause| cannot_write(path.display(), cause))?));
            }
            states.insert(path.to_string_lossy().into(), state.clone().into());
        }
        Ok(Some(states.into()))
    }

    fn finish(&mut self) -> Result<()> {
        self.begun.iter_mut().try_for_each(|(path, (output, _))| {
            output.briefly(Output::finish).map_err(|cause| cannot_write(path.display(), cause))
        })
    }
}

#[async_trait]
impl Sink for NamedFiles {
    fn info(&self) -> SinkInfo {
        let name = self.name.to_string();
        let path = std::path::absolute(&name).unwrap_or_else(|_| name.clone().into());
        let identity = json!(["files", path.to_string_lossy(), self.format.identity()]);
        let info =
            SinkInfo::new(name).with_identity(identity.to_string()).with_resend(Resend::Safe);
        match self.name.needs_document() {
            true => info.refusing_changes(Some(NAMED_BY_FIELDS)),
            false => self.format.declare_deletes(info),
        }
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let name = self.name.to_string();
        if !context.shard().is_whole() && !self.name.has_shard() {
            return Err(Error::usage(format!(
                "every shard would write {name}; put {{shard}} in its name"
            )));
        }
        self.context = context.clone();
        let encoder =
            Encoder { format: self.format.clone(), compression: Compression::of(name.as_ref())? };
        let inputs = self.inputs.clone();
        let is_resumable = context.job_token().is_some();
        let saved: BTreeMap<PathBuf, SavedOutput> = context.saved_state()?.unwrap_or_default();
        let open = move |before| {
            drop(before);
            let mut files = Files { encoder, inputs, is_resumable, begun: BTreeMap::new() };
            saved.into_iter().try_for_each(|(path, saved)| files.begin(&path, Some(saved)))?;
            Ok(files)
        };
        self.files.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.format.check(record).or_else(|| {
            let path = self.name.for_record(record, self.context.shard());
            path.map(|path| record.attach(path)).err().map(|why| Outcome::rejected(why.to_string()))
        })
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        self.files.lend(move |files| files.append(&owned)).await
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.files.lend(Files::commit).await
    }

    async fn finish(&self) -> Result<()> {
        self.files.lend(Files::finish).await
    }
}
