//! An index as the input.

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, sorted};

/// Documents `{"n":…,"at":…}` over three shards, ten to a day of March 2024.
async fn days(server: &Server, count: u64) -> TestIndex {
    let index = server.index("export");
    let mappings = json!({ "properties": { "n": { "type": "long" }, "at": { "type": "date" } } });
    index.create(json!({ "settings": { "number_of_shards": 3, "number_of_replicas": 0 }, "mappings": mappings })).await;
    index
        .load_with_ids((0..count).map(|n| {
            (n.to_string(), json!({ "n": n, "at": format!("2024-03-{:02}", n / 10 + 1) }))
        }))
        .await;
    index
}

fn numbers(ran: Ran) -> Vec<u64> {
    ran.exits(0).documents().iter().map(|document| document["n"].as_u64().unwrap()).collect()
}

async fn open_contexts(index: &TestIndex) -> Value {
    index.server().ok("GET", &format!("{}/_stats/search", index.name()), None).await["_all"]["total"]["search"]["open_contexts"].take()
}

fn is_page(request: &Request) -> bool {
    request.json()["size"].as_u64() > Some(0)
        || request.path.ends_with("/scroll") && request.method == "POST"
}

#[tokio::test]
async fn every_server_gives_each_document_once_in_any_order_and_any_slices() {
    let sandbox = Sandbox::new();
    for server in Server::all() {
        let (first, second) = (days(&server, 200).await, days(&server, 50).await);
        let both = format!("{},{}", first.url(), second.name());
        for flags in ["--slices 1", "--slices 3", "--sort at", "--sort at:desc,n --slices 2"] {
            let found = numbers(
                sandbox
                    .command([&both, "-", "--page-size", "17"])
                    .args(flags.split(' '))
                    .run()
                    .await,
            );
            assert!(flags != "--sort at" || found.iter().map(|n| n / 10).is_sorted());
            assert_eq!(
                sorted(found),
                sorted((0..200).chain(0..50)),
                "{flags} on {}",
                server.version().await
            );
        }
        assert_eq!(open_contexts(&first).await, 0);
    }
}

#[tokio::test]
async fn a_point_in_time_is_read_in_a_slice_for_each_shard_unless_it_is_sorted() {
    let sandbox = Sandbox::new();
    for server in Server::all() {
        let index = days(&server, 60).await;
        for (flags, slices) in [(&[][..], Some(3)), (&["--sort", "at"], None)] {
            let proxy = Proxy::passing(server.url());
            let ran = sandbox.command([&proxy.url_of(&index), "-"]).args(flags).run().await;
            assert_eq!(sorted(numbers(ran)), Vec::from_iter(0..60));
            for page in proxy.requests().into_iter().filter(is_page).map(|page| page.json()) {
                assert_eq!(
                    page["slice"]["max"].as_u64(),
                    slices.filter(|_| page["pit"].is_object())
                );
            }
        }
    }
}

#[tokio::test]
async fn an_export_keeps_text_ids_and_routing_and_loads_again() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (index, restored) = (server.index("text"), server.index("restored"));
    let path = format!("{}/_doc/a%2Fb?routing=r&refresh=true", index.name());
    assert_eq!(
        server.request_text("PUT", &path, Some("{\n \"z\": 1.10,\n \"a\": 1E3\n}".into())).await.0,
        201
    );
    sandbox.run([&index.url(), "out.ndjson"]).await.exits(0);
    assert_eq!(
        sandbox.read("out.ndjson"),
        "{\"_id\":\"a/b\",\"_routing\":\"r\", \"z\": 1.10, \"a\": 1E3}\n"
    );
    let chosen =
        sandbox.run([&index.url(), "-", "--meta", "_index", "--fields", "z"]).await.exits(0);
    assert_eq!(
        chosen.stdout.replace(' ', ""),
        format!("{{\"_index\":\"{}\",\"z\":1.10}}\n", index.name())
    );

    sandbox.run(["out.ndjson", &restored.url()]).await.exits(0);
    let document = restored.documents().await.remove(0);
    assert_eq!(
        (&*document.id, document.routing.as_deref(), &*document.source.replace(' ', "")),
        ("a/b", Some("r"), r#"{"z":1.10,"a":1E3}"#)
    );
}

