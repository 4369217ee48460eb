//! Loki as the input.

use es_pipe::client::Http;
use es_pipe::{ConnectionOptions, LokiSource, contract};
use es_pipe_testkit::{Fault, LokiSetup, Proxy, Reply, Server, TestLoki, now_nanos};
use serde_json::{Value, json};

use crate::load::load;
use crate::support::{Command, Sandbox, documents, sorted, with_kills};

const MINUTE: i64 = 60_000_000_000;

/// Each line is its time, its text, and its `trace` or nothing.
async fn push(loki: &TestLoki, pod: &str, lines: impl Iterator<Item = (i64, String, String)>) {
    let value =
        |(time, text, trace): (i64, _, _)| json!([time.to_string(), text, { "trace": trace }]);
    let stream =
        json!({ "stream": { "app": "x", "pod": pod }, "values": Vec::from_iter(lines.map(value)) });
    assert_eq!(loki.push(json!({ "streams": [stream] })).await, (204, String::new()));
}

/// `count` lines from `start` on, seven to a nanosecond.
fn lines(start: i64, count: i64) -> impl Iterator<Item = (i64, String, String)> {
    (0..count).map(move |n| (start + n / 7, format!("line \"{n}\" é"), format!("t{n}")))
}

fn read(sandbox: &Sandbox, loki: &TestLoki, output: &str) -> Command {
    let command = sandbox.command([&format!("loki+{}", loki.url()), output]);
    command.args(["--query", r#"{app="x"}"#, "--since", "now-3h", "--input-tenant", loki.tenant()])
}

fn texts(documents: &[Value]) -> Vec<String> {
    sorted(documents.iter().map(|it| format!("{} {}", it["labels"]["pod"], it["message"])))
}

async fn all_texts(loki: &TestLoki) -> Vec<String> {
    let lines = loki.lines_of(r#"{app="x"}"#).await;
    sorted(lines.iter().map(|it| format!("{} {}", json!(it.labels["pod"]), json!(it.text))))
}

#[tokio::test]
async fn each_line_comes_once_however_many_share_a_nanosecond() {
    for loki in TestLoki::of_each_version() {
        let (sandbox, time) = (Sandbox::new(), now_nanos() - 5 * MINUTE);
        push(&loki, "a", lines(time - 3, 40)).await;
        push(&loki, "b", lines(time, 60).map(|(_, text, trace)| (time, text, trace))).await;
        // These differ only in their labels.
        for pod in 0..25 {
            push(&loki, &format!("p.{pod}"), lines(time, 1)).await;
        }
        let shown = read(&sandbox, &loki, "-").args(["--page-size", "10"]).run().await.exits(0);
        let shown = shown.says("Piped 125 of 125").documents();
        assert_eq!(texts(&shown), all_texts(&loki).await);
        let first = es_pipe::Time::from_unix_nanos((time - 3).into()).unwrap().to_string();
        assert_eq!(
            [&shown[0]["@timestamp"], &shown[0]["metadata"]["trace"]],
            [&json!(first), &json!("t0")]
        );
    }
}

#[tokio::test]
async fn pages_shrink_to_what_loki_allows() {
    let loki = TestLoki::with(LokiSetup { entries_in_a_query: 20, ..LokiSetup::default() });
    push(&loki, "a", lines(now_nanos() - MINUTE, 100)).await;
    read(&Sandbox::new(), &loki, "-").run().await.exits(0).says("Piped 100 of 100");
}

#[tokio::test]
async fn lines_too_large_for_one_reply_all_come() {
    let (loki, start) = (TestLoki::start(), now_nanos() - MINUTE);
    for part in [0..13, 13..25] {
        push(&loki, "a", part.map(|n| (start + n, "x".repeat(200_000), format!("t{n}")))).await;
    }
    read(&Sandbox::new(), &loki, "out.ndjson").run().await.exits(0).says("Piped 25 of 25");
}

#[tokio::test]
async fn a_full_nanosecond_is_read_when_loki_fails_every_larger_page() {
    let loki = TestLoki::start();
    let time = now_nanos() - MINUTE;
    push(&loki, "a", lines(time, 100).map(|(_, text, trace)| (time, text, trace))).await;
    let proxy = Proxy::start(loki.url(), |request| {
        let limit: usize = request.param("limit").map_or(0, |limit| limit.parse().unwrap());
        match limit {
            _ if request.number > 500 => Fault::reply(400, "the reader is going in circles"),
            61.. => Fault::reply(500, "grpc: trying to send message larger than max"),
            _ => Fault::Pass,
        }
    });
    let sandbox = Sandbox::new();
    let command = sandbox
        .command([&format!("loki+{}", proxy.url()), "-", "--query", r#"{app="x"}"#])
        .args(["--since", "now-1h", "--input-tenant", loki.tenant()]);
    assert_eq!(texts(&command.run().await.exits(0).documents()), all_texts(&loki).await);
}

#[tokio::test]
async fn a_reply_that_silently_lacks_lines_is_not_believed() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    push(&loki, "a", lines(now_nanos() - MINUTE, 5)).await;
    for (failures, code, count) in [(1, 0, 5), (usize::MAX, 1, 0)] {
        let mut asked = 0..;
        let proxy = Proxy::start(loki.url(), move |request| {
            let has_flag = request.header("x-loki-response-encoding-flags").is_some();
            match has_flag && asked.next() < Some(failures) {
                true => Reply::json(200, json!({ "data": { "result": [] } })).into(),
                false => Fault::Pass,
            }
        });
        let command = sandbox
            .command([&format!("loki+{}", proxy.url()), "-", "--query", r#"{app="x"}"#])
            .args(["--since", "now-1h", "--input-tenant", loki.tenant(), "--retry-for", "1s"]);
        assert_eq!(command.run().await.exits(code).documents().len(), count);
    }
}

#[tokio::test]
async fn the_source_keeps_its_contract() {
    let (loki, start) = (TestLoki::start(), now_nanos() - MINUTE);
    push(&loki, "a", lines(start, 90)).await;
    let options = ConnectionOptions::default().with_proxy_variables(false);
    let builder =
        LokiSource::builder(Http::new(loki.url(), &options).unwrap()).tenant(loki.tenant());
    let source =
        builder.query(r#"{app="x"}"#).since(start.to_string()).page_size(20).build().unwrap();
    assert_eq!(contract::check_source(|| source.clone()).await.unwrap(), 90);
}

#[tokio::test]
async fn a_job_survives_kills_takes_new_lines_and_fails_on_late_ones() {
    let (sandbox, loki, start) = (Sandbox::new(), TestLoki::start(), now_nanos() - 5 * MINUTE);
    push(&loki, "a", lines(start, 900)).await;
    let checkpoint = sandbox.path("jobs.json").display().to_string();
    let command =
        || read(&sandbox, &loki, "out.ndjson").args(["--page-size", "50", "--rate", "400"]);
    let again = async || with_kills(command, &checkpoint, 0, 1).await;
    with_kills(command, &checkpoint, 2, 1).await.exits(0);
    push(&loki, "b", lines(now_nanos(), 3)).await;
    again().await.exits(0).says("Piped 3 of 3");
    assert_eq!(texts(&documents(&sandbox.read("out.ndjson"))), all_texts(&loki).await);

    push(&loki, "late", lines(start, 2)).await;
    for _ in 0..2 {
        again()
            .await
            .exits(1)
            .says("2 more lines")
            .says("--allow-missing")
            .never_says("Nothing new");
    }
    with_kills(|| command().args(["--allow-missing"]), &checkpoint, 0, 1).await.exits(0);
    again().await.exits(0).says("Nothing new");
}

#[tokio::test]
async fn lines_go_to_an_index_once_and_to_another_loki_with_their_labels() {
    let (sandbox, loki, other) = (Sandbox::new(), TestLoki::start(), TestLoki::start());
    push(&loki, "a", lines(now_nanos() - MINUTE, 30)).await;
    let index = Server::shared().index("from-loki");
    for _ in 0..2 {
        read(&sandbox, &loki, &index.url()).args(["--verify"]).run().await.exits(0);
    }
    assert_eq!(index.count().await, 30);

    let flags = ["--line-field", "message", "--label", "*=labels", "--metadata", "*=metadata"];
    let copy = read(&sandbox, &loki, &format!("loki+{}", other.url())).args(flags);
    copy.args(["--tenant", other.tenant(), "--verify"]).run().await.exits(0);
    let mut copied = other.lines().await;
    copied.iter_mut().for_each(|it| it.labels.retain(|name, _| !name.starts_with(['_', 'i'])));
    assert_eq!(copied, loki.lines_of(r#"{app="x"}"#).await);
}

#[tokio::test]
async fn a_passing_fault_is_retried_and_a_doubtful_reply_fails_the_run() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    push(&loki, "a", lines(now_nanos() - MINUTE, 5)).await;
    let partial = json!({ "data": { "result": [] }, "warnings": ["a store timed out"] });
    for (status, body, code) in
        [(503, json!({}), 0), (200, json!({ "data": {} }), 1), (200, partial, 1)]
    {
        let mut first = Some(Reply::json(status, body));
        let proxy = Proxy::start(loki.url(), move |_| first.take().map_or(Fault::Pass, Into::into));
        let command =
            sandbox.command([&format!("loki+{}", proxy.url()), "-", "--query", r#"{app="x"}"#]);
        let ran = command.args(["--since", "now-1h", "--input-tenant", loki.tenant()]).run().await;
        assert_eq!(ran.exits(code).documents().len(), if code == 0 { 5 } else { 0 });
    }
}

#[tokio::test]
async fn what_is_missing_or_does_not_apply_is_named() {
    let sandbox = Sandbox::new();
    for (flags, advice) in [
        ("--since now-1h", "pass --query"),
        ("--query {}", "pass --since now-1h"),
        ("--query {} --since yesterday", "is not a time"),
        ("--query {} --since now-1h --sort n", "--sort does not apply to Loki"),
        ("--query {} --since now-1h --follow", "leave out --follow"),
    ] {
        let command = sandbox.command(["loki+http://127.0.0.1:1", "-"]).args(flags.split(' '));
        command.run().await.exits(2).says(advice);
    }
}

#[tokio::test]
async fn a_load_takes_the_lines_of_a_query() {
    let sandbox = Sandbox::new();
    let loki = TestLoki::start();
    let index = Server::shared().index("lines");
    push(&loki, "a", lines(now_nanos() - MINUTE, 9)).await;
    let flags = format!(
        r#"-delete -data loki+{} -query {{app="x"}} -since now-1h -input-tenant {}"#,
        loki.url(),
        loki.tenant()
    );
    load(&sandbox, index.server().url(), index.name(), &flags).run().await.exits(0);
    let stored = sandbox.run([&index.url(), "-"]).await.exits(0).documents();
    assert_eq!((stored.len(), texts(&stored)), (9, all_texts(&loki).await));
}

#[tokio::test]
async fn a_cached_empty_answer_hides_no_late_line() {
    let sandbox = Sandbox::new();
    let loki = TestLoki::with(LokiSetup { caches_empty_results: true, ..LokiSetup::default() });
    let start = now_nanos() - 50 * MINUTE;
    let query = r#"{app="x"} |= "line""#;
    let range = ["--since", &start.to_string(), "--until", &(start + MINUTE).to_string()];
    let input = format!("loki+{}", loki.url());
    let command = || sandbox.command([&input, "-", "--query", query]).args(range);
    assert_eq!(command().run().await.exits(0).documents().len(), 0);
    push(&loki, "a", lines(start, 3)).await;
    assert_eq!(command().run().await.exits(0).documents().len(), 3);
}
