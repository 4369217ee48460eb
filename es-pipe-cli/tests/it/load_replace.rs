//! `es-pipe load` removes nothing until the server has accepted what replaces it.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use serde_json::json;

use crate::load::{files, load};
use crate::load_alias::Alias;
use crate::support::{Ran, Sandbox, numbered, sorted_lines};

const REFUSED: &str = "{\"n\":1}\n{\"n\":\"x\"}\n";

/// An index of numbered documents, whose `n` must be a number.
async fn filled(server: &Server, documents: usize) -> TestIndex {
    let index = server.index("replace");
    index.create(json!({ "mappings": { "properties": { "n": { "type": "integer" } } } })).await;
    index.load(numbered(documents).lines()).await;
    index
}

async fn run(sandbox: &Sandbox, index: &TestIndex, flags: &str) -> Ran {
    load(sandbox, index.server().url(), index.name(), flags).run().await
}

/// The trial indices and locks of `index`.
async fn helpers(index: &TestIndex) -> Vec<String> {
    let path = format!("*{}*/_alias?expand_wildcards=all", index.name());
    let found = index.server().ok("GET", &path, None).await;
    let names = found.as_object().unwrap().keys();
    names.filter(|name| name.contains("es_pipe_")).cloned().collect()
}

#[tokio::test]
async fn documents_that_the_mapping_refuses_leave_the_old_ones_on_every_server() {
    let sandbox = files();
    sandbox.write("refused.json", REFUSED);
    for server in Server::all() {
        let index = filled(&server, 10).await;
        for action in ["-delete", "-nuke -add"] {
            let flags = format!("{action} -data refused.json -mappings mappings.json");
            run(&sandbox, &index, &flags).await.exits(1).says("1 of 2 records rejected");
        }
        let from_stdin =
            load(&sandbox, server.url(), index.name(), "-flush -data -").stdin(REFUSED);
        from_stdin.run().await.exits(1).says("1 of 2 records rejected");
        assert_eq!(index.sources().await, sorted_lines(&numbered(10)));
        assert_eq!(helpers(&index).await, [""; 0]);

        run(&sandbox, &index, "-delete -in-place -data refused.json -mappings mappings.json")
            .await
            .exits(3);
        assert_eq!(index.count().await, 1);
    }
}

