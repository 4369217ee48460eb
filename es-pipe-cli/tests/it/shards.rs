//! One job in several processes.

use es_pipe_testkit::{Server, TestLoki, postgres_url};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::logs::{MILLI, assert_each_once, index_of, migrate, minutes_ago, timed};
use crate::support::{Command, Sandbox, documents, gzip, numbered, sorted, sorted_lines};

/// Runs three shards at once, and gives what each printed.
async fn three(command: impl Fn() -> Command) -> Vec<Vec<Value>> {
    let shard = async |index| {
        command().args(["--shard", &format!("{index}/3")]).run().await.exits(0).documents()
    };
    join_all((0..3).map(shard)).await
}

#[track_caller]
fn assert_fair(shares: &[Vec<Value>], total: u64) {
    assert_eq!(
        sorted(shares.iter().flatten().map(|document| document["n"].as_u64().unwrap())),
        sorted(0..total)
    );
    assert!(
        shares.iter().all(|share| share.len() as u64 > total / 4),
        "{:?}",
        shares.iter().map(Vec::len).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn files_are_shared_evenly() {
    let (sandbox, text) = (Sandbox::new(), numbered(9000));
    sandbox.write("one.ndjson", &text);
    for (file, lines) in text.lines().collect::<Vec<_>>().chunks(2000).enumerate() {
        sandbox.write(format!("many/{file}.ndjson.gz"), gzip(lines.join("\n")));
    }
    for input in ["one.ndjson", "many"] {
        assert_fair(&three(|| sandbox.command([input, "-"])).await, 9000);
    }
    three(|| {
        sandbox.command(["one.ndjson", "out-{shard}.ndjson", "--report", "report-{shard}.json"])
    })
    .await;
    let report: Value = serde_json::from_str(&sandbox.read("report-1.json")).unwrap();
    assert_eq!(report["written"], documents(&sandbox.read("out-1.ndjson")).len());
}

#[tokio::test]
async fn an_indexs_shares_are_even_and_outlast_a_merge_on_every_server() {
    let sandbox = Sandbox::new();
    for server in Server::all() {
        let index = server.index("shares");
        index
            .create(json!({ "settings": { "number_of_shards": 2, "number_of_replicas": 0 } }))
            .await;
        index.load((0..300).map(|n| json!({ "n": n }))).await;
        index.load((300..600).map(|n| json!({ "n": n }))).await;
        let before = three(|| sandbox.command([&index.url(), "-"])).await;
        assert_fair(&before, 600);
        server.ok("POST", &format!("{}/_forcemerge?max_num_segments=1", index.name()), None).await;
        let after = three(|| sandbox.command([&index.url(), "-", "--sort", "n"])).await;
        let ids = |share: &Vec<Value>| sorted(share.iter().map(Value::to_string));
        assert!(before.iter().map(ids).eq(after.iter().map(ids)));
    }
}

#[tokio::test]
async fn shards_share_one_database_and_status_says_when_all_are_done() {
    let (sandbox, index, store) =
        (Sandbox::new(), Server::shared().index("sharded"), postgres_url());
    sandbox.write("a.ndjson", numbered(3000));
    let shard = |shard: &str| {
        sandbox.command([
            "a.ndjson",
            &index.url(),
            "--checkpoint",
            &store,
            "--job",
            index.name(),
            "--shard",
            shard,
        ])
    };
    let status = async |flags: &[&str]| {
        sandbox
            .command(["status", &store, "--job", index.name()])
            .args(flags)
            .run()
            .await
            .exits(0)
            .stdout
    };

    shard("0/3").run().await.exits(0);
    let table = status(&[]).await;
    assert!(table.contains("(not done)") && table.contains("2/3     not_started"), "{table}");
    for changed in ["0/2", "3/4"] {
        shard(changed).run().await.exits(1).says("another number of shards");
    }
    join_all(["1/3", "2/3"].map(async |share| shard(share).run().await.exits(0))).await;
    let job = serde_json::from_str::<Value>(&status(&["--json"]).await).unwrap()["jobs"][0].take();
    let written: u64 = job["shards"]
        .as_array()
        .unwrap()
        .iter()
        .map(|shard| shard["written"].as_u64().unwrap())
        .sum();
    assert_eq!((&job["done"], written), (&json!(true), 3000));
    assert_eq!(index.sources().await, sorted_lines(&numbered(3000)));
}

#[tokio::test]
async fn each_shard_of_a_migration_has_streams_of_its_own() {
    let (sandbox, loki, logs) =
        (Sandbox::new(), TestLoki::start(), timed(minutes_ago(140), 20_000 * MILLI, 400, 1));
    let index = index_of(&logs).await;
    three(|| migrate(&sandbox, &index, &loki).args(["--verify"])).await;
    assert_each_once(&loki, &logs).await;
    assert!(!loki.lines_of(r#"{import_shard="2"}"#).await.is_empty());
}
