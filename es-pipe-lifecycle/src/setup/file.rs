//! A template's or a pipeline's file.

use std::path::Path;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::Value;

use crate::declared::read_text;

/// The file's stem, and the object in it: YAML, JSON5 or strict JSON, as its extension says.
pub(super) fn read(what: &str, path: &Path) -> Result<(String, Value)> {
    let refuse = |cause: String| {
        Error::new(ErrorKind::Input, format!("cannot read the {what} {}: {cause}", path.display()))
    };
    let text = read_text(path, &format!("the {what} {}", path.display()))?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let parsed: Result<Value, String> = match extension.as_str() {
        "yml" | "yaml" => yaml_serde::from_str(&text).map_err(|cause| cause.to_string()),
        "jsonc" | "json5" => json5::from_str(&text).map_err(|cause| cause.to_string()),
        _ => serde_json::from_str(&text)
            .map_err(|cause| format!("{cause}; name it .jsonc if it has comments")),
    };
    match parsed.map_err(refuse)? {
        body if body.is_object() => {
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), body))
        }
        _ => Err(refuse("it must hold one object".into())),
    }
}
