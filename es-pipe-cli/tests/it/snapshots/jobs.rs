//! A snapshot as the input of whole jobs.

use es_pipe_core::contract;
use es_pipe_sources::snapshot::SnapshotSource;
use es_pipe_testkit::{Server, TestBucket, log_lines};
use serde_json::{Value, json};

use super::formats::Churn;
use super::{every_server, numbered, open, server_of};
use crate::load::load;
use crate::support::{Sandbox, sorted_lines, with_kills};

#[tokio::test(flavor = "multi_thread")]
async fn the_source_keeps_the_contract() {
    let server = Server::shared();
    let mut churn = Churn::new(&server, json!({})).await;
    churn.write(1500).await;
    churn.write(100).await;
    let repository = server.repository(json!({})).await;
    repository.take("only", churn.index.name()).await;
    let snapshot = open(&repository.address("")).await.unwrap();
    let read = contract::check_source(|| SnapshotSource::new(snapshot.clone())).await.unwrap();
    assert_eq!(read as u64, churn.index.count().await);
}

#[tokio::test]
async fn a_killed_job_resumes_exactly_and_only_in_the_snapshot_that_it_began_with() {
    let server = Server::shared();
    let index = server.index("resumed");
    index.load(log_lines(1).take(3000)).await;
    let repository = server.repository(json!({})).await;
    repository.take("first", index.name()).await;
    let sandbox = Sandbox::new();
    let input = repository.address(index.name());
    let whole = sandbox.run([&input, "-"]).await.exits(0).stdout;
    assert_eq!(whole.lines().count(), 3000);

    let checkpoint = sandbox.path("kills.json").display().to_string();
    let slowly = || sandbox.command([&input, "out.ndjson", "--rate", "700"]);
    with_kills(slowly, &checkpoint, 2, 1).await.exits(0);
    assert_eq!(sandbox.read("out.ndjson"), whole);

    let job = || sandbox.command([&input, "again.ndjson", "--checkpoint", "job.json"]);
    job().run().await.exits(0);
    repository.take("second", index.name()).await;
    job().run().await.exits(1).says("pass --at first, or pass --start-over");
    job().args(["--at", "first"]).run().await.exits(0);
    assert_eq!(sandbox.read("again.ndjson"), whole);
}

#[tokio::test]
async fn shards_divide_the_reading_of_one_named_snapshot() {
    let (index, repository) = numbered(&Server::shared(), 300).await;
    repository.take("second", index.name()).await;
    let sandbox = Sandbox::new();
    let input = repository.address("");
    sandbox.run([&input, "-", "--shard", "0/3"]).await.exits(2).says("pass --at second");

    let copy = Server::shared().index("copy");
    let mut lines = String::new();
    for shard in ["0/3", "1/3", "2/3"] {
        let flags = ["--at", "second", "--shard", shard];
        let share = sandbox.command([&input, "-"]).args(flags).run().await.exits(0).stdout;
        assert!((50..150).contains(&share.lines().count()), "{share}");
        lines += &share;
        let restore = || sandbox.command([&input, &copy.url(), "--verify"]).args(flags);
        restore().run().await.exits(2).says("--overwrite");
        restore().args(["--overwrite"]).run().await.exits(0);
    }
    assert_eq!(sorted_lines(&lines), sorted_lines(&sandbox.run([&input, "-"]).await.stdout));
    assert_eq!(copy.documents().await, index.documents().await);
}

#[tokio::test]
async fn a_repository_in_a_bucket_reads_as_its_folder_does() {
    let (index, repository) = numbered(&Server::shared(), 300).await;
    let sandbox = Sandbox::new();
    let expected = sandbox.run([&repository.address(""), "-"]).await.exits(0).stdout;
    let bucket = TestBucket::shared();
    for (name, mut bytes) in repository.files().into_iter().filter(|it| it.0 != "index.latest") {
        bucket.put(&format!("copied/{name}"), bytes.clone()).await;
        // With a base path, OpenSearch 3 puts each shard's hashed folder before that path.
        let mut key = format!("a/b/{name}");
        if name.starts_with("snapshot_shard_paths/") {
            bytes = String::from_utf8(bytes).unwrap().replace("/indices/", "/a/b/indices/").into();
        } else if name.contains("/indices/") {
            key = name.replace("/indices/", "/a/b/indices/");
        }
        bucket.put(&key, bytes).await;
    }
    let run = async |arguments: &[&str]| {
        sandbox.command(arguments).envs(bucket.variables()).run().await.exits(0).stdout
    };
    for address in ["copied/", "copied", "copied/t-*", &format!("a/b/{}", index.name())] {
        assert_eq!(run(&[&bucket.address(address), "-"]).await, expected, "{address}");
    }
    assert!(run(&["status", &bucket.address("copied/")]).await.contains(index.name()));
}

#[tokio::test]
async fn status_lists_the_snapshots_and_the_indices_of_one() {
    let (index, repository) = numbered(&Server::shared(), 1200).await;
    index.load([json!({ "n": -1 })]).await;
    repository.take("second", index.name()).await;
    let sandbox = Sandbox::new();
    let folder = repository.address("");
    let table = sandbox.run(["status", &folder]).await.exits(0).stdout;
    let words = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!([words[1][0], words[2][0], words[2][2]], ["first", "second", "success"], "{table}");
    assert_eq!(words[6][..3], [index.name(), "3", "1,201"], "{table}");

    let json = sandbox.run(["status", &folder, "--at", "first", "--json"]).await.exits(0).stdout;
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&json["shown"], &json["indices"][0]["documents"]), (&json!("first"), &json!(1200)));
    assert!(json["indices"][0]["bytes"].as_u64().unwrap() > 10_000);
}

