//! A backup's restore points: listing, picking and pruning them, and those of earlier formats.

use es_pipe_testkit::Server;
use serde_json::{Value, json};

use super::{MANIFEST, bytes_in, contents, manifest, numbered_index, point_names, restored};
use crate::mirror::{self, put, write};
use crate::support::{Ran, Sandbox, numbered, repository};

async fn back_up(sandbox: &Sandbox, documents: usize, flags: &str) -> Ran {
    let command = sandbox.command(["-", "nightly/"]).args(flags.split_whitespace());
    command.stdin(numbered(documents)).run().await.exits(0)
}

/// The documents in each point, as they are read back.
async fn sizes(sandbox: &Sandbox) -> Vec<usize> {
    let mut sizes = Vec::new();
    for name in point_names(sandbox.command(["status", "nightly/"])).await {
        sizes.push(sandbox.run(["nightly/", "-", "--at", &name]).await.exits(0).documents().len());
    }
    sizes
}

/// Changes when the points before the latest are said to have finished.
fn backdate(sandbox: &Sandbox, times: &[&str]) {
    let mut changed = manifest(sandbox, "nightly");
    for (place, time) in times.iter().enumerate() {
        changed["earlier"][place]["finished"] = json!(time);
    }
    sandbox.write(format!("nightly/{MANIFEST}"), changed.to_string());
}

#[tokio::test]
async fn a_point_is_picked_by_its_name_or_by_a_time() {
    let sandbox = Sandbox::new();
    for documents in [3, 4, 5] {
        back_up(&sandbox, documents, "").await;
    }
    assert_eq!(sizes(&sandbox).await, [3, 4, 5]);
    backdate(&sandbox, &["2025-03-01T02:00:00.4Z", "2025-03-02T02:00:00.4Z"]);
    let table = sandbox.run(["status", "nightly"]).await.exits(0).stdout;
    let shown = table.lines().nth(2).unwrap().split_whitespace().nth(1).unwrap();
    for (at, documents) in [
        (shown, 4),
        ("2025-03-02", 3),
        ("2025-03-02T03:00+02:00", 3),
        ("2025-03-02 03:00", 4),
        ("2999-01-01", 5),
    ] {
        let read = sandbox.run(["nightly/documents", "-", "--at", at]).await.exits(0);
        assert_eq!(read.stdout, numbered(documents), "{at}");
    }
    for (at, says) in
        [("2025-03-01", "or before; its first is"), ("yesterday", "nor is that a time")]
    {
        sandbox.run(["nightly/", "-", "--at", at]).await.exits(1).says(says);
    }

    let index = Server::shared().index("loaded");
    let load = ["load", "-url", index.server().url(), "-index", index.name(), "-delete"];
    let data = ["-data", "nightly/", "-at", "2025-03-02"];
    sandbox.command(load).args(data).run().await.exits(0);
    assert_eq!(index.count().await, 3);

    let folder = sandbox.path("nightly").display().to_string();
    let points = es_pipe::restore_points(&folder).await.unwrap().unwrap();
    let job = es_pipe::Job::new(&folder, sandbox.path("a.ndjson")).at(&points[1]);
    assert_eq!((job.run().await.unwrap().written(), points[1].documents()), (4, Some(4)));
}

#[tokio::test]
async fn a_point_stays_while_either_rule_keeps_it() {
    let sandbox = Sandbox::new();
    for documents in 10..15 {
        back_up(&sandbox, documents, "").await;
    }
    backdate(&sandbox, &["2025-03-01T00:00:00Z", "2025-03-02T00:00:00Z", "2025-03-03T00:00:00Z"]);
    back_up(&sandbox, 15, "--keep-last 1 --dry-run").await;
    back_up(&sandbox, 15, "--keep-for 7d --keep-last 4").await;
    assert_eq!(sizes(&sandbox).await, [12, 13, 14, 15]);
    back_up(&sandbox, 16, "--keep-for 7d --keep-last 2").await;
    assert_eq!(sizes(&sandbox).await, [13, 14, 15, 16]);
    back_up(&sandbox, 17, "--keep-last 1").await;
    assert_eq!(sizes(&sandbox).await, [17]);
    assert_eq!(contents(&sandbox.path("nightly")).len(), 2);
}

