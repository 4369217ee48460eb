//! The sink for rejected records.

mod log;
mod marker;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Resend, Result, Shard, plumbing};
use es_pipe_core::{Sink, SinkContext, SinkInfo};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::log::Log;
use super::OutputFormat;
use super::compression::Compression;
use super::job_files::JobFiles;
use super::output::{BlockingOutput, Encoder};
use super::paths;
use super::tally::Committed;

/// Keeps a run's [rejects](es_pipe_core::Pipeline::rejects) in a file that can be mended and loaded
/// again.
///
/// The file is made only when there is something to put in it, and nothing that was in it before is
/// lost. In a checkpointed job, each rejection is there once, however often the job was killed.
/// Clones share the file, so keep one to ask for its [`path`](Self::path).
///
/// ```
/// use es_pipe_core::{Error, MemorySink, Pipeline, Record, StreamSource};
/// use es_pipe_sinks::RejectsFile;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// let rejects = RejectsFile::in_folder(folder.path());
/// let source = StreamSource::from_values([serde_json::json!({ "name": null })]);
/// let refuse = |_: Record, _: &mut Vec<Record>| Err(Error::other("it has no name"));
/// let pipeline = Pipeline::new(source, MemorySink::new()).transform(refuse);
/// assert!(pipeline.rejects(rejects.clone()).run().await.is_err());
/// assert!(std::fs::read_to_string(rejects.path().unwrap())?.contains("it has no name"));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct RejectsFile {
    choice: Choice,
    inputs: JobFiles,
    output: Arc<BlockingOutput<Output>>,
    used: Arc<Mutex<Option<PathBuf>>>,
}

#[derive(Debug, Clone)]
enum Choice {
    NewIn(PathBuf),
    Named(PathBuf),
}

/// What a checkpoint holds.
#[derive(Serialize, Deserialize)]
struct SavedRejects {
    path: String,
    #[serde(flatten)]
    committed: Committed,
}

const PREFIX: &str = "es-pipe-rejects-";

impl RejectsFile {
    /// A new file in `folder`, named `es-pipe-rejects-TIME-RANDOM.ndjson`. A job that resumes goes
    /// on with the file that it has.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self::new(Choice::NewIn(folder.into()))
    }

    /// The file at `path`, which is added to if it exists.
    ///
    /// Each shard has its own: `{shard}` in the path stands for its index, and without that,
    /// shard 2 of `bad.ndjson` is `bad-2.ndjson`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self::new(Choice::Named(path.into()))
    }

    /// Names the files that the run reads, with `-` for stdin. The sink refuses to open if its
    /// file is one of them, under any name.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = JobFiles::reading(paths);
        self
    }

    /// Where the entries are, or `None` while there is no file with any.
    pub fn path(&self) -> Option<PathBuf> {
        crate::lock(&self.used).clone()
    }

    fn new(choice: Choice) -> Self {
        let output = Arc::new(BlockingOutput::closed());
        Self { choice, inputs: JobFiles::default(), output, used: Arc::default() }
    }

    fn publish_path(&self, path: Option<&Path>) {
        *crate::lock(&self.used) = path.map(Path::to_owned);
    }

    fn open_blocking(&self, context: &SinkContext) -> Result<Output> {
        let named = match &self.choice {
            Choice::Named(path) => Some(for_shard(path, context.shard())),
            Choice::NewIn(_) => None,
        };
        let compression = named.as_deref().map_or(Ok(None), Compression::of)?;
        let encoder = Encoder { format: OutputFormat::ndjson(), compression };
        if let Some(path) = &named {
            // It is not quoted, as it may have a password.
            if path.to_string_lossy().contains("://") && !path.exists() {
                let error =
                    Error::usage("this job keeps its rejects in a local file, not at a URL");
                return Err(error.with_remedy(Remedy::Set("rejects")));
            }
            self.inputs.refuse_path(path)?;
            if paths::is_stream(path) {
                let stream = paths::open_stream(path).map_err(|cause| failed(path, cause))?;
                return Ok(Output {
                    encoder,
                    path: path.clone(),
                    destination: Destination::Stream(stream),
                });
            }
        }

        let mut resumed = None;
        if let Some(SavedRejects { path, committed }) = context.saved_state()? {
            let path = self.saved_path(&path, named.as_deref());
            self.inputs.refuse_path(&path)?;
            let mut log = Log::new(path.clone(), context.job_token());
            if log.go_back_to(&committed).map_err(|cause| failed(&path, cause))? {
                resumed = Some(log).filter(|log| !log.is_empty());
            } else {
                let path = path.display();
                context.note(format!("the job's earlier rejects in {path} were changed or moved"));
            }
        }

        let is_ours = |path: &Path| file_name(path).starts_with(PREFIX);
        let path = match (&self.choice, named, &resumed) {
            (_, Some(named), _) => named,
            (_, None, Some(log)) if is_ours(log.path()) => log.path().to_owned(),
            (Choice::NewIn(folder) | Choice::Named(folder), ..) => folder.join(new_name()),
        };
        let real = paths::resolve(&path).map_err(|cause| failed(&path, cause))?;
        let mut log = match resumed.filter(|log| log.path() == real) {
            Some(log) => log,
            None => Log::adopt(real, context.job_token()).map_err(|cause| failed(&path, cause))?,
        };
        log.find_stranded(&encoder).map_err(|cause| failed(&path, cause))?;
        self.publish_path((!log.is_empty()).then_some(&path));
        Ok(Output { encoder, path, destination: Destination::File(log) })
    }

    /// The file that a checkpoint names, whose text cannot spell a name that is not UTF-8.
    fn saved_path(&self, saved: &str, named: Option<&Path>) -> PathBuf {
        let (Choice::NewIn(folder) | Choice::Named(folder)) = &self.choice;
        let usual = named.map_or_else(|| folder.join(&*file_name(saved.as_ref())), Into::into);
        let real = paths::resolve(&usual).ok().filter(|real| real.to_string_lossy() == saved);
        real.unwrap_or_else(|| saved.into())
    }

    async fn with_output<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Output) -> io::Result<R> + Send + 'static,
    ) -> Result<R> {
        self.output.lend(|output| work(output).map_err(|cause| failed(&output.path, cause))).await
    }
}

