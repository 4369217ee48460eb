//! `impl Source` for a snapshot.
//!
//! One task fetches each segment's stored fields in order, and cuts them into runs of chunks. Each
//! run becomes a batch on a blocking thread, and `read` takes those in the same order.

use std::num::NonZero;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use es_pipe_core::plumbing::{spawn, spawn_blocking};
use es_pipe_core::{
    Batch, Error, ErrorKind, Remedy, Result, Source, SourceContext, SourceInfo, async_trait,
};
use es_pipe_lucene::{Checksum, Chunk, FOOTER_BYTES};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::contents::Snapshot;
use super::position::{self, Position, Progress, VERSION};
use super::seed::Seeding;
use super::segment::SegmentOf;
use super::unpack::Unpacker;
use crate::versioned;

/// Opening a segment takes a few requests in a row, so the next ones are opened meanwhile.
const SEGMENTS_AHEAD: usize = 3;

type Unpacking = JoinHandle<Result<Batch>>;

pub struct SnapshotSource {
    snapshot: Snapshot,
    seeding: Option<Arc<Seeding>>,
    running: Option<Running>,
}

struct Running {
    batches: mpsc::Receiver<Unpacking>,
    reader: JoinHandle<Result<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl SnapshotSource {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, seeding: None, running: None }
    }

    pub(super) fn for_seed(snapshot: Snapshot, seeding: Seeding) -> Self {
        Self { snapshot, seeding: Some(Arc::new(seeding)), running: None }
    }

    /// The segments that are left of this process's share, each with how far it is read.
    fn unread(&self, context: &SourceContext) -> Result<Vec<(SegmentOf, Progress)>> {
        let documents = |of: &SegmentOf| of.segment().live_documents();
        let mut segments = self.snapshot.segments();
        if let Some(seeding) = &self.seeding {
            segments.retain(|of| seeding.shards.contains(&of.shard.name()));
        }
        let share = position::share(segments, documents, context.shard());
        let mut unread = Vec::from_iter(share.into_iter().map(|of| (of, Progress::default())));
        let Some(saved) = versioned::position::<Position>(context, VERSION)? else {
            return Ok(unread);
        };
        let contents = &self.snapshot.0;
        let is_saved = |(of, _): &(SegmentOf, Progress)| {
            (&of.shard.index, of.shard.number, &of.segment().name)
                == (&saved.index, saved.shard, &saved.segment)
        };
        let place =
            unread.iter().position(is_saved).filter(|_| saved.uuid == contents.summary.uuid);
        let Some(place) = place else {
            let message = format!(
                "cannot resume: the job began with the snapshot {}, and would now read another, {}",
                saved.snapshot, contents.summary.name
            );
            let mut error = Error::new(ErrorKind::JobChanged, message);
            if saved.snapshot != contents.summary.name {
                error = error.with_remedy(Remedy::SetTo("at", saved.snapshot));
            }
            return Err(error.with_remedy(Remedy::StartOver));
        };
        unread[place].1 = saved.progress;
        unread.drain(..place);
        unread.retain(|(of, progress)| progress.document < of.segment().documents);
        Ok(unread)
    }
}

#[async_trait]
impl Source for SnapshotSource {
    /// The identity leaves the snapshot out, so that a job can be told which one it began with.
    fn info(&self) -> SourceInfo {
        let store = self.snapshot.store();
        let expression = &self.snapshot.0.expression;
        let identity = json!(["snapshot", store.identity(), expression]).to_string();
        let info = SourceInfo::new(format!("{store}{expression}")).with_identity(identity);
        let info = info.resumable(true).shardable(true);
        let summary = &self.snapshot.0.summary;
        if self.seeding.is_some() { info } else { info.with_snapshot(&summary.name, &summary.uuid) }
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.running = None;
        let unread = self.unread(context)?;
        let left = unread.iter().map(|(of, progress)| of.segment().documents - progress.document);
        context.expect_work(left.map(u64::from).sum());

        // Half of the source's memory is for what is fetched, and half for what is unpacked.
        let threads = std::thread::available_parallelism().map_or(2, NonZero::get).min(32);
        let budget = context.read_ahead_bytes() / 2;
        let (sender, batches) = mpsc::channel(threads);
        let reader = Reader {
            snapshot: self.snapshot.clone(),
            seeding: self.seeding.clone(),
            sender,
            step: (budget / 4).clamp(64 << 10, 8 << 20),
            batch_bytes: (budget / (threads + 2)).max(64 << 10),
            batch_records: context.batch_records(),
        };
        self.running = Some(Running { batches, reader: spawn(reader.read_all(unread)) });
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(running) = &mut self.running else { return Ok(None) };
        if let Some(unpacking) = running.batches.recv().await {
            return unpacking.await?.map(Some);
        }
        let ending = (&mut running.reader).await;
        self.running = None;
        ending?.map(|()| None)
    }

    async fn close(&mut self) {
        self.running = None;
    }
}

