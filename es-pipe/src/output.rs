//! A place to write, above the single passes into it.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use es_pipe_core::{DryRun, Error, Pipeline, Remedy, Result, Sink, Source, async_trait};
use es_pipe_sources::table::Table;

use crate::input::Input;
use crate::verification::Verifier;

/// A place that records go to. Only [`sink`](Self::sink) is required.
///
/// No method may change the place: that is left to the sink, once the runner opens it. See
/// [`Endpoint`](crate::Endpoint) for an example.
#[async_trait]
pub trait Output: Any + Send + Sync {
    /// A new sink for the records of `input`, not yet opened.
    ///
    /// # Errors
    /// Of kind [`Usage`](crate::ErrorKind::Usage) if `input` is this very place, or does not suit
    /// the options.
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>>;

    /// How to compare this output with `input`. It is asked for before any record moves. An output
    /// that is an [`Input`] too can answer with a [`ReadBack`](crate::ReadBack).
    ///
    /// # Errors
    /// The default refuses, with kind [`Usage`](crate::ErrorKind::Usage).
    async fn verifier(&self, input: &dyn Input) -> Result<Box<dyn Verifier>> {
        let _ = input;
        Err(cannot_verify("this output cannot be read back"))
    }

    /// The time field whose ascending order it needs, as Loki does.
    fn time_order(&self) -> Option<&str> {
        None
    }

    /// The local file that it writes, with `-` for stdout.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// What takes the place of `sink` in a dry run. The default only has it
    /// [look at](Sink::prepare) each record.
    fn dry_sink(&self, sink: Box<dyn Sink>) -> Box<dyn Sink> {
        Box::new(DryRun::new(sink))
    }

    /// `sink`, made ready for the rows of a table. `shape` gives a pipeline the job's transforms.
    #[doc(hidden)]
    async fn for_table(
        &self,
        sink: Box<dyn Sink>,
        _table: Arc<dyn Table>,
        _shape: Box<dyn FnOnce(Pipeline) -> Pipeline + Send>,
        _is_dry: bool,
    ) -> Result<Box<dyn Sink>> {
        Ok(sink)
    }

    /// What gives the records in place of `input`'s own source, for an output that needs only what has
    /// changed since its last run.
    #[doc(hidden)]
    fn changes_of(&self, _input: &dyn Input) -> Option<Box<dyn Source>> {
        None
    }

    /// What there is to show once a dry run has ended.
    fn preview(&self) -> Option<String> {
        None
    }

    /// Asked once a dry run has ended.
    ///
    /// # Errors
    /// If the sink of a real run would refuse to open.
    fn check_dry_run(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn cannot_verify(reason: &str) -> Error {
    Error::usage(format!("cannot verify: {reason}")).with_remedy(Remedy::Unset("verify"))
}
