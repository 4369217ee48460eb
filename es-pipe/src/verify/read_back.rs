//! The verifier for any output that can be read.

use std::fmt;
use std::sync::Arc;

use es_pipe_core::{Record, Result, async_trait};

use super::Spool;
use crate::input::Input;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};

type Expectation = Arc<dyn Fn(Record) -> Result<Record> + Send + Sync>;

/// Verifies an output by reading it as an [`Input`].
///
/// Each record must have one with the same id, routing and content, whatever the order of the
/// records and of their keys. A record without an id needs only the content. If the sink
/// [stores by id](crate::Resend::SafeWithId), only the last record with each id counts. Any other record
/// in the output is a difference too, unless the job is sharded.
///
/// Hashes wait in a temporary file, which takes about 100 bytes for each record of each side.
/// A job that writes its [differences](crate::Job::differences) also keeps one for each field.
pub struct ReadBack {
    output: Box<dyn Input>,
    expectation: Option<Expectation>,
}

impl ReadBack {
    /// A verifier that reads `output`, once the records have moved.
    pub fn new(output: impl Input) -> Self {
        Self { output: Box::new(output), expectation: None }
    }

    /// Says what the output makes of a record, for one that does not keep all of it, such as its id.
    #[must_use]
    pub fn expecting(
        mut self,
        stored: impl Fn(Record) -> Result<Record> + Send + Sync + 'static,
    ) -> Self {
        self.expectation = Some(Arc::new(stored));
        self
    }
}

#[async_trait]
impl Verifier for ReadBack {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let expectation = self.expectation.clone();
        let expected = move |record: Record| {
            let Some(as_stored) = &expectation else { return Ok((record, None)) };
            // A difference names the record's index, also if the output does not keep that.
            let index = record.index().map(String::from);
            let mut stored = as_stored(record)?;
            if stored.index().is_none() {
                stored.set_index(index);
            }
            Ok((stored, None))
        };
        let spool = Spool::new(input)?;
        spool.add_input(expected).await?;
        spool.add_output(&*self.output, None).await?;
        Ok(Verification::of(&spool.compare().await?))
    }
}

impl fmt::Debug for ReadBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBack").finish_non_exhaustive()
    }
}
