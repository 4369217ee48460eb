//! Records without an id are stored once, also where there is no checkpoint.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use serde_json::json;

use crate::support::{Ran, Sandbox, numbered, sorted_lines};

/// Loads `text` as the program `name`, and loses the reply to one `_bulk` request.
async fn losing_reply(lost: usize, name: &str, text: &str, index: &TestIndex) -> Ran {
    let proxy = Proxy::start(index.server().url(), move |request| match request.bulk_number() {
        Some(number) if number == lost => Fault::DropAfter,
        _ => Fault::Pass,
    });
    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", text);
    let url = proxy.url_of(index);
    let flags = ["a.ndjson", &url, "--batch-size", "100", "--max-requests", "1"];
    sandbox.command(flags).named(name).run().await
}

#[tokio::test]
async fn a_lost_reply_stores_nothing_twice_and_a_second_run_adds_its_own() {
    let index = Server::shared().index("once");
    losing_reply(1, "es-pipe", &numbered(300), &index).await.exits(0).says("300 new");
    assert_eq!(index.sources().await, sorted_lines(&numbered(300)));
    losing_reply(1, "es-pipe", &numbered(300), &index).await.exits(0).says("300 new");
    assert_eq!(index.count().await, 600);
}

#[tokio::test]
async fn with_the_servers_ids_a_possible_duplicate_fails_the_run() {
    let server = Server::shared();
    let plain = server.index("once");
    losing_reply(1, "espipe", &numbered(300), &plain).await.exits(1).says("up to 100");
    assert_eq!(plain.count().await, 400);

    let append_only = server.index("once");
    append_only.create(json!({ "settings": { "append_only.enabled": true } })).await;
    losing_reply(usize::MAX, "es-pipe", &numbered(300), &append_only).await.exits(0);
    assert_eq!(append_only.count().await, 300);
    // The first request is refused for its ids, and the second has the same records without them.
    losing_reply(2, "es-pipe", &numbered(300), &append_only).await.exits(1).says("up to 100");
    assert_eq!(append_only.count().await, 700);
}

#[tokio::test]
async fn a_time_series_index_makes_its_own_ids_and_holds_each_record_once() {
    let index = Server::secured_elasticsearch().index("once");
    let host = json!({ "type": "keyword", "time_series_dimension": true });
    let settings = json!({ "mode": "time_series", "routing_path": "host" });
    index
        .create(json!({ "settings": settings, "mappings": { "properties": { "host": host } } }))
        .await;
    let line = |n| format!("{{\"@timestamp\":\"2025-01-01\",\"host\":\"h{n}\"}}\n");
    let text: String = (0..150).map(line).collect();
    Sandbox::new().command(["-", &index.url()]).stdin(text).run().await.exits(0).says("150 new");
    assert_eq!(index.count().await, 150);
}

#[tokio::test]
async fn a_collection_that_takes_no_ids_gets_the_records_without_them() {
    let index = Server::shared().index("once");
    let proxy = Proxy::start(index.server().url(), |request| {
        let items = if request.is_bulk() { request.bulk_items() } else { Vec::new() };
        let positions: Vec<_> = (0..items.len()).filter(|&at| items[at].id().is_some()).collect();
        let reason = "Document ID is not supported in create/index operation request";
        let error = json!({ "type": "illegal_argument_exception", "reason": reason });
        match positions.is_empty() {
            true => Fault::Pass,
            false => Fault::FailItems { positions, status: 400, error },
        }
    });
    let text = numbered(5) + "{\"_id\":\"own\"}\n";
    let ran = Sandbox::new().command(["-", &proxy.url_of(&index)]).stdin(text).run().await;
    ran.exits(3).says("5 new, 1 rejected");
    assert_eq!(index.sources().await, sorted_lines(&numbered(5)));
}

#[tokio::test]
async fn an_id_that_an_ingest_pipeline_repeats_is_no_resend() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("once");
    let name = index.name();
    sandbox.write("one.json", r#"{"processors":[{"set":{"field":"_id","value":"one"}}]}"#);
    let load = |action| {
        let flags = ["--pipeline", "one.json", "--pipeline-name", name, "--action", action];
        sandbox.command(["-", &index.url()]).args(flags).stdin(numbered(3)).run()
    };
    let indexed = load("index").await;
    let created = load("create").await;
    index.server().request("DELETE", &format!("_ingest/pipeline/{name}"), None).await;
    indexed.exits(0).says("1 new, 2 overwritten");
    created.exits(3).says("3 rejected");
}
