//! Writes a new restore point beside those that are there.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::store::{Store, Stored};
use es_pipe_core::{
    Bytes, Error, ErrorKind, MetadataField, Outcome, Record, Remedy, Resend, Result, Sink,
    SinkContext, SinkInfo, async_trait,
};
use es_pipe_sinks::{FileEncoder, OutputFormat};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::leftovers::{self, FolderLock};
use super::manifest::{
    Index, Listed, MANIFEST, Manifest, Part, Point, check_present, folder_for, new_id,
};
use super::part::{OpenPart, recover};
use super::publication::{Handover, Publication};
use super::retention::Retention;
use super::shrink;
use crate::definitions::{Carry, Origin, SourceDefinitions};

/// The index of a record that came from none.
const UNNAMED: &str = "documents";
/// What the open parts may hold together, beyond the size of one.
const SPARE_BYTES: usize = 8 << 20;
const MOST_OPEN_PARTS: usize = 64;

/// What a job asks of a backup.
#[derive(Clone)]
pub struct BackupSettings {
    pub store: Arc<dyn Store>,
    pub part_size: usize,
    /// Otherwise, a login that may not read the definitions costs only a note.
    pub needs_definitions: bool,
    pub retention: Retention,
    pub handover: Arc<Handover>,
}

pub struct BackupSink {
    settings: BackupSettings,
    origin: Option<Origin>,
    /// The folder of the backup that is the input, if one is.
    copy_of: Option<String>,
    encoder: FileEncoder,
    context: SinkContext,
    run: Mutex<Run>,
}

/// What a checkpoint holds.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    id: String,
    /// The id of the point that was the latest when the job began.
    replaces: Option<String>,
    definitions: Option<Listed>,
    closed: BTreeMap<String, Vec<Part>>,
    open: BTreeMap<String, Part>,
}

#[derive(Default)]
struct Run {
    progress: Progress,
    /// In the name of each file, so that no run writes over another's.
    tag: String,
    previous: Option<Stored>,
    /// Held until the backup is handed over.
    lock: Option<FolderLock>,
    definitions: Option<SourceDefinitions>,
    /// With their indices. The one that was written last is last.
    open: Vec<(String, OpenPart)>,
}

impl BackupSink {
    pub fn new(
        settings: BackupSettings,
        origin: Option<Origin>,
        copy_of: Option<String>,
    ) -> Result<Self> {
        let lines =
            OutputFormat::ndjson().with_metadata([MetadataField::Id, MetadataField::Routing]);
        let encoder = FileEncoder::new("part.ndjson.gz", lines)?;
        let (context, run) = Default::default();
        Ok(Self { settings, origin, copy_of, encoder, context, run })
    }

    /// Goes back to a save. What was written since is left for the sweep.
    async fn resume(&self, run: &mut Run) -> Result<()> {
        let store = &*self.settings.store;
        let found = store.files(&run.progress.id).await?;
        let closed = run.progress.closed.values().flatten();
        check_present(store, &found, closed.map(|part| &part.listed))?;
        if let Some(listed) = &run.progress.definitions {
            run.definitions = Some(listed.read_definitions(store).await?);
        }
        for (index, part) in std::mem::take(&mut run.progress.open) {
            if found.get(&part.listed.file) == Some(&part.listed.bytes) {
                run.progress.closed.entry(index).or_default().push(part);
            } else {
                run.add(index, recover(store, &found, &part.listed).await?, part.documents);
            }
        }
        Ok(())
    }

    /// Stores the definitions if they have changed, and tells what they lack.
    async fn store_definitions(&self, run: &mut Run) -> Result<Vec<String>> {
        let Some(origin) = &self.origin else { return Ok(Vec::new()) };
        let mut newer = match origin.definitions(Carry::Everything).await {
            Err(error) if error.kind() == ErrorKind::Denied && !self.settings.needs_definitions => {
                return Ok(vec!["the definitions, which this login may not read".into()]);
            }
            found => found?,
        };
        // A stream's documents are read from a backup under its name, so its definitions go there.
        if let Origin::Stored(stored) = origin {
            let indices = std::mem::take(&mut newer.indices).into_iter();
            newer.indices =
                indices.map(|(index, all)| (stored.picked()[&index].clone(), all)).collect();
        }
        let lacking = newer.unread();
        let definitions = run.definitions.get_or_insert_default();
        definitions.update(newer);
        let text = serde_json::to_string_pretty(definitions)? + "\n";
        let listed = Listed::named_by_hash(&run.progress.id, "definitions", text.as_bytes());
        if run.progress.definitions.as_ref() != Some(&listed) {
            self.settings.store.put(&listed.file, vec![text.into()]).await?;
            run.progress.definitions = Some(listed);
        }
        Ok(lacking)
    }
}

impl Run {
    fn add(&mut self, index: String, chunk: Bytes, documents: u64) {
        let mut part = match self.open.iter().position(|(open, _)| *open == index) {
            Some(at) => self.open.remove(at).1,
            None => {
                let number = self.progress.closed.get(&index).map_or(0, Vec::len) + 1;
                let id = &self.progress.id;
                let folder = folder_for(&index);
                let tag = &self.tag;
                OpenPart::new(format!("{id}/{folder}/{number:06}-{tag}.ndjson.gz"))
            }
        };
        part.push(chunk, documents);
        self.open.push((index, part));
    }

