//! Keeps a document from replacing one that came from another index with the same id.
//!
//! A run remembers the ids that it sends. For those that earlier runs of its job sent, it asks the
//! input.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::{Key, Scope};
use es_pipe_core::{Error, ErrorKind, Record, Remedy, Result, Source, SourceContext};
use serde_json::json;
use tokio::sync::OnceCell;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::seen_ids::SeenIds;
use super::{BulkSink, operation};

#[derive(Default)]
pub(super) struct Collisions {
    seen: Arc<Mutex<SeenIds>>,
    /// The input, if it is made of indices.
    indices: Option<Scope>,
    has_several_indices: OnceCell<bool>,
    /// Another reading of any other input, until its ids have been seen.
    unread: tokio::sync::Mutex<Option<Box<dyn Source>>>,
}

impl fmt::Debug for Collisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collisions").finish_non_exhaustive()
    }
}

impl BulkSink {
    /// Says that the records come from these indices, where a continued job looks their ids up.
    #[doc(hidden)]
    #[must_use]
    pub fn reading_indices(mut self, cluster: &Cluster, expression: &str) -> Self {
        self.collisions.indices = Some(Scope::new(cluster, expression));
        self
    }

    /// Gives another reading of the input, for a run that gets only a part of its records.
    #[doc(hidden)]
    #[must_use]
    pub fn reading_again(mut self, source: Box<dyn Source>) -> Self {
        *self.collisions.unread.get_mut() = Some(source);
        self
    }

    /// Fails if one of `records` has the id of a document that another index gives its destination.
    pub(super) async fn refuse_ids_of_other_indices(&self, records: &[&Record]) -> Result<()> {
        if self.may_merge() {
            return Ok(());
        }
        let records: Vec<_> =
            records.iter().copied().filter(|it| self.may_collide(it)).cloned().collect();
        if records.is_empty() || !self.has_several_indices().await? {
            return Ok(());
        }
        if self.context.is_continued() || !self.context.shard().is_whole() {
            self.see_whole_input().await?;
        }
        // Shards share indices out by id, so another shard has none of these.
        if let Some(indices) = &self.collisions.indices
            && self.context.is_continued()
        {
            self.look_up_in(indices.clone(), &records).await?;
        }
        match self.see(records).await? {
            Some((record, first)) => Err(self.collision(&record, &first)),
            None => Ok(()),
        }
    }

    fn may_collide(&self, record: &Record) -> bool {
        record.index().is_some()
            && record.id().is_some()
            && !record.has_derived_id()
            && !self.index.keeps_apart(record)
    }

    async fn has_several_indices(&self) -> Result<bool> {
        let Some(Scope { cluster, index, .. }) = &self.collisions.indices else { return Ok(true) };
        let ask = || async { Ok(cluster.open_indices(index).await?.len() > 1) };
        self.collisions.has_several_indices.get_or_try_init(ask).await.copied()
    }

    /// Remembers the ids. Gives the first record whose id another index had, and that index.
    async fn see(&self, records: Vec<Record>) -> Result<Option<(Record, String)>> {
        let seen = Arc::clone(&self.collisions.seen);
        let names = Arc::clone(&self.index);
        let work = move || {
            let mut seen = crate::lock(&seen);
            let mut collision = None;
            for record in records {
                let Ok(destination) = operation::destination(&record, &names) else { continue };
                let id = record.id().unwrap_or_default().as_bytes();
                let hash = xxh3_128_with_seed(id, xxh3_64(destination.as_bytes()));
                if let Some(first) = seen.add(hash, record.concrete_index().unwrap_or_default())? {
                    collision.get_or_insert_with(|| (record, first.to_owned()));
                }
            }
            std::io::Result::Ok(collision)
        };
        es_pipe_core::plumbing::spawn_blocking(work).await?.map_err(|cause| {
            let message =
                "cannot keep the ids in a temporary file; point TMPDIR at a folder with room";
            Error::new(ErrorKind::Output, message).with_source(cause)
        })
    }

    async fn see_whole_input(&self) -> Result<()> {
        let mut unread = self.collisions.unread.lock().await;
        let Some(source) = &mut *unread else { return Ok(()) };
        source.open(&SourceContext::default()).await?;
        while let Some(batch) = source.read().await? {
            // A collision here is told once its record is to be sent, since a transform may drop it.
            let records = batch.into_iter().flatten().filter(|it| self.may_collide(it)).collect();
            self.see(records).await?;
        }
        source.close().await;
        *unread = None;
        Ok(())
    }

    async fn look_up_in(&self, mut indices: Scope, records: &[Record]) -> Result<()> {
        let keys: Vec<_> = records.iter().map(Key::of).collect();
        let hits = loop {
            match indices.find(&keys, &json!({ "_source": false })).await {
                Err(error) if indices.window > 1 && Scope::is_window_too_large(&error) => {
                    indices.window /= 2;
                }
                hits => break hits?,
            }
        };
        let mut holders = HashMap::<_, Vec<_>>::new();
        for hit in &hits {
            holders.entry(hit.key.id.as_str()).or_default().push(hit.index.as_str());
        }
        for record in records {
            let holders = record.id().and_then(|id| holders.get(id)).into_iter().flatten();
            for &other in holders.filter(|&&index| Some(index) != record.index()) {
                let mut namesake = record.clone();
                namesake.set_index(Some(other.into()));
                if self.index.for_record(&namesake).ok() == self.index.for_record(record).ok() {
                    return Err(self.collision(record, other));
                }
            }
        }
        Ok(())
    }

    fn collision(&self, record: &Record, other: &str) -> Error {
        let message = format!(
            "{other} and {} each have a document with the _id {:?}, and one would replace the other \
             in {}; give each index an output of its own, or else let them merge",
            record.concrete_index().unwrap_or_default(),
            record.id().unwrap_or_default(),
            operation::destination(record, &self.index).unwrap_or_default(),
        );
        Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("merge"))
    }
}
