//! What the user gave the new side in place of the old one's definitions, and so does not go back. No I/O.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definitions::{Object, Overrides};

/// The names alone: a stored format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::mirror) struct Given {
    settings: Vec<String>,
    /// Dotted paths.
    fields: Vec<String>,
    /// The other members of the mappings, such as `dynamic`.
    members: Vec<String>,
}

impl Given {
    /// Adds what `overrides` name.
    pub(super) fn with(mut self, overrides: &Overrides) -> Self {
        self.settings.extend(overrides.settings.keys().cloned());
        for (member, value) in &overrides.mappings {
            match member.as_str() {
                "properties" => add_paths("", value, &mut self.fields),
                _ => self.members.push(member.clone()),
            }
        }
        for names in [&mut self.settings, &mut self.fields, &mut self.members] {
            names.sort();
            names.dedup();
        }
        self
    }

    pub(in crate::mirror) fn has_mappings(&self) -> bool {
        !self.fields.is_empty() || !self.members.is_empty()
    }

    /// Has the job leave these settings as the old side has them.
    pub(in crate::mirror) fn keep_settings(&self, overrides: &mut Overrides) {
        overrides.keeps_unset = true;
        for name in &self.settings {
            overrides.settings.entry(name.clone()).or_insert(Value::Null);
        }
    }

    /// Patterns for the differences in the mappings that are meant.
    pub(in crate::mirror) fn differences(&self) -> Vec<String> {
        let names = self.fields.iter().chain(&self.members);
        names.flat_map(|name| [name.clone(), format!("{name}.*")]).collect()
    }

    /// Takes out of `mappings` what an old index with the mappings `own` is to keep.
    pub(in crate::mirror) fn leave_out(&self, mappings: &mut Object, own: &Value) {
        mappings.retain(|member, _| member == "_meta" || !self.members.contains(member));
        for path in &self.fields {
            leave_field_out(mappings, own, path);
        }
    }
}

fn add_paths(prefix: &str, properties: &Value, paths: &mut Vec<String>) {
    for (name, field) in properties.as_object().into_iter().flatten() {
        match field.get("properties") {
            Some(inner) => add_paths(&format!("{prefix}{name}."), inner, paths),
            None => paths.push(format!("{prefix}{name}")),
        }
    }
}

/// A field that `own` lacks stays, or else its type would be guessed.
fn leave_field_out(mappings: &mut Object, own: &Value, path: &str) {
    let Some(Value::Object(fields)) = mappings.get_mut("properties") else { return };
    let own = &own["properties"];
    if let Some(field) = own.get(path) {
        // An object may have gained fields that nobody gave.
        let is_object = |field: &Value| field.get("properties").is_some();
        if !is_object(field) || !fields.get(path).is_some_and(is_object) {
            fields.remove(path);
        }
    } else if let Some((first, rest)) = path.split_once('.')
        && let Some(Value::Object(inner)) = fields.get_mut(first)
    {
        leave_field_out(inner, &own[first], rest);
    }
}
