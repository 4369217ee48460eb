//! Data streams, which overwrite only in a backing index, and roll over.

use es_pipe_testkit::{Request, Server, TestIndex, unique_name};
use serde_json::{Value, json};

use super::{Gate, IN_FULL, Sides, contents};
use crate::support::{Sandbox, Signal, until};

/// Names for two streams of one template, whose final pipeline notes each time that it runs.
async fn streams() -> (Sides, String) {
    let server = Server::shared();
    let prefix = unique_name("stream");
    let pipeline = json!({ "processors": [{ "append": { "field": "runs", "value": 1 } }] });
    server.ok("PUT", &format!("_ingest/pipeline/{prefix}"), Some(pipeline)).await;
    let template = json!({
        "index_patterns": [format!("{prefix}-*")],
        "data_stream": {},
        "template": { "settings": { "number_of_replicas": 0, "final_pipeline": prefix } },
    });
    server.ok("PUT", &format!("_index_template/{prefix}"), Some(template)).await;
    let [from, to] = ["old", "new"].map(|end| server.adopt(&format!("{prefix}-{end}")));
    (Sides { sandbox: Sandbox::new(), from, to }, prefix)
}

async fn clean_up(sides: Sides, prefix: &str) {
    drop(sides);
    for api in ["_index_template", "_ingest/pipeline"] {
        Server::shared().request("DELETE", &format!("{api}/{prefix}"), None).await;
    }
}

async fn post(stream: &TestIndex, path: &str, body: Option<Value>) {
    stream.server().ok("POST", &format!("{}/{path}", stream.name()), body).await;
}

async fn add(stream: &TestIndex, ids: std::ops::Range<u32>) {
    for id in ids {
        let event = json!({ "@timestamp": "2025-01-01", "n": id });
        post(stream, &format!("_create/{id}?refresh=true"), Some(event)).await;
    }
}

#[tokio::test]
async fn an_update_that_is_rejected_leaves_the_old_document() {
    let (sides, prefix) = streams().await;
    add(&sides.from, 0..5).await;
    sides.mirror().run().await.exits(0);
    let before = contents(&sides.to).await;
    post(&sides.from, "_mapping", Some(json!({ "dynamic": false }))).await;
    post(&sides.to, "_mapping", Some(json!({ "properties": { "day": { "type": "date" } } }))).await;
    let set_day = async |day: &str| {
        let script = json!({ "script": format!("ctx._source.day = '{day}'") });
        post(&sides.from, "_update_by_query?refresh=true", Some(script)).await;
    };

    set_day("soon").await;
    sides.mirror().run().await.exits(3).says("soon");
    assert_eq!(contents(&sides.to).await, before);

    set_day("2025-01-02").await;
    sides.mirror().run().await.exits(0);
    sides.assert_equal().await;
    clean_up(sides, &prefix).await;
}

#[tokio::test]
async fn a_rollover_in_mid_copy_does_not_leave_the_final_pipeline_run_twice() {
    for is_killed in [false, true] {
        let (sides, prefix) = streams().await;
        add(&sides.from, 0..5).await;
        let gate = Gate::default();
        let proxy = gate.before(sides.to.server(), Request::is_bulk);
        let mirror = || sides.through(&sides.from.url(), &proxy.url_of(&sides.to));
        let running = mirror().spawn();
        gate.reached().await;
        post(&sides.to, "_rollover", None).await;
        if is_killed {
            running.signal(Signal::SIGSTOP);
            gate.open();
            until("the copy", async || sides.to.count().await > 0).await;
            running.kill().await;
            mirror().run().await.exits(0).says(IN_FULL);
        } else {
            gate.open();
            running.wait().await.exits(0).says(IN_FULL);
        }
        sides.assert_equal().await;

        // Between runs it is on, in the new backing index too.
        add(&sides.to, 9..10).await;
        assert!(sides.to.documents().await.iter().all(|each| each.json()["runs"] == json!([1])));
        clean_up(sides, &prefix).await;
    }
}

#[tokio::test]
async fn one_id_in_two_backing_indices_is_named() {
    let (sides, prefix) = streams().await;
    add(&sides.from, 0..3).await;
    sides.mirror().run().await.exits(0);
    post(&sides.from, "_rollover", None).await;
    add(&sides.from, 2..4).await;
    sides.mirror().run().await.exits(1).says(r#"holds the id "2" in both"#);
    clean_up(sides, &prefix).await;
}
