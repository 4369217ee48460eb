//! What an ingest pipeline refers to.

use serde_json::{Value, json};

const POLICY: &str = "/enrich/policy_name";

/// The enrich policies that a pipeline names, at any depth.
pub(crate) fn policies(pipeline: &Value) -> Vec<&str> {
    options(pipeline, "enrich", "policy_name")
}

/// The pipelines that a pipeline calls.
pub(crate) fn callees(pipeline: &Value) -> Vec<&str> {
    options(pipeline, "pipeline", "name")
}

/// The stored scripts that a pipeline runs.
pub(crate) fn stored_scripts(pipeline: &Value) -> Vec<&str> {
    options(pipeline, "script", "id")
}

/// Whether a pipeline may send a document to another index.
pub(crate) fn may_reroute(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(may_reroute),
        Value::Object(members) => {
            let script = value["script"]["source"].as_str().unwrap_or_default();
            ["reroute", "date_index_name"].iter().any(|name| members.contains_key(*name))
                || value["set"]["field"] == "_index"
                || value["target_field"] == "_index"
                || ["._index", "'_index'", "\"_index\""].iter().any(|name| script.contains(name))
                || members.values().any(may_reroute)
        }
        _ => false,
    }
}

fn options<'a>(value: &'a Value, processor: &str, option: &str) -> Vec<&'a str> {
    let inside = |child| options(child, processor, option);
    match value {
        Value::Array(items) => items.iter().flat_map(inside).collect(),
        Value::Object(members) => {
            let own = value[processor][option].as_str();
            own.into_iter().chain(members.values().flat_map(inside)).collect()
        }
        _ => Vec::new(),
    }
}

/// Replaces each policy's name with what `rename` gives.
pub(crate) fn rename_policies(pipeline: &mut Value, mut rename: impl FnMut(&str) -> String) {
    edit_each(pipeline, POLICY, &mut |processor, name| {
        processor["enrich"]["policy_name"] = rename(name).into();
    });
}

/// Replaces the name of each pipeline that it calls with what `rename` gives.
pub(crate) fn rename_callees(pipeline: &mut Value, rename: impl Fn(&str) -> String) {
    edit_each(pipeline, "/pipeline/name", &mut |processor, name| {
        processor["pipeline"]["name"] = rename(name).into();
    });
}

/// The pipeline with a harmless processor in place of each one whose policy is not `ready`, so that
/// the server can check the rest.
pub(crate) fn with_ready_policies(pipeline: &Value, ready: impl Fn(&str) -> bool) -> Value {
    let mut pipeline = pipeline.clone();
    edit_each(&mut pipeline, POLICY, &mut |processor, name| {
        if !ready(name) {
            *processor = json!({ "remove": { "field": "es_pipe_trial", "ignore_missing": true } });
        }
    });
    pipeline
}

/// Edits each processor that has a name at `pointer`.
fn edit_each(value: &mut Value, pointer: &str, edit: &mut impl FnMut(&mut Value, &str)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_each(item, pointer, edit)),
        Value::Object(members) => {
            members.values_mut().for_each(|item| edit_each(item, pointer, edit))
        }
        _ => return,
    }
    let name = value.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    if let Some(name) = name {
        edit(value, &name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_processor_that_can_set_the_index_reroutes() {
        let reroutes = |processor: Value| may_reroute(&json!({ "processors": [processor] }));
        assert!(reroutes(json!({ "set": { "field": "_index", "value": "b" } })));
        assert!(reroutes(json!({ "script": { "source": "ctx['_index'] = 'b'" } })));
        assert!(reroutes(json!({ "fail": { "on_failure": [{ "reroute": {} }] } })));
        assert!(!reroutes(json!({ "set": { "field": "from", "value": "{{_index}}" } })));
        assert!(!reroutes(json!({ "script": { "source": "ctx.page_index = 1" } })));
    }

    #[test]
    fn policies_are_found_and_renamed_at_any_depth() {
        let enrich = |name| json!({ "enrich": { "policy_name": name } });
        let mut pipeline = json!({
            "processors": [enrich("a"), { "foreach": { "processor": enrich("b") } }],
            "on_failure": [{ "set": { "field": "policy_name", "on_failure": [enrich("c")] } }],
        });
        rename_policies(&mut pipeline, str::to_uppercase);
        assert_eq!(policies(&pipeline), ["A", "B", "C"]);
        assert_eq!(policies(&with_ready_policies(&pipeline, |name| name == "B")), ["B"]);
    }
}
