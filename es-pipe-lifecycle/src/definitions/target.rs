//! What a plan needs to know of the target's cluster.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;

use super::dependencies::{Bodies, Kind};
use super::dialect::{Crossing, Object};
use super::plan::Carry;
use super::source::SourceDefinitions;

#[derive(Debug, Default)]
pub(crate) struct TargetCluster {
    pub(super) crossing: Crossing,
    /// Its templates and pipelines, of each kind that matters and that the login may see.
    pub(super) bodies: Bodies,
    /// The indices behind each name that is an alias of the source.
    pub(super) aliases: BTreeMap<String, BTreeSet<String>>,
}

impl TargetCluster {
    /// Without `creates`, it skips what only new targets need.
    pub(crate) async fn observe(
        to: &Cluster,
        source: &SourceDefinitions,
        carry: Carry,
        creates: bool,
    ) -> Result<Self> {
        let crossing = Crossing::between(source.flavor(), to.about().await?);
        let mut cluster = Self { crossing, ..Self::default() };
        let mut kinds = BTreeSet::from_iter(source.needs().0.into_iter().map(|(kind, _)| kind));
        if creates {
            kinds.extend(Kind::TEMPLATES.into_iter().chain([Kind::Component]));
        } else {
            kinds.retain(|&kind| kind == Kind::Pipeline && source.uses.contains_key(&kind));
        }
        for kind in kinds {
            if let Some(bodies) = kind.all(to).await? {
                cluster.bodies.insert(kind, bodies);
            }
        }
        if carry == Carry::Everything {
            let aliases = source.indices.values().flat_map(|index| index.aliases.keys());
            for alias in BTreeSet::from_iter(aliases) {
                let indices = settings_behind(to, alias).await?.unwrap_or_default();
                cluster.aliases.insert(alias.clone(), indices.into_keys().collect());
            }
        }
        Ok(cluster)
    }

    /// Whether its ingest pipeline of this name does something else than the source's.
    pub(crate) fn has_other_pipeline(&self, source: &SourceDefinitions, name: &str) -> bool {
        let theirs = self.bodies.get(&Kind::Pipeline).and_then(|all| all.get(name));
        theirs.is_some_and(|theirs| source.pipeline_differs(name, theirs))
    }

    /// Plans only with settings that the cluster is sure to know, for a job that cannot drop one.
    pub(crate) fn assume_older_version(&mut self) {
        self.crossing.assume_older_version();
    }

    /// Plans as if no template matched a target.
    pub(crate) fn ignore_templates(&mut self) {
        self.bodies.retain(|kind, _| !Kind::TEMPLATES.contains(kind));
    }
}

/// The settings of each index behind a name, or `None` if the login may not see them.
pub(crate) async fn settings_behind(
    cluster: &Cluster,
    name: &str,
) -> Result<Option<BTreeMap<String, Object>>> {
    #[derive(Deserialize)]
    struct Index {
        settings: Object,
    }
    let request = cluster.get([name, "_settings"]).query("flat_settings", true);
    match cluster.found::<BTreeMap<String, Index>>(request).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        found => {
            let indices = found?.into_iter().flatten();
            Ok(Some(indices.map(|(name, index)| (name, index.settings)).collect()))
        }
    }
}
