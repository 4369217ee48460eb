//! `--cut-over`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use es_pipe_testkit::{Fault, Proxy, Request, Server};
use serde_json::json;

use super::{CHECKPOINT, IN_FULL, LiveWriter, Sides, delete, put, takes_writes, write};
use crate::support::{BINARY, Command, Signal, documents};

/// Proxies to both sides. The target's gives `fault` to requests under the block, while armed.
struct Trap {
    old: Proxy,
    new: Proxy,
    is_armed: Arc<AtomicBool>,
    has_sprung: Arc<AtomicBool>,
}

impl Trap {
    fn set(sides: &Sides, fault: fn(&Request) -> Fault) -> Self {
        let [is_blocked, is_armed, has_sprung] =
            [false, true, false].map(|on| Arc::new(AtomicBool::new(on)));
        let blocked = Arc::clone(&is_blocked);
        let old = Proxy::start(sides.from.server().url(), move |request| {
            if request.method == "PUT" {
                blocked.store(request.path.contains("/_block"), Ordering::Relaxed);
            }
            Fault::Pass
        });
        let (armed, sprung) = (Arc::clone(&is_armed), Arc::clone(&has_sprung));
        let new = Proxy::start(sides.to.server().url(), move |request| {
            let is_due = is_blocked.load(Ordering::Relaxed) && armed.load(Ordering::Relaxed);
            sprung.fetch_or(is_due, Ordering::Relaxed);
            if is_due { fault(request) } else { Fault::Pass }
        });
        Self { old, new, is_armed, has_sprung }
    }

    fn mirror(&self, sides: &Sides) -> Command {
        sides.through(&self.old.url_of(&sides.from), &self.new.url_of(&sides.to))
    }

    async fn sprung(&self) {
        crate::support::until("the block", async || self.has_sprung.swap(false, Ordering::Relaxed))
            .await;
    }
}

#[tokio::test]
async fn under_a_live_writer_both_sides_end_equal_and_the_source_blocked() {
    let mut old = Server::shared();
    for server in Server::others() {
        old = if server.version().await.starts_with("elasticsearch 7") { server } else { old };
    }
    let sides = Sides::between(&old, &Server::shared(), 2000).await;
    let writer = LiveWriter::start(&sides.from, 2500, 1);
    let cut_over = || sides.mirror().args(["--cut-over"]);
    let ran = cut_over().run().await.exits(0).says("Writes were blocked for").never_says(IN_FULL);
    writer.stop().await;
    sides.assert_equal().await;
    assert!(!takes_writes(&sides.from).await);
    let status = sides.sandbox.run(["status", CHECKPOINT, "--json"]).await.exits(0);
    assert!(status.stdout.contains("\"cut_over\": true"), "{}", status.stdout);

    // The target is in use now, and a mirror that was left in a schedule must not undo that.
    write(&sides.to, [put("live", json!({}))]).await;
    cut_over().run().await.exits(0).says("Writes were blocked for");
    sides.mirror().args(["--take-over"]).run().await.exits(1).says("was cut over to");
    sides.mirror().args(["--start-over"]).run().await.exits(1).says("was cut over to");
    assert_eq!(sides.to.count().await, sides.from.count().await + 1);

    let command = sides.sandbox.report()["mirror"]["lift_command"].take();
    let command = command
        .as_str()
        .or(ran.stderr.lines().find_map(|line| line.trim().strip_prefix("curl")))
        .unwrap();
    let [_, url, .., body, _] = command.split('\'').collect::<Vec<_>>()[..] else {
        panic!("{command}")
    };
    assert_eq!(
        old.request_text("PUT", url.strip_prefix(old.url()).unwrap(), Some(body.into())).await.0,
        200
    );
    assert!(takes_writes(&sides.from).await);
    cut_over().run().await.exits(1).says("open to writes since");
}

#[tokio::test]
async fn a_failure_or_a_signal_lifts_the_block_and_so_does_the_run_after_a_kill() {
    let sides = Sides::new(20).await;
    let trap = Trap::set(&sides, |_| Fault::status(503));
    let cut_over = || trap.mirror(&sides).args(["--cut-over"]);
    let failed = cut_over().args(["--retry-for", "200ms"]).run().await;
    failed.exits(1).says("the source takes writes again");
    trap.sprung().await;
    assert!(takes_writes(&sides.from).await);

    let running = cut_over().spawn();
    trap.sprung().await;
    running.signal(Signal::SIGINT);
    running.wait().await.exits(130);
    assert!(takes_writes(&sides.from).await);

    for rerun in [&[][..], &["--cut-over"]] {
        trap.has_sprung.store(false, Ordering::Relaxed);
        trap.is_armed.store(true, Ordering::Relaxed);
        let running = cut_over().spawn();
        trap.sprung().await;
        running.kill().await;
        assert!(!takes_writes(&sides.from).await);
        trap.is_armed.store(false, Ordering::Relaxed);
        trap.mirror(&sides).args(rerun).run().await.exits(0).says("lifted the block");
        assert_eq!(takes_writes(&sides.from).await, rerun.is_empty());
    }
    sides.assert_equal().await;
}

