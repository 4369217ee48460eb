//! A mirror that is run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use super::{CHECKPOINT, IN_FULL, Sides, contents, delete, put, routed, setting, write};
use crate::support::until;

/// Three writes and three deletes, as a target sees them.
async fn change(sides: &Sides) {
    let changes = [put(1, json!({ "n": -1 })), put("new", json!({})), delete(2), delete(599)];
    write(
        &sides.from,
        changes.into_iter().chain([put(3, json!({})), delete(3), put(4, json!({}))]),
    )
    .await;
}

#[tokio::test]
async fn between_any_two_servers_only_the_changes_move() {
    let pairs = Server::others().into_iter().enumerate().map(|(nth, other)| match nth % 2 {
        0 => (Server::shared(), other),
        _ => (other, Server::shared()),
    });
    for (old, new) in pairs {
        let sides = Sides::between(&old, &new, 600).await;
        sides.mirror().run().await.exits(0);
        assert_eq!(sides.moved(), [600, 0, 0]);
        assert_eq!(setting(&sides.to, "index.number_of_shards").await, "3");

        change(&sides).await;
        sides.mirror().run().await.exits(0).never_says(IN_FULL);
        assert_eq!(sides.moved(), [3, 3, 0], "from {} to {}", old.url(), new.url());
        sides.assert_equal().await;
    }
}

