//! Numbers frames, drops those that are not this run's, and bundles the rest for conversion.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use es_pipe_core::plumbing::in_current_span;
use es_pipe_core::{Error, ErrorKind, Result, Shard, SourceContext};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;

use super::convert::{self, Converted, Converter, Piece};
use super::format::Format;
use super::frame::{Frame, Kind};
use super::position::{Stamp, Tracker};

/// Shards take turns at byte ranges of this size. Unlike halves or thirds, these stay the same as
/// the file grows.
const STRIPE: u64 = 4096;
/// What a frame costs beyond its text, once it is a record.
const FRAME_OVERHEAD: usize = 128;

/// A bundle on its way through a blocking thread, and the read-ahead that it uses.
pub(super) type Conversion = (JoinHandle<Converted>, Option<OwnedSemaphorePermit>);

/// What the reader's thread sends: `None` once it has read everything.
pub(super) type Message = Result<Option<Conversion>>;

pub(super) struct Packer {
    conversions: mpsc::UnboundedSender<Message>,
    /// Read-ahead in KiB, closed when the source is.
    room: Arc<Semaphore>,
    room_kib: u32,
    runtime: Handle,
    context: SourceContext,
    stripes_by_bytes: bool,
    /// Stored bytes read from all inputs, and how many of them pieces have covered.
    pub(super) progress: Arc<AtomicU64>,
    covered: u64,
    pieces: Vec<Piece>,
    records: usize,
    bytes: usize,
    file: Option<OpenFile>,
}

struct OpenFile {
    converter: Arc<Converter>,
    tracker: Option<Tracker>,
    first_shard: u64,
    seen: u64,
    frames: Vec<(u64, Frame)>,
}

/// Whether the `turn`th share of an input, counted from the shard that its name picks, is ours.
pub(super) fn is_ours(shard: Shard, first_shard: u64, turn: u64) -> bool {
    first_shard.wrapping_add(turn) % u64::from(shard.count()) == u64::from(shard.index())
}

/// A hash of the id, if the frame is a change line.
fn id_hash(frame: &Frame) -> Option<u64> {
    let Kind::Change = frame.kind else { return None };
    let change = es_pipe_core::Record::from_change_line(frame.text.clone()).ok()?;
    Some(xxhash_rust::xxh3::xxh3_64(change.id()?.as_bytes()))
}

impl Packer {
    pub(super) fn new(
        conversions: mpsc::UnboundedSender<Message>,
        context: &SourceContext,
        stripes_by_bytes: bool,
    ) -> (Self, Arc<Semaphore>) {
        // The rest of the budget is the bundle being filled, and the one being handed over.
        let room_kib = (context.read_ahead_bytes() / 2048).clamp(1, 1 << 20) as u32;
        let room = Arc::new(Semaphore::new(room_kib as usize));
        let packer = Self {
            conversions,
            room: Arc::clone(&room),
            room_kib,
            runtime: Handle::current(),
            context: context.clone(),
            stripes_by_bytes,
            progress: Arc::default(),
            covered: 0,
            pieces: Vec::new(),
            records: 0,
            bytes: 0,
            file: None,
        };
        (packer, room)
    }

    /// The size of a bundle, and of a read.
    pub(super) fn chunk_bytes(context: &SourceContext) -> usize {
        (context.read_ahead_bytes() / 8).clamp(4 << 10, 1 << 20)
    }

    pub(super) fn start_file(
        &mut self,
        converter: Converter,
        tracker: Option<Tracker>,
        first_shard: u64,
    ) {
        let converter = Arc::new(converter);
        self.file = Some(OpenFile { converter, tracker, first_shard, seen: 0, frames: Vec::new() });
    }