struct Reader {
    snapshot: Snapshot,
    seeding: Option<Arc<Seeding>>,
    sender: mpsc::Sender<Unpacking>,
    /// The bytes to fetch in one request.
    step: usize,
    batch_bytes: usize,
    batch_records: usize,
}

impl Reader {
    async fn read_all(self, unread: Vec<(SegmentOf, Progress)>) -> Result<()> {
        let step = self.step;
        let seeding = self.seeding.clone();
        let open = move |(of, progress): (SegmentOf, Progress)| {
            let seeding = seeding.clone();
            spawn(async move {
                of.open(step, seeding.as_deref()).await.map(|opened| (opened, progress))
            })
        };
        let mut opened = stream::iter(unread).map(open).buffered(SEGMENTS_AHEAD);
        while let Some(next) = opened.next().await {
            let ((segment, start), progress) = next??;
            let name = match &self.seeding {
                Some(seeding) => seeding.name.clone(),
                None => self.snapshot.picked()[&segment.of.shard.index].clone(),
            };
            let unpacker = Arc::new(Unpacker::new(segment, name, self.seeding.clone()));
            let read = self.read_segment(&unpacker, start, progress).await;
            read.map_err(|error| unpacker.segment.of.failed(error))?;
        }
        Ok(())
    }

    /// `start` is the first bytes of its stored fields.
    async fn read_segment(
        &self,
        unpacker: &Arc<Unpacker>,
        start: Bytes,
        saved: Progress,
    ) -> Result<()> {
        let segment = &unpacker.segment;
        let file = &segment.file;
        let mut at = saved;
        let mut window = BytesMut::new();
        if at.document == 0 {
            window.extend_from_slice(&start);
            at = Progress::default();
            at.pass(&window.split_to(segment.stored.start));
        }
        drop(start);
        let mut ranges = file.stream(at.offset + window.len() as u64..file.length(), self.step);

        let mut run = Vec::new();
        let mut run_bytes = 0;
        let mut run_start = at.document;
        while at.document < segment.of.segment().documents {
            let chunk = segment.stored.chunk(&window, at.document);
            let Some(chunk) = chunk.map_err(|flaw| file.flawed(flaw))? else {
                let truncated = || file.flawed(es_pipe_lucene::Error::Truncated);
                window.extend_from_slice(&ranges.try_next().await?.ok_or_else(truncated)?);
                continue;
            };
            run_bytes += chunk.unpacked_size();
            let run_documents = (chunk.documents.end - run_start) as usize;
            if !run.is_empty()
                && (run_bytes > self.batch_bytes || run_documents > self.batch_records)
            {
                self.send(unpacker, std::mem::take(&mut run), at).await;
                run_bytes = chunk.unpacked_size();
                run_start = at.document;
            }
            let bytes = window.split_to(chunk.size).freeze();
            at.pass(&bytes);
            at.document = chunk.documents.end;
            run.push((chunk, bytes));
        }

        // The last batch waits for the checksum, so that no position is past a damaged file.
        // Old formats have two numbers before the footer.
        if file.length().saturating_sub(at.offset) > 2 * 10 + FOOTER_BYTES as u64 {
            return Err(file.flawed("is damaged: it goes on after its last document"));
        }
        while let Some(range) = ranges.try_next().await? {
            window.extend_from_slice(&range);
        }
        at.pass(&window.split_to(window.len().saturating_sub(FOOTER_BYTES)));
        if let Err(flaw) = Checksum(at.checksum).check(&window) {
            let error =
                file.flawed(format!("{flaw}, so some documents that came from it may be too"));
            return Err(if saved.document == 0 {
                error
            } else {
                error.with_remedy(Remedy::StartOver)
            });
        }
        self.send(unpacker, run, at).await;
        Ok(())
    }

    /// Waits for room, and has the chunks unpacked. `progress` is what follows them.
    async fn send(&self, unpacker: &Arc<Unpacker>, run: Vec<(Chunk, Bytes)>, progress: Progress) {
        // The receiver goes only with this task.
        let Ok(room) = self.sender.reserve().await else { return };
        let of = &unpacker.segment.of;
        let summary = &self.snapshot.0.summary;
        let position = Position {
            version: VERSION,
            snapshot: summary.name.clone(),
            uuid: summary.uuid.clone(),
            index: of.shard.index.clone(),
            shard: of.shard.number,
            segment: of.segment().name.clone(),
            progress,
        };
        let shows_indices = self.snapshot.picked().len() > 1;
        let unpacker = Arc::clone(unpacker);
        room.send(spawn_blocking(move || {
            let batch = unpacker.batch(&run)?;
            let documents = run.iter().map(|(chunk, _)| chunk.documents.len() as u64).sum();
            let batch = batch.at(json!(position)).covering(documents);
            Ok(if shows_indices { batch.showing_indices() } else { batch })
        }));
    }
}

impl Progress {
    /// Moves past the next bytes of the file.
    fn pass(&mut self, bytes: &[u8]) {
        let mut checksum = Checksum(self.checksum);
        checksum.add(bytes);
        self.checksum = checksum.0;
        self.offset += bytes.len() as u64;
    }
}