#[tokio::test]
async fn replicas_and_refresh_are_off_only_during_the_first_copy() {
    let sides = Sides::new(10).await;
    let mut is_first = true;
    let proxy = Proxy::start(sides.to.server().url(), move |request| {
        if request.is_bulk() && std::mem::take(&mut is_first) { Fault::Stall } else { Fault::Pass }
    });
    let mirror = || sides.through(&sides.from.url(), &proxy.url_of(&sides.to));
    let settings = async || {
        [
            setting(&sides.to, "index.number_of_replicas").await,
            setting(&sides.to, "index.refresh_interval").await,
        ]
    };
    let running = mirror().spawn();
    proxy.wait_for(|request| request.is_bulk()).await;
    running.kill().await;
    assert_eq!(settings().await, ["0", "-1"]);

    // What was read and never arrived is no loss, and no reason to compare.
    write(&sides.from, [delete(1), put(2, json!({}))]).await;
    mirror().run().await.exits(0).never_says(IN_FULL);
    assert_eq!(settings().await, ["1", "1h"]);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_document_is_its_id_and_its_routing() {
    let sides = Sides::new(0).await;
    let routings = ["a", "b", "c", "d", "e", "f"];
    let everywhere =
        |id| routings.map(|routing| routed(put(id, json!({ "in": routing })), routing));
    write(&sides.from, everywhere("x").into_iter().chain(everywhere("y"))).await;
    sides.mirror().run().await.exits(0);
    assert!(sides.to.count().await > 2);

    // This takes the place of another routing's document in the same shard.
    write(&sides.from, [routed(put("x", json!({})), "a"), routed(delete("y"), "f")]).await;
    sides.mirror().run().await.exits(0).never_says(IN_FULL);
    assert_eq!(sides.moved(), [1, 1, 0]);
    sides.assert_equal().await;

    // With one shard, the target cannot keep them apart.
    let narrow = sides.to.server().index("narrow");
    narrow.create(json!({})).await;
    let ran =
        sides.sandbox.run([&sides.from.url(), &narrow.url(), "--mirror", "--take-over"]).await;
    ran.exits(1).says("several routings");
}

#[tokio::test]
async fn without_its_checkpoint_or_its_ledger_it_compares_both_sides() {
    let sides = Sides::new(600).await;
    let bare = [&sides.from.url(), &sides.to.url(), "--mirror", "--report", "report.json"];
    sides.sandbox.run(bare).await.exits(0);
    change(&sides).await;
    sides.sandbox.run(bare).await.exits(0);
    assert_eq!((sides.moved(), sides.sandbox.files()), ([3, 3, 595], vec!["report.json".into()]));

    sides.mirror().run().await.exits(0);
    std::fs::remove_dir_all(sides.sandbox.path(format!("{CHECKPOINT}.ledger"))).unwrap();
    write(&sides.from, [delete(7), put("newer", json!({}))]).await;
    sides.mirror().run().await.exits(0).says("the ledger is missing");
    assert_eq!(sides.moved(), [1, 1, 597]);
    sides.assert_equal().await;
}

#[tokio::test]
async fn what_something_else_did_to_the_target_is_undone() {
    let sides = Sides::new(20).await;
    sides.mirror().run().await.exits(0);
    write(&sides.to, [put(1, json!({ "n": 0 })), delete(2), put("stray", json!({}))]).await;
    sides.mirror().run().await.exits(0).says("something else has written to the target");
    sides.assert_equal().await;
}

#[tokio::test]
async fn after_a_failover_both_sides_are_compared() {
    let sides = Sides::new(20).await;
    sides.mirror().run().await.exits(0);
    // Reopening an index gives each shard a new primary term, as a failover does.
    let (server, name) = (sides.from.server(), sides.from.name());
    server.ok("POST", &format!("{name}/_close"), None).await;
    sides.mirror().run().await.exits(1).says("it is closed");
    server.ok("POST", &format!("{name}/_open"), None).await;
    write(&sides.from, [delete(1)]).await;
    sides.mirror().run().await.exits(0).says("has failed over or restarted");
    assert_eq!(sides.moved(), [0, 1, 19]);
}

#[tokio::test]
async fn a_source_that_withholds_its_statistics_is_compared_in_full() {
    let sides = Sides::new(600).await;
    let proxy = Proxy::start(sides.from.server().url(), |request| {
        if request.path.contains("/_stats") { Fault::status(403) } else { Fault::Pass }
    });
    let mirror = || sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    mirror().run().await.exits(0).says("does not tell its sequence numbers");
    change(&sides).await;
    mirror().run().await.exits(0);
    assert_eq!(sides.moved(), [3, 3, 595]);

    write(&sides.from, [delete(9)]).await;
    mirror().args(["--cut-over"]).run().await.exits(0).says("while writes are blocked");
    sides.assert_equal().await;
}

#[tokio::test]
async fn writes_beyond_the_durable_numbers_arrive_and_can_still_be_deleted() {
    let sides = Sides::new(0).await;
    let proxy =
        Proxy::start(sides.from.server().url(), |request| match request.path.contains("/_stats") {
            true => Fault::rewrite_json(|body| {
                let indices = body["indices"].as_object_mut().unwrap().values_mut();
                for copies in
                    indices.flat_map(|index| index["shards"].as_object_mut().unwrap().values_mut())
                {
                    copies[0]["seq_no"]["global_checkpoint"] = (-1).into();
                }
            }),
            false => Fault::Pass,
        });
    for writes in [[put(1, json!({})), put(2, json!({}))], [delete(1), put(3, json!({}))]] {
        write(&sides.from, writes).await;
        let ran = sides.through(&proxy.url_of(&sides.from), &sides.to.url()).run().await;
        ran.exits(0).never_says(IN_FULL);
        sides.assert_equal().await;
    }
}

#[tokio::test]
async fn a_rejected_document_fails_every_run_until_it_is_mended() {
    let sides = Sides::new(5).await;
    sides.to.create(json!({ "mappings": { "properties": { "day": { "type": "date" } } } })).await;
    write(&sides.from, [put("bad", json!({ "day": "soon" }))]).await;
    sides.mirror().args(["--take-over"]).run().await.exits(3).says("soon");
    sides.mirror().run().await.exits(3);
    write(&sides.from, [delete("bad")]).await;
    sides.mirror().run().await.exits(0);
    sides.assert_equal().await;
}

#[tokio::test]
async fn transforms_apply_and_small_windows_and_large_documents_fit() {
    let sides = Sides::new(30).await;
    let window = json!({ "index.max_result_window": 7 });
    sides.from.server().ok("PUT", &format!("{}/_settings", sides.from.name()), Some(window)).await;
    let mirror = || sides.mirror().args(["--set", "moved=yes", "--verify", "--memory", "1MiB"]);
    mirror().run().await.exits(0);
    let large = |n| put(n, json!({ "n": n, "text": " ".repeat(100_000) }));
    write(&sides.from, (0..20).map(delete).chain((40..46).map(large))).await;
    mirror().run().await.exits(0);
    assert_eq!(sides.moved(), [6, 20, 16]);

    let window = json!({ "index.max_result_window": null });
    sides.to.server().ok("PUT", &format!("{}/_settings", sides.to.name()), Some(window)).await;
    let held = contents(&sides.to).await;
    assert!(held.len() == 16 && held.iter().all(|(.., source)| source.contains("\"moved\"")));
    sides.mirror().run().await.exits(1).says("other transforms");
}

#[tokio::test]
async fn a_429_hides_no_other_writer() {
    let sides = Sides::new(20).await;
    let is_busy = Arc::new(AtomicBool::new(false));
    let busy = Arc::clone(&is_busy);
    let proxy = Proxy::start(sides.to.server().url(), move |request| {
        let is_refused = request.is_bulk() && busy.load(Ordering::Relaxed);
        if is_refused { Fault::status(429) } else { Fault::Pass }
    });
    let mirror = || sides.through(&sides.from.url(), &proxy.url_of(&sides.to));
    mirror().run().await.exits(0);

    for gives_up in [false, true] {
        write(&sides.from, [put(1, json!({}))]).await;
        is_busy.store(true, Ordering::Relaxed);
        let sent = proxy.bulk_requests().len();
        let mut running = None;
        if gives_up {
            mirror().args(["--retry-for", "200ms"]).run().await.exits(1);
        } else {
            running = Some(mirror().spawn());
            until("a 429", async || proxy.bulk_requests().len() > sent + 1).await;
        }
        write(&sides.to, [put(2, json!({ "edited": true }))]).await;
        is_busy.store(false, Ordering::Relaxed);
        let ran = running.unwrap_or_else(|| mirror().spawn()).wait().await;
        ran.exits(0).says("something else has written to the target");
        sides.assert_equal().await;
    }
}
