//! Encoding records into any writer, off the async threads.

use std::io::{self, Write};
use std::sync::mpsc;
use std::{fmt, thread};

use es_pipe_core::{Error, ErrorKind, Record, Result};
use tokio::sync::Mutex;

use super::OutputFormat;
use super::compression::Compression;

/// Large enough to compress well, and small enough that one request keeps every core busy.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// Turns records into the bytes of an output. Its methods block.
#[derive(Debug, Clone, Default)]
pub(super) struct Encoder {
    pub(super) format: OutputFormat,
    pub(super) compression: Option<Compression>,
}

impl Encoder {
    pub(super) fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut header = Vec::new();
        self.format.write_header(&mut header)?;
        if header.is_empty() { Ok(()) } else { self.write_chunk(&header, out) }
    }

    /// Completes an output that has no bytes, which is not a valid compressed file.
    pub(super) fn write_empty(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_chunk(b"", out)
    }

    pub(super) fn write_records(&self, records: &[Record], out: &mut dyn Write) -> io::Result<()> {
        let chunks = chunks(records);
        match self.compression {
            Some(compression) if chunks.len() > 1 => {
                self.write_parallel(compression, &chunks, out)?
            }
            _ => {
                let mut lines = Vec::new();
                for chunk in chunks {
                    self.write_chunk(self.lines(chunk, &mut lines)?, out)?;
                }
            }
        }
        out.flush()
    }

    fn lines<'a>(&self, chunk: &[Record], buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        buffer.clear();
        buffer.reserve(chunk.iter().map(|record| record.json().len() + 1).sum());
        self.format.write_lines(chunk, buffer)?;
        Ok(buffer)
    }

    pub(super) fn write_chunk(&self, text: &[u8], out: &mut dyn Write) -> io::Result<()> {
        match self.compression {
            Some(compression) => out.write_all(&compression.compress(text)?),
            None => out.write_all(text),
        }
    }

    /// Deals the chunks out to workers in turn, and collects them in the same turn.
    fn write_parallel(
        &self,
        compression: Compression,
        chunks: &[&[Record]],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let workers = crate::CORES.min(chunks.len());
        thread::scope(|scope| {
            let start = |first| {
                let (done, results) = mpsc::sync_channel(1);
                let work = move || {
                    let mut lines = Vec::new();
                    chunks.iter().skip(first).step_by(workers).try_for_each(|chunk| {
                        let lines = self.lines(chunk, &mut lines);
                        done.send(lines.and_then(|lines| compression.compress(lines)))
                    })
                };
                thread::Builder::new().spawn_scoped(scope, work).map(|_| results)
            };
            let results = (0..workers).map(start).collect::<io::Result<Vec<_>>>()?;
            for worker in results.iter().cycle().take(chunks.len()) {
                out.write_all(&worker.recv().map_err(io::Error::other)??)?;
            }
            Ok(())
        })
    }
}

fn chunks(records: &[Record]) -> Vec<&[Record]> {
    let mut chunks = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (at, record) in records.iter().enumerate() {
        bytes += record.json().len();
        if bytes >= CHUNK_BYTES || at + 1 == records.len() {
            chunks.push(&records[start..=at]);
            start = at + 1;
            bytes = 0;
        }
    }
    chunks
}

/// An open output that is lent to a blocking thread for each call.
///
/// A call that is cancelled never gives it back, since nobody knows how much it wrote.
pub(super) struct BlockingOutput<T>(Mutex<Option<T>>);

impl<T: Send + 'static> BlockingOutput<T> {
    pub(super) fn closed() -> Self {
        Self(Mutex::new(None))
    }

    /// Replaces the output with what `open` makes of the one before, if any.
    pub(super) async fn open(
        &self,
        open: impl FnOnce(Option<T>) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        let mut slot = self.0.lock().await;
        let before = slot.take();
        *slot = Some(es_pipe_core::plumbing::spawn_blocking(move || open(before)).await??);
        Ok(())
    }

    pub(super) async fn lend<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let mut slot = self.0.lock().await;
        let mut output = slot.take().ok_or_else(|| {
            Error::new(ErrorKind::Output, "the output is not open, or a write to it never finished")
        })?;
        let (result, output) =
            es_pipe_core::plumbing::spawn_blocking(|| (work(&mut output), output)).await?;
        *slot = Some(output);
        result
    }
}

impl<T> fmt::Debug for BlockingOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The error for a failed write to the output called `name`.
pub(super) fn cannot_write(name: impl fmt::Display, cause: io::Error) -> Error {
    let closed = cause.kind() == io::ErrorKind::BrokenPipe;
    let kind = if closed { ErrorKind::OutputClosed } else { ErrorKind::Output };
    Error::new(kind, format!("cannot write {name}")).with_source(cause)
}
