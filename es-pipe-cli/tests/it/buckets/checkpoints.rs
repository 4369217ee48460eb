//! Checkpoints and rejects in a bucket.

use es_pipe::checkpoint::open_checkpoint;
use es_pipe::contract;
use es_pipe_testkit::TestBucket;

use super::Cloud;
use crate::support::{Sandbox, documents, numbered, repository};

/// The store takes its login from the environment, so the check runs in a process of its own.
#[tokio::test(flavor = "multi_thread")]
async fn the_store_keeps_the_contract() {
    const PLACE: &str = "ES_PIPE_TEST_CHECKPOINT";
    if let Ok(place) = std::env::var(PLACE) {
        return contract::check_checkpoint(|| open_checkpoint(&place).unwrap()).await.unwrap();
    }
    let (sandbox, bucket) = (Sandbox::new(), TestBucket::shared());
    let this = ["--exact", "buckets::checkpoints::the_store_keeps_the_contract", "--nocapture"];
    let check = sandbox.program(std::env::current_exe().unwrap(), this).envs(bucket.variables());
    check.env(PLACE, bucket.address("jobs")).run().await.exits(0);
    assert!(!bucket.names().await.is_empty());
}

#[tokio::test]
async fn a_job_of_version_1_shows_its_status_and_a_damaged_or_newer_one_is_refused() {
    let cloud = Cloud::new();
    let saved = repository().join("es-pipe-cli/tests/fixtures/bucket-checkpoint-v1.json");
    let saved = std::fs::read_to_string(saved).unwrap();
    cloud.bucket.put("jobs/default.0.json", saved.clone()).await;
    let status = cloud.run("status @jobs").await.exits(0).stdout;
    assert!(status.contains("finished"), "{status}");

    cloud.sandbox.write("a.ndjson", numbered(3));
    let job = "a.ndjson - --checkpoint @jobs/ --start-over";
    assert_eq!(cloud.run(job).await.exits(0).stdout, numbered(3));
    let newer = saved.replacen(r#""version":1"#, r#""version":2"#, 1);
    for (text, says) in [("{".into(), "is damaged"), (newer, "newer es-pipe")] {
        cloud.bucket.put("jobs/default.0.json", text).await;
        cloud.run("a.ndjson - --checkpoint @jobs").await.exits(1).says(says);
    }
}

#[tokio::test]
async fn rejects_are_added_to_their_object_once_each_and_only_if_there_are_any() {
    let cloud = Cloud::new();
    let job = "a.ndjson out.ndjson --rejects @bad.ndjson";
    cloud.sandbox.write("a.ndjson", numbered(3));
    cloud.run(job).await.exits(0);
    assert!(cloud.bucket.names().await.is_empty());

    cloud.sandbox.write("a.ndjson", "first\n{}\n");
    cloud.run(job).await.exits(3).says(&cloud.bucket.address("bad.ndjson"));
    let lines = (0..10).map(|n| format!("bad {n}\n") + &numbered(300));
    cloud.sandbox.write("a.ndjson", String::from_iter(lines));
    let slowly = format!("{job} --checkpoint jobs.json --rate 1500 --batch-size 100");
    cloud.kill_at(&slowly, 2, |request| request.method == "PUT").await;
    cloud.run(&slowly).await.exits(3);

    let entries = documents(&cloud.text("bad.ndjson").await);
    let expected = ["first".to_owned()].into_iter().chain((0..10).map(|n| format!("bad {n}")));
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| it["text"].as_str().unwrap())),
        Vec::from_iter(expected)
    );
    assert_eq!(cloud.bucket.names().await, ["bad.ndjson"]);
    assert!(!cloud.sandbox.files().iter().any(|name| name.contains("rejects")));
}
