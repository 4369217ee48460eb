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

/// Returns once the writes that were under way are done.
pub async fn put(cluster: &Cluster, indices: &[String]) -> Result<()> {
    for list in lists(indices) {
        let request = cluster.put([&list, "_block", "write"]).timeout_of_at_least(LEAST_TIMEOUT);
        let reply = cluster.send(request).await?;
        // Before 7.9 there is only the setting. It does not wait for writes in flight, so
        // callers check afterwards that the shards have not moved.
        if matches!(reply.status(), 400 | 405) {
            let request = cluster.put([&list, "_settings"]).timeout_of_at_least(LEAST_TIMEOUT);
            cluster.change(request.json(&json!({ SETTING: true }))).await?;
            continue;
        }
        let reply = reply.success()?;
        acknowledged(&reply)?;
        let results = reply.json::<Value>()?["indices"].take();
        let mut results = results.as_array().into_iter().flatten();
        if let Some(failed) = results.find(|each| each["blocked"] != true) {
            let message = format!("cannot block writes: {}", cluster.quote(&failed.to_string()));
            return Err(Error::new(ErrorKind::Input, message));
        }
    }
    Ok(())
}

pub async fn lift(cluster: &Cluster, indices: &[String]) -> Result<()> {
    for list in lists(indices) {
        let request = cluster.put([&list, "_settings"]).query("ignore_unavailable", true);
        cluster.change_if_found(request.json(&json!({ SETTING: null }))).await?;
    }
    Ok(())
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
