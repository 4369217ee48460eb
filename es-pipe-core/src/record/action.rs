//! What a record asks of a store.

use serde::{Deserialize, Serialize};

/// What a store should do with a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Store the document, replacing one with the same id.
    Index,
    /// Store the document, unless one has the same id.
    Create,
    /// Merge the document's fields into the one with the same id, which must exist.
    Update,
    /// Merge the document's fields into the one with the same id, or store it if there is none.
    Upsert,
    /// The text is a whole update request, such as `{"script":…}`, and not a document.
    RawUpdate,
    /// Remove the document with this id. The text is ignored.
    Delete,
}
