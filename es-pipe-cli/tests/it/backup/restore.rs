//! From indices to a backup, and back to any server.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex, unique_name};
use serde_json::{Value, json};

use super::manifest;
use crate::support::{Sandbox, sorted};

const FLAGS: [&str; 2] = ["--with-definitions", "--verify"];

async fn described(index: &TestIndex) -> Value {
    let path = format!("{}?flat_settings=true", index.name());
    index.server().ok("GET", &path, None).await[index.name()].take()
}

async fn stored(index: &TestIndex) -> Vec<(String, Option<String>, String)> {
    sorted(index.documents().await.into_iter().map(|it| (it.id, it.routing, it.source)))
}

/// `NAME-a` with routed documents and an alias, `NAME-b` with one document, and an empty `NAME-c`.
async fn three_indices(server: &Server, name: &str) -> [TestIndex; 3] {
    let indices = ["a", "b", "c"].map(|end| server.adopt(&format!("{name}-{end}")));
    let settings = json!({ "number_of_shards": 2, "number_of_replicas": 0 });
    let mappings = json!({ "properties": { "sku": { "type": "keyword" } } });
    let aliases = json!({ format!("alias-{name}"): {} });
    indices[0]
        .create(json!({ "settings": settings, "mappings": mappings, "aliases": aliases }))
        .await;
    for id in 0..5 {
        let path = format!("{name}-a/_doc/{id}?routing=r{id}&refresh=true");
        let source = format!(r#"{{"sku":"00{id}","price":1.10}}"#);
        assert_eq!(server.request_text("PUT", &path, Some(source)).await.0, 201);
    }
    indices[1].create(json!({})).await;
    indices[1].load_with_ids([("0".to_owned(), json!({ "other": true }))]).await;
    indices[2].create(json!({ "mappings": mappings })).await;
    indices
}

#[tokio::test]
async fn a_backup_restores_to_every_server_with_its_ids_routing_and_definitions() {
    let (sandbox, name) = (Sandbox::new(), unique_name("backup"));
    let sources = three_indices(&Server::shared(), &name).await;
    let all = format!("{}/{name}-*", Server::shared().url());
    sandbox.command([&all, "nightly/"]).args(FLAGS).run().await.exits(0).says("6 of 6");

    for server in Server::all() {
        let is_the_source = server.url() == Server::shared().url();
        let targets = sources.each_ref().map(|it| server.adopt(&format!("new-{}", it.name())));
        let output = format!("{}/new-{{_index}}", server.url());
        let ran = sandbox.command(["nightly/", &output]).args(FLAGS).run().await.exits(0);
        assert_eq!(
            ran.stderr.contains("left behind") && ran.stderr.contains("the alias"),
            is_the_source
        );
        for (source, target) in sources.iter().zip(&targets) {
            assert_eq!(stored(target).await, stored(source).await);
            assert_eq!(described(target).await["mappings"], described(source).await["mappings"]);
        }
        let first = described(&targets[0]).await;
        assert_eq!(first["settings"]["index.number_of_shards"], "2");
        assert_eq!(first["aliases"].as_object().unwrap().is_empty(), is_the_source);
    }
}

#[tokio::test]
async fn one_index_is_picked_out_and_a_difference_shows_in_both_directions() {
    let (sandbox, server, name) = (Sandbox::new(), Server::shared(), unique_name("backup"));
    let sources = three_indices(&server, &name).await;
    let all = format!("{}/{name}-*", server.url());
    sandbox.run([&all, "nightly/"]).await.exits(0);
    let (target, picked) = (server.index("restored"), format!("nightly/{name}-a"));
    // Two of the indices share an id, so one target cannot hold both.
    let merged = server.index("merged");
    sandbox.command(["nightly/", &merged.url()]).args(FLAGS).run().await.exits(1);
    sandbox.command([&picked, &target.url()]).args(FLAGS).run().await.exits(0).says("5 of 5");
    assert_eq!(stored(&target).await, stored(&sources[0]).await);

    let same_names = format!("{}/{{_index}}", server.url());
    let both_ways = [[&*all, "nightly/"], ["nightly/", &same_names]];
    for sides in both_ways {
        sandbox.command(sides).args(["--verify-only"]).run().await.exits(0).says("6 of 6");
    }
    sources[1].load_with_ids([("new".to_owned(), json!({}))]).await;
    for (sides, says) in
        both_ways.into_iter().zip(["1 missing from the output", "1 only in the output"])
    {
        sandbox.command(sides).args(["--verify-only"]).run().await.exits(1).says(says);
    }
}

#[tokio::test]
async fn a_data_stream_comes_back_with_its_templates_and_its_pipeline_does_not_run_again() {
    let (sandbox, server, name) = (Sandbox::new(), Server::shared(), unique_name("stream"));
    let paths = ["_index_template", "_component_template", "_ingest/pipeline"]
        .map(|it| format!("{it}/{name}"));
    let append = json!({ "processors": [{ "append": { "field": "passes", "value": 1 } }] });
    server.ok("PUT", &paths[2], Some(append)).await;
    let settings = json!({ "number_of_replicas": 0, "final_pipeline": name });
    server.ok("PUT", &paths[1], Some(json!({ "template": { "settings": settings } }))).await;
    let template = json!({ "index_patterns": [name], "data_stream": {}, "composed_of": [name] });
    server.ok("PUT", &paths[0], Some(template)).await;
    let stream = server.adopt(&name);
    stream.load([json!({ "@timestamp": "2025-01-01" })]).await;
    server.ok("POST", &format!("{name}/_rollover"), None).await;
    stream.load([json!({ "@timestamp": "2025-01-02" })]).await;
    let documents = stored(&stream).await;
    let remove = async || {
        for path in [format!("_data_stream/{name}")].iter().chain(&paths) {
            server.ok("DELETE", path, None).await;
        }
    };

    sandbox.command([&stream.url(), "nightly/"]).args(FLAGS).run().await.exits(0);
    sandbox.command(["nightly/", "copy/"]).args(FLAGS).run().await.exits(0);
    let output = format!("{}/{{_index}}", server.url());
    for backup in ["nightly/", &format!("copy/{name}")] {
        remove().await;
        sandbox.command([backup, &output]).args(FLAGS).run().await.exits(0).says("2 of 2");
        assert_eq!(stored(&stream).await, documents);
        stream.load([json!({ "@timestamp": "2025-01-03" })]).await;
        assert!(stream.documents().await.iter().all(|it| it.json()["passes"] == json!([1])));
    }
    remove().await;
}

#[tokio::test]
async fn a_type_gets_the_other_vendors_name_or_stops_the_restore() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (source, target) = (server.index("backup"), server.index("restored"));
    source.load([json!({ "labels": { "a": "b" } })]).await;
    for (kind, code, says) in
        [("histogram", 1, "the other vendor lacks"), ("flattened", 0, "to flat_object")]
    {
        // The Elasticsearch that can be had here lacks these types.
        let name = source.name().to_owned();
        let elastic = Proxy::start(server.url(), move |request| match &request.path[1..] {
            "" => Fault::json(200, json!({ "version": { "number": "7.9.0" } })),
            path if path == name => {
                let name = name.clone();
                Fault::rewrite_json(move |found| {
                    found[name]["mappings"] =
                        json!({ "properties": { "labels": { "type": kind } } });
                })
            }
            _ => Fault::Pass,
        });
        sandbox.run([&elastic.url_of(&source), "nightly/"]).await.exits(0);
        sandbox.command(["nightly/", &target.url()]).args(FLAGS).run().await.exits(code).says(says);
        assert_eq!(target.exists().await, code == 0);
    }
    assert_eq!(described(&target).await["mappings"]["properties"]["labels"]["type"], "flat_object");
}

