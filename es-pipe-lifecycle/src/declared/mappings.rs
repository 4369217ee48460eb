//! The preflight: does a live mapping agree with the declared one?

use std::collections::BTreeMap;

use serde_json::Value;

use super::Object;

/// How a live mapping differs from the declared one.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Drift {
    /// Differences that stop a load.
    pub(crate) conflicts: Vec<String>,
    /// Declared fields below the top level that the live mapping lacks.
    pub(crate) missing_inner: Vec<String>,
}

pub(crate) fn drift(declared: &Object, live: &Object) -> Drift {
    let mut drift = Drift::default();
    let live_types = types(live);
    for (path, declared_type) in types(declared) {
        let top_level = declared.get("properties").is_some_and(|top| top.get(&path).is_some());
        let found = match live_types.get(&path) {
            Some(live_type) if *live_type == declared_type => continue,
            Some(live_type) => format!("is mapped as {live_type}"),
            None if top_level => "is not mapped".to_owned(),
            None => {
                drift.missing_inner.push(path);
                continue;
            }
        };
        drift.conflicts.push(format!("field {path:?} is declared as {declared_type} but {found}"));
    }
    let detects = live.get("date_detection").and_then(Value::as_bool).unwrap_or(true);
    if declared.get("date_detection").and_then(Value::as_bool) == Some(!detects) {
        drift
            .conflicts
            .push(format!("date_detection is declared as {} but is {detects}", !detects));
    }
    drift
}

/// Each field's type, by its dotted path.
fn types(mapping: &Object) -> BTreeMap<String, &str> {
    let mut types = BTreeMap::new();
    let mut pending = vec![(String::new(), mapping)];
    while let Some((prefix, parent)) = pending.pop() {
        let properties = parent.get("properties").and_then(Value::as_object);
        for (name, field) in properties.into_iter().flatten() {
            let Some(field) = field.as_object() else { continue };
            // The server leaves out the type of an object that has properties.
            let implied = field.contains_key("properties").then_some("object");
            if let Some(kind) = field.get("type").and_then(Value::as_str).or(implied) {
                types.insert(format!("{prefix}{name}"), kind);
            }
            pending.push((format!("{prefix}{name}."), field));
        }
    }
    types
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compare(declared: Value, live: Value) -> Drift {
        drift(declared.as_object().unwrap(), live.as_object().unwrap())
    }

    fn user(age: &str) -> Value {
        json!({ "properties": { "user": { "properties": { "age": { "type": age } } } } })
    }

    #[test]
    fn a_field_with_properties_is_an_object_and_a_dotted_name_is_a_path() {
        let fields = json!({ "user": { "type": "object" }, "user.age": { "type": "long" } });
        assert_eq!(compare(json!({ "properties": fields }), user("long")), Drift::default());
    }

    #[test]
    fn a_conflict_names_the_field_and_both_types() {
        let conflicts = compare(user("long"), user("text")).conflicts;
        assert_eq!(conflicts, [r#"field "user.age" is declared as long but is mapped as text"#]);
    }

    #[test]
    fn only_a_missing_top_level_field_is_a_conflict() {
        let drift = compare(user("long"), json!({}));
        assert_eq!(drift.conflicts, [r#"field "user" is declared as object but is not mapped"#]);
        assert_eq!(drift.missing_inner, ["user.age"]);
    }

    #[test]
    fn date_detection_is_on_unless_the_live_mapping_says_otherwise() {
        let detection = |on| json!({ "date_detection": on });
        assert!(compare(detection(true), json!({})).conflicts.is_empty());
        assert!(compare(json!({}), detection(false)).conflicts.is_empty());
        assert_eq!(compare(detection(false), json!({})).conflicts.len(), 1);
    }
}
