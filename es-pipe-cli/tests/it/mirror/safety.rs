//! What a mirror refuses, with its target left alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy, Request};
use serde_json::{Value, json};

use super::{Gate, Sides, contents, delete, put, write};

fn is_lookup(request: &Request) -> bool {
    request.json()["query"]["ids"].is_object()
}

#[tokio::test]
async fn an_index_that_it_did_not_make_must_be_taken_over() {
    let sides = Sides::new(3).await;
    sides.to.load_with_ids([("theirs", "{}")]).await;
    sides.mirror().run().await.exits(1).says("is no mirror of").says("--take-over");
    sides.mirror().args(["--take-over", "--dry-run"]).run().await.exits(0);
    assert_eq!(sides.to.sources().await, ["{}"]);

    sides.mirror().args(["--take-over"]).run().await.exits(0);
    sides.assert_equal().await;

    let other = sides.from.server().index("other");
    other.load(["{}"]).await;
    sides
        .sandbox
        .run([&other.url(), &sides.to.url(), "--mirror"])
        .await
        .exits(1)
        .says("but one of");
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_source_that_was_recreated_or_emptied_needs_a_start_over() {
    let sides = Sides::new(3).await;
    let bare = [&sides.from.url(), &sides.to.url(), "--mirror", "--take-over"];
    sides.mirror().run().await.exits(0);
    let before = contents(&sides.to).await;

    write(&sides.from, (0..3).map(delete)).await;
    sides.mirror().run().await.exits(1).says("is empty").says("--start-over");
    sides.sandbox.run(bare).await.exits(1).says("is empty");

    sides.from.server().ok("DELETE", sides.from.name(), None).await;
    sides.mirror().run().await.exits(1).says("no index to follow");
    sides.from.load_with_ids((0..9).map(|n| (n + 2, "{}"))).await;
    sides.mirror().run().await.exits(1).says("recreated or restored").says("--start-over");
    sides.sandbox.run(bare).await.exits(1).says("recreated or restored");
    assert_eq!(contents(&sides.to).await, before);

    sides.mirror().args(["--start-over"]).run().await.exits(0);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_source_that_is_restored_between_the_lookup_and_the_delete_costs_nothing() {
    let sides = Sides::new(3).await;
    let mut is_restored = false;
    let proxy = Proxy::start(sides.from.server().url(), move |request| {
        is_restored |= is_lookup(request);
        if !is_restored || !request.path.contains("/_stats") {
            return Fault::Pass;
        }
        Fault::rewrite(|reply| {
            let text = String::from_utf8_lossy(&reply.body);
            reply.body = text.replace("\"history_uuid\":\"", "\"history_uuid\":\"new").into();
        })
    });
    let mirror = || sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    mirror().run().await.exits(0);
    write(&sides.from, [delete(0)]).await;
    mirror().run().await.exits(1).says("recreated or restored");
    assert_eq!(sides.to.count().await, 3);
}

#[tokio::test]
async fn an_answer_that_is_not_whole_deletes_nothing() {
    const FLAWS: [fn(&mut Value); 5] = [
        |_| {},
        |body| {
            (body["_shards"]["successful"], body["hits"]["total"]["value"]) = (0.into(), 0.into())
        },
        |body| (body["timed_out"], body["hits"]["total"]["value"]) = (true.into(), 0.into()),
        |body| (body["_shards"]["total"], body["hits"]["total"]["value"]) = (0.into(), 0.into()),
        |body| *body = json!({}),
    ];
    let (sides, flaw) = (Sides::new(3).await, Arc::new(AtomicUsize::new(FLAWS.len())));
    let chosen = Arc::clone(&flaw);
    let proxy = Proxy::start(sides.from.server().url(), move |request| {
        match FLAWS.get(chosen.load(Ordering::Relaxed)).filter(|_| is_lookup(request)) {
            Some(spoil) => Fault::rewrite_json(|body| {
                body["hits"]["hits"] = json!([]);
                spoil(body);
            }),
            None => Fault::Pass,
        }
    });
    let mirror = || {
        sides.through(&proxy.url_of(&sides.from), &sides.to.url()).args(["--retry-for", "200ms"])
    };
    mirror().run().await.exits(0);
    write(&sides.from, [put(0, json!({}))]).await;
    for nth in 0..FLAWS.len() {
        flaw.store(nth, Ordering::Relaxed);
        mirror().run().await.exits(1);
        assert_eq!(sides.to.count().await, 3, "flaw {nth}");
    }
}

#[tokio::test]
async fn what_a_mirror_cannot_honour_is_refused_before_anything_is_touched() {
    let sides = Sides::new(3).await;
    for option in [
        &["--id-field", "n"][..],
        &["--query", "n:1"],
        &["--where", ".n > 1"],
        &["--action", "create"],
        &["--shard", "0/2"],
    ] {
        sides.mirror().args(option).run().await.exits(2).says(option[0]);
    }
    let (server, name) = (sides.from.server(), sides.from.name());
    let aliases = json!({ "filter": { "term": { "n": 1.1 } } });
    server.ok("PUT", &format!("{name}/_alias/some-{name}"), Some(aliases)).await;
    let proxy = Proxy::passing(server.url());
    let (base, pattern) = (server.url(), format!("{}*", sides.from.url()));
    for (from, to, why) in [
        (sides.from.url(), proxy.url_of(&sides.from), "onto itself"),
        (sides.from.url(), base.into(), "onto itself"),
        (pattern, format!("{base}/{{_index}}-v2"), "onto itself"),
        (sides.from.url(), format!("{base}/some-{name}"), "is an alias"),
        (sides.from.url(), format!("{base}/by-{{n}}"), "{_index} alone"),
        (format!("{base}/some-{name}"), sides.to.url(), "only a part"),
        (sides.from.url(), "out.ndjson".into(), "index"),
    ] {
        sides.sandbox.run([&from, &to, "--mirror", "--take-over"]).await.exits(2).says(why);
    }
    assert!(!sides.to.exists().await);
}

#[tokio::test]
async fn losing_most_of_the_target_needs_max_shrink() {
    let sides = Sides::new(200).await;
    let bare = [&sides.from.url(), &sides.to.url(), "--mirror"];
    sides.mirror().run().await.exits(0);
    let before = contents(&sides.to).await;

    write(&sides.from, (0..200).map(delete).chain([put(1, json!({}))])).await;
    sides.mirror().run().await.exits(1).says("from 200 documents to 1").says("--max-shrink");
    sides.mirror().args(["--start-over"]).run().await.exits(1).says("--max-shrink");
    sides.sandbox.run(bare).await.exits(1).says("--max-shrink");
    assert_eq!(contents(&sides.to).await, before);

    sides.mirror().args(["--max-shrink", "100%"]).run().await.exits(0);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_source_that_is_wiped_in_mid_round_costs_nothing() {
    let sides = Sides::new(200).await;
    let gate = Gate::default();
    let proxy = gate.before(sides.from.server(), is_lookup);
    let mirror = || sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    mirror().run().await.exits(0);
    write(&sides.from, [put(0, json!({}))]).await;
    let running = mirror().spawn();
    gate.reached().await;
    write(&sides.from, (0..199).map(delete)).await;
    sides.from.refresh().await;
    gate.open();
    running.wait().await.exits(1).says("--max-shrink");
    assert_eq!(sides.to.count().await, 200);
}
