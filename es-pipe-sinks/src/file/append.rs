//! The sink for a file that only grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use es_pipe_core::{Error, Outcome, Record, Result, Sink, SinkContext, SinkInfo};

use super::OutputFormat;
use super::compression::Compression;

use super::output::{BlockingOutput, Encoder, cannot_write};

/// Adds records to the end of an NDJSON file, for a service that has no end at which a
/// [`FileSink`](super::FileSink) could put its file in place.
///
/// A record counts as stored once it is on the disk, and what the file held stays. A kill may leave
/// half a line, of a record that did not count yet, and a resumed job may repeat records.
///
/// ```
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::AppendSink;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("visits.ndjson");
/// std::fs::write(&path, "{\"n\":1}")?;
/// let visits = StreamSource::from_values([serde_json::json!({ "n": 2 })]);
/// Pipeline::new(visits, AppendSink::new(&path)).run().await?;
/// assert_eq!(std::fs::read_to_string(&path)?, "{\"n\":1}\n{\"n\":2}\n");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct AppendSink {
    path: PathBuf,
    file: BlockingOutput<File>,
}

impl AppendSink {
    /// A sink for the file at `path`, which is made if need be when the sink opens.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file: BlockingOutput::closed() }
    }
}

fn open_at_a_new_line(path: &Path) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    if file.metadata()?.len() > 0 {
        let mut last = [0];
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
    }
    Ok(file)
}

#[async_trait]
impl Sink for AppendSink {
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.path.to_string_lossy()).with_deletes(true)
    }

    async fn open(&mut self, _: &SinkContext) -> Result<()> {
        let path = self.path.clone();
        // Half a compressed block, or half a quoted cell, would spoil all that follows it.
        if Compression::of(&path)?.is_some() || OutputFormat::for_path(&path, [""; 0])?.is_table() {
            let name = path.display();
            return Err(Error::usage(format!("only plain NDJSON can be added to, not {name}")));
        }
        let open = move |_| open_at_a_new_line(&path).map_err(|e| cannot_write(path.display(), e));
        self.file.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        OutputFormat::ndjson().check(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        let append = move |file: &mut File| {
            Ok(Encoder::default().write_records(&owned, file).and_then(|()| file.sync_data()))
        };
        self.file.lend(append).await?.map_err(|cause| cannot_write(self.path.display(), cause))?;
        Ok(vec![Outcome::Stored; records.len()])
    }
}

#[cfg(test)]
mod tests {
    use es_pipe_core::{ErrorKind, Pipeline, channel};

    use super::*;

    #[tokio::test]
    async fn a_value_with_its_receipt_is_in_the_file_though_the_run_never_ends() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.ndjson");
        for (n, expected) in [(1, "{\"n\":1}\n"), (2, "{\"n\":1}\n{\"n\":2}\n")] {
            let (sender, source) = channel(1);
            let run = tokio::spawn(Pipeline::new(source, AppendSink::new(&path)).run());
            sender.send(&serde_json::json!({ "n": n })).await.unwrap().await.unwrap();
            run.abort();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
        }
        let mut packed = AppendSink::new(folder.path().join("a.ndjson.gz"));
        let refusal = packed.open(&SinkContext::default()).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Usage);
    }
}
