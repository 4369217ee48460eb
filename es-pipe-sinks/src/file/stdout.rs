//! The sink for stdout.

use std::io::{self, Write};
use std::path::PathBuf;

use async_trait::async_trait;
use es_pipe_core::{Error, Outcome, Record, Result, Sink, SinkContext, SinkInfo};
use serde_json::json;

use super::OutputFormat;

use super::growing_table::{GrowingTable, HeldTable};
use super::job_files::JobFiles;
use super::output::{BlockingOutput, Encoder, cannot_write};

/// Writes records to stdout, in input order, as they come.
///
/// Nothing can be taken back there, so a resumed job repeats what it wrote after its last save. If
/// the reader goes away, the error is of kind
/// [`OutputClosed`](es_pipe_core::ErrorKind::OutputClosed).
///
/// ```
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::StdoutSink;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let people = StreamSource::from_values([serde_json::json!({ "name": "Ada" })]);
/// Pipeline::new(people, StdoutSink::new()).run().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct StdoutSink {
    format: OutputFormat,
    inputs: JobFiles,
    output: BlockingOutput<(Encoder, Option<HeldTable>)>,
}

impl StdoutSink {
    /// A sink for NDJSON.
    pub fn new() -> Self {
        Self {
            format: OutputFormat::ndjson(),
            inputs: JobFiles::default(),
            output: BlockingOutput::closed(),
        }
    }

    /// Sets the form of the lines.
    #[must_use]
    pub fn with_format(mut self, format: OutputFormat) -> Self {
        self.format = format;
        self
    }

    /// Names the files that the run reads, with `-` for stdin. The sink refuses to open if stdout
    /// is redirected to one of them, which would feed the run its own output without end.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = JobFiles::reading(paths);
        self
    }
}

impl Default for StdoutSink {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Sink for StdoutSink {
    fn info(&self) -> SinkInfo {
        self.format
            .declare_deletes(SinkInfo::new("stdout"))
            .with_identity(json!(["stdout", self.format.identity()]).to_string())
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.format.check_for_stream("stdout", context.job_token().is_some())?;
        let encoder = Encoder { format: self.format.clone(), compression: None };
        let inputs = self.inputs.clone();
        let open = move |before: Option<_>| {
            if before.is_none() {
                inputs.refuse_stdout()?;
                print(|out| encoder.write_header(out))?;
            }
            let table = GrowingTable::of(&encoder.format).map(HeldTable::new).transpose();
            Ok((encoder, table.map_err(cannot_hold)?))
        };
        self.output.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.format.check(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        let write = move |(encoder, table): &mut (Encoder, Option<HeldTable>)| match table {
            Some(table) => table.add(&owned).map_err(cannot_hold),
            None => print(|out| encoder.write_records(&owned, out))
                .map(|()| vec![Outcome::Stored; owned.len()]),
        };
        self.output.lend(write).await
    }

    async fn finish(&self) -> Result<()> {
        let finish = |(encoder, table): &mut (Encoder, Option<HeldTable>)| {
            table.iter().try_for_each(|table| print(|out| table.write(encoder, out)))
        };
        self.output.lend(finish).await
    }
}

fn cannot_hold(cause: io::Error) -> Error {
    cannot_write(format!("the table's rows in {}", std::env::temp_dir().display()), cause)
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write(&mut io::stdout().lock()).map_err(|cause| cannot_write("to stdout", cause))
}
