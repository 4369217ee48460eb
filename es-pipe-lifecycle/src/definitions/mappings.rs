//! Changes to mappings. No I/O.

use serde_json::{Value, json};

use super::dialect::Object;
use super::index::IndexDefinition;

const TIME_SERIES_PARAMETERS: [&str; 2] = ["time_series_dimension", "time_series_metric"];

const INTEGERS: [&str; 4] = ["byte", "short", "integer", "long"];
const FRACTIONS: [&str; 4] = ["half_float", "float", "double", "scaled_float"];
/// Two fields that differ in one of these read the same text as different values or terms.
const MEANING: [&str; 5] = ["format", "locale", "analyzer", "search_analyzer", "normalizer"];

fn type_of(field: &Value) -> &str {
    field["type"].as_str().unwrap_or("object")
}

/// The members of the object under `key`, which is made if need be.
fn members<'a>(parent: &'a mut Object, key: &str) -> Option<&'a mut Object> {
    parent.entry(key).or_insert_with(|| json!({})).as_object_mut()
}

/// Adds the fields that `mappings` lacks, and gives the paths of those that have another type,
/// format or analyser in `more`. These stay as they are.
pub(crate) fn add_missing(mappings: &mut Object, more: &Object) -> Vec<String> {
    let mut conflicts = Vec::new();
    let Some(fields) = more.get("properties").and_then(Value::as_object) else { return conflicts };
    let Some(own_fields) = members(mappings, "properties") else { return conflicts };
    for (name, field) in fields {
        let own = own_fields.entry(name).or_insert_with(|| field.clone());
        if type_of(own) != type_of(field) || MEANING.iter().any(|key| own[key] != field[key]) {
            conflicts.push(name.clone());
        } else if let (Value::Object(own), Value::Object(field)) = (own, field) {
            let inner = add_missing(own, field);
            conflicts.extend(inner.into_iter().map(|path| format!("{name}.{path}")));
        }
    }
    conflicts
}

/// The fields of `more` that `mappings` lacks, inside the objects that hold them.
pub(super) fn missing_from(mappings: &Object, more: &Object) -> Option<Object> {
    let mut missing = Object::new();
    for (name, field) in more.get("properties")?.as_object()? {
        let Some(own) = mappings.get("properties").and_then(|all| all.get(name)) else {
            missing.insert(name.clone(), field.clone());
            continue;
        };
        if let (Value::Object(own), Value::Object(field)) = (own, field)
            && let Some(inner) = missing_from(own, field)
        {
            let mut object = own.clone();
            object.insert("properties".into(), inner.into());
            missing.insert(name.clone(), object.into());
        }
    }
    Some(missing).filter(|missing| !missing.is_empty())
}

/// Where the two give a field different kinds of number, gives it one that holds both, in each.
pub(super) fn widen_numbers(mappings: &mut Object, other: &mut Object) {
    let own_fields = mappings.get_mut("properties").and_then(Value::as_object_mut);
    for (name, own) in own_fields.into_iter().flatten() {
        let Some(field) = other.get_mut("properties").and_then(|all| all.get_mut(name)) else {
            continue;
        };
        let types = [type_of(own), type_of(field)];
        let is_number = |kind: &&str| INTEGERS.contains(kind) || FRACTIONS.contains(kind);
        if types[0] != types[1] && types.iter().all(is_number) {
            let wide =
                if types.iter().all(|kind| INTEGERS.contains(kind)) { "long" } else { "double" };
            *own = json!({ "type": wide });
            *field = own.clone();
        } else if let (Value::Object(own), Value::Object(field)) = (own, field) {
            widen_numbers(own, field);
        }
    }
}

/// Says which alias has a filter that may name a renamed field, and so would show other documents.
pub(crate) fn stale_filter<'a>(
    aliases: impl IntoIterator<Item = (&'a String, &'a Value)>,
    renames: &[(String, String)],
) -> Option<String> {
    aliases.into_iter().find_map(|(alias, options)| {
        let filter = options.get("filter")?.to_string();
        let mut words = filter.split(|c: char| !c.is_alphanumeric() && !"_.@".contains(c));
        let renamed = |word: &str| {
            renames.iter().find(|(from, _)| {
                below(word, from).is_some() || from.contains(['-', ' ']) && filter.contains(from)
            })
        };
        let (field, _) = words.find_map(renamed)?;
        Some(format!("the alias {alias}, whose filter names the renamed field {field}"))
    })
}

