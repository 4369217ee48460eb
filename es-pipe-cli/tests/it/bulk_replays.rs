//! Jobs into an index that are killed after a write whose reply never came, and then continued.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex};
use serde_json::json;

use crate::support::{Ran, Sandbox, until};

/// Kills the job once `index` holds `stored` documents, runs `meanwhile`, and continues the job.
pub(crate) async fn killed_once(
    text: &str,
    (index, stored): (&TestIndex, u64),
    flags: &[&str],
    mut fault: impl FnMut(&Request) -> Option<Fault> + Send + 'static,
    meanwhile: impl Future<Output = ()>,
) -> (Ran, Sandbox) {
    let (sandbox, is_first) = (Sandbox::new(), Arc::new(AtomicBool::new(true)));
    let stalls = Arc::clone(&is_first);
    let proxy = Proxy::start(index.server().url(), move |request| match fault(request) {
        Some(fault) => fault,
        None if request.is_bulk() && stalls.load(SeqCst) => Fault::StallAfter,
        None => Fault::Pass,
    });
    sandbox.write("a.ndjson", text);
    let url = proxy.url_of(index);
    let job = ["a.ndjson", &url, "--checkpoint", "state.json", "--report", "report.json"];
    let command = || sandbox.command(job).args(flags);
    let running = command().args(["--batch-size", "10", "--max-requests", "1"]).spawn();
    until("the first write", async || index.count().await == stored).await;
    running.kill().await;
    is_first.store(false, SeqCst);
    meanwhile.await;
    (command().run().await, sandbox)
}

/// Thirty documents, with ids of their own or without.
pub(crate) fn thirty(with_ids: bool) -> String {
    let id = |n| if with_ids { format!("\"_id\":\"{n}\",") } else { String::new() };
    (0..30).map(|n| format!("{{{}\"@timestamp\":\"2025-01-01\",\"n\":{n}.10}}\n", id(n))).collect()
}

