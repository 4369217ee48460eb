//! The settings and mappings that a user gives new targets, in place of their sources'.

use es_pipe_core::Result;
use serde_json::Value;

use super::dependencies::{part_of, part_to_change};
use super::dialect::{Object, flatten};
use super::index::IndexDefinition;
use super::kind::Kind;
use super::mappings::overlay;
use super::target::TargetCluster;
use crate::Definition;
use crate::declared::mappings::drift;
use crate::declared::{Definitions, Variables};

pub(super) const SHARDS: &str = "index.number_of_shards";

/// They change what they name, and all else is inherited. A setting that is `null` is left out.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// Under their whole names, and spelt as a cluster gives them.
    pub(crate) settings: Object,
    pub(crate) mappings: Object,
    /// A template that the target's cluster has keeps its own values for the settings that are `null`.
    pub(crate) keeps_unset: bool,
}

impl Overrides {
    /// Reads them in the forms that a load takes. `${INDEX}` stands for `output`.
    pub fn read(
        settings: Option<Definition>,
        mappings: Option<Definition>,
        output: &str,
    ) -> Result<Self> {
        let definitions = Definitions { settings, mappings, ..Definitions::default() };
        let declared = definitions.read(output, &Variables::default())?;
        let settings = flatten(&declared.settings.unwrap_or_default().into()).into_iter();
        Ok(Self {
            settings: settings.map(|(name, it)| (format!("index.{name}"), as_text(it))).collect(),
            mappings: declared.mappings.unwrap_or_default(),
            keeps_unset: false,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.mappings.is_empty()
    }

    pub(super) fn apply(&self, definition: &mut IndexDefinition) {
        if self.settings.contains_key(SHARDS) {
            // It must be a multiple of the number of shards.
            definition.settings.remove("index.number_of_routing_shards");
        }
        definition.settings.extend(self.settings.clone());
        definition.settings.retain(|_, value| !value.is_null());
        overlay(&mut definition.mappings, &self.mappings);
    }

    /// The same for a template that is `theirs` on the target's cluster.
    pub(super) fn beside(&self, theirs: Option<&Value>) -> Self {
        let mut overrides = self.clone();
        if let Some(theirs) = theirs.filter(|_| self.keeps_unset) {
            let own = flatten(&part_of(theirs)["settings"]);
            for (name, value) in overrides.settings.iter_mut().filter(|(_, it)| it.is_null()) {
                *value = own.get(name).cloned().unwrap_or_default();
            }
        }
        overrides
    }

    /// Without this, the next index that the template makes would be as before.
    pub(super) fn apply_to_template(&self, kind: Kind, template: &mut Value) {
        if self.is_empty() || !Kind::TEMPLATES.contains(&kind) {
            return;
        }
        let Some(part) = part_to_change(kind, template) else { return };
        let mut definition = IndexDefinition::of_parts(vec![&part.clone().into()]);
        self.apply(&mut definition);
        part.insert("settings".into(), definition.settings.into());
        part.insert("mappings".into(), definition.mappings.into());
    }

    /// An obstacle for each way in which they differ from a target that exists, and so keeps its own.
    pub(crate) fn unmet_by(&self, target: &str, cluster: &TargetCluster) -> Vec<String> {
        let Some((_, newest)) = cluster.indices_of(target).pop() else {
            let unseen = format!(
                "the given definitions to {target}, which exists, and which this login may not look at"
            );
            return Vec::from_iter((!self.is_empty()).then_some(unseen));
        };
        let mut unmet = self.settings_unmet_by(target, &newest.settings, |_| true);
        let conflicts = drift(&self.mappings, &newest.mappings).conflicts.into_iter();
        unmet.extend(
            conflicts.map(|it| format!("the given mappings to {target}, which exists: {it}")),
        );
        unmet
    }

    /// The same for those of its `settings` that `matter`.
    pub(crate) fn settings_unmet_by(
        &self,
        target: &str,
        settings: &Object,
        matter: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let given = self.settings.iter().filter(|(name, value)| matter(name) && !value.is_null());
        let unmet = given.filter(|&(name, value)| settings.get(name) != Some(value));
        unmet
            .map(|(name, value)| {
                format!("the given {name} of {value} to {target}, which exists with another")
            })
            .collect()
    }
}

fn as_text(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(as_text).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        other => other,
    }
}
