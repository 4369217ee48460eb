//! The trial load, which has the server accept the data before the old documents are removed.

use es_pipe_core::Remedy;
use serde_json::{Value, json};

use super::managed::Managed;
use super::planner::{Planned, Planner, refuse};
use crate::declared::settings::{self, PIPELINE_SETTINGS};
use crate::declared::{Object, pipeline};
use crate::definitions::mappings::overlay;
use crate::definitions::{drop_local, flatten};
use crate::load::error::LoadErrorKind;
use crate::load::step::{Destination, Op, Trial};

/// The start of the name of each pipeline that a trial for `index` puts.
pub(super) fn pipeline_prefix(index: &str) -> String {
    format!("{index}.es_pipe_trial.")
}

impl Planner<'_> {
    /// `ingest` names the pipelines that the documents pass through.
    pub(super) fn try_data(&mut self, managed: &Managed, ingest: &[String]) -> Planned<()> {
        if self.options.action.is_none() || self.options.in_place || !self.had_data() {
            return Ok(());
        }
        let stored = self.cluster.pipelines.as_ref();
        let body_of = |name: &String| managed.pipelines.get(name).or_else(|| stored?.get(name));
        if let Some(name) =
            ingest.iter().find(|name| body_of(name).is_some_and(pipeline::may_reroute))
        {
            let message = format!(
                "pipeline {name} may send documents to other indices, which a trial load would give \
                 them twice"
            );
            return refuse(LoadErrorKind::ManagedResource, message, &[Remedy::Set("in_place")]);
        }
        let mut to = self.destination();
        to.index.clone_from(&self.options.index);
        if self.created.is_none() {
            to.routing = self.cluster.named.index_routing();
        }
        let (mut settings, mappings) = self.trial_definitions();
        let pipelines = trial_pipelines(&mut to, &mut settings, managed);
        // No search of a pattern may find the documents twice, and nothing reads a replica.
        settings.insert("hidden".into(), true.into());
        settings.insert("number_of_replicas".into(), 0.into());
        settings.insert("auto_expand_replicas".into(), false.into());
        let body = json!({ "settings": settings, "mappings": mappings });
        self.push(Op::TryData(Trial { to, body, pipelines }));
        Ok(())
    }

    /// The settings and mappings that the real index will have. No template of its own matches the
    /// trial's name, so they are all spelled out.
    fn trial_definitions(&self) -> (Object, Object) {
        let templated = &self.cluster.templated;
        let mut settings = settings::normalize(templated.settings.clone());
        settings.extend(settings::normalize(flatten(&self.write_settings().into())));
        drop_local(&mut settings);
        let mut mappings = templated.mappings.clone();
        match self.cluster.named.write_index().filter(|_| self.created.is_none()) {
            Some(live) => mappings.clone_from(&live.mappings),
            None if mappings.is_empty() => mappings = self.index_mappings(),
            None => overlay(&mut mappings, &self.index_mappings()),
        }
        (settings, mappings)
    }
}

/// Makes the trial's documents pass the pipelines that the real ones will, and gives those to put.
///
/// The old index uses the stored versions until it is removed, so the declared ones go in as copies.
/// The requests name them, since the server would not delete a pipeline that an index names.
fn trial_pipelines(to: &mut Destination, settings: &mut Object, managed: &Managed) -> Object {
    let [default, last] = PIPELINE_SETTINGS;
    if to.skips_default_pipeline {
        settings.insert(default.into(), "_none".into());
    }
    if let Some(past) = to.past_final_pipeline.take()
        && settings.get(last).is_some_and(|own| *own == past)
    {
        settings.insert(last.into(), "_none".into());
    }
    let calls = settings::pipelines(settings).map(|name| json!({ "pipeline": { "name": name } }));
    let entry = json!({ "processors": Value::from_iter(calls) });
    if !pipeline::callees(&entry).iter().any(|name| managed.pipelines.contains_key(*name)) {
        return Object::new();
    }

    let prefix = pipeline_prefix(&to.index);
    let copy_name = |name: &str| match managed.pipelines.contains_key(name) {
        true => format!("{prefix}{name}"),
        false => name.to_owned(),
    };
    let mut copies = Object::new();
    for (name, body) in &managed.pipelines {
        // A policy that reads the load's own index is built only from the new data.
        let body = pipeline::with_ready_policies(body, |policy| !managed.inside.contains(policy));
        copies.insert(copy_name(name), body);
    }
    copies.insert(prefix.clone(), entry);
    for body in copies.values_mut() {
        pipeline::rename_callees(body, copy_name);
    }
    settings.extend(PIPELINE_SETTINGS.map(|setting| (setting.into(), "_none".into())));
    to.skips_default_pipeline = false;
    to.pipeline = Some(prefix);
    copies
}