#[async_trait]
impl Sink for RejectsFile {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("the rejects file").with_resend(Resend::Safe)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let this = self.clone();
        let context = context.clone();
        self.output
            .open(move |before| {
                // It holds the file's lock.
                drop(before);
                this.open_blocking(&context)
            })
            .await
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let entries = records.to_vec();
        let path = self.with_output(move |Output { encoder, path, destination }| {
            match destination {
                Destination::File(log) => log.append(encoder, entries)?,
                Destination::Stream(stream) => encoder.write_records(&entries, stream)?,
            }
            Ok(path.clone())
        });
        self.publish_path(Some(&path.await?));
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.with_output(|output| {
            let Destination::File(log) = &mut output.destination else { return Ok(None) };
            let path = log.path().to_string_lossy().into_owned();
            Ok(Some(json!(SavedRejects { path, committed: log.commit()? })))
        })
        .await
    }

    async fn finish(&self) -> Result<()> {
        self.with_output(|output| match &mut output.destination {
            Destination::File(log) => log.close(),
            Destination::Stream(_) => Ok(()),
        })
        .await
    }
}

struct Output {
    encoder: Encoder,
    /// As messages spell it.
    path: PathBuf,
    destination: Destination,
}

enum Destination {
    File(Log),
    Stream(File),
}

fn failed(path: &Path, cause: io::Error) -> Error {
    let message = format!("cannot write the rejects to {}", path.display());
    Error::new(ErrorKind::Output, message).with_source(cause).with_remedy(Remedy::Set("rejects"))
}

fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

fn new_name() -> String {
    let now = jiff::Timestamp::now();
    let random = RandomState::new().hash_one(now) as u32;
    format!("{PREFIX}{}-{random:08x}.ndjson", now.strftime("%Y%m%dT%H%M%SZ"))
}

fn for_shard(path: &Path, shard: Shard) -> PathBuf {
    plumbing::path_for_shard(path, shard).unwrap_or_else(|| {
        if shard.is_whole() || paths::is_stream(path) {
            return path.to_owned();
        }
        let name = file_name(path);
        let stem = path.file_prefix().unwrap_or_default().to_string_lossy();
        let extensions = name.strip_prefix(&*stem).unwrap_or_default();
        path.with_file_name(format!("{stem}-{}{extensions}", shard.index()))
    })
}
