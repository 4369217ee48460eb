//! Whether the target's cluster allows as many more shards as a plan needs.

use es_pipe_client::Request;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::Value;

use crate::definitions::dialect::Object;
use crate::definitions::overrides::SHARDS;
use crate::definitions::plan::{Creation, PlannedTarget};
use crate::definitions::refusal::REPLICAS;

const LIMIT: &str = "cluster.max_shards_per_node";

/// Says so if it does not. A cluster that withholds its figures passes.
pub(super) async fn lack_of_shards(
    to: &Cluster,
    targets: &[PlannedTarget],
) -> Result<Option<String>> {
    let mut needed = 0;
    for target in targets {
        let backing = target.missing_backing().iter().map(|backing| &backing.definition);
        let is_plain = target.creation != Creation::None && target.backing.is_empty();
        let indices = backing.chain(is_plain.then_some(&target.definition));
        needed += indices.map(|index| shards(&index.settings)).sum::<u64>();
    }
    if needed == 0 {
        return Ok(None);
    }
    let health = told(to, to.get(["_cluster", "health"])).await?;
    let Some(nodes) = health["number_of_data_nodes"].as_u64() else { return Ok(None) };
    let request = to.get(["_cluster", "settings"]).query("include_defaults", true);
    let settings = told(to, request.query("filter_path", format!("*.{LIMIT}"))).await?;
    let level = |level| number(&settings[level]["cluster"]["max_shards_per_node"]);
    let Some(limit) = ["transient", "persistent", "defaults"].into_iter().find_map(level) else {
        return Ok(None);
    };
    let limit = limit.saturating_mul(nodes);
    let states = ["active_shards", "initializing_shards", "unassigned_shards"];
    if states.iter().filter_map(|state| health[state].as_u64()).sum::<u64>() + needed <= limit {
        return Ok(None);
    }
    // The health also counts closed and partly mounted indices, which the limit does not.
    let wanted = format!("{SHARDS},{REPLICAS},index.store.snapshot.partial");
    let request = to.get(["_all", "_settings", &wanted]).query("expand_wildcards", "open,hidden");
    let indices = told(to, request.query("flat_settings", true)).await?;
    let indices = indices.as_object().into_iter().flat_map(Object::values);
    let indices = indices.filter_map(|index| index["settings"].as_object());
    let counted = indices.filter(|settings| !settings.contains_key("index.store.snapshot.partial"));
    let left = limit.saturating_sub(counted.map(shards).sum());
    Ok((needed > left).then(|| {
        format!("the {needed} shards of the new indices, as {LIMIT} leaves room for {left}")
    }))
}

/// The body of the reply, or null if the request is refused.
pub(in crate::definitions) async fn told(cluster: &Cluster, request: Request) -> Result<Value> {
    cluster.if_allowed(request).await?.map_or(Ok(Value::Null), |reply| reply.json())
}

/// An index's primaries and replicas.
fn shards(settings: &Object) -> u64 {
    let count = |name| settings.get(name).and_then(number).map_or(1, |it| it.min(u16::MAX.into()));
    count(SHARDS) * (count(REPLICAS) + 1)
}

fn number(text: &Value) -> Option<u64> {
    text.as_str()?.parse().ok()
}
