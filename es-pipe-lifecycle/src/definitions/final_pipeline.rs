//! Keeps a target's final pipeline off documents that have been through it already.
//!
//! No request can skip a final pipeline, so the setting is `_none` while a run lasts. That value is
//! also how the next run knows that a killed one has left the setting for it to put back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::json;

use super::index::{FINAL_PIPELINE, NONE};
use super::target::settings_behind;
use crate::lock;

/// The final pipelines that one run has turned off, by the name of the target.
#[derive(Debug, Default)]
pub struct PausedPipelines(Mutex<BTreeMap<String, Paused>>);

#[derive(Debug)]
struct Paused {
    pipeline: String,
    /// The target itself, or its backing indices.
    indices: BTreeSet<String>,
}

impl PausedPipelines {
    /// Turns `pipeline` off in each index of the target that has it. It says whether one of those is
    /// new since the last call, as after a rollover, and so may have run the pipeline.
    pub(crate) async fn pause(&self, to: &Cluster, target: &str, pipeline: &str) -> Result<bool> {
        let was_paused = lock(&self.0).contains_key(target);
        let mut has_run = false;
        for (index, settings) in settings_behind(to, target).await?.into_iter().flatten() {
            let own = settings.text(FINAL_PIPELINE);
            if own != Some(pipeline) && own != Some(NONE) {
                continue;
            }
            // Noted first, since a request that fails may still have arrived.
            let new = || Paused { pipeline: pipeline.into(), indices: BTreeSet::new() };
            lock(&self.0).entry(target.into()).or_insert_with(new).indices.insert(index.clone());
            if own == Some(pipeline) {
                set(to, &index, NONE).await?;
                tracing::info!("{index} runs its final pipeline again once this run ends");
                has_run = was_paused;
            }
        }
        Ok(has_run)
    }

    /// Turns the pipeline of one target on again, if it is off.
    pub(crate) async fn resume_in(&self, to: &Cluster, target: &str) -> Result<()> {
        let Some(paused) = lock(&self.0).remove(target) else { return Ok(()) };
        paused.resume(&to.unstoppable(), target).await
    }

    /// Turns them all on again. It fails if a target has rolled over to an index that had it on.
    pub(crate) async fn resume(&self, to: &Cluster) -> Result<()> {
        let mut result = Ok(());
        let targets = std::mem::take(&mut *lock(&self.0));
        for (target, paused) in targets {
            result = result.and(paused.resume(to, &target).await);
        }
        result
    }
}

impl Paused {
    async fn resume(&self, to: &Cluster, target: &str) -> Result<()> {
        for index in &self.indices {
            set(to, index, &self.pipeline).await?;
        }
        let now = settings_behind(to, target).await?.unwrap_or_default();
        let mut new = now.iter().filter(|(index, _)| !self.indices.contains(*index));
        let Some((index, _)) =
            new.find(|(_, settings)| settings.text(FINAL_PIPELINE) == Some(&self.pipeline))
        else {
            return Ok(());
        };
        let message = format!(
            "{target} rolled over during the run, so the documents in {index} may have been through \
             the final pipeline {} twice; delete those, and run the job again from its start",
            self.pipeline
        );
        Err(Error::new(ErrorKind::Output, message))
    }
}

async fn set(to: &Cluster, index: &str, pipeline: &str) -> Result<()> {
    let request = to.put([index, "_settings"]).json(&json!({ FINAL_PIPELINE: pipeline }));
    let set = to.change_if_found(request).await;
    set.map_err(|error| {
        error.context(format!("cannot set {FINAL_PIPELINE} of {index} to {pipeline}"))
    })
}
