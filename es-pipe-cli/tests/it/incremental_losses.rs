//! A saved job on an index fails when there is something that it cannot read.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use serde_json::{Value, json};

use crate::incremental::{create, export, exported, filled, is_page, kill_after, put, stalling};
use crate::support::{Sandbox, Signal, sorted};

/// Two indices of one pattern, the first with the lesser sort values.
async fn two(server: &Server) -> (String, [TestIndex; 2]) {
    let base = es_pipe_testkit::unique_name("pattern");
    let indices = ["a", "b"].map(|end| server.adopt(&format!("{base}-{end}")));
    for (index, start) in indices.iter().zip([0, 20]) {
        create(index).await;
        put(index, (start..start + 20 + 3 * start).map(|n| (n, n))).await;
    }
    (format!("{base}-*"), indices)
}

async fn set_hidden(index: &TestIndex, hidden: bool) {
    let path = format!("{}/_settings", index.name());
    index.server().ok("PUT", &path, Some(json!({ "index.hidden": hidden }))).await;
}

async fn post(index: &TestIndex, action: &str) {
    let path = format!("{}/{action}?wait_for_active_shards=1", index.name());
    index.server().ok("POST", &path, None).await;
}

/// Makes a saved job look as it did before jobs had a history.
fn forget_history(sandbox: &Sandbox) {
    let mut state: Value = serde_json::from_str(&sandbox.read("state.json")).unwrap();
    let partitions = state["jobs"][0]["state"]["progress"]["partitions"].as_object_mut().unwrap();
    partitions.remove("_history").unwrap();
    for partition in partitions.values_mut() {
        let position = partition["position"].as_object_mut().unwrap();
        position.retain(|member, _| member != "round" && member != "by_index");
    }
    sandbox.write("state.json", state.to_string());
}

#[tokio::test]
async fn an_unfinished_index_that_leaves_the_pattern_fails_the_job_until_it_is_back() {
    let job = async |flags: &str| {
        let (sandbox, server) = (Sandbox::new(), Server::shared());
        let ((pattern, [first, second]), proxy) = (two(&server).await, stalling(&server, 11));
        let input = format!("{}/{pattern}", proxy.url());
        let command = || export(&sandbox, &input, flags).args(["--page-size", "10"]);
        kill_after(&sandbox, command(), 30).await;

        post(&second, "_close").await;
        command().run().await.exits(1).says(&format!("{} is closed", second.name())).says("unread");
        post(&second, "_open").await;
        set_hidden(&second, true).await;
        command().run().await.exits(1).says("hidden").says("--allow-missing");
        set_hidden(&second, false).await;
        // Retention takes an index that was read to its end.
        drop(first);
        command().run().await.exits(0);
        assert_eq!(exported(&sandbox), sorted(0..100), "{flags:?}");
    };
    tokio::join!(job(""), job("--sort at"));
}

#[tokio::test]
async fn a_deleted_unfinished_index_fails_the_job_until_that_is_allowed() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let ((pattern, [_first, second]), proxy) = (two(&server).await, stalling(&server, 11));
    let input = format!("{}/{pattern}", proxy.url());
    let command = || export(&sandbox, &input, "--sort at --page-size 10");
    kill_after(&sandbox, command(), 30).await;
    drop(second);
    command().run().await.exits(1).says("was deleted, with up to");
    command().run().await.exits(1);
    command().args(["--allow-missing"]).run().await.exits(0).says("goes on without");
    command().run().await.exits(0).never_says("deleted");
}

#[tokio::test]
async fn a_closed_index_is_named_and_fails_a_finished_job_only_if_it_was_written_to() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (pattern, [first, _second]) = two(&server).await;
    let (input, closed) =
        (format!("{}/{pattern}", server.url()), format!("closed indices: {}", first.name()));
    export(&sandbox, &input, "").run().await.exits(0).never_says("closed");
    post(&first, "_close").await;
    sandbox.run([&input, "-"]).await.exits(0).says(&closed);
    export(&sandbox, &input, "").run().await.exits(0).says(&closed);
    post(&first, "_open").await;
    export(&sandbox, &input, "").run().await.exits(0).says("Nothing new");
    put(&first, [(100, 0)]).await;
    post(&first, "_close").await;
    export(&sandbox, &input, "").run().await.exits(1).says("may have documents");
}

#[tokio::test]
async fn an_index_that_a_new_snapshot_lacks_fails_the_run() {
    let server = Server::shared();
    let ((pattern, [_first, second]), proxy) = (two(&server).await, stalling(&server, 2));
    let flags = ["--sort", "at", "--page-size", "10", "--timeout", "2s"];
    // Without a point in time, the stalled call costs the scroll.
    let no_pit =
        Proxy::start(proxy.url(), |request| match request.path.ends_with("point_in_time") {
            true => Fault::status(403),
            false => Fault::Pass,
        });
    let sandbox = Sandbox::new();
    let running =
        sandbox.command([&format!("{}/{pattern}", no_pit.url()), "-"]).args(flags).spawn();
    proxy.wait_for(|request| request.path.ends_with("/scroll")).await;
    running.signal(Signal::SIGSTOP);
    set_hidden(&second, true).await;
    running.signal(Signal::SIGCONT);
    running.wait().await.exits(1).says("was closed, hidden or deleted while");
}

