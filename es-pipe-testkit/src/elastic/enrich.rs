//! Enrich policies, and the pipelines that use them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::upstream::{Upstream, acknowledged, not_found};
use crate::{Fault, Reply, Request};

#[derive(Default)]
pub(super) struct Enrich {
    /// Each with how often it was executed.
    policies: BTreeMap<String, (Value, u32)>,
    /// As they were given. The real server has them without their enrich processors.
    pipelines: Map<String, Value>,
}

fn policies_in(pipeline: &Value) -> impl Iterator<Item = &str> {
    pipeline["processors"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|processor| processor["enrich"]["policy_name"].as_str())
}

fn without_enrich(mut pipeline: Value) -> Value {
    if let Some(processors) = pipeline["processors"].as_array_mut() {
        processors.retain(|processor| processor.get("enrich").is_none());
    }
    pipeline
}

impl Enrich {
    pub(super) fn answer(
        &mut self,
        request: &Request,
        path: &[&str],
        upstream: &Upstream,
    ) -> Option<Fault> {
        let reply = match (request.method.as_str(), path) {
            ("GET", ["_enrich", "policy", name @ ..]) => self.list(name.first().copied()),
            ("PUT", ["_enrich", "policy", name]) => self.create(name, request.json(), upstream),
            ("DELETE", ["_enrich", "policy", name]) => {
                self.delete(name).unwrap_or_else(|| not_found(request))
            }
            (_, ["_enrich", "policy", name, "_execute"]) => {
                self.execute(name, request, upstream).unwrap_or_else(|| not_found(request))
            }
            // A finished execution is forgotten, as on Elasticsearch 9.
            ("GET", ["_tasks", _]) => not_found(request),
            ("GET", ["_alias", alias]) => {
                let (_, executions) = self
                    .policies
                    .get(alias.strip_prefix(".enrich-")?)
                    .filter(|(_, count)| *count > 0)?;
                Reply::json(
                    200,
                    json!({ format!("{alias}-{executions:04}"): { "aliases": { *alias: {} } } }),
                )
            }
            ("GET", ["_ingest", "pipeline", ..]) => {
                let given = self.pipelines.clone();
                return Some(Fault::rewrite_json(move |stored| {
                    for (name, body) in stored.as_object_mut().into_iter().flatten() {
                        given.get(name).into_iter().for_each(|given| body.clone_from(given));
                    }
                }));
            }
            ("POST", ["_ingest", "pipeline", "_simulate"]) => {
                let mut trial = request.json();
                let refusal = self.refuse_unready(&trial["pipeline"]);
                trial["pipeline"] = without_enrich(trial["pipeline"].take());
                refusal.unwrap_or_else(|| upstream.call("POST", &request.path, Some(&trial)))
            }
            ("PUT", ["_ingest", "pipeline", name]) => self.put_pipeline(name, request, upstream),
            ("DELETE", ["_ingest", "pipeline", name]) => {
                let defaults = upstream.get("/_all/_settings/index.default_pipeline").to_string();
                if defaults.contains(&format!("\"default_pipeline\":\"{name}\"")) {
                    return Some(
                        Reply::error(
                            400,
                            "illegal_argument_exception",
                            "it is the default pipeline of an index",
                        )
                        .into(),
                    );
                }
                self.pipelines.remove(*name);
                return None;
            }
            _ => return None,
        };
        Some(reply.into())
    }

    fn list(&self, only: Option<&str>) -> Reply {
        let wanted = self.policies.iter().filter(|(name, _)| only.is_none_or(|only| only == *name));
        Reply::json(
            200,
            json!({ "policies": wanted.map(|(_, (config, _))| json!({ "config": config })).collect::<Vec<_>>() }),
        )
    }

    fn create(&mut self, name: &str, mut config: Value, upstream: &Upstream) -> Reply {
        if self.policies.contains_key(name) {
            return Reply::error(400, "resource_already_exists_exception", name);
        }
        let Some(details) = config.as_object_mut().and_then(|config| config.values_mut().next())
        else {
            return Reply::error(400, "parsing_exception", "no policy type");
        };
        if let Some(refusal) = check_source(details, upstream) {
            return refusal;
        }
        details["name"] = name.into();
        if details["indices"].is_string() {
            details["indices"] = json!([details["indices"]]);
        }
        self.policies.insert(name.into(), (config, 0));
        acknowledged()
    }

    fn delete(&mut self, name: &str) -> Option<Reply> {
        if self.pipelines.values().flat_map(policies_in).any(|used| used == name) {
            return Some(Reply::error(409, "status_exception", "a pipeline is referencing it"));
        }
        self.policies.remove(name).map(|_| acknowledged())
    }

    fn execute(&mut self, name: &str, request: &Request, upstream: &Upstream) -> Option<Reply> {
        let (config, executions) = self.policies.get_mut(name)?;
        let refusal = check_source(config.as_object()?.values().next()?, upstream);
        *executions += u32::from(refusal.is_none());
        Some(match request.param("wait_for_completion").as_deref() {
            Some("false") => Reply::json(200, json!({ "task": "double:1" })),
            _ => refusal.unwrap_or(Reply::json(200, json!({ "status": { "phase": "COMPLETE" } }))),
        })
    }

    fn refuse_unready(&self, pipeline: &Value) -> Option<Reply> {
        let unready = policies_in(pipeline)
            .find(|name| self.policies.get(*name).is_none_or(|(_, executions)| *executions == 0))?;
        Some(Reply::error(
            400,
            "illegal_argument_exception",
            &format!("no enrich index present for policy with name [{unready}]"),
        ))
    }

    fn put_pipeline(&mut self, name: &str, request: &Request, upstream: &Upstream) -> Reply {
        let refusal = self.refuse_unready(&request.json());
        let reply = refusal.unwrap_or_else(|| {
            upstream.call("PUT", &request.path, Some(&without_enrich(request.json())))
        });
        if reply.status == 200 {
            self.pipelines.insert(name.into(), request.json());
        }
        reply
    }
}

fn check_source(details: &Value, upstream: &Upstream) -> Option<Reply> {
    let Some(mapping) = upstream.mapping(&details["indices"]) else {
        return Some(Reply::error(404, "index_not_found_exception", "no such index"));
    };
    let is_mapped = mapping["properties"].get(details["match_field"].as_str()?).is_some();
    (!is_mapped)
        .then(|| Reply::error(400, "illegal_argument_exception", "could not find the match field"))
}
