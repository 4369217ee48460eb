//! Gives a target the fields that its source has mapped since the job read its definitions.
//!
//! The target would guess their types, and a guess cannot be taken back. So each document is looked
//! over before it is written, and a field that is not known makes the job ask the source again.

use std::collections::{BTreeSet, HashMap};

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{ErrorKind, Field, Record, Result};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::dialect::Object;
use super::mappings;
use super::source::SourceDefinitions;
use crate::copy::FieldChanges;

/// Past this many fields that the source does not map either, they are no longer remembered.
const MOST_UNMAPPED: usize = 10_000;

#[derive(Debug)]
pub(crate) struct LateFields {
    from: Cluster,
    sources: Vec<String>,
    target: String,
    changes: FieldChanges,
    may_be_foreign: bool,
    known: RwLock<Known>,
}

/// What is known of a target's mappings.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Start<'a> {
    /// It has got these from its sources.
    With(&'a Object),

    /// An earlier run may have created it. It gets new fields only if all else fits its sources.
    PerhapsOurs,
}

#[derive(Debug, Default)]
struct Known {
    /// What the target has of its source's mappings. `None` until it was asked.
    mappings: Option<Object>,
    names: Names,
    /// The paths that documents have, and the source does not map.
    unmapped: Vec<Vec<String>>,
    /// The target has mappings of its own, and keeps them.
    is_given_up: bool,
}

/// The members of an object. One with `None` is known with all that it holds.
#[derive(Debug, Default)]
struct Names(HashMap<String, Option<Names>>);

impl LateFields {
    pub(crate) fn new(
        from: &Cluster,
        sources: Vec<String>,
        target: &str,
        start: Start<'_>,
        changes: &FieldChanges,
    ) -> Self {
        let mut known = Known::default();
        if let Start::With(mappings) = start {
            known.learn(mappings.clone(), &[]);
        }
        Self {
            from: from.clone(),
            sources,
            target: target.into(),
            changes: changes.clone(),
            may_be_foreign: matches!(start, Start::PerhapsOurs),
            known: known.into(),
        }
    }

    /// Maps each field of `records` in the target, if the source maps it.
    pub(crate) async fn map_fields_of(&self, to: &Cluster, records: &[&Record]) -> Result<()> {
        if self.known.read().await.unknown_in(records).is_empty() {
            return Ok(());
        }
        let mut known = self.known.write().await;
        // Another request may have seen to it meanwhile.
        if known.unknown_in(records).is_empty() {
            return Ok(());
        }
        let latest = self.latest(to).await?;
        let own = match &known.mappings {
            Some(own) => Some(own.clone()),
            None => self.own_if_like(to, &latest).await?,
        };
        let Some(mut own) = own else {
            known.is_given_up = true;
            return Ok(());
        };
        if let Some(missing) = mappings::missing_from(&own, &latest) {
            let request = to.put([&self.target, "_mapping"]);
            to.change(request.json(&json!({ "properties": missing }))).await.map_err(|error| {
                let target = &self.target;
                error.context(format!("cannot give {target} the fields that its source has gained"))
            })?;
            mappings::add_missing(&mut own, &latest);
        }
        known.learn(own, records);
        Ok(())
    }

    async fn latest(&self, to: &Cluster) -> Result<Object> {
        let lists = expression::lists(&self.sources);
        let mut found = SourceDefinitions::fetch(&self.from, lists).await?;
        // One index that is gone makes its whole list come back empty.
        if found.indices.len() < self.sources.len() {
            found = SourceDefinitions::fetch(&self.from, &self.sources).await?;
        }
        let crossing = found.crossing_to(to).await?;
        let mut indices = Vec::from_iter(found.indices.into_values());
        indices.sort_by_key(|index| std::cmp::Reverse(index.created()));
        let mut indices = indices.into_iter().map(|index| index.carried(crossing, &self.changes));
        let mut latest = indices.next().unwrap_or_default().mappings;
        for older in indices {
            mappings::add_missing(&mut latest, &older.mappings);
        }
        Ok(latest)
    }

