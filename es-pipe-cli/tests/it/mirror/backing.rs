//! A data stream keeps its backing indices.

use es_pipe_testkit::{Fault, Proxy, TestIndex};
use serde_json::{Value, json};

use super::IN_FULL;
use super::cluster::Clusters;

/// Begins a backing index in which `code` is of this type, and stores a document there.
async fn add_generation(clusters: &Clusters, stream: &TestIndex, kind: &str, code: &str) {
    let mappings = json!({ "properties": { "code": { "type": kind } } });
    let parts = json!({ "settings": { "number_of_replicas": 0 }, "mappings": mappings });
    let template =
        json!({ "index_patterns": [stream.name()], "data_stream": {}, "template": parts });
    clusters.define("_index_template", "template", template).await;
    if stream.exists().await {
        clusters.old.ok("POST", &format!("{}/_rollover", stream.name()), None).await;
    }
    add(stream, kind, code).await;
}

/// The space and the last zero show whether the text is kept.
async fn add(stream: &TestIndex, id: &str, code: &str) {
    let event = format!(r#"{{"@timestamp":"2025-01-01", "code":{code},"price":1.10}}"#);
    let path = format!("{}/_create/{id}?refresh=true", stream.name());
    assert_eq!(stream.server().request_text("PUT", &path, Some(event)).await.0, 201);
}

/// Of each backing index in turn: when it was created, its fields, and its documents.
async fn backing_indices(stream: &TestIndex) -> Vec<(Value, Value, Vec<String>)> {
    let server = stream.server();
    let found = server.ok("GET", &format!("{}?flat_settings=true", stream.name()), None).await;
    let mut all = Vec::new();
    for (index, found) in found.as_object().unwrap() {
        let documents = std::mem::ManuallyDrop::new(server.adopt(index)).sources().await;
        let created = found["settings"]["index.creation_date"].clone();
        all.push((created, found["mappings"]["properties"].clone(), documents));
    }
    all
}

async fn has_our_template(stream: &TestIndex) -> bool {
    let path = format!("_index_template/es-pipe-backing-{}", stream.name());
    stream.server().request("GET", &path, None).await.0 == 200
}

#[tokio::test]
async fn a_mirror_keeps_each_with_its_mappings_and_age_and_rolls_over_with_its_source() {
    let clusters = Clusters::from("opensearch 2").await;
    let [from, to] = clusters.both("events");
    add_generation(&clusters, &from, "keyword", r#""E1""#).await;
    add_generation(&clusters, &from, "long", "2").await;

    // This run ends with the stream half made, and cannot remove its template.
    let mut has_failed = false;
    let failing = Proxy::start(clusters.new.url(), move |request| {
        has_failed |= request.path.ends_with("/_rollover");
        if has_failed { Fault::reply(401, "no") } else { Fault::Pass }
    });
    let input = format!("{}/{}-*", clusters.old.url(), clusters.prefix);
    clusters.sandbox.run([&input, failing.url(), "--mirror"]).await.exits(1);
    assert!(has_our_template(&to).await);
    clusters.mirror().run().await.exits(0);
    assert_eq!(backing_indices(&to).await, backing_indices(&from).await);

    add(&from, "late", "3").await;
    add_generation(&clusters, &from, "boolean", "true").await;
    clusters.mirror().args(["--cut-over"]).run().await.exits(0).never_says(IN_FULL);
    let copies = backing_indices(&to).await;
    assert_eq!((copies.len(), copies), (3, backing_indices(&from).await));
    assert!(!has_our_template(&to).await);

    // From here on, the source's newest template defines the stream.
    clusters.new.ok("POST", &format!("{}/_rollover", to.name()), None).await;
    assert_eq!(backing_indices(&to).await[3].1["code"]["type"], "boolean");
    drop((from, to));
    clusters.clean_up().await;
}

#[tokio::test]
async fn a_copy_and_a_restore_keep_them_too_also_under_another_name() {
    let clusters = Clusters::from("opensearch 2").await;
    let [from, to] = clusters.both("events");
    add_generation(&clusters, &from, "keyword", r#""E1""#).await;
    add_generation(&clusters, &from, "long", "2").await;
    let expected = backing_indices(&from).await;
    let run = async |args: &[&str]| clusters.sandbox.run(args).await.exits(0);

    run(&[&from.url(), &to.url(), "--verify"]).await;
    assert_eq!(backing_indices(&to).await, expected);

    run(&[&from.url(), "nightly/"]).await;
    let restored = clusters.new.adopt(&clusters.name("events-back"));
    run(&["nightly/", &restored.url(), "--with-definitions", "--verify"]).await;
    assert_eq!(backing_indices(&restored).await, expected);

    // OpenSearch 2 lets no index be older than it is.
    let beside = clusters.old.adopt(&clusters.name("events-back"));
    run(&["nightly/", &beside.url(), "--with-definitions"]).await.says("its age counts from now");
    let ageless = |all: Vec<(Value, Value, Vec<String>)>| {
        Vec::from_iter(all.into_iter().map(|it| (it.1, it.2)))
    };
    assert_eq!(ageless(backing_indices(&beside).await), ageless(expected));
    drop((from, to, restored, beside));
    clusters.clean_up().await;
}
