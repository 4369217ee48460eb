//! One `_bulk` request, and the outcomes that its reply gives.

use std::sync::Arc;

use es_pipe_client::Request;
use es_pipe_core::{Action, Error, ErrorKind, Outcome, Record, Result};

use super::encode::Destinations;
use super::item::{self, Item, Rules, Verdict};
use super::replay::EarlierCopy;
use super::{BulkSink, operation, reply};

impl BulkSink {
    /// Sends the records, but for replays that are found to be there.
    pub(super) async fn send(
        &self,
        records: &[Record],
        actions: &[Action],
    ) -> Result<Vec<Outcome>> {
        if !records.iter().any(Record::is_replayed) {
            return self.exchange(records, actions, None).await;
        }
        let copies = self.earlier_copies(records, actions).await?;
        let missing =
            (0..records.len()).filter(|&at| !matches!(copies[at], EarlierCopy::Present(_)));
        let (records, actions, ruled_out): (Vec<_>, Vec<_>, Vec<_>) = missing
            .map(|at| (records[at].clone(), actions[at], copies[at] == EarlierCopy::Absent))
            .collect();
        let mut sent = match records.is_empty() {
            true => Vec::new().into_iter(),
            false => self.exchange(&records, &actions, Some(&ruled_out)).await?.into_iter(),
        };
        let outcome = |copy| match copy {
            EarlierCopy::Present(outcome) => Some(outcome),
            _ => sent.next(),
        };
        Ok(copies.into_iter().map_while(outcome).collect())
    }

    /// One request. Where it holds replays, `ruled_out` says which records have no earlier copy.
    async fn exchange(
        &self,
        records: &[Record],
        actions: &[Action],
        ruled_out: Option<&[bool]>,
    ) -> Result<Vec<Outcome>> {
        let sent = records.len();
        let destinations = Destinations {
            index: Arc::clone(&self.index),
            without_pipeline: Arc::clone(&crate::lock(&self.without_pipeline)),
        };
        let body = self.encoder.encode(records, actions, destinations, self.gzip).await?;
        let request = self.request(ruled_out.is_some()).body("application/x-ndjson", body);
        let reply = request.send().await?;
        if reply.status() == 403 && self.try_create_instead(records, actions)? {
            return Ok(vec![Outcome::retry(reply.to_error().to_string()); sent]);
        }
        let reply = self.refusals.judge(reply, sent)?;
        let items =
            es_pipe_core::plumbing::spawn_blocking(move || reply::items(&reply, sent)).await??;
        if item::spoiled_by_one(&items) {
            return Err(Error::new(ErrorKind::BadRecord, items[0].reason()));
        }

        let mut outcomes = Vec::with_capacity(sent);
        let mut taken_ids = Vec::new();
        for (at, (item, record)) in items.iter().zip(records).enumerate() {
            let may_have_copy = record.is_replayed() && ruled_out.is_some_and(|it| !it[at]);
            outcomes.push(match self.outcome(item, record, actions[at])? {
                Some(Outcome::Stored) if may_have_copy && self.may_have_rolled(item, record)? => {
                    Outcome::MaybeDuplicated
                }
                Some(outcome) => outcome,
                None => {
                    taken_ids.push(at);
                    Outcome::Retry(item.reason())
                }
            });
        }
        self.judge_taken_ids(taken_ids, records, &items, &mut outcomes).await?;
        Ok(outcomes)
    }

    /// Whether the record is new in an index that its destination only points to.
    fn may_have_rolled(&self, item: &Item, record: &Record) -> Result<bool> {
        let destination = operation::destination(record, &self.index)?;
        Ok(item.is_created() && item.index() != Some(&destination))
    }

    fn request(&self, names_indices: bool) -> Request {
        let path = self.index.fixed().into_iter().chain(["_bulk"]);
        let filter = [reply::FILTER, if names_indices { ",items.*._index" } else { "" }].concat();
        let mut request = self.client.post(path).query("filter_path", filter);
        if let Some(pipeline) = &self.pipeline {
            request = request.query("pipeline", pipeline);
        } else if self
            .index
            .fixed()
            .is_some_and(|index| crate::lock(&self.without_pipeline).contains(index))
        {
            request = request.query("pipeline", "_none");
        }
        if self.gzip { request.header("content-encoding", "gzip") } else { request }
    }

    /// After a 403. `false` if no record asked for more than the right to create.
    fn try_create_instead(&self, records: &[Record], actions: &[Action]) -> Result<bool> {
        let mut any = false;
        for (record, &action) in records.iter().zip(actions) {
            if !operation::needs_right_to_replace(record, action) {
                continue;
            }
            any = true;
            let index = operation::destination(record, &self.index)?;
            // A derived id never has another document to replace.
            if self.create_only.names().insert(index.to_string()) && !record.has_derived_id() {
                self.context.note(format!(
                    "the login may not replace documents in {index}, so each was sent as `create`, \
                     to which a taken id is a conflict"
                ));
            }
        }
        Ok(any)
    }

    /// `None` if only the stored document can tell.
    fn outcome(&self, item: &Item, record: &Record, action: Action) -> Result<Option<Outcome>> {
        let rules =
            Rules { on_conflict: self.on_conflict, one_index: self.index.fixed().is_some() };
        let index = || operation::destination(record, &self.index);
        match item.verdict(record, action, rules) {
            Verdict::Record(outcome) => return Ok(Some(outcome)),
            Verdict::MayBeOwnCopy => return Ok(None),
            Verdict::NeedsCreate => drop(self.create_only.names().insert(index()?.into_owned())),
            Verdict::MayNotReplace => {
                self.try_create_instead(std::slice::from_ref(record), &[action])?;
            }
            Verdict::Outage(kind, advice) => {
                let cluster = &self.client;
                let reason = self.client.quote(&item.reason());
                let message = format!("cannot write to {cluster}/{}: {reason}; {advice}", index()?);
                return Err(Error::new(kind, message));
            }
        }
        Ok(Some(Outcome::Retry(item.reason())))
    }
}
