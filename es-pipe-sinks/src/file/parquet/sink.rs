//! The sink for a Parquet file.

use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use es_pipe_core::{
    Error, MetadataField, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo, plumbing,
};
use serde_json::{Value, json};

use super::spool::Spool;
use crate::file::format::reject_unless_document;
use crate::file::job_files::JobFiles;
use crate::file::output::{BlockingOutput, cannot_write};
use crate::file::paths;
use crate::file::sink::changed;

const CONFLICTS_NAMED: usize = 20;

/// Writes records to a Parquet file, in input order, with a schema that fits them all.
///
/// They wait in a hidden file beside the target, which is replaced only when the run finishes. No
/// value is rounded or dropped: a field whose values have no one type becomes a column of JSON,
/// and a [note](es_pipe_core::Report::notes) names it.
///
/// A checkpointed job resumes exactly, and a finished one writes its file anew to add to it.
/// `{shard}` in the path stands for the shard's index.
///
/// ```
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::ParquetSink;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("people.parquet");
/// let people = StreamSource::from_values([serde_json::json!({ "name": "Ada" })]);
/// Pipeline::new(people, ParquetSink::new(&path)).run().await?;
/// assert!(std::fs::read(&path)?.starts_with(b"PAR1"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct ParquetSink {
    path: PathBuf,
    /// The path with this shard's index in it, once that is known.
    name: PathBuf,
    metadata: Option<Vec<MetadataField>>,
    inputs: JobFiles,
    context: SinkContext,
    spool: BlockingOutput<Spool>,
}

impl ParquetSink {
    /// A sink for the file at `path`. Nothing is touched until it opens.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            name: path.clone(),
            path,
            metadata: Default::default(),
            inputs: Default::default(),
            context: Default::default(),
            spool: BlockingOutput::closed(),
        }
    }

    /// Leads each row with these pieces of metadata. The default is [a line's](Record::write_line).
    #[must_use]
    pub fn with_metadata(mut self, fields: impl IntoIterator<Item = MetadataField>) -> Self {
        self.metadata = Some(fields.into_iter().collect());
        self
    }

    /// Names the files that the run reads. The sink refuses to open if its file is one of them.
    #[must_use]
    pub fn with_inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs = JobFiles::reading(paths);
        self
    }

    async fn with_spool<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Spool) -> io::Result<R> + Send + 'static,
    ) -> Result<R> {
        let result = self.spool.lend(|spool| Ok(work(spool))).await?;
        result.map_err(|cause| cannot_write(self.name.display(), cause))
    }
}

#[async_trait]
impl Sink for ParquetSink {
    fn info(&self) -> SinkInfo {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        let metadata =
            self.metadata.as_ref().map(|all| Vec::from_iter(all.iter().map(|it| it.name())));
        SinkInfo::new(self.name.to_string_lossy())
            .with_identity(json!(["parquet", path.to_string_lossy(), metadata]).to_string())
            .with_resend(Resend::Safe)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let shard = context.shard();
        let name = plumbing::path_for_shard(&self.path, shard)
            .or(shard.is_whole().then(|| self.path.clone()));
        self.name = name.ok_or_else(|| Error::usage("shards need {shard} in the output's name"))?;
        if paths::is_stream(&self.name) {
            return Err(Error::usage("Parquet can be written only to a file"));
        }
        self.context = context.clone();
        let name = self.name.clone();
        let inputs = self.inputs.clone();
        let metadata = self.metadata.clone();
        let saved = context.saved_state()?;
        let resumable = context.job_token().is_some();
        let open = move |before: Option<Spool>| {
            inputs.refuse_path(&name)?;
            let failed = |cause| cannot_write(name.display(), cause);
            let spool = before.map_or_else(|| Spool::new(&name, metadata, resumable), Ok);
            let mut spool = spool.map_err(failed)?;
            if spool.go_back_to(saved).map_err(failed)? { Ok(spool) } else { Err(changed(&name)) }
        };
        self.spool.open(open).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        reject_unless_document(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let owned = records.to_vec();
        self.with_spool(move |spool| spool.append(&owned)).await
    }

    async fn flush(&self) -> Result<Option<Value>> {
        Ok(Some(json!(self.with_spool(Spool::commit).await?)))
    }

    async fn finish(&self) -> Result<()> {
        let name = self.name.display();
        if self.context.has_rejections() && self.with_spool(|it| Ok(it.spare_target())).await? {
            self.context.note(format!("{name} is left as it was, since no record got through"));
            return Ok(());
        }
        if self.with_spool(Spool::would_empty_target).await? {
            self.context.check_emptying(&name)?;
        }
        let conflicts = self.with_spool(Spool::finish).await?;
        for conflict in conflicts.iter().take(CONFLICTS_NAMED) {
            self.context.note(format!("{conflict}, so its column in {name} is JSON text"));
        }
        if let more @ 1.. = conflicts.len().saturating_sub(CONFLICTS_NAMED) {
            self.context.note(format!("so are {more} more columns"));
        }
        Ok(())
    }
}