    #[inline]
    pub(super) fn push(&mut self, mut frame: Frame) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let number = file.seen;
        file.seen += 1;
        if let Some(tracker) = &mut file.tracker
            && !tracker.is_new(&frame)?
        {
            return if self.conversions.is_closed() { Err(closed()) } else { Ok(()) };
        }
        let shard = self.context.shard();
        if !shard.is_whole() {
            let turn = if self.stripes_by_bytes { frame.offset / STRIPE } else { number };
            // The changes of one id keep their order only within one shard.
            let (first, turn) = id_hash(&frame).map_or((file.first_shard, turn), |hash| (0, hash));
            if !is_ours(shard, first, turn) {
                return Ok(());
            }
            // A slice would keep the other shards' records in memory too.
            frame.text = Bytes::copy_from_slice(&frame.text);
            if let Kind::Bulk(action) = &mut frame.kind {
                **action = Bytes::copy_from_slice(action);
            }
        }
        self.records += 1;
        self.bytes += frame.text.len() + FRAME_OVERHEAD;
        let is_document = matches!(frame.kind, Kind::Document);
        file.frames.push((number, frame));
        if self.is_full() && !is_document { self.send() } else { Ok(()) }
    }

    fn is_full(&self) -> bool {
        self.records >= self.context.batch_records()
            || self.bytes >= Self::chunk_bytes(&self.context)
    }

    /// Ends a file that was read to its end.
    pub(super) fn finish_file(&mut self, stamp: Option<Stamp>) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.tracker.as_ref().map_or(Ok(()), Tracker::check_end)?;
        // Converting one takes long enough to deserve a core.
        let is_slow = file.converter.format == Format::Office;
        self.cut(stamp);
        self.file = None;
        self.bytes += FRAME_OVERHEAD;
        if is_slow || self.is_full() { self.send() } else { Ok(()) }
    }

    /// Ends a file that failed. What was read of it still counts.
    pub(super) fn abandon_file(&mut self) {
        if self.file.as_ref().is_some_and(|file| !file.frames.is_empty()) {
            self.cut(None);
        }
        self.file = None;
    }

    pub(super) fn skip_input(&mut self, name: &str, error: Error) {
        self.pieces.push(Piece::Unreadable(name.into(), error));
    }

    fn cut(&mut self, finished: Option<Stamp>) {
        let Some(file) = &mut self.file else { return };
        let read = self.progress.load(Ordering::Relaxed);
        let room = if finished.is_some() { 0 } else { file.frames.len() };
        self.pieces.push(Piece::Frames {
            converter: Arc::clone(&file.converter),
            frames: std::mem::replace(&mut file.frames, Vec::with_capacity(room)),
            position: file.tracker.as_ref().and_then(|tracker| tracker.position(finished)),
            work: read - std::mem::replace(&mut self.covered, read),
        });
    }

    /// Starts converting what has been pushed, if anything has.
    pub(super) fn take(&mut self) -> Option<JoinHandle<Converted>> {
        // A document's position comes with the end of its file.
        let is_record = |(_, frame): &(u64, Frame)| !matches!(frame.kind, Kind::Document);
        if self.file.as_ref().is_some_and(|file| file.frames.last().is_some_and(is_record)) {
            self.cut(None);
        }
        self.records = 0;
        self.bytes = 0;
        let pieces = std::mem::take(&mut self.pieces);
        let merge = !self.context.is_checkpointed();
        (!pieces.is_empty()).then(|| {
            self.runtime.spawn_blocking(in_current_span(move || convert::convert(pieces, merge)))
        })
    }

    fn send(&mut self) -> Result<()> {
        let kib = u32::try_from(self.bytes.div_ceil(1024)).unwrap_or(u32::MAX).min(self.room_kib);
        let room = Arc::clone(&self.room).acquire_many_owned(kib);
        let permit = self.runtime.block_on(room).map_err(|_| closed())?;
        let Some(conversion) = self.take() else { return Ok(()) };
        self.conversions.send(Ok(Some((conversion, Some(permit))))).map_err(|_| closed())
    }

    /// Sends what is left, and then how the reading ended.
    pub(super) fn close(&mut self, result: Result<()>) {
        if self.send().is_ok() {
            let _ = self.conversions.send(result.map(|()| None));
        }
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Stopped, "the source was closed")
}
