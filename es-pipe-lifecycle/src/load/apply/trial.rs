//! The index beside the real one, on which definitions and data are tried before any removal.

use es_pipe_client::Reply;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Remedy, Result};
use serde_json::{Value, json};

use super::applier::Applier;
use super::index;
use crate::definitions::makes_streams_only;
use crate::load::observe;
use crate::load::step::{Destination, Trial};

/// What a run's trial has put on the cluster.
#[derive(Default)]
pub(super) struct Traces {
    pub(super) index: Option<String>,
    pub(super) pipelines: Vec<String>,
    /// The old documents may be gone, and the new ones are whole only in the trial index.
    pub(super) is_only_copy: bool,
}

/// The names that a trial index may get, in the order in which they are tried.
pub(super) fn names(index: &str) -> [String; 3] {
    [
        // The dot keeps it clear of templates for `INDEX-*`.
        format!("{index}.es_pipe_trial"),
        // A loader's usual grant is on `INDEX` and `INDEX-*`.
        format!("{index}-es_pipe_trial"),
        // A data stream's template may match both of those.
        format!("es_pipe_trial-{index}"),
    ]
}

/// Creates `name`, in place of what an interrupted trial left.
async fn create_anew(cluster: &Cluster, name: &str, body: &Value) -> Result<Reply> {
    let request = cluster.put([name]).json(body);
    let reply = cluster.send(request.clone()).await?;
    if !reply.is_error(ALREADY_EXISTS) {
        return Ok(reply);
    }
    index::delete(cluster, name).await?;
    cluster.send(request).await
}

/// Creates a trial index under a name that the login may use, and gives that with the reply.
async fn create(cluster: &Cluster, index: &str, body: &Value) -> Result<(String, Reply)> {
    let [dotted, dashed, _] = names(index);
    let reply = create_anew(cluster, &dotted, body).await?;
    if reply.status() != 403 {
        return Ok((dotted, reply));
    }
    let reply = create_anew(cluster, &dashed, body).await?;
    Ok((dashed, reply))
}

/// Has the server create an index from `body`, and deletes it again.
pub(super) async fn check_index(cluster: &Cluster, index: &str, body: &Value) -> Result<()> {
    let (trial, reply) = create(cluster, index, body).await?;
    if reply.is_success() {
        index::delete(cluster, &trial).await?;
    }
    index::started(reply)
}

impl Applier {
    /// Loads and counts the data in a trial index, which stays until the real one has it too.
    pub(super) async fn try_data(&mut self, trial: &Trial) -> Result<()> {
        if self.size.old == Some(0) {
            return Ok(());
        }
        let readied = self.ready_trial(trial).await;
        let index = readied.map_err(|error| error.with_remedy(Remedy::Set("in_place")))?;
        let to = Destination { index, ..trial.to.clone() };
        let report = self.data.try_out(&self.cluster, &self.options, &to).await?;
        self.delete_trial_pipelines().await?;
        self.cluster.refresh(&to.index).await?;
        // Ids that repeat, and pipelines that drop documents, show only now.
        let documents = self.cluster.count(&to.index).await?;
        let shrinks = self.size.check(documents, report.rejected())?;
        self.warn_of(shrinks);
        self.trial.is_only_copy = true;
        Ok(())
    }

    async fn ready_trial(&mut self, trial: &Trial) -> Result<String> {
        let cluster = &self.cluster;
        let real = &self.options.index;
        let mut body = trial.body.clone();
        let (mut name, mut reply) = create(cluster, real, &body).await?;
        if reply.error().is_some_and(|error| error.reason().contains("[index.hidden]"))
            && let Some(settings) = body["settings"].as_object_mut()
        {
            // Elasticsearch has hidden indices from 7.7.
            settings.remove("hidden");
            (name, reply) = create(cluster, real, &body).await?;
        }
        if makes_streams_only(&reply) {
            [_, _, name] = names(real);
            reply = create_anew(cluster, &name, &body).await?;
        }
        self.trial.index = reply.is_success().then(|| name.clone());
        index::started(reply)?;

        // A template may have put it behind an alias that has readers.
        let created = observe::named(cluster, &name).await?;
        for alias in created.indices.iter().flat_map(|index| index.other_aliases.keys()) {
            let action = json!({ "remove": { "index": name, "alias": alias } });
            cluster
                .change(cluster.post(["_aliases"]).json(&json!({ "actions": [action] })))
                .await?;
        }
        for (pipeline, body) in &trial.pipelines {
            self.trial.pipelines.push(pipeline.clone());
            cluster.change(cluster.put(["_ingest", "pipeline", pipeline]).json(body)).await?;
        }
        Ok(name)
    }

    pub(super) async fn delete_trial_pipelines(&mut self) -> Result<()> {
        let cluster = &self.cluster;
        while let Some(name) = self.trial.pipelines.last() {
            cluster.change_if_found(cluster.delete(["_ingest", "pipeline", name])).await?;
            self.trial.pipelines.pop();
        }
        Ok(())
    }
}
