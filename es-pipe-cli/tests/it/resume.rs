//! Jobs that are killed at seeded random moments, and continued.

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex, mysql_url, postgres_url};
use serde_json::json;

use crate::support::{
    Sandbox, Signal, documents, gzip, job_counts, numbered, sorted, sorted_lines, with_kills,
};

fn state_file(sandbox: &Sandbox) -> String {
    sandbox.path("state.json").display().to_string()
}

/// Documents with 40 ties for each value of `at`, and a few without it.
async fn with_ties(server: &Server, count: u64) -> TestIndex {
    let index = server.index("resume");
    index.create(json!({ "settings": { "number_of_shards": 2, "number_of_replicas": 0 } })).await;
    index
        .load_with_ids((0..count).map(|n| {
            (
                n.to_string(),
                if n % 97 == 0 { json!({ "n": n }) } else { json!({ "n": n, "at": n / 40 }) },
            )
        }))
        .await;
    index
}

async fn numbers_in(sandbox: &Sandbox, file: &str) -> Vec<u64> {
    sorted(
        sandbox
            .run([file, "-"])
            .await
            .exits(0)
            .documents()
            .iter()
            .map(|document| document["n"].as_u64().unwrap()),
    )
}

#[tokio::test]
async fn a_file_reaches_an_index_exactly_once_with_every_store() {
    let job = async |seed, store: fn(&Sandbox) -> String| {
        let (sandbox, index) = (Sandbox::new(), Server::shared().index("kills"));
        // Every document is there twice, so no hash of its content could stand in for an id.
        let text = numbered(1000).repeat(2);
        sandbox.write("a.ndjson.gz", gzip(&text));
        with_kills(
            || sandbox.command(["a.ndjson.gz", &index.url(), "--rate", "500"]),
            &store(&sandbox),
            3,
            seed,
        )
        .await
        .exits(0);
        assert_eq!(index.sources().await, sorted_lines(&text));
    };
    let sqlite = |sandbox: &Sandbox| format!("sqlite://{}", sandbox.path("jobs.db").display());
    tokio::join!(
        job(1, state_file),
        job(2, sqlite),
        job(3, |_| postgres_url()),
        job(4, |_| mysql_url())
    );
}

#[tokio::test]
async fn the_rejects_and_the_counts_of_a_glob_are_exact_across_kills() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("kills"));
    let row = |n: u32| if n % 50 == 7 { format!("{n},x,too many\n") } else { format!("{n},x\n") };
    for file in 0..4 {
        sandbox.write(
            format!("in/{file}.csv"),
            format!("n,x\n{}", (file * 500..file * 500 + 500).map(row).collect::<String>()),
        );
    }
    let flags = [
        "--rate",
        "500",
        "--action",
        "create",
        "--generate-id",
        "false",
        "--rejects",
        "bad.ndjson",
    ];
    with_kills(
        || sandbox.command(["in/*.csv", &index.url()]).args(flags),
        &state_file(&sandbox),
        4,
        5,
    )
    .await;
    let counts = job_counts(&state_file(&sandbox)).await;
    assert_eq!(
        (counts.read(), counts.written(), counts.rejected(), counts.in_doubt()),
        (2000, 1960, 40, 0)
    );
    let rejected: Vec<_> = documents(&sandbox.read("bad.ndjson"))
        .iter()
        .map(|entry| format!("{}\n", entry["text"].as_str().unwrap()))
        .collect();
    assert_eq!((index.count().await, rejected), (1960, (7..2000).step_by(50).map(row).collect()));
}

#[tokio::test]
async fn an_export_is_exact_across_kills_with_and_without_a_sort() {
    let job = async |server: Server, flags: &'static [&str], seed| {
        let (sandbox, index) = (Sandbox::new(), with_ties(&server, 2000).await);
        let command =
            || sandbox.command([&index.url(), "out.ndjson.gz", "--rate", "500"]).args(flags);
        with_kills(command, &state_file(&sandbox), 3, seed).await.exits(0);
        assert_eq!(numbers_in(&sandbox, "out.ndjson.gz").await, sorted(0..2000), "{flags:?}");
        assert_eq!(sandbox.files(), ["out.ndjson.gz", "state.json"]);
    };
    let jobs = Server::all().into_iter().zip(10..).map(|(server, seed)| async move {
        tokio::join!(job(server.clone(), &["--sort", "at"], seed), job(server, &[], seed + 10))
    });
    futures::future::join_all(jobs).await;
}

#[tokio::test]
async fn a_copy_is_exact_across_kills() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (from, to) = (with_ties(&server, 2000).await, server.index("copy"));
    with_kills(
        || sandbox.command([&from.url(), &to.url(), "--rate", "500"]),
        &state_file(&sandbox),
        3,
        6,
    )
    .await
    .exits(0);
    assert_eq!(to.documents().await, from.documents().await);
}

