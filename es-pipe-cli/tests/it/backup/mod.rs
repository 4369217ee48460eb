//! Backups in a folder: making, restoring and verifying them.

mod changes;
mod damage;
mod model;
mod points;
mod replacing;
mod restore;
mod resume;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use es_pipe_testkit::{Server, TestIndex, logs_ndjson};
use serde_json::{Value, json};

use crate::support::{Command, Sandbox, numbered, repository, sorted, sorted_lines};

const MANIFEST: &str = "es-pipe-manifest.json";

fn manifest(sandbox: &Sandbox, folder: &str) -> Value {
    serde_json::from_str(&sandbox.read(format!("{folder}/{MANIFEST}"))).unwrap()
}

/// The parts that the manifest lists, in order.
fn parts(sandbox: &Sandbox, folder: &str) -> Vec<PathBuf> {
    let manifest = manifest(sandbox, folder);
    let indices = manifest["indices"].as_object().unwrap().values();
    let parts = indices.flat_map(|index| index["parts"].as_array().unwrap());
    parts.map(|part| sandbox.path(folder).join(part["file"].as_str().unwrap())).collect()
}

/// Every file at any depth, with its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    entries
        .filter(|path| path.is_file())
        .map(|it| (it.clone(), std::fs::read(it).unwrap()))
        .collect()
}

/// Each document's id, routing and source, sorted.
type Documents = Vec<(String, Option<String>, String)>;

/// What `es-pipe BACKUP -` gives.
async fn restored(reading: Command) -> Documents {
    let lines = reading.args(["--meta", "_id,_routing"]).run().await.exits(0).documents();
    sorted(lines.into_iter().map(|mut line| {
        let [id, routing] = ["_id", "_routing"].map(|name| line[name].as_str().map(String::from));
        line.as_object_mut().unwrap().retain(|name, _| !name.starts_with('_'));
        (id.unwrap(), routing, line.to_string())
    }))
}

/// The names of the points that `es-pipe status BACKUP` lists.
async fn point_names(status: Command) -> Vec<String> {
    let listed = status.args(["--json"]).run().await.exits(0).stdout;
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let points = listed["points"].as_array().unwrap().iter();
    points.map(|point| point["name"].as_str().unwrap().into()).collect()
}

/// An index of three shards, with `{"n":ID}` under each id.
async fn numbered_index(server: &Server, documents: usize) -> TestIndex {
    let index = server.index("history");
    fill(&index, documents).await;
    index
}

async fn fill(index: &TestIndex, documents: usize) {
    let settings =
        json!({ "number_of_shards": 3, "number_of_replicas": 0, "refresh_interval": "1h" });
    index.create(json!({ "settings": settings })).await;
    index.load_with_ids((0..documents).map(|n| (n, json!({ "n": n })))).await;
}

fn bytes_in(folder: &Path) -> usize {
    contents(folder).values().map(Vec::len).sum()
}

/// A backup of 1000 numbered records in `nightly`, in ten parts.
async fn in_ten_parts() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", numbered(1000));
    let flags = ["--part-size", "100", "--batch-size", "100"];
    sandbox.command(["a.ndjson", "nightly/"]).args(flags).run().await.exits(0);
    assert_eq!(parts(&sandbox, "nightly").len(), 10);
    sandbox
}

#[tokio::test]
async fn the_parts_are_plain_gzip_with_the_hashes_that_the_manifest_lists() {
    let (sandbox, logs) = (Sandbox::new(), logs_ndjson(3000, 1));
    sandbox.write("a.ndjson", &logs);
    let flags = ["--part-size", "20KiB", "--batch-size", "100", "--verify"];
    sandbox
        .command(["a.ndjson", "all/nightly/"])
        .args(flags)
        .run()
        .await
        .exits(0)
        .says("3000 of 3000");

    let shell = async |script| sandbox.program("sh", ["-c", script]).run().await.exits(0).stdout;
    assert_eq!(shell("zcat all/nightly/*/documents/*.gz").await, logs);
    let manifest = manifest(&sandbox, "all/nightly");
    let parts = manifest["indices"]["documents"]["parts"].as_array().unwrap();
    let sum = |part: &Value| {
        format!("{}  {}\n", part["sha256"].as_str().unwrap(), part["file"].as_str().unwrap())
    };
    assert_eq!(
        shell("cd all/nightly; sha256sum */*/*").await,
        String::from_iter(parts.iter().map(sum))
    );
    let (_, full) = parts.split_last().unwrap();
    let is_about_the_size =
        |part: &Value| (20 << 10..40 << 10).contains(&part["bytes"].as_u64().unwrap());
    assert!(full.len() > 2 && full.iter().all(is_about_the_size), "{parts:?}");
    assert_eq!(manifest["documents"], 3000);
}