#[tokio::test]
async fn counts_that_differ_under_the_block_fail_it_and_a_block_from_before_stays() {
    let sides = Sides::new(20).await;
    let trap = Trap::set(&sides, |request| match request.json()["size"] == 0 {
        true => Fault::rewrite_json(|body| body["hits"]["total"]["value"] = 21.into()),
        false => Fault::Pass,
    });
    trap.mirror(&sides)
        .args(["--cut-over"])
        .run()
        .await
        .exits(1)
        .says("holds 21 documents, not 20");
    assert!(takes_writes(&sides.from).await);

    let (server, name) = (sides.from.server(), sides.from.name());
    server.ok("PUT", &format!("{name}/_block/write"), None).await;
    trap.mirror(&sides).args(["--cut-over"]).run().await.exits(0).never_says("curl");
    assert!(trap.old.requests().iter().filter(|request| request.method == "PUT").count() == 2);
}

#[tokio::test]
async fn the_proof_names_every_difference_that_nothing_else_could_see() {
    let sides = Sides::new(40).await;
    let blind = Proxy::start(sides.to.server().url(), |request| {
        if request.path.contains("/_stats") { Fault::status(403) } else { Fault::Pass }
    });
    let mirror = || sides.through(&sides.from.url(), &blind.url_of(&sides.to));
    mirror().run().await.exits(0);
    let tampering = (0..15).map(|n| put(n, json!({}))).chain([delete(20), put("stray", json!({}))]);
    write(&sides.to, tampering).await;

    let cut_over = || mirror().args(["--cut-over", "--differences", "differences.ndjson"]);
    cut_over().run().await.exits(1).says("is not equal").says("15 different: ");
    let differences = documents(&sides.sandbox.read("differences.ndjson"));
    assert_eq!(differences.len(), 17);
    assert!(
        differences
            .contains(&json!({ "_index": sides.to.name(), "_id": "stray", "difference": "extra" }))
    );
    assert!(
        differences
            .contains(&json!({ "_index": sides.to.name(), "_id": "20", "difference": "missing" }))
    );
    let changed = differences.iter().find(|line| line["_id"] == "3").unwrap();
    assert_eq!(
        (&changed["difference"], &changed["fields"]),
        (&json!("different"), &json!(["n", "_version"]))
    );
    assert!(takes_writes(&sides.from).await);

    cut_over().run().await.exits(0);
    assert_eq!(sides.sandbox.read("differences.ndjson"), "");
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_hang_up_lifts_the_block_unless_it_is_ignored() {
    let sides = Sides::new(20).await;
    let trap = Trap::set(&sides, |_| Fault::status(503));
    let from = trap.old.url_of(&sides.from);
    let to = trap.new.url_of(&sides.to);
    for (disposition, code) in [("--default-signal=HUP", 129), ("--ignore-signal=HUP", 0)] {
        let command = sides.sandbox.program("env", [disposition, BINARY, &from, &to]);
        let running = command.args(["--mirror", "--cut-over", "--checkpoint", CHECKPOINT]).spawn();
        trap.sprung().await;
        running.signal(Signal::SIGHUP);
        trap.is_armed.store(code != 0, Ordering::Relaxed);
        running.wait().await.exits(code);
        trap.has_sprung.store(false, Ordering::Relaxed);
        assert_eq!(takes_writes(&sides.from).await, code != 0);
    }
}

#[tokio::test]
async fn the_run_after_a_kill_lifts_the_block_although_the_target_is_down() {
    let sides = Sides::new(20).await;
    let trap = Trap::set(&sides, |_| Fault::status(503));
    let cut_over = trap.mirror(&sides).args(["--cut-over"]);
    let rerun = trap.mirror(&sides).args(["--retry-for", "200ms"]);
    let running = cut_over.spawn();
    trap.sprung().await;
    running.kill().await;
    assert!(!takes_writes(&sides.from).await);
    rerun.run().await.exits(0).says("lifted the block");
    assert!(takes_writes(&sides.from).await);
}

#[tokio::test]
async fn a_block_that_is_slow_is_waited_for_and_one_that_lands_late_is_lifted() {
    let sides = Sides::new(3).await;
    let is_lost = Arc::new(AtomicBool::new(true));
    let lost = Arc::clone(&is_lost);
    let proxy = Proxy::start(sides.from.server().url(), move |request| {
        match (request.path.contains("/_block"), lost.load(Ordering::Relaxed)) {
            (true, true) => Fault::DropBefore,
            (true, false) => Fault::DelayBefore(Duration::from_secs(4)),
            (false, _) => Fault::Pass,
        }
    });
    let mirror = || sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    let failed = mirror().args(["--cut-over", "--retry-for", "200ms"]).run().await;
    failed.exits(1).says("may still be blocked");
    sides.from.server().ok("PUT", &format!("{}/_block/write", sides.from.name()), None).await;
    mirror().run().await.exits(0).says("lifted the block");
    assert!(takes_writes(&sides.from).await);

    is_lost.store(false, Ordering::Relaxed);
    mirror().args(["--cut-over", "--timeout", "3s"]).run().await.exits(0);
}

#[tokio::test]
async fn a_repeated_cut_over_fails_once_the_target_is_emptied_or_gone() {
    let sides = Sides::new(100).await;
    let cut_over = || sides.mirror().args(["--cut-over"]).run();
    cut_over().await.exits(0).says("both sides are equal");
    cut_over().await.exits(0).says("by an earlier run");
    write(&sides.to, (0..100).map(delete)).await;
    cut_over().await.exits(1).says("has lost documents since");
    sides.to.server().ok("DELETE", sides.to.name(), None).await;
    cut_over().await.exits(1).says("has been deleted since").never_says("equal");
}
