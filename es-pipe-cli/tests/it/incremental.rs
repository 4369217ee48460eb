//! A saved job on an index takes what was written since, whatever its sort.

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex, TestLoki};
use serde_json::{Value, json};

use crate::support::logs::{MILLI, assert_each_once, index_of, iso, migrate, minutes_ago, timed};
use crate::support::{Command, Sandbox, documents, sorted, until};

/// Two shards that show nothing until they are refreshed.
pub(crate) async fn create(index: &TestIndex) {
    let settings =
        json!({ "number_of_shards": 2, "number_of_replicas": 0, "refresh_interval": -1 });
    let properties =
        json!({ "at": { "type": "long" }, "t": { "type": "date" }, "k": { "type": "keyword" } });
    index.create(json!({ "settings": settings, "mappings": { "properties": properties } })).await;
}

/// Each document is known by its `n`, and sorts by its `at`.
pub(crate) async fn put(index: &TestIndex, documents: impl IntoIterator<Item = (u64, u64)>) {
    let document = |(n, at)| (n, json!({ "n": n, "at": at, "k": format!("{at:05}") }));
    index.load_with_ids(documents.into_iter().map(document)).await;
}

pub(crate) async fn filled(server: &Server, count: u64) -> TestIndex {
    let index = server.index("incremental");
    create(&index).await;
    put(&index, (0..count).map(|n| (n, n))).await;
    index
}

pub(crate) fn export(sandbox: &Sandbox, input: &str, flags: &str) -> Command {
    sandbox
        .command([input, "out-{shard}.ndjson", "--checkpoint", "state.json"])
        .args(flags.split_whitespace())
}

fn exported_lines(sandbox: &Sandbox) -> Vec<Value> {
    let output = sandbox.files().into_iter().find(|name| name.starts_with("out-"));
    documents(&sandbox.read(output.unwrap()))
}

pub(crate) fn exported(sandbox: &Sandbox) -> Vec<u64> {
    sorted(exported_lines(sandbox).iter().map(|line| line["n"].as_u64().unwrap()))
}

pub(crate) fn is_page(request: &Request) -> bool {
    request.json()["size"].as_u64() > Some(0)
        || request.path.ends_with("/scroll") && request.method == "POST"
}

/// Passes everything, but holds back the `nth` page for ever.
pub(crate) fn stalling(server: &Server, nth: usize) -> Proxy {
    let mut pages = 0;
    Proxy::start(server.url(), move |request| {
        pages += usize::from(is_page(request));
        if is_page(request) && pages == nth { Fault::Stall } else { Fault::Pass }
    })
}

/// Kills a run once it has saved that it has written at least `count` documents.
pub(crate) async fn kill_after(sandbox: &Sandbox, command: Command, count: u64) {
    let running = command.spawn();
    until("a save", async || {
        let state = std::fs::read(sandbox.path("state.json")).unwrap_or_default();
        let state: Value = serde_json::from_slice(&state).unwrap_or_default();
        state["jobs"][0]["state"]["progress"]["counts"]["written"].as_u64() >= Some(count)
    })
    .await;
    running.kill().await.exits(-9);
}

#[tokio::test]
async fn a_finished_job_takes_whatever_was_written_since() {
    let job = async |server: Server| {
        let index = filled(&server, 20).await;
        put(&index, [(20, 99_999)]).await;
        let sorts = ["", "--sort at --slices 4", "--sort at:desc", "--sort _seq_no", "--sort k"];
        let jobs = sorts.map(|flags| (Sandbox::new(), flags));
        let run_all = async |summary: &str, expected: Vec<u64>| {
            for (sandbox, flags) in &jobs {
                export(sandbox, &index.url(), flags).run().await.exits(0).says(summary);
                assert_eq!(exported(sandbox), expected, "{flags:?} on {}", server.version().await);
            }
        };
        run_all("Piped 21 of 21", sorted(0..21)).await;

        // Behind the position, at it, past it, an update, a delete, and one with no sort value
        // that no refresh has shown.
        put(&index, [(21, 3), (22, 99_999), (23, 0), (24, 50), (5, 5)]).await;
        server.ok("DELETE", &format!("{}/_doc/6", index.name()), None).await;
        server.ok("PUT", &format!("{}/_doc/25", index.name()), Some(json!({ "n": 25 }))).await;
        run_all("Piped 6 of 6", sorted((0..26).chain([5]))).await;
        run_all("Nothing new", sorted((0..26).chain([5]))).await;
    };
    futures::future::join_all(Server::all().into_iter().map(job)).await;
}

