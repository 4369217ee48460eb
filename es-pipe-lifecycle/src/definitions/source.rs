//! The definitions of a job's input, as its cluster gave them.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies::{Bodies, Kind, Needs};
use super::index::IndexDefinition;
use super::plan::Carry;
use crate::backup::Backup;

const VENDORS: [(Flavor, &str); 3] = [
    (Flavor::Elasticsearch, "elasticsearch"),
    (Flavor::Serverless, "serverless"),
    (Flavor::OpenSearch, "opensearch"),
];

/// An input that has definitions.
#[derive(Clone)]
pub enum Origin {
    Indices { cluster: Cluster, expression: String },
    Backup(Backup),
}

impl Origin {
    /// The definitions as they are now, under the names of the indices that the records give.
    /// The error is of kind `Denied` if they cannot be had, whatever one waits for.
    pub(crate) async fn definitions(&self, carry: Carry) -> Result<SourceDefinitions> {
        match self {
            Self::Backup(backup) => backup
                .definitions()
                .await?
                .ok_or_else(|| Error::new(ErrorKind::Denied, "the backup holds no definitions")),
            Self::Indices { cluster, expression } => {
                let mut found = SourceDefinitions::fetch(cluster, [expression]).await?;
                found.fetch_dependencies(cluster, carry).await?;
                Ok(found)
            }
        }
    }
}

/// Nothing is rewritten yet, since that depends on the target. A backup stores this: it is a stored
/// format, which docs/backup.md describes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SourceDefinitions {
    vendor: Option<String>,
    pub(crate) indices: BTreeMap<String, IndexDefinition>,
    /// What those indices depend on.
    pub(super) uses: Bodies,
    /// The kinds of those that the login may not read.
    #[serde(skip)]
    pub(super) denied: BTreeSet<Kind>,
}

impl SourceDefinitions {
    /// The open indices that the expressions name, without what they depend on.
    pub(crate) async fn fetch(
        from: &Cluster,
        expressions: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self> {
        let flavor = from.about().await?.flavor();
        let vendor = VENDORS.iter().find(|(known, _)| *known == flavor);
        let mut all = Self { vendor: vendor.map(|(_, name)| name.to_string()), ..Self::default() };
        for expression in expressions {
            let request = from.get([expression.as_ref()]).query("flat_settings", true);
            let reply = from.send(request).await?;
            // No cluster describes the indices of a remote one.
            if expression.as_ref().contains(':') || reply.status() == 401 {
                let message = "the cluster does not give the input's definitions";
                return Err(Error::new(ErrorKind::Denied, message));
            }
            let reply = reply.success_or(&[404]);
            let reply =
                reply.map_err(|error| error.context("cannot read the input's definitions"))?;
            if reply.is_success() {
                all.indices.extend(reply.json::<BTreeMap<String, IndexDefinition>>()?);
            }
        }
        Ok(all)
    }

    /// Adds what the indices depend on. It asks only for the kinds that are needed.
    pub(crate) async fn fetch_dependencies(&mut self, from: &Cluster, carry: Carry) -> Result<()> {
        let has_streams = self.indices.values().any(|index| index.data_stream.is_some());
        if has_streams || carry == Carry::Everything {
            for kind in Kind::TEMPLATES {
                self.fetch_kind(from, kind).await?;
            }
        }
        // Each kind that is fetched may name more of another.
        while let Some((kind, _)) =
            self.needs().0.into_iter().find(|(kind, _)| !self.uses.contains_key(kind))
        {
            self.fetch_kind(from, kind).await?;
        }
        let needed = self.needs().0;
        for (kind, bodies) in &mut self.uses {
            bodies.retain(|name, _| needed.contains(&(*kind, name.clone())));
        }
        Ok(())
    }

    async fn fetch_kind(&mut self, from: &Cluster, kind: Kind) -> Result<()> {
        let bodies = kind.all(from).await?;
        if bodies.is_none() {
            self.denied.insert(kind);
        }
        self.uses.insert(kind, bodies.unwrap_or_default());
        Ok(())
    }

    pub(super) fn needs(&self) -> Needs {
        let mut needs = Needs::default();
        for (index, definition) in &self.indices {
            needs.add_pipelines(&self.uses, &definition.settings);
            needs.add_templates(&self.uses, definition.data_stream.as_ref().unwrap_or(index));
        }
        needs
    }

    /// Whether its ingest pipeline of this name does something else than `other`.
    pub(crate) fn pipeline_differs(&self, name: &str, other: &Value) -> bool {
        let own = self.uses.get(&Kind::Pipeline).and_then(|all| all.get(name));
        own.is_some_and(|own| own["processors"] != other["processors"])
    }

    /// A note for each kind of dependency that could not be read.
    pub(crate) fn unread(&self) -> Vec<String> {
        let note = |kind| format!("any {kind}s, which this login may not read");
        self.denied.iter().map(note).collect()
    }

    pub(super) fn flavor(&self) -> Flavor {
        let known = VENDORS.into_iter().find(|(_, name)| self.vendor.as_deref() == Some(name));
        known.map_or(Flavor::Unknown, |(flavor, _)| flavor)
    }

    /// Takes the newer definitions, and keeps those of an index that is gone by now.
    pub(crate) fn update(&mut self, newer: Self) {
        self.vendor = newer.vendor;
        self.indices.extend(newer.indices);
        for (kind, bodies) in newer.uses {
            self.uses.entry(kind).or_default().extend(bodies);
        }
    }
}
