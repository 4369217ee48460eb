//! `--changes`: a consumer that applies the lines in order becomes equal to the index.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe::{FileCheckpoint, IndexChanges, contract};
use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{LiveWriter, Sides, contents, delete, put, random_writes, routed, write};
use crate::contracts::client;
use crate::support::{Command, documents, run_until_spent};

const LEDGER: &str = "feed.json.ledger";

/// A consumer's store, by index, id and routing.
#[derive(Debug, Default, PartialEq)]
struct Store(BTreeMap<(String, String, Option<String>), Value>);

impl Store {
    /// Returns the number of lines.
    fn apply(&mut self, lines: &str) -> usize {
        for mut line in documents(lines) {
            let text = |name: &str| line[name].as_str().map(String::from);
            let key = (text("_index").unwrap(), text("_id").unwrap(), text("_routing"));
            match line["op"].as_str().unwrap() {
                "index" => self.0.insert(key, line["_source"].take()),
                "delete" => self.0.remove(&key),
                other => panic!("{other} is no op"),
            };
        }
        lines.lines().count()
    }

    async fn of(indices: &[&TestIndex]) -> Self {
        let mut store = Self::default();
        for index in indices {
            for (id, routing, source) in contents(index).await {
                store.0.insert((index.name().into(), id, routing), source.parse().unwrap());
            }
        }
        store
    }
}

fn feed(sides: &Sides, input: &str, output: &str) -> Command {
    sides.sandbox.command([input, output, "--changes", "--checkpoint", "feed.json"])
}

#[tokio::test]
async fn each_run_gives_only_what_changed_on_every_server() {
    for server in Server::all().into_iter().chain([Server::legacy()]) {
        let sides = Sides::between(&server, &server, 30).await;
        let run = async || feed(&sides, &sides.from.url(), "-").run().await.exits(0).stdout;
        let mut store = Store::default();
        assert_eq!(store.apply(&run().await), 30);
        assert_eq!(run().await, "");
        if !server.version().await.contains(" 6.") {
            write(&sides.from, [put(1, json!({})), put(99, json!({})), delete(2)]).await;
            assert_eq!(store.apply(&run().await), 3);
            assert_eq!(run().await, "");
        }
        assert_eq!(store, Store::of(&[&sides.from]).await);
    }
}

#[tokio::test]
async fn a_consumer_converges_after_a_failover_a_lost_ledger_and_a_recreated_index() {
    let sides = Sides::new(20).await;
    let (server, name) = (sides.from.server(), sides.from.name());
    let run = || feed(&sides, &sides.from.url(), "-");
    let mut store = Store::default();
    let first = run().run().await.exits(0).stdout;
    store.apply(&first);

    // Reopening an index gives each shard a new primary term, as a failover does.
    write(&sides.from, [delete(1)]).await;
    server.ok("POST", &format!("{name}/_close"), None).await;
    server.ok("POST", &format!("{name}/_open"), None).await;
    assert_eq!(store.apply(&run().run().await.exits(0).says("read anew").stdout), 20);
    assert_eq!(store, Store::of(&[&sides.from]).await);

    std::fs::remove_dir_all(sides.sandbox.path(LEDGER)).unwrap();
    write(&sides.from, [delete(2)]).await;
    assert_eq!(run().run().await.exits(1).says("--held FILE").stdout, "");
    sides.sandbox.write("held.ndjson", first);
    store.apply(&run().args(["--held", "held.ndjson"]).run().await.exits(0).stdout);
    assert_eq!(store, Store::of(&[&sides.from]).await);
    assert_eq!(run().run().await.exits(0).stdout, "");

    server.ok("DELETE", name, None).await;
    write(&sides.from, [put(3, json!({ "new": true }))]).await;
    assert_eq!(run().run().await.exits(1).says("recreated or restored").stdout, "");
    store.apply(&run().args(["--start-over"]).run().await.exits(0).stdout);
    assert_eq!(store, Store::of(&[&sides.from]).await);
}

