//! The sink for a file.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use es_pipe_core::{
    Error, ErrorKind, Outcome, Record, Remedy, Resend, Result, Sink, SinkContext, SinkInfo,
    plumbing,
};
use serde_json::{Value, json};

use super::OutputFormat;
use super::compression::Compression;
use super::destination::Output;

use super::job_files::JobFiles;
use super::output::{BlockingOutput, Encoder, cannot_write};
use super::paths;

/// Writes records to a file, in input order.
///
/// The lines go to a hidden file beside the target, which replaces it only when the run finishes.
/// In a checkpointed job that file is kept and cut back to the last save, so each record is written
/// once. A run that rejects everything leaves the target as it was, and one with no record
/// [fails](es_pipe_core::Pipeline::overwrite) rather than empty it. A device or a pipe is written
/// in place instead. A run that is killed, and has no checkpoint, leaves nothing: a service wants an
/// [`AppendSink`](super::AppendSink).
///
/// A name that ends in `.gz` or `.zst` is compressed, on all cores. `{shard}` in the path stands
/// for the shard's index, and a sharded job needs it.
///
/// ```
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::FileSink;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("people.ndjson");
/// let people = StreamSource::from_values([serde_json::json!({ "name": "Ada" })]);
/// Pipeline::new(people, FileSink::new(&path)).run().await?;
/// assert_eq!(std::fs::read_to_string(&path)?, "{\"name\":\"Ada\"}\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FileSink {
    path: PathBuf,
    /// The path with this shard's index in it, once that is known.
    name: PathBuf,
    format: Option<OutputFormat>,
    /// The format that the path asks for.
    format_by_name: OutputFormat,
    inputs: JobFiles,
    resend: Resend,
    context: SinkContext,
    output: BlockingOutput<Output>,
}

impl FileSink {
    /// A sink for NDJSON at `path`. Nothing is touched until it opens.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            // Only a column can make that fail, and there is none.
            format_by_name: OutputFormat::for_path(&path, [""; 0]).unwrap_or_default(),
            name: path.clone(),
            path,
            format: None,
            inputs: JobFiles::default(),
            resend: Resend::Safe,
            context: SinkContext::default(),
            output: BlockingOutput::closed(),
        }
    }

    /// Sets the form of the lines. The default is [by the file's name](OutputFormat::for_path).
    #[must_use]
    pub fn with_format(mut self, format: OutputFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Names the files that the run reads, with `-` for stdin. The sink refuses to open if its
    /// file is one of them, under any name.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = JobFiles::reading(paths);
        self
    }

    fn format(&self) -> &OutputFormat {
        self.format.as_ref().unwrap_or(&self.format_by_name)
    }

    fn encoder(&self) -> Result<Encoder> {
        Ok(Encoder { format: self.format().clone(), compression: Compression::of(&self.path)? })
    }

    async fn with_output<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Output) -> io::Result<R> + Send + 'static,
    ) -> Result<R> {
        let result = self.output.lend(|output| Ok(work(output))).await?;
        result.map_err(|cause| cannot_write(self.name.display(), cause))
    }
}

#[async_trait]
impl Sink for FileSink {
    fn info(&self) -> SinkInfo {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let format = self.format.clone().unwrap_or_default().identity();
        self.format()
            .declare_deletes(SinkInfo::new(self.name.to_string_lossy()))
            .with_identity(json!(["file", path.to_string_lossy(), format]).to_string())
            .with_resend(self.resend)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let encoder = self.encoder()?;
        match plumbing::path_for_shard(&self.path, context.shard()) {
            Some(name) => self.name = name,
            None if context.shard().is_whole() || paths::is_stream(&self.path) => {}
            None => {
                return Err(Error::usage(format!(
                    "every shard would write {}; put {{shard}} in its name, as in out-{{shard}}.ndjson",
                    self.path.display()
                )));
            }
        }
        let is_stream = paths::is_stream(&self.name);
        self.resend = if is_stream { Resend::Duplicates } else { Resend::Safe };
        self.context = context.clone();
        if is_stream {
            let name = self.name.to_string_lossy();
            encoder.format.check_for_stream(&name, context.job_token().is_some())?;
        }

        let name = self.name.clone();
        let inputs = self.inputs.clone();
        let saved = context.saved_state()?;
        let resumable = context.job_token().is_some();
        let open = move |before: Option<Output>| {
            inputs.refuse_path(&name)?;
            let failed = |cause| cannot_write(name.display(), cause);
            let mut output = match before {
                Some(output) => output,
                None => Output::new(&name, encoder, resumable).map_err(failed)?,
            };
            if output.go_back_to(saved).map_err(failed)? { Ok(output) } else { Err(changed(&name)) }
        };
        self.output.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.format().check(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        self.with_output(move |output| output.append(&owned)).await
    }

    async fn flush(&self) -> Result<Option<Value>> {
        let committed = self.with_output(Output::commit).await?;
        Ok(committed.map(|committed| json!(committed)))
    }

    async fn finish(&self) -> Result<()> {
        if self.context.has_rejections() && self.with_output(|it| Ok(it.spare_target())).await? {
            let name = self.name.display();
            self.context.note(format!("{name} is left as it was, since no record got through"));
            return Ok(());
        }
        if self.with_output(Output::would_empty_target).await? {
            self.context.check_emptying(self.name.display())?;
        }
        self.with_output(Output::finish).await
    }
}

pub(super) fn changed(path: &Path) -> Error {
    let message = format!(
        "cannot resume {}: what this job wrote there has been changed or deleted",
        path.display()
    );
    Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
}
