//! What a snapshot cannot give back is refused by name, and never left out in silence.

use es_pipe_testkit::Server;
use serde_json::json;

use super::{numbered, server_of};
use crate::support::Sandbox;

#[tokio::test]
async fn an_index_without_its_whole_source_is_refused_before_anything_is_written() {
    let derived = json!({ "derived_source.enabled": true });
    let synthetic = json!({ "mapping.source.mode": "synthetic" });
    for (version, body, reason) in [
        (
            "opensearch 3",
            json!({ "mappings": { "_source": { "enabled": false } } }),
            "does not keep",
        ),
        (
            "opensearch 3",
            json!({ "mappings": { "_source": { "includes": ["a"] } } }),
            "lacks fields",
        ),
        ("opensearch 3", json!({ "settings": derived }), "derived _source"),
        ("elasticsearch 9", json!({ "settings": synthetic }), "synthetic _source"),
        ("elasticsearch 8", json!({ "settings": { "mode": "logsdb" } }), "synthetic _source"),
    ] {
        let server = server_of(version).await;
        let (sound, repository) = numbered(&server, 2).await;
        let odd = server.index("odd");
        odd.create(body).await;
        odd.load([json!({ "@timestamp": 1 })]).await;
        repository.take("both", &format!("{},{}", sound.name(), odd.name())).await;

        let sandbox = Sandbox::new();
        let all = repository.address("");
        let ran = sandbox.run([&all, "-"]).await.exits(1).says(odd.name()).says(reason);
        assert_eq!(ran.stdout, "");
        let allowed = sandbox.run([&all, "-", "--allow-missing"]).await.says(reason);
        allowed.exits(if reason == "lacks fields" { 0 } else { 1 });
        let others = repository.address(&format!("*,-{}", odd.name()));
        assert_eq!(sandbox.run([&others, "-"]).await.exits(0).documents().len(), 2);
    }
}

#[tokio::test]
async fn a_partial_snapshot_is_read_only_if_that_is_asked_for() {
    let server = Server::shared();
    let (sound, repository) = numbered(&server, 4).await;
    let lost = server.index("lost");
    let nowhere = json!({ "settings": { "routing.allocation.require._name": "no-such-node" } });
    server.ok("PUT", &format!("{}?wait_for_active_shards=0", lost.name()), Some(nowhere)).await;
    let indices = format!("{},{}", sound.name(), lost.name());
    let body = json!({ "indices": indices, "partial": true, "include_global_state": false });
    repository.take_with("broken", body).await;
    let gap = format!("is partial: it lacks shard 0 of {}", lost.name());
    drop(lost);

    let sandbox = Sandbox::new();
    let all = repository.address("");
    sandbox.run([&all, "-"]).await.exits(1).says(&gap).says("--allow-missing");
    let allowed = sandbox.run([&all, "-", "--allow-missing"]).await.exits(0).says(&gap);
    assert_eq!(allowed.documents().len(), 4);
    assert_eq!(sandbox.run([&all, "-", "--at", "first"]).await.exits(0).documents().len(), 4);
    assert!(sandbox.run(["status", &all]).await.exits(0).stdout.contains("partial"));
}

#[tokio::test]
async fn a_source_that_is_not_json_is_rejected_and_one_with_line_breaks_loses_only_those() {
    let server = Server::shared();
    let index = server.index("formats");
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (id, body) in [
        ("json", &b"{\r\n  \"a\": \"x\\n\"\n}\n"[..]),
        ("yaml", b"---\na: x\n"),
        ("cbor", b"\xa1\x61a\x61x"),
        ("smile", b":)\n\x00\xfa\x80a\x40x\xfb"),
    ] {
        let put = http.put(format!("{}/_doc/{id}", index.url())).body(body);
        let reply = put.header("content-type", format!("application/{id}")).send().await.unwrap();
        assert_eq!(reply.status(), 201, "{id}");
    }
    let repository = server.repository(json!({})).await;
    repository.take("only", index.name()).await;

    let sandbox = Sandbox::new();
    let ran = sandbox.run([&repository.address(""), "-", "--rejects", "bad.ndjson"]).await.exits(3);
    assert_eq!(ran.stdout, "{\"_id\":\"json\",  \"a\": \"x\\n\"}\n");
    for format in ["YAML", "CBOR", "SMILE"] {
        assert!(sandbox.read("bad.ndjson").contains(&format!("was indexed as {format}")));
    }
}

