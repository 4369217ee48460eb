//! The steps that concern the index and its documents.

use es_pipe_core::Remedy;
use serde_json::{Value, json};

use super::managed::Managed;
use super::planner::{Planned, Planner, Removal, refuse};
use crate::declared::{Object, mappings, settings};
use crate::definitions::mappings::overlay;
use crate::definitions::table::guard::Guard;
use crate::definitions::{DEFAULT_PIPELINE, FINAL_PIPELINE, IndexDefinition, flatten};
use crate::load::error::LoadErrorKind::IndexOperation;
use crate::load::inherited::Inherited;
use crate::load::options::DataAction;
use crate::load::state::Kind;
use crate::load::step::{Destination, Op};

impl Planner<'_> {
    /// Refuses what cannot work on the index as it is, a drifted mapping included.
    pub(super) fn check_index(&mut self) -> Planned<()> {
        let options = self.options;
        let named = &self.cluster.named;
        let name = &options.index;
        let deletes = options.nuke || options.action == Some(DataAction::Delete);
        let appends = options.action.is_some() && self.created.is_none();
        let fault = |fault, remedy: Option<Remedy>| {
            refuse(IndexOperation, format!("{name} {fault}"), remedy.as_slice())
        };
        match named.kind {
            Kind::DataStream if deletes || options.alias => {
                let remedy = options.alias.then_some(Remedy::Unset("alias"));
                return fault("is a data stream, which can only be added to or flushed", remedy);
            }
            Kind::Alias if deletes && !options.alias => {
                return fault("is an alias and not an index", Some(Remedy::Set("alias")));
            }
            Kind::Alias if appends && named.write_index().is_none() => {
                return fault(
                    "is an alias with no write index; set is_write_index on one of its indices",
                    None,
                );
            }
            Kind::Absent | Kind::Index if options.rollback => {
                return fault("is not an alias, so there is nothing to roll back", None);
            }
            Kind::Absent
                if options.action.is_none()
                    && self.created.is_some()
                    && options.min_docs != Some(0) =>
            {
                let remedy = Remedy::SetTo("min_docs", "0".into());
                return fault(
                    "does not exist, and would be created empty; check the name",
                    Some(remedy),
                );
            }
            Kind::Absent
                if options.alias
                    && options.action.is_some()
                    && !deletes
                    && !options.creates_alias
                    && options.min_docs != Some(0) =>
            {
                let remedy = Remedy::SetTo("action", "delete".into());
                return fault(
                    "does not exist; check the name, or load its first generation",
                    Some(remedy),
                );
            }
            _ => {}
        }
        if named.kind == Kind::Index && options.alias {
            self.warn(match deletes {
                true => {
                    format!("{name} is an index and not an alias, so an alias will take its place")
                }
                false => {
                    format!("{name} is an index and not an alias, so it is used as the target")
                }
            });
        }
        let Some(declared) = self.declared.mappings.as_ref().filter(|_| appends) else {
            return Ok(());
        };
        // What has rolled over takes no documents, and may well be older than the mappings.
        let adds_to = named.write_index().filter(|_| options.action == Some(DataAction::Add));
        for index in adds_to.map_or(&named.indices[..], std::slice::from_ref) {
            let drift = mappings::drift(declared, &index.mappings);
            if !drift.conflicts.is_empty() {
                let index = &index.name;
                let conflicts = drift.conflicts.join("; ");
                let message = format!(
                    "the mapping of {index} has drifted: {conflicts}. Mend the mappings, or build \
                     the index again"
                );
                let rebuild = Remedy::SetTo("action", "delete".into());
                return refuse(IndexOperation, message, &[rebuild]);
            }
            if !drift.missing_inner.is_empty() {
                let fields = drift.missing_inner.join(", ");
                self.warn(format!("{} does not map the declared {fields}", index.name));
            }
        }
        Ok(())
    }

    /// Refuses to change an index while the data is read from it. A copy in a temporary file would
    /// not do: a crash, or a document that the new mapping refuses, would lose the only one.
    pub(super) fn check_source(&mut self, removal: &Removal) -> Planned<()> {
        let options = self.options;
        let cluster = self.cluster;
        let mut changed = Vec::new();
        for op in &removal.ops {
            match op {
                Op::DeleteIndex { name } => changed.push(name.clone()),
                Op::Flush { .. } => changed.extend(cluster.named.names()),
                _ => {}
            }
        }
        if self.created.is_none() {
            changed.extend(cluster.named.write_index().map(|index| index.name.clone()));
        }
        let Some(both) = changed.iter().find(|name| cluster.is_source(name)) else {
            self.plan.size.is_reindex = self.new_generation().is_some()
                && cluster.named.indices.iter().any(|index| cluster.is_source(&index.name));
            return Ok(());
        };
        let message = format!(
            "cannot change {both} while the data is read from it; to reindex, load a new generation \
             behind an alias"
        );
        let remedy = match (options.nuke, options.alias) {
            (true, _) => Remedy::Unset("nuke"),
            (false, false) => Remedy::Set("alias"),
            (false, true) => Remedy::SetTo("action", "delete".into()),
        };
        refuse(IndexOperation, message, &[remedy])
    }

    /// The settings of the index that the data goes to.
    pub(super) fn write_settings(&self) -> Object {
        if self.created.is_none() {
            let live = self.cluster.named.write_index();
            return live.map(|index| index.settings.clone()).unwrap_or_default();
        }
        let mut settings = self.declared.settings.clone().unwrap_or_default();
        if let Some(first) = self.declared.first_pipeline.as_ref().filter(|_| self.options.sync) {
            settings.entry("default_pipeline").or_insert(first.as_str().into());
        }
        if let Some(base) = self.base() {
            let given = flatten(&settings.into());
            settings = settings::normalize(base.settings.clone());
            settings.extend(given);
        }
        let declared = ["number_of_replicas", "auto_expand_replicas"].map(|key| settings.get(key));
        let automatic = self.cluster.replicas.filter(|_| declared == [None, None]);
        if let Some(replicas) = self.options.replicas.or(automatic) {
            settings.insert("number_of_replicas".into(), replicas.into());
        }
        settings
    }

    /// The definitions that a new index starts from, if it takes those of the data's source.
    fn base(&self) -> Option<&IndexDefinition> {
        let inherited = self.cluster.inherited.as_ref()?;
        inherited.is_base.then_some(&inherited.source)
    }

    pub(super) fn create_dependencies(&mut self, managed: &Managed) {
        let Some(inherited) = &self.cluster.inherited else { return };
        for warning in &inherited.warnings {
            self.warn(warning.clone());
        }
        let lacking = inherited.dependencies.iter();
        let undeclared = lacking.filter(|it| !managed.pipelines.contains_key(&it.name));
        self.extend(undeclared.cloned().map(Op::CreateDependency));
    }

    pub(super) fn index_mappings(&self) -> Object {
        let mut mappings = self.declared.mappings.clone().unwrap_or_default();
        if let Some(base) = self.base() {
            let given = std::mem::replace(&mut mappings, base.mappings.clone());
            overlay(&mut mappings, &given);
        }
        mappings
    }

    fn index_body(&self) -> Value {
        json!({ "settings": self.write_settings(), "mappings": self.index_mappings() })
    }

    /// The aliases of a plain index that is deleted and created again.
    fn kept_aliases(&self) -> Option<Object> {
        let is_rebuilt = self.created.is_some() && !self.options.alias && !self.options.nuke;
        let old = self.cluster.named.indices.first().filter(|_| is_rebuilt)?;
        (!old.other_aliases.is_empty()).then(|| old.other_aliases.clone())
    }

    pub(super) fn try_index(&mut self) {
        if self.created.is_some() {
            self.push(Op::CheckIndex {
                index: self.options.index.clone(),
                body: self.index_body(),
            });
        }
        if let Some(aliases) = self.kept_aliases() {
            self.push(Op::CheckAliases { index: self.options.index.clone(), aliases });
        }
    }

    pub(super) fn create_index(&mut self) {
        let Some(name) = self.created.clone() else { return };
        let mut body = self.index_body();
        if let Some(aliases) = self.kept_aliases() {
            body["aliases"] = aliases.into();
        }
        let options = self.options;
        let declared = self.declared;
        let or_stream = options.action == Some(DataAction::Add)
            && !options.nuke
            && declared.settings.is_none()
            && declared.mappings.is_none()
            && self.base().is_none()
            && body["settings"].get("default_pipeline").is_none();
        self.push(match options.alias {
            true => Op::CreateGeneration { name, body },
            false => Op::CreateIndex { name, body, or_stream },
        });
    }

    /// A new generation needs no lock, since the alias moves only from where the run found it.
    pub(super) fn lock(&mut self) {
        let options = self.options;
        let in_place = options.action != Some(DataAction::Add) && self.new_generation().is_none();
        if options.action.is_some() && (in_place || options.nuke) {
            self.push(Op::Lock { index: options.index.clone() });
        }
    }

    /// Counts what the data replaces, and reads it through if a fault in it would otherwise show
    /// only after harm is done.
    pub(super) fn weigh_data(&mut self, removal: &Removal) {
        let options = self.options;
        let cluster = self.cluster;
        let Some(action) = options.action else { return };
        let exists = cluster.named.kind != Kind::Absent;
        let replaces = self.had_data() && (action != DataAction::Add || options.nuke);
        let min_docs = options.min_docs.unwrap_or(replaces.into());
        (self.plan.size.min_docs, self.plan.size.max_shrink) = (min_docs, options.max_shrink);
        if replaces && exists {
            // Like the new count, it goes through the alias's filter unless there is a generation.
            let indices = match self.new_generation() {
                Some(_) => cluster.named.names().join(","),
                None => options.index.clone(),
            };
            self.push(Op::CountOld { indices, is_source: self.plan.size.is_reindex });
        }
        if !removal.ops.is_empty() || (min_docs > 0 && self.new_generation().is_none()) {
            self.push(Op::ReadData);
        }
    }

    pub(super) fn destination(&self) -> Destination {
        let generation = self.new_generation();
        let index = generation.clone().unwrap_or_else(|| self.options.index.clone());
        let routing = self.cluster.named.index_routing();
        let routing = routing.filter(|_| generation.is_some() && !self.options.nuke);
        let kept = self.cluster.named.write_index().filter(|_| self.created.is_none());
        let inherited = self.cluster.inherited.as_ref();
        let past = |setting| inherited?.source.pipeline(setting);
        // Where a template defines the index, its pipeline is most likely the source's too.
        let own_default = self.write_settings().remove("default_pipeline");
        let is_own_default = |past: &str| match &own_default {
            Some(own) => own == past,
            None => self.created.is_some(),
        };
        let may_be_older = |it: &&Inherited| {
            !it.may_add_fields
                && self
                    .declared
                    .mappings
                    .as_ref()
                    .is_none_or(|given| !given.contains_key("dynamic"))
        };
        Destination {
            index,
            routing,
            pipeline: None,
            guard: Guard::of(kept.map(|index| &index.mappings)),
            skips_default_pipeline: past(DEFAULT_PIPELINE).is_some_and(is_own_default),
            past_final_pipeline: past(FINAL_PIPELINE).map(Into::into),
            inherited_mappings: inherited
                .filter(|it| it.is_base && self.created.is_some())
                .map(|it| it.source.mappings.clone())
                .filter(|mappings| !mappings.is_empty()),
            source_mappings: inherited.filter(may_be_older).map(|it| it.source.mappings.clone()),
        }
    }

    pub(super) fn load(&mut self) {
        let Some(action) = self.options.action else { return };
        let generation = self.new_generation();
        let destination = self.destination();
        let index = destination.index.clone();
        self.push(Op::Load(destination));

        if action != DataAction::Add || generation.is_some() || self.options.nuke {
            self.push(Op::Refresh { index: index.clone() });
            self.push(Op::Count { index, exact: generation.is_some() });
        }
        if generation.is_none() || self.options.nuke {
            self.push(Op::CheckAlone { index: self.options.index.clone() });
        }
    }
}
