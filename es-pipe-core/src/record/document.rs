//! A record's text and metadata, and reading and changing them.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;

use super::action::Action;
use super::location::Location;
use crate::plumbing::IdOrigin;
use crate::{Field, Result, Time};

/// One JSON object on one line, checked once, with its metadata beside it.
///
/// The text is usually a slice of a read buffer, so a clone copies no text. It reaches the sink
/// byte for byte unless a transform replaces it.
///
/// ```
/// # use es_pipe_core::Record;
/// let record = Record::parse(r#"{"_id":"a1","price":1.10}"#)?;
/// assert_eq!(record.id(), Some("a1"));
/// assert_eq!(record.json(), br#"{"price":1.10}"#);
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Record {
    pub(super) json: Bytes,
    pub(super) location: Location,
    /// Most records have none, and then cost no allocation.
    pub(super) metadata: Option<Arc<Metadata>>,
    /// In a load most records have one, so it is kept where it costs none either.
    pub(super) derived_id: Option<DerivedId>,
    pub(super) sequence: u64,
    pub(super) key: Option<u64>,
    pub(super) replayed: bool,
    pub(super) is_change: bool,
    /// The document has a member of its own that [`parse`](Self::parse) would not leave in it.
    pub(super) has_reserved_member: bool,
}

/// In ASCII.
pub(crate) type DerivedId = [u8; 20];

#[derive(Clone, Default)]
pub(super) struct Metadata {
    pub(super) id: Option<(String, IdKind)>,
    pub(super) routing: Option<String>,
    pub(super) index: Option<String>,
    /// A file gets the index, since the input's line had it or the input has several.
    pub(super) shows_index: bool,
    backing_index: Option<Arc<str>>,
    id_origin: Option<Arc<IdOrigin>>,
    action: Option<Action>,
    time: Option<Time>,
    version: Option<u64>,
    followed_log: Option<Arc<str>>,
    /// The line as read, while its metadata members are lifted out and nothing has changed.
    pub(super) verbatim: Option<Bytes>,
    pub(super) attachment: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdKind {
    Own,
    Generated,
    Derived,
}

const _: () = assert!(Record::MAX_DEPTH == crate::json::MAX_DEPTH);

impl Record {
    /// The longest record, in bytes: 100 MiB, the most that a stock cluster takes in one request.
    pub const MAX_BYTES: usize = 100 << 20;
    /// The deepest nesting of objects and arrays, the record itself included.
    pub const MAX_DEPTH: usize = 1000;

    /// `json` must be one checked object on one line.
    pub(super) fn trusted(json: Bytes) -> Self {
        let location = Location::default();
        Self {
            json,
            location,
            metadata: None,
            derived_id: None,
            sequence: 0,
            key: None,
            replayed: false,
            is_change: false,
            has_reserved_member: false,
        }
    }

    /// The document's text, without the metadata members that [`parse`](Self::parse) lifts out.
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// The same text as [`json`](Self::json), as a buffer that can be shared without a copy.
    pub fn bytes(&self) -> &Bytes {
        &self.json
    }

    /// The whole document as a [`Field`], to walk its members.
    pub fn root(&self) -> Field<'_> {
        Field::new(&self.json)
    }

