//! What a cluster says went wrong.

use std::fmt;

use serde_json::Value;

/// An error as a cluster reports it, for a request, a bulk item or a shard.
///
/// `Display` gives the type and the reason, then the deepest cause if that says more.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServerError {
    error_type: Option<String>,
    reason: String,
    causes: Vec<(String, String)>,
}

impl ServerError {
    /// Reads the value of an `error` member, which is an object or, for some APIs, a string.
    pub fn from_json(error: &Value) -> Option<Self> {
        if let Some(reason) = error.as_str() {
            return Some(Self { error_type: None, reason: reason.to_owned(), causes: Vec::new() });
        }
        let text = |error: &Value, key| error.get(key).and_then(Value::as_str).map(str::to_owned);
        let error_type = text(error, "type");
        let reason = text(error, "reason");
        let roots = error["root_cause"].as_array().into_iter().flatten();
        let chain = std::iter::successors(error.get("caused_by"), |cause| cause.get("caused_by"));
        let causes = roots.chain(chain).filter_map(|cause| {
            Some((text(cause, "type")?, text(cause, "reason").unwrap_or_default()))
        });
        (error_type.is_some() || reason.is_some()).then(|| Self {
            error_type,
            reason: reason.unwrap_or_default(),
            causes: causes.collect(),
        })
    }

    /// The type, such as `index_not_found_exception`.
    pub fn error_type(&self) -> Option<&str> {
        self.error_type.as_deref()
    }

    /// The server's explanation, which may be empty.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether this error, a root cause or any `caused_by` has this type.
    pub fn has_type(&self, error_type: &str) -> bool {
        self.error_type() == Some(error_type) || self.causes.iter().any(|(t, _)| t == error_type)
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let deepest = self.causes.last().map(|(_, reason)| reason.as_str());
        let deepest = deepest.filter(|reason| !self.reason.contains(reason));
        let parts = [self.error_type(), Some(self.reason()), deepest];
        let parts: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
        f.write_str(&parts.join(": "))
    }
}

/// The action that a 403 is about, in OpenSearch's words or in Elasticsearch's.
pub(super) fn lacking_right(reason: &str) -> Option<&str> {
    let forms = [("no permissions for [", "] and User"), ("action [", "] is unauthorized")];
    let named = |(start, end)| Some(reason.split_once(start)?.1.split_once(end)?.0);
    forms.into_iter().find_map(named).filter(|right| !right.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lacking_right_is_found_in_either_product_s_words() {
        let open =
            "no permissions for [indices:admin/refresh[s]] and User [name=a, backend_roles=[]]";
        let elastic =
            "action [indices:admin/refresh[s]] is unauthorized for user [a] on indices [b]";
        for reason in [open, elastic] {
            assert_eq!(lacking_right(reason), Some("indices:admin/refresh[s]"));
        }
        assert_eq!(lacking_right("index [a] blocked by: [FORBIDDEN/8/index write (api)]"), None);
    }

    #[test]
    fn an_error_shows_its_deepest_cause_once() {
        let shown = |error| ServerError::from_json(&error).unwrap().to_string();
        let root = json!([{"type": "missing", "reason": "no context"}]);
        let search = json!({"type": "phase", "reason": "all shards failed", "root_cause": root});
        assert!(ServerError::from_json(&search).unwrap().has_type("missing"));
        assert_eq!(shown(search), "phase: all shards failed: no context");
        let same = json!({"type": "missing", "reason": "no context", "root_cause": root});
        assert_eq!(shown(same), "missing: no context");
        assert_eq!(shown(json!("alias [a] missing")), "alias [a] missing");
        assert_eq!(ServerError::from_json(&json!(null)), None);
    }
}
