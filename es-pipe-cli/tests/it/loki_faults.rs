//! Logs into Loki, through faults and kills.

use es_pipe_testkit::{Fault, Proxy, Request, TestLoki};
use serde_json::{Value, json};

use crate::support::logs::{
    MILLI, MINUTE, assert_each_once, index_of, iso, migrate, minutes_ago, timed,
};
use crate::support::{Sandbox, with_kills};

fn is_push(request: &Request) -> bool {
    request.path.ends_with("/push")
}

/// A proxy that counts the pushes for `fault`, and passes queries only if `may_query`.
fn faulty(
    loki: &TestLoki,
    may_query: bool,
    fault: impl Fn(usize, &Request) -> Fault + Send + 'static,
) -> Proxy {
    let mut pushes = 0..;
    Proxy::start(loki.url(), move |request| match is_push(request) {
        true => fault(pushes.next().unwrap(), request),
        false if may_query => Fault::Pass,
        false => Fault::reply(403, "write only"),
    })
}

/// Lines long enough that Loki's own check for repeats, which covers 256 KiB, misses a replay.
fn padded(logs: Vec<Value>) -> Vec<Value> {
    logs.into_iter().map(|log| json!({ "@timestamp": log["@timestamp"], "app": log["app"], "n": log["n"], "pad": "x".repeat(1000) })).collect()
}

#[tokio::test]
async fn throttling_outages_and_lost_replies_leave_lines_and_counts_exact() {
    let (sandbox, loki, logs) =
        (Sandbox::new(), TestLoki::start(), padded(timed(minutes_ago(130), 2500 * MILLI, 3000, 2)));
    let proxy = faulty(&loki, true, |number, request| match number {
        _ if request.body.len() > 40_000 => Fault::reply(413, "too large"),
        1 => Fault::reply(429, "ingestion rate limit exceeded"),
        3 => Fault::reply(500, "no healthy ingester"),
        5 | 8 => Fault::DropAfter,
        _ => Fault::Pass,
    });
    migrate(&sandbox, &index_of(&logs).await, &loki)
        .env("LOKI_URL", proxy.url())
        .args(["--label", "app=app"])
        .run()
        .await
        .exits(0);
    assert_each_once(&loki, &logs).await;
    assert_eq!((loki.count().await, &sandbox.report()["notes"]), (3000, &json!([])));
}

#[tokio::test]
async fn lines_that_cannot_be_read_back_are_resent_and_their_range_is_reported() {
    let (sandbox, loki, start) = (Sandbox::new(), TestLoki::start(), minutes_ago(10));
    let logs = timed(start, 0, 20, 1);
    let proxy =
        faulty(&loki, false, |number, _| if number == 0 { Fault::DropAfter } else { Fault::Pass });
    let ran =
        migrate(&sandbox, &index_of(&logs).await, &loki).env("LOKI_URL", proxy.url()).run().await;
    ran.exits(0).says("metric queries may overcount").says(&format!("from {0} to {0}", iso(start)));
    assert_each_once(&loki, &logs).await;
    assert_eq!(sandbox.report()["maybe_duplicated"], 20);
}

/// For each log query that the proxy saw, whether it asked for metadata apart from labels.
fn log_queries(proxy: &Proxy) -> Vec<bool> {
    let queries = proxy.requests().into_iter().filter(|it| it.path.ends_with("/query_range"));
    queries.map(|it| it.header("x-loki-response-encoding-flags").is_some()).collect()
}

#[tokio::test]
async fn reading_back_asks_for_metadata_only_if_there_are_lines() {
    let index = index_of(&timed(minutes_ago(10), MILLI, 20, 1)).await;
    for (is_stored, queries) in [(false, vec![false]), (true, vec![false, true])] {
        let sandbox = Sandbox::new();
        let loki = TestLoki::start();
        let proxy = faulty(&loki, true, move |number, _| match number {
            0 if is_stored => Fault::DropAfter,
            0 => Fault::reply(500, "no healthy ingester"),
            _ => Fault::Pass,
        });
        migrate(&sandbox, &index, &loki).env("LOKI_URL", proxy.url()).run().await.exits(0);
        assert_eq!(log_queries(&proxy), queries);
        assert_eq!(loki.count().await, 20);
    }
}

