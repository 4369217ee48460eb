//! The definitions that a backup keeps: a stored format, which docs/backup.md describes.

use std::collections::BTreeMap;

use es_pipe_client::Flavor;
use es_pipe_client::cluster::Cluster;
use es_pipe_client::store::Store;
use es_pipe_core::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::contents::Backup;
use super::manifest::Listed;
use crate::definitions::{Belongings, Definition, Kept};

const VENDORS: [(Flavor, &str); 3] = [
    (Flavor::Elasticsearch, "elasticsearch"),
    (Flavor::Serverless, "serverless"),
    (Flavor::OpenSearch, "opensearch"),
];

/// All as the source gave them, since only a restore knows what they must be rewritten for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Definitions {
    vendor: Option<String>,
    pub(super) indices: BTreeMap<String, Definition>,
    pub(super) uses: Kept,
}

impl Definitions {
    pub(super) async fn read(listed: &Listed, store: &dyn Store) -> Result<Self> {
        serde_json::from_slice(&listed.read(store).await?)
            .map_err(|cause| listed.flaw(store, "is damaged").with_source(cause))
    }

    /// Those of the backup's picked indices, if it has any.
    pub(super) async fn of(backup: &Backup) -> Result<Option<Self>> {
        let Some(listed) = &backup.manifest.definitions else { return Ok(None) };
        let mut all = Self::read(listed, &*backup.store).await?;
        all.indices.retain(|index, _| backup.picked.contains_key(index));
        Ok(Some(all))
    }

    pub(super) fn flavor(&self) -> Flavor {
        let known = VENDORS.into_iter().find(|(_, name)| self.vendor.as_deref() == Some(name));
        known.map_or(Flavor::Unknown, |(flavor, _)| flavor)
    }

    /// Takes the newer ones, and keeps those of an index that is gone by now.
    pub(super) fn update(&mut self, newer: Self) {
        self.vendor = newer.vendor;
        self.indices.extend(newer.indices);
        for (kind, bodies) in newer.uses {
            self.uses.entry(kind).or_default().extend(bodies);
        }
    }
}

/// Where a new backup's definitions come from.
pub enum Origin {
    /// Unless they are required, a login that may not read them costs only a warning.
    Indices {
        cluster: Cluster,
        expression: String,
        is_required: bool,
    },
    Backup(Backup),
}

impl Origin {
    pub fn has_definitions(&self) -> bool {
        !matches!(self, Self::Backup(backup) if backup.manifest.definitions.is_none())
    }

    /// The definitions as they are now, and a note for each thing that they lack.
    pub(super) async fn fetch(&self) -> Result<(Option<Definitions>, Vec<String>)> {
        let (cluster, expression, is_required) = match self {
            Self::Backup(backup) => {
                let mut found = Definitions::of(backup).await?;
                // A stream's documents are read under its name, so its definitions go there too.
                if let Some(Definitions { indices, .. }) = &mut found {
                    let renamed = |(index, all)| (backup.picked[&index].clone(), all);
                    *indices = std::mem::take(indices).into_iter().map(renamed).collect();
                }
                return Ok((found, Vec::new()));
            }
            Self::Indices { cluster, expression, is_required } => {
                (cluster, expression, is_required)
            }
        };
        let indices = match Definition::all(cluster, expression).await {
            Ok(indices) => indices,
            Err(error) if error.kind() == ErrorKind::Denied && !is_required => {
                return Ok((None, vec!["the definitions, which this login may not read".into()]));
            }
            Err(error) => return Err(error.context("cannot read the input's definitions")),
        };
        let mut belongings = Belongings::fetch(cluster).await?;
        for (index, definition) in &indices {
            belongings.add_pipelines(&definition.settings);
            belongings.add_templates(definition.data_stream.as_ref().unwrap_or(index));
        }
        let (uses, notes) = belongings.into_used();
        let flavor = cluster.connect(&cluster.retry).await?.flavor();
        let vendor = VENDORS.iter().find(|(known, _)| *known == flavor).map(|it| it.1.into());
        Ok((Some(Definitions { vendor, indices, uses }), notes.left_behind))
    }
}
