//! The verifier for any output that can be read.

use std::sync::{Arc, Mutex};
use std::{fmt, io};

use es_pipe_core::{
    Error, ErrorKind, Outcome, Pipeline, Record, Resend, Result, Sink, SinkInfo, async_trait,
};

use super::buckets::{self, Buckets};
use super::digest::{Digest, Side};
use super::matching::Matching;
use crate::input::Input;
use crate::lock;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};

type Expectation = Arc<dyn Fn(Record) -> Result<Record> + Send + Sync>;

/// Verifies an output by reading it as an [`Input`].
///
/// Each record must have one with the same id, routing and content, whatever the order of the
/// records and of their keys. A record without an id needs only the content. If the sink
/// [stores by id](Resend::SafeWithId), only the last record with each id counts. Any other record
/// in the output is a difference too, unless the job is sharded.
///
/// Hashes wait in a temporary file, which takes about 80 bytes for each record of each side.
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
        let spool = Arc::new(Mutex::new(Spool::new().map_err(spool_error)?));
        let digester =
            |side, expectation| Digester { side, expectation, spool: Arc::clone(&spool) };
        input.read_into(digester(Side::Input, self.expectation.clone())).await?;
        let reading_back = async {
            let pipeline = Pipeline::new(self.output.source().await?, digester(Side::Output, None));
            Ok::<_, Error>(pipeline.retry(input.retry_policy().clone()).run().await?)
        };
        // Even a rejection is a failure here: the output is damaged.
        let damaged = |error: Error| {
            error.context("cannot read the output back").with_kind(ErrorKind::Output)
        };
        reading_back.await.map_err(damaged)?;

        let matching = Matching::new(input.resend == Resend::SafeWithId, input.shard().is_whole())
            .writing_to(input.differences.clone());
        tokio::task::spawn_blocking(move || lock(&spool).compare(matching))
            .await?
            .map_err(spool_error)
    }
}

impl fmt::Debug for ReadBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBack").finish_non_exhaustive()
    }
}

struct Spool {
    by_key: Buckets,
    by_content: Buckets,
}

impl Spool {
    fn new() -> io::Result<Self> {
        Ok(Self { by_key: Buckets::new()?, by_content: Buckets::new()? })
    }

    fn add(&mut self, digest: &Digest) -> io::Result<()> {
        match digest.key {
            Some(key) => self.by_key.add(key, digest),
            None => self.by_content.add(digest.content.unwrap_or(0), digest),
        }
    }

    fn compare(&mut self, mut matching: Matching) -> io::Result<Verification> {
        for bucket in 0..buckets::COUNT {
            for left in matching.by_key(self.by_key.take(bucket)?) {
                self.by_content.add(left.content.unwrap_or(0), &left)?;
            }
        }
        for bucket in 0..buckets::COUNT {
            matching.by_content(self.by_content.take(bucket)?);
        }
        Ok(matching.verdict())
    }
}

fn spool_error(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot compare in {} (TMPDIR names another folder)", folder.display());
    Error::new(ErrorKind::Other, message).with_source(cause)
}

/// A sink that spools its records' digests. It takes them in order, which decides the last of an id.
struct Digester {
    side: Side,
    expectation: Option<Expectation>,
    spool: Arc<Mutex<Spool>>,
}

#[async_trait]
impl Sink for Digester {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("the comparison")
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let digest = match self.expectation.as_ref().map(|stored| stored(record.clone())) {
            Some(Ok(stored)) => Digest::of(&stored, self.side),
            Some(Err(error)) => return Some(Outcome::rejected(error.to_string())),
            None => Digest::of(record, self.side),
        };
        record.attach(digest);
        None
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let (batch, spool) = (records.to_vec(), Arc::clone(&self.spool));
        let add = move || {
            let mut spool = lock(&spool);
            batch.iter().filter_map(Record::attachment).try_for_each(|digest| spool.add(digest))
        };
        tokio::task::spawn_blocking(add).await?.map_err(spool_error)?;
        Ok(vec![Outcome::Skipped; records.len()])
    }
}
