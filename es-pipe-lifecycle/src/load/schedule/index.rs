//! The steps that concern the index, its documents and its alias.

use serde_json::{Value, json};

use super::removal::Removal;
use super::{Planned, Planner, refuse};
use crate::definition::{Object, mappings};
use crate::load::cluster::Kind;
use crate::load::step::{Destination, Op};
use crate::load::{DataAction, LoadErrorKind};

impl Planner<'_> {
    /// Refuses what cannot work on the index as it is, a drifted mapping included.
    pub(super) fn check_index(&mut self) -> Planned<()> {
        let (options, named) = (self.options, &self.cluster.named);
        let name = &options.index;
        let deletes = options.nuke || options.action == Some(DataAction::Delete);
        let appends = options.action.is_some() && self.created.is_none();
        let fault = match named.kind {
            Kind::DataStream if deletes || options.alias => {
                "is a data stream, which can only be added to or flushed, without -alias"
            }
            Kind::Alias if deletes && !options.alias => {
                "is an alias; give -alias to work on the indices behind it"
            }
            Kind::Alias if appends && named.write_index().is_none() => {
                "is an alias with no write index; set is_write_index on one of its indices"
            }
            _ => "",
        };
        if !fault.is_empty() {
            return refuse(LoadErrorKind::IndexOperation, format!("{name} {fault}"));
        }
        if named.kind == Kind::Index && options.alias {
            self.warn(match deletes {
                true => format!("{name} is an index and not an alias, and none of it will be kept"),
                false => {
                    format!("{name} is an index and not an alias, so it is used as the target")
                }
            });
        }
        let Some(declared) = self.declared.mappings.as_ref().filter(|_| appends) else {
            return Ok(());
        };
        for index in &named.indices {
            let drift = mappings::drift(declared, &index.mappings);
            if !drift.conflicts.is_empty() {
                let (index, conflicts) = (&index.name, drift.conflicts.join("; "));
                let message = format!(
                    "the mapping of {index} has drifted: {conflicts}. Mend the mappings, or build \
                     the index again with -delete"
                );
                return refuse(LoadErrorKind::IndexOperation, message);
            }
            if !drift.missing_inner.is_empty() {
                let fields = drift.missing_inner.join(", ");
                self.warn(format!("{} does not map the declared {fields}", index.name));
            }
        }
        Ok(())
    }

    /// The settings of the index that the data goes to.
    pub(super) fn write_settings(&self) -> Object {
        if self.created.is_none() {
            let live = self.cluster.named.write_index();
            return live.map(|index| index.settings.clone()).unwrap_or_default();
        }
        let mut settings = self.declared.settings.clone().unwrap_or_default();
        let declared = ["number_of_replicas", "auto_expand_replicas"].map(|key| settings.get(key));
        let automatic = self.cluster.replicas.filter(|_| declared == [None, None]);
        if let Some(replicas) = self.options.replicas.or(automatic) {
            settings.insert("number_of_replicas".into(), replicas.into());
        }
        if let Some(first) = self.declared.pipelines.keys().next().filter(|_| self.options.sync) {
            settings.entry("default_pipeline").or_insert(first.as_str().into());
        }
        settings
    }

    fn index_body(&self) -> Value {
        let mappings = self.declared.mappings.clone().unwrap_or_default();
        json!({ "settings": self.write_settings(), "mappings": mappings })
    }

    pub(super) fn try_index(&mut self) {
        if self.created.is_some() {
            // The dot keeps it clear of the patterns of data streams, such as `logs-*-*`.
            let trial = format!("{}.es_pipe_trial", self.options.index);
            self.push(Op::CheckIndex { trial, body: self.index_body() });
        }
    }

    pub(super) fn create_index(&mut self) {
        let Some(name) = self.created.clone() else { return };
        let body = self.index_body();
        self.push(match self.options.alias {
            true => Op::CreateGeneration { name, body },
            false => Op::CreateIndex { name, body },
        });
    }

    fn new_generation(&self) -> Option<String> {
        self.created.clone().filter(|_| self.options.alias)
    }

    /// Reads the data through, if a fault in it would otherwise show only after harm is done.
    pub(super) fn read_data(&mut self, removal: &Removal) {
        let (options, cluster) = (self.options, self.cluster);
        let Some(action) = options.action else { return };
        let had_data =
            cluster.named.kind != Kind::Absent || (options.nuke && !cluster.generations.is_empty());
        let replaces = had_data && (action != DataAction::Add || options.nuke);
        self.plan.min_docs = options.min_docs.unwrap_or(replaces.into());
        if !removal.ops.is_empty() || (self.plan.min_docs > 0 && self.new_generation().is_none()) {
            self.push(Op::ReadData);
        }
    }

    pub(super) fn load(&mut self) {
        let Some(action) = self.options.action else { return };
        let generation = self.new_generation();
        let index = generation.clone().unwrap_or_else(|| self.options.index.clone());
        let alias = self.cluster.named.alias_options();
        let routing = alias.get("index_routing").and_then(Value::as_str).map(str::to_owned);
        let routing = routing.filter(|_| generation.is_some() && !self.options.nuke);
        let takes_ids = self.write_settings().get("mode").is_none_or(|mode| mode != "time_series");
        self.push(Op::Load(Destination { index: index.clone(), routing, takes_ids }));

        if action != DataAction::Add || generation.is_some() || self.options.nuke {
            self.push(Op::Refresh { index: index.clone() });
            self.push(Op::Count { index, exact: generation.is_some() });
        }
    }

    pub(super) fn publish(&mut self) {
        if let Some(to) = self.new_generation() {
            let replaces_index = self.survives_nuke() && self.cluster.named.kind == Kind::Index;
            self.push(Op::MoveAlias { alias: self.options.index.clone(), to, replaces_index });
        }
    }

    pub(super) fn prune(&mut self) {
        let (options, cluster) = (self.options, self.cluster);
        if !options.alias || options.nuke {
            return;
        }
        let rolls = self.created.is_some();
        let mut kept = usize::from(rolls);
        let mut doomed = Vec::new();
        for generation in cluster.generations.iter().rev() {
            let name = generation.name.clone();
            let was_live = cluster.named.contains(&name);
            match generation.mark.clone().filter(|_| !was_live) {
                Some(_) if options.keep_last == 0 => self.warn(format!(
                    "{name} is from a load that has not finished; -keep-last would delete it"
                )),
                Some(mark) => doomed.push(Op::PruneUnfinished { generation: name, mark }),
                None if options.keep_last == 0 || kept < options.keep_last => kept += 1,
                None if was_live && !rolls => {}
                None => doomed.push(Op::Prune { generation: name, was_live }),
            }
        }
        // With nothing live, the generations are all that is left.
        if self.ends_with_index() {
            self.extend(doomed.into_iter().rev());
        }
    }
}
