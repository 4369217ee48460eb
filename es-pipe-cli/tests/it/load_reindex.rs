//! `es-pipe load` with an index as its data, and the ways back from a bad load.

use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use crate::load::{files, load};
use crate::load_alias::Alias;
use crate::load_races::{PATIENT, holding};
use crate::support::numbered;

#[tokio::test]
async fn an_alias_is_reindexed_from_itself_with_a_new_mapping_on_every_server() {
    let reindex = async |server: Server| {
        let alias = Alias::with_old_data(server).await;
        let (server, index) = (&alias.server, alias.server.adopt(&alias.name));
        let before = index.documents().await;
        server
            .ok(
                "PUT",
                &format!("{}/_settings", alias.name),
                Some(json!({ "refresh_interval": -1 })),
            )
            .await;
        server
            .ok("PUT", &format!("{}/_doc/late?routing=r", alias.name), Some(json!({ "n": 7 })))
            .await;
        alias.sandbox.write("mappings.json", r#"{"properties":{"n":{"type":"keyword"}}}"#);

        alias.run(&format!("-delete -keep-last 1 -data {}", index.url())).await.exits(0);

        let (late, others): (Vec<_>, Vec<_>) =
            index.documents().await.into_iter().partition(|it| it.id == "late");
        assert_eq!((others, late[0].routing.as_deref()), (before, Some("r")));
        let [generation] = <[String; 1]>::try_from(alias.generations().await).unwrap();
        let mapping = server.ok("GET", &format!("{generation}/_mapping"), None).await;
        assert_eq!(mapping[&generation]["mappings"]["properties"]["n"]["type"], "keyword");
        alias.nuke().await;
    };
    futures::future::join_all(Server::all().into_iter().map(reindex)).await;
}

#[tokio::test]
async fn an_index_is_never_changed_while_it_is_read_under_any_name_or_address() {
    let (sandbox, server) = (files(), Server::shared());
    let (index, nickname) = (server.index("self"), es_pipe_testkit::unique_name("nickname"));
    index.create(json!({ "aliases": { &nickname: {} } })).await;
    index.load(numbered(3).lines()).await;
    let hiding = Proxy::start(server.url(), |request| match &*request.path {
        path if path == "/" || path.contains("_settings") => Fault::reply(403, "no"),
        _ => Fault::Pass,
    });
    for (action, source) in [
        ("-delete", index.url()),
        ("-flush", format!("{}/{nickname}", server.url())),
        ("-add", format!("es+{}*", index.url())),
        ("-nuke -add", hiding.url_of(&index)),
    ] {
        let ran = load(&sandbox, server.url(), index.name(), &format!("{action} -data {source}"))
            .run()
            .await;
        ran.exits(1).says("while the data is read from it").says(if action == "-nuke -add" {
            "-nuke"
        } else {
            "-alias"
        });
        assert_eq!(index.count().await, 3);
    }

    let namesake = Server::others().pop().unwrap_or(Server::legacy()).adopt(index.name());
    namesake.load(numbered(5).lines()).await;
    load(&sandbox, server.url(), index.name(), &format!("-delete -data {}", namesake.url()))
        .run()
        .await
        .exits(0);
    assert_eq!(index.documents().await, namesake.documents().await);
}

#[tokio::test]
async fn a_write_during_a_reindex_is_never_lost() {
    // Before the last check; and after it, where a plain index is blocked and a generation is not.
    for (is_plain, moment, is_taken) in [
        (true, "_bulk", true),
        (true, "_aliases", false),
        (false, "_bulk", true),
        (false, "_aliases", true),
    ] {
        let alias = Alias::empty(Server::shared());
        let first = if is_plain { "-add -data old.json" } else { "-alias -delete -data old.json" };
        load(&alias.sandbox, alias.server.url(), &alias.name, first).run().await.exits(0);
        let old = alias.generations().await.pop().unwrap_or(alias.name.clone());
        let (proxy, gate) = holding(&alias.server, move |it| it.path.ends_with(moment));
        let flags = format!("-delete -keep-last 1 -data {}/{} {PATIENT}", proxy.url(), alias.name);
        let write = async {
            gate.reached().await;
            let written =
                alias.server.request("PUT", &format!("{old}/_doc/late"), Some(json!({}))).await;
            gate.open();
            written.0 == 201
        };
        let (ran, was_taken) = tokio::join!(alias.run_at(proxy.url(), &flags), write);
        assert_eq!(was_taken, is_taken, "{is_plain} {moment}");
        if was_taken {
            ran.exits(1).says("written to after it was read");
            // It is still there, and no block is left on its index.
            let again =
                alias.server.request("PUT", &format!("{old}/_doc/late"), Some(json!({}))).await;
            assert_eq!(again.1["result"], "updated");
        } else {
            assert_eq!((ran.exits(0).code, alias.count().await), (0, json!(3)));
        }
        alias.nuke().await;
    }
}

#[tokio::test]
async fn a_reindex_does_not_drop_what_the_filter_of_its_alias_hides() {
    let alias = Alias::with_old_data(Server::shared()).await;
    let before = alias.generations().await;
    let filter = json!({ "filter": { "range": { "n": { "gte": 1 } } }, "is_write_index": true });
    alias.server.ok("PUT", &format!("{}/_alias/{}", before[0], alias.name), Some(filter)).await;
    let flags = format!("-delete -keep-last 1 -data {}/{}", alias.server.url(), alias.name);
    alias.run(&flags).await.exits(1).says("from 3 documents to 2").says("-max-shrink");
    assert_eq!(alias.generations().await, before);
    alias.nuke().await;
}

#[tokio::test]
async fn a_rollback_restores_what_was_live_before_and_the_bad_generation_is_pruned_first() {
    let alias = Alias::with_old_data(Server::shared()).await;
    alias.run("-rollback").await.exits(1).says("no earlier generation");
    alias.run("-delete -data new.json").await.exits(0);
    let [good, bad] = <[String; 2]>::try_from(alias.generations().await).unwrap();

    let plan = alias.run("-rollback -dry-run").await.exits(0).stdout;
    assert!(plan.contains(&format!("back at {good}")) && alias.count().await == 5, "{plan}");
    for (count, undoes) in [(3, false), (5, true), (3, false)] {
        let ran = alias.run("-rollback").await.exits(0);
        assert_eq!((alias.count().await, ran.stderr.contains("undoes")), (json!(count), undoes));
    }

    alias.run("-delete -data new.json -keep-last 3").await.exits(0);
    alias.run("-sync-managed -keep-last 2").await.exits(0);
    let kept = alias.generations().await;
    assert!(kept.len() == 2 && kept.contains(&good) && !kept.contains(&bad), "{kept:?}");
    alias.run("-rollback").await.exits(0);
    assert_eq!(alias.count().await, 3);
    alias.nuke().await;
}

#[tokio::test]
async fn a_sharp_shrink_is_refused_by_a_limit_and_otherwise_keeps_the_way_back() {
    let alias = Alias::with_old_data(Server::shared()).await;
    alias.sandbox.write("one.json", numbered(1));
    for flags in ["-delete", "-delete -dry-run", "-flush"] {
        let flags = format!("{flags} -data one.json -keep-last 1 -max-shrink 20%");
        alias.run(&flags).await.exits(1).says("from 3 documents to 1");
        assert_eq!((alias.count().await, alias.generations().await.len()), (json!(3), 1));
    }
    alias.run("-delete -data one.json -max-shrink 0.2").await.exits(2).says("with the sign");

    alias.run("-delete -data one.json -keep-last 1").await.exits(0).says("from 3 documents to 1");
    alias.run("-rollback").await.exits(0);
    assert_eq!(alias.count().await, 3);
    alias.run("-delete -data one.json -keep-last 1 -max-shrink 70%").await.exits(0);
    assert_eq!(alias.generations().await.len(), 1);
    alias.nuke().await;
}

#[tokio::test]
async fn add_creates_a_data_stream_and_reaches_the_write_index_of_an_alias() {
    let (sandbox, server) = (files(), Server::shared());
    let stream = server.index("stream");
    let template = format!("_index_template/{}", stream.name());
    server
        .ok("PUT", &template, Some(json!({ "index_patterns": [stream.name()], "data_stream": {} })))
        .await;
    sandbox.write("log.json", r#"{"@timestamp":"2025-01-01T00:00:00Z"}"#);
    let add = async |name: &str, flags: &str| {
        load(&sandbox, server.url(), name, &format!("-add {flags}")).run().await
    };
    add(stream.name(), "-data log.json -mappings mappings.json").await.exits(1).says("data stream");
    for count in 1..=2 {
        add(stream.name(), "-data log.json").await.exits(0);
        assert_eq!(stream.count().await, count);
    }
    server.ok("DELETE", &format!("_data_stream/{}", stream.name()), None).await;
    server.ok("DELETE", &template, None).await;

    let (alias, [older, newer]) =
        (es_pipe_testkit::unique_name("rolled"), ["older", "newer"].map(|it| server.index(it)));
    for (index, writes, kind) in [(&older, false, "keyword"), (&newer, true, "integer")] {
        let mappings = json!({ "properties": { "n": { "type": kind } } });
        index.create(json!({ "aliases": { &alias: { "is_write_index": writes } }, "mappings": mappings })).await;
    }
    add(&alias, "-data new.json -mappings mappings.json").await.exits(0);
    assert_eq!([older.count().await, newer.count().await], [0, 5]);
}

#[tokio::test]
async fn a_sync_creates_an_empty_index_only_when_told_to() {
    let alias = Alias::empty(Server::shared());
    alias.run("-sync-managed").await.exits(1).says("check the name; pass -min-docs 0");
    assert_eq!(alias.generations().await, [""; 0]);
    alias.run("-sync-managed -min-docs 0").await.exits(0);
    alias.run("-sync-managed").await.exits(0);
    assert_eq!((alias.count().await, alias.generations().await.len()), (json!(0), 1));
    alias.nuke().await;
}
