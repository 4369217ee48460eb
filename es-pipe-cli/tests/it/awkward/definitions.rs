//! Which definitions a target gets, and what a backup is taken for.

use es_pipe_testkit::{Server, TestIndex};
use serde_json::{Value, json};

use super::index::{compare, remove};
use super::{Expected, collection, other_cluster};
use crate::load::load;
use crate::support::Sandbox;

/// An index whose `price` is a `double`, though its first value looks like a `long`.
async fn prices() -> TestIndex {
    let index = Server::shared().index("prices");
    index.create(json!({ "mappings": { "properties": { "price": { "type": "double" } } } })).await;
    index.load_with_ids([("a", json!({ "price": 1 })), ("b", json!({ "price": 1.75 }))]).await;
    index
}

async fn type_of(index: &TestIndex, field: &str) -> Value {
    let mut reply = index.server().ok("GET", &format!("{}/_mapping", index.name()), None).await;
    reply[index.name()]["mappings"]["properties"][field]["type"].take()
}

/// The index's address and that of a backup of it, which are the inputs that have definitions.
async fn with_its_backup(sandbox: &Sandbox, index: &TestIndex) -> [String; 2] {
    sandbox.run([&index.url(), "nightly/"]).await.exits(0);
    [index.url(), "nightly/".into()]
}

#[tokio::test]
async fn with_definitions_on_one_cluster_leaves_the_aliases_alone() {
    let server = Server::shared();
    let awkward = collection::aliases();
    let name = awkward.build().await;
    let before = awkward.alias_results(&name).await;
    let from = format!("{}/{name}", server.url());
    let ran = Sandbox::new().run([&from, &format!("{from}-copy"), "--with-definitions"]).await;
    let copied = server.adopt(&format!("{name}-copy"));
    let count = copied.count().await;
    let after = awkward.alias_results(&name).await;
    remove(&server, &name).await;

    ran.exits(0);
    assert_eq!((count, after), (2, before));
}

#[tokio::test]
async fn with_definitions_brings_the_pipelines_to_another_cluster() {
    let server = Server::shared();
    let other = other_cluster().await;
    let awkward = collection::ingest_pipelines();
    let name = awkward.build().await;
    let expected = awkward.documents(&server, &name).await;
    let [from, to] = [&server, &other].map(|side| format!("{}/{name}", side.url()));
    let ran = Sandbox::new().run([&from, &to, "--with-definitions"]).await;
    let copied = compare("the target", &expected, &awkward.documents(&other, &name).await);
    let later_write = awkward.check_later_write(&other, &name).await;
    remove(&server, &name).await;
    remove(&other, &name).await;

    ran.exits(0);
    assert_eq!((copied, later_write), (Ok(()), Ok(())));
}

#[tokio::test]
async fn a_stream_that_is_restored_beside_its_template_gets_the_mappings_of_the_backup() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let awkward = collection::rolled_over_stream();
    let name = awkward.build().await;
    let expected = Expected::of(&awkward, &name).await;
    let url = format!("{}/{name}", server.url());
    sandbox.run([&url, "nightly/"]).await.exits(0);
    server.ok("DELETE", &format!("_data_stream/{name}"), None).await;
    let ran = sandbox.run(["nightly/", &url, "--with-definitions"]).await;
    let restored = expected.check_all("the stream", &awkward, &server, &name).await;
    let (stream_status, _) = server.request("GET", &format!("_data_stream/{name}"), None).await;
    remove(&server, &name).await;

    ran.exits(0);
    assert_eq!((restored, stream_status), (Ok(()), 200));
}

#[tokio::test]
async fn a_template_that_matches_the_target_wins() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let from = prices().await;
    for input in with_its_backup(&sandbox, &from).await {
        let to = server.index("templated");
        let mappings = json!({ "properties": { "price": { "type": "half_float" } } });
        let template =
            json!({ "index_patterns": [to.name()], "template": { "mappings": mappings } });
        let path = format!("_index_template/{}", to.name());
        server.ok("PUT", &path, Some(template)).await;
        let ran = sandbox.run([&input, &to.url()]).await;
        server.ok("DELETE", &path, None).await;

        ran.exits(0);
        assert_eq!(type_of(&to, "price").await, "half_float", "from {input}");
        assert_eq!(to.count().await, 2);
    }
}

#[tokio::test]
async fn no_definitions_leaves_the_mapping_to_the_server() {
    let sandbox = Sandbox::new();
    let from = prices().await;
    for input in with_its_backup(&sandbox, &from).await {
        let to = Server::shared().index("guessed");
        sandbox.run([&input, &to.url(), "--no-definitions"]).await.exits(0);
        let guessed = type_of(&to, "price").await;
        assert!(guessed == "long" || guessed == "float", "{guessed} from {input}");
        assert_eq!(to.count().await, 2);
    }
}

#[tokio::test]
async fn a_mapping_follows_a_rename() {
    let sandbox = Sandbox::new();
    let from = prices().await;
    for input in with_its_backup(&sandbox, &from).await {
        for flags in [&[][..], &["--with-definitions"]] {
            let to = Server::shared().index("renamed");
            let command = sandbox.command([&input, &to.url(), "--rename", "price=cost"]);
            command.args(flags).run().await.exits(0);
            assert_eq!(type_of(&to, "cost").await, "double", "from {input} with {flags:?}");
            assert_eq!(to.sources().await, [r#"{"cost":1.75}"#, r#"{"cost":1}"#]);
        }
    }
}

#[tokio::test]
async fn load_takes_a_backup_for_a_backup_and_checks_its_hashes() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let from = prices().await;
    sandbox.run([&from.url(), "nightly/"]).await.exits(0);
    let to = server.index("loaded");
    let run = async |flags| load(&sandbox, server.url(), to.name(), flags).run().await;
    run("-add -data nightly/").await.exits(0);
    assert_eq!(to.documents().await, from.documents().await);

    // This byte of a gzip header is part of a time, so only the hash can tell that it changed.
    let files = walkdir::WalkDir::new(sandbox.path("nightly")).into_iter();
    let mut paths = files.map(|file| file.unwrap().into_path());
    let part = paths.find(|path| path.to_string_lossy().ends_with(".ndjson.gz")).unwrap();
    let mut bytes = std::fs::read(&part).unwrap();
    bytes[4] ^= 1;
    std::fs::write(&part, bytes).unwrap();
    to.load_with_ids([("newer", "{}")]).await;
    run("-flush -data nightly/").await.exits(1);
    assert_eq!(to.count().await, 3);
}

#[tokio::test]
async fn a_restore_into_the_wrong_one_of_two_indices_does_not_verify() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let [first, second] = [server.index("first"), server.index("second")];
    first.load_with_ids([("a", r#"{"n":1}"#)]).await;
    second.load_with_ids([("b", r#"{"n":2}"#)]).await;
    sandbox.run([&format!("{},{}", first.url(), second.name()), "nightly/"]).await.exits(0);
    let targets = [&first, &second].map(|index| server.adopt(&format!("{}-back", index.name())));
    let each_to_its_own = format!("{}/{{_index}}-back", server.url());
    let verify = async || sandbox.run(["nightly/", &each_to_its_own, "--verify-only"]).await;
    sandbox.run(["nightly/", &each_to_its_own]).await.exits(0);
    verify().await.exits(0);

    for (source, target) in [(&first, &targets[1]), (&second, &targets[0])] {
        server.ok("DELETE", target.name(), None).await;
        sandbox.run([format!("nightly/{}", source.name()), target.url()]).await.exits(0);
        assert_eq!(target.documents().await, source.documents().await);
    }
    verify().await.exits(1);
}
