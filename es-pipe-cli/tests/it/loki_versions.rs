//! What differs between Loki's versions and settings, and jobs that are not in order of time.

use es_pipe_testkit::{Fault, LokiSetup, Proxy, Server, TestLoki};
use serde_json::{Value, json};

use crate::support::logs::{MILLI, MINUTE, assert_each_once, iso, migrate, minutes_ago, timed};
use crate::support::{Command, Sandbox, sorted, with_kills};

fn backfill(sandbox: &Sandbox, logs: &[Value], url: &str, loki: &TestLoki) -> Command {
    sandbox.write("a.ndjson", logs.iter().map(|log| format!("{log}\n")).collect::<String>());
    let flags = ["--tenant", loki.tenant(), "--report", "report.json"];
    sandbox.command(["a.ndjson", &format!("loki+{url}")]).args(flags)
}

/// Loses the reply to the first push.
fn forgetful(loki: &TestLoki) -> Proxy {
    let mut pushes = 0..;
    Proxy::start(loki.url(), move |request| {
        let is_lost = request.path.ends_with("/push") && pushes.next() == Some(0);
        if is_lost { Fault::DropAfter } else { Fault::Pass }
    })
}

/// Asserts that each document is one line with its `message` and `trace`, in its own millisecond.
async fn assert_each_message_once(loki: &TestLoki, logs: &[Value]) {
    let shown = loki.lines().await.into_iter().map(|line| {
        json!([iso(line.time - line.time % MILLI), line.text, line.metadata.get("trace")])
    });
    let expected = logs.iter().map(|log| json!([log["@timestamp"], log["message"], log["trace"]]));
    let [shown, expected] = [shown.collect::<Vec<_>>(), expected.collect()]
        .map(|lines| sorted(lines.iter().map(Value::to_string)));
    assert!(shown == expected, "Loki shows {} lines for {} documents", shown.len(), logs.len());
}

const AS_MESSAGES: [&str; 4] = ["--line-field", "message", "--metadata", "trace=trace"];

#[tokio::test]
async fn lines_that_differ_only_in_metadata_all_arrive() {
    let time = iso(minutes_ago(5));
    let log = |n| json!({ "@timestamp": time, "message": "same", "trace": format!("t{}", n % 7) });
    for loki in TestLoki::of_each_version() {
        let (sandbox, logs) = (Sandbox::new(), (0..20).map(log).collect::<Vec<_>>());
        let command = backfill(&sandbox, &logs, loki.url(), &loki).args(AS_MESSAGES);
        command.args(["--verify"]).run().await.exits(0);
        assert_each_message_once(&loki, &logs).await;
    }
}

#[tokio::test]
async fn a_line_that_only_loki_knows_to_be_too_long_costs_only_itself() {
    for loki in TestLoki::of_each_version() {
        let (sandbox, mut logs) = (Sandbox::new(), timed(minutes_ago(5), MILLI, 5, 1));
        logs[2]["pad"] = "x".repeat(270_000).into();
        let command = backfill(&sandbox, &logs, loki.url(), &loki);
        command.args(["--max-line-bytes", "1MiB"]).run().await.exits(3).says("limit of 262144");
        logs.remove(2);
        assert_each_once(&loki, &logs).await;
    }
}

#[tokio::test]
async fn kills_leave_each_line_once_when_the_sort_is_not_by_time() {
    let (start, mut random) = (minutes_ago(30), fastrand::Rng::with_seed(1));
    let mut log = |seq: i64| {
        let time = iso(start + (seq / 20 + random.i64(0..4)) * MILLI);
        let (message, trace) = (format!("m{}", random.u8(..3)), format!("t{}", random.u8(..2)));
        json!({ "@timestamp": time, "seq": seq, "message": message, "trace": trace })
    };
    let (index, logs) =
        (Server::shared().index("seq"), (0..1500).map(&mut log).collect::<Vec<_>>());
    index.load(&logs).await;
    let job = async |(loki, seed): (TestLoki, u64)| {
        let sandbox = Sandbox::new();
        let flags = ["--sort", "seq", "--rate", "500", "--batch-size", "40", "--page-size", "70"];
        let command = || migrate(&sandbox, &index, &loki).args(flags).args(AS_MESSAGES);
        let state = sandbox.path("state.json").display().to_string();
        with_kills(command, &state, 3, seed).await.exits(0).never_says("twice");
        assert_each_message_once(&loki, &logs).await;
    };
    futures::future::join_all(TestLoki::of_each_version().into_iter().zip(1..).map(job)).await;
}