#[tokio::test]
async fn the_last_point_before_a_sharp_shrink_goes_only_when_that_shrink_is_allowed() {
    let sandbox = Sandbox::new();
    back_up(&sandbox, 1000, "").await;
    back_up(&sandbox, 10, "--max-shrink 100%").await;
    back_up(&sandbox, 11, "--keep-last 1").await.says("the last before the backup shrank");
    back_up(&sandbox, 12, "--keep-last 1 --max-shrink 60%").await;
    assert_eq!(sizes(&sandbox).await, [1000, 12]);
    back_up(&sandbox, 13, "--keep-last 1 --max-shrink 100%").await;
    assert_eq!(sizes(&sandbox).await, [13]);
}

#[tokio::test]
async fn neither_a_restore_nor_a_pruned_folder_grows_with_the_nights() {
    const DOCUMENTS: usize = 900;
    let sandbox = Sandbox::new();
    let index = numbered_index(&Server::shared(), DOCUMENTS).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = move || String::from_iter((0..200).map(|_| random.alphanumeric()));
    write(&index, (0..DOCUMENTS).map(|id| put(id, json!({ "text": text() })))).await;
    let back_up = || sandbox.command([&index.url(), "nightly/", "--keep-last", "1"]);
    back_up().run().await.exits(0);
    let first = bytes_in(&sandbox.path("nightly"));

    // Small changes pile up parts, and large ones outdated lines.
    let mut next_id = 0;
    for changed in [2; 34].into_iter().chain([250; 6]) {
        let ids = (next_id..next_id + changed).map(|id| id % DOCUMENTS);
        write(&index, ids.map(|id| put(id, json!({ "text": text() })))).await;
        next_id += changed;
        back_up().run().await.exits(0);
        let parts = manifest(&sandbox, "nightly")["indices"][index.name()]["parts"].take();
        let parts = parts.as_array().unwrap();
        let lines: u64 = parts.iter().map(|part| part["documents"].as_u64().unwrap()).sum();
        assert!(parts.len() <= 32 && lines <= 1350, "{} parts of {lines} lines", parts.len());
        assert!(bytes_in(&sandbox.path("nightly")) < first * 8 / 5);
    }
    assert_eq!(restored(sandbox.command(["nightly/", "-"])).await, mirror::contents(&index).await);
}

#[tokio::test]
async fn a_glob_over_two_backups_leaves_the_second_alone() {
    let sandbox = Sandbox::new();
    for (folder, documents) in [("a/", 5), ("b/", 4)] {
        sandbox.command(["-", folder]).stdin(numbered(documents)).run().await.exits(0);
    }
    let before = contents(&sandbox.dir());
    sandbox.run(["a/", "b/"]).await.exits(2).says("one more input").says("--overwrite");
    assert_eq!(contents(&sandbox.dir()), before);
    for arguments in ["a/ c/", "./a c/", "a/ b/ --overwrite", "a/ b/"] {
        sandbox.run(arguments.split(' ')).await.exits(0);
    }
}

#[tokio::test]
async fn a_backup_of_each_version_opens_and_can_be_continued() {
    let line = |id: &str, n: u64| json!({ "_id": id, "n": n });
    let second =
        [line("1", 1), line("3", 3), line("4", 4), line("5", 5), line("6", 6), line("2", 20)];
    for (version, points) in [("v1", 1), ("v2", 2)] {
        let sandbox = Sandbox::new();
        let fixture = repository().join(format!("es-pipe-cli/tests/fixtures/backup-{version}"));
        for (path, bytes) in contents(&fixture) {
            sandbox
                .write(sandbox.path("nightly").join(path.strip_prefix(&fixture).unwrap()), bytes);
        }
        let read_all = async || {
            let mut all = Vec::<Vec<Value>>::new();
            for name in point_names(sandbox.command(["status", "nightly/"])).await {
                all.push(sandbox.run(["nightly/", "-", "--at", &name]).await.exits(0).documents());
            }
            all
        };
        let before = read_all().await;
        assert_eq!(before.len(), points);
        match version {
            "v1" => assert_eq!(before[0].len(), 3),
            _ => assert_eq!((before[0].len(), &before[1][..]), (7, &second[..])),
        }

        let index = numbered_index(&Server::shared(), 8).await;
        sandbox.run([&index.url(), "nightly/", "--max-shrink", "50%"]).await.exits(0);
        let after = read_all().await;
        assert_eq!((&after[..points], after[points].len()), (&before[..], 8));
    }
}
