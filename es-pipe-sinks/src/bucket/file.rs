//! The sink for one object.
//!
//! An upload cannot be cut back, and its last part cannot be stored until it is large. So at each
//! save of a job, what is new is also stored as a piece in a hidden folder. A run that resumes
//! begins a new upload with the pieces, or with the object itself if the job had finished.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::store::{Access, Bucket, Object, ranges};
use es_pipe_core::plumbing::name_for_shard;
use es_pipe_core::{
    Bytes, Error, ErrorKind, Outcome, Record, Remedy, Resend, Result, Shard, Sink, SinkContext,
    SinkInfo, async_trait,
};
use futures::TryStreamExt;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};
use xxhash_rust::xxh3::Xxh3Default;

use super::upload::{Upload, hidden_beside};
use crate::{FileEncoder, OutputFormat};

/// A source may go long without a position, and so without a save.
const LARGEST_PIECE: u64 = 4 << 20;
const FETCHED_AT_ONCE: usize = 4;

pub struct ObjectSink {
    bucket: Arc<dyn Bucket>,
    name: String,
    encoder: FileEncoder,
    /// It adds to what is there, and makes no object for no record.
    is_log: bool,
    context: SinkContext,
    draft: Mutex<Option<Draft>>,
}

/// What a checkpoint holds.
#[derive(PartialEq, Serialize, Deserialize)]
struct Saved {
    length: u64,
    xxh3: String,
    has_records: bool,
}

struct Draft {
    upload: Upload,
    length: u64,
    hash: Xxh3Default,
    has_records: bool,
    /// The length that pieces or the object cover, and the bytes after that.
    saved: u64,
    unsaved: Vec<Bytes>,
    /// The object's length, if it is just what this run began with.
    published: Option<u64>,
}

impl Draft {
    async fn push(&mut self, bytes: Bytes) -> Result<()> {
        self.length += bytes.len() as u64;
        self.hash.update(&bytes);
        self.upload.push(bytes).await
    }

    fn state(&self) -> Saved {
        let xxh3 = format!("{:016x}", self.hash.digest());
        Saved { length: self.length, xxh3, has_records: self.has_records }
    }
}

impl ObjectSink {
    pub fn new(address: &str, format: OutputFormat, shard: Shard, access: &Access) -> Result<Self> {
        let own = name_for_shard(address, shard).unwrap_or_else(|| address.into());
        let (bucket, name) = access.split(&own)?;
        if name.is_empty() {
            return Err(Error::usage(format!("{bucket} is a folder; name a file in it")));
        }
        if own == address && !shard.is_whole() {
            let advice = "put {shard} in its name, as in out-{shard}.ndjson";
            return Err(Error::usage(format!("every shard would write {address}; {advice}")));
        }
        let encoder = FileEncoder::new(&own, format)?;
        let (context, draft) = Default::default();
        Ok(Self { bucket, name: name.into(), encoder, is_log: false, context, draft })
    }

    /// For rejects: it adds to what is there, and makes no object for no record.
    pub fn log(address: &str, shard: Shard, access: &Access) -> Result<Self> {
        Ok(Self { is_log: true, ..Self::new(address, OutputFormat::ndjson(), shard, access)? })
    }

    async fn pieces(&self) -> Result<BTreeMap<u64, Object>> {
        let all = self.bucket.list(&hidden_beside(&self.name)).await?.into_iter();
        Ok(all.filter_map(|it| Some((it.name.rsplit('/').next()?.parse().ok()?, it))).collect())
    }

    async fn remove(&self, pieces: BTreeMap<u64, Object>) -> Result<()> {
        self.bucket.remove(pieces.into_values().map(|piece| piece.name).collect()).await
    }

