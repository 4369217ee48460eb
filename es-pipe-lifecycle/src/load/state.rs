//! What a load needs to know about the cluster, as plain data.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::generation::Generation;
use super::inherited::Inherited;
use crate::declared::Object;
use crate::definitions::IndexDefinition;

/// A part that the options make irrelevant is left empty.
#[derive(Debug, Clone, Default)]
pub(super) struct ClusterState {
    pub(super) now: Timestamp,
    pub(super) named: Named,
    pub(super) generations: Vec<Generation>,
    /// The indices that the data is read from, and the id of each if the login may see it.
    pub(super) sources: BTreeMap<String, Option<String>>,
    pub(super) inherited: Option<Inherited>,
    /// What the templates that the login may see give the index that the load creates.
    pub(super) templated: IndexDefinition,
    /// The replicas for an index that declares none. `None` leaves it to the server.
    pub(super) replicas: Option<u32>,
    /// `None` if they were not read.
    pub(super) pipelines: Option<Object>,
    pub(super) pipeline_uses: Vec<PipelineUse>,
    /// `None` without the enrich APIs.
    pub(super) policies: Option<BTreeMap<String, serde_json::Value>>,
    /// Which of the selected transforms exist. `None` without the transform APIs.
    pub(super) transforms: Option<BTreeSet<String>>,
}

/// What the load's name stands for.
#[derive(Debug, Clone, Default)]
pub(super) struct Named {
    pub(super) kind: Kind,
    /// The indices behind it, by name.
    pub(super) indices: Vec<Index>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Absent,
    Index,
    Alias,
    DataStream,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Index {
    pub(super) name: String,
    /// The filter, routing and so on of the alias that led here.
    pub(super) alias: Object,
    /// Its other aliases, with their options.
    pub(super) other_aliases: Object,
    /// Normalized.
    pub(super) settings: Object,
    pub(super) mappings: Object,
}

/// An index setting that names a pipeline.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct PipelineUse {
    pub(super) index: String,
    pub(super) setting: &'static str,
    pub(super) pipeline: String,
}

impl ClusterState {
    /// The generations in the order in which they were live, so that a live one is the last.
    pub(super) fn history(&self) -> Vec<&Generation> {
        let went_live = |it: &&Generation| it.mark.is_none() || self.named.contains(&it.name);
        let mut history: Vec<_> = self.generations.iter().filter(went_live).collect();
        history.sort_by_key(|it| (self.named.contains(&it.name), it.live_at));
        history
    }

    /// Whether the data may be read from this index. Only differing ids prove that an index of the
    /// same name is on another cluster, since one cluster can have many addresses.
    pub(super) fn is_source(&self, name: &str) -> bool {
        let ours = self.named.indices.iter().find(|index| index.name == name).and_then(Index::uuid);
        let same =
            |theirs: &Option<String>| theirs.as_deref().zip(ours).is_none_or(|(a, b)| a == b);
        self.sources.get(name).is_some_and(same)
    }
}

impl Index {
    pub(super) fn uuid(&self) -> Option<&str> {
        self.settings.get("uuid")?.as_str()
    }
}

impl Named {
    /// The index that a write to the name reaches.
    pub(super) fn write_index(&self) -> Option<&Index> {
        let writes = |index: &Index| index.alias.get("is_write_index").and_then(|is| is.as_bool());
        match self.indices.as_slice() {
            [only] if writes(only).is_none() => Some(only),
            all if self.kind == Kind::DataStream => all.last(),
            all => all.iter().find(|index| writes(index) == Some(true)),
        }
    }

    /// The alias's filter, routing and so on, which a new target takes over.
    pub(super) fn alias_options(&self) -> Object {
        let model = self.write_index().or(self.indices.last());
        model.map(|index| index.alias.clone()).unwrap_or_default()
    }

    /// The routing that the alias gives each write.
    pub(super) fn index_routing(&self) -> Option<String> {
        self.alias_options().get("index_routing")?.as_str().map(Into::into)
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.indices.iter().map(|index| index.name.clone()).collect()
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.indices.iter().any(|index| index.name == name)
    }
}
