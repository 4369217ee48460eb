//! `impl Source` for files.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use es_pipe_core::plumbing::in_current_span;
use es_pipe_core::{Batch, Error, Result, Source, SourceContext, SourceInfo};
use tokio::sync::{Semaphore, mpsc};

use super::discover::Found;
use super::format::Format;
use super::listed::Listed;
#[cfg(feature = "archives")]
use super::members::read_archive;
use super::options::Options;
use super::packer::{Conversion, Message, Packer};
use super::reader::Reader;
use super::table::FileTable;
use super::{follow, position};
use crate::table::Table;

/// How long the reader may stay silent before a part-filled bundle is taken from it.
const IDLE: Duration = Duration::from_millis(100);

/// Reads files, folders, globs, http(s) URLs and stdin (`-`), as a stream.
///
/// Each input's [`Format`] follows from its name, and its compression from its first bytes. A record
/// that cannot be read is rejected alone. A file that cannot be read ends the run if it is the only
/// one named, and is otherwise [skipped](Batch::reject_input).
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline};
/// use es_pipe_sources::{CellType, FileSource};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("stock.csv");
/// std::fs::write(&path, "sku;qty\r\n00123;7\r\n")?;
/// let source = FileSource::builder([path]).column_type("qty", CellType::Int).build()?;
/// let sink = MemorySink::new();
/// Pipeline::new(source, sink.clone()).run().await?;
/// assert_eq!(sink.lines(), [r#"{"sku":"00123","qty":7}"#]);
/// # Ok(()) }
/// ```
///
/// # Resuming and shards
///
/// Everything but stdin and pipes can resume and be sharded. A resumed job reads a file again from
/// its start, checks that what it took is unchanged, and takes the rest. Each shard scans every
/// data file and keeps its own share, so shares stay the same as files grow or are added.
/// [Followed](super::FileSourceBuilder::follow) logs resume at a byte, and cannot be sharded.
pub struct FileSource {
    found: Arc<Found>,
    options: Arc<Options>,
    reading: Option<OpenFiles>,
    followed: Option<mpsc::Receiver<Result<Batch>>>,
}

struct OpenFiles {
    messages: mpsc::UnboundedReceiver<Message>,
    packer: std::sync::Weak<Mutex<Packer>>,
    room: Arc<Semaphore>,
    ready: VecDeque<Batch>,
    unreadable: Vec<(String, Error)>,
    /// In a job, skipped files are tried again by each run, so they are counted only at its end.
    defers_unreadable: bool,
    is_collection: bool,
    has_ended: bool,
}

impl Drop for OpenFiles {
    fn drop(&mut self) {
        self.room.close();
    }
}

impl FileSource {
    pub(super) fn from_parts(found: Arc<Found>, options: Arc<Options>) -> Self {
        Self { found, options, reading: None, followed: None }
    }

    /// The local files that it reads, in order, with `-` for stdin.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.found.listed.iter().filter_map(Listed::local_path)
    }

    /// The format of each input, as far as it is known before any is opened.
    pub fn formats(&self) -> impl Iterator<Item = Option<Format>> {
        self.found.inputs().map(|input| input.format(&self.options))
    }

    /// Whether it [follows](super::FileSourceBuilder::follow) its files, and so never ends.
    pub fn is_following(&self) -> bool {
        self.options.follows
    }

    /// Its rows, if it has a table, can be read twice, and may be inspected.
    #[doc(hidden)]
    pub fn table(&self) -> Option<Arc<dyn Table>> {
        let is_table = |format: Option<Format>| {
            matches!(format, Some(Format::Csv | Format::Tsv | Format::Sheet | Format::Parquet))
        };
        let can_look = self.options.inspects && !self.options.follows && !self.has_stream();
        if !can_look || !self.formats().any(is_table) {
            return None;
        }
        Some(Arc::new(FileTable::new(Arc::clone(&self.found), Arc::clone(&self.options))))
    }

    fn has_stream(&self) -> bool {
        self.found.has_stream
    }
}

/// A clone has the same inputs and options, and has not been opened.
impl Clone for FileSource {
    fn clone(&self) -> Self {
        Self {
            found: Arc::clone(&self.found),
            options: Arc::clone(&self.options),
            reading: None,
            followed: None,
        }
    }
}

