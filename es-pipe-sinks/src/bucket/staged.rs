//! Files that cannot go up as they are written, and so are made on this machine first.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe_client::store::Bucket;
use es_pipe_client::store::{Disk, Store};
use es_pipe_core::{
    Error, Outcome, Record, Remedy, Result, Sink, SinkContext, SinkInfo, async_trait,
};
use serde_json::Value;
use tempfile::TempDir;

use super::upload::Upload;

const CHUNK: u64 = 4 << 20;

/// Lets a sink write into a temporary folder, and at the end uploads every file there.
pub struct Staged {
    sink: Box<dyn Sink>,
    folder: Arc<TempDir>,
    bucket: Arc<dyn Bucket>,
    address: String,
    /// The addresses of the objects that the job reads.
    inputs: Vec<String>,
    has_records: AtomicBool,
    context: SinkContext,
}

impl Staged {
    pub fn new(
        sink: Box<dyn Sink>,
        folder: Arc<TempDir>,
        bucket: Arc<dyn Bucket>,
        address: String,
        inputs: Vec<String>,
    ) -> Self {
        let (has_records, context) = Default::default();
        Self { sink, folder, bucket, address, inputs, has_records, context }
    }

    async fn upload(&self, name: &str, path: PathBuf) -> Result<()> {
        let mut upload = Upload::new(Arc::clone(&self.bucket), name.into()).await?;
        let file = Arc::new(File::open(path)?);
        loop {
            let file = Arc::clone(&file);
            let mut chunk = Vec::new();
            let read = move || file.take(CHUNK).read_to_end(&mut chunk).map(|_| chunk);
            match es_pipe_core::plumbing::spawn_blocking(read).await?? {
                chunk if chunk.is_empty() => return upload.complete().await,
                chunk => upload.push(chunk.into()).await?,
            }
        }
    }
}

#[async_trait]
impl Sink for Staged {
    fn info(&self) -> SinkInfo {
        let inner = self.sink.info();
        SinkInfo::new(&self.address).with_resend(inner.resend()).with_deletes_through(&[&inner])
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        if context.job_token().is_some() {
            let message = "in a bucket, only one object of NDJSON or of named columns can resume";
            return Err(Error::usage(message).with_remedy(Remedy::Unset("checkpoint")));
        }
        // A wrong bucket or login must not show only once all the work is done.
        self.bucket.list(".es-pipe").await?;
        self.context = context.clone();
        self.sink.open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.sink.prepare(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let outcomes = self.sink.write(records).await?;
        self.has_records.fetch_or(outcomes.contains(&Outcome::Stored), Ordering::Relaxed);
        Ok(outcomes)
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.sink.flush().await
    }

    async fn finish(&self) -> Result<()> {
        if self.context.has_rejections() && !self.has_records.load(Ordering::Relaxed) {
            self.context
                .note(format!("{} is left as it was, since no record got through", self.address));
            return Ok(());
        }
        self.sink.finish().await?;
        let names = Vec::from_iter(Disk::new(self.folder.path()).files("").await?.into_keys());
        let mut addresses = names.iter().map(|name| format!("{}{name}", self.bucket));
        if let Some(input) = addresses.find(|address| self.inputs.contains(address)) {
            return Err(also_an_input(&input));
        }
        for name in &names {
            let path = self.folder.path().join(name);
            if !self.has_records.load(Ordering::Relaxed)
                && let Some(old) = self.bucket.head(name).await?
                && ![0, path.metadata()?.len()].contains(&old.size)
            {
                self.context.check_emptying(&self.address)?;
            }
            self.upload(name, path).await?;
        }
        Ok(())
    }
}

pub fn also_an_input(address: &str) -> Error {
    Error::usage(format!("cannot write {address}: it is also an input; write to another object"))
}
