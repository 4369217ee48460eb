//! What a sink declares: its order, its limits and what a resend does.

/// The order in which a sink needs its records.
///
/// A record's key is the one [set](crate::Record::set_key) for it, or else its id. Records with
/// neither go in any order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// Any order, with requests side by side.
    Any,
    /// Input order for each key. A key is in one request at a time, and the sink applies a
    /// request's records in order.
    PerKey,
    /// Like [`PerKey`](Self::PerKey), and a request holds at most one record of each key, for
    /// writes where sending a later record again cannot undo its overtaking an earlier one.
    PerKeyDistinct,
    /// Like [`PerKey`](Self::PerKey), and each request holds a single key, as a Loki stream needs.
    OneKeyPerRequest,
    /// Input order, one request at a time, as a file needs.
    Total,
}

/// What happens when a record that is already stored is sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resend {
    /// It is stored twice. The report counts the records that this may have happened to.
    Duplicates,
    /// It is stored twice unless it has an id. The runner
    /// [derives an id](crate::Pipeline::derive_ids) for each record that has none, and fails a run
    /// that may have stored one twice even so.
    SafeWithId,
    /// Nothing, because the sink cuts back to its saved state or recognises repeats.
    Safe,
}

/// What a [`Sink`](crate::Sink) declares about itself.
#[derive(Debug, Clone)]
pub struct SinkInfo {
    name: String,
    identity: Option<String>,
    order: Order,
    resend: Resend,
    max_records: usize,
    max_bytes: usize,
    needs_whole_input: bool,
    takes_deletes: bool,
    /// Why it takes no changes, although it takes deletes.
    obstacle: Option<String>,
}

impl SinkInfo {
    /// A sink that messages call `name`, which must hold no secret. It starts with
    /// [`Order::Total`], [`Resend::Duplicates`] and no limits.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            identity: None,
            order: Order::Total,
            resend: Resend::Duplicates,
            max_records: usize::MAX,
            max_bytes: usize::MAX,
            needs_whole_input: false,
            takes_deletes: false,
            obstacle: None,
        }
    }

    /// Sets the text that decides where and how records are stored. A job resumes only if it is
    /// unchanged, so leave out credentials and tuning, and keep it stable across your releases.
    /// Only its hash is saved. The default is the name.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = Some(identity.into());
        self
    }

    /// Sets the order that the sink needs.
    #[must_use]
    pub fn with_order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// Says what a resend does.
    #[must_use]
    pub fn with_resend(mut self, resend: Resend) -> Self {
        self.resend = resend;
        self
    }

    /// Limits a request to this many records.
    #[must_use]
    pub fn with_max_records(mut self, records: usize) -> Self {
        self.max_records = records.max(1);
        self
    }

    /// Limits a request to this many bytes of document text. A larger record goes alone.
    #[must_use]
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Says whether the sink removes the document that a [delete](crate::Record::delete) names.
    /// A job that would send one to any other sink is refused, so say it before `open` too.
    ///
    /// A delete of what is not there is [`Stored`](crate::Outcome::Stored). The sink needs an order
    /// other than [`Order::Any`], so that a delete cannot overtake its document.
    #[must_use]
    pub fn with_deletes(mut self, takes_deletes: bool) -> Self {
        self.takes_deletes = takes_deletes;
        self
    }

    /// Takes deletes only as far as `inner` does too, for a sink that writes through another.
    #[doc(hidden)]
    #[must_use]
    pub fn with_deletes_through(mut self, inner: &[&Self]) -> Self {
        self.takes_deletes = inner.iter().all(|info| info.takes_deletes);
        self.obstacle = inner.iter().find_map(|info| info.obstacle.clone());
        self
    }

    /// Says why the sink cannot be kept in step with [changes](crate::Record::is_change).
    #[doc(hidden)]
    #[must_use]
    pub fn refusing_changes(mut self, why: Option<&str>) -> Self {
        self.obstacle = why.map(Into::into);
        self
    }

    pub(crate) fn why_no_changes(&self) -> Option<&str> {
        self.obstacle.as_deref().or((!self.takes_deletes).then_some("it takes no deletes"))
    }

    /// Whether the sink takes [deletes](Self::with_deletes).
    pub fn takes_deletes(&self) -> bool {
        self.takes_deletes
    }

    /// Says that each run stores the input's whole state. A job that has finished then reads from
    /// the start again, and not only what is new.
    #[doc(hidden)]
    #[must_use]
    pub fn needing_whole_input(mut self) -> Self {
        self.needs_whole_input = true;
        self
    }

    pub(crate) fn needs_whole_input(&self) -> bool {
        self.needs_whole_input
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The [identity](Self::with_identity).
    pub fn identity(&self) -> &str {
        self.identity.as_deref().unwrap_or(&self.name)
    }

    /// The order that the sink needs.
    pub fn order(&self) -> Order {
        self.order
    }

    /// What a resend does.
    pub fn resend(&self) -> Resend {
        self.resend
    }

    /// A sink that cuts back to a saved length no longer knows its length after an unknown outcome.
    pub(crate) fn can_resend_in_doubt(&self) -> bool {
        self.order != Order::Total || self.resend != Resend::Safe
    }

    /// The most records in a request.
    pub fn max_records(&self) -> usize {
        self.max_records
    }

    /// The most bytes of document text in a request.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }
}
