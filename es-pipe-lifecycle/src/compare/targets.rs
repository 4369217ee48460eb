//! The indices, aliases and data streams that make up an output.

use std::collections::BTreeSet;
use std::sync::Mutex;

use es_pipe_client::cluster::search::Scope;
use es_pipe_client::cluster::{Cluster, ShardCounts, expression};
use es_pipe_core::{Error, ErrorKind, Result};
use es_pipe_sinks::IndexName;
use serde::Deserialize;

use crate::lock;

pub struct Targets {
    cluster: Cluster,
    /// The names so far, and a pattern if they depend on the records. They need not exist.
    names: Mutex<BTreeSet<String>>,
}

impl Targets {
    /// The targets that `output` gives the indices `sources`, or any records if there are none.
    pub fn new(cluster: Cluster, output: &IndexName, sources: &BTreeSet<String>) -> Self {
        let target_of = |source: &String| output.for_index(source).unwrap_or(output.wildcard());
        let mut names: BTreeSet<_> = sources.iter().map(target_of).collect();
        if names.is_empty() {
            names.insert(output.wildcard());
        }
        Self { cluster, names: Mutex::new(names) }
    }

    /// Adds the target of a record.
    pub fn add(&self, name: &str) {
        let mut names = lock(&self.names);
        if !names.contains(name) {
            names.insert(name.into());
        }
    }

    /// Fails if the login may not do what a comparison needs, so that a long copy need not come first.
    pub async fn check_rights(&self) -> Result<()> {
        // Any other failure may be that of a target that the job has yet to create.
        let require = |result: Result<()>, right: &str| match result {
            Err(error) if error.kind() == ErrorKind::Denied => {
                Err(error.context(format!("verifying needs the right to {right}")))
            }
            _ => Ok(()),
        };
        for names in self.lists() {
            require(
                Scope::new(&self.cluster, &names).count().await.map(drop),
                "read the output (`read`)",
            )?;
            let right = "refresh the output (`maintenance`, or indices:admin/refresh*)";
            require(self.refresh(&names).await.map(drop), right)?;
        }
        Ok(())
    }

    /// The open indices behind all the names.
    pub async fn open_indices(&self) -> Result<BTreeSet<String>> {
        let mut indices = BTreeSet::new();
        for names in self.lists() {
            indices.extend(self.cluster.open_indices(&names).await?);
        }
        Ok(indices)
    }

    /// One target, refreshed, if it exists.
    pub async fn find(&self, name: &str) -> Result<Option<Scope>> {
        if self.cluster.open_indices(name).await?.is_empty() {
            return Ok(None);
        }
        self.refresh(name).await.map(Some)
    }

    /// Each target that exists, and each other index that fits the pattern, refreshed.
    pub async fn all(&self) -> Result<Vec<Scope>> {
        let names = lock(&self.names).clone();
        let mut unnamed = self.open_indices().await?;
        let mut scopes = Vec::new();
        for name in names.iter().filter(|name| !name.contains('*')) {
            let indices = self.cluster.open_indices(name).await?;
            if !indices.is_empty() {
                scopes.push(self.refresh(name).await?);
            }
            for index in indices {
                unnamed.remove(&index);
            }
        }
        for index in unnamed {
            scopes.push(self.refresh(&index).await?);
        }
        Ok(scopes)
    }

    fn lists(&self) -> Vec<String> {
        expression::lists(&*lock(&self.names))
    }

    /// Unlike `Cluster::refresh`, this takes a pattern that matches nothing yet.
    async fn refresh(&self, names: &str) -> Result<Scope> {
        #[derive(Deserialize)]
        struct Refreshed {
            _shards: ShardCounts,
        }
        let reply = self.cluster.send(self.cluster.post([names, "_refresh"])).await?;
        // A read-only index refuses, and has nothing new to show.
        let is_read_only = reply.is_error("cluster_block_exception");
        if !is_read_only && reply.success()?.json::<Refreshed>()?._shards.failed > 0 {
            let message = format!("not every shard of {names} could refresh");
            return Err(Error::new(ErrorKind::Output, message));
        }
        Ok(Scope::new(&self.cluster, names))
    }
}
