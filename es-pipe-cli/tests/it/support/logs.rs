//! Recent logs, and the command that migrates them.

use es_pipe_testkit::{Server, TestIndex, TestLoki, now_nanos};
use serde_json::{Value, json};

use super::{Command, Sandbox};

pub(crate) const MILLI: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60_000 * MILLI;

/// A whole second, so many minutes ago.
pub(crate) fn minutes_ago(minutes: i64) -> i64 {
    now_nanos() / (1000 * MILLI) * (1000 * MILLI) - minutes * MINUTE
}

pub(crate) fn iso(nanos: i64) -> String {
    jiff::Timestamp::from_nanosecond(nanos.into()).unwrap().to_string()
}

/// `count` lines, `step` nanoseconds apart, over so many values of `app`.
pub(crate) fn timed(start: i64, step: i64, count: i64, apps: i64) -> Vec<Value> {
    (0..count).map(|n| json!({ "@timestamp": iso(start + n * step), "app": format!("a{}", n % apps), "n": n })).collect()
}

pub(crate) async fn index_of(logs: &[Value]) -> TestIndex {
    let index = Server::shared().index("logs");
    let mappings = json!({ "dynamic": false, "properties": { "@timestamp": { "type": "date" } } });
    index.create(json!({ "settings": { "number_of_shards": 2, "number_of_replicas": 0 }, "mappings": mappings })).await;
    index.load(logs).await;
    index
}

pub(crate) fn migrate(sandbox: &Sandbox, index: &TestIndex, loki: &TestLoki) -> Command {
    sandbox
        .command(["migrate", "--report", "report.json"])
        .env("ELASTIC_HOSTS", index.server().url())
        .env("ELASTIC_INDEX", index.name())
        .env("LOKI_URL", loki.url())
        .env("LOKI_TENANT_ID", loki.tenant())
}

/// Asserts that log queries show each document once.
pub(crate) async fn assert_each_once(loki: &TestLoki, logs: &[Value]) {
    let shown = super::sorted(loki.lines().await.into_iter().map(|line| line.text));
    let expected = super::sorted(logs.iter().map(Value::to_string));
    assert!(shown == expected, "Loki shows {} lines for {} documents", shown.len(), expected.len());
}
