//! Passes over every key of the target, to find what no sequence number of the source shows.

use std::collections::HashMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::Key;
use es_pipe_core::{Error, Record, Result, Source, SourceContext};
use es_pipe_sources::IndexSource;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Pair;
use crate::compare::{Difference, DifferenceKind, Differences, DocumentName};

/// Pairs work side by side, and a cluster keeps only so many snapshots open.
static SNAPSHOTS: Semaphore = Semaphore::const_new(8);

/// The keys of a snapshot of the target, in batches. It must be closed.
pub(super) struct TargetKeys {
    cluster: Cluster,
    documents: IndexSource,
    is_open: bool,
    _turn: SemaphorePermit<'static>,
}

impl TargetKeys {
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Key>>> {
        if !self.is_open {
            self.cluster.unless_stopped(self.documents.open(&SourceContext::default())).await?;
            self.is_open = true;
        }
        let batch = self.cluster.unless_stopped(self.documents.read()).await?;
        Ok(batch.map(|batch| batch.records().map(Key::of).collect()))
    }

    pub(super) async fn close(mut self) {
        self.documents.close().await;
    }
}

impl Pair {
    pub(super) async fn target_keys(&self) -> Result<TargetKeys> {
        let _turn = SNAPSHOTS.acquire().await.map_err(Error::other)?;
        let cluster = self.config.to.clone();
        let documents = IndexSource::builder(cluster.client.clone(), &self.target.name).build()?;
        Ok(TargetKeys { cluster, documents, is_open: false, _turn })
    }

    /// Adds each document that only the target holds.
    pub(super) async fn add_strays(&self, differences: &mut Differences) -> Result<()> {
        let mut target_keys = self.target_keys().await?;
        let added = async {
            while let Some(keys) = target_keys.next().await? {
                for Key { id, routing } in self.source.lacking(keys, None).await? {
                    let mut record = Record::parse("{}")?.with_id(&id);
                    record.set_routing(routing);
                    let name = DocumentName::of(&record, Some(&self.target.name));
                    differences.add(&Difference::new(DifferenceKind::Extra, name));
                }
            }
            Ok(())
        };
        let added = added.await;
        target_keys.close().await;
        added
    }

    /// Words for a key that is in two backing indices of the source, if one is.
    pub(super) async fn repeated_key(&self) -> Result<Option<String>> {
        if self.source.index.indices.len() < 2 {
            return Ok(None);
        }
        let source = self.source.index.scope(&self.config.from);
        let mut target_keys = self.target_keys().await?;
        let found = async {
            while let Some(keys) = target_keys.next().await? {
                let mut homes = HashMap::new();
                for hit in source.find(&keys, &json!({ "_source": false })).await? {
                    if let Some(other) = homes.insert(hit.key.clone(), hit.index.clone()) {
                        let id = hit.key.id;
                        return Ok(Some(format!(
                            "the id {id:?} in both {other} and {}",
                            hit.index
                        )));
                    }
                }
            }
            Ok(None)
        };
        let found = found.await;
        target_keys.close().await;
        found
    }
}