#[tokio::test]
async fn real_conflicts_outlast_an_interruption_on_every_server() {
    for server in Server::all() {
        let index = server.index("conflicts");
        index
            .create(json!({ "settings": { "number_of_shards": 3, "number_of_replicas": 0 } }))
            .await;
        let same = r#"{"@timestamp":"2025-01-01","n":4.10}"#;
        index.load_with_ids([("2", r#"{"n":-1.5}"#), ("4", same), ("25", "{}")]).await;
        let text = thirty(true) + "{\"_id\":\"7\",\"n\":77}\n";
        let flags = ["--action", "create", "--rejects", "bad.ndjson"];
        let (ran, sandbox) = killed_once(&text, (&index, 11), &flags, |_| None, async {}).await;
        ran.exits(3);
        let lines = crate::support::documents(&sandbox.read("bad.ndjson"));
        assert_eq!(Vec::from_iter(lines.iter().map(|it| &it["line"])), [3, 5, 26, 31]);
        let report = sandbox.report();
        assert_eq!([&report["written"], &report["in_doubt"]], [27, 8], "{}", server.url());
    }
}

#[tokio::test]
async fn a_rollover_before_the_resume_doubles_nothing_or_is_counted() {
    let server = Server::shared();
    let case = async |server: &Server, is_stream: bool, with_ids: bool, may_read: bool| {
        let target = server.index("rolled");
        let (name, template) = (target.name(), format!("_index_template/{}", target.name()));
        let generations = [1, 2].map(|n| server.adopt(&format!("{name}-00000{n}")));
        if is_stream {
            let body = json!({ "index_patterns": [name], "data_stream": {} });
            server.ok("PUT", &template, Some(body)).await;
            server.ok("PUT", &format!("_data_stream/{name}"), None).await;
        } else {
            generations[0].create(json!({ "aliases": { name: { "is_write_index": true } } })).await;
        }
        let fault = move |request: &Request| {
            (!may_read && request.path.ends_with("/_mget")).then(|| Fault::status(403))
        };
        let roll = async { drop(server.ok("POST", &format!("{name}/_rollover"), None).await) };
        let (ran, sandbox) = killed_once(&thirty(with_ids), (&target, 10), &[], fault, roll).await;
        ran.exits(if may_read { 0 } else { 1 });
        let found = (target.count().await, sandbox.report()["maybe_duplicated"].as_u64().unwrap());
        drop(target);
        server.request("DELETE", &template, None).await;
        assert_eq!(found, if may_read { (30, 0) } else { (40, 30) }, "{is_stream} {with_ids}");
    };
    for (is_stream, with_ids, may_read) in
        [(true, false, true), (true, true, true), (true, false, false), (false, true, true)]
    {
        case(&server, is_stream, with_ids, may_read).await;
    }
    for server in Server::all() {
        case(&server, false, false, true).await;
    }
}

#[tokio::test]
async fn deletes_have_a_count_of_their_own() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("deletes"));
    index.load_with_ids([("old", "{}")]).await;
    let changes =
        "{\"delete\":{\"_id\":\"old\"}}\n{\"delete\":{\"_id\":\"none\"}}\n{\"index\":{}}\n{}\n";
    let flags = ["-", &index.url(), "--format", "bulk", "--report", "report.json"];
    sandbox.command(flags).stdin(changes).run().await.exits(0).says(": 1 new, 2 deleted");
    assert_eq!([&sandbox.report()["written"], &sandbox.report()["deleted"]], [3, 2]);
}

#[tokio::test]
async fn a_job_does_not_go_on_as_if_its_deleted_index_held_its_documents() {
    for server in Server::all() {
        for is_made_anew in [false, true] {
            let (index, sandbox) = (server.index("deleted"), Sandbox::new());
            sandbox.write("a.ndjson", thirty(false));
            let url = index.url();
            let job = || sandbox.command(["a.ndjson", &url, "--checkpoint", "state.json"]);
            job().run().await.exits(0);
            server.ok("DELETE", index.name(), None).await;
            if is_made_anew {
                index.create(json!({})).await;
            }
            job().run().await.exits(1).says("is gone or was made anew");
            sandbox.write("a.ndjson", thirty(false) + "{}\n");
            let lift = if is_made_anew { "--allow-missing" } else { "--start-over" };
            job().args([lift]).run().await.exits(0);
            assert_eq!(index.count().await, if is_made_anew { 1 } else { 31 });
            job().run().await.exits(0).says("Nothing new");
        }
    }
}

#[tokio::test]
async fn a_run_fails_if_its_index_is_deleted_under_it() {
    for server in Server::all() {
        for (writes_on, flags, code) in
            [(false, None, 1), (true, None, 1), (true, Some("--allow-missing"), 0)]
        {
            let (index, sandbox) = (server.index("vanishing"), Sandbox::new());
            let command = sandbox.command(["-", &index.url(), "--max-requests", "1"]);
            let mut running = command.args(flags).spawn();
            // The second request is sent only after the index was seen.
            for count in 1..=2 {
                running.feed(format!("{{\"n\":{count}}}\n")).await;
                until("the document", async || index.count().await == count).await;
            }
            server.ok("DELETE", index.name(), None).await;
            if writes_on {
                running.feed("{\"n\":3}\n").await;
            }
            running.close_stdin();
            running.wait().await.exits(code).says("with it what this run wrote");
        }
    }
}

#[tokio::test]
async fn a_job_outlasts_the_retention_of_some_of_its_indices_but_not_of_all() {
    let (server, sandbox) = (Server::shared(), Sandbox::new());
    let base = server.index("daily");
    let days = [1, 2].map(|day| server.adopt(&format!("{}-{day}", base.name())));
    sandbox.write("a.ndjson", "{\"day\":1}\n{\"day\":2}\n");
    let url = format!("{}-{{day}}", base.url());
    let job = || sandbox.command(["a.ndjson", &url, "--checkpoint", "state.json"]);
    job().run().await.exits(0);
    for (day, code) in days.iter().zip([0, 1]) {
        server.ok("DELETE", day.name(), None).await;
        job().run().await.exits(code);
    }
}

#[tokio::test]
async fn an_interrupted_copy_needs_every_index_that_it_wrote_to() {
    let (server, sandbox) = (Server::shared(), Sandbox::new());
    let base = server.index("kept");
    let targets = ["a", "b"].map(|name| server.adopt(&format!("{}-{name}", base.name())));
    sandbox.write(
        "a.ndjson",
        "{\"_index\":\"a\"}\n{\"_index\":\"b\"}\n{\"_index\":\"a\",\"last\":1}\n",
    );
    let mut bulks = 0;
    let proxy = Proxy::start(server.url(), move |request| {
        bulks += usize::from(request.is_bulk());
        if request.is_bulk() && bulks == 3 { Fault::status(401) } else { Fault::Pass }
    });
    let url = format!("{}-{{_index}}", proxy.url_of(&base));
    let job = || {
        let flags = ["--checkpoint", "state.json", "--batch-size", "1", "--max-requests", "1"];
        sandbox.command(["a.ndjson", &url]).args(flags)
    };
    job().run().await.exits(1);
    server.ok("DELETE", targets[1].name(), None).await;
    job().run().await.exits(1).says(&format!("{} is gone", targets[1].name()));
}
