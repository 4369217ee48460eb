//! The traps that the Loki sink is built around. Run on a real Loki, these keep the double honest.

use es_pipe_testkit::TestLoki;
use serde_json::{Value, json};

use crate::support::logs::{MINUTE, minutes_ago};

fn stream(app: &str, entries: &[(i64, &str)]) -> Value {
    let values: Vec<_> =
        entries.iter().map(|(time, line)| json!([time.to_string(), line])).collect();
    json!({ "stream": { "imported": "yes", "app": app }, "values": values })
}

#[tokio::test]
async fn a_later_stream_masks_the_loss_of_an_entry_that_is_too_far_behind() {
    let (loki, now) = (TestLoki::start(), minutes_ago(1));
    let push = async |streams: &[Value]| loki.push(json!({ "streams": streams })).await;
    assert_eq!(
        push(&[stream("a", &[(now, "new"), (now - 60 * MINUTE, "just in time")])]).await.0,
        204
    );
    let late = stream("a", &[(now - 61 * MINUTE, "late")]);
    let (status, text) = push(std::slice::from_ref(&late)).await;
    assert!(status == 400 && text.contains("entry too far behind"), "{text}");
    assert_eq!(push(&[late, stream("b", &[(now, "healthy")])]).await.0, 204);
    assert_eq!(loki.lines().await.len(), 3);
}

#[tokio::test]
async fn repeats_show_once_and_a_large_replay_is_counted_twice() {
    let (loki, start, line) = (TestLoki::start(), minutes_ago(10), "x".repeat(1000));
    let entries: Vec<_> = (0..1000).flat_map(|n| [(start + n, &*line); 2]).collect();
    for _ in 0..2 {
        let mut pinned = stream("a", &entries);
        pinned["stream"]["__stream_shard__"] = "0".into();
        assert_eq!(loki.push(json!({ "streams": [pinned] })).await.0, 204);
    }
    assert_eq!(loki.lines().await.len(), 1000);
    assert!(loki.count().await > 1500);
}

#[tokio::test]
async fn what_breaks_a_limit_is_dropped_and_the_rest_is_stored() {
    let (loki, now, long) = (TestLoki::start(), minutes_ago(1), "x".repeat(262_145));
    let entries =
        [(now, &*long), (now + 1, &long), (now - 8 * 1440 * MINUTE, "old"), (now + 2, "fine")];
    let (status, text) = loki.push(json!({ "streams": [stream("a", &entries)] })).await;
    assert!(
        status == 400
            && text.to_lowercase().contains("2 errors like: max entry size '262144'")
            && text.contains("timestamp too old"),
        "{text}"
    );
    assert_eq!(loki.push(json!({ "streams": [stream("\u{fffd}", &[(now, "x")])] })).await.0, 400);
    assert_eq!(loki.lines().await.len(), 1);
}
