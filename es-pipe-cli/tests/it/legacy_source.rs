//! Elasticsearch 6.8 as the input.

use es_pipe_testkit::{Server, TestIndex, TestLoki};
use serde_json::{Value, json};

use crate::incremental::{export, exported, kill_after, put, stalling};
use crate::support::logs::{MILLI, assert_each_once, iso, migrate, minutes_ago, timed};
use crate::support::{Sandbox, sorted};

fn properties() -> Value {
    json!({ "@timestamp": { "type": "date" }, "at": { "type": "long" }, "k": { "type": "keyword" } })
}

async fn typed_index() -> TestIndex {
    let index = Server::legacy().index("legacy");
    let settings =
        json!({ "number_of_shards": 2, "number_of_replicas": 0, "translog.retention.age": "1h" });
    let mapping =
        json!({ "_all": { "enabled": false }, "dynamic": "false", "properties": properties() });
    index.create(json!({ "settings": settings, "mappings": { "_doc": mapping } })).await;
    index
}

#[tokio::test]
async fn an_export_resumes_and_takes_what_is_new() {
    let job = async |flags: &str| {
        let (sandbox, index) = (Sandbox::new(), typed_index().await);
        put(&index, (0..60).map(|n| (n, n))).await;
        let proxy = stalling(index.server(), 5);
        let input = format!("{}*", proxy.url_of(&index));
        let command = || export(&sandbox, &input, flags).args(["--page-size", "10"]);
        // A scroll gives no position to save without a sort.
        kill_after(&sandbox, command(), if flags.is_empty() { 0 } else { 10 }).await;
        for late in [60, 61] {
            put(&index, [(late, 0)]).await;
            command().run().await.exits(0);
            assert_eq!(exported(&sandbox), sorted(0..=late), "{flags:?}");
        }
    };
    tokio::join!(job(""), job("--sort at"), job("--sort at --slices 4"));
}

#[tokio::test]
async fn a_copy_takes_its_definitions_without_the_type() {
    let (sandbox, index) = (Sandbox::new(), typed_index().await);
    put(&index, (0..30).map(|n| (n, n))).await;
    for server in Server::all() {
        let copy = server.index("from-legacy");
        let ran = sandbox.run([&index.url(), &copy.url(), "--with-definitions", "--verify"]).await;
        ran.exits(0)
            .says("30 of 30 documents are the same")
            .says("the mapping type _doc is dropped");
        let created = server.ok("GET", copy.name(), None).await[copy.name()].take();
        assert_eq!(created["mappings"], json!({ "dynamic": "false", "properties": properties() }));
    }
}

#[tokio::test]
async fn logs_migrate_between_two_times() {
    let (sandbox, loki, index) = (Sandbox::new(), TestLoki::start(), typed_index().await);
    let start = minutes_ago(30);
    let logs = timed(start, 1500 * MILLI, 40, 2);
    index.load(&logs).await;
    let span = ["--since", &iso(start + 1500 * MILLI), "--until", "now-5m"];
    let command = migrate(&sandbox, &index, &loki).args(span).args(["--checkpoint", "state.json"]);
    command.run().await.exits(0);
    assert_each_once(&loki, &logs[1..]).await;
}

#[tokio::test]
async fn a_type_that_leaves_fields_out_of_its_source_is_named() {
    let index = Server::legacy().index("legacy");
    index.create(json!({ "mappings": { "_doc": { "_source": { "excludes": ["a"] } } } })).await;
    index.load([json!({ "a": 1 })]).await;
    Sandbox::new().run([&index.url(), "-"]).await.exits(0).says("leaves fields out");
}

#[tokio::test]
async fn a_field_that_is_mapped_between_two_runs_of_a_mirror_keeps_its_type() {
    let (sandbox, old) = (Sandbox::new(), Server::legacy());
    let (from, to) = (old.index("late"), Server::shared().index("late"));
    let put = async |path: &str, body| {
        old.ok("PUT", &format!("{}/{path}", from.name()), Some(body)).await;
    };
    let args = [&from.url(), &to.url(), "--mirror", "--checkpoint", "m.json"];
    put("_doc/1", json!({ "n": 1 })).await;
    sandbox.run(args).await.exits(0);
    put("_mapping/_doc", json!({ "properties": { "code": { "type": "keyword" } } })).await;
    put("_doc/2", json!({ "code": "A-1" })).await;
    sandbox.run(args).await.exits(0);
    let mapped = to.server().ok("GET", &format!("{}/_mapping", to.name()), None).await;
    assert_eq!(mapped[to.name()]["mappings"]["properties"]["code"]["type"], "keyword");
}