impl std::fmt::Debug for FileSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FileSource").field("inputs", &self.found.names).finish_non_exhaustive()
    }
}

#[async_trait]
impl Source for FileSource {
    fn info(&self) -> SourceInfo {
        let name = match &self.found.names[..] {
            [first, _, _, _, ..] => format!("{first} and {} more", self.found.names.len() - 1),
            names => names.join(", "),
        };
        let info =
            SourceInfo::new(name).with_identity(self.options.identity(&self.found.identities));
        info.resumable(!self.has_stream()).shardable(!self.has_stream() && !self.options.follows)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        let options = Arc::new(self.options.for_version(position::version_of(context)?));
        if options.follows {
            self.followed = Some(follow::start(self.found.arguments.clone(), options, context)?);
            return Ok(());
        }
        let Found { listed, unreadable, is_collection, .. } = &*self.found;
        let lengths = || listed.iter().map(|input| Some(input.stamp()?.length));
        if let Some(total) = lengths().sum() {
            context.expect_work(total);
        }
        if *is_collection || lengths().any(|length| length.is_some()) {
            context.expect_files((listed.len() + unreadable.len()) as u64);
        }

        let (conversions, messages) = mpsc::unbounded_channel();
        let (packer, room) = Packer::new(conversions, context, !is_collection);
        let packer = Arc::new(Mutex::new(packer));
        let mut reading = OpenFiles {
            messages,
            packer: Arc::downgrade(&packer),
            room,
            ready: VecDeque::new(),
            unreadable: Vec::new(),
            defers_unreadable: context.is_checkpointed(),
            is_collection: *is_collection,
            has_ended: false,
        };
        let reader = Reader::new(Arc::clone(&self.found), options, context.clone(), packer);
        // Not a blocking task, as a runtime would wait for ever on one that reads an idle stdin.
        std::thread::Builder::new()
            .name("es-pipe-reader".into())
            .spawn(in_current_span(|| reader.run(read_archive)))?;
        // An input that cannot be read at all must show before the output is touched.
        if !self.has_stream() {
            reading.fetch().await?;
        }
        self.reading = Some(reading);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        if let Some(batches) = &mut self.followed {
            return batches.recv().await.unwrap_or_else(|| Err(died())).map(Some);
        }
        let unopened = || Error::usage("a file source must be opened before it is read");
        let reading = self.reading.as_mut().ok_or_else(unopened)?;
        while reading.ready.is_empty() && !reading.has_ended {
            reading.fetch().await?;
        }
        Ok(reading.ready.pop_front())
    }

    async fn close(&mut self) {
        self.reading = None;
        self.followed = None;
    }
}

impl OpenFiles {
    async fn fetch(&mut self) -> Result<()> {
        match self.next_conversion().await? {
            Some((conversion, _room)) => {
                let converted = conversion.await?;
                self.ready.extend(converted.batches);
                self.unreadable.extend(converted.unreadable);
            }
            None => self.has_ended = true,
        }
        if let Some((name, error)) = self.unreadable.pop_if(|_| !self.is_collection) {
            return Err(error.context(format!("cannot read {name}")));
        }
        if !self.unreadable.is_empty() && (self.has_ended || !self.defers_unreadable) {
            let mut batch = Batch::new();
            self.unreadable
                .drain(..)
                .for_each(|(name, error)| batch.reject_input_with(name, &error));
            self.ready.push_back(batch);
        }
        Ok(())
    }

    async fn next_conversion(&mut self) -> Result<Option<Conversion>> {
        loop {
            if let Ok(message) = tokio::time::timeout(IDLE, self.messages.recv()).await {
                return message.unwrap_or_else(|| Err(died()));
            }
            // With the lock held and no message waiting, nothing can get ahead of this bundle.
            if let Some(packer) = self.packer.upgrade()
                && let Ok(mut packer) = packer.try_lock()
                && self.messages.is_empty()
                && let Some(conversion) = packer.take()
            {
                return Ok(Some((conversion, None)));
            }
        }
    }
}

fn died() -> Error {
    Error::other("the thread that reads the input died")
}

#[cfg(not(feature = "archives"))]
fn read_archive(_: &Reader, _: &super::input::Input) -> Result<()> {
    Err(super::complaint::flaw("reading an archive needs the archives feature of es-pipe-sources"))
}
