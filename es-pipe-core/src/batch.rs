//! What a source yields: records, and the position reached after them.

use std::fmt;

use bytes::Bytes;
use serde_json::Value;

use crate::{Error, Location, Record, Rejection, Remedy, Result};

pub(crate) type OnDelivered = Box<dyn FnOnce(&[Rejection]) + Send>;
/// An input's name, why it could not be read, and what would mend that.
pub(crate) type Unreadable = (String, String, Vec<Remedy>);

/// Records that a [`Source`](crate::Source) read together, from one partition.
///
/// A partition is a part of the input that is read in order and has its own position, such as one
/// file. A batch may be empty, which moves the position alone.
///
/// ```
/// # use es_pipe_core::{Batch, Location};
/// let mut batch = Batch::new();
/// batch.parse(r#"{"n":1}"#, Location::new("a.ndjson", 1));
/// batch.parse("not JSON", Location::new("a.ndjson", 2));
/// let batch = batch.in_partition("a.ndjson").at(17);
/// assert_eq!((batch.records().count(), batch.rejections().count()), (1, 1));
/// ```
#[derive(Default)]
pub struct Batch {
    pub(crate) items: Vec<Result<Record, Rejection>>,
    pub(crate) partition: String,
    pub(crate) position: Option<BatchPosition>,
    retires: bool,
    pub(crate) unreadable: Vec<Unreadable>,
    pub(crate) work: Option<u64>,
    pub(crate) on_delivered: Option<OnDelivered>,
    /// Someone is waiting for `on_delivered`, so the batch should not linger.
    pub(crate) is_awaited: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BatchPosition {
    pub(crate) value: Value,
    pub(crate) provisional: bool,
}

impl Batch {
    /// An empty batch in the partition named `""`, with no position.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a record.
    pub fn push(&mut self, record: Record) {
        self.items.push(Ok(record));
    }

    /// Adds something that could not be read as a record. It goes to the rejects, and the run
    /// goes on.
    pub fn reject(&mut self, rejection: Rejection) {
        self.items.push(Err(rejection));
    }

    /// Adds what [`Record::parse`] makes of `text`: a record or a rejection.
    pub fn parse(&mut self, text: impl Into<Bytes>, location: Location) {
        match Record::parse(text) {
            Ok(record) => self.push(record.at(location)),
            Err(rejection) => self.reject(rejection.at(location)),
        }
    }

    /// Notes that a whole input, such as one file of many, could not be read. It counts as no
    /// record, and the run goes on but is no success.
    pub fn reject_input(&mut self, input: impl Into<String>, reason: impl Into<String>) {
        self.unreadable.push((input.into(), reason.into(), Vec::new()));
    }

    /// Like [`reject_input`](Self::reject_input), and keeps the error's [remedies](Error::remedies).
    pub fn reject_input_with(&mut self, input: impl Into<String>, error: &Error) {
        self.unreadable.push((input.into(), format!("{error:#}"), error.remedies()));
    }

    /// Notes every input that `other` could not read, with its remedies.
    pub fn reject_inputs_of(&mut self, other: &Self) {
        self.unreadable.extend_from_slice(&other.unreadable);
    }

    /// Names the partition. The name is saved in the checkpoint, so it must hold no secret.
    #[must_use]
    pub fn in_partition(mut self, partition: impl Into<String>) -> Self {
        self.partition = partition.into();
        self
    }

    /// Gives the position from which the partition continues after this batch.
    ///
    /// It is saved once this batch and all earlier ones are finished, and comes back through
    /// [`SourceContext::position`](crate::SourceContext::position). Nothing is saved while any
    /// partition's latest batch has no position, so give one as often as the input allows.
    #[must_use]
    pub fn at(mut self, position: impl Into<Value>) -> Self {
        self.position = Some(BatchPosition { value: position.into(), provisional: false });
        self
    }

    /// Gives a position that holds only while something else lasts, such as a server's snapshot.
    ///
    /// If the source later fails with [`SnapshotLost`](crate::ErrorKind::SnapshotLost), the runner
    /// closes it, goes back to the last save in which no position was provisional, and opens both
    /// source and sink again from there.
    #[must_use]
    pub fn at_provisional(mut self, position: impl Into<Value>) -> Self {
        self.position = Some(BatchPosition { value: position.into(), provisional: true });
        self
    }

