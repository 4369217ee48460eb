//! Where records go.

mod context;
mod dry_run;
mod info;

use async_trait::async_trait;
use serde_json::Value;

pub use context::SinkContext;
pub(crate) use context::SinkLink;
pub use dry_run::DryRun;
pub use info::{Order, Resend, SinkInfo};

use crate::{Record, Result};

/// Stores records. Only [`write`](Self::write) is required: the runner does the batching, the
/// concurrency, the retrying and the accounting.
///
/// The runner calls [`info`](Self::info) and [`open`](Self::open), then
/// [`prepare`](Self::prepare) for each record and `write` for each request, with a
/// [`flush`](Self::flush) before each save. [`finish`](Self::finish) comes last, and only if the
/// input was read to its end; after any other ending the sink is just dropped.
///
/// ```
/// use es_pipe_core::{Outcome, Pipeline, Record, Result, Sink, StreamSource, async_trait};
///
/// struct Print;
///
/// #[async_trait]
/// impl Sink for Print {
///     async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
///         let print = |record: &Record| match record.text("name") {
///             Some(name) => {
///                 println!("{name}");
///                 Outcome::Stored
///             }
///             None => Outcome::rejected("it has no name"),
///         };
///         Ok(records.iter().map(print).collect())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let people = StreamSource::from_values([serde_json::json!({ "name": "Ada" })]);
/// assert_eq!(Pipeline::new(people, Print).run().await?.written(), 1);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Sink: Send + Sync {
    /// Makes one attempt to store `records`, and returns one outcome for each, in the same order.
    ///
    /// Calls overlap as far as the declared [`Order`] allows. Do heavy CPU work on a blocking
    /// thread; cloning records for that copies no text.
    ///
    /// # Errors
    /// An error concerns the whole request, and its [kind](crate::ErrorKind) decides whether the
    /// runner sends it again, halves it, or ends the run. If any record may have been stored, the
    /// kind for "try again" is [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    ///
    /// # Cancellation
    /// The future is dropped at the run's [write deadline](crate::Pipeline::write_deadline), which
    /// is an unknown outcome, and when a stop has waited long enough, which leaves the records
    /// unfinished.
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>>;

    /// What the sink is and needs. Asked before `open` for the identity, and again after it for the
    /// rest. The default is the safe one: one request at a time, and a resend duplicates.
    fn info(&self) -> SinkInfo {
        SinkInfo::new(std::any::type_name::<Self>())
    }

    /// Gets ready to write, from the [saved state](SinkContext::saved_state) if there is one.
    ///
    /// It is called again, with an earlier state, if the source
    /// [loses its snapshot](crate::Batch::at_provisional).
    ///
    /// # Errors
    /// Any error ends the run.
    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let _ = context;
        Ok(())
    }

    /// Looks at each record once, in input order, on a blocking thread, before it is batched.
    ///
    /// This is the place to set its [key](Record::set_key) or [attach](Record::attach) what `write`
    /// needs. `Some` outcome settles the record without a write. In a [`DryRun`] this is called
    /// without `open`.
    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let _ = record;
        None
    }

    /// Makes all that was reported as stored durable, and returns the state to save with the
    /// positions, if the sink keeps any. The state must hold no secret.
    ///
    /// Under [`Order::Total`] no write is running, and what was written is exactly what the
    /// positions cover, so `open` can cut the output back to this state. Under other orders, writes
    /// may be running.
    ///
    /// # Errors
    /// Any error ends the run, with the checkpoint where it was.
    async fn flush(&self) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Completes the output after the last flush, such as by renaming a file into place.
    ///
    /// If the process dies here, the next run opens with the last state and finishes again.
    ///
    /// # Errors
    /// Any error fails the run.
    async fn finish(&self) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl<S: Sink + ?Sized> Sink for Box<S> {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        (**self).write(records).await
    }

    fn info(&self) -> SinkInfo {
        (**self).info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        (**self).open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        (**self).prepare(record)
    }

    async fn flush(&self) -> Result<Option<Value>> {
        (**self).flush().await
    }

    async fn finish(&self) -> Result<()> {
        (**self).finish().await
    }
}

/// What became of one record in one attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Stored. Counted as written.
    Stored,
    /// Stored over an earlier document with its id. Counted as written and overwritten.
    Overwritten,
    /// Stored, and perhaps not for the first time. Counted as written and maybe duplicated.
    MaybeDuplicated,
    /// A document with its id is there, which may or may not be this record from an earlier
    /// attempt. Counted as written and in doubt.
    InDoubt,
    /// Left out on purpose. Counted as filtered.
    Skipped,
    /// Not stored, for a reason that may pass. The runner backs off and sends it again, followed by
    /// any later record of the request that must stay behind it.
    Retry(String),
    /// Will never be stored. It goes to the rejects with this reason.
    Rejected(String),
}

impl Outcome {
    /// [`Outcome::Retry`] with this reason.
    pub fn retry(reason: impl Into<String>) -> Self {
        Self::Retry(reason.into())
    }

    /// [`Outcome::Rejected`] with this reason.
    pub fn rejected(reason: impl Into<String>) -> Self {
        Self::Rejected(reason.into())
    }
}