#[tokio::test]
async fn the_trial_has_the_template_and_the_new_pipelines_of_the_real_index() {
    let (sandbox, server) = (files(), Server::shared());
    let index = filled(&server, 10).await;
    let template = format!("_index_template/{}", index.name());
    let mappings = json!({ "properties": { "n": { "type": "ip" } } });
    let body = json!({ "index_patterns": [index.name()], "template": { "mappings": mappings } });
    server.ok("PUT", &template, Some(body)).await;
    let ran = run(&sandbox, &index, "-delete -data new.json").await;
    server.ok("DELETE", &template, None).await;
    ran.exits(1).says("5 of 5 records rejected");
    assert_eq!(index.count().await, 10);

    let with_value = async |value: &str| {
        let call = json!({ "processors": [{ "pipeline": { "name": "${INDEX}-set" } }] });
        let set = json!({ "processors": [{ "set": { "field": "n", "value": value } }] });
        sandbox.write(
            "pipelines.json",
            format!(r#"{{"${{INDEX}}-in":{call},"${{INDEX}}-set":{set}}}"#),
        );
        let flags = "-delete -data new.json -sync-managed -mappings mappings.json -pipelines pipelines.json";
        run(&sandbox, &index, flags).await
    };
    with_value("7").await.exits(0);
    with_value("x").await.exits(1).says("5 of 5 records rejected");
    index.load(["{}"]).await;
    assert_eq!(index.sources().await, [r#"{"n":"7"}"#; 6]);
    let pipelines = server.ok("GET", &format!("_ingest/pipeline/{}*", index.name()), None).await;
    assert_eq!(pipelines.as_object().unwrap().len(), 2);
    run(&sandbox, &index, "-nuke -pipelines pipelines.json").await.exits(0);
}

#[tokio::test]
async fn a_data_stream_is_flushed_only_for_documents_that_it_takes() {
    let (sandbox, server) = (files(), Server::shared());
    let stream = server.index("stream");
    let template = format!("_index_template/{}", stream.name());
    let body = json!({ "index_patterns": [format!("{}*", stream.name())], "data_stream": {} });
    server.ok("PUT", &template, Some(body)).await;
    sandbox.write("log.json", r#"{"@timestamp":"2025-01-01T00:00:00Z"}"#);
    stream.load([r#"{"@timestamp":"2024-01-01"}"#; 2]).await;
    let refused = (run(&sandbox, &stream, "-flush -data new.json").await, stream.count().await);
    let taken = (run(&sandbox, &stream, "-flush -data log.json").await, stream.count().await);
    server.ok("DELETE", &format!("_data_stream/{}", stream.name()), None).await;
    server.ok("DELETE", &template, None).await;

    refused.0.exits(1).says("5 of 5 records rejected");
    taken.0.exits(0).never_says("no lock");
    assert_eq!((refused.1, taken.1, helpers(&stream).await), (2, 1, vec![]));
}

#[tokio::test]
async fn a_load_that_fails_after_the_removal_leaves_the_new_data_whole_beside_it() {
    let (sandbox, server) = (files(), Server::shared());
    let index = filled(&server, 3).await;
    let create = format!("/{}", index.name());
    let proxy = Proxy::start(server.url(), move |request| {
        match request.method == "PUT" && request.path == create {
            true => Fault::status(500),
            false => Fault::Pass,
        }
    });
    let trial = server.adopt(&format!("{}.es_pipe_trial", index.name()));
    let failing = load(&sandbox, proxy.url(), index.name(), "-delete -data -").stdin(numbered(5));
    failing.run().await.exits(1).says(&format!("{} keeps the new data", trial.name()));
    assert_eq!(trial.sources().await, sorted_lines(&numbered(5)));

    run(&sandbox, &index, "-delete -data new.json").await.exits(0);
    assert_eq!((index.count().await, helpers(&index).await), (5, vec![]));
}

#[tokio::test]
async fn losing_more_than_half_of_a_hundred_takes_a_limit() {
    let sandbox = files();
    let index = filled(&Server::shared(), 100).await;
    sandbox.write("49.json", numbered(49));
    sandbox.write("50.json", numbered(50));
    sandbox.write("same.json", "{\"n\":1}\n".repeat(100));
    for flags in
        ["-delete -data 49.json", "-flush -data same.json -id n", "-alias -delete -data 49.json"]
    {
        run(&sandbox, &index, flags).await.exits(1).says("from 100 documents").says("-max-shrink");
        assert_eq!(index.count().await, 100, "{flags}");
    }
    run(&sandbox, &index, "-delete -data 50.json").await.exits(0);

    index.server().ok("POST", &format!("{}/_close", index.name()), None).await;
    run(&sandbox, &index, "-delete -data old.json").await.exits(1).says("-max-shrink 100%");
    run(&sandbox, &index, "-delete -data old.json -max-shrink 100%").await.exits(0);
    assert_eq!(index.count().await, 3);
}

#[tokio::test]
async fn a_flush_deletes_what_the_name_stands_for_whatever_a_search_shows() {
    let sandbox = files();
    let index = filled(&Server::shared(), 10).await;
    let alias = format!("{}-high", index.name());
    let filter = json!({ "filter": { "range": { "n": { "gte": 8 } } } });
    index.server().ok("PUT", &format!("{}/_alias/{alias}", index.name()), Some(filter)).await;
    sandbox.write("high.json", "{\"n\":20}");
    load(&sandbox, index.server().url(), &alias, "-alias -flush -data high.json")
        .run()
        .await
        .exits(0);
    assert_eq!(index.sources().await, sorted_lines(&(numbered(8) + "{\"n\":20}")));

    for server in Server::all() {
        let index = filled(&server, 10).await;
        let pipeline = format!("_search/pipeline/{}", index.name());
        let only_one = json!({ "filter_query": { "query": { "term": { "n": 1 } } } });
        let body = json!({ "request_processors": [only_one] });
        // Elasticsearch has none.
        if server.request("PUT", &pipeline, Some(body)).await.0 != 200 {
            continue;
        }
        let settings = format!("{}/_settings", index.name());
        let set = async |name: &str| {
            server
                .ok("PUT", &settings, Some(json!({ "index.search.default_pipeline": name })))
                .await
        };
        set(index.name()).await;
        let ran = run(&sandbox, &index, "-flush -data old.json").await;
        set("_none").await;
        server.ok("DELETE", &pipeline, None).await;
        ran.exits(0);
        assert_eq!(index.count().await, 3);
    }
}

#[tokio::test]
async fn a_reload_keeps_the_other_aliases() {
    let server = Server::shared();
    let alias = Alias::with_old_data(server.clone()).await;
    let index = filled(&server, 3).await;
    let add_view = async |to: &str, view: String| {
        let filter = json!({ "filter": { "range": { "n": { "gte": 1 } } } });
        server.ok("PUT", &format!("{to}/_alias/{view}"), Some(filter)).await;
        view
    };
    let views = [
        add_view(&alias.generations().await[0], format!("view-{}", alias.name)).await,
        add_view(index.name(), format!("view-{}", index.name())).await,
    ];
    alias.run("-delete -data new.json -keep-last 1").await.exits(0);
    run(&alias.sandbox, &index, "-delete -data new.json").await.exits(0);
    for view in views {
        assert_eq!(server.ok("GET", &format!("{view}/_count"), None).await["count"], 4, "{view}");
    }

    let older = alias.generations().await.remove(0);
    alias.run("-delete -data new.json").await.exits(0);
    add_view(&older, format!("pinned-{}", alias.name)).await;
    alias.run("-sync-managed -keep-last 1").await.exits(0).says("stays, since the alias pinned-");
    assert!(alias.generations().await.contains(&older));
    alias.nuke().await;
}

#[tokio::test]
async fn a_load_that_may_not_lock_goes_on_only_when_told_to() {
    let sandbox = files();
    let index = filled(&Server::shared(), 3).await;
    let proxy =
        Proxy::start(index.server().url(), |request| match request.path.contains("es_pipe_") {
            true => Fault::status(403),
            false => Fault::Pass,
        });
    let flush = || load(&sandbox, proxy.url(), index.name(), "-flush -data new.json");
    flush().run().await.exits(1).says("cannot lock").says("pass -in-place");
    assert_eq!(index.count().await, 3);
    flush().args(["-in-place"]).run().await.exits(0).says("there is no lock");
    assert_eq!(index.count().await, 5);
}
