//! An application's searches, as they are written for `_msearch`.

use std::path::Path;

use es_pipe_core::{Error, Result};
use serde_json::Value;

use crate::definitions::Object;

/// An object with no other member is a header. Servers take a blank line for an empty one.
const HEADER_MEMBERS: [&str; 10] = [
    "allow_no_indices",
    "allow_partial_search_results",
    "expand_wildcards",
    "ignore_throttled",
    "ignore_unavailable",
    "preference",
    "request_cache",
    "routing",
    "search_type",
    "type",
];

/// Searches that an output must answer as its input does: with no error, and with the same total,
/// aggregations and matching documents.
///
/// They are written as for `_msearch`, a header and then a body. A body with an `id` or a `source` is
/// a search template. A header with no `index` stands for all of the job's indices.
///
/// ```
/// # use es_pipe_lifecycle::Searches;
/// let searches = Searches::parse(
///     r#"{"index": "products"}
///        {"query": {"match": {"name": "washer"}}}"#,
/// )?
/// .min_overlap(0.8);
/// # Ok::<(), es_pipe_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Searches {
    pub(super) all: Vec<GivenSearch>,
    pub(super) min_overlap: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct GivenSearch {
    pub(super) header: Object,
    pub(super) body: Object,
}

impl Searches {
    /// Reads them from text. An object may span lines, and the first line may be the request's, as
    /// in `GET products/_msearch`.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage) if the text is malformed, or has no search.
    pub fn parse(text: &str) -> Result<Self> {
        let mut default_index = None;
        let mut json = String::new();
        for line in text.trim_start_matches('\u{feff}').lines() {
            let trimmed = line.trim();
            if let Some(path) = trimmed.strip_prefix("GET ").or(trimmed.strip_prefix("POST ")) {
                let index = path.trim().trim_start_matches('/').split_once("/_msearch");
                default_index = index.map(|(index, _)| Value::from(index));
            } else if !trimmed.starts_with('#') && !trimmed.starts_with("//") {
                json += line;
            }
            json.push('\n');
        }
        let mut all = Vec::new();
        let mut header = None;
        for object in serde_json::Deserializer::from_str(&json).into_iter::<Object>() {
            let object = object.map_err(|cause| {
                Error::usage("the searches must be JSON objects, as for _msearch")
                    .with_source(cause)
            })?;
            let is_header = object.contains_key("index")
                || object.keys().all(|key| HEADER_MEMBERS.contains(&key.as_str()));
            match header.take() {
                None if is_header => header = Some(object),
                Some(_) if is_header && !object.is_empty() => return Err(no_body(all.len())),
                header => {
                    let mut header = header.unwrap_or_default();
                    if let Some(index) = &default_index {
                        header.entry("index").or_insert(index.clone());
                    }
                    all.push(GivenSearch { header, body: object });
                }
            }
        }
        match header {
            Some(_) => Err(no_body(all.len())),
            None if all.is_empty() => Err(Error::usage("there is no search")),
            None => Ok(Self { all, min_overlap: 0.0 }),
        }
    }

    /// [Reads](Self::parse) them from a file.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage) if it cannot be read, or is malformed.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let problem = || format!("cannot read the searches in {}", path.display());
        let bytes =
            std::fs::read(path).map_err(|cause| Error::usage(problem()).with_source(cause))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(Error::usage(format!("{}: save the file as UTF-8", problem())));
        }
        Self::parse(&text).map_err(|error| error.context(problem()))
    }

    /// The least share of each search's top hits, from 0 to 1, that must be among the output's too.
    /// Scores differ between versions, so the default is 0.
    #[must_use]
    pub fn min_overlap(self, share: f64) -> Self {
        Self { min_overlap: share, ..self }
    }
}

impl GivenSearch {
    pub(super) fn is_template(&self) -> bool {
        self.body.contains_key("id") || self.body.contains_key("source")
    }

    /// The names in its header, with commas between them.
    pub(super) fn index(&self) -> Option<String> {
        match self.header.get("index")? {
            Value::Array(names) => {
                Some(Vec::from_iter(names.iter().filter_map(Value::as_str)).join(","))
            }
            name => name.as_str().map(Into::into),
        }
    }
}

fn no_body(searches_before: usize) -> Error {
    Error::usage(format!("search {} has a header and no body", searches_before + 1))
}