#[tokio::test]
async fn an_index_that_leaves_a_pattern_by_deletion_takes_its_documents_along() {
    let sides = Sides::new(5).await;
    let second = sides.from.server().adopt(&format!("{}-2", sides.from.name()));
    write(&second, [put(1, json!({})), routed(put(2, json!({})), "r")]).await;
    let pattern = format!("{}*", sides.from.url());
    let mut store = Store::default();
    for _ in 0..2 {
        store.apply(&feed(&sides, &pattern, "-").run().await.exits(0).stdout);
        assert_eq!(store, Store::of(&[&sides.from, &second]).await);
        second.server().ok("DELETE", second.name(), None).await;
        store.apply(&feed(&sides, &pattern, "-").run().await.exits(0).stdout);
        assert_eq!(store, Store::of(&[&sides.from]).await);
        write(&second, [put(7, json!({}))]).await;
    }
}

#[tokio::test]
async fn a_document_whose_routing_changed_survives_in_an_output_with_one_shard() {
    let sides = Sides::new(0).await;
    sides.to.create(json!({ "settings": { "number_of_shards": 1 } })).await;
    write(&sides.from, [routed(put(1, json!({ "n": 1 })), "a")]).await;
    let run = || feed(&sides, &sides.from.url(), &sides.to.url()).run();
    run().await.exits(0);
    write(&sides.from, [routed(delete(1), "a"), routed(put(1, json!({ "n": 2 })), "b")]).await;
    run().await.exits(0);
    sides.assert_equal().await;
    assert_eq!(sides.to.count().await, 1);
}

#[tokio::test]
async fn a_document_that_moves_between_merged_indices_survives_and_a_deleted_output_is_noticed() {
    let sides = Sides::new(2).await;
    let second = sides.from.server().adopt(&format!("{}-2", sides.from.name()));
    write(&second, [put(5, json!({ "n": 5.5 }))]).await;
    let pattern = format!("{}*", sides.from.url());
    let run = || feed(&sides, &pattern, &sides.to.url()).args(["--merge"]).run();
    run().await.exits(0);
    write(&second, [delete(5), put(0, json!({ "n": 0.5 }))]).await;
    write(&sides.from, [delete(0), put(5, json!({ "n": 5.5 }))]).await;
    run().await.exits(0);
    assert_eq!(sides.to.count().await, 3);

    sides.to.server().ok("DELETE", sides.to.name(), None).await;
    run().await.exits(1).says("is gone");
}

#[tokio::test]
async fn a_checkpoint_that_is_put_back_does_not_miss_the_deletes_since() {
    let sides = Sides::new(5).await;
    let run = || feed(&sides, &sides.from.url(), "-").run();
    run().await.exits(0);
    let old = sides.sandbox.read("feed.json");
    write(&sides.from, [delete(1)]).await;
    run().await.exits(0);
    sides.sandbox.write("feed.json", old);
    run().await.exits(1).says("--held FILE");
}

#[tokio::test]
async fn what_would_give_wrong_changes_is_refused() {
    let sides = Sides::new(3).await;
    let alias = format!("{}-few", sides.from.name());
    let filter = json!({ "filter": { "term": { "n": 1 } } });
    let server = sides.from.server();
    server.ok("PUT", &format!("{}/_alias/{alias}", sides.from.name()), Some(filter)).await;
    let partial = format!("{}/{alias}", server.url());
    feed(&sides, &partial, "-").run().await.exits(2).says("shows only a part");
    let from = sides.from.url();
    feed(&sides, &from, "-").args(["--query", "n:1"]).run().await.exits(2).says("whole indices");
    feed(&sides, &from, &from).run().await.exits(2);
    let rolling = format!("{}-all", sides.to.name());
    let second = server.adopt(&format!("{}-2", sides.to.name()));
    sides.to.create(json!({ "aliases": { &rolling: {} } })).await;
    second.create(json!({ "aliases": { &rolling: { "is_write_index": true } } })).await;
    let rolling = format!("{}/{rolling}", server.url());
    sides.sandbox.run([&from, &rolling, "--changes"]).await.exits(1).says("stands for 2 indices");
    feed(&sides, &from, "out.csv").run().await.exits(2);
    feed(&sides, &from, "nightly/").run().await.exits(2);
}

