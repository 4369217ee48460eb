//! Blocking the writes to an index, so that nothing changes while it is replaced or proved.

use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Cluster;
use super::calls::acknowledged;
use super::expression::lists;

pub const SETTING: &str = "index.blocks.write";
/// All that means something to a URL or a shell.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',');

/// A request that we give up on could put the block on after it was lifted. So we wait for longer
/// than the server does, which is 30 seconds for each step.
const LEAST_TIMEOUT: Duration = Duration::from_secs(180);
/// The number of the write block in the cluster's state.
const BLOCK_ID: &str = "8";
const MOST_LIFTS: u32 = 3;

/// Returns once the writes that were under way are done.
pub async fn put(cluster: &Cluster, indices: &[String]) -> Result<()> {
    put_and_tell(cluster, indices).await.map(drop)
}

/// The same, and gives those of `indices` that are sure to have had the block already.
pub async fn put_and_tell(cluster: &Cluster, indices: &[String]) -> Result<Vec<String>> {
    let mut blocked_before = Vec::new();
    for list in lists(indices) {
        let request = cluster.put([&list, "_block", "write"]).timeout_of_at_least(LEAST_TIMEOUT);
        let (reply, is_resent) = cluster.send_counting(request).await?;
        // Before 7.9 there is only the setting. It does not wait for writes in flight, so
        // callers check afterwards that the shards have not moved.
        let mut results = Vec::new();
        if !matches!(reply.status(), 400 | 405) {
            let reply = reply.success()?;
            acknowledged(&reply)?;
            results = reply.json::<Value>()?["indices"].as_array().cloned().unwrap_or_default();
            // After an attempt that got no answer, the block that was there may be our own.
            if !is_resent {
                let is_passed_over = |name: &&str| results.iter().all(|it| it["name"] != *name);
                blocked_before.extend(list.split(',').filter(is_passed_over).map(String::from));
            }
        }
        if let Some(failed) = results.iter().find(|each| each["blocked"] != true) {
            let message = format!("cannot block writes: {}", cluster.quote(&failed.to_string()));
            return Err(Error::new(ErrorKind::Input, message));
        }
        // An index that has the block already is passed over, even if it lacks the setting.
        if results.len() < list.split(',').count() {
            let request = cluster.put([&list, "_settings"]).timeout_of_at_least(LEAST_TIMEOUT);
            cluster.change(request.json(&json!({ SETTING: true }))).await?;
        }
    }
    Ok(blocked_before)
}

/// While a request for the block waits for writes in flight, removing the setting leaves a
/// provisional block in place, which then turns into one that no setting shows. Asking for the block
/// again waits for that, so that it can be lifted.
pub async fn lift(cluster: &Cluster, indices: &[String]) -> Result<()> {
    let mut blocked = remove_setting(cluster, indices).await?;
    for _ in 1..MOST_LIFTS {
        put(cluster, &blocked).await?;
        blocked = remove_setting(cluster, &blocked).await?;
    }
    match blocked.first() {
        None => Ok(()),
        Some(index) => {
            Err(Error::new(ErrorKind::Other, format!("{index} keeps its block on writes")))
        }
    }
}

/// Returns the indices that are still blocked, as far as the login may see.
async fn remove_setting(cluster: &Cluster, indices: &[String]) -> Result<Vec<String>> {
    if indices.is_empty() {
        return Ok(Vec::new());
    }
    for list in lists(indices) {
        let request = cluster.put([&list, "_settings"]).query("ignore_unavailable", true);
        cluster.change_if_found(request.json(&json!({ SETTING: null }))).await?;
    }
    let request = cluster.get(["_cluster", "state", "blocks"]);
    let request = request.query("filter_path", format!("blocks.indices.*.{BLOCK_ID}.levels"));
    let Some(reply) = cluster.if_allowed(request).await? else { return Ok(Vec::new()) };
    let state: Value = reply.json()?;
    let is_blocked = |index: &&String| state["blocks"]["indices"][index][BLOCK_ID].is_object();
    Ok(indices.iter().filter(is_blocked).cloned().collect())
}

/// What [`lift`] does, for a shell.
pub fn lift_command(cluster: &str, indices: &[String]) -> Option<String> {
    let cluster = cluster.replace('\'', "%27");
    let command = |list: String| {
        let url = format!("{cluster}/{}/_settings", utf8_percent_encode(&list, ESCAPED));
        format!(
            "curl -X PUT '{url}' -H 'Content-Type: application/json' -d '{{\"{SETTING}\":null}}'"
        )
    };
    Some(lists(indices).into_iter().map(command).collect::<Vec<_>>().join(" && "))
        .filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_the_command_and_many_take_several() {
        let command = lift_command("http://old:9200", &["a'$(b)".into(), "c".into()]).unwrap();
        assert!(command.starts_with("curl -X PUT 'http://old:9200/a%27%24%28b%29,c/_settings' "));
        assert_eq!(
            lift_command("", &vec!["x".repeat(250); 30]).unwrap().matches("curl").count(),
            3
        );
        assert_eq!(lift_command("", &[]), None);
    }
}
