//! `--follow`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::{Value, json};

use super::{CHECKPOINT, IN_FULL, Sides, contents, delete, put, write};
use crate::support::{Signal, until};

#[tokio::test]
async fn it_keeps_up_through_an_outage_shows_its_lag_and_stops_at_a_signal() {
    let (sides, is_down) = (Sides::new(20).await, Arc::new(AtomicBool::new(false)));
    let down = Arc::clone(&is_down);
    let proxy = Proxy::start(sides.to.server().url(), move |request| {
        if down.load(Ordering::Relaxed) && request.is_bulk() {
            Fault::status(503)
        } else {
            Fault::Pass
        }
    });
    let mirror = || sides.through(&sides.from.url(), &proxy.url_of(&sides.to));
    let running =
        mirror().args(["--follow", "--retry-for", "300ms", "--metrics", "127.0.0.1:0"]).spawn();
    running.wait_for_stderr("/metrics").await;
    let said = running.stderr();
    let metrics = Server::at(said.split_once(" at ").unwrap().1.split_once("/metrics").unwrap().0);
    let metrics = async || metrics.request_text("GET", "metrics", None).await.1;
    let status = async || {
        let ran = sides.sandbox.run(["status", CHECKPOINT, "--json"]).await.exits(0);
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["jobs"][0]["mirror"].take()
    };
    until("the first copy", async || metrics().await.contains("\nes_pipe_mirror_lag_seconds "))
        .await;
    mirror().run().await.exits(1).says("another");

    is_down.store(true, Ordering::Relaxed);
    write(&sides.from, [put(1, json!({})), delete(2), put("new", json!({}))]).await;
    running.wait_for_stderr("waiting for an outage to pass").await;
    until("the lag", async || metrics().await.contains("\nes_pipe_mirror_lag_documents 3\n")).await;
    until("a save", async || status().await["lag_seconds"].as_f64() > Some(0.0)).await;

    is_down.store(false, Ordering::Relaxed);
    until("both sides to agree", async || contents(&sides.to).await == contents(&sides.from).await)
        .await;
    until("no lag", async || status().await["lag_documents"] == 0).await;
    running.wait_for_stderr("s behind").await;
    running.signal(Signal::SIGTERM);
    running.wait().await.exits(143).never_says(IN_FULL);

    mirror().run().await.exits(0);
    assert_eq!(sides.moved(), [0, 0, 0]);
}

#[tokio::test]
async fn it_ends_when_its_source_is_replaced() {
    let sides = Sides::new(20).await;
    sides.mirror().run().await.exits(0);
    let running = sides.mirror().args(["--follow"]).spawn();
    sides.from.server().ok("DELETE", sides.from.name(), None).await;
    sides.from.load(["{}"]).await;
    running.wait().await.exits(1);
    assert_eq!(sides.to.count().await, 20);
}

#[tokio::test]
async fn it_mends_a_target_that_loses_documents_or_is_deleted_while_the_source_is_idle() {
    let sides = Sides::new(20).await;
    sides.mirror().run().await.exits(0);
    let running = sides.mirror().args(["--follow"]).spawn();
    let server = sides.to.server();
    let is_whole = async || {
        server.request("POST", &format!("{}/_refresh", sides.to.name()), None).await;
        server.request("GET", &format!("{}/_count", sides.to.name()), None).await.1["count"] == 20
    };
    let status = async || sides.sandbox.run(["status", CHECKPOINT, "--json"]).await.stdout;
    let as_of = async || {
        serde_json::from_str::<Value>(&status().await).unwrap()["jobs"][0]["mirror"]["as_of"].take()
    };
    let a_round = async || {
        let before = as_of().await;
        until("a round", async || as_of().await != before).await;
    };

    a_round().await;
    write(&sides.to, (0..10).map(delete)).await;
    until("the documents", is_whole).await;
    a_round().await;
    a_round().await;
    server.ok("DELETE", sides.to.name(), None).await;
    until("the index", is_whole).await;
    running.signal(Signal::SIGTERM);
    running.wait().await.exits(143);
    sides.assert_equal().await;
}
