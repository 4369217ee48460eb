//! Transforms, which are kept and started but never run.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::upstream::{Upstream, acknowledged, not_found};
use crate::{Reply, Request};

/// Each with whether it is started.
#[derive(Default)]
pub(super) struct Transforms(BTreeMap<String, (Value, bool)>);

impl Transforms {
    pub(super) fn answer(
        &mut self,
        request: &Request,
        path: &[&str],
        upstream: &Upstream,
    ) -> Reply {
        let [id, action @ ..] = path else { return not_found(request) };
        let is_set = |name| request.param(name).as_deref() == Some("true");
        let has_source = |body: &Value| upstream.mapping(&body["source"]["index"]).is_some();
        let invalid = |reason| Reply::error(400, "validation_exception", reason);
        let conflict = |reason| Reply::error(409, "status_exception", reason);
        match (request.method.as_str(), action, self.0.get_mut(*id)) {
            ("PUT", [], Some(_)) => Reply::error(409, "resource_already_exists_exception", id),
            ("PUT", [], None) => match request.json() {
                _ if id.len() > 64 || id.contains(char::is_uppercase) => invalid("invalid id"),
                body if body.get("pivot").is_some() == body.get("latest").is_some() => {
                    invalid("exactly one function")
                }
                body if !is_set("defer_validation") && !has_source(&body) => {
                    invalid("no such index")
                }
                body => {
                    self.0.insert((*id).into(), (body, false));
                    acknowledged()
                }
            },
            ("GET", [], Some((body, _))) => {
                Reply::json(200, json!({ "count": 1, "transforms": [body] }))
            }
            ("GET", ["_stats"], Some((_, is_started))) => {
                let state = if *is_started { "started" } else { "stopped" };
                let last = json!({ "last": { "checkpoint": u8::from(*is_started) } });
                Reply::json(
                    200,
                    json!({ "transforms": [{ "state": state, "checkpointing": last }] }),
                )
            }
            ("POST", ["_start"], Some((_, true))) => conflict("it is already started"),
            ("POST", ["_start"], Some((body, _))) if !has_source(body) => invalid("no such index"),
            ("POST", [action @ ("_start" | "_stop")], Some((_, is_started))) => {
                *is_started = *action == "_start";
                acknowledged()
            }
            ("DELETE", [], Some((_, true))) if !is_set("force") => conflict("the task is running"),
            ("DELETE", [], Some(_)) => {
                self.0.remove(*id);
                acknowledged()
            }
            _ => not_found(request),
        }
    }
}