    /// The part to close next: a full one, or while too much is open, the longest unused.
    fn due(&self, part_size: usize) -> Option<usize> {
        let mut sizes = self.open.iter().map(|(_, part)| part.len());
        let is_crowded = self.open.len() > MOST_OPEN_PARTS
            || sizes.clone().sum::<usize>() > part_size + SPARE_BYTES;
        sizes.position(|size| size >= part_size).or(is_crowded.then_some(0))
    }

    async fn close(&mut self, at: usize, store: &dyn Store) -> Result<()> {
        let (index, part) = self.open.remove(at);
        let part = part.close(store).await?;
        self.progress.closed.entry(index).or_default().push(part);
        Ok(())
    }

    fn point(&self, copy_of: Option<String>) -> Point {
        let mut indices = BTreeMap::<_, Index>::new();
        for (index, definition) in self.definitions.iter().flat_map(|all| &all.indices) {
            indices.entry(index.clone()).or_default().data_stream = definition.data_stream.clone();
        }
        for (index, parts) in &self.progress.closed {
            indices.entry(index.clone()).or_default().parts = parts.clone();
        }
        Point {
            copy_of,
            id: self.progress.id.clone(),
            finished: jiff::Timestamp::now(),
            documents: self.progress.closed.values().flatten().map(|part| part.documents).sum(),
            definitions: self.progress.definitions.clone(),
            indices,
        }
    }
}

#[async_trait]
impl Sink for BackupSink {
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.settings.store.to_string())
            .with_identity(json!(["backup", self.settings.store.identity()]).to_string())
            .with_resend(Resend::Safe)
            .needing_whole_input()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.context = context.clone();
        // An earlier pass of this run must let go of its folder.
        *self.run.get_mut() = Run::default();
        let store = &self.settings.store;
        let previous = store.get(MANIFEST).await?;
        let id_of =
            |text: &Stored| Manifest::parse(&text.bytes, &**store).map(|found| found.latest.id);
        let current = previous.as_ref().map(id_of).transpose()?;
        let mut run = Run { previous, tag: format!("{:08x}", fastrand::u32(..)), ..Run::default() };
        let changed = |why: String| {
            let message = format!("cannot resume the backup in {store}: {why}");
            Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
        };
        match context.saved_state::<Progress>()? {
            None => (run.progress.id, run.progress.replaces) = (new_id(), current),
            Some(saved) if current == saved.replaces || current.as_ref() == Some(&saved.id) => {
                run.progress = saved;
                self.resume(&mut run).await.map_err(|error| match error.kind() {
                    ErrorKind::Input => changed(format!("{error:#}")),
                    _ => error,
                })?;
            }
            Some(_) => return Err(changed("its manifest has been replaced or deleted".into())),
        }
        run.lock = Some(leftovers::claim_and_sweep(&**store, &run.progress.id).await?);
        self.store_definitions(&mut run).await?;
        *self.run.get_mut() = run;
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.encoder.check(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut by_index = BTreeMap::<_, Vec<_>>::new();
        for record in records {
            by_index.entry(record.index().unwrap_or(UNNAMED)).or_default().push(record.clone());
        }
        let mut run = self.run.lock().await;
        for (index, records) in by_index {
            let documents = records.len() as u64;
            run.add(index.into(), self.encoder.encode(records).await?, documents);
            while let Some(at) = run.due(self.settings.part_size) {
                run.close(at, &*self.settings.store).await?;
            }
        }
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        if self.context.job_token().is_none() {
            return Ok(None);
        }
        let Run { progress, open, .. } = &mut *self.run.lock().await;
        try_join_all(open.iter_mut().map(|(_, part)| part.save(&*self.settings.store))).await?;
        progress.open = open.iter().map(|(index, part)| (index.clone(), part.so_far())).collect();
        Ok(Some(json!(progress)))
    }

    async fn finish(&self) -> Result<()> {
        let store = Arc::clone(&self.settings.store);
        let mut run = self.run.lock().await;
        if self.context.has_rejections() {
            let message =
                format!("{store} is left as it was, since the new backup lacks the rejects");
            let error = Error::new(ErrorKind::Output, message);
            return Err(match self.context.job_token() {
                Some(_) => error.with_remedy(Remedy::StartOver),
                None => error,
            });
        }
        while !run.open.is_empty() {
            run.close(0, &*store).await?;
        }
        // The mappings may have grown with the documents.
        for lacking in self.store_definitions(&mut run).await? {
            self.context.note(format!("the backup is without {lacking}"));
        }
        let point = run.point(self.copy_of.clone());
        let retention = self.settings.retention;
        if let Some(previous) = &run.previous {
            let latest = Manifest::parse(&previous.bytes, &*store)?.latest;
            shrink::check(&latest, &point, retention.max_shrink)
                .map_err(|error| error.context(format!("{store} is left as it was")))?;
        }
        let lock = run.lock.take().unwrap_or_default();
        let previous = run.previous.take();
        self.settings.handover.give(Publication { store, point, previous, retention, lock }).await
    }

    /// A run that failed leaves its files only if it can be resumed.
    async fn close(&self) -> Result<()> {
        let mut run = self.run.lock().await;
        if let Some(_held) = run.lock.take()
            && self.context.job_token().is_none()
            && let Err(error) = leftovers::discard(&*self.settings.store, &run.progress.id).await
        {
            tracing::warn!("the files of the unfinished backup are left: {error:#}");
        }
        Ok(())
    }
}
