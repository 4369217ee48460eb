//! `--seed`: the first copy comes from a snapshot, and only the changes from the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex, TestRepository};
use futures::future::join_all;
use serde_json::json;

use super::{IN_FULL, Sides, Write, delete, put, routed, try_to_write};
use crate::support::{Command, until};

/// Elasticsearch 6 needs a type.
async fn write(index: &TestIndex, writes: impl IntoIterator<Item = Write>) {
    let kind = if index.server().url() == Server::legacy().url() { "/_doc" } else { "" };
    assert!(try_to_write(index.server(), &format!("{}{kind}", index.name()), writes).await);
}

async fn snapshot_of(sides: &Sides) -> TestRepository {
    let repository = sides.from.server().repository(json!({})).await;
    repository.take("first", sides.from.name()).await;
    repository
}

fn seeded(sides: &Sides, repository: &TestRepository) -> Command {
    sides.mirror().args(["--seed", &repository.address("")])
}

async fn reopen(sides: &Sides) {
    for step in ["_close", "_open?wait_for_active_shards=1"] {
        sides.from.server().ok("POST", &format!("{}/{step}", sides.from.name()), None).await;
    }
}

/// The target gets the snapshot's version of each changed document first, which shows in its counts.
#[tokio::test]
async fn on_every_server_the_snapshot_is_copied_and_then_caught_up_with_its_deletes() {
    let on = async |server: Server| {
        let sides = Sides::between(&server, &Server::shared(), 600).await;
        write(&sides.from, [put(1, json!({ "n": -1 })), delete(2)]).await;
        write(&sides.from, [routed(put("r", json!({ "n": 0 })), "north")]).await;
        let repository = snapshot_of(&sides).await;
        write(&sides.from, [put(3, json!({ "n": -3 })), put("new", json!({})), delete(4)]).await;
        write(&sides.from, [routed(delete("r"), "north")]).await;

        let command = || seeded(&sides, &repository).args(["--keep-versions"]);
        command().run().await.exits(0).never_says(IN_FULL);
        assert_eq!(sides.moved(), [600 + 2, 2, 0], "{}", server.version().await);
        sides.assert_equal().await;

        // The same command goes on working once the snapshot is gone.
        let again = command();
        drop(repository);
        write(&sides.from, [delete(5)]).await;
        again.run().await.exits(0).never_says(IN_FULL);
        assert_eq!(sides.moved(), [0, 1, 0]);
        sides.assert_equal().await;
    };
    join_all(Server::all().into_iter().chain([Server::legacy()]).map(on)).await;
}

#[tokio::test]
async fn a_large_shard_with_nested_objects_keeps_its_versions_and_is_not_read_from_the_cluster() {
    let sides = Sides::new(0).await;
    let nested = json!({ "properties": { "parts": { "type": "nested" } } });
    sides.from.server().ok("PUT", &format!("{}/_mapping", sides.from.name()), Some(nested)).await;
    // Enough rising numbers in one segment for Lucene to pack them in blocks.
    let document = |n: usize| json!({ "parts": vec![json!({ "n": n }); 14] });
    write(&sides.from, (0..3000).map(|n| routed(put(n, document(n)), "one"))).await;
    write(&sides.from, [routed(put(7, document(0)), "one")]).await;
    let merge = format!("{}/_forcemerge?max_num_segments=1", sides.from.name());
    sides.from.refresh().await;
    sides.from.server().ok("POST", &merge, None).await;
    let repository = snapshot_of(&sides).await;
    write(&sides.from, [routed(delete(2900), "one")]).await;

    let pages = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&pages);
    let proxy = Proxy::start(sides.from.server().url(), move |request| {
        let asks_for_documents = request.text().contains(r#""_source":true"#);
        counted.fetch_add(asks_for_documents.into(), Ordering::Relaxed);
        Fault::Pass
    });
    let mirror = sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    let flags = ["--keep-versions", "--seed", &repository.address("")];
    mirror.args(flags).run().await.exits(0).never_says(IN_FULL);
    assert_eq!(sides.moved(), [3000, 1, 0]);
    assert!((1..=2).contains(&pages.load(Ordering::Relaxed)), "{pages:?}");
    sides.assert_equal().await;
    let path = format!("{}/_doc/7?routing=one", sides.to.name());
    assert_eq!(sides.to.server().ok("GET", &path, None).await["_version"], 2);
}

#[tokio::test]
async fn a_snapshot_of_another_history_or_index_is_refused_before_a_target_is_made() {
    let sides = Sides::new(10).await;
    let repository = snapshot_of(&sides).await;
    let server = sides.from.server();
    server.ok("POST", &format!("{}/_close", sides.from.name()), None).await;
    repository.restore_on(server, "first").await;
    for flags in [&[][..], &["--dry-run"]] {
        seeded(&sides, &repository).args(flags).run().await.exits(1).says("another history");
    }
    let other = Sides::new(1).await;
    seeded(&other, &repository).run().await.exits(1).says("none of the input's indices");
    sides.mirror().args(["--seed", "none"]).run().await.exits(2).says("seed must be");
    assert!(!sides.to.exists().await && !other.to.exists().await);
}

#[tokio::test]
async fn a_shard_that_has_restarted_since_its_snapshot_is_read_from_the_cluster() {
    let sides = Sides::new(30).await;
    let repository = snapshot_of(&sides).await;
    reopen(&sides).await;
    write(&sides.from, [delete(0)]).await;
    seeded(&sides, &repository).run().await.exits(0).says("restarted or failed over");
    assert_eq!(sides.moved(), [29, 0, 0]);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_seeding_that_was_killed_ends_right_with_the_seed_or_without() {
    let finish = async |with_seed: bool| {
        let sides = Sides::new(1500).await;
        let repository = snapshot_of(&sides).await;
        write(&sides.from, (0..1500).step_by(10).map(delete)).await;
        let running = seeded(&sides, &repository).args(["--rate", "200"]).spawn();
        until("some documents", async || sides.to.count().await > 100).await;
        assert_eq!(running.kill().await.code, -9);

        let again = if with_seed { seeded(&sides, &repository) } else { sides.mirror() };
        again.run().await.exits(0).never_says("is not used");
        sides.assert_equal().await;
    };
    tokio::join!(finish(true), finish(false));
}
