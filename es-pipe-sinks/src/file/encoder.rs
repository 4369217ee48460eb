//! A file's bytes, for a sink that stores them itself.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use es_pipe_core::{Error, Outcome, Record, Remedy, Result, SinkInfo};

use super::OutputFormat;
use super::compression::Compression;

use super::output::Encoder;

/// Makes the bytes that a [`FileSink`](super::FileSink) would write, for a sink that stores them
/// elsewhere. The [header](Self::header) and any number of [batches](Self::encode), joined end to
/// end, are a whole file.
///
/// ```
/// use es_pipe_core::Record;
/// use es_pipe_sinks::{FileEncoder, OutputFormat};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let encoder = FileEncoder::new("people.ndjson", OutputFormat::ndjson())?;
/// let line = encoder.encode(vec![Record::parse(r#"{"name":"Ada"}"#)?]).await?;
/// assert_eq!(line, "{\"name\":\"Ada\"}\n");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct FileEncoder(Arc<Encoder>);

impl FileEncoder {
    /// For a file called `name`, which is compressed if that ends in `.gz` or `.zst`.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage) if such a file cannot be written a batch
    /// at a time, as a table cannot whose columns are yet to be found.
    pub fn new(name: impl AsRef<Path>, format: OutputFormat) -> Result<Self> {
        let name = name.as_ref();
        if format.growing_table().is_some() {
            let message =
                format!("{} is written as it goes, so it needs its columns", name.display());
            return Err(Error::usage(message).with_remedy(Remedy::Set("fields")));
        }
        Ok(Self(Arc::new(Encoder { format, compression: Compression::of(name)? })))
    }

    /// The format's part of a sink's [identity](es_pipe_core::SinkInfo::with_identity).
    pub fn identity(&self) -> String {
        self.0.format.identity().to_string()
    }

    /// For [`Sink::prepare`](es_pipe_core::Sink::prepare): rejects what no file can hold.
    pub fn check(&self, record: &Record) -> Option<Outcome> {
        self.0.format.check(record)
    }

    /// For [`Sink::info`](es_pipe_core::Sink::info): says whether the format takes deletes.
    pub fn declare_deletes(&self, info: SinkInfo) -> SinkInfo {
        self.0.format.declare_deletes(info)
    }

    /// What a file starts with, which alone is a valid file with no record.
    ///
    /// # Errors
    /// If it cannot be compressed.
    pub fn header(&self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.0.write_header(&mut bytes)?;
        if bytes.is_empty() {
            self.0.write_empty(&mut bytes)?;
        }
        Ok(bytes.into())
    }

    /// The records' lines. The work is done off the async threads, on all cores.
    ///
    /// # Errors
    /// If they cannot be compressed.
    pub async fn encode(&self, records: Vec<Record>) -> Result<Bytes> {
        let encoder = Arc::clone(&self.0);
        let work = move || {
            let mut bytes = Vec::new();
            encoder.write_records(&records, &mut bytes)?;
            Ok(bytes.into_boxed_slice().into())
        };
        es_pipe_core::plumbing::spawn_blocking(work).await?
    }
}
