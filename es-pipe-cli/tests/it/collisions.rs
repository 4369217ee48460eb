//! Different documents stay different, also where they have one id.

use es_pipe_testkit::{Server, TestIndex};
use serde_json::json;

use crate::mirror::{put, routed, write};
use crate::support::{Sandbox, documents, sorted};

/// Two indices, the address of both, and an output. `shared` is the id of a document in each.
async fn two_indices(shared: Option<&str>) -> ([TestIndex; 2], String, TestIndex) {
    let server = Server::shared();
    let output = server.index("merged");
    let inputs = ["a", "b"].map(|name| server.adopt(&format!("{}-{name}", output.name())));
    for (index, name) in inputs.iter().zip(["a", "b"]) {
        let ids = shared.into_iter().chain([name]);
        index.load_with_ids(ids.map(|id| (id, json!({ "from": name })))).await;
    }
    (inputs, format!("{}-*", output.url()), output)
}

#[tokio::test]
async fn one_id_in_two_indices_fails_every_way_into_one_index_unless_they_may_merge() {
    let sandbox = Sandbox::new();
    let (inputs, both, output) = two_indices(Some("1")).await;
    sandbox.run([&both, "nightly/", "--verify"]).await.exits(0);
    sandbox.run([&both, "all.ndjson", "--verify"]).await.exits(0);
    let lines = documents(&sandbox.read("all.ndjson"));
    let indices = sorted(lines.iter().map(|line| line["_index"].as_str().unwrap()));
    assert_eq!(indices, [0, 0, 1, 1].map(|n| inputs[n].name()));
    sandbox.run([&inputs[0].url(), "-"]).await.exits(0).never_says("_index");

    for input in [&*both, "nightly/", "all.ndjson"] {
        let server = output.server();
        let copied = server.index("copied");
        let loaded = server.index("loaded");
        let copy = || sandbox.command([input, &copied.url()]);
        let flags = ["load", "-url", server.url(), "-index", loaded.name(), "-add", "-data", input];
        let load = || sandbox.command(flags);
        for command in [copy(), load()] {
            command.run().await.exits(1).says("the _id \"1\"").says("-merge");
        }
        drop(server.adopt(copied.name()));
        copy().args(["--merge"]).run().await.exits(0);
        load().args(["-merge"]).run().await.exits(0);
        assert_eq!([copied.count().await, loaded.count().await], [3, 3], "{input}");
    }
}

