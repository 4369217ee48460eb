//! Jobs, rejects, reports and exports that the release stored: see `fixtures/released/README.md`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use es_pipe_testkit::{Fault, LokiLine, Proxy, Server, TestIndex, TestLoki};
use serde_json::{Value, json};

use crate::support::{
    Command, Sandbox, Signal, documents, job_counts, sorted, sorted_lines, until,
};

const LOGS: &str = include_str!("../fixtures/released/logs.ndjson");

fn fixture(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/released", path].iter().collect()
}

/// The folder, indices and Loki of a job, as they were when the release was killed.
struct Scene {
    name: &'static str,
    folder: PathBuf,
    sandbox: Sandbox,
    loki: TestLoki,
    output: TestIndex,
    inputs: Vec<TestIndex>,
    _cluster: Proxy,
    /// Fingerprints and ids hold the folder's and the indices' names, so two suites take turns.
    _turn: File,
}

impl Scene {
    async fn of(name: &'static str) -> Self {
        Self::with_loki(name, false).await
    }

    async fn with_loki(name: &'static str, is_older: bool) -> Self {
        let (server, job) = (Server::shared(), format!("es-pipe-released-{name}"));
        let lock = format!("/tmp/{job}.lock");
        let turn = File::open(&lock).or_else(|_| File::create(&lock)).unwrap();
        turn.lock().unwrap();

        let (folder, logs) = (PathBuf::from("/tmp").join(&job), LOGS.lines().collect::<Vec<_>>());
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        let with_a_torn_line = [&logs[20..30], &["{\"torn"], &logs[30..]].concat();
        for (file, lines) in [("logs", &logs[..]), ("a", &logs[..20]), ("b", &with_a_torn_line)] {
            fs::write(folder.join(format!("{file}.ndjson")), lines.join("\n") + "\n").unwrap();
        }
        copy_folder(&fixture(name).join("folder"), &folder);

        let new_index = async |name: String| {
            drop(server.adopt(&name));
            let index = server.adopt(&name);
            index.create(json!({})).await;
            index
        };
        let mut inputs = Vec::new();
        for (suffix, numbers) in [("a", 0..20), ("b", 20..80)] {
            let index = new_index(format!("{job}-{suffix}")).await;
            index.load_with_ids(numbers.map(|n| (n, logs[n]))).await;
            inputs.push(index);
        }
        let output = new_index(job).await;
        let held = |file| fs::read_to_string(fixture(name).join(file)).unwrap_or_default();
        let stored = held("stored.tsv");
        let stored = stored.lines().map(|row| row.split_once('\t').unwrap());
        output.load_with_ids(stored.map(|(id, n)| (id, logs[n.parse::<usize>().unwrap()]))).await;
        let cluster = with_released_uuids(&server, &held("uuids.tsv")).await;
        let loki = TestLoki::in_front_of(&Server::at(cluster.url()), is_older);
        for push in documents(&held("pushed.ndjson")) {
            assert_eq!(loki.push(push).await.0, 204);
        }
        Self {
            name,
            folder,
            sandbox: Sandbox::new(),
            loki,
            output,
            inputs,
            _cluster: cluster,
            _turn: turn,
        }
    }

    fn command(&self, arguments: &str) -> Command {
        let command = self.sandbox.command(arguments.split(' '));
        command.current_dir(&self.folder).env("HTTP_PROXY", self.loki.url())
    }

    /// The job's command, where it has only one.
    fn saved_command(&self) -> Command {
        self.command(fs::read_to_string(fixture(self.name).join("commands")).unwrap().trim())
    }

    /// The `n` of each document in the backup, once its hashes have been checked.
    async fn backed_up(&self) -> Vec<u64> {
        let documents = self.command("nightly/ -").run().await.exits(0).documents();
        sorted(documents.iter().map(|document| document["n"].as_u64().unwrap()))
    }

    async fn finish(self, code: i32) -> Self {
        for arguments in fs::read_to_string(fixture(self.name).join("commands")).unwrap().lines() {
            self.command(arguments).run().await.exits(code);
        }
        self
    }

    async fn assert_index_is_exact(&self) {
        assert_eq!(self.output.sources().await, sorted_lines(LOGS));
    }

