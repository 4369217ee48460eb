//! A checkpoint store in one JSON file: a stored format, which every later release must open.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::lock::{self, FileLock};
use super::{Checkpoint, Claim, JobKey, Saved};
use crate::{ErrorKind, Result};

const VERSION: u64 = 1;
/// A file that has no mark within this many bytes is not read further. It may be someone's data.
const OPENING: u64 = 4096;
/// How long a save waits for those of other jobs.
const PATIENCE: Duration = Duration::from_secs(15);

/// Keeps any number of jobs and shards in one JSON file, which processes can share.
///
/// The first save creates the file. Each save writes a hidden file beside it and renames that, so
/// the folder must be writable, on a file system that has locks. A file that holds anything else is
/// never written to.
///
/// ```
/// use es_pipe_core::{Checkpoint, FileCheckpoint, JobKey};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("jobs.json");
/// let job = JobKey::new("nightly", 0);
/// FileCheckpoint::new(&path).save(&job, 0, "{}").await?;
/// assert_eq!(FileCheckpoint::new(&path).jobs().await?, [job]);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct FileCheckpoint {
    path: PathBuf,
}

#[derive(Deserialize)]
struct Header {
    es_pipe_checkpoint: u64,
}

#[derive(Serialize, Deserialize)]
struct Content<State> {
    es_pipe_checkpoint: u64,
    jobs: Vec<StoredJob<State>>,
}

/// A job of many files has a state of many megabytes, so that is borrowed or skipped.
#[derive(Serialize, Deserialize)]
struct StoredJob<State> {
    job: String,
    shard: u32,
    generation: u64,
    state: State,
}

impl<State> StoredJob<State> {
    fn is(&self, job: &JobKey) -> bool {
        self.job == job.name() && self.shard == job.shard()
    }
}

impl FileCheckpoint {
    /// The store at `path`. Nothing is touched yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Runs `work` on a blocking thread, with the file's real path.
    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let result = crate::plumbing::spawn_blocking(move || work(&lock::resolve(&path)?)).await?;
        result.map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => {
                lock::cannot_use(&self.path, cause).with_kind(ErrorKind::Unavailable)
            }
            _ => lock::cannot_use(&self.path, cause),
        })
    }
}

#[async_trait]
impl Checkpoint for FileCheckpoint {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        let job = job.clone();
        self.with_file(move |path| {
            let text = read(path)?;
            let stored = parse(&text)?.into_iter().find(|stored| stored.is(&job));
            Ok(stored.map(|stored| Saved::new(stored.generation, stored.state.get())))
        })
        .await
    }

    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
        self.save_shared(job, replaces, Arc::new(state.into())).await
    }

    async fn save_shared(&self, job: &JobKey, replaces: u64, state: Arc<String>) -> Result<()> {
        let key = job.clone();
        let work = move |path: &Path| {
            let state = serde_json::from_str(&state)
                .map_err(|_| io::Error::other("a state must be JSON"))?;
            replace(path, &key, replaces, state)
        };
        let saved = self.with_file(work).await?;
        if saved { Ok(()) } else { Err(lock::overtaken(job, self.path.display())) }
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        let key = |stored: StoredJob<&RawValue>| JobKey::new(stored.job, stored.shard);
        self.with_file(move |path| Ok(parse(&read(path)?)?.into_iter().map(key).collect())).await
    }

    async fn claim(&self, job: &JobKey) -> Result<Claim> {
        lock::claim_beside(&self.path, job).await
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    let mut text = Vec::new();
    Read::take(&mut file, OPENING).read_to_end(&mut text)?;
    if !text.is_empty() {
        memchr::memmem::find(&text, b"\"es_pipe_checkpoint\"").ok_or_else(foreign)?;
        file.read_to_end(&mut text)?;
    }
    Ok(text)
}

fn parse(text: &[u8]) -> io::Result<Vec<StoredJob<&RawValue>>> {
    // As `mktemp` leaves it. No save does, since each is synced before its rename.
    if text.is_empty() {
        return Ok(Vec::new());
    }
    match serde_json::from_slice::<Content<&RawValue>>(text) {
        Ok(content) if content.es_pipe_checkpoint <= VERSION => Ok(content.jobs),
        _ => match serde_json::from_slice::<Header>(text) {
            Ok(header) if header.es_pipe_checkpoint > VERSION => {
                Err(io::Error::other("a newer es-pipe wrote it; upgrade to continue its jobs"))
            }
            _ => Err(foreign()),
        },
    }
}

fn foreign() -> io::Error {
    io::Error::other(
        "it is damaged or not a checkpoint, and was left as it is; \
         name another file, or delete it to start its jobs over",
    )
}

/// `false` if the stored generation is not `replaces`.
fn replace(path: &Path, job: &JobKey, replaces: u64, state: &RawValue) -> io::Result<bool> {
    let Some(_writing) = FileLock::take(lock::beside(path, "lock"), PATIENCE)? else {
        let stuck = "another process is stuck in the middle of saving to it";
        return Err(io::Error::new(io::ErrorKind::WouldBlock, stuck));
    };
    let alone = generation_if_alone(path, job);
    let text = if alone.is_some() { Vec::new() } else { read(path)? };
    let mut jobs = parse(&text)?;
    let stored = alone.or_else(|| Some(jobs.iter().find(|stored| stored.is(job))?.generation));
    if stored.unwrap_or(0) != replaces {
        return Ok(false);
    }
    jobs.retain(|stored| !stored.is(job));
    let generation = replaces.saturating_add(1);
    jobs.push(StoredJob { job: job.name().to_owned(), shard: job.shard(), generation, state });
    jobs.sort_by(|a, b| (&a.job, a.shard).cmp(&(&b.job, b.shard)));
    write_atomically(path, &Content { es_pipe_checkpoint: VERSION, jobs }).map(|()| true)
}

/// The generation of `job`, if the file holds nothing else, and so need not be held in memory.
fn generation_if_alone(path: &Path, job: &JobKey) -> Option<u64> {
    let file = BufReader::new(File::open(path).ok()?);
    match serde_json::from_reader::<_, Content<IgnoredAny>>(file).ok()? {
        Content { es_pipe_checkpoint: VERSION, jobs } if jobs.len() == 1 && jobs[0].is(job) => {
            Some(jobs[0].generation)
        }
        _ => None,
    }
}

fn write_atomically(path: &Path, content: &Content<&RawValue>) -> io::Result<()> {
    crate::plumbing::replace_file(path, &lock::beside(path, "new"), |out| {
        serde_json::to_writer_pretty(&mut *out, content)?;
        writeln!(out)
    })
}