    /// The target's mappings, unless it may be foreign and they look like no earlier state of `latest`.
    async fn own_if_like(&self, to: &Cluster, latest: &Object) -> Result<Option<Object>> {
        let found: Option<Object> = match to.found(to.get([&self.target, "_mapping"])).await {
            Err(error) if error.kind() == ErrorKind::Denied => None,
            found => found?,
        };
        let newest = found.iter().flat_map(Object::values).next_back();
        let own = newest.and_then(|index| index["mappings"].as_object());
        if !self.may_be_foreign {
            return Ok(own.cloned());
        }
        let is_like = |own: &&Object| {
            own.contains_key("properties")
                && own.get("dynamic") == latest.get("dynamic")
                && own.contains_key("dynamic_templates") == latest.contains_key("dynamic_templates")
                && mappings::add_missing(&mut (*own).clone(), latest).is_empty()
        };
        Ok(own.filter(is_like).cloned())
    }
}

impl Known {
    /// The path of each field that has a value, and is not known.
    fn unknown_in(&self, records: &[&Record]) -> BTreeSet<Vec<String>> {
        let mut unknown = BTreeSet::new();
        for record in records.iter().filter(|_| !self.is_given_up) {
            self.names.find_unknown(record.root(), &mut unknown);
        }
        unknown
    }

    /// Takes the target's new mappings. What is still unknown then, the source does not map.
    fn learn(&mut self, mappings: Object, records: &[&Record]) {
        self.names = Names::of(&mappings);
        self.mappings = Some(mappings);
        let unknown = self.unknown_in(records);
        self.unmapped.extend(unknown);
        self.unmapped.sort();
        self.unmapped.dedup();
        self.unmapped.truncate(MOST_UNMAPPED);
        for path in &self.unmapped {
            self.names.add(path);
        }
    }
}

impl Names {
    fn of(mapping: &Object) -> Self {
        let mut names = Self::default();
        let fields = mapping.get("properties").and_then(Value::as_object);
        for (name, field) in fields.into_iter().flatten() {
            let holds_fields = matches!(field["type"].as_str(), None | Some("object" | "nested"))
                && field["enabled"] != false;
            let inner = field.as_object().filter(|_| holds_fields).map(Self::of);
            names.0.insert(name.clone(), inner);
        }
        names
    }

    fn add(&mut self, path: &[String]) {
        let Some((name, rest)) = path.split_first() else { return };
        if let Some(inner) = self.0.entry(name.clone()).or_default() {
            inner.add(rest);
        }
    }

    fn find_unknown(&self, value: Field<'_>, unknown: &mut BTreeSet<Vec<String>>) {
        for (name, member) in value.elements().chain([value]).flat_map(Field::members) {
            self.find_unknown_at(&name, member, unknown);
        }
    }

    /// A dot in `name` leads into an object, unless the mappings have that very name.
    fn find_unknown_at(&self, name: &str, value: Field<'_>, unknown: &mut BTreeSet<Vec<String>>) {
        let step = match self.0.get(name) {
            Some(inner) => Some((name, inner, None)),
            None => name
                .split_once('.')
                .and_then(|(first, rest)| Some((first, self.0.get(first)?, Some(rest)))),
        };
        let mut below = BTreeSet::new();
        match step {
            None if has_value(value) => drop(unknown.insert(vec![name.into()])),
            Some((_, Some(inner), None)) => inner.find_unknown(value, &mut below),
            Some((_, Some(inner), Some(rest))) => inner.find_unknown_at(rest, value, &mut below),
            _ => {}
        }
        for mut path in below {
            path.splice(..0, step.map(|(first, ..)| first.into()));
            unknown.insert(path);
        }
    }
}

/// A server maps no field for `null`, or for an array with nothing else.
fn has_value(value: Field<'_>) -> bool {
    !value.is_null() && (!value.is_array() || value.elements().any(|element| !element.is_null()))
}