#[tokio::test]
async fn verify_passes_when_only_some_lines_name_their_service() {
    let (sandbox, loki, time) = (Sandbox::new(), TestLoki::start(), iso(minutes_ago(5)));
    // Loki files the first two under one stream, so they must be kept apart too.
    let logs = [None, Some("shop"), Some("till"), Some("till"), None].map(
        |service| json!({ "@timestamp": time, "app": "shop", "service": service, "message": "m" }),
    );
    let labels =
        ["--label", "app=app", "--label", "service_name=service", "--line-field", "message"];
    let command = |logs: &[Value]| backfill(&sandbox, logs, loki.url(), &loki).args(labels);
    command(&logs).args(["--verify"]).run().await.exits(0).says("5 lines expected");
    assert_each_message_once(&loki, &logs).await;
    command(&logs[..4]).args(["--verify-only"]).run().await.exits(1).says("3, not 2");
}

#[tokio::test]
async fn lines_are_read_back_from_among_more_than_a_reply_holds() {
    let setup = LokiSetup { entries_in_a_query: 7, is_secretive: true, ..LokiSetup::default() };
    for loki in [TestLoki::start(), TestLoki::with(setup)] {
        let (sandbox, start) = (Sandbox::new(), minutes_ago(5));
        let mut neighbours = timed(start + MILLI, MILLI, 25, 1);
        neighbours.iter_mut().for_each(|log| log["pad"] = "x".repeat(200_000).into());
        backfill(&sandbox, &neighbours, loki.url(), &loki).run().await.exits(0);

        let (proxy, logs) = (forgetful(&loki), timed(start, 10 * MILLI, 5, 1));
        backfill(&sandbox, &logs, proxy.url(), &loki).run().await.exits(0);
        let pushes = proxy.requests().into_iter().filter(|it| it.path.ends_with("/push"));
        assert_eq!((pushes.count(), &sandbox.report()["maybe_duplicated"]), (1, &json!(0)));
    }
}

#[tokio::test]
async fn a_loki_that_moves_shared_times_is_given_none() {
    let loki = TestLoki::with(LokiSetup { moves_shared_times: true, ..LokiSetup::default() });
    let (sandbox, proxy, time) = (Sandbox::new(), forgetful(&loki), iso(minutes_ago(5)));
    let logs =
        ["a", "b", "a", "b", "c", "a"].map(|it| json!({ "@timestamp": time, "message": it }));
    backfill(&sandbox, &logs, proxy.url(), &loki).args(AS_MESSAGES).run().await.exits(0);
    assert_each_message_once(&loki, &logs).await;
}

#[tokio::test]
async fn the_limits_that_loki_publishes_are_used() {
    let (sandbox, mut logs) = (Sandbox::new(), timed(minutes_ago(5), MILLI, 3, 1));
    logs[1]["pad"] = "x".repeat(300_000).into();
    let roomy = TestLoki::with(LokiSetup { line_bytes: 1 << 20, ..LokiSetup::default() });
    backfill(&sandbox, &logs, roomy.url(), &roomy).args(["--verify"]).run().await.exits(0);
    assert_each_once(&roomy, &logs).await;

    logs[1]["pad"] = "x".repeat(2000).into();
    let setup = LokiSetup { line_bytes: 1024, cuts_long_lines: true, ..LokiSetup::default() };
    let cutting = TestLoki::with(LokiSetup { retention: "1m", ..setup });
    let ran = backfill(&sandbox, &logs, cutting.url(), &cutting).run().await;
    ran.exits(3).says("limit of 1024").says("2 lines are from before").says("retention_period");
    assert_each_once(&cutting, &[logs[0].clone(), logs[2].clone()]).await;
}

#[tokio::test]
async fn a_replay_stays_in_the_window_of_a_short_chunk_age() {
    let loki = TestLoki::with(LokiSetup { chunk_minutes: 10, ..LokiSetup::default() });
    let mut pushes = 0..;
    let proxy = Proxy::start(loki.url(), move |request| match &*request.path {
        "/loki/api/v1/push" if pushes.next().unwrap() % 2 == 0 => Fault::DropAfter,
        "/loki/api/v1/query_range" => Fault::reply(403, "write only"),
        _ => Fault::Pass,
    });
    let (sandbox, logs) = (Sandbox::new(), timed(minutes_ago(20), MINUTE, 14, 1));
    backfill(&sandbox, &logs, proxy.url(), &loki).run().await.exits(0);
    assert_each_once(&loki, &logs).await;
}