#[tokio::test]
async fn queries_times_limits_and_aliases_choose_documents() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let index = days(&server, 50).await;
    let alias = format!("{}-odd", index.name());
    server
        .ok(
            "PUT",
            &format!("{}/_alias/{alias}", index.name()),
            Some(json!({ "filter": { "terms": { "n": [1, 3] } } })),
        )
        .await;
    sandbox.write("query.json", r#"{"query":{"term":{"n":7}}}"#);
    let cases: [(&[&str], Vec<u64>); 5] = [
        (&["--query", "n:>47"], vec![48, 49]),
        (&["--query", r#"{"term":{"n":5}}"#], vec![5]),
        (&["--query", "@query.json"], vec![7]),
        (
            &["--since", "2024-03-02", "--until", "2024-03-03", "--time-field", "at"],
            (10..20).collect(),
        ),
        (&["--sort", "n:desc", "--limit", "3"], vec![47, 48, 49]),
    ];
    for (flags, expected) in cases {
        assert_eq!(
            sorted(numbers(sandbox.command([&index.url(), "-"]).args(flags).run().await)),
            expected,
            "{flags:?}"
        );
    }
    assert_eq!(
        sorted(numbers(sandbox.run([&format!("{}/{alias}", server.url()), "-"]).await)),
        [1, 3]
    );
    sandbox.run([&index.url(), "-", "--since", "2024-03-02"]).await.exits(1).says("--time-field");
    sandbox.run([&format!("{}-missing", index.url()), "-"]).await.exits(1).says("no such index");
}

#[tokio::test]
async fn a_partial_page_is_asked_for_again_and_a_short_one_fails_the_run() {
    let (sandbox, index) = (Sandbox::new(), days(&Server::shared(), 60).await);
    let export = async |spoil: fn(&mut Value), times: usize| {
        let mut pages = 0;
        let proxy = Proxy::start(index.server().url(), move |request| {
            pages += usize::from(is_page(request));
            if is_page(request) && (2..2 + times).contains(&pages) {
                Fault::rewrite_json(spoil)
            } else {
                Fault::Pass
            }
        });
        sandbox.run([&proxy.url_of(&index), "-", "--page-size", "10", "--retry-for", "500ms"]).await
    };
    let failed_shard = |page: &mut Value| {
        (page["_shards"]["failed"], page["hits"]["hits"]) = (json!(1), json!([]))
    };
    assert_eq!(sorted(numbers(export(failed_shard, 1).await)), sorted(0..60));
    assert_eq!(
        sorted(numbers(export(|page| page["timed_out"] = true.into(), 1).await)),
        sorted(0..60)
    );
    export(failed_shard, 1000).await.exits(1).says("shards failed");
    export(|page| drop(page["hits"]["hits"].as_array_mut().unwrap().remove(0)), 1)
        .await
        .exits(1)
        .says("matching documents, but the server gave");
    assert_eq!(open_contexts(&index).await, 0);
}

#[tokio::test]
async fn an_index_with_several_shards_and_no_mapping_is_empty() {
    for server in Server::all() {
        let index = server.index("unmapped");
        index.create(json!({ "settings": { "number_of_shards": 2 } })).await;
        assert_eq!(Sandbox::new().run([&index.url(), "-"]).await.exits(0).stdout, "");
    }
}

#[tokio::test]
async fn a_scroll_call_is_never_resent() {
    let (sandbox, index) = (Sandbox::new(), days(&Server::shared(), 60).await);
    for (flags, code) in [(&["--sort", "n"][..], 0), (&[], 1)] {
        let mut is_first = true;
        let proxy = Proxy::start(index.server().url(), move |request| match &*request.path {
            path if path.ends_with("point_in_time") => Fault::status(403),
            "/_search/scroll" if std::mem::take(&mut is_first) => Fault::DropAfter,
            _ => Fault::Pass,
        });
        let ran = sandbox
            .command([&proxy.url_of(&index), "-", "--page-size", "10"])
            .args(flags)
            .run()
            .await
            .exits(code);
        assert!(code == 1 || numbers(ran) == sorted(0..60));
    }
}

#[tokio::test]
async fn an_index_that_does_not_keep_all_of_its_source_says_so() {
    for (source, code, words) in [
        (json!({ "enabled": false }), 1, "does not keep _source"),
        (json!({ "excludes": ["a"] }), 0, "leaves fields out"),
    ] {
        let index = Server::shared().index("source");
        index.create(json!({ "mappings": { "_source": source } })).await;
        index.load([json!({ "a": 1 })]).await;
        Sandbox::new().run([&index.url(), "-"]).await.exits(code).says(words);
    }
}

#[tokio::test]
async fn a_search_pipeline_hides_nothing_although_the_cluster_hides_its_version_and_settings() {
    let server = Server::shared();
    let index = days(&server, 12).await;
    let pipeline = format!("_search/pipeline/{}", index.name());
    let hide_all = json!({ "filter_query": { "query": { "match_none": {} } } });
    server.ok("PUT", &pipeline, Some(json!({ "request_processors": [hide_all] }))).await;
    let setting = json!({ "index.search.default_pipeline": index.name() });
    server.ok("PUT", &format!("{}/_settings", index.name()), Some(setting)).await;
    let proxy = Proxy::start(server.url(), |request| {
        let is_hidden = request.path == "/" || request.path.contains("_settings");
        if is_hidden { Fault::status(403) } else { Fault::Pass }
    });
    let ran = Sandbox::new().run([&proxy.url_of(&index), "-", "--page-size", "5"]).await;
    server.ok("DELETE", &pipeline, None).await;
    assert_eq!(sorted(numbers(ran)), Vec::from_iter(0..12));
}

#[tokio::test]
async fn pages_shrink_to_fit_the_memory_budget() {
    let index = Server::shared().index("large");
    index.create(json!({ "mappings": { "dynamic": false } })).await;
    index.load((0..60).map(|n| json!({ "n": n, "text": "x".repeat(50_000) }))).await;
    let proxy = Proxy::passing(index.server().url());
    assert_eq!(
        sorted(numbers(Sandbox::new().run([&proxy.url_of(&index), "-", "--memory", "4MiB"]).await)),
        sorted(0..60)
    );
    assert!(
        proxy.requests().iter().rfind(|request| is_page(request)).unwrap().json()["size"].as_u64()
            < Some(10)
    );
}

#[tokio::test]
async fn an_index_is_no_download_behind_a_proxy_that_hides_the_rest_of_its_cluster() {
    let index = days(&Server::shared(), 12).await;
    let proxy = Proxy::start(index.server().url(), |request| match request.path.as_str() {
        "/" => Fault::json(404, json!("not found")),
        _ => Fault::Pass,
    });
    let ran = Sandbox::new().run([&proxy.url_of(&index), "-"]).await;
    assert_eq!(sorted(numbers(ran)), Vec::from_iter(0..12));
}