#[tokio::test]
async fn a_login_that_may_only_read_still_takes_what_is_new() {
    let server = Server::shared();
    let job = async |refused: &'static [&str], flags: &str| {
        let (sandbox, index) = (Sandbox::new(), filled(&server, 10).await);
        let proxy = Proxy::start(server.url(), move |request| {
            let is_refused = refused.iter().any(|word| request.path.contains(word));
            if is_refused { Fault::status(403) } else { Fault::Pass }
        });
        let command = || export(&sandbox, &proxy.url_of(&index), flags);
        command().run().await.exits(0);
        put(&index, [(10, 2)]).await;
        // No refresh shows this one yet, so it must not be passed over.
        server.ok("PUT", &format!("{}/_doc/11", index.name()), Some(json!({ "n": 11 }))).await;
        let ran = command().run().await.exits(0).says("Piped 1 of 1");
        assert_eq!(ran.stderr.contains("made again"), refused.contains(&"_settings"));
        index.refresh().await;
        command().run().await.exits(0);
        assert_eq!(exported(&sandbox), sorted(0..12));
    };
    tokio::join!(
        job(&["_refresh"], "--sort at"),
        job(&["_stats", "_refresh", "_settings", "_resolve"], "")
    );
}

#[tokio::test]
async fn without_sequence_numbers_what_is_missing_is_counted() {
    let server = Server::shared();
    let (sandbox, index) = (Sandbox::new(), filled(&server, 10).await);
    let proxy = Proxy::start(server.url(), |request| match request.text().contains("seq_no") {
        true => Fault::status(400),
        false => Fault::Pass,
    });
    let command = || export(&sandbox, &proxy.url_of(&index), "--sort at");
    command().run().await.exits(0);
    put(&index, [(10, 10)]).await;
    server.ok("DELETE", &format!("{}/_doc/0?refresh=true", index.name()), None).await;
    command().run().await.exits(0).says("Piped 1 of 1").says("sees no update");
    put(&index, [(11, 10), (12, 4), (13, 13)]).await;
    command().run().await.exits(1).says("has 2 new documents").says("--start-over");
    command().args(["--allow-missing"]).run().await.exits(0).says("Piped 1 of 1");
    command().run().await.exits(0).says("Nothing new");
}

#[tokio::test]
async fn a_job_saved_without_a_history_goes_on_if_nothing_is_missing() {
    let job = async |flags: &str| {
        let ([whole, lacking], index) =
            ([(); 2].map(|()| Sandbox::new()), filled(&Server::shared(), 20).await);
        for sandbox in [&whole, &lacking] {
            export(sandbox, &index.url(), flags).run().await.exits(0);
            forget_history(sandbox);
        }
        export(&whole, &index.url(), flags).run().await.exits(0).says("Nothing new");
        put(&index, (20..30).map(|n| (n, 0))).await;
        export(&lacking, &index.url(), flags)
            .run()
            .await
            .exits(1)
            .says("before the saved position");
        let before = exported(&whole).len();
        export(&whole, &index.url(), flags).run().await.exits(0);
        assert!(
            exported(&whole).len() > before && exported(&whole).windows(2).all(|n| n[0] < n[1])
        );
    };
    tokio::join!(job(""), job("--sort at"), job("--sort at --shard 1/2"));
}

#[tokio::test]
async fn a_reply_that_lacks_a_cluster_a_count_or_a_sequence_number_is_no_success() {
    let index = filled(&Server::shared(), 10).await;
    type Spoil = fn(&mut Value);
    let cases: [(Spoil, &str); 3] = [
        (
            |page| page["_clusters"] = json!({ "total": 2, "successful": 1, "skipped": 1 }),
            "left out",
        ),
        (|page| page["aggregations"] = json!({}), "the count of each index"),
        (
            |page| {
                let hits = page["hits"]["hits"].as_array_mut().unwrap().iter_mut();
                hits.for_each(|hit| hit["_seq_no"] = Value::Null);
            },
            "without the version, sequence number",
        ),
    ];
    for (spoil, words) in cases {
        let proxy = Proxy::start(index.server().url(), move |request| {
            let is_search =
                request.path.ends_with("_search") && !request.text().contains("profile");
            if is_search { Fault::rewrite_json(spoil) } else { Fault::Pass }
        });
        let sandbox = Sandbox::new();
        export(&sandbox, &proxy.url_of(&index), "--retry-for 200ms")
            .run()
            .await
            .exits(1)
            .says(words);
    }
}

/// These servers cannot freeze an index, so this checks only what is asked.
#[tokio::test]
async fn frozen_indices_are_asked_for_in_every_search() {
    for server in Server::all() {
        let version = server.version().await;
        if !version.starts_with("elasticsearch") || version.contains(" 9.") {
            continue;
        }
        let index = filled(&server, 5).await;
        let proxy = Proxy::passing(server.url());
        Sandbox::new().run([&proxy.url_of(&index), "-"]).await.exits(0).says("5 of 5");
        let opening =
            proxy.requests().into_iter().find(|r| r.param("keep_alive").is_some() || is_page(r));
        assert_eq!(opening.unwrap().param("ignore_throttled").as_deref(), Some("false"));
    }
}
