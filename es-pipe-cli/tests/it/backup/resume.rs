//! A backup and a restore that are killed, and go on.

use es_pipe_testkit::{Fault, Proxy, Server};
use serde_json::json;

use super::{contents, manifest, numbered_index, parts, restored};
use crate::mirror::{delete, put, write};
use crate::support::{Sandbox, numbered, sorted, until, with_kills};

#[tokio::test]
async fn a_killed_backup_and_a_killed_restore_have_each_record_once() {
    let sandbox = Sandbox::new();
    let line = |n| format!("{{\"_index\":\"i{}\",\"n\":{n}}}\n", n % 3);
    sandbox.write("a.ndjson", String::from_iter((0..6000).map(line)));
    let checkpoint = sandbox.path("jobs.json").display().to_string();
    let slowly = ["--rate", "1500", "--batch-size", "100"];
    let backup = || sandbox.command(["a.ndjson", "nightly/", "--part-size", "2KB"]).args(slowly);
    with_kills(backup, &checkpoint, 3, 1).await.exits(0);
    assert_eq!(contents(&sandbox.path("nightly")).len(), parts(&sandbox, "nightly").len() + 1);

    let restore = || sandbox.command(["nightly/", "b.ndjson", "--meta", "index"]).args(slowly);
    with_kills(restore, &checkpoint, 3, 2).await.exits(0);
    let by_index = (0..3).flat_map(|index| (index..6000).step_by(3));
    assert!(sandbox.read("b.ndjson") == String::from_iter(by_index.map(line)));
}

#[tokio::test]
async fn a_backup_whose_snapshot_is_lost_goes_back_and_has_each_document_once() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let index = server.index("backup");
    index.load_with_ids((0..2000).map(|n| (n.to_string(), json!({ "n": n })))).await;
    let mut pages = 0;
    let proxy = Proxy::start(server.url(), move |request| {
        let is_page =
            request.path.ends_with("_search") && request.json()["size"].as_u64() > Some(0);
        pages += usize::from(is_page);
        match pages {
            15 if is_page => Fault::Reply(es_pipe_testkit::Reply::error(
                404,
                "search_context_missing_exception",
                "No search context found",
            )),
            _ if is_page => Fault::Pass.after(std::time::Duration::from_millis(60)),
            _ => Fault::Pass,
        }
    });
    let flags = "--query * --page-size 100 --batch-size 100 --part-size 2KB --checkpoint jobs.json";
    let backup = sandbox.command([&proxy.url_of(&index), "nightly/"]).args(flags.split(' '));
    backup.run().await.exits(0).says("reading the unfinished part again");

    let read = sandbox.run(["nightly/", "-"]).await.exits(0).documents();
    assert_eq!(sorted(read.iter().map(|it| it["n"].as_u64().unwrap())), Vec::from_iter(0..2000));
}

#[tokio::test]
async fn a_finished_job_adds_a_whole_point_and_a_restore_keeps_to_its_own() {
    let sandbox = Sandbox::new();
    let backup = ["a.ndjson", "nightly/", "--checkpoint", "jobs.json", "--verify"];
    for count in [10, 25, 20] {
        sandbox.write("a.ndjson", numbered(count));
        sandbox.run(backup).await.exits(0);
        assert_eq!(sandbox.run(["nightly/", "-"]).await.exits(0).stdout, numbered(count));
    }

    let restore = || sandbox.command(["nightly/", "b.ndjson", "--checkpoint", "restore.json"]);
    restore().run().await.exits(0);
    let point = manifest(&sandbox, "nightly")["id"].as_str().unwrap().to_owned();
    sandbox.run(backup).await.exits(0);
    restore().run().await.says(&format!("pass --at {point}")).says("--start-over");
    restore().args(["--at", &point]).run().await.exits(0);
    assert_eq!(sandbox.read("b.ndjson"), numbered(20));
}

#[tokio::test]
async fn a_killed_backup_of_an_index_reads_only_the_rest_and_what_has_changed() {
    let sandbox = Sandbox::new();
    let index = numbered_index(&Server::shared(), 3000).await;
    let temporary = sandbox.path("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let backup = || {
        let flags = "--checkpoint jobs.json --page-size 100 --batch-size 100 --part-size 2KB";
        let command = sandbox.command([&index.url(), "nightly/"]).args(flags.split(' '));
        command.env("TMPDIR", &temporary)
    };
    let saved = async || {
        let store = es_pipe_core::FileCheckpoint::new(sandbox.path("jobs.json"));
        let jobs = es_pipe_core::JobStatus::all(&store).await.unwrap();
        jobs.first().map_or(0, |job| job.counts().written())
    };
    let running = backup().args(["--rate", "300"]).spawn();
    until("a save", async || saved().await >= 300).await;
    running.kill().await.exits(-9);
    assert!(!contents(&temporary).is_empty());
    write(&index, (0..10).map(delete).chain((10..20).map(|id| put(id, json!({ "n": -1 }))))).await;

    backup().args(["--verify"]).run().await.exits(0).says("2990 of 2990");
    assert!(saved().await <= 3020, "{} records were written", saved().await);
    assert!(contents(&temporary).is_empty());
    let expected = crate::mirror::contents(&index).await;
    assert_eq!(restored(sandbox.command(["nightly/", "-"])).await, expected);
}
