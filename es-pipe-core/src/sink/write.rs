//! The trait for storing records.

use async_trait::async_trait;
use serde_json::Value;

use super::{Outcome, SinkContext, SinkInfo};
use crate::{Record, Result};

/// Stores records. Only [`write`](Self::write) is required: the runner does the batching, the
/// concurrency, the retrying and the accounting.
///
/// The runner calls [`info`](Self::info) and [`open`](Self::open), then
/// [`prepare`](Self::prepare) for each record and `write` for each request, with a
/// [`flush`](Self::flush) before each save. [`finish`](Self::finish) follows only if the
/// input was read to its end. Last comes, however the run ends,
/// [`close`](Self::close).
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
    /// Calls overlap as far as the declared [`Order`](crate::Order) allows. Do heavy CPU work on
    /// a blocking thread; cloning records for that copies no text.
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
    /// needs. `Some` outcome settles the record without a write. In a
    /// [`DryRun`](crate::DryRun) this is called without `open`.
    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let _ = record;
        None
    }

    /// Makes all that was reported as stored durable, and returns the state to save with the
    /// positions, if the sink keeps any. The state must hold no secret.
    ///
    /// Under [`Order::Total`](crate::Order::Total) no write is running, and what was written is
    /// exactly what the positions cover, so `open` can cut the output back to this state. Under
    /// other orders, writes may be running.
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

    /// Puts back what the sink changed only for the time of the run, such as a setting. It is
    /// called once however the run ends, even if `open` failed or was never called.
    ///
    /// # Errors
    /// Any error fails the run.
    async fn close(&self) -> Result<()> {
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

    async fn close(&self) -> Result<()> {
        (**self).close().await
    }
}
