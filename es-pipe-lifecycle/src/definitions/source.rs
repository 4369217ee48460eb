//! The definitions of a job's input, as its cluster gave them.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependencies::{Bodies, Needs, body_of, template_parts};
use super::dialect::{Crossing, Object};
use super::index::IndexDefinition;
use super::kind::Kind;
use super::plan::Carry;
use super::policies::{self, Policy};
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
            Self::Stored(stored) => {
                let mut found = stored.definitions(carry).await?;
                found.note_single_indices(|index| {
                    stored.picked().get(index).is_some_and(|it| it == index)
                });
                Ok(found)
            }
            Self::Indices { cluster, expression } => {
                let mut found = SourceDefinitions::fetch(cluster, [expression]).await?;
                found.fetch_dependencies(cluster, carry).await?;
                found.find_hidden(cluster, expression).await?;
                found.note_single_indices(|index| expression::names(expression, index));
                Ok(found)
            }
        }
    }
}

/// Nothing is rewritten yet, since that depends on the target. A backup stores this: it is a stored
/// format, which docs/stored-formats.md describes.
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
    /// The pipelines and templates that none of those indices uses, but for the cluster's own.
    #[serde(skip)]
    pub(super) unused: Vec<(Kind, String)>,
    /// The hidden indices and streams that the input's pattern would match if they were not.
    #[serde(skip)]
    pub(super) hidden: BTreeSet<String>,
    /// The backing indices that the job takes by themselves, and not as parts of their streams.
    #[serde(skip)]
    pub(super) single: BTreeSet<String>,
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
        if self.uses.get(&Kind::IsmPolicy).is_some_and(|all| !all.is_empty()) {
            policies::note_managed(from, &mut self.indices).await?;
        }
        self.keep_needed(carry);
        Ok(())
    }

    /// A kind that is needed and not added yet. Each that is added may name more of another.
    pub(super) fn next_kind(&self, carry: Carry) -> Option<Kind> {
        let mut kinds = Vec::new();
        if self.has_streams() || carry == Carry::Everything {
            kinds.extend(Kind::TEMPLATES);
        }
        if carry == Carry::Everything {
            kinds.extend([Kind::Script, Kind::Pipeline]);
            if self.flavor() == Flavor::OpenSearch {
                kinds.extend([Kind::SearchPipeline, Kind::IsmPolicy]);
            }
        }
        kinds.extend(self.needs(carry).0.into_iter().map(|(kind, _)| kind));
        kinds.into_iter().find(|kind| !self.uses.contains_key(kind))
    }

    /// `bodies` is `None` if they cannot be had.
    pub(super) fn add_kind(&mut self, kind: Kind, bodies: Option<Object>) {
        if bodies.is_none() {
            self.denied.insert(kind);
        }
        self.uses.insert(kind, bodies.unwrap_or_default());
    }

    pub(super) fn keep_needed(&mut self, carry: Carry) {
        let needed = self.needs(carry).0;
        for (&kind, bodies) in &mut self.uses {
            bodies.retain(|name, body| {
                let is_needed = needed.contains(&(kind, name.clone()));
                let meta = body.get("policy").unwrap_or(body).get("_meta");
                let is_built_in =
                    name.starts_with('.') || meta.is_some_and(|it| it["managed"] == true);
                self.unused.extend((!is_needed && !is_built_in).then(|| (kind, name.clone())));
                is_needed
            });
        }
    }

    /// Notes the hidden indices that a pattern in `input` leaves out.
    pub(crate) async fn find_hidden(&mut self, from: &Cluster, input: &str) -> Result<()> {
        if !input.contains('*') && !expression::names(input, "_all") {
            return Ok(());
        }
        let wanted = "*.settings.index.hidden,*.data_stream";
        let request =
            from.get([input]).query("expand_wildcards", "all").query("filter_path", wanted);
        let Some(reply) = from.if_allowed(request).await? else { return Ok(()) };
        let streams: BTreeSet<_> = self.indices.values().flat_map(|it| &it.data_stream).collect();
        for (index, found) in reply.json::<Object>()? {
            let name = found["data_stream"].as_str().map_or(index.clone(), Into::into);
            let is_taken = self.indices.contains_key(&index) || streams.contains(&name);
            if found["settings"]["index"]["hidden"] == "true" && !is_taken {
                self.hidden.insert(name);
            }
        }
        Ok(())
    }

    /// Notes which backing indices the input names by themselves.
    pub(crate) fn note_single_indices(&mut self, is_named: impl Fn(&str) -> bool) {
        self.single = self.indices.keys().filter(|index| is_named(index)).cloned().collect();
    }

    pub(crate) fn has_policies(&self) -> bool {
        self.uses.iter().any(|(kind, bodies)| kind.is_policy() && !bodies.is_empty())
    }

    pub(crate) fn has_streams(&self) -> bool {
        self.indices.values().any(|index| index.data_stream.is_some())
    }

    pub(super) fn needs(&self, carry: Carry) -> Needs {
        let mut needs = Needs::default();
        for (index, definition) in &self.indices {
            let name = definition.data_stream.as_ref().unwrap_or(index);
            needs.add_pipelines(&self.uses, &definition.settings);
            needs.add_templates(&self.uses, name);
            if carry == Carry::Everything {
                needs.0.extend(self.policies_of(name, definition).map(|it| (it.kind, it.name)));
            }
        }
        if carry == Carry::Everything {
            needs.0.extend(self.named_by_searches());
        }
        needs
    }

    /// The policy of an index, and those that the templates for `name` give.
    pub(super) fn policies_of(
        &self,
        name: &str,
        index: &IndexDefinition,
    ) -> impl Iterator<Item = Policy> + use<'_> {
        let parts = template_parts(&self.uses, name).into_iter();
        let templated = parts.filter_map(Policy::of_template);
        Policy::named_in(&index.settings).into_iter().chain(templated)
    }

    /// Every stored script and search pipeline.
    pub(super) fn named_by_searches(&self) -> impl Iterator<Item = (Kind, String)> {
        let kinds = self.uses.iter().filter(|(kind, _)| kind.is_named_by_searches());
        kinds.flat_map(|(&kind, bodies)| bodies.keys().map(move |name| (kind, name.clone())))
    }

    /// Whether its ingest pipeline of this name does something else than `other`.
    pub(crate) fn pipeline_differs(&self, name: &str, other: &Value) -> bool {
        let own = body_of(&self.uses, Kind::Pipeline, name);
        own.is_some_and(|own| own["processors"] != other["processors"])
    }

    /// A note for each kind of dependency that could not be read, and for each hidden index.
    pub(crate) fn unread(&self) -> Vec<String> {
        let note = |kind: &Kind| format!("any {}, {}", kind.plural(), self.why_unread());
        self.denied.iter().map(note).chain(self.hidden_notes()).collect()
    }

    pub(super) fn why_unread(&self) -> &'static str {
        match self.lacks_global_state {
            true => "which a snapshot without the global state lacks",
            false => "which this login may not read",
        }
    }

    pub(super) fn hidden_notes(&self) -> impl Iterator<Item = String> {
        self.hidden.iter().map(|name| format!("{name}, which is hidden and so fits no pattern"))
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
