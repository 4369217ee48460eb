//! What a new index takes over from its source, beyond what the awkward indices show.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex, unique_name};
use serde_json::{Value, json};

use crate::load::load;
use crate::support::Sandbox;

/// The name and the definitions of the one index behind `index`.
async fn described(index: &TestIndex) -> (String, Value) {
    let path = format!("{}?flat_settings=true", index.name());
    let Value::Object(found) = index.server().ok("GET", &path, None).await else { panic!() };
    assert_eq!(found.len(), 1);
    found.into_iter().next().unwrap()
}

/// A pipeline that shows how often it has run.
async fn stamping(server: &Server, stamp: &str) -> String {
    let name = unique_name(stamp);
    let body = json!({ "processors": [{ "append": { "field": "seen", "value": stamp } }] });
    server.ok("PUT", &format!("_ingest/pipeline/{name}"), Some(body)).await;
    name
}

async fn delete_pipeline(server: &Server, name: &str) {
    server.ok("DELETE", &format!("_ingest/pipeline/{name}"), None).await;
}

#[tokio::test]
async fn a_reindex_changes_only_what_it_is_given_and_can_be_rolled_back() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let default = stamping(&server, "default").await;
    let last = stamping(&server, "final").await;
    sandbox.write("mappings.json", r#"{"properties":{"n":{"type":"keyword"}}}"#);
    sandbox.write("settings.json", r#"{"index":{"refresh_interval":"7s"}}"#);
    for is_alias in [false, true] {
        let original = server.index("inherit");
        let other = unique_name("other");
        let name = if is_alias { unique_name("live") } else { original.name().into() };
        let mut aliases = json!({ &other: { "filter": { "term": { "code": "a b" } } } });
        if is_alias {
            aliases[&name] = json!({});
        }
        let settings = json!({
            "number_of_shards": 3,
            "number_of_replicas": 0,
            "default_pipeline": default,
            "final_pipeline": last,
            "analysis": { "analyzer": { "whole": { "tokenizer": "keyword" } } },
        });
        let fields =
            json!({ "n": { "type": "long" }, "code": { "type": "text", "analyzer": "whole" } });
        original.create(json!({ "settings": settings, "mappings": { "properties": fields }, "aliases": aliases })).await;
        original
            .load_with_ids([(1, r#"{"n":1,"code":"a b"}"#), (2, r#"{"n":2,"code":"c"}"#)])
            .await;
        let live = server.adopt(&name);
        let other = server.adopt(&other);
        let documents = live.documents().await;
        let (_, before) = described(&live).await;

        let flags = format!(
            "-alias -delete -mappings mappings.json -settings settings.json -data {}",
            live.url()
        );
        load(&sandbox, server.url(), &name, &flags).run().await.exits(0);

        let (generation, after) = described(&live).await;
        let _generation = server.adopt(&generation);
        assert_eq!(live.documents().await, documents);
        assert_eq!(after["mappings"]["properties"]["n"]["type"], "keyword");
        assert_eq!(
            after["mappings"]["properties"]["code"],
            before["mappings"]["properties"]["code"]
        );
        assert_eq!(after["settings"]["index.refresh_interval"], "7s");
        for setting in ["index.number_of_shards", "index.default_pipeline", "index.final_pipeline"]
        {
            assert_eq!(after["settings"][setting], before["settings"][setting], "{setting}");
        }
        assert_eq!((described(&other).await.0, other.count().await), (generation, 1));

        load(&sandbox, server.url(), &name, "-alias -rollback -keep-last 2").run().await.exits(0);

        let (previous, back) = described(&live).await;
        let _previous = server.adopt(&previous);
        assert_eq!(back["mappings"], before["mappings"]);
        assert_eq!(live.documents().await, documents);
        assert_eq!(described(&other).await.0, previous);
        live.load_with_ids([(3, "{}")]).await;
    }
    delete_pipeline(&server, &default).await;
    delete_pipeline(&server, &last).await;
}

#[tokio::test]
async fn a_run_that_fails_puts_the_final_pipeline_back() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let pipeline = stamping(&server, "final").await;
    let from = server.index("from");
    from.create(json!({ "settings": { "number_of_replicas": 0, "final_pipeline": pipeline } }))
        .await;
    from.load_with_ids([(1, "{}")]).await;
    sandbox.command([&from.url(), "backup/"]).run().await.exits(0);
    let refusing = Proxy::start(server.url(), |request| match request.path.contains("_bulk") {
        true => Fault::reply(401, "no"),
        false => Fault::Pass,
    });
    for (input, flags) in
        [(from.url(), &[][..]), ("backup/".into(), &[]), (from.url(), &["--mirror"])]
    {
        let to = server.index("to");
        sandbox.command([&input, &refusing.url_of(&to)]).args(flags).run().await.exits(1);
        assert_eq!(
            described(&to).await.1["settings"]["index.final_pipeline"],
            pipeline,
            "{input} {flags:?}"
        );
    }
    let to = server.index("to");
    sandbox
        .command([&from.url(), &to.url(), "--shard", "0/2"])
        .run()
        .await
        .exits(2)
        .says("final pipeline");
    assert!(!to.exists().await);
    delete_pipeline(&server, &pipeline).await;
}

#[tokio::test]
async fn a_target_that_the_documents_name_gets_the_mappings_too() {
    let server = Server::shared();
    let from = server.index("from");
    from.create(json!({ "mappings": { "properties": { "price": { "type": "double" } } } })).await;
    from.load([r#"{"shop":"a","price":1}"#, r#"{"shop":"b","price":2}"#]).await;
    let stem = unique_name("shop");
    let targets = ["a", "b"].map(|shop| server.adopt(&format!("{stem}-{shop}")));
    Sandbox::new()
        .command([&from.url(), &format!("{}/{stem}-{{shop}}", server.url())])
        .run()
        .await
        .exits(0);
    for target in &targets {
        assert_eq!(described(target).await.1["mappings"]["properties"]["price"]["type"], "double");
    }
}

#[tokio::test]
async fn a_strict_target_that_maps_less_than_its_source_still_refuses() {
    let server = Server::shared();
    let from = server.index("from");
    let to = server.index("to");
    let strict = |fields| json!({ "mappings": { "dynamic": "strict", "properties": fields } });
    from.create(strict(json!({ "a": { "type": "long" }, "b": { "type": "long" } }))).await;
    to.create(strict(json!({ "a": { "type": "long" } }))).await;
    from.load([r#"{"a":1}"#, r#"{"a":1,"b":2}"#]).await;
    Sandbox::new().command([&from.url(), &to.url()]).run().await.exits(3);
    assert_eq!(to.count().await, 1);
}

#[tokio::test]
async fn mappings_are_not_guessed_for_a_login_that_may_not_read_them() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let from = server.index("from");
    let to = server.index("to");
    from.load([r#"{"a":1}"#]).await;
    let described = format!("/{}", from.name());
    let hiding = Proxy::start(server.url(), move |request| match request.path == described {
        true => Fault::reply(403, "no"),
        false => Fault::Pass,
    });
    let copy = || sandbox.command([&hiding.url_of(&from), &to.url()]);
    copy().run().await.exits(1).says("guessed mappings").says("--no-definitions");
    assert!(!to.exists().await);
    copy().args(["--no-definitions"]).run().await.exits(0);
    // Now that the target exists, nothing needs to be guessed.
    copy().run().await.exits(0);
    assert_eq!(to.count().await, 1);
}

#[tokio::test]
async fn a_template_that_has_only_settings_leaves_the_mappings_to_the_source() {
    let server = Server::shared();
    let from = server.index("from");
    let to = server.index("to");
    from.create(json!({ "settings": { "refresh_interval": "7s" }, "mappings": { "properties": { "price": { "type": "double" } } } })).await;
    from.load([r#"{"price":1}"#]).await;
    let template = format!("_index_template/{}", to.name());
    let body = json!({ "index_patterns": [to.name()], "template": { "settings": { "refresh_interval": "9s" } } });
    server.ok("PUT", &template, Some(body)).await;
    Sandbox::new().run([&from.url(), &to.url()]).await.exits(0);
    let (_, copy) = described(&to).await;
    assert_eq!(copy["mappings"]["properties"]["price"]["type"], "double");
    assert_eq!(copy["settings"]["index.refresh_interval"], "9s");
    server.ok("DELETE", &template, None).await;
}

#[tokio::test]
async fn what_would_change_the_answers_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let pipeline = stamping(&server, "default").await;
    let dated = |format| json!({ "properties": { "day": { "type": "date", "format": format } } });
    let [first, second, piped, to] =
        ["first", "second", "piped", "to"].map(|hint| server.index(hint));
    let public = json!({ unique_name("public"): { "filter": { "exists": { "field": "day" } } } });
    first.create(json!({ "mappings": dated("dd/MM/yyyy"), "aliases": public })).await;
    second.create(json!({ "mappings": dated("MM/dd/yyyy") })).await;
    piped.create(json!({ "settings": { "default_pipeline": pipeline } })).await;
    for (other, why) in [(&second, "different mappings for day"), (&piped, "have not")] {
        let both = format!("{},{}", first.url(), other.name());
        sandbox.run([&both, &to.url()]).await.exits(1).says(why);
    }
    assert!(!to.exists().await);

    let flags = format!("-alias -delete -rename day=date -data {}", first.url());
    load(&sandbox, server.url(), first.name(), &flags)
        .run()
        .await
        .exits(1)
        .says("renamed field day");
    sandbox.write("pipelines.json", json!({ &pipeline: { "processors": [] } }).to_string());
    let flags = format!("-alias -delete -pipelines pipelines.json -data {}", piped.url());
    load(&sandbox, server.url(), piped.name(), &flags)
        .run()
        .await
        .exits(1)
        .says("which this load changes");
    drop(piped);
    delete_pipeline(&server, &pipeline).await;
}

#[tokio::test]
async fn a_load_does_not_cut_off_decimals_in_a_field_that_earlier_rows_made_whole() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("whole");
    let add = |file: &str| {
        load(&sandbox, index.server().url(), index.name(), &format!("-add -data {file}"))
    };
    sandbox.write("march.csv", "item,price\na,10\n");
    sandbox.write("april.csv", "item,price\nb,0.75\nc,2\n");
    add("march.csv").run().await.exits(0);
    add("april.csv").run().await.exits(3).says("would lose its decimals");
    sandbox.write("may.ndjson", r#"{"item":"d","price":2.5}"#);
    sandbox.run(["may.ndjson", &index.url()]).await.exits(3).says("2.5");
    assert_eq!(index.count().await, 2);
}