#[tokio::test]
async fn indices_are_picked_from_one_snapshot_and_the_cluster_s_own_only_by_name() {
    let server = Server::shared();
    let (early, repository) = numbered(&server, 2).await;
    let late = server.index("late");
    let internal = server.adopt(&format!(".{}", late.name()));
    for index in [&late, &internal] {
        index.load([json!({ "in": index.name() })]).await;
    }
    repository.take("second", &format!("{},{}", late.name(), internal.name())).await;

    let sandbox = Sandbox::new();
    let all = sandbox.run([&repository.address(""), "-"]).await.exits(0).says(internal.name());
    assert_eq!(Vec::from_iter(all.documents().iter().map(|it| &it["in"])), [late.name()]);
    let named = sandbox.run([&repository.address(".t-*"), "-"]).await.exits(0);
    assert_eq!(named.documents()[0]["in"], internal.name());
    let address = repository.address(early.name());
    sandbox.run([&address, "-"]).await.exits(1).says("has no t-").says("pass --at first");
    sandbox.run([&address, "-", "--at", "third"]).await.exits(1).says("once it has ended");
    sandbox.run([&address, "-", "--at", "first", "--query", "n:1"]).await.exits(2);
}

#[tokio::test]
async fn a_job_writes_nothing_inside_the_repository_that_it_reads() {
    let server = Server::shared();
    let (index, repository) = numbered(&server, 2).await;
    let before = repository.files();
    let sandbox = Sandbox::new();
    let input = repository.address(index.name());
    let refusal = "inside the snapshot repository";
    for name in ["index-0", "out.ndjson", "backup/", "{_index}.ndjson", index.name()] {
        sandbox.run([&input, &repository.address(name)]).await.exits(2).says(refusal);
    }
    let inside = repository.address("side.json");
    for flag in ["--rejects", "--checkpoint", "--report"] {
        sandbox.run([&input, "out.ndjson", flag, &inside]).await.exits(2).says(refusal);
    }
    let copy = server.index("copy");
    let mirror = sandbox.command([&index.url(), &copy.url()]);
    let seed = repository.address("");
    let checkpoint = repository.address("move.json");
    let mirror = mirror.args(["--mirror", "--seed", &seed, "--checkpoint", &checkpoint]);
    mirror.run().await.exits(2).says(refusal);
    assert_eq!(repository.files(), before);
}

#[tokio::test]
async fn a_clone_is_read_only_by_name_and_so_is_a_hidden_index() {
    let server = Server::shared();
    let (index, repository) = numbered(&server, 2).await;
    index.load([json!({ "n": 2 })]).await;
    let hidden = server.index("hidden");
    hidden.create(json!({ "settings": { "hidden": true, "number_of_replicas": 0 } })).await;
    hidden.load([json!({ "n": 3 })]).await;
    repository.take("second", &format!("{},{}", index.name(), hidden.name())).await;
    let sandbox = Sandbox::new();
    let all = repository.address("");
    assert_eq!(sandbox.run([&all, "-"]).await.exits(0).says(hidden.name()).documents().len(), 3);
    let named = repository.address(hidden.name());
    assert_eq!(sandbox.run([&named, "-"]).await.exits(0).documents().len(), 1);

    let clone = format!("_snapshot/{}/first/_clone/cloned", repository.name());
    server.ok("PUT", &clone, Some(json!({ "indices": index.name() }))).await;
    sandbox.run([&all, "-"]).await.exits(1).says("like a clone").says("--at second");
    let status = sandbox.run(["status", &all]).await.exits(0).stdout;
    assert!(status.contains("cloned") && status.contains("In second:"), "{status}");
    assert_eq!(sandbox.run([&all, "-", "--at", "cloned"]).await.exits(0).documents().len(), 2);
}