#[tokio::test]
async fn a_copy_runs_again_and_a_later_run_finds_an_id_that_an_earlier_one_sent() {
    let sandbox = Sandbox::new();
    let (inputs, both, output) = two_indices(None).await;
    let url = output.url();
    let job = [&*both, &url, "--checkpoint", "state.json"];
    sandbox.run([&both, &url]).await.exits(0).says("2 new");
    sandbox.run(job).await.exits(0).says("2 overwritten");
    inputs[0].load_with_ids([("a", r#"{"from":"a again"}"#)]).await;
    sandbox.run(job).await.exits(0).says("1 overwritten");
    inputs[1].load_with_ids([("a", r#"{"from":"b"}"#)]).await;
    for _ in 0..2 {
        sandbox.run(job).await.exits(1).says("--merge");
    }
    assert_eq!(output.documents().await[0].json()["from"], "a again");
    sandbox.command(job).args(["--merge"]).run().await.exits(0);
}

#[tokio::test]
async fn a_continued_load_of_an_export_knows_the_ids_before_its_position() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("merged");
    let job = ["all.ndjson", &index.url(), "--checkpoint", "state.json"];
    let mut text = String::new();
    for (from, code) in [("a", 0), ("a", 0), ("b", 1)] {
        text += &format!("{}\n", json!({ "_id": 1, "_index": from, "from": from }));
        sandbox.write("all.ndjson", &text);
        sandbox.run(job).await.exits(code);
    }
    assert_eq!(index.sources().await, [r#"{"from":"a"}"#]);
}

#[tokio::test]
async fn one_id_in_two_backing_indices_fails_a_copy_and_a_restore() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let stream = server.index("stream");
    let template = format!("_index_template/{}", stream.name());
    let body = json!({ "index_patterns": [stream.name()], "data_stream": {} });
    server.ok("PUT", &template, Some(body)).await;
    for n in 0..2 {
        let document = json!({ "@timestamp": "2025-01-01", "n": n });
        server.ok("PUT", &format!("{}/_create/1", stream.name()), Some(document)).await;
        server.ok("POST", &format!("{}/_rollover", stream.name()), None).await;
    }
    let mut runs = Vec::new();
    let backed_up = sandbox.run([&stream.url(), "nightly/"]).await;
    for input in [&*stream.url(), "nightly/"] {
        let output = server.index("flat");
        output.create(json!({})).await;
        runs.push(sandbox.run([input, &output.url()]).await);
    }
    drop(stream);
    server.request("DELETE", &template, None).await;
    backed_up.exits(0);
    for ran in runs {
        ran.exits(1).says("-000001").says("-000002").says("--merge");
    }
}

#[tokio::test]
async fn a_file_replaces_its_own_documents_and_not_those_of_a_folder_beside_it() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("siblings");
    let load = |folder: &str, text: &str| {
        sandbox.write(format!("{folder}/a.md"), text);
        sandbox.command(["*.md", &index.url()]).current_dir(sandbox.path(folder))
    };
    let bodies = async || {
        let stored = index.documents().await;
        sorted(stored.iter().map(|it| it.json()["content"]["body"].as_str().unwrap().to_owned()))
    };
    load("one", "first").run().await.exits(0);
    load("two", "other").run().await.exits(1).says("one/a.md").says("--bundle NAME");
    load("one", "edited").run().await.exits(0).says("1 overwritten");

    // An earlier release has noted no folder.
    let unmarked = json!({ "_meta": { "es_pipe_bundles": { "work": [] } } });
    index.server().ok("PUT", &format!("{}/_mapping", index.name()), Some(unmarked)).await;
    load("two", "other").named("espipe").run().await.exits(1);
    load("one", "edited").run().await.exits(0);

    std::fs::remove_dir_all(sandbox.path("one")).unwrap();
    load("two", "other").run().await.exits(1);
    load("two", "other").args(["--bundle", "two"]).run().await.exits(0);
    assert_eq!(bodies().await, ["edited", "other"]);
    load("two", "merged").args(["--merge"]).run().await.exits(0);
    assert_eq!(bodies().await, ["merged", "other"]);
}

#[tokio::test]
async fn an_update_is_no_document_for_a_file_or_a_backup() {
    let sandbox = Sandbox::new();
    let update = |body| format!("{{\"update\":{{\"_id\":\"1\"}}}}\n{body}\n");
    let changes = update(r#"{"doc":{"n":2}}"#) + &update(r#"{"doc":{"n":3},"doc_as_upsert":true}"#);
    sandbox.write("changes.ndjson", changes + "{\"index\":{}}\n{\"n\":1}\n");
    for (output, code) in [("out.ndjson", 3), ("nightly/", 1)] {
        let ran = sandbox.run(["changes.ndjson", output, "--format", "bulk"]).await;
        ran.exits(code).says("an update is not a document").says("2 rejected");
    }
    assert_eq!(sandbox.read("out.ndjson"), "{\"n\":1}\n");
}

#[tokio::test]
async fn a_source_that_holds_reserved_names_survives_every_way_back() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let index = server.index("reserved");
    let unparsed = json!({ "mappings": { "enabled": false } });
    index.create(unparsed.clone()).await;
    let sources = [
        r#"{"_id":"other","n":1.10}"#,
        r#"{"_routing":"r","_index":null}"#,
        r#"{"_es_pipe_reject":1,"document":{"n":1}}"#,
        r#"{"_es_pipe_document":{"n":1}}"#,
        r#"{"_id":{"$oid":"5f"}}"#,
    ];
    index.load_with_ids(sources.into_iter().enumerate()).await;
    let expected = index.documents().await;
    for place in ["nightly/", "all.ndjson"] {
        sandbox.run([&index.url(), place, "--verify"]).await.exits(0);
        let restored = server.index("restored");
        restored.create(unparsed.clone()).await;
        sandbox.run([place, &restored.url(), "--verify"]).await.exits(0);
        assert_eq!(restored.documents().await, expected, "{place}");
    }
    let edited = sandbox.run([&index.url(), "-", "--set", "more=1"]).await.exits(0).documents();
    let first = edited.iter().find(|line| line["_id"] == "0").unwrap();
    assert_eq!(first["_es_pipe_document"]["_id"], "other");
}

#[tokio::test]
async fn one_id_under_several_routings_fails_a_copy_into_fewer_shards_unless_they_may_merge() {
    let sandbox = Sandbox::new();
    let [from, wide, narrow] = ["from", "wide", "narrow"].map(|hint| Server::shared().index(hint));
    from.create(json!({ "settings": { "number_of_shards": 3, "number_of_replicas": 0 } })).await;
    let routings = ["a", "b", "c", "d", "e", "f"];
    write(&from, routings.map(|routing| routed(put("x", json!({})), routing))).await;
    narrow.create(json!({ "settings": { "number_of_shards": 1, "number_of_replicas": 0 } })).await;
    sandbox.run([&from.url(), "nightly/"]).await.exits(0);
    for input in [&from.url(), "nightly/"] {
        let copy = |to: &TestIndex| sandbox.command([input, &to.url(), "--overwrite"]);
        copy(&wide).run().await.exits(0);
        copy(&narrow).run().await.exits(1).says("several routings").says("pass --merge");
        copy(&narrow).args(["--merge"]).run().await.exits(0);
    }
    assert_eq!([wide.count().await, narrow.count().await], [from.count().await, 1]);
}
