//! The block on a source's writes, when requests for it overlap.

use std::sync::atomic::Ordering;

use es_pipe_client::cluster::{Cluster, write_block};
use es_pipe_client::{Client, ConnectionOptions, Target};
use es_pipe_core::RetryPolicy;
use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use super::{Gate, Sides, setting, takes_writes};
use crate::support::until;

fn cluster_of(server: &Server) -> Cluster {
    let target = Target::cluster(server.url()).unwrap();
    let client = Client::new(&target, &ConnectionOptions::default()).unwrap();
    Cluster::new(client, RetryPolicy::default())
}

#[tokio::test]
async fn a_cut_over_that_loses_to_another_leaves_the_block() {
    for has_own_target in [false, true] {
        let sides = Sides::new(20).await;
        let gate = Gate::default();
        let slow = gate.before(sides.from.server(), |request| request.path.contains("/_block"));
        let own = sides.to.server().index("own");
        let is_down = gate.is_open.clone();
        let failing = Proxy::start(own.server().url(), move |_| {
            if is_down.load(Ordering::Relaxed) { Fault::status(403) } else { Fault::Pass }
        });
        let to = if has_own_target { failing.url_of(&own) } else { sides.to.url() };
        let args = [&slow.url_of(&sides.from), &to, "--mirror", "--cut-over"];
        let loser = sides.sandbox.command(args).args(["--checkpoint", "other.json"]).spawn();
        gate.reached().await;
        sides.mirror().args(["--cut-over"]).run().await.exits(0);
        gate.open();
        loser.wait().await.exits(1).says("the block stays").never_says("takes writes again");
        assert!(!takes_writes(&sides.from).await);
    }
}

#[tokio::test]
async fn a_cut_over_that_fails_leaves_its_own_block_to_one_that_has_taken_its_target() {
    let sides = Sides::new(20).await;
    let mut is_first = true;
    let late = Proxy::start(sides.from.server().url(), move |request| {
        match request.path.contains("/_block") && std::mem::take(&mut is_first) {
            true => Fault::StallAfter,
            false => Fault::Pass,
        }
    });
    let from = late.url_of(&sides.from);
    let mirror = || {
        sides.sandbox.command([&from, &sides.to.url(), "--mirror", "--checkpoint", "other.json"])
    };
    let killed = mirror().args(["--cut-over"]).spawn();
    until("the block", async || setting(&sides.from, write_block::SETTING).await == "true").await;
    killed.kill().await;
    sides.mirror().args(["--cut-over"]).run().await.exits(0);
    mirror().run().await.exits(1).says("the block stays");
    assert!(!takes_writes(&sides.from).await);
}

#[tokio::test]
async fn every_server_tells_which_blocks_were_there_before() {
    for server in Server::all() {
        let indices = ["blocked", "open"].map(|hint| server.index(hint));
        for index in &indices {
            index.create(json!({})).await;
        }
        let names = indices.each_ref().map(|index| index.name().to_owned());
        let cluster = cluster_of(&server);
        assert!(write_block::put_and_tell(&cluster, &names[..1]).await.unwrap().is_empty());
        assert_eq!(write_block::put_and_tell(&cluster, &names).await.unwrap(), names[..1]);
    }
}

#[tokio::test]
async fn a_block_that_is_lifted_just_before_the_marks_is_put_back_or_fails_the_cut_over() {
    for has_late_write in [false, true] {
        let sides = Sides::new(20).await;
        let gate = Gate::default();
        let slow = gate.before(sides.to.server(), super::fence::marks_the_cut_over);
        let mirror = sides.through(&sides.from.url(), &slow.url_of(&sides.to));
        let running = mirror.args(["--cut-over"]).spawn();
        gate.reached().await;
        let path = format!("{}/_settings", sides.from.name());
        sides.from.server().ok("PUT", &path, Some(json!({ "index.blocks.write": null }))).await;
        if has_late_write {
            assert!(takes_writes(&sides.from).await);
        }
        gate.open();
        running.wait().await.exits(has_late_write.into());
        assert_eq!(takes_writes(&sides.from).await, has_late_write);
    }
}

#[tokio::test]
async fn a_block_that_still_waits_for_a_write_is_lifted_for_good() {
    let server = Server::shared();
    let index = server.index("slow");
    index.create(json!({ "settings": { "number_of_replicas": 0 } })).await;
    assert!(takes_writes(&index).await);
    let name = index.name();
    let script = "String text = 'x'; for (int n = 0; n < 20; n++) { text += text; } \
        long began = System.currentTimeMillis(); \
        while (System.currentTimeMillis() - began < 3000) { text.indexOf('xy'); }";
    let update =
        format!("{}\n{}\n", json!({ "update": { "_id": "late" } }), json!({ "script": script }));
    let shows = async |path: &str, text: &str| {
        until(text, async || server.request_text("GET", path, None).await.1.contains(text)).await;
    };
    let cluster = cluster_of(&server);
    let names = [name.to_owned()];

    let bulk = format!("{name}/_bulk");
    let write = server.request_text("POST", &bulk, Some(update));
    let block_and_lift = async {
        shows("_tasks?actions=*bulk*&detailed", name).await;
        let lift = async {
            shows(&format!("{name}/_settings"), "blocks").await;
            write_block::lift(&cluster, &names).await.unwrap();
        };
        // The request of a run that was killed. It may fail, as its block is lifted.
        drop(tokio::join!(write_block::put(&cluster, &names), lift));
    };
    tokio::join!(write, block_and_lift);
    assert!(takes_writes(&index).await);
}
