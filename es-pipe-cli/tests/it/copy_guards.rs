//! What keeps a copy between indices honest.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex, unique_name};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::incremental::{filled, kill_after, stalling};
use crate::support::{Sandbox, sorted, until};

async fn final_pipeline(index: &TestIndex) -> Value {
    let path = format!("{}/_settings?flat_settings=true", index.name());
    index.server().ok("GET", &path, None).await[index.name()]["settings"]["index.final_pipeline"]
        .take()
}

#[tokio::test]
async fn a_final_pipeline_does_not_run_twice_and_is_set_in_the_end() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (from, to, name) = (server.index("from"), server.index("to"), unique_name("final"));
    let pipeline = format!("_ingest/pipeline/{name}");
    let stamp = json!({ "processors": [{ "append": { "field": "seen", "value": "once" } }] });
    server.ok("PUT", &pipeline, Some(stamp)).await;
    from.create(json!({ "settings": { "number_of_replicas": 0, "final_pipeline": name } })).await;
    from.load_with_ids((0..50).map(|n| (n, json!({ "n": n })))).await;

    let proxy = stalling(&server, 3);
    let command = || {
        let flags = ["--with-definitions", "--checkpoint", "state.json", "--page-size", "10"];
        sandbox.command([&proxy.url_of(&from), &to.url()]).args(flags)
    };
    kill_after(&sandbox, command(), 10).await;
    for more in [50, 51] {
        from.load_with_ids([(more, "{}")]).await;
        command().run().await.exits(0);
        assert_eq!(to.documents().await, from.documents().await);
        assert_eq!(final_pipeline(&to).await, name);
    }
    server.ok("DELETE", &pipeline, None).await;
}

#[tokio::test]
async fn a_copy_onto_itself_is_refused_with_a_login_that_may_not_monitor() {
    let server = Server::shared();
    let index = filled(&server, 3).await;
    for refused in ["/", "_settings"] {
        let limited = |server: &Server| {
            Proxy::start(server.url(), move |request| {
                let is_refused =
                    request.path == "/" || refused != "/" && request.path.contains(refused);
                if is_refused { Fault::status(403) } else { Fault::Pass }
            })
        };
        let (ours, same, sandbox) = (limited(&server), limited(&server), Sandbox::new());
        sandbox.run([ours.url_of(&index), same.url_of(&index)]).await.exits(2).says("onto itself");
        for other in Server::others().iter().take(1) {
            let (theirs, namesake) = (limited(other), other.adopt(index.name()));
            namesake.load(["{}"]).await;
            sandbox
                .run([ours.url_of(&index), theirs.url_of(&index)])
                .await
                .exits(0)
                .never_says("warning");
        }
    }
}

#[tokio::test]
async fn verify_fits_a_small_result_window_and_many_long_names() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (from, to) = (filled(&server, 30).await, server.index("window"));
    let settings = json!({ "number_of_replicas": 0, "max_result_window": 7 });
    let mappings = json!({ "properties": { "k": { "type": "keyword" } } });
    to.create(json!({ "settings": settings, "mappings": mappings })).await;
    sandbox.run([&from.url(), &to.url(), "--verify"]).await.exits(0).says("30 of 30 documents");

    let (base, long) = (unique_name("names"), "x".repeat(200));
    let mut indices = Vec::new();
    for n in 0..19 {
        let source = server.adopt(&format!("{base}-{n}"));
        source.create(json!({})).await;
        source.load(["{}"]).await;
        indices.extend([server.adopt(&format!("{long}{}", source.name())), source]);
    }
    let (input, output) =
        (format!("{}/{base}-*", server.url()), format!("{}/{long}{{_index}}", server.url()));
    sandbox
        .run([&input, &output, "--with-definitions", "--verify"])
        .await
        .exits(0)
        .says("19 of 19 documents");
    indices[36].load_with_ids([("stray", "{}")]).await;
    sandbox
        .run([&input, &output, "--verify-only"])
        .await
        .exits(1)
        .says("1 only in the output: \"stray\"");
}