#[tokio::test]
async fn every_server_s_snapshot_is_restored_on_another_with_its_definitions() {
    let restore = async |server: Server| {
        let index = server.index("defined");
        let name = index.name();
        let pipeline = format!("_ingest/pipeline/{name}");
        let template = format!("_template/{name}");
        let mut mappings = json!({ "properties": { "price": { "type": "double" } } });
        if server.version().await.starts_with("elasticsearch 6") {
            mappings = json!({ "_doc": mappings });
        }
        server.ok("PUT", &pipeline, Some(json!({ "processors": [] }))).await;
        let body = json!({ "index_patterns": [name], "mappings": mappings });
        server.ok("PUT", &template, Some(body)).await;
        let alias = json!({ format!("{name}-cheap"): { "filter": { "term": { "price": 1 } } } });
        index.create(json!({ "settings": { "default_pipeline": name }, "aliases": alias })).await;
        index.load([json!({ "price": 1 }), json!({ "price": 1.75 })]).await;
        let repository = server.repository(json!({})).await;
        repository.take("bare", name).await;
        repository.take_with("full", json!({ "indices": name })).await;
        let documents = index.documents().await;

        // This server is none of the sources.
        let other = Server::secured();
        let copy = other.adopt(name);
        let sandbox = Sandbox::new();
        let output = format!("{}/{{_index}}", other.url());
        let command = || sandbox.command([&repository.address(""), &output, "--with-definitions"]);
        command().args(["--at", "bare"]).run().await.exits(1).says("without the global state");
        command().args(["--verify"]).run().await.exits(0);
        assert_eq!(copy.documents().await, documents);
        assert_eq!(other.ok("GET", &format!("{name}-cheap/_count"), None).await["count"], 1);
        let made = other.ok("GET", &template, None).await;
        assert_eq!(made[name]["mappings"]["properties"]["price"]["type"], "double");
        command().run().await.exits(1).says("--overwrite");

        drop((index, copy));
        for cluster in [&server, &other] {
            cluster.ok("DELETE", &template, None).await;
            cluster.ok("DELETE", &pipeline, None).await;
        }
    };
    futures::future::join_all(every_server().into_iter().map(restore)).await;
}

#[tokio::test]
async fn a_snapshot_becomes_a_backup_or_the_data_of_a_load() {
    let (index, repository) = numbered(&server_of("elasticsearch 8").await, 20).await;
    let sandbox = Sandbox::new();
    let input = repository.address(index.name());
    let server = Server::shared();
    let [restored, loaded] = ["restored", "loaded"].map(|hint| server.index(hint));
    sandbox.run([&input, "nightly/", "--with-definitions", "--verify"]).await.exits(0);
    sandbox.run(["nightly/", &restored.url()]).await.exits(0);
    load(&sandbox, server.url(), loaded.name(), "-delete -data")
        .args([&input])
        .run()
        .await
        .exits(0);
    for copy in [restored, loaded] {
        assert_eq!(copy.sources().await, index.sources().await);
        let settings = server.ok("GET", &format!("{}/_settings", copy.name()), None).await;
        assert_eq!(settings[copy.name()]["settings"]["index"]["number_of_shards"], "3");
    }
}

#[tokio::test]
async fn a_source_only_snapshot_gives_an_index_that_can_be_searched() {
    let server = server_of("elasticsearch 9").await;
    let index = server.index("source-only");
    index.create(json!({ "mappings": { "properties": { "n": { "type": "short" } } } })).await;
    index.load_with_ids([("a", json!({ "n": 1 })), ("b", json!({ "n": 2 }))]).await;
    index.load_with_ids([("a", json!({ "n": 3 }))]).await;
    let repository = server.repository(json!({ "delegate_type": "fs" })).await;
    repository.take("only", index.name()).await;

    let copy = Server::shared().index("copy");
    Sandbox::new().run([&repository.address(""), &copy.url()]).await.exits(0);
    assert_eq!(copy.documents().await, index.documents().await);
    let mappings = copy.server().ok("GET", &format!("{}/_mapping", copy.name()), None).await;
    assert_eq!(mappings[copy.name()]["mappings"]["properties"]["n"]["type"], "short");
}

#[tokio::test]
async fn shards_that_share_a_checkpoint_read_the_same_snapshot() {
    let server = Server::shared();
    let (index, repository) = numbered(&server, 30).await;
    repository.take("second", index.name()).await;
    let sandbox = Sandbox::new();
    let input = repository.address("");
    let job = |shard: &str, at: &str| {
        let command = sandbox.command([&input, "out-{shard}.ndjson", "--checkpoint", "job.json"]);
        command.args(["--shard", shard, "--at", at])
    };
    job("0/2", "first").run().await.exits(0);
    job("1/2", "second").run().await.exits(1).says("another shard").says("--at first");
    job("1/2", "first").run().await.exits(0);

    server.ok("DELETE", &format!("_snapshot/{}/first", repository.name()), None).await;
    repository.take("first", index.name()).await;
    job("0/2", "first").run().await.exits(1).says("taken again under that name");
}
