//! The sink for a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use es_pipe_core::{
    Error, ErrorKind, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
};
use serde_json::{Value, json};

use super::OutputFormat;
use super::compression::Compression;
use super::format::reject_unless_document;
use super::output::{Encoder, Lender, cannot_write};
use super::paths::{self, Inputs};
use super::staging::Staging;
use super::tally::Committed;

/// Writes records to a file, in input order.
///
/// The lines go to a hidden file beside the target, which replaces it only when the run finishes.
/// In a checkpointed job that file is kept and cut back to the last save, so each record is written
/// once. A device or a pipe is written in place instead.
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
    inputs: Inputs,
    resend: Resend,
    output: Lender<Output>,
}

impl FileSink {
    /// A sink for NDJSON at `path`. Nothing is touched until it opens.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            name: path.clone(),
            path,
            format: None,
            inputs: Inputs::default(),
            resend: Resend::Safe,
            output: Lender::closed(),
        }
    }

    /// Sets the form of the lines. A `.csv` or `.tsv` file needs this for its columns.
    #[must_use]
    pub fn with_format(mut self, format: OutputFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Names the files that the run reads, with `-` for stdin. The sink refuses to open if its
    /// file is one of them, under any name.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = Inputs::new(paths);
        self
    }

    fn encoder(&self) -> Result<Encoder> {
        let format = match &self.format {
            Some(format) => format.clone(),
            None => OutputFormat::for_path(&self.path, [""; 0])?,
        };
        Ok(Encoder { format, compression: Compression::of(&self.path)? })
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
        SinkInfo::new(self.name.to_string_lossy())
            .with_identity(json!(["file", path.to_string_lossy(), format]).to_string())
            .with_resend(self.resend)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let encoder = self.encoder()?;
        match paths::for_shard(&self.path, context.shard()) {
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

        let (name, inputs) = (self.name.clone(), self.inputs.clone());
        let (saved, resumable) = (context.saved_state()?, context.job_token().is_some());
        let open = move |before: Option<Output>| {
            inputs.refuse_path(&name)?;
            let failed = |cause| cannot_write(name.display(), cause);
            let mut output = match before {
                Some(output) => output,
                None => Output::new(&name, encoder, is_stream, resumable).map_err(failed)?,
            };
            if output.go_back_to(saved).map_err(failed)? { Ok(output) } else { Err(changed(&name)) }
        };
        self.output.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        reject_unless_document(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        let write =
            move |encoder: &Encoder, out: &mut dyn Write| encoder.write_records(&owned, out);
        self.with_output(|output| output.append(write)).await?;
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        let committed = self.with_output(Output::commit).await?;
        Ok(committed.map(|committed| json!(committed)))
    }

    async fn finish(&self) -> Result<()> {
        self.with_output(Output::finish).await
    }
}

fn changed(path: &Path) -> Error {
    let message = format!(
        "cannot resume {}: what this job wrote there has been changed or deleted; \
         restore it, or pass --start-over",
        path.display()
    );
    Error::new(ErrorKind::JobChanged, message)
}

struct Output {
    encoder: Encoder,
    place: Place,
}

enum Place {
    File(Staging),
    Stream { stream: File, is_empty: bool },
}

impl Output {
    fn new(path: &Path, encoder: Encoder, is_stream: bool, resumable: bool) -> io::Result<Self> {
        let place = if is_stream {
            let mut stream = paths::open_stream(path)?;
            encoder.write_header(&mut stream)?;
            Place::Stream { stream, is_empty: true }
        } else {
            Place::File(Staging::new(paths::resolve(path)?, resumable))
        };
        Ok(Self { encoder, place })
    }

    /// `false` if the file no longer holds what was saved.
    fn go_back_to(&mut self, saved: Option<Committed>) -> io::Result<bool> {
        let Place::File(staging) = &mut self.place else { return Ok(true) };
        if let Some(saved) = saved.filter(|saved| saved.length > 0) {
            return staging.resume(&saved);
        }
        staging.start()?;
        staging.append(|out| self.encoder.write_header(out))?;
        Ok(true)
    }

    fn append(
        &mut self,
        write: impl FnOnce(&Encoder, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match &mut self.place {
            Place::File(staging) => staging.append(|out| write(&self.encoder, out)),
            Place::Stream { stream, is_empty } => {
                *is_empty = false;
                write(&self.encoder, stream)
            }
        }
    }

    fn commit(&mut self) -> io::Result<Option<Committed>> {
        match &self.place {
            Place::File(staging) => staging.commit().map(Some),
            Place::Stream { .. } => Ok(None),
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        match &mut self.place {
            Place::File(staging) => {
                if staging.is_empty() {
                    staging.append(|out| self.encoder.write_empty(out))?;
                }
                staging.publish()
            }
            Place::Stream { stream, is_empty: true } => self.encoder.write_empty(stream),
            Place::Stream { .. } => Ok(()),
        }
    }
}
