//! The template of an index that gets another name. No I/O.

use es_pipe_client::cluster::expression;
use serde_json::Value;

use super::dependencies::{part_to_change, texts};
use super::dialect::Object;
use super::kind::Kind;

/// A source whose template does not match the name of its target.
#[derive(Debug, Clone)]
pub(super) struct Renamed {
    source: String,
    target: String,
    /// The aliases that the target keeps. Any other would lead to it and to its source.
    aliases: Vec<String>,
}

impl Renamed {
    /// `None` if the template serves the target as it is.
    pub(super) fn new(
        template: &Value,
        source: &str,
        target: &str,
        aliases: &Object,
    ) -> Option<Self> {
        let is_served =
            texts(&template["index_patterns"]).any(|it| expression::matches(it, target));
        let aliases = aliases.keys().cloned().collect();
        (!is_served).then(|| Self { source: source.into(), target: target.into(), aliases })
    }

    /// The name of the template's copy. It changes as the index's does.
    pub(super) fn template_name(&self, name: &str) -> String {
        self.likewise(name).unwrap_or_else(|| format!("{name}-{}", self.target))
    }

    /// Makes the copy match the target, and the indices that are named like it.
    pub(super) fn apply(&self, kind: Kind, template: &mut Value) {
        let patterns = texts(&template["index_patterns"]).filter_map(|it| self.likewise(it));
        let mut patterns = Vec::from_iter(patterns);
        if patterns.is_empty() {
            patterns.push(self.target.clone());
        }
        template["index_patterns"] = patterns.into();
        let aliases = part_to_change(kind, template).and_then(|part| part.get_mut("aliases"));
        if let Some(Value::Object(aliases)) = aliases {
            aliases.retain(|alias, _| self.aliases.contains(alias));
        }
    }

    /// `name` with what the target's name has before and after its source's, if it is made so.
    fn likewise(&self, name: &str) -> Option<String> {
        let (before, after) = self.target.split_once(&self.source)?;
        Some(format!("{before}{name}{after}"))
    }
}
