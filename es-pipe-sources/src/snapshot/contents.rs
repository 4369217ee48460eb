//! One snapshot, or some of its indices, once nothing is known to keep them from being read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use es_pipe_client::store::Store;
use es_pipe_core::{Error, Remedy, Result};

use super::index::Index;
use super::metadata::{ClusterMetadata, IndexMetadata, Summary};
use super::picking::{Choice, choose};
use super::repository::Repository;
use super::segment::SegmentOf;
use super::{several_at_once, unreadable};
use crate::At;
use crate::elasticsearch::warnings::some_of;

/// What to read of a repository.
#[derive(Debug, Clone, Default)]
pub struct SnapshotOptions {
    /// The indices and data streams, as in `logs-*,-logs-old`, or empty for all.
    pub expression: String,
    /// The snapshot, or `None` for the latest.
    pub at: Option<At>,
    pub allow_missing: bool,
    /// Whether other processes read other shares of the same job.
    pub is_shared_out: bool,
}

/// A clone shares the metadata.
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<Contents>);

pub(super) struct Contents {
    pub(super) store: Arc<dyn Store>,
    pub(super) expression: String,
    pub(super) summary: Summary,
    cluster: ClusterMetadata,
    picked: BTreeMap<String, String>,
    pub(super) indices: BTreeMap<String, Index>,
}

impl Repository {
    /// Reads the metadata of the picked indices, and refuses what cannot be read whole.
    pub async fn open(&self, options: &SnapshotOptions) -> Result<Snapshot> {
        let store = &self.store;
        if options.is_shared_out && options.at.is_none() && self.has_several_snapshots() {
            let error = Error::usage(format!(
                "every shard must read the same snapshot of {store}, and the latest may change \
                 before they have all started; name one"
            ));
            return Err(error.with_remedy(Remedy::SetTo("at", self.pick(None).await?.name)));
        }
        let summary = self.pick(options.at.as_ref()).await?;
        let title = format!("the snapshot {} in {store}", summary.name);
        refuse_incomplete(&summary, &title, options.allow_missing)?;
        let cluster = self.cluster_metadata(&summary).await?;
        let all = self.names(&summary, &cluster);
        let mut hidden = cluster.hidden_streams();
        let candidates = match choose(&all, &hidden, &options.expression) {
            Ok(choice) => choice.picked,
            Err(lack) => {
                return Err(self.lacking(format!("{title} {lack}"), &summary, options).await);
            }
        };

        // Only an index's own metadata says that it is hidden.
        let reads = Vec::from_iter(candidates.keys().map(|it| self.index_metadata(&summary, it)));
        let mut metadata = Vec::from_iter(candidates.keys().zip(several_at_once(reads).await?));
        for (name, index) in &metadata {
            if index.is_on("index.hidden") {
                hidden.insert(String::clone(name));
            }
        }
        let Choice { picked, left_out } = choose(&all, &hidden, &options.expression)
            .map_err(|lack| unreadable(format!("{title} {lack}")))?;
        metadata.retain(|(name, _)| picked.contains_key(*name));
        if !left_out.is_empty() {
            let names = some_of(&Vec::from_iter(left_out), ", ");
            tracing::warn!(
                "hidden indices and the cluster's own are left out unless they are named: {names}"
            );
        }
        refuse_gaps(&metadata, &title, options.allow_missing)?;
        let read = |(name, metadata)| Index::read(self, &summary, String::as_str(name), metadata);
        let reads = Vec::from_iter(metadata.into_iter().map(read));
        let indices = several_at_once(reads).await?;
        let indices = BTreeMap::from_iter(picked.keys().cloned().zip(indices));

        let store = Arc::clone(store);
        let expression = options.expression.clone();
        let contents = Contents { store, expression, summary, cluster, picked, indices };
        let snapshot = Snapshot(Arc::new(contents));
        snapshot.check_files().await?;
        tracing::info!("reading {title}");
        Ok(snapshot)
    }

    /// Each index of the snapshot, with its data stream or else its own name.
    fn names(&self, summary: &Summary, cluster: &ClusterMetadata) -> BTreeMap<String, String> {
        let streams = cluster.streams();
        let mut all = BTreeMap::new();
        // A partial snapshot may name an index of which it has nothing.
        for index in summary.indices.iter().filter(|it| summary.is_whole() || self.lists(it)) {
            let name = streams.get(index.as_str()).copied().unwrap_or(index);
            all.insert(index.clone(), name.to_owned());
        }
        all
    }

    /// The error for indices that the `picked` snapshot lacks. It names the latest that has them,
    /// and a clone only if no other does.
    async fn lacking(&self, message: String, picked: &Summary, options: &SnapshotOptions) -> Error {
        let has_them = |summary: &&Summary| {
            let all = summary.indices.iter().map(|index| (index.clone(), index.clone()));
            summary.uuid != picked.uuid
                && !options.expression.is_empty()
                && choose(&all.collect(), &BTreeSet::new(), &options.expression).is_ok()
        };
        let summaries = self.summaries().await.unwrap_or_default();
        match summaries.iter().filter(has_them).max_by_key(|it| !it.looks_cloned()) {
            Some(other) => unreadable(message).with_remedy(Remedy::SetTo("at", other.name.clone())),
            None => unreadable(message),
        }
    }
}

