//! What a plan needs to know of the target's cluster.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Flavor;
use es_pipe_client::cluster::{Cluster, IndexSettings, expression};
use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;

use super::backing;
use super::dependencies::{Bodies, body_of};
use super::dialect::{Crossing, Object};
use super::index::IndexDefinition;
use super::kind::{Kind, Listing};
use super::plan::Carry;
use super::source::SourceDefinitions;

/// For each dependency that a job keeps equal on both sides, a hash of what it last was, by its kind
/// and name. A mirror's checkpoint stores this.
pub(crate) type Carried = BTreeMap<Kind, BTreeMap<String, u32>>;

/// Those that no job rewrites, so that their hashes hold in the other direction too.
pub(crate) fn carried_as_they_are(carried: &Carried) -> Carried {
    let mut carried = carried.clone();
    carried.retain(|kind, _| matches!(kind, Kind::Script | Kind::Pipeline | Kind::SearchPipeline));
    carried
}

#[derive(Debug, Default)]
pub(crate) struct TargetCluster {
    pub(super) crossing: Crossing,
    pub(super) flavor: Flavor,
    /// Its dependencies, of each kind that matters and that the login may see.
    pub(super) bodies: Bodies,
    /// The kinds that it has no API for.
    pub(super) unsupported: BTreeSet<Kind>,
    /// The templates for backing indices that killed runs have left.
    pub(super) leftovers: Vec<String>,
    /// The indices behind each name that is an alias of the source.
    pub(super) aliases: BTreeMap<String, BTreeSet<String>>,
    /// The indices of those targets that were [looked at](Self::look_at).
    indices: BTreeMap<String, IndexDefinition>,
    /// Set if the job also keeps up what its existing targets depend on.
    pub(crate) carried: Option<Carried>,
    /// One process writes the targets, and stores documents as they are. Only then can it choose a
    /// document's backing index, and tell when a lifecycle policy may begin.
    pub(crate) has_one_writer: bool,
}

impl TargetCluster {
    /// Without `creates`, it skips what only new targets need.
    pub(crate) async fn observe(
        to: &Cluster,
        source: &SourceDefinitions,
        carry: Carry,
        creates: bool,
    ) -> Result<Self> {
        let about = to.about().await?;
        let crossing = Crossing::between(source.flavor(), about);
        let mut cluster = Self { crossing, flavor: about.flavor(), ..Self::default() };
        let mut kinds =
            BTreeSet::from_iter(source.needs(carry).0.into_iter().map(|(kind, _)| kind));
        if creates || source.has_streams() {
            kinds.extend(Kind::TEMPLATES.into_iter().chain([Kind::Component]));
        } else if carry != Carry::Everything {
            kinds.retain(|&kind| kind == Kind::Pipeline && source.uses.contains_key(&kind));
        }
        if creates && carry == Carry::Everything {
            kinds.extend(source.unused.iter().map(|(kind, _)| *kind));
        }
        for kind in kinds {
            match kind.list(to).await? {
                Listing::Found(bodies) => drop(cluster.bodies.insert(kind, bodies)),
                Listing::Unsupported if kind.is_policy() || kind == Kind::SearchPipeline => {
                    cluster.unsupported.insert(kind);
                }
                // Serverless lists no scripts, and yet it takes them.
                Listing::Unsupported if kind == Kind::Script => {}
                Listing::Unsupported => drop(cluster.bodies.insert(kind, Object::new())),
                Listing::Denied => {}
            }
        }
        if let Some(templates) = cluster.bodies.get_mut(&Kind::Template) {
            let ours = templates.keys().filter(|name| name.starts_with(backing::TEMPLATE));
            cluster.leftovers = ours.cloned().collect();
            templates.retain(|name, _| !cluster.leftovers.contains(name));
        }
        Ok(cluster)
    }

    /// Finds out which indices have these aliases, or have one of them as their name.
    pub(crate) async fn look_up_aliases(
        &mut self,
        to: &Cluster,
        aliases: BTreeSet<&String>,
    ) -> Result<()> {
        for list in expression::lists(aliases.iter().copied()) {
            let request = to.get([&list, "_alias"]).query("ignore_unavailable", true);
            let Some(reply) = to.if_allowed(request).await? else { continue };
            for (index, found) in reply.json::<Object>()? {
                let names = found["aliases"].as_object().into_iter().flat_map(Object::keys);
                for name in names.chain([&index]).filter(|name| aliases.contains(name)) {
                    self.aliases.entry(name.clone()).or_default().insert(index.clone());
                }
            }
        }
        Ok(())
    }

    /// Reads the definitions of these targets, which exist, if the login may.
    pub(crate) async fn look_at(&mut self, to: &Cluster, targets: Vec<&String>) -> Result<()> {
        match SourceDefinitions::fetch(to, expression::lists(targets)).await {
            Err(error) if error.kind() == ErrorKind::Denied => {}
            found => self.indices.extend(found?.indices),
        }
        Ok(())
    }

    /// The indices behind a target that was looked at, from the oldest to the newest.
    pub(crate) fn indices_of(&self, target: &str) -> Vec<(&String, &IndexDefinition)> {
        let is_behind = |(name, index): &(&String, &IndexDefinition)| {
            *name == target
                || index.data_stream.as_deref() == Some(target)
                || index.aliases.contains_key(target)
        };
        let mut indices = Vec::from_iter(self.indices.iter().filter(is_behind));
        backing::sort(&mut indices);
        indices
    }

    /// Set if the job has found this one equal on both sides before, or has made it so.
    pub(super) fn carried_hash(&self, kind: Kind, name: &str) -> Option<u32> {
        self.carried.as_ref()?.get(&kind)?.get(name).copied()
    }

    /// Whether its ingest pipeline of this name does something else than the source's.
    pub(crate) fn has_other_pipeline(&self, source: &SourceDefinitions, name: &str) -> bool {
        let theirs = body_of(&self.bodies, Kind::Pipeline, name);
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
) -> Result<Option<BTreeMap<String, IndexSettings>>> {
    #[derive(Deserialize)]
    struct Index {
        settings: IndexSettings,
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
