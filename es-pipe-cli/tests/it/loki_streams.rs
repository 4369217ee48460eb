//! Which stream a line goes to in Loki, and which streams a verification counts.

use std::io::Write;

use es_pipe::client::Http;

use es_pipe::sinks::FieldLabels;
use es_pipe::{ConnectionOptions, LokiSink, Record, Sink};
use es_pipe_core::SinkContext;
use es_pipe_testkit::TestLoki;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::logs::{MINUTE, iso, minutes_ago};
use crate::support::{Command, Sandbox, sorted, until};

fn push(sandbox: &Sandbox, input: &str, loki: &TestLoki) -> Command {
    sandbox.command([input, &format!("loki+{}", loki.url()), "--loki-tenant-id", loki.tenant()])
}

/// The labels of each line, without those that es-pipe and Loki add.
async fn own_labels(loki: &TestLoki) -> Vec<Value> {
    let added = ["imported", "import_month", "__stream_shard__", "service_name"];
    let mut lines = loki.lines().await;
    for line in &mut lines {
        line.labels.retain(|name, _| !added.contains(&name.as_str()));
    }
    lines.iter().map(|line| json!(line.labels)).collect()
}

#[tokio::test]
async fn followed_logs_with_hours_of_backlog_all_arrive_once() {
    let sandbox = Sandbox::new();
    let loki = TestLoki::start();
    let start = minutes_ago(400);
    let mut expected = Vec::new();
    for minutes in [0..180, 180..360] {
        for name in ["a.log", "b.log"] {
            let log = std::fs::File::options().create(true).append(true).open(sandbox.path(name));
            let lines = minutes.clone().map(|n| format!("{} {name}", iso(start + n * MINUTE)));
            let lines: Vec<_> = lines.collect();
            writeln!(log.unwrap(), "{}", lines.join("\n")).unwrap();
            expected.extend(lines);
        }
        let running = push(&sandbox, "*.log", &loki)
            .args(["--follow", "--time-pattern", "iso8601", "--line-field", "message"])
            .args(["--checkpoint", "jobs.json"])
            .spawn();
        until("the lines", async || loki.lines().await.len() >= expected.len()).await;
        running.signal(Signal::SIGTERM);
        running.wait().await.exits(143);
    }
    let lines = loki.lines().await;
    assert_eq!(sorted(lines.iter().map(|line| line.text.clone())), sorted(expected));
    assert!(
        lines.iter().all(|it| it.labels["import_file"].ends_with(&it.text[it.text.len() - 5..]))
    );
}

fn clashing() -> Value {
    let members = json!({ "app/name": "b", "app.name": "a", "job": "theirs", "imported": "no" });
    json!({ "@timestamp": iso(minutes_ago(5)), "k": members })
}

const ALL_MEMBERS: [&str; 6] =
    ["--label", "*=k", "--static-label", "job=ours", "--metadata", "*=k"];

#[tokio::test]
async fn names_that_become_the_same_keep_every_value() {
    let sandbox = Sandbox::new();
    let loki = TestLoki::start();
    sandbox.write("a.ndjson", clashing().to_string());
    push(&sandbox, "a.ndjson", &loki).args(ALL_MEMBERS).args(["--verify"]).run().await.exits(0);
    let labels = json!({
        "app_name": "a", "app_name_2": "b", "job": "ours", "job_2": "theirs", "imported_2": "no",
    });
    assert_eq!(own_labels(&loki).await, [labels]);
    assert!(loki.lines().await[0].metadata.values().any(|value| value == "b"));
}

#[tokio::test]
async fn a_job_of_the_first_release_keeps_its_labels_and_is_verified_by_them() {
    let loki = TestLoki::start();
    let http = Http::new(loki.url(), &ConnectionOptions::default()).unwrap();
    let labels = FieldLabels::new().static_label("job", "ours").label("*", "k");
    let mut sink = LokiSink::builder(http).tenant(loki.tenant()).extractor(labels).build();
    let saved = json!({ "streams": {}, "rules": 1, "resent": {} });
    let context = SinkContext::default().with_job_token("job").with_saved_state(Some(saved));
    sink.open(&context).await.unwrap();
    let document = clashing().to_string();
    let mut record = Record::parse(document.clone()).unwrap();
    record.set_followed_log("/var/log/a.log");
    assert_eq!(sink.prepare(&mut record), None);
    sink.write(&[record]).await.unwrap();
    assert_eq!(sink.flush().await.unwrap().unwrap().get("labeling"), None);
    let [labels] = &own_labels(&loki).await[..] else { panic!("one line is expected") };
    assert_eq!((&labels["job"], labels.as_object().unwrap().len()), (&json!("theirs"), 2));

    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", document);
    let command = push(&sandbox, "a.ndjson", &loki).args(ALL_MEMBERS).args(["--verify-only"]);
    command.run().await.exits(0).says("labels of an older es-pipe");
}

#[tokio::test]
async fn verify_counts_no_line_of_another_jobs_streams() {
    for other in ["env=test", "service_name=till"] {
        let sandbox = Sandbox::new();
        let loki = TestLoki::start();
        sandbox.write("a.ndjson", json!({ "@timestamp": iso(minutes_ago(5)) }).to_string());
        let job = || push(&sandbox, "a.ndjson", &loki).args(["--static-label", "job=shop"]);
        job().args(["--static-label", other, "--verify"]).run().await.exits(0);
        job().args(["--verify-only"]).run().await.exits(1).says("0, not 1");
        job().args(["--verify"]).run().await.exits(0).says("1 of 1");
    }
}
