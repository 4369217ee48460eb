//! Keeps a target's final pipeline off documents that have been through it already.
//!
//! No request can skip one, so the setting is `_none` while the copy lasts. That value is also how
//! the next run knows that a killed one has left the setting for it to restore.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Result, Shard};
use serde::Deserialize;
use serde_json::json;

use super::IndexCopy;

const SETTING: &str = "index.final_pipeline";
const NONE: &str = "_none";

/// The final pipelines to restore, by index.
#[derive(Debug)]
pub(crate) struct PausedPipelines {
    api: Cluster,
    pipelines: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Settings {
    settings: BTreeMap<String, String>,
}

impl IndexCopy {
    /// Creates the targets, and pauses each final pipeline that a target shares with its source.
    pub(crate) async fn prepare_targets(&self, shard: Shard) -> Result<PausedPipelines> {
        let targets = self.definitions().await?;
        let wanted = targets.iter().filter_map(|(target, (_, definition))| {
            let pipeline = definition.setting(SETTING).filter(|&pipeline| pipeline != NONE)?;
            Some((target.clone(), pipeline.to_owned()))
        });
        let wanted: Vec<_> = wanted.collect();
        self.create_all(targets).await?;

        let mut paused = PausedPipelines { api: self.to.clone(), pipelines: BTreeMap::new() };
        for (target, pipeline) in wanted {
            let request = self.to.get([&target, "_settings", SETTING]).query("flat_settings", true);
            let found: BTreeMap<String, Settings> =
                self.to.send(request).await?.success()?.json()?;
            for (index, Settings { settings }) in found {
                match settings.get(SETTING) {
                    Some(own) if *own == pipeline => set(&self.to, &index, NONE).await?,
                    Some(own) if own == NONE => {}
                    _ => continue,
                }
                if shard.is_whole() {
                    tracing::info!("{index} runs its final pipeline again once the copy finishes");
                    paused.pipelines.insert(index, pipeline.clone());
                } else {
                    // No shard can tell that it is the last one writing.
                    tracing::warn!(
                        "{index} has its final pipeline off; once every shard has finished, set \
                         {SETTING} to {pipeline:?}"
                    );
                }
            }
        }
        Ok(paused)
    }
}

impl PausedPipelines {
    pub(crate) async fn restore(&self) -> Result<()> {
        for (index, pipeline) in &self.pipelines {
            set(&self.api, index, pipeline).await?;
            let request = self.api.get(["_ingest", "pipeline", pipeline]);
            if self.api.send(request).await?.status() == 404 {
                tracing::warn!(
                    "{index} will refuse writes until its cluster has the pipeline {pipeline:?}"
                );
            }
        }
        Ok(())
    }
}

async fn set(api: &Cluster, index: &str, pipeline: &str) -> Result<()> {
    let request = api.put([index, "_settings"]).json(&json!({ SETTING: pipeline }));
    let set = async {
        let reply = api.send(request).await?.success()?;
        match reply.json::<serde_json::Value>()?["acknowledged"] == true {
            true => Ok(()),
            false => Err(reply.unexpected("not every node has acknowledged it")),
        }
    };
    set.await
        .map_err(|error| error.context(format!("cannot set {SETTING} of {index} to {pipeline}")))
}