#[tokio::test]
async fn a_backup_of_elasticsearch_6_restores_to_opensearch() {
    let (sandbox, old) = (Sandbox::new(), Server::legacy());
    let (source, target) = (old.index("backup"), Server::shared().index("restored"));
    source
        .create(
            json!({ "mappings": { "part": { "properties": { "sku": { "type": "keyword" } } } } }),
        )
        .await;
    old.ok("PUT", &format!("{}/part/1?refresh=true", source.name()), Some(json!({ "sku": "a" })))
        .await;
    sandbox.command([&source.url(), "nightly/"]).args(FLAGS).run().await.exits(0);
    sandbox.command(["nightly/", &target.url()]).args(FLAGS).run().await.exits(0).says("1 of 1");
    assert_eq!(described(&target).await["mappings"]["properties"]["sku"]["type"], "keyword");
}

#[tokio::test]
async fn definitions_that_may_not_be_read_are_a_note_unless_they_are_asked_for() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (source, target) = (server.index("backup"), server.index("restored"));
    source.load([json!({ "n": 1 })]).await;
    let path = format!("/{}", source.name());
    let proxy = Proxy::start(server.url(), move |request| match request.path == path {
        true => Fault::status(403),
        false => Fault::Pass,
    });
    let backup = || sandbox.command([&proxy.url_of(&source), "nightly/"]);
    backup().args(FLAGS).run().await.exits(1).says("cannot read the input's definitions");
    backup().run().await.exits(0).says("without the definitions");
    assert_eq!(manifest(&sandbox, "nightly")["definitions"], Value::Null);
    sandbox
        .command(["nightly/", &target.url()])
        .args(FLAGS)
        .run()
        .await
        .exits(2)
        .says("no definitions");
}

#[tokio::test]
async fn a_restore_has_no_shards_that_could_read_different_points() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", "{}");
    sandbox.run(["a.ndjson", "nightly/"]).await.exits(0);
    let index = Server::shared().index("restored");
    for output in ["-", &index.url()] {
        let ran = sandbox.run(["nightly/", output, "--shard", "0/2", "--overwrite"]).await;
        ran.exits(2).says("cannot be split into shards");
    }
    assert!(!index.exists().await);
}
