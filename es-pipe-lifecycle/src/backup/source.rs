//! Reads a backup's parts, each only once it is known to be whole.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Cursor};
use std::sync::Arc;

use es_pipe_core::{
    Batch, Bytes, Error, ErrorKind, Location, Record, Remedy, Result, Source, SourceContext,
    SourceInfo, async_trait,
};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;

use super::contents::Backup;
use super::live::{Outdated, copy_line};
use super::manifest::{Listed, Part, check_present, files_in};

pub struct BackupSource {
    backup: Backup,
    unread: VecDeque<Unread>,
    /// The bytes of the first unread part, on their way.
    fetching: Option<JoinHandle<Result<(Bytes, Outdated)>>>,
    current: Option<Lines>,
    context: SourceContext,
}

/// How far an index is read.
#[derive(Serialize, Deserialize)]
struct Position {
    /// The id of the point.
    backup: String,
    /// Lines, the outdated ones too.
    documents: u64,
}

struct Unread {
    index: String,
    part: Part,
    /// The index's documents in earlier parts.
    before: u64,
    /// This part's documents that the job has already.
    done: u64,
}

impl BackupSource {
    pub fn new(backup: Backup) -> Self {
        let (unread, context) = Default::default();
        Self { backup, unread, fetching: None, current: None, context }
    }

    fn fetch_next(&mut self) {
        self.fetching = self.unread.front().map(|next| {
            let part = next.part.clone();
            let store = Arc::clone(&self.backup.store);
            es_pipe_core::plumbing::spawn(async move {
                Ok((part.listed.read(&*store).await?, Outdated::read(&part, &*store).await?))
            })
        });
    }

    async fn next_part(&mut self) -> Result<Option<Lines>> {
        let Some(fetching) = &mut self.fetching else { return Ok(None) };
        let fetched = fetching.await;
        let next = self.unread.pop_front();
        self.fetch_next();
        let (bytes, outdated) = fetched??;
        let text = BufReader::with_capacity(256 << 10, MultiGzDecoder::new(Cursor::new(bytes)));
        Ok(next.map(|of| Lines {
            name: self.backup.picked[&of.index].clone(),
            file: format!("{}{}", self.backup.store, of.part.listed.file).into(),
            of,
            text,
            outdated,
            count: 0,
        }))
    }
}

#[async_trait]
impl Source for BackupSource {
    fn info(&self) -> SourceInfo {
        let Backup { store, expression, .. } = &self.backup;
        let identity = json!(["backup", store.identity(), expression]).to_string();
        SourceInfo::new(format!("{store}{expression}")).with_identity(identity).resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.close().await;
        let Backup { store, point, picked, .. } = &self.backup;
        for partition in context.partitions() {
            if let Some(at) = context.position::<Position>(partition)?
                && at.backup != point.id
            {
                let message =
                    format!("cannot resume: the job began with another restore point of {store}");
                let error = Error::new(ErrorKind::JobChanged, message);
                let error = error.with_remedy(Remedy::SetTo("at", at.backup));
                return Err(error.with_remedy(Remedy::StartOver));
            }
        }
        for index in picked.keys() {
            let read = context.position::<Position>(index)?.map_or(0, |at| at.documents);
            let mut before = 0;
            for part in &point.indices[index].parts {
                let done = read.saturating_sub(before);
                if done < part.documents {
                    let index = index.clone();
                    let part = part.clone();
                    self.unread.push_back(Unread { index, part, before, done });
                }
                before += part.documents;
            }
        }
        let needed = Vec::from_iter(self.unread.iter().flat_map(|it| it.part.files_to_read()));
        let folders = needed.iter().copied().map(Listed::folder).collect();
        check_present(&**store, &files_in(&**store, folders).await?, needed)?;
        context.expect_work(self.unread.iter().map(|it| it.part.documents - it.done).sum());
        self.context = context.clone();
        self.fetch_next();
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let current = match self.current.take() {
            None => self.next_part().await?,
            some => some,
        };
        let Some(mut lines) = current else { return Ok(None) };
        let bytes = self.context.read_ahead_bytes() / 8;
        let records = self.context.batch_records();
        let work = move || (lines.batch(bytes, records), lines);
        let (batch, lines) = es_pipe_core::plumbing::spawn_blocking(work).await?;
        let Unread { index, part, before, .. } = &lines.of;
        let batch = batch.map_err(|cause| {
            part.listed.flaw(&*self.backup.store, "is damaged").with_source(cause)
        })?;
        let at = Position { backup: self.backup.point.id.clone(), documents: before + lines.count };
        let mut batch = batch.in_partition(index).at(json!(at));
        if self.backup.picked.len() > 1 && !self.context.has_first_defaults() {
            batch = batch.showing_indices();
        }
        self.current = (lines.count < part.documents).then_some(lines);
        Ok(Some(batch))
    }

    async fn close(&mut self) {
        self.fetching.take().iter().for_each(JoinHandle::abort);
        (self.unread, self.current) = Default::default();
    }
}

/// A part that is being unpacked. Its methods block.
struct Lines {
    of: Unread,
    /// The index that its records go by.
    name: String,
    file: Arc<str>,
    text: BufReader<MultiGzDecoder<Cursor<Bytes>>>,
    outdated: Outdated,
    count: u64,
}

impl Lines {
    fn batch(&mut self, most_bytes: usize, most_records: usize) -> io::Result<Batch> {
        let mut buffer = Vec::with_capacity(most_bytes + (16 << 10));
        let mut ends = Vec::new();
        while self.count < self.of.done {
            copy_line(&mut self.text, &mut buffer, false)?;
            self.count += 1;
        }
        let first = self.count;
        while self.count < self.of.part.documents
            && (ends.is_empty() || (buffer.len() < most_bytes && ends.len() < most_records))
        {
            let is_live = !self.outdated.has(self.count);
            copy_line(&mut self.text, &mut buffer, is_live)?;
            self.count += 1;
            if is_live {
                ends.push((buffer.len(), self.count));
            }
        }
        if self.count == self.of.part.documents && !self.text.fill_buf()?.is_empty() {
            return Err(io::Error::other("it has more documents than the manifest says"));
        }

        buffer.shrink_to_fit();
        let buffer = Bytes::from(buffer);
        let backing_index = (self.of.index != self.name).then(|| Arc::from(&*self.of.index));
        let mut start = 0;
        let records = ends.into_iter().map(|(end, number)| {
            let line = buffer.slice(std::mem::replace(&mut start, end)..end - 1);
            let location = Location::new(Arc::clone(&self.file), number);
            let mut record = Record::parse(line).map_err(|flaw| flaw.at(location.clone()))?;
            record.set_index(Some(self.name.clone()));
            record.set_backing_index(backing_index.clone());
            Ok(record.at(location))
        });
        Ok(records.collect::<Batch>().covering(self.count - first))
    }
}
