//! An ingest pipeline to install.

use std::path::Path;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;

use crate::names::check_name;

/// An ingest pipeline for a [`Setup`](crate::Setup). It replaces any other of its name.
#[derive(Debug, Clone)]
pub struct IngestPipeline {
    name: String,
    body: Value,
}

impl IngestPipeline {
    /// The pipeline with this name and body.
    ///
    /// # Errors
    /// If the name is empty, `_none`, or could match other names.
    pub fn new(name: impl Into<String>, body: Value) -> Result<Self> {
        let name = name.into();
        check_name("pipeline", &name)?;
        if name == "_none" {
            return Err(Error::usage("_none means no pipeline, so it cannot name one"));
        }
        Ok(Self { name, body })
    }

    /// The pipeline in a JSON or YAML file, under `name` or else the file's stem.
    ///
    /// # Errors
    /// If the file cannot be read, or as for [`new`](Self::new).
    pub fn from_file(path: impl AsRef<Path>, name: Option<&str>) -> Result<Self> {
        let (stem, body) = super::file::read("pipeline", path.as_ref())?;
        Self::new(name.map_or(stem, Into::into), body)
    }

    /// Its name in the cluster.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) async fn install(&self, cluster: &Cluster) -> Result<()> {
        let stored =
            cluster.json(cluster.put(["_ingest", "pipeline", &self.name]).json(&self.body)).await;
        stored
            .map(drop)
            .map_err(|error| error.context(format!("cannot install pipeline {}", self.name)))
    }
}

pub(super) async fn require(cluster: &Cluster, name: &str) -> Result<()> {
    if name == "_none"
        || cluster.found::<Value>(cluster.get(["_ingest", "pipeline", name])).await?.is_some()
    {
        return Ok(());
    }
    let message = format!("the template's default_pipeline {name} does not exist");
    Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("pipeline")))
}
