//! Adds documents to those backing indices of a data stream that are not its write index.
//!
//! Such an index takes a new document only as an upsert, which may respell it. So each is read back,
//! and overwritten if its text is not the record's.

use std::collections::BTreeMap;

use es_pipe_client::Client;
use es_pipe_core::{Action, Error, ErrorKind, Outcome, Record, Result};

use super::lookup::{self, Held};
use super::{BulkSink, IfUnchanged, OnConflict, operation};

/// It is public for copies and mirrors, and no part of the API.
#[doc(hidden)]
#[derive(Debug)]
pub struct BackingWriter(BulkSink);

impl BackingWriter {
    pub fn new(client: Client, gzip: bool) -> Result<Self> {
        let sink = BulkSink::new(client, "{_index}")?.with_on_conflict(OnConflict::Skip);
        Ok(Self(sink.with_gzip(gzip).with_pipeline("_none")))
    }

    /// The index for a whole document with an id, if `copies` gives one for the index that it is from.
    pub fn place_of<'a>(record: &Record, copies: &'a BTreeMap<String, String>) -> Option<&'a str> {
        let copy = copies.get(record.concrete_index()?)?;
        (record.id().is_some() && record.action().is_none()).then_some(copy)
    }

    /// One attempt to store each record in the index beside it. It gives their outcomes, and the
    /// number of operations that were applied.
    pub async fn write(&self, records: &[(&str, &Record)]) -> Result<(Vec<Outcome>, u64)> {
        let mut upserts = Vec::new();
        for &(index, record) in records {
            // Unlike `doc_as_upsert`, this form skips the default pipeline when it is asked to.
            let body =
                [br#"{"doc":{},"detect_noop":false,"upsert":"#, record.json(), b"}"].concat();
            upserts.push(self.addressed(body, index, record)?);
        }
        let mut outcomes = self.send(&upserts, Action::RawUpdate).await?;
        let mut applied = outcomes.iter().filter(|outcome| is_stored(outcome)).count() as u64;

        // Of records with one id, the last counts.
        let mut by_index = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (at, &(index, record)) in records.iter().enumerate() {
            if is_stored(&outcomes[at]) {
                by_index.entry(index).or_default().insert((record.id(), record.routing()), at);
            }
        }
        for (index, places) in by_index {
            let places = Vec::from_iter(places.into_values());
            let stored = Vec::from_iter(places.iter().map(|&at| records[at].1));
            let overwritten = match self.overwrite_respelled(index, &stored).await {
                // These kinds promise that nothing was stored, which is no longer so.
                Err(error) if error.kind().stored_nothing() => {
                    vec![Some(Outcome::Retry(error.to_string())); places.len()]
                }
                overwritten => overwritten?,
            };
            for (at, outcome) in places.into_iter().zip(overwritten) {
                match outcome {
                    Some(outcome) if is_stored(&outcome) => applied += 1,
                    Some(outcome) => outcomes[at] = outcome,
                    None => {}
                }
            }
        }
        Ok((outcomes, applied))
    }

    /// Gives an outcome for each record that `index` does not hold as it is.
    async fn overwrite_respelled(
        &self,
        index: &str,
        records: &[&Record],
    ) -> Result<Vec<Option<Outcome>>> {
        let mut outcomes = vec![None; records.len()];
        let mut places = Vec::new();
        let mut overwrites = Vec::new();
        for (at, held) in
            lookup::held(&self.0.client, index, records).await?.into_iter().enumerate()
        {
            match held {
                Held::Document { has_same_text: true, .. } => {}
                Held::Document {
                    seq_no: Some(seq_no @ 0..),
                    primary_term: Some(primary_term),
                    ..
                } => {
                    let mut overwrite =
                        self.addressed(records[at].json().into(), index, records[at])?;
                    overwrite.attach(IfUnchanged { seq_no: seq_no.unsigned_abs(), primary_term });
                    overwrites.push(overwrite);
                    places.push(at);
                }
                Held::Nothing => outcomes[at] = Some(Outcome::retry("it was deleted meanwhile")),
                _ => {
                    let message =
                        format!("cannot read back from {index}; check the user's privileges");
                    return Err(Error::new(ErrorKind::Output, message));
                }
            }
        }
        for (at, outcome) in places.into_iter().zip(self.send(&overwrites, Action::Index).await?) {
            outcomes[at] = Some(outcome);
        }
        Ok(outcomes)
    }

    /// `body`, for the document of `record` in `index`.
    fn addressed(&self, body: Vec<u8>, index: &str, record: &Record) -> Result<Record> {
        let mut addressed = Record::from_document(body)?;
        addressed.set_id(record.id().map(Into::into));
        addressed.set_routing(record.routing().map(Into::into));
        addressed.set_index(Some(index.into()));
        operation::prepare(&mut addressed, Action::RawUpdate, &self.0.index)
            .map_err(|why| Error::new(ErrorKind::BadRecord, why))?;
        Ok(addressed)
    }

    async fn send(&self, records: &[Record], action: Action) -> Result<Vec<Outcome>> {
        let outcomes = self.0.write_in_order(records, &vec![action; records.len()]).await?;
        let judge = |outcome| match outcome {
            Outcome::Skipped => Outcome::retry("something else changed it meanwhile"),
            outcome => outcome,
        };
        Ok(outcomes.into_iter().map(judge).collect())
    }
}

fn is_stored(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Stored | Outcome::Overwritten)
}