#[tokio::test]
async fn whatever_happens_between_and_during_runs_the_file_of_changes_adds_up_to_the_index() {
    const IDS: usize = 600;
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (sides, mut random) = (Sides::new(IDS).await, fastrand::Rng::with_seed(seed));
    let (server, name) = (sides.from.server(), sides.from.name());
    // A run is killed at its nth request, so that a slow machine meets the same moments.
    let requests_left = Arc::new(AtomicUsize::new(usize::MAX));
    let left = Arc::clone(&requests_left);
    let proxy = Proxy::start(server.url(), move |_| {
        match left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)) {
            Ok(_) => Fault::Pass,
            Err(_) => Fault::Stall,
        }
    });
    let run = || feed(&sides, &proxy.url_of(&sides.from), "changes.ndjson");

    let mut kills = 0;
    for step in 0..12 {
        let count = random.usize(1..150);
        write(&sides.from, random_writes(&mut random, IDS, count)).await;
        if step % 5 == 2 {
            server.ok("POST", &format!("{name}/_close"), None).await;
            server.ok("POST", &format!("{name}/_open"), None).await;
        }
        let writer = random.bool().then(|| LiveWriter::start(&sides.from, IDS, random.u64(..)));
        let allowed = if step % 4 == 3 { usize::MAX } else { random.usize(12..45) };
        requests_left.store(allowed, Ordering::Relaxed);
        let ran = run_until_spent(run(), &requests_left).await;
        if let Some(writer) = writer {
            writer.stop().await;
        }
        if ran.code == -9 { kills += 1 } else { drop(ran.exits(0)) }
    }
    requests_left.store(usize::MAX, Ordering::Relaxed);
    run().run().await.exits(0);
    assert!(kills >= 3, "only {kills} runs were killed");

    let mut store = Store::default();
    store.apply(&sides.sandbox.read("changes.ndjson"));
    assert_eq!(store, Store::of(&[&sides.from]).await);
    sides.to.create(json!({ "settings": { "number_of_shards": 3 } })).await;
    sides.sandbox.run(["changes.ndjson", &sides.to.url()]).await.exits(0);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_typed_stream_follows_and_goes_on_after_what_was_taken() {
    #[derive(serde::Deserialize)]
    struct Numbered {
        n: f64,
    }
    let sides = Sides::new(3).await;
    let changes = |follows| {
        let store = FileCheckpoint::new(sides.sandbox.path("feed.json"));
        IndexChanges::new(client(sides.from.server()), sides.from.name())
            .ledger(sides.sandbox.path(LEDGER))
            .follow(follows)
            .into_stream::<Numbered, _>(|pipeline| pipeline.checkpoint(store))
    };
    assert_eq!(changes(false).try_collect::<Vec<_>>().await.unwrap().len(), 3);

    let mut following = changes(true);
    write(&sides.from, [put(7, json!({ "n": 7.5 }))]).await;
    let change = following.try_next().await.unwrap().unwrap();
    assert_eq!((&*change.id, change.document.map(|it| it.n)), ("7", Some(7.5)));
    write(&sides.from, [delete(0)]).await;
    let change = following.try_next().await.unwrap().unwrap();
    assert_eq!((&*change.index, &*change.id), (sides.from.name(), "0"));
    assert!(change.document.is_none());
}

#[tokio::test]
async fn the_feed_keeps_the_contract_of_a_source() {
    let sides = Sides::new(40).await;
    let changes = IndexChanges::new(client(sides.from.server()), sides.from.name())
        .ledger(sides.sandbox.path(LEDGER));
    contract::check_source(|| changes.clone()).await.unwrap();
}
