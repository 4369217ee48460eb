//! One object on its way up, a part at a time.
//!
//! A bucket bills an abandoned upload, and shows it nowhere. So each is noted in an object, by which
//! the next run aborts it.

use std::sync::Arc;

use es_pipe_client::store::Bucket;
use es_pipe_core::{Bytes, Error, ErrorKind, Result};

const MOST_PARTS: usize = 10_000;

/// The folder for an object's working files.
pub(super) fn hidden_beside(name: &str) -> String {
    let (folder, last) = name.split_at(name.rfind('/').map_or(0, |at| at + 1));
    format!("{folder}.{last}.es-pipe/")
}

pub(super) struct Upload {
    bucket: Arc<dyn Bucket>,
    name: String,
    /// The object that holds the id.
    note: String,
    id: Option<String>,
    parts: Vec<String>,
    waiting: Vec<Bytes>,
    waiting_bytes: usize,
}

impl Upload {
    /// Aborts what an earlier run left. An object of less than a part needs no upload.
    pub(super) async fn new(bucket: Arc<dyn Bucket>, name: String) -> Result<Self> {
        let note = hidden_beside(&name) + "upload";
        let id = bucket.get(&note).await?.map(|id| String::from_utf8_lossy(&id.bytes).into());
        let (parts, waiting) = Default::default();
        let mut upload = Self { bucket, name, note, id, parts, waiting, waiting_bytes: 0 };
        upload.abort().await?;
        Ok(upload)
    }

    pub(super) async fn push(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            // Some stores want parts of one size, so they grow only when their number runs short.
            let part_size = (8 << 20) << (self.parts.len() / 1000).saturating_sub(4);
            let taken = bytes.split_to(bytes.len().min(part_size - self.waiting_bytes));
            self.waiting_bytes += taken.len();
            self.waiting.push(taken);
            if self.waiting_bytes == part_size {
                self.put_part().await?;
            }
        }
        Ok(())
    }

    async fn put_part(&mut self) -> Result<()> {
        let Self { bucket, name, .. } = self;
        if self.parts.len() == MOST_PARTS {
            let message =
                format!("{bucket}{name} has passed 500 GiB; write a backup, or use shards");
            return Err(Error::new(ErrorKind::Output, message));
        }
        let id = match &self.id {
            Some(id) => id,
            None => {
                let id = bucket.begin(name).await?;
                bucket.put(&self.note, vec![id.clone().into()]).await?;
                self.id.insert(id)
            }
        };
        let part = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        self.parts.push(bucket.put_part(name, id, self.parts.len(), part).await?);
        Ok(())
    }

    pub(super) async fn complete(&mut self) -> Result<()> {
        let Some(id) = self.id.clone() else {
            return self.bucket.put(&self.name, std::mem::take(&mut self.waiting)).await;
        };
        if self.waiting_bytes > 0 {
            self.put_part().await?;
        }
        self.bucket.complete(&self.name, &id, std::mem::take(&mut self.parts)).await?;
        self.bucket.remove(vec![self.note.clone()]).await
    }

    pub(super) async fn abort(&mut self) -> Result<()> {
        let Some(id) = self.id.take() else { return Ok(()) };
        self.bucket.abort(&self.name, &id).await?;
        self.bucket.remove(vec![self.note.clone()]).await
    }
}