#[tokio::test]
async fn what_arrives_between_a_kill_and_the_resume_is_taken_in_order() {
    let job = async |server: Server, flags: &str| {
        let (sandbox, index) = (Sandbox::new(), filled(&server, 100).await);
        let proxy = stalling(&server, 7);
        let command = || export(&sandbox, &proxy.url_of(&index), flags).args(["--page-size", "10"]);
        kill_after(&sandbox, command(), 10).await;
        put(&index, [(100, 1), (101, 90)]).await;
        command().run().await.exits(0);
        assert_eq!(exported(&sandbox), sorted(0..102), "{flags:?}");
        let lines = exported_lines(&sandbox);
        let in_time = lines.iter().filter(|line| line["n"] != 100);
        assert!(flags != "--sort at" || in_time.map(|line| line["at"].as_u64()).is_sorted());
    };
    let shared = Server::shared;
    tokio::join!(job(shared(), ""), job(shared(), "--sort at"), job(shared(), "--sort k"));
}

#[tokio::test]
async fn a_document_written_while_a_run_starts_waits_but_a_rewritten_one_does_not() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let index = filled(&server, 10).await;
    // The refresh comes after the sequence numbers are read, and is held until the writes are in.
    let (is_written, is_seen) = std::sync::mpsc::channel();
    let mut is_held = true;
    let proxy = Proxy::start(server.url(), move |request| {
        is_held &= is_seen.try_recv().is_err();
        if is_held && request.path.ends_with("_refresh") { Fault::status(503) } else { Fault::Pass }
    });
    let running = export(&sandbox, &proxy.url_of(&index), "").spawn();
    proxy.wait_for(|request| request.path.ends_with("_refresh")).await;
    put(&index, [(10, 10), (3, 3)]).await;
    is_written.send(()).unwrap();
    running.wait().await.exits(0);
    assert_eq!(exported(&sandbox), sorted(0..10));
    export(&sandbox, &proxy.url_of(&index), "").run().await.exits(0);
    assert_eq!(exported(&sandbox), sorted((0..11).chain([3])));
}

#[tokio::test]
async fn an_end_that_moves_lets_old_writes_in_later() {
    let index = Server::shared().index("until");
    create(&index).await;
    let at = |n: i64| (n, json!({ "n": n, "t": iso(minutes_ago(60 - 10 * n)) }));
    index.load_with_ids((0..4).map(at)).await;
    for flags in ["", "--sort t", "--sort t:desc"] {
        let (sandbox, mut clocks) = (Sandbox::new(), [45, 35, 5].into_iter());
        // The server's clock, as the job learns it, runs fast.
        let proxy = Proxy::start(index.server().url(), move |request| {
            if !request.text().contains("date_range") {
                return Fault::Pass;
            }
            let end = minutes_ago(clocks.next().unwrap()) / MILLI;
            Fault::rewrite_json(move |reply| {
                let told = reply["aggregations"]["end"]["buckets"][0]["to"].as_f64().unwrap();
                assert!((told as i64 * MILLI - minutes_ago(5)).abs() < 240_000 * MILLI);
                reply["aggregations"]["end"]["buckets"][0]["to"] = end.into();
            })
        });
        for count in [2, 3, 4] {
            let command = export(&sandbox, &proxy.url_of(&index), flags);
            command.args(["--until", "now-5m", "--time-field", "t"]).run().await.exits(0);
            assert_eq!(exported(&sandbox), sorted(0..count), "{flags:?}");
        }
    }
}