#[tokio::test]
async fn verify_settles_an_overcount_by_plain_log_queries_and_trusts_no_partial_reply() {
    let sandbox = Sandbox::new();
    let loki = TestLoki::start();
    let index = index_of(&timed(minutes_ago(10), 0, 120, 1)).await;
    migrate(&sandbox, &index, &loki).run().await.exits(0);
    for (warnings, code, words) in
        [(json!([]), 0, "overcounted by metric"), (json!(["a store timed out"]), 1, "incomplete")]
    {
        let proxy = Proxy::start(loki.url(), move |request| {
            let warnings = warnings.clone();
            match request.path.rsplit('/').next() {
                Some("query") => Fault::rewrite_json(|reply| {
                    reply["data"]["result"][0]["value"][1] = "121".into();
                }),
                Some("query_range") => Fault::rewrite_json(|reply| reply["warnings"] = warnings),
                _ => Fault::Pass,
            }
        });
        let verify = migrate(&sandbox, &index, &loki).env("LOKI_URL", proxy.url());
        verify.args(["--verify-only"]).run().await.exits(code).says(words);
        let queries = log_queries(&proxy);
        assert!(!queries.is_empty() && !queries.contains(&true), "{queries:?}");
    }
}

#[tokio::test]
async fn a_400_is_never_resent_and_a_live_writers_window_is_named() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let old = index_of(&timed(minutes_ago(100), MILLI, 5, 1)).await;
    let proxy = faulty(&loki, true, |_, _| Fault::reply(400, "something new"));
    migrate(&sandbox, &old, &loki)
        .env("LOKI_URL", proxy.url())
        .run()
        .await
        .exits(1)
        .says("something new");
    assert_eq!(proxy.requests().into_iter().filter(is_push).count(), 1);

    let month = iso(minutes_ago(100))[..7].replace('-', "");
    let labels = json!({ "imported": "yes", "import_month": month, "__stream_shard__": "0" });
    loki.push(json!({ "streams": [{ "stream": labels, "values": [[minutes_ago(1).to_string(), "live"]] }] })).await;
    // The second run meets its own lines as replays, and must not take the refusal for success.
    for _ in 0..2 {
        migrate(&sandbox, &old, &loki)
            .args(["--checkpoint", "state.json"])
            .run()
            .await
            .exits(1)
            .says("--static-label");
    }
}

#[tokio::test]
async fn more_than_lokis_burst_is_paced_and_a_push_over_its_limit_is_split() {
    let (sandbox, loki, logs) =
        (Sandbox::new(), TestLoki::start(), padded(timed(minutes_ago(10), 0, 8000, 1)));
    sandbox.write("a.ndjson", logs.iter().map(|log| format!("{log}\n")).collect::<String>());
    let flags = [
        "--tenant",
        loki.tenant(),
        "--loki-batch-size",
        "10MiB",
        "--batch-size",
        "9000",
        "--batch-bytes",
        "10MiB",
        "--memory",
        "64MiB",
    ];
    sandbox.command(["a.ndjson", &format!("loki+{}", loki.url())]).args(flags).run().await.exits(0);
    assert_eq!(loki.count().await, 8000);
}

#[tokio::test]
async fn kills_leave_each_line_once_across_many_streams_and_hours() {
    let job = async |seed, minutes: i64, may_query, from_file| {
        let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
        // Each line has a twin, and ties are everywhere.
        let logs =
            timed(minutes_ago(minutes + 5), minutes * MINUTE / 1500 / MILLI * MILLI, 1500, 7);
        let logs = [logs.clone(), logs].concat();
        let (index, proxy) = (index_of(&logs).await, faulty(&loki, may_query, |_, _| Fault::Pass));
        sandbox.write("a.ndjson", logs.iter().map(|log| format!("{log}\n")).collect::<String>());
        let command = || match from_file {
            true => sandbox.command([
                "a.ndjson",
                &format!("loki+{}", proxy.url()),
                "--tenant",
                loki.tenant(),
            ]),
            false => migrate(&sandbox, &index, &loki).env("LOKI_URL", proxy.url()),
        };
        let state = sandbox.path("state.json").display().to_string();
        let ran =
            with_kills(|| command().args(["--label", "app=app", "--rate", "700"]), &state, 4, seed)
                .await
                .exits(0);
        assert_each_once(&loki, &logs).await;
        assert!(loki.count().await == 3000 || ran.stderr.contains("may overcount"));
        assert!(minutes > 140 || !ran.stderr.contains("may overcount"), "{ran:?}");
    };
    tokio::join!(
        job(1, 135, true, false),
        job(2, 1200, true, false),
        job(3, 1200, false, false),
        job(4, 1200, false, true)
    );
}
