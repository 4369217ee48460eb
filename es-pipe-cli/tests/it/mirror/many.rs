//! Many indices share their requests, and a fault of one stays its own.

use es_pipe_testkit::{Proxy, Server, TestIndex, unique_name};
use serde_json::json;

use super::{CHECKPOINT, Gate, contents, delete, put, write};
use crate::support::Sandbox;

const INDICES: usize = 24;

#[tokio::test]
async fn requests_are_shared_and_one_index_s_rejection_holds_no_other_up() {
    let (server, sandbox, prefix) = (Server::shared(), Sandbox::new(), unique_name("many"));
    let both = |n| ["", "new-"].map(|side| server.adopt(&format!("{side}{prefix}-{n}")));
    let pairs: Vec<[TestIndex; 2]> = (0..INDICES).map(both).collect();
    // Every search of the first index would find nothing, if it went through this.
    let hiding =
        json!({ "request_processors": [{ "filter_query": { "query": { "match_none": {} } } }] });
    server.ok("PUT", &format!("_search/pipeline/{prefix}"), Some(hiding)).await;
    for [from, _] in &pairs {
        let mappings = json!({ "properties": { "n": { "type": "long" } } });
        from.create(json!({ "settings": { "number_of_replicas": 0 }, "mappings": mappings })).await;
        write(from, (0..4).map(|id| put(id, json!({ "n": id })))).await;
    }
    let hide = async |index: &TestIndex, pipeline: &str| {
        let setting = json!({ "index.search.default_pipeline": pipeline });
        server.ok("PUT", &format!("{}/_settings", index.name()), Some(setting)).await;
    };
    hide(&pairs[0][0], &prefix).await;

    let proxy = Proxy::passing(server.url());
    let requests_of = async |flags: &[&str], code| {
        let input = format!("{}/{prefix}-*", proxy.url());
        let output = format!("{}/new-{{_index}}", proxy.url());
        let before = proxy.requests().len();
        let mirror = sandbox.command([&input, &output, "--mirror", "--checkpoint", CHECKPOINT]);
        mirror.args(flags).run().await.exits(code);
        proxy.requests().split_off(before)
    };
    requests_of(&[], 0).await;
    let idle = requests_of(&[], 0).await;
    assert!(idle.len() <= 50, "{idle:#?}");

    for [from, _] in &pairs {
        write(from, [put(0, json!({ "n": 9 })), put(8, json!({ "n": 8 })), delete(1)]).await;
    }
    let busy = requests_of(&[], 0).await;
    assert!(busy.len() < 6 * INDICES, "{} requests", busy.len());

    // One target rejects a document, which holds no other index up.
    let narrow = json!({ "properties": { "port": { "type": "byte" } } });
    server.ok("PUT", &format!("{}/_mapping", pairs[1][1].name()), Some(narrow)).await;
    server
        .ok("PUT", &format!("{}/_mapping", pairs[1][0].name()), Some(json!({ "dynamic": false })))
        .await;
    for [from, _] in &pairs[1..] {
        write(from, [put(5, json!({ "port": 8080 }))]).await;
    }
    requests_of(&[], 3).await;
    assert_eq!(pairs[2][1].count().await, 5);
    write(&pairs[1][0], [delete(5)]).await;
    requests_of(&[], 0).await;

    for index in &pairs[0] {
        hide(index, "_none").await;
    }
    // Every index takes a write just before the block. Under it, only the marks go one by one.
    let gate = Gate::default();
    let held = gate.before(&server, |request| request.path.contains("/_block"));
    let input = format!("{}/{prefix}-*", held.url());
    let output = format!("{}/new-{{_index}}", held.url());
    let cut_over = sandbox.command([&input, &output, "--mirror", "--cut-over"]);
    let running = cut_over.args(["--checkpoint", "cut.json"]).spawn();
    gate.reached().await;
    let before = held.requests().len();
    for [from, _] in &pairs {
        write(from, [put(0, json!({ "n": 10 }))]).await;
    }
    gate.open();
    running.wait().await.exits(0);
    let blocked = held.requests().len() - before;
    assert!(blocked < 7 * INDICES, "{blocked} requests");

    for [from, to] in &pairs {
        assert_eq!(contents(to).await, contents(from).await);
    }
    server.ok("DELETE", &format!("_search/pipeline/{prefix}"), None).await;
}
