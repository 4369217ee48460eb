//! Globs, folders, URLs, exports, and standing in for espipe.

use es_pipe_testkit::{Fault, Proxy, Reply, Server};
use serde_json::json;

use crate::support::{Sandbox, gzip, numbered};

#[tokio::test]
async fn a_folder_gives_its_files_in_order_and_names_one_that_it_cannot_read() {
    let sandbox = Sandbox::new();
    sandbox.write("in/b [1].CSV", "n\n2\n");
    sandbox.write("in/a.ndjson.gz", gzip("{\"n\":1}\n"));
    sandbox.write("in/c/d.yml", "- not a map");
    sandbox.write("in/.hidden/e.json", "{\"n\":3}");
    std::os::unix::fs::symlink(sandbox.write("f.json", "{\"n\":4}"), sandbox.path("in/link.json"))
        .unwrap();

    let ran = sandbox
        .run(["in", "-"])
        .await
        .exits(3)
        .says("skipped in/c/d.yml: the YAML is not a map")
        .says("Piped 2 of 2 docs from 3 files");
    assert_eq!(ran.stdout, "{\"n\":1}\n{\"n\":\"2\"}\n");
    let ran = sandbox
        .run(["in/**/*.json", "-", "--hidden", "include", "--symlinks", "follow"])
        .await
        .exits(0);
    assert_eq!(ran.stdout, "{\"n\":3}\n{\"n\":4}\n");
    sandbox.run(["in/**/*.json", "-"]).await.exits(1).says("--hidden");
    sandbox.run(["in", "-", "--hidden", "fail"]).await.exits(1).says("e.json is hidden");
    sandbox
        .run(["in", "-", "--symlinks", "fail"])
        .await
        .exits(1)
        .says("link.json is a symbolic link");
    assert_eq!(
        sandbox.run(["in/link.json", "in/.hidden/e.json", "-"]).await.exits(0).documents().len(),
        2
    );
}

#[tokio::test]
async fn under_espipes_name_the_ids_origins_and_summary_are_espipes() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("espipe"));
    sandbox.write("proj/.git/HEAD", "");
    sandbox.write("proj/docs/a.md", "---\ntitle: A\n---\nText");
    sandbox.write("proj/m.json", r#"{"k1":{"n":1},"k2":{"origin":{"scheme":"mine"}}}"#);
    let command = sandbox.command(["docs/*.md", "m.json", &index.url(), "--split", "/"]);
    let ran = command.named("espipe").current_dir(sandbox.path("proj")).run().await.exits(0);
    assert!(
        ran.stdout.starts_with(&format!(
            "Piped 3 of 3 docs from 2 files to 127.0.0.1:{} in ",
            index.name()
        )),
        "{ran:?}"
    );

    let stored = index.documents().await;
    let source = |id: &str| stored.iter().find(|document| document.id == id).unwrap().json();
    let origin = |path, filename| json!({ "scheme": "file", "path": path, "filename": filename });
    assert_eq!(
        source("60pmb1ToC17rouT-4cKgEQ"),
        json!({ "origin": origin("docs", "a.md"), "content": { "title": "A", "body": "Text" } })
    );
    assert_eq!(
        source("4ifGfem-_8mNDUYHDjbT7g"),
        json!({ "n": 1, "id": "k1", "origin": origin("./", "m.json") })
    );
    assert!(stored.iter().any(|document| document.json()["origin"] == json!({ "scheme": "mine" })));
}

#[tokio::test]
async fn a_glob_loaded_twice_overwrites_and_another_bundle_does_not() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("bundle"));
    sandbox.write("a.ndjson", numbered(3));
    for (bundle, count) in [("one", 3), ("one", 3), ("two", 6)] {
        sandbox.run(["*.ndjson", &index.url(), "--bundle", bundle]).await.exits(0);
        assert_eq!(index.count().await, count);
    }
}

#[tokio::test]
async fn a_bulk_files_changes_are_carried_out_only_when_asked() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("bulk-file"));
    let lines = [
        r#"{"index":{"_id":"a"}}"#,
        r#"{"n":1}"#,
        r#"{"create":{"_id":"b"}}"#,
        "{}",
        r#"{"update":{"_id":"a"}}"#,
        r#"{"doc":{"m":2}}"#,
        r#"{"delete":{"_id":"b"}}"#,
    ];
    sandbox.write("a.json", lines.join("\n"));
    sandbox.run(["a.json", &index.url(), "--format", "bulk"]).await.exits(0);
    assert_eq!(index.sources().await, [r#"{"n":1,"m":2}"#]);
    sandbox
        .run(["a.json", "-"])
        .await
        .exits(3)
        .says("to change that, pass --format ndjson")
        .says("Piped 2 of 4");
    assert_eq!(
        sandbox.command(["a.json", "-"]).named("espipe").run().await.exits(0).documents().len(),
        7
    );
}

#[tokio::test]
async fn a_url_is_downloaded_without_the_outputs_login_and_must_be_whole() {
    let sandbox = Sandbox::new();
    let files = Proxy::answering(|request| match &*request.path {
        "/data/a.csv.gz" => Reply::new(200, gzip("n\n1\n")),
        "/export" => Reply::new(200, numbered(500))
            .header("content-type", "application/x-ndjson; charset=utf-8"),
        _ => Reply::new(404, "not here"),
    });
    let ran = sandbox
        .run([&format!("{}/data/a.csv.gz?token=secret", files.url()), "-", "--origin", "-a", "key"])
        .await;
    assert_eq!(ran.exits(0).never_says("secret").documents()[0]["origin"]["filename"], "a.csv.gz");
    assert!(files.requests().iter().all(|request| request.header("authorization").is_none()));
    assert_eq!(
        sandbox.run([&format!("{}/export", files.url()), "-"]).await.exits(0).stdout,
        numbered(500)
    );
    sandbox.run([&format!("{}/gone.json", files.url()), "-"]).await.exits(1).says("404");

    let cutting = Proxy::start(files.url(), |request| {
        if request.path == "/export" { Fault::CutMidway } else { Fault::Pass }
    });
    sandbox.run([&format!("{}/export", cutting.url()), "-"]).await.exits(1);
}

#[tokio::test]
async fn a_line_over_the_limit_is_rejected_by_its_start_and_length() {
    let sandbox = Sandbox::new();
    let text = format!("{{\"n\":1}}\n{{\"a\":\"{}\"}}\n{{\"n\":2}}\n", "x".repeat(102 << 20));
    let ran = sandbox
        .command(["-", "-", "--rejects", "bad.ndjson"])
        .stdin(text)
        .run()
        .await
        .exits(3)
        .says("line 2");
    let entry = crate::support::documents(&sandbox.read("bad.ndjson")).remove(0);
    assert_eq!(
        (ran.documents().len(), &entry["length"], entry["start"].as_str().unwrap().len()),
        (2, &json!((102 << 20) + 8), 1024)
    );
}
