//! Definitions that would mean something else on another server, or that come too late.

use es_pipe_testkit::{Server, TestIndex};
use serde_json::{Value, json};

use crate::awkward::CUT_OVER;
use crate::load::load;
use crate::support::Sandbox;

async fn other(version: &str) -> Server {
    for server in Server::others() {
        if server.version().await.starts_with(version) {
            return server;
        }
    }
    panic!("none of the other servers is {version}");
}

async fn search(index: &TestIndex, body: Value) -> Value {
    index.refresh().await;
    index.server().ok("POST", &format!("{}/_search", index.name()), Some(body)).await
}

/// The dates and the terms of the one document, as the server has indexed them.
async fn indexed(index: &TestIndex) -> [Value; 3] {
    let dates = ["day", "at"].map(|field| json!({ "field": field, "format": "epoch_millis" }));
    let query = json!({ "term": { "name": "wash" } });
    let found = search(index, json!({ "query": query, "docvalue_fields": dates })).await;
    let hit = &found["hits"]["hits"][0];
    [&hit["_id"], &hit["fields"]["day"], &hit["fields"]["at"]].map(Value::clone)
}

#[tokio::test]
async fn an_index_of_six_keeps_its_dates_and_its_terms_in_every_job() {
    let old = Server::legacy().index("joda");
    let analysis = json!({
        "filter": { "starts": { "type": "edgeNGram", "min_gram": 2, "max_gram": 6 } },
        "tokenizer": { "pieces": { "type": "nGram", "min_gram": 2, "max_gram": 5 } },
        "analyzer": {
            "typed": { "tokenizer": "standard", "filter": ["standard", "lowercase", "starts"] },
            "inner": { "tokenizer": "pieces", "char_filter": "htmlStrip", "filter": "standard" },
        },
    });
    let parts = json!({
        "inner": { "type": "text", "analyzer": "inner" },
        "plain": { "type": "text", "analyzer": "standard_html_strip" },
    });
    let fields = json!({
        "day": { "type": "date", "format": "YYYY-MM-dd||dateOptionalTime" },
        "at": { "type": "date", "format": "dd/MMM/YYYY:HH:mm:ss.SSSZ" },
        "name": { "type": "text", "analyzer": "typed", "fields": parts },
    });
    let settings = json!({ "analysis": analysis, "number_of_shards": 1 });
    old.create(json!({ "settings": settings, "mappings": { "_doc": { "properties": fields } } }))
        .await;
    let times = ["05/Mar/2025:10:00:00.120+0100", "5/Mar/2025:10:00:00.12Z"];
    let document =
        json!({ "day": ["2025-03-05", "2025-7-1"], "at": times, "name": "<b>Washer</b>" });
    old.load_with_ids([("a", document)]).await;
    let expected = indexed(&old).await;
    assert_eq!(expected[1], json!(["1741132800000", "1751328000000"]));

    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let new = ["copy", "restored", "loaded", "mirror"].map(|job| server.index(job));
    let copied = sandbox.run([&old.url(), &new[0].url(), "--verify"]).await;
    copied.exits(0).says("answer the same for 5 fields");
    sandbox.run([&old.url(), "nightly/"]).await.exits(0);
    sandbox.run(["nightly/", &new[1].url(), "--verify"]).await.exits(0);
    load(&sandbox, server.url(), new[2].name(), "-add -data")
        .args([old.url()])
        .run()
        .await
        .exits(0);
    sandbox.command([old.url(), new[3].url()]).args(CUT_OVER).run().await.exits(0);
    for index in &new {
        assert_eq!(indexed(index).await, expected, "{}", index.name());
    }
}

#[tokio::test]
async fn a_date_format_that_later_servers_cannot_read_alike_is_refused() {
    let (old, new) = (Server::legacy().index("joda"), Server::shared().index("joda"));
    let fields = json!({ "at": { "type": "date", "format": "yyyy-MM-dd hh:mm" } });
    old.create(json!({ "mappings": { "_doc": { "properties": fields } } })).await;
    old.load([json!({ "at": "2025-03-05 03:10" })]).await;
    Sandbox::new().run([old.url(), new.url()]).await.exits(1).says("12 hours without AM or PM");
    assert!(!new.exists().await);
}

#[tokio::test]
async fn a_dynamic_template_with_lists_matches_the_same_fields_on_a_server_without_them() {
    let old = other("elasticsearch 8").await.index("lists");
    let templates = json!([
        { "labels": {
            "path_match": ["labels.*", "tags.*"],
            "unmatch": ["note*", "a+b"],
            "mapping": { "type": "keyword" },
        } },
        { "numbers": { "match_mapping_type": ["long", "double"], "mapping": { "type": "double" } } },
        { "flags": {
            "match": "is_*",
            "unmatch_mapping_type": "object",
            "mapping": { "type": "boolean" },
        } },
    ]);
    old.create(json!({ "mappings": { "dynamic_templates": templates } })).await;
    old.load([json!({ "n": 1 })]).await;
    let new = [Server::shared(), other("elasticsearch 7").await].map(|it| it.index("lists"));
    for new in &new {
        Sandbox::new().run([&old.url(), &new.url(), "--verify"]).await.exits(0);
    }
    let later = json!({
        "labels": { "a": "x", "notes": "x", "a+b": "x", "aab": "x" },
        "tags": { "b": 1 },
        "labelsx": { "c": "x" },
        "count": 1,
        "is_on": "true",
        "is_part": { "of": "x" },
    });
    let fields_after_it = async |index: &TestIndex| {
        index.load([&later]).await;
        let path = format!("{}/_mapping", index.name());
        index.server().ok("GET", &path, None).await[index.name()]["mappings"]["properties"].take()
    };
    let expected = fields_after_it(&old).await;
    assert_eq!(expected["tags"]["properties"]["b"]["type"], "keyword");
    for new in &new {
        assert_eq!(fields_after_it(new).await, expected);
    }
}

#[tokio::test]
async fn a_template_of_the_target_does_not_make_it_rebuild_its_source() {
    let server = other("elasticsearch 8").await;
    let (old, new) = (Server::shared().index("spelled"), server.index("spelled"));
    old.load_with_ids([("a", r#"{"@timestamp":"2025-03-05","n":[2.50,1.5]}"#)]).await;
    let settings = json!({ "index.mode": "logsdb" });
    let template = json!({ "index_patterns": [new.name()], "template": { "settings": settings } });
    let path = format!("_index_template/{}", new.name());
    server.ok("PUT", &path, Some(template)).await;
    let ran = Sandbox::new().run([old.url(), new.url()]).await;
    server.ok("DELETE", &path, None).await;
    ran.exits(0).says("keeps _source as it is");
    assert_eq!(new.sources().await, old.sources().await);
}
