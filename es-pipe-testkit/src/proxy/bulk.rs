//! Taking `_bulk` bodies apart, and putting their replies together.

use serde_json::{Value, json};

/// One operation in a `_bulk` request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BulkItem {
    /// `create`, `index`, `update` or `delete`.
    pub action: String,
    /// The object under the action, with `_id`, `_index` and `routing`.
    pub metadata: Value,
    /// The line after the action's, byte for byte. It is empty for `delete`.
    pub source: String,
}

impl BulkItem {
    /// The `_id` on the action line.
    pub fn id(&self) -> Option<&str> {
        self.metadata["_id"].as_str()
    }

    pub(super) fn lines(&self) -> String {
        let action = json!({&self.action: self.metadata});
        match self.action.as_str() {
            "delete" => format!("{action}\n"),
            _ => format!("{action}\n{}\n", self.source),
        }
    }

    pub(super) fn failure(&self, status: u16, error: &Value) -> Value {
        let index = &self.metadata["_index"];
        let mut outcome = json!({"status": status, "error": error});
        for (key, value) in [("_index", index), ("_id", &self.metadata["_id"])] {
            if !value.is_null() {
                outcome[key] = value.clone();
            }
        }
        json!({&self.action: outcome})
    }
}

pub(super) fn items(body: &str) -> Vec<BulkItem> {
    let mut lines = body.split_terminator('\n');
    let mut items = Vec::new();
    while let Some(line) = lines.next() {
        let object: serde_json::Map<_, _> = serde_json::from_str(line).expect("an action line");
        let (action, metadata) = object.into_iter().next().expect("an action");
        let source = if action == "delete" { "" } else { lines.next().expect("a source line") };
        items.push(BulkItem { action, metadata, source: source.to_owned() });
    }
    items
}
