//! Files into an index, when nothing goes wrong with the server.

use es_pipe_testkit::{Proxy, Server, logs_ndjson};
use serde_json::json;

use crate::support::{Sandbox, documents, gzip, numbered, sorted_lines, until};

#[tokio::test]
async fn a_gzipped_file_arrives_byte_for_byte_on_every_server() {
    let odd = r#"{"z":1.10, "big":"\u00e9\/","raw":{"n":123456789012345678901234567890,"e":1E3}}"#;
    let (sandbox, text) = (Sandbox::new(), logs_ndjson(1500, 1) + odd);
    sandbox.write("logs.ndjson.gz", gzip(&text));
    for server in Server::all() {
        let index = server.index("load");
        index.create(json!({ "mappings": { "dynamic": false } })).await;
        let ran = sandbox.run(["logs.ndjson.gz", &index.url(), "--batch-size", "400"]).await;
        ran.exits(0).says("Piped 1,501 of 1,501 docs from 1 file to").says(": 1,501 new");
        assert_eq!(index.sources().await, sorted_lines(&text), "{}", server.version().await);
    }
    assert_eq!(sandbox.files(), ["logs.ndjson.gz"]);
}

#[tokio::test]
async fn each_action_does_what_it_says() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("actions"));
    let run = async |text: &str, flags: &[&str]| {
        sandbox.command(["-", &index.url()]).args(flags).stdin(text).run().await
    };
    run(r#"{"_id":"a","_routing":"r","_index":"other","n":1}"#, &[]).await.exits(0).says("1 new");
    run(r#"{"_id":"a","_routing":"r","n":2}"#, &[]).await.exits(0).says("1 overwritten");
    run(r#"{"_id":"a","_routing":"r","n":3}"#, &["--action", "create"])
        .await
        .exits(3)
        .says("version_conflict");
    run(r#"{"_id":"a","_routing":"r","n":3}"#, &["--action", "create", "--on-conflict", "skip"])
        .await
        .exits(0)
        .says("1 filtered");
    run("{\"_id\":\"a\",\"_routing\":\"r\",\"m\":1}\n{\"_id\":\"b\"}\n{}", &["--action", "update"])
        .await
        .exits(3)
        .says("2 rejected");
    run(r#"{"_id":7,"k":1}"#, &["--action", "upsert"]).await.exits(0);
    let stored: Vec<_> =
        index.documents().await.into_iter().map(|it| (it.id, it.routing, it.source)).collect();
    assert_eq!(
        stored,
        [
            ("7".into(), None, r#"{"k":1}"#.into()),
            ("a".into(), Some("r".into()), r#"{"n":2,"m":1}"#.into())
        ]
    );
}

#[tokio::test]
async fn a_data_stream_gets_create_unasked_even_before_it_exists() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let stream = server.index("stream");
    let template = format!("_index_template/{}", stream.name());
    server
        .ok("PUT", &template, Some(json!({ "index_patterns": [stream.name()], "data_stream": {} })))
        .await;
    for total in [20, 40] {
        sandbox.command(["-", &stream.url()]).stdin(logs_ndjson(20, 1)).run().await.exits(0);
        assert_eq!(stream.count().await, total);
    }
    drop(stream);
    server.ok("DELETE", &template, None).await;
}

#[tokio::test]
async fn a_bad_record_costs_only_itself_and_can_be_mended() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("rejects"));
    index.create(json!({ "mappings": { "properties": { "n": { "type": "long" } } } })).await;
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(1000), "]".repeat(1000));
    let long_id = json!({ "_id": "x".repeat(513) });
    sandbox.write("a.ndjson", format!("{{\"n\":1}}\n{{\"n\":\"oops\"}}\n{{\"n\":oops}}\n[1]\n{{\"_id\":\"\"}}\n{long_id}\n{deep}\n{{\"n\":2}}\n"));
    let ran = sandbox.run(["a.ndjson", &index.url(), "--report", "report.json"]).await;
    ran.exits(3).says("a.ndjson, line 2: mapper_parsing_exception").says("rejected 1 more");
    assert_eq!(
        (&sandbox.report()["written"], &sandbox.report()["rejected"]),
        (&json!(2), &json!(6))
    );

    let name = sandbox.report()["rejects_file"].as_str().unwrap().to_owned();
    let entries = sandbox.read(&name);
    assert_eq!(
        documents(&entries).iter().map(|entry| entry["line"].as_u64().unwrap()).collect::<Vec<_>>(),
        [2, 3, 4, 5, 6, 7]
    );
    sandbox.write("mended.ndjson", entries.replace("oops", "5"));
    sandbox.run(["mended.ndjson", &index.url()]).await.exits(3).says("Piped 2 of 6");
    assert_eq!((index.count().await, sandbox.read(&name)), (4, entries));
}

#[tokio::test]
async fn a_document_that_spoils_a_whole_request_is_found_on_every_server() {
    let sandbox = Sandbox::new();
    sandbox.write("tag.json", r#"{"processors":[]}"#);
    sandbox.write("a.ndjson", format!("{}{{\"a\":1,\"a\":2}}\n{}", numbered(9), numbered(9)));
    for server in Server::all() {
        let index = server.index("spoiled");
        let flags = ["--pipeline", "tag.json", "--pipeline-name", index.name()];
        sandbox
            .command(["a.ndjson", &index.url()])
            .args(flags)
            .run()
            .await
            .exits(3)
            .says("line 10");
        assert_eq!(index.count().await, 18);
        server.ok("DELETE", &format!("_ingest/pipeline/{}", index.name()), None).await;
    }
}

#[tokio::test]
async fn an_index_name_takes_fields_and_dates_from_each_record() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let base = server.index("named");
    let expected = server.adopt(&format!("{}-shop-2024.03", base.name()));
    let text = "{\"service\":\"shop\",\"@timestamp\":\"2024-03-09\"}\n{\"service\":\"a/b\",\"@timestamp\":\"2024-03-09\"}";
    let output = format!("{}-{{service}}-{{@timestamp:%Y.%m}}", base.url());
    sandbox.command(["-", &output]).stdin(text).run().await.exits(3).says("line 2");
    assert_eq!(expected.count().await, 1);
}

#[tokio::test]
async fn requests_keep_to_their_limits_and_a_dry_run_sends_none() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("limits"));
    let proxy = Proxy::passing(index.server().url());
    sandbox.write("a.ndjson", logs_ndjson(200, 1));
    sandbox
        .run(["a.ndjson", &proxy.url_of(&index), "--dry-run"])
        .await
        .exits(0)
        .says("Checked 200 docs");
    assert_eq!(proxy.requests().len(), 0);

    sandbox
        .run([
            "a.ndjson",
            &proxy.url_of(&index),
            "--batch-bytes",
            "8KiB",
            "--max-requests",
            "2",
            "-z",
        ])
        .await
        .exits(0);
    let requests = proxy.bulk_requests();
    assert!(
        requests
            .iter()
            .all(|it| it.body.len() < 8192 + 300 && it.header("content-encoding").is_none())
    );
    assert!(proxy.peak_concurrency() <= 2);
    sandbox.run(["a.ndjson", &proxy.url_of(&index)]).await.exits(0);
    assert_eq!(proxy.bulk_requests()[requests.len()].header("content-encoding"), Some("gzip"));
}

#[tokio::test]
async fn a_part_filled_batch_leaves_while_stdin_stays_open() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("idle"));
    let mut running = sandbox.command(["-", &index.url()]).spawn();
    running.feed(numbered(3)).await;
    until("the documents", async || index.count().await == 3).await;
    running.close_stdin();
    running.wait().await.exits(0);
}