#[tokio::test]
async fn a_point_that_is_kept_alone_takes_the_place_of_the_old_and_leaves_other_files_alone() {
    let sandbox = in_ten_parts().await;
    let notes = sandbox.write("nightly/2025/notes.txt", "mine");
    sandbox.write("b.ndjson", numbered(3));
    sandbox
        .run(["b.ndjson", "nightly/", "--max-shrink", "100%", "--keep-last", "1"])
        .await
        .exits(0);

    assert_eq!(sandbox.run(["nightly", "-"]).await.exits(0).stdout, numbered(3));
    let mut expected = parts(&sandbox, "nightly");
    expected.extend([notes, sandbox.path("nightly").join(MANIFEST)]);
    expected.sort();
    assert_eq!(Vec::from_iter(contents(&sandbox.path("nightly")).into_keys()), expected);
    assert_eq!(std::fs::read_dir(sandbox.path("nightly")).unwrap().count(), 3);
}

#[tokio::test]
async fn any_index_name_stays_inside_the_folder_and_comes_back() {
    let sandbox = Sandbox::new();
    let names = ["../up", "/root", ".", "Ä b", "a"].map(String::from);
    let names = names.into_iter().chain((0..100).map(|n| format!("many-{n}")));
    let lines = names.map(|name| format!("{}\n", json!({ "_index": name, "n": 1 })));
    let lines = String::from_iter(lines).repeat(2);
    sandbox.write("a.ndjson", &lines);
    sandbox.run(["a.ndjson", "nightly/", "--verify"]).await.exits(0);

    assert_eq!(sandbox.files(), ["a.ndjson", "nightly"]);
    let read = sandbox.run(["nightly/", "-", "--meta", "index"]).await.exits(0).stdout;
    assert_eq!(sorted_lines(&read), sorted_lines(&lines));
    let picked = sandbox.run(["nightly/many-1*,-many-1,a", "-"]).await.exits(0);
    assert_eq!(picked.documents().len(), 22);
    sandbox.run(["nightly/a,b", "-"]).await.exits(1).says("has no b; it holds");
}

#[tokio::test]
async fn what_cannot_be_a_backup_is_refused_before_anything_is_written() {
    let sandbox = in_ten_parts().await;
    sandbox.write("data/b.ndjson", numbered(1));
    let before = contents(&sandbox.dir());
    for (arguments, says) in [
        ("a.ndjson data/", "holds other files, such as b.ndjson"),
        ("nightly/documents ./nightly/", "it is also the input"),
        ("nightly/ nightly/es-pipe-manifest.json", "part of a backup"),
        ("nightly/ a.ndjson new/", "must be the only input"),
        ("a.ndjson new/ --with-definitions", "no definitions"),
        ("a.ndjson new/ --shard 0/2", "put {shard} in its name"),
        ("a.ndjson new/ --part-size 2GiB", "1 GiB at most"),
        ("a.ndjson new/ --keep-for 7", "with its unit"),
        ("a.ndjson new/ --keep-for 6m", "with its unit"),
        ("a.ndjson b.ndjson --keep-last 1", "leave out --keep-last"),
        ("a.ndjson - --at 2025-03-01", "leave out --at"),
        ("a.ndjson new/ --follow", "leave out --follow"),
        ("a.ndjson new/{_index}/", "cannot hold a field"),
        ("a.ndjson b.ndjson --part-size 1MiB", "leave out --part-size"),
    ] {
        sandbox.run(arguments.split(' ')).await.exits(2).says(says);
    }
    sandbox.run(["a.ndjson", "new/", "--dry-run"]).await.exits(0);
    assert_eq!(contents(&sandbox.dir()), before);
}

#[tokio::test]
async fn a_backup_of_version_1_restores() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let backup = repository().join("es-pipe-cli/tests/fixtures/backup-v1");
    let index = server.index("backup-v1");
    let arguments = [backup.to_str().unwrap(), &index.url(), "--with-definitions", "--verify"];
    sandbox.run(arguments).await.exits(0).says("3 of 3");

    let documents = index.documents().await;
    let routed = documents.iter().find(|document| document.id == "b/2").unwrap();
    assert_eq!((routed.routing.as_deref(), &*routed.source), (Some("eu"), r#"{"price":1.10}"#));
    let found = server.ok("GET", index.name(), None).await[index.name()].take();
    assert_eq!(found["mappings"]["properties"]["price"]["type"], "scaled_float");
    server.ok("DELETE", "_ingest/pipeline/backup-v1-stamp", None).await;
}
