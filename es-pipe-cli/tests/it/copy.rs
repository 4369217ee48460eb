//! From an index to an index.

use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use crate::support::Sandbox;

#[tokio::test]
async fn a_copy_to_any_other_server_takes_its_definitions_and_verifies() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("copy"));
    let alias = format!("{}-alias", index.name());
    let mappings = json!({ "properties": { "n": { "type": "integer" } } });
    let settings =
        json!({ "number_of_shards": 2, "number_of_replicas": 0, "refresh_interval": "7s" });
    index.create(json!({ "settings": settings, "mappings": mappings, "aliases": { &alias: { "is_write_index": true } } })).await;
    index.load_with_ids((0..300).map(|n| (n.to_string(), format!("{{\"n\": {n}}}")))).await;
    index
        .server()
        .ok(
            "PUT",
            &format!("{}/_settings", index.name()),
            Some(json!({ "index.blocks.write": true })),
        )
        .await;
    for server in Server::all() {
        let copy = server.adopt(&format!("{}-v2", index.name()));
        let output = format!("{}/{{_index}}-v2", server.url());
        sandbox
            .run([&format!("{}*", index.url()), &output, "--with-definitions", "--verify"])
            .await
            .exits(0)
            .says("300 of 300 documents are the same");
        let created = server.ok("GET", copy.name(), None).await[copy.name()].take();
        assert_eq!(
            (&created["mappings"], &created["settings"]["index"]["refresh_interval"]),
            (&mappings, &json!("7s"))
        );
        // Within one cluster, it would show each document twice.
        assert_eq!(created["aliases"].get(&alias).is_some(), server.url() != index.server().url());
        assert_eq!(copy.documents().await, index.documents().await);
    }
}

#[tokio::test]
async fn verify_names_what_differs() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (from, to) = (server.index("from"), server.index("to"));
    from.load_with_ids([("same", r#"{"a":1,"b":2}"#), ("changed", r#"{"a":1}"#), ("lost", "{}")])
        .await;
    to.load_with_ids([("same", r#"{"b":2, "a":1}"#), ("changed", r#"{"a":2}"#), ("stray", "{}")])
        .await;
    let ran = sandbox.run([&from.url(), &to.url(), "--verify-only"]).await.exits(1);
    ran.says("1 missing from the output: \"lost\"")
        .says("1 different: \"changed\"")
        .says("1 only in the output: \"stray\"");
    sandbox
        .run([&from.url(), &to.url(), "--verify", "--set", "c=3", "--query", "*"])
        .await
        .exits(0);
}

#[tokio::test]
async fn a_copy_onto_itself_is_refused_under_any_name_or_address() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (index, proxy) = (server.index("self"), Proxy::passing(server.url()));
    index.create(json!({ "aliases": { format!("{}-alias", index.name()): {} } })).await;
    for output in [
        index.url(),
        format!("{}-alias", proxy.url_of(&index)),
        format!("{}/{{_index}}", server.url()),
    ] {
        sandbox.run([&format!("{}*", index.url()), &output]).await.exits(2).says("onto itself");
    }
}

#[tokio::test]
async fn each_side_gets_only_its_own_login() {
    let server = Server::shared();
    let (from, to) = (server.index("from"), server.index("to"));
    from.load(["{}"]).await;
    let guarded = |login: &'static str| {
        Proxy::start(server.url(), move |request| match request.header("authorization") {
            Some(given) if given == login => Fault::Pass,
            _ => Fault::status(401),
        })
    };
    let (old, new) = (guarded("ApiKey old"), guarded("ApiKey new"));
    Sandbox::new()
        .run([&old.url_of(&from), &new.url_of(&to), "--input-apikey", "old", "--apikey", "new"])
        .await
        .exits(0);
    assert!(
        old.requests().iter().all(|request| request.header("authorization") != Some("ApiKey new"))
    );
    assert_eq!(to.count().await, 1);
}
