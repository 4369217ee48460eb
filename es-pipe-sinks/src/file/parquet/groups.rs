//! Makes row groups of lines. Other threads take the lines apart, while this one compresses.

use std::collections::VecDeque;
use std::io::{self, BufRead, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use bytes::Bytes;
use es_pipe_core::Record;
use parquet::file::writer::SerializedFileWriter;

use super::columns::Columns;
use super::kind::{Kind, Members};
use super::leaf::Leaf;
use super::spool::changed;

/// A row group is held in memory, and this is about how much of the lines it takes.
const GROUP_BYTES: usize = 32 << 20;
/// The same for what a thread takes apart at a time.
const PIECE_BYTES: usize = 2 << 20;
const LEVEL_BYTES: usize = 4;
/// More would wait for the thread that compresses.
const MOST_THREADS: usize = 3;

/// The values of some records, by column.
type Piece = Vec<Leaf>;

/// A thread that answers each text with a piece.
struct Worker {
    texts: Sender<Bytes>,
    pieces: Receiver<Option<Piece>>,
}

/// Writes all `lines` to `file`, and moves each group from there to `out`.
pub(super) fn write(
    mut lines: impl BufRead,
    kinds: &Members<Kind>,
    file: &mut SerializedFileWriter<Vec<u8>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let level_bytes = file.schema_descr().num_columns() * LEVEL_BYTES;
    thread::scope(|scope| {
        let start = |_| Worker::start(scope, Columns::new(kinds)?);
        let workers: Vec<_> =
            (0..MOST_THREADS.min(*crate::CORES)).map(start).collect::<io::Result<_>>()?;
        // The sizes of the pieces in the making: enough to keep all busy while a group is compressed.
        let mut ordered = VecDeque::new();
        let ahead = 2 * workers.len() * PIECE_BYTES;
        let mut next_to_give = workers.iter().cycle();
        let mut group = Vec::new();
        let mut group_bytes = 0;
        for worker in workers.iter().cycle() {
            while ordered.iter().sum::<usize>() < ahead
                && let Some((text, bytes)) = next_text(&mut lines, level_bytes)?
            {
                next_to_give.next().and_then(|it| it.texts.send(text).ok()).ok_or_else(changed)?;
                ordered.push_back(bytes);
            }
            let bytes = ordered.pop_front();
            if let Some(bytes) = bytes {
                group.push(worker.pieces.recv().ok().flatten().ok_or_else(changed)?);
                group_bytes += bytes;
            }
            if group_bytes >= GROUP_BYTES || (bytes.is_none() && group_bytes > 0) {
                write_group(std::mem::take(&mut group), file)?;
                out.write_all(&std::mem::take(file.inner_mut()))?;
                group_bytes = 0;
            }
            if bytes.is_none() {
                break;
            }
        }
        Ok(())
    })
}

impl Worker {
    fn start<'s>(scope: &'s Scope<'s, '_>, mut columns: Columns) -> io::Result<Self> {
        let (texts, to_do) = mpsc::channel();
        let (done, pieces) = mpsc::channel();
        let work = move || {
            to_do.iter().try_for_each(|text| done.send(take_apart(&text, &mut columns))).is_ok()
        };
        thread::Builder::new().spawn_scoped(scope, work)?;
        Ok(Self { texts, pieces })
    }
}

/// Whole lines for one piece, and the size of that, where each line takes `level_bytes` more.
fn next_text(lines: &mut impl BufRead, level_bytes: usize) -> io::Result<Option<(Bytes, usize)>> {
    let mut text = Vec::with_capacity(PIECE_BYTES);
    let mut levels = 0;
    while text.len() + levels < PIECE_BYTES && lines.read_until(b'\n', &mut text)? > 0 {
        levels += level_bytes;
    }
    let bytes = text.len() + levels;
    Ok((bytes > 0).then(|| (text.into(), bytes)))
}

/// `None` if a line is not of the kinds.
fn take_apart(text: &Bytes, columns: &mut Columns) -> Option<Piece> {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        columns.push(Record::from_document(text.slice(start..end)).ok()?.root())?;
        start = end + 1;
    }
    (start == text.len()).then(|| columns.take_leaves())
}

fn write_group(pieces: Vec<Piece>, file: &mut SerializedFileWriter<Vec<u8>>) -> io::Result<()> {
    let mut pieces = Vec::from_iter(pieces.into_iter().map(Vec::into_iter));
    let mut group = file.next_row_group()?;
    while let Some(mut column) = group.next_column()? {
        for piece in &mut pieces {
            piece.next().ok_or_else(changed)?.write(column.untyped())?;
        }
        column.close()?;
    }
    group.close()?;
    Ok(())
}