    /// Ends the partition for good, in place of a position. Once this batch and all earlier ones are
    /// finished, the checkpoint forgets the partition, so a source whose partitions come and go
    /// keeps a small state. The batch may be empty.
    ///
    /// A partition without a saved position is read from its start, so retire one only when the
    /// source will never offer it again. Never reuse its name: records without an id would get the
    /// ids of the earlier ones. The runner refuses that for the names retired most recently.
    ///
    /// ```
    /// # use es_pipe_core::{Batch, SourceContext};
    /// /// In `open`: the batches that retire the saved partitions that no longer exist.
    /// fn farewells(context: &SourceContext, existing: &[&str]) -> Vec<Batch> {
    ///     let gone = context.partitions().filter(|name| !existing.contains(name));
    ///     gone.map(|name| Batch::new().in_partition(name).retiring()).collect()
    /// }
    ///
    /// let saved = SourceContext::default().with_positions([("2025-03-01".into(), 17.into())]);
    /// assert!(farewells(&saved, &["2025-03-02"])[0].is_retiring());
    /// ```
    #[must_use]
    pub fn retiring(mut self) -> Self {
        self.retires = true;
        self
    }

    /// Says how much of the [expected work](crate::SourceContext::expect_work) this batch covers,
    /// such as its bytes on disk. The default is one for each record or rejection.
    #[must_use]
    pub fn covering(mut self, work: u64) -> Self {
        self.work = Some(work);
        self
    }

    /// Asks to be told when the batch is safe, as a queue needs before it acknowledges.
    ///
    /// `notify` gets the batch's rejections once this batch and all earlier ones are finished, the
    /// sink has flushed, and the checkpoint, if any, is saved. It must not block. If the run ends
    /// first, it is dropped without being called. Several are called in the order given.
    #[must_use]
    pub fn on_delivered(mut self, notify: impl FnOnce(&[Rejection]) + Send + 'static) -> Self {
        self.on_delivered = Some(match self.on_delivered.take() {
            None => Box::new(notify),
            Some(earlier) => Box::new(|rejections: &[Rejection]| {
                earlier(rejections);
                notify(rejections);
            }),
        });
        self.is_awaited = true;
        self
    }

    /// Changes each record, for a source that wraps another. An error rejects that record. All else
    /// stays: the partition, the position, the rejections and [`on_delivered`](Self::on_delivered).
    ///
    /// ```
    /// # use es_pipe_core::{Batch, Record};
    /// let batch = Batch::from_iter([Record::parse("{}")?]).at(17);
    /// let batch = batch.map(|record| Ok(record.with_id("a")));
    /// assert_eq!(batch.records().next().and_then(Record::id), Some("a"));
    /// assert_eq!(batch.position(), Some(&17.into()));
    /// # es_pipe_core::Result::<()>::Ok(())
    /// ```
    #[must_use]
    pub fn map(mut self, mut change: impl FnMut(Record) -> Result<Record>) -> Self {
        let mut change = |record: Record| match change(record.clone()) {
            Ok(new) => Ok(new.located_like(&record)),
            Err(error) => Err(Rejection::of_record(record, format!("{error:#}"))),
        };
        self.items = self.take_items().into_iter().map(|item| item.and_then(&mut change)).collect();
        self
    }

    /// The batch, with records whose lines in a file say which index they are from.
    #[doc(hidden)]
    #[must_use]
    pub fn showing_indices(mut self) -> Self {
        self.items.iter_mut().flatten().for_each(Record::show_index);
        self
    }

    /// Takes the records and rejections out, and leaves all else, so that others can be
    /// [pushed](Self::push) in their place.
    pub fn take_items(&mut self) -> Vec<Result<Record, Rejection>> {
        std::mem::take(&mut self.items)
    }

    /// Takes out what [`on_delivered`](Self::on_delivered) was given, for a source that holds the
    /// records back and yields them in later batches.
    pub fn take_on_delivered(&mut self) -> Option<impl FnOnce(&[Rejection]) + Send + use<>> {
        self.is_awaited = false;
        self.on_delivered.take()
    }

    /// The records, in order.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.items.iter().flatten()
    }

    /// The rejections, in order.
    pub fn rejections(&self) -> impl Iterator<Item = &Rejection> {
        self.items.iter().filter_map(|item| item.as_ref().err())
    }

    /// The inputs that could not be read, each with its reason.
    pub fn rejected_inputs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.unreadable.iter().map(|(input, reason, _)| (input.as_str(), reason.as_str()))
    }

    /// The partition's name.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// The position after this batch, if it has one.
    pub fn position(&self) -> Option<&Value> {
        self.position.as_ref().map(|position| &position.value)
    }

    /// Whether the batch [retires](Self::retiring) its partition.
    pub fn is_retiring(&self) -> bool {
        self.retires
    }

    /// The number of records and rejections.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there is neither a record nor a rejection.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

impl FromIterator<Record> for Batch {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        records.into_iter().map(Ok).collect()
    }
}

impl FromIterator<Result<Record, Rejection>> for Batch {
    fn from_iter<I: IntoIterator<Item = Result<Record, Rejection>>>(items: I) -> Self {
        Self { items: items.into_iter().collect(), ..Self::default() }
    }
}

/// This drops the position and [`on_delivered`](Batch::on_delivered). [`Batch::map`] keeps them.
impl IntoIterator for Batch {
    type Item = Result<Record, Rejection>;
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("len", &self.len())
            .field("partition", &self.partition)
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}