#[tokio::test]
async fn shards_of_a_job_and_a_limit_hold_over_runs() {
    let (server, limited) = (Server::shared(), Sandbox::new());
    let (index, shards) = (filled(&server, 10).await, [Sandbox::new(), Sandbox::new()]);
    for count in [10, 20, 30] {
        put(&index, (count - 10..count).filter(|&n| n >= 10).map(|n| (n, n % 3))).await;
        for (sandbox, shard) in shards.iter().zip(["0/2", "1/2"]) {
            export(sandbox, &index.url(), "--sort at")
                .args(["--shard", shard])
                .run()
                .await
                .exits(0);
        }
        assert_eq!(sorted(shards.iter().flat_map(exported)), sorted(0..count));
        export(&limited, &index.url(), "--limit 15").run().await.exits(0);
        let mut taken = exported(&limited);
        assert_eq!(taken.len() as u64, count.min(15));
        taken.dedup();
        assert_eq!(taken.len() as u64, count.min(15));
    }
}

#[tokio::test]
async fn a_recreated_index_is_read_anew() {
    let (sandbox, index) = (Sandbox::new(), filled(&Server::shared(), 10).await);
    export(&sandbox, &index.url(), "--sort at").run().await.exits(0);
    index.server().ok("DELETE", index.name(), None).await;
    create(&index).await;
    put(&index, (10..15).map(|n| (n, 0))).await;
    export(&sandbox, &index.url(), "--sort at").run().await.exits(0);
    assert_eq!(exported(&sandbox), sorted(0..15));
}

#[tokio::test]
async fn an_index_that_is_shrunk_is_not_read_again() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let index = filled(&server, 10).await;
    let (pattern, shrunk) =
        (format!("{}*", index.url()), server.adopt(&format!("{}-s", index.name())));
    export(&sandbox, &pattern, "--sort at").run().await.exits(0);
    server.ok("PUT", &format!("{}/_block/write", index.name()), None).await;
    let settings = json!({ "settings": { "number_of_shards": 1, "index.blocks.write": null } });
    server.ok("POST", &format!("{}/_shrink/{}", index.name(), shrunk.name()), Some(settings)).await;
    put(&shrunk, [(10, 10)]).await;
    drop(index);
    export(&sandbox, &pattern, "--sort at").run().await.exits(0);
    assert_eq!(exported(&sandbox), sorted(0..11));
}

#[tokio::test]
async fn a_late_line_reaches_loki_once() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let mut logs = timed(minutes_ago(10), 1000 * MILLI, 30, 1);
    let index = index_of(&logs).await;
    let command = || migrate(&sandbox, &index, &loki).args(["--checkpoint", "state.json"]);
    command().run().await.exits(0);
    logs.push(json!({ "@timestamp": iso(minutes_ago(11)), "late": true }));
    index.load(&logs[30..]).await;
    command().run().await.exits(0).says("Piped 1 of 1");
    assert_each_once(&loki, &logs).await;
}

#[tokio::test]
async fn a_run_without_a_checkpoint_asks_for_no_sequence_numbers() {
    let index = filled(&Server::shared(), 10).await;
    let proxy = Proxy::passing(index.server().url());
    Sandbox::new().run([&proxy.url_of(&index), "-"]).await.exits(0);
    let is_tracking = |request: &&Request| {
        ["_stats", "seq_no"]
            .iter()
            .any(|word| request.target.contains(word) || request.text().contains(word))
    };
    assert_eq!(proxy.requests().iter().filter(is_tracking).count(), 0);
    assert_eq!(proxy.requests().into_iter().filter(is_page).count(), 2, "one for each shard");
}