#[tokio::test]
async fn verify_takes_no_missing_member_for_a_zero() {
    let server = Server::shared();
    let (from, to) = (filled(&server, 3).await, filled(&server, 4).await);
    type Spoil = fn(&mut Value);
    let cases: [(&str, Spoil); 3] = [
        ("_search", |reply| reply["hits"]["total"] = Value::Null),
        ("_search", |reply| reply["_shards"] = Value::Null),
        ("_field_caps", |reply| *reply = json!({})),
    ];
    for (api, spoil) in cases {
        let proxy = Proxy::start(server.url(), move |request| match request.path.ends_with(api) {
            true => Fault::rewrite_json(spoil),
            false => Fault::Pass,
        });
        let ran = Sandbox::new().run([&from.url(), &proxy.url_of(&to), "--verify-only"]).await;
        ran.exits(1).never_says("Verified");
    }
}

#[tokio::test]
async fn verify_does_not_pass_over_documents_that_a_copy_rejects() {
    let server = Server::shared();
    let (from, to) = (server.index("from"), server.index("to"));
    from.load(["{}", "{/* a comment */}"]).await;
    for flag in ["--verify", "--verify-only"] {
        Sandbox::new()
            .run([&from.url(), &to.url(), flag])
            .await
            .exits(3)
            .says("Apart from what was rejected, 1 of 1")
            .never_says("Verified");
    }
}

#[tokio::test]
async fn a_time_series_index_is_copied_to_any_server() {
    let mut servers = Vec::new();
    for server in Server::all() {
        servers.push((server.version().await, server));
    }
    let has_them = |version: &str| {
        ["8", "9"].iter().any(|n| version.starts_with(&format!("elasticsearch {n}")))
    };
    for (_, server) in servers.iter().filter(|(version, _)| has_them(version)).take(1) {
        let index = server.index("series");
        let settings = json!({
            "number_of_shards": 2, "number_of_replicas": 0, "mode": "time_series", "routing_path": "host",
            "time_series": { "start_time": "2024-01-01T00:00:00Z", "end_time": "2024-02-01T00:00:00Z" },
        });
        let properties = json!({
            "@timestamp": { "type": "date" },
            "host": { "type": "keyword", "time_series_dimension": true },
            "load": { "type": "long", "time_series_metric": "gauge" },
        });
        index
            .create(json!({ "settings": settings, "mappings": { "properties": properties } }))
            .await;
        index.load((1..9).map(|n| json!({ "@timestamp": format!("2024-01-0{n}"), "host": format!("h{n}"), "load": n }))).await;
        for (version, target) in &servers {
            let (copy, sandbox) = (target.index("series"), Sandbox::new());
            let ran =
                sandbox.run([&index.url(), &copy.url(), "--with-definitions", "--verify"]).await;
            assert_eq!(ran.exits(0).stderr.contains("index.mode"), !has_them(version));
        }
    }
}

#[tokio::test]
async fn an_index_is_a_stream_of_ones_own_type_that_frees_its_snapshot() {
    #[derive(Debug, serde::Deserialize)]
    struct Numbered {
        n: u64,
    }
    let index = filled(&Server::shared(), 30).await;
    let read = |name: &str| {
        let client = crate::contracts::client(index.server());
        let builder = es_pipe_sources::IndexSource::builder(client, name).page_size(5);
        builder.build().unwrap().into_stream::<Numbered>()
    };
    let open_contexts = async || {
        let mut stats =
            index.server().ok("GET", &format!("{}/_stats/search", index.name()), None).await;
        stats["_all"]["total"]["search"]["open_contexts"].take()
    };
    let all: Vec<_> = read(index.name()).try_collect().await.unwrap();
    let all = sorted(all.into_iter().map(|(id, document)| (document.n, id)));
    assert_eq!(all, sorted((0..30).map(|n| (n, n.to_string()))));
    assert_eq!(open_contexts().await, 0);

    let mut unfinished = read(index.name());
    unfinished.try_next().await.unwrap();
    assert_ne!(open_contexts().await, 0);
    drop(unfinished);
    until("the snapshot to be freed", async || open_contexts().await == 0).await;

    index.load_with_ids([("odd", "{}")]).await;
    let errors: Vec<_> = read(index.name()).filter_map(async |item| item.err()).collect().await;
    assert!(errors.len() == 1 && errors[0].to_string().starts_with("\"odd\" in"), "{errors:?}");
    assert!(read("no-such-index").next().await.unwrap().is_err());
}