/// What follows `field` in `path`, if that is the field or lies under it.
pub(crate) fn below<'a>(path: &'a str, field: &str) -> Option<&'a str> {
    path.strip_prefix(field).filter(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Changes what `given` names, and keeps the rest. A field that holds no others is replaced whole.
pub(crate) fn overlay(mappings: &mut Object, given: &Object) {
    for (key, value) in given {
        let Some(fields) = value.as_object().filter(|_| key == "properties") else {
            mappings.insert(key.clone(), value.clone());
            continue;
        };
        for (path, field) in fields {
            let Some((siblings, name)) = parent_of(mappings, path) else { continue };
            let holds_fields = matches!(type_of(field), "object" | "nested");
            match (siblings.get_mut(name), field) {
                (Some(Value::Object(own)), Value::Object(field))
                    if holds_fields && own.contains_key("properties") =>
                {
                    overlay(own, field)
                }
                _ => drop(siblings.insert(name.into(), field.clone())),
            }
        }
    }
}

/// The fields among which the one at the dotted `path` belongs, and its name there. The objects
/// above it are made if need be.
fn parent_of<'a, 'p>(mappings: &'a mut Object, path: &'p str) -> Option<(&'a mut Object, &'p str)> {
    let fields = members(mappings, "properties")?;
    match path.split_once('.').filter(|_| !fields.contains_key(path)) {
        Some((first, rest)) => parent_of(members(fields, first)?, rest),
        None => Some((fields, path)),
    }
}

fn take(mappings: &mut Object, path: &str) -> Option<Value> {
    let fields = mappings.get_mut("properties")?.as_object_mut()?;
    if let Some(field) = fields.remove(path) {
        return Some(field);
    }
    let (first, rest) = path.split_once('.')?;
    take(fields.get_mut(first)?.as_object_mut()?, rest)
}

/// Moves a field's mapping to its new path, along with everything that refers to it.
pub(super) fn rename(definition: &mut IndexDefinition, from: &str, to: &str) {
    let Some(field) = take(&mut definition.mappings, from) else { return };
    // A rename passes over the objects in an array, and any object may be one. So the old path stays.
    if from.contains('.')
        && let Some((siblings, name)) = parent_of(&mut definition.mappings, from)
    {
        siblings.insert(name.into(), field.clone());
    }
    // These are a record's metadata, and no fields.
    if !["_id", "_routing", "_index"].contains(&to)
        && let Some((siblings, name)) = parent_of(&mut definition.mappings, to)
    {
        siblings.insert(name.into(), field);
    }
    rename_references(&mut definition.mappings, from, to);
    for setting in ["index.sort.field", "index.routing_path", "index.query.default_field"] {
        if let Some(paths) = definition.settings.get_mut(setting) {
            rename_paths(paths, from, to);
        }
    }
}

fn rename_references(mapping: &mut Object, from: &str, to: &str) {
    for (key, value) in mapping {
        match (key.as_str(), value) {
            ("copy_to" | "path" | "path_match" | "path_unmatch", paths) => {
                rename_paths(paths, from, to)
            }
            ("dynamic_templates", Value::Array(named)) => {
                let templates =
                    named.iter_mut().filter_map(Value::as_object_mut).flat_map(Object::values_mut);
                for template in templates.filter_map(Value::as_object_mut) {
                    rename_references(template, from, to);
                }
            }
            ("properties", Value::Object(fields)) => {
                for field in fields.values_mut().filter_map(Value::as_object_mut) {
                    rename_references(field, from, to);
                }
            }
            _ => {}
        }
    }
}

fn rename_paths(paths: &mut Value, from: &str, to: &str) {
    match paths {
        Value::Array(paths) => paths.iter_mut().for_each(|path| rename_paths(path, from, to)),
        Value::String(path) => {
            if let Some(rest) = below(path, from) {
                *path = format!("{to}{rest}");
            }
        }
        _ => {}
    }
}

/// For an index that cannot be a time series on its new cluster.
pub(super) fn drop_time_series_parameters(mapping: &mut Value) {
    match mapping {
        Value::Object(members) => {
            // A field of that name is an object, where a parameter is not.
            members.retain(|key, value| {
                value.is_object() || !TIME_SERIES_PARAMETERS.contains(&&**key)
            });
            members.values_mut().for_each(drop_time_series_parameters);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_time_series_parameters),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(value: Value) -> Object {
        value.as_object().cloned().unwrap()
    }

    #[test]
    fn a_renamed_field_takes_its_mapping_and_its_references_along() {
        let mappings = json!({ "properties": {
            "price": { "type": "double" },
            "cost": { "type": "alias", "path": "price" },
            "prices": { "type": "long", "copy_to": ["price", "prices"] },
        } });
        let settings = json!({ "index.sort.field": "price" });
        let mut definition = IndexDefinition {
            mappings: object(mappings),
            settings: object(settings),
            ..Default::default()
        };
        rename(&mut definition, "price", "offer.price");
        let expected = json!({ "properties": {
            "offer": { "properties": { "price": { "type": "double" } } },
            "cost": { "type": "alias", "path": "offer.price" },
            "prices": { "type": "long", "copy_to": ["offer.price", "prices"] },
        } });
        assert_eq!(Value::from(definition.mappings), expected);
        assert_eq!(definition.settings["index.sort.field"], "offer.price");
    }

    #[test]
    fn an_overlay_changes_only_the_fields_that_it_names() {
        let user = json!({ "properties": { "id": { "type": "long" }, "name": { "type": "text", "analyzer": "english" } } });
        let mut mappings = object(json!({ "dynamic": "strict", "properties": { "user": user } }));
        let given = json!({ "properties": { "user": { "type": "nested" }, "user.name": { "type": "keyword" } } });
        overlay(&mut mappings, &object(given));
        let user = json!({ "type": "nested", "properties": { "id": { "type": "long" }, "name": { "type": "keyword" } } });
        assert_eq!(
            Value::from(mappings),
            json!({ "dynamic": "strict", "properties": { "user": user } })
        );
    }

    #[test]
    fn numbers_of_two_kinds_become_one_that_holds_both() {
        let fields =
            |a, b| object(json!({ "properties": { "a": { "type": a }, "b": { "type": b } } }));
        let mut newer = fields("long", "short");
        let mut older = fields("float", "integer");
        widen_numbers(&mut newer, &mut older);
        assert_eq!([newer, older], [fields("double", "long"), fields("double", "long")]);
    }

    #[test]
    fn merging_adds_fields_and_names_those_of_two_types() {
        let fields = |inner| object(json!({ "properties": { "a": { "properties": inner } } }));
        let mut mappings = fields(json!({ "n": { "type": "long" } }));
        let more = fields(json!({ "n": { "type": "double" }, "s": { "type": "keyword" } }));
        assert_eq!(add_missing(&mut mappings, &more), ["a.n"]);
        assert_eq!(
            mappings,
            fields(json!({ "n": { "type": "long" }, "s": { "type": "keyword" } }))
        );
    }
}
