//! Writes a new restore point beside those that are there.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::store::{Store, Stored};
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{
    Error, ErrorKind, MetadataField, Outcome, Record, Remedy, Resend, Result, Sink, SinkContext,
    SinkInfo, async_trait,
};
use es_pipe_sinks::{FileEncoder, OutputFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::draft::Draft;
use super::leftovers::{self, FolderLock};
use super::manifest::{Index, Listed, MANIFEST, Manifest, Part, Point, new_id};
use super::part::Chunk;
use super::publication::{Handover, Publication};
use super::retention::Retention;
use super::tracking::{Start, Tracking};
use super::{keys, merge, proof, shrink};
use crate::definitions::{Carry, Origin, SourceDefinitions};

/// The index of a record that came from none.
const UNNAMED: &str = "documents";

/// What a job asks of a backup.
#[derive(Clone)]
pub struct BackupSettings {
    pub store: Arc<dyn Store>,
    pub part_size: usize,
    /// Otherwise, a login that may not read the definitions costs only a note.
    pub needs_definitions: bool,
    /// The point stores every document, and builds on no earlier one.
    pub is_full: bool,
    pub retention: Retention,
    pub tracking: Arc<Tracking>,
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
#[derive(Serialize, Deserialize)]
struct Progress {
    id: String,
    replaces: Option<String>,
    definitions: Option<Listed>,
    closed: BTreeMap<String, Vec<Part>>,
    open: BTreeMap<String, Part>,
    #[serde(default)]
    checksum: u64,
}

struct Run {
    draft: Draft,
    is_tracked: bool,
    /// The manifest that was there when the run began, and its latest point.
    previous: Option<Stored>,
    latest: Option<Point>,
    /// The id of the point that was the latest when the job began.
    replaces: Option<String>,
    /// Held until the point is handed over.
    lock: Option<FolderLock>,
    definitions: Option<SourceDefinitions>,
    definitions_file: Option<Listed>,
    checksum: u64,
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
        let run = Mutex::new(Run::new(&settings));
        Ok(Self { settings, origin, copy_of, encoder, context: SinkContext::default(), run })
    }

    /// Goes back to a save. The error is of kind `Input` if that cannot be done.
    async fn resume(&self, run: &mut Run, saved: Progress) -> Result<()> {
        let store = &self.settings.store;
        // A full point can be published again. Merging may have replaced the parts of any other.
        let is_published = run.replaces.as_ref() == Some(&saved.id) && !run.is_tracked;
        if run.replaces != saved.replaces && !is_published {
            return Err(Error::new(ErrorKind::Input, "its manifest has been replaced or deleted"));
        }
        let mut draft = Draft::new(Arc::clone(store), self.settings.part_size, saved.id);
        draft.resume(saved.closed, saved.open).await?;
        if let Some(listed) = &saved.definitions {
            run.definitions = Some(listed.read_definitions(&**store).await?);
        }
        run.draft = draft;
        run.replaces = saved.replaces;
        run.definitions_file = saved.definitions;
        run.checksum = saved.checksum;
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
        let listed = Listed::named_by_hash(&run.draft.id, "definitions", text.as_bytes());
        if run.definitions_file.as_ref() != Some(&listed) {
            self.settings.store.put(&listed.file, vec![text.into()]).await?;
            run.definitions_file = Some(listed);
        }
        Ok(lacking)
    }
}

impl Run {
    fn new(settings: &BackupSettings) -> Self {
        Self {
            draft: Draft::new(Arc::clone(&settings.store), settings.part_size, new_id()),
            is_tracked: false,
            previous: None,
            latest: None,
            replaces: None,
            lock: None,
            definitions: None,
            definitions_file: None,
            checksum: 0,
        }
    }

    /// The indices of the new point, once every part is closed.
    async fn indices(&mut self, tracking: &Tracking) -> Result<BTreeMap<String, Index>> {
        let mut indices = BTreeMap::<_, Index>::new();
        let definitions = self.definitions.as_ref().map(|all| &all.indices);
        if self.is_tracked {
            let tracked = std::mem::take(&mut tracking.lock().indices);
            for (name, tracked) in tracked {
                let position = Some(tracked.position.clone());
                let parts = merge::parts_of(&mut self.draft, &name, tracked).await?;
                indices.insert(name, Index { data_stream: None, position, parts });
            }
        } else {
            let defined = definitions.into_iter().flat_map(BTreeMap::keys);
            indices.extend(defined.map(|name| (name.clone(), Index::default())));
            for (name, parts) in &self.draft.closed {
                indices.entry(name.clone()).or_default().parts = parts.clone();
            }
        }
        for (name, index) in &mut indices {
            index.data_stream = definitions.and_then(|all| all.get(name)?.data_stream.clone());
        }
        Ok(indices)
    }
}

#[async_trait]
impl Sink for BackupSink {
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.settings.store.to_string())
            .with_identity(json!(["backup", self.settings.store.identity()]).to_string())
            .with_resend(Resend::Safe)
            .with_deletes(self.settings.tracking.lock().is_on)
            .needing_whole_input()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.context = context.clone();
        // An earlier pass of this run must let go of its folder.
        *self.run.get_mut() = Run::new(&self.settings);
        let store = &self.settings.store;
        let mut run = Run::new(&self.settings);
        run.is_tracked = self.settings.tracking.lock().is_on;
        run.previous = store.get(MANIFEST).await?;
        if let Some(text) = &run.previous {
            run.latest = Some(Manifest::parse(&text.bytes, &**store)?.latest);
        }
        run.replaces = run.latest.as_ref().map(|point| point.id.clone());
        if let Some(saved) = context.saved_state::<Progress>()? {
            match self.resume(&mut run, saved).await {
                // The folder has all that it takes to begin a new point instead.
                Err(error) if error.kind() == ErrorKind::Input && run.is_tracked => {}
                Err(error) if error.kind() == ErrorKind::Input => {
                    let message = format!("cannot resume the backup in {store}: {error:#}");
                    let error = Error::new(ErrorKind::JobChanged, message);
                    return Err(error.with_remedy(Remedy::StartOver));
                }
                resumed => resumed?,
            }
        }
        run.lock = Some(leftovers::claim_and_sweep(&**store, &run.draft.id).await?);
        self.store_definitions(&mut run).await?;
        if run.is_tracked {
            // The source reads their keys from the store.
            run.draft.close_all().await?;
            let id = run.draft.id.clone();
            let start = Start { id, latest: run.latest.clone(), resumed: run.draft.closed.clone() };
            self.settings.tracking.lock().start = Arc::new(start);
        }
        *self.run.get_mut() = run;
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        if record.is_delete() && self.settings.tracking.lock().is_on {
            return None;
        }
        self.encoder.check(record)
    }

    /// A delete needs no line: the source tells which lines it outdates.
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut run = self.run.lock().await;
        let is_tracked = run.is_tracked;
        let mut by_index = BTreeMap::<_, Vec<_>>::new();
        for record in records.iter().filter(|record| !(is_tracked && record.is_delete())) {
            by_index.entry(record.index().unwrap_or(UNNAMED)).or_default().push(record.clone());
        }
        let needs_checksum = !is_tracked
            && self.settings.handover.is_held()
            && matches!(self.origin, Some(Origin::Indices { .. }));
        for (index, records) in by_index {
            let lines = records.len() as u64;
            let same = if is_tracked || needs_checksum { records.clone() } else { Vec::new() };
            let beside = spawn_blocking(move || match is_tracked {
                true => keys::encode(&same).map(|keys| (Some(keys), 0)),
                false => Ok((None, proof::checksum(&same))),
            });
            let documents = self.encoder.encode(records).await?;
            let (keys, checksum) = beside.await??;
            run.checksum = run.checksum.wrapping_add(checksum);
            run.draft.add(index, Chunk { documents, keys, lines }).await?;
        }
        Ok(vec![Outcome::Stored; records.len()])
    }

    async fn flush(&self) -> Result<Option<Value>> {
        if self.context.job_token().is_none() {
            return Ok(None);
        }
        let mut run = self.run.lock().await;
        let open = run.draft.save().await?;
        Ok(Some(json!(Progress {
            id: run.draft.id.clone(),
            replaces: run.replaces.clone(),
            definitions: run.definitions_file.clone(),
            closed: run.draft.closed.clone(),
            open,
            checksum: run.checksum,
        })))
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
        run.draft.close_all().await?;
        // The mappings may have grown with the documents.
        for lacking in self.store_definitions(&mut run).await? {
            self.context.note(format!("the backup is without {lacking}"));
        }
        let indices = run.indices(&self.settings.tracking).await?;
        let point = Point {
            id: run.draft.id.clone(),
            finished: jiff::Timestamp::now(),
            documents: indices.values().map(Index::documents).sum(),
            copy_of: self.copy_of.clone(),
            definitions: run.definitions_file.clone(),
            indices,
        };
        let retention = self.settings.retention;
        if let Some(latest) = &run.latest {
            shrink::check(latest, &point, retention.max_shrink)
                .map_err(|error| error.context(format!("{store} is left as it was")))?;
        }
        let lock = run.lock.take().unwrap_or_default();
        let previous = run.previous.take();
        let checksum = run.checksum;
        let finished = Publication { store, point, previous, retention, checksum, lock };
        self.settings.handover.give(finished).await
    }

    /// A run that failed leaves its files only if it can be resumed.
    async fn close(&self) -> Result<()> {
        let mut run = self.run.lock().await;
        if let Some(_held) = run.lock.take()
            && self.context.job_token().is_none()
            && let Err(error) = leftovers::discard(&*self.settings.store, &run.draft.id).await
        {
            tracing::warn!("the files of the unfinished backup are left: {error:#}");
        }
        Ok(())
    }
}