    /// Puts the first `length` bytes that were written into the draft, as far as they are there.
    async fn go_back_to(&self, draft: &mut Draft, length: u64) -> Result<()> {
        let mut pieces = self.pieces().await?;
        self.remove(pieces.split_off(&length)).await?;
        let mut start = length;
        let mut chain = Vec::new();
        while let Some((offset, piece)) = pieces.pop_last()
            && offset + piece.size == start
        {
            start = offset;
            chain.push(piece);
        }
        if start > 0 {
            let object = self.bucket.head(&self.name).await?.filter(|it| it.size >= start);
            let Some(object) = object else { return Ok(()) };
            draft.published = (start == length && object.size == length).then_some(length);
            let mut ranges = ranges(Arc::clone(&self.bucket), object, start);
            while let Some(bytes) = ranges.try_next().await? {
                draft.push(bytes).await?;
            }
        }
        chain.reverse();
        for batch in chain.chunks(FETCHED_AT_ONCE) {
            let reads = Vec::from_iter(batch.iter().map(|it| self.bucket.read(it, 0..it.size)));
            for bytes in try_join_all(reads).await? {
                draft.push(bytes).await?;
            }
        }
        draft.saved = draft.length;
        Ok(())
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        draft.push(bytes.clone()).await?;
        if self.context.job_token().is_some() {
            draft.unsaved.push(bytes);
            if draft.length - draft.saved >= LARGEST_PIECE {
                self.save(draft).await?;
            }
        }
        Ok(())
    }

    async fn save(&self, draft: &mut Draft) -> Result<()> {
        if draft.length > draft.saved {
            let piece = format!("{}{}", hidden_beside(&self.name), draft.saved);
            self.bucket.put(&piece, std::mem::take(&mut draft.unsaved)).await?;
            draft.saved = draft.length;
        }
        Ok(())
    }

    async fn draft(&self) -> Result<MappedMutexGuard<'_, Draft>> {
        let draft = MutexGuard::try_map(self.draft.lock().await, Option::as_mut);
        draft.map_err(|_| Error::usage("a sink must be opened before it is used"))
    }
}

#[async_trait]
impl Sink for ObjectSink {
    fn info(&self) -> SinkInfo {
        let address = format!("{}{}", self.bucket, self.name);
        let identity = json!(["object", address, self.encoder.identity()]).to_string();
        self.encoder
            .declare_deletes(SinkInfo::new(address))
            .with_identity(identity)
            .with_resend(Resend::Safe)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.context = context.clone();
        let bucket = &self.bucket;
        let name = &self.name;
        let mut draft = Draft {
            upload: Upload::new(Arc::clone(bucket), name.clone()).await?,
            length: 0,
            hash: Xxh3Default::new(),
            has_records: false,
            saved: 0,
            unsaved: Vec::new(),
            published: None,
        };
        match context.saved_state::<Saved>()?.filter(|saved| saved.has_records) {
            Some(saved) => {
                self.go_back_to(&mut draft, saved.length).await?;
                draft.has_records = true;
                if draft.state() != saved {
                    draft.upload.abort().await?;
                    let why = "what this job wrote there has been changed or deleted";
                    let message = format!("cannot resume {bucket}{name}: {why}");
                    return Err(
                        Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
                    );
                }
            }
            None => {
                self.remove(self.pieces().await?).await?;
                if !self.is_log {
                    self.append(&mut draft, self.encoder.header()?).await?;
                } else if let Some(earlier) = bucket.head(name).await? {
                    self.go_back_to(&mut draft, earlier.size).await?;
                }
            }
        }
        *self.draft.get_mut() = Some(draft);
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.encoder.check(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let bytes = self.encoder.encode(records.to_vec()).await?;
        let mut draft = self.draft().await?;
        draft.has_records = true;
        self.append(&mut draft, bytes).await?;
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        if self.context.job_token().is_none() {
            return Ok(None);
        }
        let mut draft = self.draft().await?;
        self.save(&mut draft).await?;
        Ok(Some(json!(draft.state())))
    }

    async fn finish(&self) -> Result<()> {
        let bucket = &self.bucket;
        let name = &self.name;
        let mut draft = self.draft().await?;
        if draft.published == Some(draft.length) || (self.is_log && !draft.has_records) {
            draft.upload.abort().await?;
        } else if !draft.has_records
            && self.context.has_rejections()
            && bucket.head(name).await?.is_some()
        {
            self.context
                .note(format!("{bucket}{name} is left as it was, since no record got through"));
        } else {
            if !draft.has_records
                && let Some(old) = bucket.head(name).await?
                && ![0, draft.length].contains(&old.size)
                && let Err(refusal) = self.context.check_emptying(format!("{bucket}{name}"))
            {
                draft.upload.abort().await?;
                return Err(refusal);
            }
            draft.upload.complete().await?;
        }
        match self.context.job_token() {
            Some(_) => self.remove(self.pieces().await?).await,
            None => Ok(()),
        }
    }
}