    /// Each document is one line, with these fields, within a microsecond of its time.
    async fn assert_loki_is_exact(&self, text: impl Fn(&Value) -> String, has_trace: bool) {
        let expected = documents(LOGS).into_iter().map(|log| {
            let time: jiff::Timestamp = log["@timestamp"].as_str().unwrap().parse().unwrap();
            let trace = log["trace"].as_str().filter(|_| has_trace).map(str::to_owned);
            (time.as_microsecond(), text(&log), trace)
        });
        let shown = self.loki.lines().await.into_iter();
        let shown =
            shown.map(|mut line| (line.time / 1000, line.text, line.metadata.remove("trace")));
        assert_eq!(sorted(shown), sorted(expected));
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn copy_folder(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        let copy = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy).unwrap();
        } else {
            fs::write(copy, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

/// A server chooses its own uuids, so this proxy shows each index with those that the release saw.
async fn with_released_uuids(server: &Server, table: &str) -> Proxy {
    let mut replacements = Vec::new();
    for row in table.lines() {
        let cells: Vec<_> = row.split('\t').collect();
        let stats = server.ok("GET", &format!("{}/_stats?level=shards", cells[0]), None).await;
        let index = &stats["indices"][cells[0]];
        let history = &index["shards"]["0"][0]["commit"]["user_data"]["history_uuid"];
        for (today, released) in [(&index["uuid"], cells[1]), (history, cells[2])] {
            replacements.push((today.as_str().unwrap().to_owned(), released.to_owned()));
        }
    }
    Proxy::start(server.url(), move |_| {
        let replacements = replacements.clone();
        Fault::rewrite(move |reply| {
            let mut text = String::from_utf8(reply.body.to_vec()).unwrap();
            for (today, released) in &replacements {
                text = text.replace(today, released);
            }
            reply.body = text.into();
        })
    })
}

fn message(log: &Value) -> String {
    log["message"].as_str().unwrap().into()
}

#[tokio::test]
async fn files_into_an_index_finish_with_their_rejects_and_counts() {
    let scene = Scene::of("files").await.finish(3).await;
    scene.assert_index_is_exact().await;
    let rejects = fs::read(scene.folder.join("bad.ndjson")).unwrap();
    assert_eq!(rejects, fs::read(fixture("files/folder/bad.ndjson")).unwrap());
    let counts = job_counts(scene.folder.join("state.json").to_str().unwrap()).await;
    assert_eq!((counts.read(), counts.written(), counts.rejected()), (81, 80, 1));
}

#[tokio::test]
async fn a_job_in_a_database_finishes() {
    Scene::of("sqlite").await.finish(0).await.assert_index_is_exact().await;
}

#[tokio::test]
async fn the_shards_of_a_file_finish() {
    Scene::of("file-shards").await.finish(0).await.assert_index_is_exact().await;
}

#[tokio::test]
async fn the_shards_of_a_copy_finish_and_a_new_one_joins_them() {
    let scene = Scene::of("shards").await.finish(0).await;
    let commands = fs::read_to_string(fixture("shards/commands")).unwrap();
    scene.command(&commands.lines().next().unwrap().replace("0/3", "2/3")).run().await.exits(0);
    scene.assert_index_is_exact().await;
}

#[tokio::test]
async fn exports_finish_with_a_sort_and_without_their_snapshot() {
    for (name, file) in [("sorted", "out.ndjson.gz"), ("unsorted", "out.ndjson")] {
        let scene = Scene::of(name).await.finish(0).await;
        let exported = scene.command(&format!("{file} -")).run().await.exits(0).stdout;
        let lines =
            LOGS.lines().enumerate().map(|(n, log)| format!("{{\"_id\":\"{n}\",{}", &log[1..]));
        assert_eq!(sorted_lines(&exported), sorted(lines), "{name}");
    }
}

#[tokio::test]
async fn a_migration_finishes_among_lines_that_differ_only_in_metadata() {
    // An older Loki has merged some of them, and gets those of the replay again.
    let older = Scene::with_loki("migrate", true).await.finish(0).await;
    let after_position = |line: &&LokiLine| line.time >= 1_740_826_000_000_000_000;
    let replayed = older.loki.lines().await.iter().filter(after_position).count();
    drop(older);
    let newer = Scene::of("migrate").await.finish(0).await;
    newer.assert_loki_is_exact(message, true).await;
    assert_eq!(replayed, newer.loki.lines().await.iter().filter(after_position).count());
}

#[tokio::test]
async fn a_job_into_loki_that_is_not_sorted_by_time_finishes() {
    let scene = Scene::of("loki-by-number").await.finish(0).await;
    scene.assert_loki_is_exact(Value::to_string, false).await;
}

#[tokio::test]
async fn files_into_loki_finish_with_streams_ahead_of_the_position() {
    Scene::of("loki-files").await.finish(0).await.assert_loki_is_exact(message, false).await;
}

#[tokio::test]
async fn a_mirror_catches_up_by_its_ledger_and_cuts_over() {
    let scene = Scene::of("mirror").await;
    let server = Server::shared();
    let source = &scene.inputs[0];
    let marked = fs::read(fixture("mirror/mappings.json")).unwrap();
    let path = format!("{}/_mapping", scene.output.name());
    server.ok("PUT", &path, Some(serde_json::from_slice(&marked).unwrap())).await;
    server.ok("DELETE", &format!("{}/_doc/3", source.name()), None).await;
    source.load_with_ids([(5, r#"{"n":500}"#), (80, r#"{"n":80}"#)]).await;

    scene.saved_command().args(["--report", "report.json"]).run().await.exits(0);
    let report = fs::read(scene.folder.join("report.json")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(["written", "deleted", "compared"].map(|count| &report["mirror"][count]), [2, 1, 0]);
    assert_eq!(scene.output.documents().await, source.documents().await);
    scene.saved_command().args(["--cut-over"]).run().await.exits(0);
}

#[tokio::test]
async fn a_killed_backup_finishes_and_restores() {
    let scene = Scene::of("backup").await.finish(0).await;
    assert_eq!(scene.backed_up().await, Vec::from_iter(0..80));
    scene.command(&format!("nightly/ {}", scene.output.url())).run().await.exits(0);
    scene.assert_index_is_exact().await;
}

#[tokio::test]
async fn a_finished_backup_opens_and_goes_on() {
    let scene = Scene::of("backup-finished").await;
    assert_eq!(scene.backed_up().await, Vec::from_iter(0..80));
    scene.inputs[0].load_with_ids([(80, r#"{"n":80}"#)]).await;
    assert_eq!(scene.finish(0).await.backed_up().await, Vec::from_iter(0..81));
}

#[tokio::test]
async fn a_followed_log_goes_on_with_each_line_once() {
    let scene = Scene::of("followed").await;
    fs::write(scene.folder.join("app.log"), LOGS).unwrap();
    let mut running = scene.saved_command().spawn();
    until("every line", async || running.has_exited() || scene.output.count().await >= 80).await;
    running.signal(Signal::SIGTERM);
    let ran = running.wait().await;
    assert_eq!(scene.output.sources().await, sorted_lines(LOGS), "{}", ran.stderr);
}

#[tokio::test]
async fn a_query_finishes_with_each_row_once() {
    let scene = Scene::of("sql").await.finish(0).await;
    let rows = scene.output.documents().await;
    let numbers = rows.iter().map(|row| row.json()["n"].as_u64().unwrap());
    assert_eq!(sorted(numbers), Vec::from_iter(0..80));
    let counts = job_counts(scene.folder.join("state.json").to_str().unwrap()).await;
    assert_eq!((counts.read(), counts.written()), (80, 80));
}

#[tokio::test]
async fn each_command_saves_the_fingerprint_that_it_did() {
    let scene = Scene::of("fingerprints").await;
    let state = scene.folder.join("state.json");
    for saved in documents(&fs::read_to_string(fixture("fingerprints/commands.ndjson")).unwrap()) {
        let (name, arguments) = saved["command"].as_str().unwrap().split_once(' ').unwrap();
        let command = scene.command(arguments).named(name).args(["--checkpoint", "state.json"]);
        let ran = command.run().await;
        let text = fs::read(&state).unwrap_or_else(|_| panic!("{arguments}: {ran:?}"));
        let jobs: Value = serde_json::from_slice(&text).unwrap();
        for part in ["input", "transforms", "output"] {
            let today = &jobs["jobs"][0]["state"]["fingerprint"][part];
            assert_eq!(today, &saved["fingerprint"][part], "the {part} of {name} {arguments}");
        }
        fs::remove_file(&state).unwrap();
    }
}

#[tokio::test]
async fn a_mended_rejects_file_and_an_export_load_whole() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("released"));
    let rejects = fs::read_to_string(fixture("outputs/bad.ndjson")).unwrap();
    sandbox.write("bad.ndjson", rejects.replace(r#""n":"two""#, r#""n":2"#).replace("3,}", "3}"));
    sandbox.write("export.ndjson", fs::read(fixture("outputs/export.ndjson")).unwrap());
    sandbox.run(["bad.ndjson", "export.ndjson", &index.url()]).await.exits(0);
    let mut stored = index.documents().await;
    stored.sort_by_key(|document| document.json()["n"].as_u64());
    let sources: Vec<_> = stored.iter().map(|document| &*document.source).collect();
    assert_eq!(sources, [r#"{"n":1,"price":1.50}"#, r#"{"n":2}"#, r#"{"n":3}"#, r#"{"n":4}"#]);
    assert_eq!([&stored[0].id, &stored[1].id, &stored[3].id], ["a", "b", "d"]);
    assert_eq!(stored[0].routing.as_deref(), Some("r"));
}

#[tokio::test]
async fn a_report_keeps_each_member_and_its_meaning() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("released"));
    index.create(json!({ "mappings": { "properties": { "n": { "type": "long" } } } })).await;
    sandbox.write("mixed.ndjson", fs::read(fixture("outputs/mixed.ndjson")).unwrap());
    let flags = ["--rejects", "bad.ndjson", "--report", "report.json"];
    sandbox.command(["mixed.ndjson", &index.url()]).args(flags).run().await.exits(3);
    let (today, released) = (sandbox.report(), fs::read(fixture("outputs/report.json")).unwrap());
    for (member, value) in serde_json::from_slice::<serde_json::Map<_, _>>(&released).unwrap() {
        match &*member {
            "seconds" => assert!(today["seconds"].is_number()),
            "error" => assert!(today["error"].is_string()),
            _ => assert_eq!(today.get(&member), Some(&value), "{member}"),
        }
    }
}