fn refuse_incomplete(summary: &Summary, title: &str, allow_missing: bool) -> Result<()> {
    if summary.is_shallow() {
        return Err(unreadable(format!(
            "{title} is a shallow copy: its documents are in the cluster's remote store, which \
             es-pipe cannot read; take a snapshot into a repository without shallow copies"
        )));
    }
    if summary.is_whole() {
        return Ok(());
    }
    let lost = summary.failures.iter().map(|it| format!("shard {} of {}", it.shard_id, it.index));
    let lost = Vec::from_iter(lost);
    let lost = if lost.is_empty() { "some of its data".into() } else { some_of(&lost, ", ") };
    let message = format!("{title} is {}: it lacks {lost}", summary.state.to_lowercase());
    allow_or_refuse(message, allow_missing).map_err(|error| error.with_remedy(Remedy::Set("at")))
}

fn refuse_gaps(indices: &[(&String, IndexMetadata)], title: &str, allow: bool) -> Result<()> {
    let obstacle = |(name, index): &(&String, IndexMetadata)| {
        index.obstacle().map(|obstacle| format!("{name} {obstacle}"))
    };
    let obstacles = Vec::from_iter(indices.iter().filter_map(obstacle));
    if !obstacles.is_empty() {
        let obstacles = some_of(&obstacles, ". ");
        let advice = "To leave an index out, pick the others as in FOLDER/*,-NAME";
        return Err(unreadable(format!("cannot read {title}: {obstacles}. {advice}")));
    }
    let trimmed = indices.iter().filter(|(_, index)| index.is_trimmed()).map(|(name, _)| name);
    let trimmed = some_of(&Vec::from_iter(trimmed), ", ");
    match trimmed.is_empty() {
        true => Ok(()),
        false => {
            allow_or_refuse(format!("in {title}, the _source of {trimmed} lacks fields"), allow)
        }
    }
}

fn allow_or_refuse(gap: String, allow_missing: bool) -> Result<()> {
    if !allow_missing {
        return Err(unreadable(gap).with_remedy(Remedy::Set("allow_missing")));
    }
    tracing::warn!("{gap}");
    Ok(())
}

impl Snapshot {
    /// The repository's folder.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// Each index to read, and the name that its documents go by: a backing index's stream.
    pub fn picked(&self) -> &BTreeMap<String, String> {
        &self.0.picked
    }

    /// How many documents an index has, with its nested objects.
    pub fn documents(&self, index: &str) -> u64 {
        self.0.indices.get(index).map_or(0, Index::documents)
    }

    /// Whether any count of [`documents`](Self::documents) may include nested objects.
    pub fn has_nested_fields(&self) -> bool {
        self.indices().any(|(_, index)| index.has_field_of(&["nested", "semantic_text"]))
    }

    pub fn indices(&self) -> impl Iterator<Item = (&String, &IndexMetadata)> {
        self.0.indices.iter().map(|(name, index)| (name, &index.metadata))
    }

    /// The data stream that an index backs.
    pub fn streams(&self) -> BTreeMap<&str, &str> {
        self.0.cluster.streams()
    }

    /// `None` if the snapshot was taken without the global state.
    pub fn cluster(&self) -> Option<&ClusterMetadata> {
        Some(&self.0.cluster).filter(|_| self.0.summary.include_global_state != Some(false))
    }

    pub fn is_of_opensearch(&self) -> bool {
        self.0.summary.is_of_opensearch()
    }

    /// The segments that have a live document, in order of index and shard.
    pub(super) fn segments(&self) -> Vec<SegmentOf> {
        let shards = self.0.indices.values().flat_map(|index| &index.shards);
        shards.flat_map(SegmentOf::all).filter(|it| it.segment().live_documents() > 0).collect()
    }

    /// Finds a missing file or an unknown format before anything is written. Segments from one
    /// writer have the same formats, so only the shortest of each is opened.
    async fn check_files(&self) -> Result<()> {
        let shards = self.0.indices.values().flat_map(|index| &index.shards);
        let checks = Vec::from_iter(shards.map(|shard| shard.check_present()));
        several_at_once(checks).await?;

        let mut segments = self.segments();
        segments.sort_by_key(|it| it.segment().documents);
        let mut writers = BTreeSet::new();
        let mut probes = Vec::new();
        for of in &segments {
            let segment = of.segment();
            let formats = Vec::from_iter(segment.attributes.keys());
            if writers.insert((
                &segment.codec,
                segment.version,
                formats,
                segment.has_soft_deletes(),
            )) {
                probes.push(of.probe());
            }
        }
        several_at_once(probes).await.map(drop)
    }
}
