//! A target that was cut over to belongs to the application.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe_testkit::{Fault, Proxy, Request, Server};
use serde_json::json;

use super::{Gate, Sides, contents, put, setting, try_to_write, write};
use crate::support::until;

pub(super) fn marks_the_cut_over(request: &Request) -> bool {
    request.method == "PUT" && request.json()["_meta"]["es_pipe_mirror"]["cut_over"].is_string()
}

#[tokio::test]
async fn a_slower_mirror_leaves_the_documents_and_the_final_pipeline_alone() {
    // It is held once it has planned, and once it is about to compare.
    let moments: [fn(&Request) -> bool; 2] =
        [|request| request.method == "PUT", |request| request.path.contains("/_search")];
    for moment in moments {
        let sides = Sides::new(20).await;
        let server = &Server::shared();
        let name = sides.from.name();
        let pipeline = format!("_ingest/pipeline/{name}");
        server.ok("PUT", &pipeline, Some(json!({ "processors": [] }))).await;
        let settings = json!({ "index.final_pipeline": name });
        server.ok("PUT", &format!("{name}/_settings"), Some(settings)).await;
        sides.mirror().run().await.exits(0);
        assert_eq!(setting(&sides.to, "index.final_pipeline").await, name);

        let gate = Gate::default();
        let slow = gate.before(server, moment);
        let slower =
            sides.sandbox.command([&sides.from.url(), &slow.url_of(&sides.to), "--mirror"]).spawn();
        gate.reached().await;
        sides.mirror().args(["--cut-over"]).run().await.exits(0);
        write(&sides.to, [put("live", json!({})), put(1, json!({ "n": 0 }))]).await;
        let live = contents(&sides.to).await;
        gate.open();

        slower.wait().await.exits(1).says("was cut over to during this run");
        sides.mirror().run().await.exits(1).says("was cut over to");
        assert_eq!(contents(&sides.to).await, live);
        assert_eq!(setting(&sides.to, "index.final_pipeline").await, name);
        drop(sides);
        server.ok("DELETE", &pipeline, None).await;
    }
}

#[tokio::test]
async fn the_rerun_of_a_cut_over_that_was_killed_after_its_mark_keeps_the_new_writes() {
    for is_target_down_first in [false, true] {
        let sides = Sides::new(20).await;
        let is_down = Arc::new(AtomicBool::new(false));
        let down = Arc::clone(&is_down);
        let proxy = Proxy::start(sides.to.server().url(), move |request| match request {
            _ if down.load(Ordering::Relaxed) => Fault::status(503),
            request if marks_the_cut_over(request) => Fault::StallAfter,
            _ => Fault::Pass,
        });
        let cut_over =
            || sides.through(&sides.from.url(), &proxy.url_of(&sides.to)).args(["--cut-over"]);
        let running = cut_over().spawn();
        let name = sides.to.name();
        until("the mark", async || {
            let (_, index) = sides.to.server().request("GET", name, None).await;
            index[name]["mappings"]["_meta"]["es_pipe_mirror"]["cut_over"].is_string()
        })
        .await;
        running.kill().await.exits(-9);
        write(&sides.to, [put("live", json!({}))]).await;

        if is_target_down_first {
            is_down.store(true, Ordering::Relaxed);
            cut_over().args(["--retry-for", "200ms"]).run().await.exits(1).says("lifted the block");
            is_down.store(false, Ordering::Relaxed);
            cut_over().run().await.exits(1).says("was cut over to");
        } else {
            cut_over().run().await.exits(0).says("by an earlier run");
        }
        assert_eq!(sides.to.count().await, 21);
        let late = [put("late", json!({}))];
        let takes_writes = try_to_write(sides.from.server(), sides.from.name(), late).await;
        assert_eq!(takes_writes, is_target_down_first);
    }
}
