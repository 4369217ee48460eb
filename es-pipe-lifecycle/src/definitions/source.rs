//! The definitions of a job's input, as its cluster gave them.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies::{Bodies, Kind, Needs};
use super::dialect::{Crossing, Object};
use super::index::IndexDefinition;
use super::plan::Carry;
use crate::stored::StoredIndices;

const VENDORS: [(Flavor, &str); 3] = [
    (Flavor::Elasticsearch, "elasticsearch"),
    (Flavor::Serverless, "serverless"),
    (Flavor::OpenSearch, "opensearch"),
];

/// An input that has definitions.
#[derive(Clone)]
pub enum Origin {
    Indices { cluster: Cluster, expression: String },
    Stored(StoredIndices),
}

impl Origin {
    /// The definitions as they are now, under the names of the indices that the records give.
    /// The error is of kind `Denied` if they cannot be had, whatever one waits for.
    pub(crate) async fn definitions(&self, carry: Carry) -> Result<SourceDefinitions> {
        match self {
            Self::Stored(stored) => stored.definitions(carry).await,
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
    /// They are from a snapshot that lacks those kinds, and no login is to blame.
    #[serde(skip)]
    pub(super) lacks_global_state: bool,
}

impl SourceDefinitions {
    pub(super) fn of_vendor(flavor: Flavor) -> Self {
        let vendor = VENDORS.iter().find(|(known, _)| *known == flavor);
        Self { vendor: vendor.map(|(_, name)| name.to_string()), ..Self::default() }
    }

    /// The open indices that the expressions name, without what they depend on.
    pub(crate) async fn fetch(
        from: &Cluster,
        expressions: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self> {
        let mut all = Self::of_vendor(from.about().await?.flavor());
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
        while let Some(kind) = self.next_kind(carry) {
            self.add_kind(kind, kind.all(from).await?);
        }
        self.keep_needed();
        Ok(())
    }

    /// A kind that is needed and not added yet. Each that is added may name more of another.
    pub(super) fn next_kind(&self, carry: Carry) -> Option<Kind> {
        let has_streams = self.indices.values().any(|index| index.data_stream.is_some());
        let templates =
            Kind::TEMPLATES.into_iter().filter(|_| has_streams || carry == Carry::Everything);
        let named = self.needs().0.into_iter().map(|(kind, _)| kind);
        templates.chain(named).find(|kind| !self.uses.contains_key(kind))
    }

    /// `bodies` is `None` if they cannot be had.
    pub(super) fn add_kind(&mut self, kind: Kind, bodies: Option<Object>) {
        if bodies.is_none() {
            self.denied.insert(kind);
        }
        self.uses.insert(kind, bodies.unwrap_or_default());
    }

    pub(super) fn keep_needed(&mut self) {
        let needed = self.needs().0;
        for (kind, bodies) in &mut self.uses {
            bodies.retain(|name, _| needed.contains(&(*kind, name.clone())));
        }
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
        self.denied.iter().map(|kind| format!("any {kind}s, {}", self.why_unread())).collect()
    }

    pub(super) fn why_unread(&self) -> &'static str {
        match self.lacks_global_state {
            true => "which a snapshot without the global state lacks",
            false => "which this login may not read",
        }
    }

    pub(super) fn flavor(&self) -> Flavor {
        let known = VENDORS.into_iter().find(|(_, name)| self.vendor.as_deref() == Some(name));
        known.map_or(Flavor::Unknown, |(flavor, _)| flavor)
    }

    pub(crate) async fn crossing_to(&self, to: &Cluster) -> Result<Crossing> {
        Ok(Crossing::between(self.flavor(), to.about().await?))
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
