//! Compares both sides of a copy, a page at a time.

use std::collections::BTreeSet;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::{ShardCounts, expression};
use es_pipe_client::{Client, Reply};
use es_pipe_core::{Error, ErrorKind, Pipeline, Record, Result, RetryPolicy};
use es_pipe_sources::IndexSource;
use serde::Deserialize;
use serde_json::json;

use super::IndexCopy;
use super::comparison::{Comparison, Ids};
use super::lookup::{Found, LookIn, Lookup};

impl IndexCopy {
    /// Makes sure that the output's login may do what [`verify`](Self::verify) will ask of it, so
    /// that a long copy need not come first.
    ///
    /// # Errors
    /// Of kind [`Denied`](ErrorKind::Denied), naming the right that it lacks.
    pub async fn check_can_verify(&self) -> Result<()> {
        for names in expression::lists(&self.targets()) {
            Self::check_can_read_back(&self.to.client, &names, &self.to.retry).await?;
        }
        Ok(())
    }

    /// The same for any output `indices`, which need not exist yet.
    ///
    /// # Errors
    /// As for [`check_can_verify`](Self::check_can_verify).
    pub async fn check_can_read_back(
        client: &Client,
        indices: &str,
        retry: &RetryPolicy,
    ) -> Result<()> {
        let to = Cluster::new(client.clone(), retry.clone());
        let nothing = json!({"size": 0, "query": {"match_none": {}}});
        let search = to.send(to.post([indices, "_search"]).json(&nothing)).await?;
        require(&search, "read the output (`read`)")?;
        let refresh = to.send(to.post([indices, "_refresh"])).await?;
        require(&refresh, "refresh the output (`maintenance`, or indices:admin/refresh*)")
    }

    /// Reads the source again and looks each document up in the target, by id and content.
    ///
    /// `configure` adds the copy's transforms and shard to that run.
    ///
    /// # Errors
    /// If either side cannot be read. Differences are not an error. If there are none, but some
    /// documents are rejected and so cannot be compared, it is of kind
    /// [`Rejected`](ErrorKind::Rejected).
    pub async fn verify(&self, configure: impl FnOnce(Pipeline) -> Pipeline) -> Result<Comparison> {
        self.check_can_verify().await?;
        let targets = expression::lists(&self.targets());
        let mut written = BTreeSet::new();
        for names in &targets {
            self.refresh(names).await?;
            written.extend(self.to.open_indices(names).await?);
        }

        // A pattern may match the targets too by now.
        written.retain(|index| !self.sources.contains(index));
        let is_a_source =
            move |record: &Record| record.index().is_none_or(|i| !written.contains(i));
        let lookup = Lookup::new(&self.to, LookIn::ItsTarget(self.target.clone()));
        let pipeline = Pipeline::new(self.source.clone(), lookup.clone()).filter(is_a_source);
        let Found { mut comparison, rejected, is_whole } =
            lookup.run(configure(pipeline.retry(self.to.retry.clone()))).await?;
        if is_whole && !self.source.is_filtered() {
            comparison.extra =
                self.extra(&targets, comparison.compared - comparison.missing()).await?;
        }
        if rejected > 0 && comparison.is_same() {
            let message = format!("{comparison}, but {rejected} more are rejected by the copy");
            return Err(Error::new(ErrorKind::Rejected, message));
        }
        Ok(comparison)
    }

    async fn refresh(&self, names: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Refreshed {
            _shards: ShardCounts,
        }
        let request = self.to.post([names, "_refresh"]).query("ignore_unavailable", true);
        let reply = self.to.send(request).await?;
        // A read-only index refuses, and has nothing new to show.
        if is_blocked(&reply) || reply.success()?.json::<Refreshed>()?._shards.failed == 0 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Output, format!("not all shards of {names} were refreshed")))
    }

    /// The targets' documents beyond the `found` ones.
    async fn extra(&self, targets: &[String], found: u64) -> Result<Ids> {
        #[derive(Deserialize)]
        struct Counted {
            count: u64,
            _shards: ShardCounts,
        }
        let mut held = 0;
        for names in targets {
            let request = self.to.get([names, "_count"]).query("ignore_unavailable", true);
            let counted: Counted = self.to.send(request).await?.success()?.json()?;
            if !counted._shards.all_answered() {
                let message = format!("not all shards of {names} were counted");
                return Err(Error::new(ErrorKind::Output, message));
            }
            held += counted.count;
        }
        let count = held.saturating_sub(found);

        let sources = match &expression::lists(&self.sources)[..] {
            [names] => names.clone(),
            _ => self.source.indices().into(),
        };
        let (mut unknown, mut to_list) = (Ids::default(), BTreeSet::new());
        for names in targets.iter().filter(|_| count > 0) {
            to_list.extend(self.to.open_indices(names).await?);
        }
        for names in expression::lists(&to_list) {
            let target = IndexSource::builder(self.to.client.clone(), names);
            let back = Lookup::new(&self.from, LookIn::AnyOf(sources.clone()));
            let pipeline = Pipeline::new(target.build()?, back.clone());
            unknown.append(
                back.run(pipeline.retry(self.from.retry.clone())).await?.comparison.missing,
            );
        }
        // If a transform changed the ids, every document is unknown to the source.
        Ok(if unknown.count == count { unknown } else { Ids { count, first: Vec::new() } })
    }
}

fn is_blocked(reply: &Reply) -> bool {
    reply.is_error("cluster_block_exception")
}

fn require(reply: &Reply, right: &str) -> Result<()> {
    match reply.status() == 403 && !is_blocked(reply) {
        true => Err(reply.to_error().context(format!("verifying needs the right to {right}"))),
        false => Ok(()),
    }
}