    /// The value at a dotted path, found without building a tree. See [`Field::get`].
    pub fn get(&self, path: &str) -> Option<Field<'_>> {
        self.root().get(path)
    }

    /// The value at a dotted path as text, if it is there and not `null`. See [`Field::text`].
    pub fn text(&self, path: &str) -> Option<std::borrow::Cow<'_, str>> {
        self.get(path)?.text()
    }

    /// Reads the document as a `T`.
    ///
    /// # Errors
    /// If the document does not have the shape of a `T`.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        self.root().deserialize()
    }

    /// Where the record was read.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Says where the record was read, for messages and the rejects.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.location = location;
        self
    }

    /// For a record made from `origin`, whose location it gets unless it has its own.
    pub(crate) fn located_like(self, origin: &Self) -> Self {
        if self.location.input().is_some() { self } else { self.at(origin.location.clone()) }
    }

    /// The id, whether the input gave it or it was made up on the way.
    pub fn id(&self) -> Option<&str> {
        match &self.derived_id {
            Some(id) => std::str::from_utf8(id).ok(),
            None => self.metadata()?.id.as_ref().map(|(id, _)| id.as_str()),
        }
    }

    /// Sets or clears the id.
    pub fn set_id(&mut self, id: Option<String>) {
        self.derived_id = None;
        self.edit().id = id.map(|id| (id, IdKind::Own));
    }

    /// The record, with this id.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.set_id(Some(id.into()));
        self
    }

    /// Gives a record without an id one that stores use and files leave out.
    pub fn set_generated_id(&mut self, id: String) {
        self.annotate().id.get_or_insert((id, IdKind::Generated));
    }

    /// Whether the id is a [generated](Self::set_generated_id) one.
    pub fn has_generated_id(&self) -> bool {
        self.id_kind() == Some(IdKind::Generated)
    }

    /// What the [generated](Self::set_generated_id) id was made from, if another file may get it too.
    #[doc(hidden)]
    pub fn id_origin(&self) -> Option<&Arc<IdOrigin>> {
        self.metadata()?.id_origin.as_ref().filter(|_| self.has_generated_id())
    }

    #[doc(hidden)]
    pub fn set_id_origin(&mut self, origin: Option<Arc<IdOrigin>>) {
        self.annotate().id_origin = origin;
    }

    /// For a record without an id. `copy` tells apart those that transforms made of one.
    pub(crate) fn set_derived_id(&mut self, id: DerivedId, copy: usize) {
        if copy == 0 {
            self.derived_id = Some(id);
        } else {
            let id = format!("{}.{copy}", String::from_utf8_lossy(&id));
            self.annotate().id = Some((id, IdKind::Derived));
        }
    }

    /// Lengthens the id, if there is one, which stays of its kind.
    #[cfg(feature = "jq")]
    pub(crate) fn add_to_id(&mut self, suffix: &str) {
        if self.id().is_some()
            && let Some((id, _)) = &mut self.edit().id
        {
            id.push_str(suffix);
        }
    }

    pub(crate) fn clear_derived_id(&mut self) {
        if self.derived_id.take().is_none() && self.has_derived_id() {
            self.annotate().id = None;
        }
    }

    /// Whether the runner derived the id from the record's place in the job. A stored
    /// document with such an id can only be this very record, sent before.
    pub fn has_derived_id(&self) -> bool {
        self.id_kind() == Some(IdKind::Derived)
    }

    /// The routing value.
    pub fn routing(&self) -> Option<&str> {
        self.metadata()?.routing.as_deref()
    }

    /// Sets or clears the routing value.
    pub fn set_routing(&mut self, routing: Option<String>) {
        self.edit().routing = routing;
    }

    /// The index that the record came from or names.
    pub fn index(&self) -> Option<&str> {
        self.metadata()?.index.as_deref()
    }

    /// Sets or clears the index.
    pub fn set_index(&mut self, index: Option<String>) {
        self.edit().index = index;
    }

    /// Has a file keep the index, as it must where the input has several.
    pub(crate) fn show_index(&mut self) {
        self.edit().shows_index = true;
    }

    /// The [index](Self::index), or if that names a data stream, the backing index.
    #[doc(hidden)]
    pub fn concrete_index(&self) -> Option<&str> {
        self.metadata()?.backing_index.as_deref().or(self.index())
    }

    #[doc(hidden)]
    pub fn set_backing_index(&mut self, index: Option<Arc<str>>) {
        self.annotate().backing_index = index;
    }

    /// The action that the input asked for. Without one, the sink's own applies.
    pub fn action(&self) -> Option<Action> {
        self.metadata()?.action
    }

    /// Sets or clears the action.
    pub fn set_action(&mut self, action: Option<Action>) {
        self.annotate().action = action;
    }

    /// The record's time, where its source knows one.
    pub fn time(&self) -> Option<Time> {
        self.metadata()?.time
    }

    /// Sets or clears the time.
    pub fn set_time(&mut self, time: Option<Time>) {
        self.annotate().time = time;
    }

    /// The path of the log that it is from, if its source follows several at once. The records of
    /// one log are in order of time, but those of different logs are not.
    pub fn followed_log(&self) -> Option<&str> {
        self.metadata()?.followed_log.as_deref()
    }

    /// Says which of several followed logs it is from.
    pub fn set_followed_log(&mut self, path: impl Into<Arc<str>>) {
        self.annotate().followed_log = Some(path.into());
    }

    /// The external version. An index stores the document with it, unless it holds a higher one.
    pub fn version(&self) -> Option<u64> {
        self.metadata()?.version
    }

    /// Sets or clears the external version.
    pub fn set_version(&mut self, version: Option<u64>) {
        self.annotate().version = version;
    }

    pub(super) fn id_kind(&self) -> Option<IdKind> {
        let derived = self.derived_id.map(|_| IdKind::Derived);
        derived.or_else(|| self.metadata()?.id.as_ref().map(|&(_, kind)| kind))
    }

    pub(super) fn metadata(&self) -> Option<&Metadata> {
        self.metadata.as_deref()
    }

    /// The metadata, for a change that no file would show.
    pub(super) fn annotate(&mut self) -> &mut Metadata {
        Arc::make_mut(self.metadata.get_or_insert_default())
    }

    /// The metadata, for a change after which the line as read is out of date.
    pub(super) fn edit(&mut self) -> &mut Metadata {
        let metadata = self.annotate();
        metadata.verbatim = None;
        metadata
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("json", &self.root())
            .field("id", &self.id())
            .field("location", &self.location)
            .finish_non_exhaustive()
    }
}
