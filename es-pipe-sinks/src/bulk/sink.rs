//! One attempt at storing records.

use es_pipe_client::Request;
use es_pipe_core::{
    Action, Error, ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
    async_trait,
};

use super::item::{self, Item, Rules, Verdict};
use super::{BulkSink, operation, reply};

#[async_trait]
impl Sink for BulkSink {
    fn info(&self) -> SinkInfo {
        let name = format!("{}/{}", self.client, self.index);
        // Stored in checkpoints as a hash, so the form must not change.
        let (action, pipeline) = (serde_json::json!(self.action), serde_json::json!(self.pipeline));
        let identity = format!("bulk {name} {action} {pipeline}");
        let replaces = operation::replaces(self.action) && !self.is_data_stream();
        SinkInfo::new(name)
            .with_identity(identity)
            .with_order(if replaces { Order::PerKey } else { Order::PerKeyDistinct })
            .with_resend(Resend::SafeWithId)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.streams.ask(&self.client, &self.index.wildcard(), context.retry_policy()).await?;
        if self.is_data_stream() && !matches!(self.action, Action::Index | Action::Create) {
            let (index, verb) = (&self.index, operation::verb(self.action));
            return Err(Error::usage(format!(
                "{index} is a data stream, which only takes new documents; to {verb} one, \
                 write to its backing index"
            )));
        }
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let action = record.action().unwrap_or(self.action);
        operation::prepare(record, action, &self.index).err().map(Outcome::Rejected)
    }

    /// One request, unless records with actions of their own must wait for each other.
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let actions = self.actions(records)?;
        let mut outcomes = Vec::with_capacity(records.len());
        while outcomes.len() < records.len() {
            let start = outcomes.len();
            let end = start + operation::safe_together(&records[start..], &actions[start..]);
            let wait = match self.send(&records[start..end], &actions[start..end]).await {
                Ok(part) => {
                    outcomes.extend(part);
                    outcomes[start..]
                        .iter()
                        .find(|outcome| matches!(outcome, Outcome::Retry(_)))
                        .cloned()
                }
                // These kinds promise that nothing was stored, which is no longer so.
                Err(error) if start > 0 && stored_nothing(error.kind()) => {
                    Some(Outcome::Retry(error.to_string()))
                }
                Err(error) => return Err(error),
            };
            if let Some(retry) = wait {
                outcomes.resize(records.len(), retry);
            }
        }
        Ok(outcomes)
    }
}

fn stored_nothing(kind: ErrorKind) -> bool {
    use ErrorKind::{BadRecord, Throttled, TooLarge, Unavailable};
    matches!(kind, Throttled | Unavailable | TooLarge | BadRecord)
}

impl BulkSink {
    fn is_data_stream(&self) -> bool {
        self.index.fixed().is_some_and(|name| self.streams.names().contains(name))
    }

    fn actions(&self, records: &[Record]) -> Result<Vec<Action>> {
        let streams = self.streams.names();
        let action = |record: &Record| match record.action().unwrap_or(self.action) {
            Action::Index if !streams.is_empty() => {
                let is_stream = streams.contains(&*operation::destination(record, &self.index)?);
                Ok(if is_stream { Action::Create } else { Action::Index })
            }
            action => Ok(action),
        };
        records.iter().map(action).collect()
    }

    async fn send(&self, records: &[Record], actions: &[Action]) -> Result<Vec<Outcome>> {
        let sent = records.len();
        let body = self.encoder.encode(records, actions, &self.index, self.gzip).await?;
        let reply = self.request().body("application/x-ndjson", body).send().await?;
        let reply = self.refusals.judge(reply, sent)?;
        let items = tokio::task::spawn_blocking(move || reply::items(&reply, sent)).await??;
        if item::spoiled_by_one(&items) {
            return Err(Error::new(ErrorKind::BadRecord, items[0].reason()));
        }
        let answered = items.iter().zip(records).zip(actions);
        answered.map(|((item, record), &action)| self.outcome(item, record, action)).collect()
    }

    fn request(&self) -> Request {
        let path = self.index.fixed().into_iter().chain(["_bulk"]);
        let mut request = self.client.post(path).query("filter_path", reply::FILTER);
        if let Some(pipeline) = &self.pipeline {
            request = request.query("pipeline", pipeline);
        }
        if self.gzip { request.header("content-encoding", "gzip") } else { request }
    }

    fn outcome(&self, item: &Item, record: &Record, action: Action) -> Result<Outcome> {
        let rules =
            Rules { on_conflict: self.on_conflict, one_index: self.index.fixed().is_some() };
        let index = || operation::destination(record, &self.index);
        match item.verdict(record, action, rules) {
            Verdict::Record(outcome) => Ok(outcome),
            Verdict::NeedsCreate => {
                self.streams.names().insert(index()?.into_owned());
                Ok(Outcome::Retry(item.reason()))
            }
            Verdict::Outage(kind, advice) => {
                let (cluster, reason) = (&self.client, self.client.quote(&item.reason()));
                let message = format!("cannot write to {cluster}/{}: {reason}; {advice}", index()?);
                Err(Error::new(kind, message))
            }
        }
    }
}