#[tokio::test]
async fn an_expired_snapshot_costs_at_most_the_unfinished_index() {
    let server = Server::shared();
    let indices = [with_ties(&server, 300).await, with_ties(&server, 300).await];
    // Unsorted, an index takes 7 pages, and each of its two shards may have asked for two by the time
    // the snapshot is lost. Reading the first index again would take 23.
    for (flags, most_pages) in [(&["--sort", "at"][..], 20), (&[], 18)] {
        let (sandbox, mut pages) = (Sandbox::new(), 0);
        let is_page = |request: &Request| request.json()["size"].as_u64() > Some(0);
        let proxy = Proxy::start(server.url(), move |request| {
            pages += usize::from(is_page(request));
            match is_page(request) && pages == 9 {
                true => {
                    es_pipe_testkit::Reply::error(404, "search_context_missing_exception", "gone")
                        .into()
                }
                false => Fault::Pass,
            }
        });
        let input = format!("{},{}", proxy.url_of(&indices[0]), indices[1].name());
        let ran = sandbox
            .command([&input, "out.ndjson", "--page-size", "50", "--checkpoint", "state.json"])
            .args(flags)
            .run()
            .await;
        let ran = ran.exits(0).says("Piped 600 of 600");
        assert_eq!(ran.stderr.contains("without a sort"), flags.is_empty());
        assert_eq!(numbers_in(&sandbox, "out.ndjson").await, sorted((0..300).chain(0..300)));
        let pages = proxy.requests().into_iter().filter(is_page).count();
        assert!(pages <= most_pages, "{pages} pages with {flags:?}:\n{}", ran.stderr);
    }
}

#[tokio::test]
async fn a_finished_job_takes_only_what_is_new_and_refuses_to_change() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("again"));
    let load = || {
        sandbox.command(["a.ndjson", &index.url(), "--checkpoint", "state.json", "--job", "load"])
    };
    let export = || {
        sandbox.command([
            &index.url(),
            "out.ndjson.gz",
            "--sort",
            "n",
            "--checkpoint",
            "state.json",
            "--job",
            "export",
        ])
    };
    for (total, summary) in [(5, "Piped 5 of 5"), (5, "Nothing new"), (8, "Piped 3 of 3")] {
        sandbox.write("a.ndjson", numbered(total));
        load().run().await.exits(0).says(summary);
        index.refresh().await;
        export().run().await.exits(0).says(summary);
        assert_eq!(numbers_in(&sandbox, "out.ndjson.gz").await, sorted(0..total as u64));
    }
    export().args(["--query", "n:1"]).run().await.exits(1).says("--start-over");
    load().args(["--set", "a=1"]).run().await.exits(1).says("--start-over");
    sandbox.write("a.ndjson", numbered(9).replace('3', "4"));
    load().run().await.exits(1).says("--start-over");
    load().args(["--start-over"]).run().await.exits(0).says("stored again");
    assert_eq!(index.count().await, 17);
}

#[tokio::test]
async fn a_second_live_process_is_refused_and_a_stopped_job_continues() {
    for store in ["state.json".into(), postgres_url(), mysql_url()] {
        let (sandbox, index) = (Sandbox::new(), Server::shared().index("held"));
        let proxy = Proxy::passing(index.server().url());
        sandbox.write("a.ndjson", numbered(3000));
        let command = || {
            sandbox.command([
                "a.ndjson",
                &proxy.url_of(&index),
                "--checkpoint",
                &store,
                "--job",
                index.name(),
            ])
        };
        let first = command().args(["--rate", "20"]).spawn();
        proxy.wait_for(Request::is_bulk).await;
        command().run().await.exits(1).says("another process is running");
        first.signal(Signal::SIGTERM);
        first.wait().await.exits(143).says("the same command continues");
        command().run().await.exits(0).says("Piped 3,000 of 3,000");
        assert_eq!(index.count().await, 3000);
    }
}

#[tokio::test]
async fn a_state_of_version_1_resumes_and_a_newer_one_is_refused() {
    let sandbox = Sandbox::new();
    let sample = include_str!("../fixtures/checkpoint-v1.json");
    let source = es_pipe_sources::FileSource::new(sandbox.write("a.ndjson", numbered(5))).unwrap();
    sandbox.write("state.json", sample);
    sandbox.run(["status", "state.json"]).await.exits(0);

    // The sample's paths are those of the machine that it came from, and so are its fingerprints.
    let mut moved: serde_json::Value = serde_json::from_str(
        &sample.replace("/data/a.ndjson", &source.paths().next().unwrap().to_string_lossy()),
    )
    .unwrap();
    sandbox.run(["a.ndjson", "-", "--checkpoint", "fresh.json"]).await.exits(0);
    let fresh: serde_json::Value = serde_json::from_str(&sandbox.read("fresh.json")).unwrap();
    moved["jobs"][0]["state"]["fingerprint"]["input"] =
        fresh["jobs"][0]["state"]["fingerprint"]["input"].clone();
    sandbox.write("state.json", moved.to_string());
    assert_eq!(
        sandbox.run(["a.ndjson", "-", "--checkpoint", "state.json"]).await.exits(0).stdout,
        "{\"n\":3}\n{\"n\":4}\n"
    );

    moved["jobs"][0]["state"]["version"] = 2.into();
    sandbox.write("state.json", moved.to_string());
    sandbox
        .run(["a.ndjson", "-", "--checkpoint", "state.json"])
        .await
        .exits(1)
        .says("newer es-pipe");
}
