//! Gives the new index of a table or a query a mapping that fits every row. Left to itself, a server
//! goes by the first row, and so cuts 0.75 to 0 in a column that starts with 10.
//!
//! The `survey` reads the rows into a tree of `field`s, each of which notes the `look` of its values.
//! The `sink` creates a job's targets with the result, and the `guard` checks later runs against it.

mod date_format;
mod field;
pub(crate) mod guard;
mod look;
mod sink;
mod survey;

use std::collections::BTreeSet;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;

pub use self::sink::TableTargets;
pub(crate) use self::survey::survey;
use super::dependencies::template_parts;
use super::dialect::Object;
use super::index::pipeline_in;
use super::kind::Kind;
use super::{
    Carry, Creation, DEFAULT_PIPELINE, DefinitionPlan, FINAL_PIPELINE, IndexDefinition,
    SourceDefinitions, TargetCluster, Wanted, flatten,
};
use crate::copy::FieldChanges;

const CARRY: Carry = Carry::MappingsAndSettings;

/// The templates of a target's cluster.
pub(crate) struct Templates(TargetCluster);

impl Templates {
    /// `None` if the login may not see them.
    pub(crate) async fn of(to: &Cluster) -> Result<Option<Self>> {
        let cluster =
            TargetCluster::observe(to, &SourceDefinitions::default(), CARRY, true).await?;
        Ok(cluster.bodies.contains_key(&Kind::Template).then_some(Self(cluster)))
    }

    /// Whether they give a new index of this name mappings, or a pipeline that may change its fields.
    pub(crate) fn define(&self, name: &str) -> bool {
        let plan = self.plan(name, IndexDefinition::default());
        let parts = template_parts(&self.0.bodies, name);
        plan.targets.iter().any(|target| target.creation == Creation::ByTemplate)
            || parts.iter().any(|part| names_a_pipeline(&flatten(&part["settings"])))
    }

    /// The plan that creates an index of this name for a table.
    pub(crate) fn plan(&self, name: &str, table: IndexDefinition) -> DefinitionPlan {
        let mut source = SourceDefinitions::default();
        source.indices.insert(String::new(), table);
        let wanted = Wanted { name: name.into(), sources: vec![String::new()], exists: false };
        DefinitionPlan::new(
            &source,
            &self.0,
            &[wanted],
            &BTreeSet::new(),
            CARRY,
            &FieldChanges::default(),
        )
    }
}

/// Whether these flat settings send an index's documents through an ingest pipeline.
pub(crate) fn names_a_pipeline(settings: &Object) -> bool {
    [DEFAULT_PIPELINE, FINAL_PIPELINE]
        .iter()
        .any(|setting| pipeline_in(settings, setting).is_some())
}
