//! What `load` takes as its data. Databases, Loki and buckets are tested with their own kind.

use es_pipe::{DataAction, ErrorKind, Load, LoadData, Query, Remedy};
use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use crate::contracts::client;
use crate::incremental::filled;
use crate::load::{files, load};
use crate::support::numbered;

#[tokio::test]
async fn a_program_loads_from_an_address_and_an_option_that_does_not_fit_is_refused() {
    let sandbox = files();
    let server = Server::shared();
    let from = filled(&server, 4).await;
    let to = server.index("to");
    sandbox.run([&from.url(), "nightly/"]).await.exits(0);
    let new_load = || Load::new(client(&server), to.name()).action(DataAction::Delete);

    let backup = || LoadData::new(sandbox.path("nightly"));
    backup().add_to(new_load()).await.unwrap().run().await.unwrap();
    assert_eq!(to.documents().await, from.documents().await);

    let some = |data: LoadData| data.read_index(|index| index.query(Query::string("n:>0")));
    some(LoadData::new(from.url())).add_to(new_load()).await.unwrap().run().await.unwrap();
    assert_eq!(to.count().await, 3);

    let error = some(backup()).add_to(new_load()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert_eq!(error.remedies(), [Remedy::Unset("read_index")]);
    let ran = load(&sandbox, server.url(), to.name(), "-flush -data new.json -query n:1").run();
    ran.await.exits(2).says("leave out -query");
    assert_eq!(to.count().await, 3);
}

#[tokio::test]
async fn only_the_cluster_of_the_load_is_shown_its_login() {
    let sandbox = files();
    let server = Server::shared();
    let from = filled(&server, 4).await;
    let to = server.index("to");
    let guarded = |login: &'static str| {
        Proxy::start(server.url(), move |request| match request.header("authorization") {
            Some(given) if given == login => Fault::Pass,
            _ => Fault::status(401),
        })
    };
    let own = guarded("ApiKey own");
    let other = guarded("ApiKey other");
    let downloads = Proxy::start(server.url(), |request| match &*request.path {
        "/data" => Fault::json(200, json!([{ "n": 1 }, { "n": 2 }])),
        "/data.txt" => Fault::reply(200, numbered(2)),
        _ => Fault::reply(404, "no such file"),
    });
    for (data, count) in [
        (own.url_of(&from), 4),
        (format!("{}/data", downloads.url()), 2),
        (format!("{} -input-apikey other", other.url_of(&from)), 4),
        (format!("{}/data.txt", downloads.url()), 2),
    ] {
        let flags = format!("-delete -apiKey own -data {data}");
        load(&sandbox, own.url(), to.name(), &flags).run().await.exits(0);
        assert_eq!(to.count().await, count, "{data}");
    }
    let flags = format!("-delete -apiKey own -data {}", other.url_of(&from));
    load(&sandbox, own.url(), to.name(), &flags).run().await.exits(1).says("401");
    for request in other.requests().iter().chain(&downloads.requests()) {
        assert_ne!(request.header("authorization"), Some("ApiKey own"));
    }
}

#[tokio::test]
async fn a_backup_is_added_over_live_documents_only_when_told_to() {
    let sandbox = files();
    let server = Server::shared();
    let index = server.index("live");
    index.load_with_ids([("a", r#"{"n":1}"#)]).await;
    sandbox.run([&index.url(), "nightly/"]).await.exits(0);
    index.load_with_ids([("a", r#"{"n":2}"#)]).await;
    let run = async |flags| load(&sandbox, server.url(), index.name(), flags).run().await;
    run("-add -data nightly/").await.exits(1).says("pass -overwrite");
    assert_eq!(index.sources().await, [r#"{"n":2}"#]);
    run("-add -data nightly/ -overwrite").await.exits(0);
    assert_eq!(index.sources().await, [r#"{"n":1}"#]);
}

#[tokio::test]
async fn a_reload_keeps_the_mappings_that_someone_gave_and_not_those_that_were_guessed() {
    let sandbox = files();
    sandbox.write("halves.json", r#"{"n":0.5}"#);
    sandbox.write("none.json", "{}");
    for server in Server::all() {
        let index = server.index("reload");
        let mapping_after = async |flags| {
            load(&sandbox, server.url(), index.name(), flags).run().await.exits(0);
            let mut found = server.ok("GET", &format!("{}/_mapping", index.name()), None).await;
            found[index.name()]["mappings"]["properties"]["n"].take()
        };
        let field = json!({ "type": "text", "analyzer": "own" });
        let settings =
            json!({ "analysis": { "analyzer": { "own": { "tokenizer": "standard" } } } });
        let mappings = json!({ "properties": { "n": field } });
        index.create(json!({ "settings": settings, "mappings": mappings })).await;
        assert_eq!(mapping_after("-delete -data old.json").await, field);
        assert_eq!(
            mapping_after("-delete -data old.json -mappings none.json").await["type"],
            "long"
        );
        assert_eq!(mapping_after("-delete -data halves.json").await["type"], "float");
    }
}
