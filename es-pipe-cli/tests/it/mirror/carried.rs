//! What comes along with the indices, and keeps up with the source.

use es_pipe_testkit::{Proxy, Server};
use serde_json::{Value, json};

use super::cluster::Clusters;
use super::{Sides, put, setting, write};
use crate::support::{Signal, until};

fn setting_field(value: u32) -> Value {
    json!({ "processors": [{ "set": { "field": "stamp", "value": value } }] })
}

#[tokio::test]
async fn scripts_search_templates_and_search_pipelines_come_along_also_through_a_backup() {
    for is_mirror in [true, false] {
        let clusters = Clusters::from("opensearch 2").await;
        let [from, to] = clusters.both("items");
        let [script, template, shown] = ["script", "template", "shown"].map(|it| clusters.name(it));
        let painless = json!({ "lang": "painless", "source": "ctx.stamp = 7" });
        clusters.define("_scripts", "script", json!({ "script": painless })).await;
        let search = json!({ "query": { "term": { "n": "{{n}}" } } });
        clusters
            .define(
                "_scripts",
                "template",
                json!({ "script": { "lang": "mustache", "source": search } }),
            )
            .await;
        let filter = json!({ "filter_query": { "query": { "term": { "n": 2 } } } });
        clusters
            .define("_search/pipeline", "shown", json!({ "request_processors": [filter] }))
            .await;
        clusters
            .define(
                "_ingest/pipeline",
                "stamp",
                json!({ "processors": [{ "script": { "id": script } }] }),
            )
            .await;
        from.create(json!({ "settings": { "default_pipeline": clusters.name("stamp") } })).await;
        from.load([r#"{"n":1}"#, r#"{"n":2}"#]).await;
        if is_mirror {
            clusters.mirror().run().await.exits(0);
        } else {
            clusters.sandbox.run([&from.url(), "nightly/"]).await.exits(0);
            clusters.sandbox.run(["nightly/", &to.url(), "--with-definitions"]).await.exits(0);
        }

        to.load([r#"{"n":3}"#]).await;
        let hits = async |path: &str, body| {
            let found = clusters.new.ok("POST", &format!("{}/{path}", to.name()), Some(body)).await;
            Vec::from_iter(
                found["hits"]["hits"].as_array().unwrap().iter().map(|hit| hit["_source"].clone()),
            )
        };
        let templated =
            hits("_search/template", json!({ "id": template, "params": { "n": 3 } })).await;
        assert_eq!(templated, [json!({ "n": 3, "stamp": 7 })]);
        let filtered = hits(&format!("_search?search_pipeline={shown}"), json!({})).await;
        assert_eq!(filtered, [json!({ "n": 2, "stamp": 7 })]);
        drop((from, to));
        clusters.clean_up().await;
        for server in [&clusters.old, &clusters.new] {
            for id in [&script, &template] {
                server.request("DELETE", &format!("_scripts/{id}"), None).await;
            }
        }
    }
}

#[tokio::test]
async fn settings_pipelines_and_templates_change_with_the_source_and_the_targets_tuning_stays() {
    let clusters = Clusters::from("opensearch 2").await;
    let Clusters { old, new, .. } = &clusters;
    let [from, to] = clusters.both("items");
    let template = |version| json!({ "index_patterns": [from.name()], "version": version });
    clusters.define("_index_template", "template", template(1)).await;
    clusters.define("_ingest/pipeline", "first", setting_field(1)).await;
    from.create(
        json!({ "settings": { "default_pipeline": clusters.name("first"), "max_terms_count": 9 } }),
    )
    .await;
    from.load([r#"{"n":1}"#]).await;
    clusters.mirror().run().await.exits(0);
    let settings = format!("{}/_settings", from.name());
    new.ok("PUT", &settings, Some(json!({ "refresh_interval": "7s" }))).await;

    let running = clusters.mirror().args(["--follow"]).spawn();
    write(&from, [put("a", json!({}))]).await;
    until("a round", async || to.count().await == 2).await;
    clusters.define("_index_template", "template", template(2)).await;
    clusters.define("_ingest/pipeline", "first", setting_field(2)).await;
    clusters
        .define(
            "_ingest/pipeline",
            "last",
            json!({ "processors": [{ "append": { "field": "runs", "value": 1 } }] }),
        )
        .await;
    let changed = json!({ "max_result_window": 20000, "max_terms_count": null, "final_pipeline": clusters.name("last") });
    old.ok("PUT", &settings, Some(changed)).await;
    write(&from, [put("b", json!({}))]).await;
    until("the settings", async || setting(&to, "index.final_pipeline").await == "_none").await;
    running.signal(Signal::SIGTERM);
    running.wait().await;

    // An analyser can be added only while its index is closed.
    old.ok("POST", &format!("{}/_close", from.name()), None).await;
    old.ok("PUT", &settings, Some(json!({ "analysis.analyzer.whole.tokenizer": "keyword" }))).await;
    old.ok("POST", &format!("{}/_open?wait_for_active_shards=1", from.name()), None).await;
    let field = json!({ "properties": { "code": { "type": "text", "analyzer": "whole" } } });
    old.ok("PUT", &format!("{}/_mapping", from.name()), Some(field)).await;
    clusters.mirror().args(["--verify"]).run().await.exits(0);
    for name in [
        "max_result_window",
        "max_terms_count",
        "final_pipeline",
        "analysis.analyzer.whole.tokenizer",
    ] {
        let name = format!("index.{name}");
        assert_eq!(setting(&to, &name).await, setting(&from, &name).await, "{name}");
    }
    assert_eq!(setting(&to, "index.refresh_interval").await, "7s");
    for path in [
        format!("_index_template/{}", clusters.name("template")),
        format!("_ingest/pipeline/{}-*", clusters.prefix),
    ] {
        assert_eq!(new.ok("GET", &path, None).await, old.ok("GET", &path, None).await);
    }

    let proxy = Proxy::passing(new.url());
    let input = format!("{}/{}-*", old.url(), clusters.prefix);
    let mirror =
        || clusters.sandbox.command([&input, proxy.url(), "--mirror", "--checkpoint", "2.json"]);
    mirror().run().await.exits(0);
    let before = proxy.requests().len();
    mirror().run().await.exits(0);
    for request in proxy.requests()[before..]
        .iter()
        .filter(|it| it.method == "PUT" && it.path.contains(&clusters.prefix))
    {
        assert!(request.text().contains("final_pipeline"), "{} {}", request.path, request.text());
    }
    drop((from, to));
    clusters.clean_up().await;
}

#[tokio::test]
async fn a_target_that_refuses_the_newest_mappings_ends_the_run() {
    let sides = Sides::new(1).await;
    sides.mirror().run().await.exits(0);
    for (index, kind) in [(&sides.from, "keyword"), (&sides.to, "long")] {
        let field = json!({ "properties": { "code": { "type": kind } } });
        index.server().ok("PUT", &format!("{}/_mapping", index.name()), Some(field)).await;
    }
    write(&sides.from, [put("new", json!({ "code": "007" }))]).await;
    sides.mirror().run().await.exits(1).says("does not take the newest mappings");
    assert_eq!(sides.to.count().await, 1);
}

#[tokio::test]
async fn given_settings_and_mappings_change_what_they_name_and_a_new_name_keeps_the_rest() {
    for flags in [
        &["--mirror", "--cut-over", "--checkpoint", "m.json"][..],
        &["--with-definitions", "--verify"],
    ] {
        let clusters = Clusters::from("opensearch 2").await;
        let Clusters { sandbox, new, .. } = &clusters;
        let from = clusters.old.adopt(&clusters.name("items"));
        let to = new.adopt(&clusters.name("items-v2"));
        let alias = clusters.name("live");
        let fields = json!({ "n": { "type": "long" }, "code": { "type": "text" }, "price": { "type": "double" } });
        let parts = json!({ "settings": { "max_terms_count": 9 }, "mappings": { "properties": fields }, "aliases": { &alias: {} } });
        clusters
            .define(
                "_index_template",
                "template",
                json!({ "index_patterns": [from.name()], "template": parts }),
            )
            .await;
        from.load([r#"{"n":1,"code":"Running shoes","price":2}"#]).await;
        sandbox.write("settings.json", r#"{"index":{"number_of_shards":2}}"#);
        let given = json!({ "n": { "type": "keyword" }, "code": { "type": "text", "analyzer": "english" } });
        sandbox.write("mappings.json", json!({ "mappings": { "properties": given } }).to_string());
        let command = || {
            let given = ["--settings", "settings.json", "--mappings", "mappings.json"];
            sandbox.command([from.url(), format!("{}/{{_index}}-v2", new.url())]).args(given)
        };
        command().args(&flags[..1]).run().await.exits(0);

        let index = new.ok("GET", to.name(), None).await[to.name()].take();
        let next = format!("_index_template/_simulate/{}", clusters.name("template-v2"));
        for made in [index, new.ok("POST", &next, None).await["template"].take()] {
            let mut expected = given.clone();
            expected["price"] = fields["price"].clone();
            assert_eq!(made["mappings"]["properties"], expected);
            assert_eq!(made["settings"]["index"]["number_of_shards"], "2");
            assert_eq!(made["settings"]["index"]["max_terms_count"], "9");
            assert_eq!(made["aliases"], json!({ &alias: {} }));
        }
        sandbox.write("settings.json", r#"{"number_of_shards":3}"#);
        command().args(&flags[..1]).run().await.exits(1).says("which exists with another");
        sandbox.write("settings.json", r#"{"number_of_shards":2}"#);
        command().args(flags).run().await.exits(0);
        drop((from, to));
        clusters.clean_up().await;
    }
}

#[tokio::test]
async fn a_given_setting_is_never_dropped_or_ignored() {
    let sides = Sides::new(1).await;
    sides.sandbox.write("typo.json", r#"{"number_of_shard":2}"#);
    sides
        .mirror()
        .args(["--settings", "typo.json"])
        .run()
        .await
        .exits(1)
        .says("index.number_of_shard]");
    sides.sandbox.write("in.ndjson", "{}");
    let to = Server::shared().index("from-file");
    sides
        .sandbox
        .run(["in.ndjson", &to.url(), "--settings", "typo.json"])
        .await
        .exits(2)
        .says("--settings");
    assert!(!sides.to.exists().await && !to.exists().await);
}
