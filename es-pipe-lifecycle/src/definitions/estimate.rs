//! How much disk and time a first copy takes, from what both clusters tell.

use std::fmt;
use std::time::Duration;

use es_pipe_client::cluster::search::Scope;
use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{ErrorKind, Result};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::plan::{Creation, DefinitionPlan};
use super::refusal::REPLICAS;
use super::trial::told;

const SAMPLE: usize = 1000;
const MOST_SAMPLE_BYTES: usize = 32 << 20;

/// It prints as a line for the disk and a line for the time.
#[derive(Debug, Default)]
pub(crate) struct Estimate {
    /// With the replicas that the target's cluster has nodes for.
    bytes: u64,
    free_bytes: Option<u64>,
    seconds: Option<f64>,
}

impl Estimate {
    /// For the targets that `plan` creates. `None` if there are none, or the source withholds its
    /// statistics.
    pub(crate) async fn of(
        plan: &DefinitionPlan,
        from: &Cluster,
        to: &Cluster,
    ) -> Result<Option<Self>> {
        let created = || plan.targets.iter().filter(|target| target.creation != Creation::None);
        let mut indices = serde_json::Map::new();
        for list in expression::lists(created().flat_map(|target| &target.sources)) {
            let request = from.get([&list, "_stats", "docs,store,indexing"]);
            let found = told(from, request.query("filter_path", "indices.*.primaries")).await?;
            indices.extend(found["indices"].as_object().cloned().unwrap_or_default());
        }
        let figure = |index: &Value, group: &str, name: &str| {
            index["primaries"][group][name].as_u64().unwrap_or_default()
        };
        let documents = |index: &Value| figure(index, "docs", "count");
        let Some((largest, _)) = indices.iter().max_by_key(|(_, index)| documents(index)) else {
            return Ok(None);
        };
        let wanted = "nodes.count.data,nodes.fs.available_in_bytes,nodes.os.allocated_processors";
        let nodes = told(to, to.get(["_cluster", "stats"]).query("filter_path", wanted)).await?;
        let nodes = &nodes["nodes"];

        let mut bytes = 0;
        for target in created() {
            let replicas = target.definition.settings.get(REPLICAS);
            let replicas = replicas.and_then(|it| it.as_str()?.parse::<u8>().ok()).unwrap_or(1);
            let most = nodes["count"]["data"].as_u64().filter(|&nodes| nodes > 0);
            let copies = (u64::from(replicas) + 1).min(most.unwrap_or(u64::MAX));
            let sources = target.sources.iter().filter_map(|source| indices.get(source));
            bytes += copies * sources.map(|it| figure(it, "store", "size_in_bytes")).sum::<u64>();
        }

        // The slower side sets the pace. The source knows what its documents cost to index.
        let total =
            |name| indices.values().map(|it| figure(it, "indexing", name)).sum::<u64>() as f64;
        let processors = nodes["os"]["allocated_processors"].as_u64().unwrap_or(1).max(1);
        let to_index = total("index_time_in_millis") / 1000.0 / total("index_total").max(1.0);
        let to_read = seconds_to_read_one(&Scope::new(from, largest)).await?;
        let each = to_read.map(|to_read| to_read.max(to_index / processors as f64));
        let seconds = each.map(|each| each * indices.values().map(documents).sum::<u64>() as f64);
        Ok(Some(Self { bytes, free_bytes: nodes["fs"]["available_in_bytes"].as_u64(), seconds }))
    }
}

/// By the quicker of two samples, since the first may find the caches cold.
async fn seconds_to_read_one(scope: &Scope) -> Result<Option<f64>> {
    let mut quickest = Duration::MAX;
    let mut documents = 0;
    for _ in 0..2 {
        let began = Instant::now();
        match scope.hits(json!({ "sort": ["_doc"] }), SAMPLE, MOST_SAMPLE_BYTES).await {
            Ok(answer) => documents = answer.hits.len(),
            Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
            // The run reads in pages that suit the index, so this says nothing about it.
            Err(_) => return Ok(None),
        }
        quickest = quickest.min(began.elapsed());
    }
    Ok(Some(quickest.as_secs_f64() / documents.max(1) as f64))
}

/// In MiB, or in a larger unit where that is shorter.
pub(crate) fn size(bytes: u64) -> String {
    let units = [("TiB", 40), ("GiB", 30)];
    let (unit, shift) =
        units.into_iter().find(|(_, shift)| bytes >> shift > 0).unwrap_or(("MiB", 20));
    format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64)
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Disk: about {} with replicas", size(self.bytes))?;
        match self.free_bytes {
            Some(free) if free < self.bytes => writeln!(f, ", but only {} is free", size(free))?,
            Some(free) => writeln!(f, ", of {} that is free", size(free))?,
            None => writeln!(f)?,
        }
        match self.seconds {
            None => Ok(()),
            Some(..60.0) => writeln!(f, "Time: under a minute"),
            Some(seconds @ ..7200.0) => writeln!(f, "Time: roughly {:.0} min", seconds / 60.0),
            Some(seconds) => writeln!(f, "Time: roughly {:.0} hours", seconds / 3600.0),
        }
    }
}
