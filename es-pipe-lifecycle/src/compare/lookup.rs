//! Looks records up in an index, by id.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_client::cluster::search::{Hit, Key, Scope};
use es_pipe_core::{Record, Result};
use serde_json::{Value, json};

use super::content::{self, FieldHashes};
use super::{Difference, DifferenceKind, DocumentName};

pub struct Lookup {
    scope: Scope,
    /// The members of a search that say what a hit holds.
    parts: Value,
    /// The most hits to ask for. It shrinks to fit the index's `max_result_window`, which a login
    /// that may only read cannot look up.
    window: AtomicUsize,
}

impl Lookup {
    /// A lookup in an index, alias or data stream that exists.
    pub async fn new(scope: Scope) -> Result<Self> {
        let parts = json!({ "_source": scope.whole_source().await?, "version": true });
        Ok(Self { window: scope.window.into(), scope, parts })
    }

    /// Has each copy come with its sequence number and primary term.
    pub(crate) fn with_seq_nos(mut self) -> Self {
        self.parts["seq_no_primary_term"] = true.into();
        self
    }

    /// For each record, the documents with its id and routing. An alias or a data stream may hold
    /// several.
    pub async fn copies_of(&self, records: &[Record]) -> Result<Vec<Vec<Hit>>> {
        let keys: Vec<_> = records.iter().map(Key::of).collect();
        let mut by_key = HashMap::<Key, Vec<Hit>>::new();
        for hit in self.find(&keys).await? {
            by_key.entry(hit.key.clone()).or_default().push(hit);
        }
        Ok(keys.iter().map(|key| by_key.get(key).cloned().unwrap_or_default()).collect())
    }

    async fn find(&self, keys: &[Key]) -> Result<Vec<Hit>> {
        loop {
            let window = self.window.load(Ordering::Relaxed);
            let scope = Scope { window, ..self.scope.clone() };
            match scope.find(keys, &self.parts).await {
                Err(error) if window > 1 && Scope::is_window_too_large(&error) => {
                    self.window.fetch_min(window / 2, Ordering::Relaxed);
                }
                hits => return hits,
            }
        }
    }
}

/// How `record` differs from the `copies` that `index` holds of it, unless one is the same.
pub fn difference_from(record: &Record, copies: &[Hit], index: &str) -> Option<Difference> {
    if copies.iter().any(|copy| has_same_version(record, copy) && has_same_content(record, copy)) {
        return None;
    }
    let document = DocumentName::of(record, Some(index));
    let Some(copy) = copies.first() else {
        return Some(Difference::new(DifferenceKind::Missing, document));
    };
    let copy_fields = parsed(copy).map(|copy| FieldHashes::of(copy.root())).unwrap_or_default();
    let mut fields = FieldHashes::of(record.root()).differing_from(&copy_fields);
    if !has_same_version(record, copy) {
        fields.push("_version".into());
    }
    Some(Difference { kind: DifferenceKind::Different, document, fields })
}

/// A record has a version only if the job keeps versions.
fn has_same_version(record: &Record, copy: &Hit) -> bool {
    record.version().is_none_or(|version| copy.version == Some(version))
}

fn has_same_content(record: &Record, copy: &Hit) -> bool {
    copy.source.as_deref() == Some(record.json())
        || parsed(copy).is_some_and(|it| content::hash(it.root()) == content::hash(record.root()))
}

fn parsed(copy: &Hit) -> Option<Record> {
    Record::from_document(copy.source.clone()?).ok()
}
