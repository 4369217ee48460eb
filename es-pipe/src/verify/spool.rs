//! The digests of both sides, which wait in temporary files until they are matched.

use std::io;
use std::sync::{Arc, Mutex};

use es_pipe_core::{
    Error, ErrorKind, Outcome, Pipeline, Record, Resend, Result, Sink, SinkInfo, async_trait,
};
use es_pipe_lifecycle::compare::{Differences, Digest, Matching, Side};

use super::buckets::{self, Buckets};
use crate::input::Input;
use crate::lock;
use crate::reading::SecondReading;

pub(crate) struct Spool<'a> {
    input: &'a SecondReading,
    files: Arc<Mutex<Files>>,
}

impl<'a> Spool<'a> {
    pub(crate) fn new(input: &'a SecondReading) -> Result<Self> {
        let by_key = Buckets::new().map_err(spool_error)?;
        let by_content = Buckets::new().map_err(spool_error)?;
        Ok(Self { input, files: Arc::new(Mutex::new(Files { by_key, by_content })) })
    }

    /// Adds the job's input. `expected` gives each record as the output should hold it, and its
    /// target if the output is made of indices. An error rejects the record.
    pub(crate) async fn add_input(
        &self,
        expected: impl Fn(Record) -> Result<(Record, Option<String>)> + Send + Sync + 'static,
    ) -> Result<()> {
        let with_fields = self.input.differences.is_some();
        let digester = self.digester(move |record| {
            let (record, target) = expected(record.clone())?;
            Ok(Digest::of(&record, Side::Input, target.as_deref(), with_fields))
        });
        self.input.read_into(digester).await
    }

    /// Adds the whole output, or the one index of it that is called `target`.
    pub(crate) async fn add_output(
        &self,
        output: &dyn Input,
        target: Option<String>,
    ) -> Result<()> {
        let with_fields = self.input.differences.is_some();
        let digester = self.digester(move |record| {
            Ok(Digest::of(record, Side::Output, target.as_deref(), with_fields))
        });
        let reading_back = async {
            let pipeline = Pipeline::new(output.source().await?, digester);
            pipeline.retry(self.input.retry_policy().clone()).run().await?;
            Ok(())
        };
        // Even a rejection is a failure here: the output is damaged.
        reading_back.await.map_err(|error: Error| {
            error.context("cannot read the output back").with_kind(ErrorKind::Output)
        })
    }

    /// Finds every difference.
    pub(crate) async fn compare(self) -> Result<Differences> {
        let found = Differences::new(self.input.differences.clone());
        self.run_matching(found, true).await
    }

    /// Adds to `found` the records that only the output has.
    pub(crate) async fn add_extras_to(self, found: Differences) -> Result<Differences> {
        self.run_matching(found, false).await
    }

    async fn run_matching(self, found: Differences, counts_inputs: bool) -> Result<Differences> {
        let matching = Matching {
            overwrites: self.input.resend == Resend::SafeWithId,
            counts_inputs,
            counts_extras: self.input.shard().is_whole(),
            found,
        };
        let files = self.files;
        let compare = move || lock(&files).compare(matching);
        es_pipe_core::plumbing::spawn_blocking(compare).await?.map_err(spool_error)
    }

    fn digester<F: Fn(&Record) -> Result<Digest>>(&self, digest: F) -> Digester<F> {
        Digester { digest, files: Arc::clone(&self.files) }
    }
}

struct Files {
    by_key: Buckets,
    by_content: Buckets,
}

impl Files {
    fn add(&mut self, digest: &Digest) -> io::Result<()> {
        match digest.key {
            Some(key) => self.by_key.add(key, digest),
            None => self.by_content.add(digest.content.unwrap_or(0), digest),
        }
    }

    fn compare(&mut self, mut matching: Matching) -> io::Result<Differences> {
        for bucket in 0..buckets::COUNT {
            for left in matching.by_key(self.by_key.take(bucket)?) {
                self.by_content.add(left.content.unwrap_or(0), &left)?;
            }
        }
        for bucket in 0..buckets::COUNT {
            matching.by_content(self.by_content.take(bucket)?);
        }
        Ok(matching.found)
    }
}

fn spool_error(cause: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot compare in {} (TMPDIR names another folder)", folder.display());
    Error::new(ErrorKind::Other, message).with_source(cause)
}

/// A sink that spools its records' digests. It takes them in order, which decides the last of an id.
struct Digester<F> {
    digest: F,
    files: Arc<Mutex<Files>>,
}

#[async_trait]
impl<F: Fn(&Record) -> Result<Digest> + Send + Sync> Sink for Digester<F> {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("the comparison").with_deletes(true)
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        match (self.digest)(record) {
            Ok(digest) => record.attach(digest),
            Err(error) => return Some(Outcome::rejected(error.to_string())),
        }
        None
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let batch = records.to_vec();
        let files = Arc::clone(&self.files);
        let add = move || {
            let mut files = lock(&files);
            batch.iter().filter_map(Record::attachment).try_for_each(|digest| files.add(digest))
        };
        es_pipe_core::plumbing::spawn_blocking(add).await?.map_err(spool_error)?;
        Ok(vec![Outcome::Skipped; records.len()])
    }
}
