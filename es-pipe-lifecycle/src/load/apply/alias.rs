//! Creating, publishing and pruning generations, while other runs may be doing the same.

use std::convert::Infallible;
use std::time::Duration;

use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster, is_withheld};
use es_pipe_core::{Error, ErrorKind, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::index;
use crate::declared::Object;
use crate::load::error::refused;
use crate::load::polling::Polling;
use crate::load::step::AliasMove;
use crate::load::{generation, observe};

/// A generation that is being loaded shows a sign of life this often.
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(3);
/// Where the server keeps no statistics, only age tells that a load is over.
const SURELY_OVER: SignedDuration = SignedDuration::from_hours(24);
/// Searches that began before the alias moved get at least the first and at most the second.
const READER_GRACE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// Creates the generation under the planned name or the next free one, and returns that.
pub(super) async fn create_generation(
    cluster: &Cluster,
    alias: &str,
    planned: &str,
    mark: &str,
    body: &Value,
) -> Result<String> {
    let mut body = body.clone();
    body["aliases"] = json!({ mark: {} });
    let first = generation::time(alias, planned).unwrap_or_else(Timestamp::now);
    for later in 0..generation::TRIES {
        let name = generation::name(alias, first + SignedDuration::from_secs(later));
        let reply = cluster.send(cluster.put([&name]).json(&body)).await?;
        if !reply.is_error(ALREADY_EXISTS) {
            return index::started(reply).map(|()| name);
        }
        // The mark tells our own repeated request from another run's.
        if has_alias(cluster, &name, mark).await? {
            return Ok(name);
        }
    }
    refused(format!("that name and the next {} are taken", generation::TRIES - 1))
}

async fn has_alias(cluster: &Cluster, index: &str, alias: &str) -> Result<bool> {
    let found = observe::aliases(cluster, index).await?;
    Ok(found.get(index).is_some_and(|aliases| aliases.iter().any(|name| name == alias)))
}

/// Makes `to` the alias's only index in one request, unless another run has moved the alias.
/// `mark` is that of this run's generation, and of the one that it has `kept`.
pub(super) async fn point(
    cluster: &Cluster,
    the_move: &AliasMove,
    mark: &str,
    kept: Option<&str>,
) -> Result<()> {
    let AliasMove { alias, from, to, is_new, reorders } = the_move;
    if *is_new && !has_alias(cluster, to, mark).await? {
        return refused(format!("{to} was deleted or changed during the load; run it again"));
    }
    let overtaken =
        || Error::new(ErrorKind::JobTaken, "another run has changed it since this one began");
    let named = observe::named(cluster, alias).await?;
    if named.names() != *from {
        return Err(overtaken());
    }
    let action =
        |verb: &str, index: &str, alias: &str| json!({ verb: { "index": index, "alias": alias } });
    let mut actions = Vec::from_iter(is_new.then(|| action("remove", to, mark)));
    actions.extend(kept.map(|kept| action("remove", kept, mark)));
    for it in reorders {
        actions.extend(it.old_alias.iter().map(|old| action("remove", &it.generation, old)));
        actions.push(action("add", &it.generation, &it.new_alias));
    }
    for old in &named.indices {
        let others = old.other_aliases.iter();
        for (other, options) in others.filter(|(other, _)| !generation::is_own_alias(alias, other))
        {
            if !the_move.replaces_index() {
                actions.push(action("remove", &old.name, other));
            }
            actions.push(add_action(to, other, options));
        }
    }
    actions.extend(from.iter().map(|old| match the_move.replaces_index() {
        true => json!({ "remove_index": { "index": old } }),
        false => action("remove", old, alias),
    }));
    let mut add = named.alias_options();
    add.extend([("index".into(), to.as_str().into()), ("alias".into(), alias.as_str().into())]);
    add.insert("is_write_index".into(), true.into());
    actions.push(json!({ "add": add }));
    // If another run has moved the alias just now, there would be two write indices, and the server
    // refuses the whole request.
    let swap = cluster.post(["_aliases"]).json(&json!({ "actions": actions }));
    let Err(error) = cluster.change(swap).await else { return Ok(()) };
    match observe::named(cluster, alias).await?.names() {
        now if now.contains(to) => Ok(()),
        now if now == *from => Err(error),
        _ => Err(overtaken()),
    }
}

fn add_action(index: &str, alias: &str, options: &Value) -> Value {
    let mut add = options.clone();
    add["index"] = index.into();
    add["alias"] = alias.into();
    json!({ "add": add })
}

/// Gives `index` each of these aliases, with its options.
pub(super) async fn put_all(cluster: &Cluster, index: &str, aliases: &Object) -> Result<()> {
    let actions = aliases.iter().map(|(alias, options)| add_action(index, alias, options));
    let body = json!({ "actions": Value::from_iter(actions) });
    cluster.change(cluster.post(["_aliases"]).json(&body)).await
}

/// Clones `index`, whose writes are blocked. Returns the refusal if the cluster or the login cannot.
pub(super) async fn keep_as_generation(
    cluster: &Cluster,
    index: &str,
    generation: &str,
    mark: &str,
) -> Result<Option<Error>> {
    let named = observe::named(cluster, index).await?;
    let own = |setting| named.indices.first().and_then(|it| it.settings.get(setting));
    // A clone takes every setting of its source but those for replicas.
    let settings = json!({
        "index.blocks.write": null,
        "index.number_of_replicas": own("number_of_replicas"),
        "index.auto_expand_replicas": own("auto_expand_replicas"),
    });
    let body = json!({ "settings": settings, "aliases": { mark: {} } });
    let reply = cluster.send(cluster.put([index, "_clone", generation]).json(&body)).await?;
    if reply.is_error(ALREADY_EXISTS) && has_alias(cluster, generation, mark).await? {
        return Ok(None);
    } else if is_withheld(&reply) {
        return Ok(Some(reply.to_error()));
    }
    index::started(reply).map(|()| None)
}

/// Deletes an old generation. Returns a warning if it stays.
pub(super) async fn prune(
    cluster: &Cluster,
    alias: &str,
    generation: &str,
    was_live: bool,
) -> Result<Option<String>> {
    if was_live {
        sleep(READER_GRACE.0).await;
        let polling = Polling::for_up_to(READER_GRACE.1);
        let is_read = |stats: Value| stats["search"]["open_contexts"].as_u64() > Some(0);
        while statistics(cluster, generation).await?.is_some_and(is_read) && polling.again().await {
        }
    }
    let aliases = observe::aliases(cluster, generation).await?.into_values().flatten();
    let in_use: Vec<_> = aliases.filter(|name| !generation::is_own_alias(alias, name)).collect();
    if let Some(name) = in_use.first() {
        return Ok(Some(format!("{generation} stays, since the alias {name} points at it")));
    }
    index::delete(cluster, generation).await.map(|()| None)
}

/// Deletes a generation that never went live, unless its run shows life. Returns a warning if it
/// stays.
pub(super) async fn prune_unfinished(
    cluster: &Cluster,
    alias: &str,
    generation: &str,
    mark: &str,
) -> Result<Option<String>> {
    let activity = |stats: Value| {
        ["/indexing/index_total", "/get/total"]
            .map(|counter| stats.pointer(counter).and_then(Value::as_u64))
    };
    let is_over = match statistics(cluster, generation).await?.map(activity) {
        Some(before) => {
            sleep(SILENCE).await;
            let after = statistics(cluster, generation).await?.map(activity);
            after.is_none_or(|after| after == before)
        }
        None => generation::time(alias, generation)
            .is_some_and(|time| Timestamp::now().duration_since(time) > SURELY_OVER),
    };
    if !has_alias(cluster, generation, mark).await? {
        return Ok(None);
    }
    if !is_over {
        return Ok(Some(format!("{generation} stays, since another run may be loading it")));
    }
    prune(cluster, alias, generation, false).await
}

async fn statistics(cluster: &Cluster, index: &str) -> Result<Option<Value>> {
    let reply = cluster.send(cluster.get([index, "_stats", "indexing,get,search"])).await?;
    let body = reply.is_success().then(|| reply.json::<Value>()).transpose()?;
    Ok(body.map(|mut body| body.pointer_mut("/_all/total").map(Value::take).unwrap_or_default()))
}

/// Keeps a generation's statistics moving while its input is slow, so that no other run takes it
/// for abandoned. A lookup of a missing document changes nothing else.
pub(super) async fn show_life(cluster: &Cluster, generation: Option<&str>) -> Infallible {
    let Some(generation) = generation else { return std::future::pending().await };
    let lookup = cluster.get([generation, "_doc", "es-pipe-heartbeat"]).query("routing", 0);
    loop {
        sleep(HEARTBEAT).await;
        // If it fails, so does the load, with a better message.
        let _ = lookup.send().await;
    }
}
