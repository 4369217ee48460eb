//! Which targets of a copy get the fields that their sources map while it runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Record, Result};
use es_pipe_sinks::IndexName;

use super::FieldChanges;
use crate::definitions::late_fields::{LateFields, Start};
use crate::definitions::{Creation, Origin, PlannedTarget};
use crate::lock;

#[derive(Debug)]
pub(super) struct LateFieldsByTarget {
    /// `None` for a backup, whose definitions do not change.
    from: Option<Cluster>,
    changes: FieldChanges,
    /// The job has run before, so a target that exists may be one that it created.
    pub(super) has_begun: bool,
    by_target: Mutex<BTreeMap<String, Arc<LateFields>>>,
}

impl LateFieldsByTarget {
    pub(super) fn new(origin: &Origin, changes: &FieldChanges) -> Self {
        let from = match origin {
            Origin::Indices { cluster, .. } => Some(cluster.clone()),
            _ => None,
        };
        Self { from, changes: changes.clone(), has_begun: false, by_target: Mutex::default() }
    }

    /// `sources` are all of the job's, and `names` gives their targets.
    pub(super) fn add(&self, target: &PlannedTarget, sources: &[String], names: &IndexName) {
        let Some(from) = &self.from else { return };
        let mappings = &target.definition.mappings;
        let start = match target.creation {
            Creation::Index | Creation::Stream => Start::With(mappings),
            // The plan has no mappings if the login may not read them.
            Creation::None if self.has_begun && !mappings.is_empty() => Start::PerhapsOurs,
            _ => return,
        };
        let is_own = |source: &&String| names.for_index(source).is_none_or(|it| it == target.name);
        let sources = sources.iter().filter(is_own).cloned().collect();
        let late_fields = LateFields::new(from, sources, &target.name, start, &self.changes);
        lock(&self.by_target).insert(target.name.clone(), Arc::new(late_fields));
    }

    pub(super) async fn map_fields_of(
        &self,
        to: &Cluster,
        names: &IndexName,
        records: &[Record],
    ) -> Result<()> {
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for record in records.iter().filter(|_| self.from.is_some()) {
            if let Ok(target) = names.for_record(record) {
                by_target.entry(target).or_default().push(record);
            }
        }
        for (target, records) in by_target {
            let late_fields = lock(&self.by_target).get(&*target).cloned();
            if let Some(late_fields) = late_fields {
                late_fields.map_fields_of(to, &records).await?;
            }
        }
        Ok(())
    }
}
