//! Files whose names come from the records.

use std::collections::BTreeMap;

use es_pipe::sinks::OutputFormat;
use es_pipe::{NamedFiles, contract};
use serde_json::json;

use crate::support::{BINARY, Sandbox, numbered, with_kills};

/// Every file under `folder`, hidden ones too, by its path there.
fn texts(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, String> {
    let top = sandbox.path(folder);
    let paths = walkdir::WalkDir::new(&top).into_iter().map(|entry| entry.unwrap().into_path());
    let name = |path: &std::path::Path| path.strip_prefix(&top).unwrap().display().to_string();
    paths.filter(|path| path.is_file()).map(|path| (name(&path), sandbox.read(&path))).collect()
}

#[tokio::test]
async fn the_sink_keeps_the_contract() {
    let sandbox = Sandbox::new();
    let make = |name: &str| {
        let name = sandbox.path(name).join("{price}.ndjson");
        NamedFiles::new(name.to_str().unwrap().parse().unwrap(), OutputFormat::ndjson())
    };
    let stored = async |name: &str| {
        sandbox.read(format!("{name}/1.10.ndjson")).lines().map(Into::into).collect()
    };
    contract::check_sink(make, stored).await.unwrap();
}

#[tokio::test]
async fn each_value_gets_a_file_in_any_format_and_a_difference_shows() {
    let sandbox = Sandbox::new();
    let lines = [
        ("a", "2025-03-01T23:30:00-01:00"),
        ("b", "2025-03-01T00:00:00Z"),
        ("a", "2025-03-02T12:00:00Z"),
    ];
    let lines =
        lines.map(|(index, time)| format!("{}\n", json!({ "_index": index, "@timestamp": time })));
    sandbox.write("a.ndjson", lines.concat());
    let days = "days/{_index}/{@timestamp:%Y-%m-%d}.ndjson.gz";
    sandbox.run(["a.ndjson", days, "--verify"]).await.exits(0).says("3 of 3");
    let first = sandbox.run(["days/a/2025-03-02.ndjson.gz", "-"]).await.exits(0).stdout;
    assert_eq!(first, lines[0].clone() + &lines[2]);
    std::fs::remove_file(sandbox.path("days/b/2025-03-01.ndjson.gz")).unwrap();
    sandbox.run(["a.ndjson", days, "--verify-only"]).await.exits(1).says("1 missing");

    sandbox.run(["a.ndjson", "tables/{_index}.csv", "--meta", "none"]).await.exits(0);
    assert_eq!(texts(&sandbox, "tables")["b.csv"], "'@timestamp\n2025-03-01T00:00:00Z\n");
    sandbox.write("{plain}/keep", "");
    for (typed, written) in
        [("{{b}}.ndjson", "{b}.ndjson"), ("{plain}/b.ndjson", "{plain}/b.ndjson")]
    {
        sandbox.run(["a.ndjson", typed]).await.exits(0);
        assert_eq!(sandbox.read(written), lines.concat());
    }
    sandbox.run(["a.ndjson", "{a.ndjson"]).await.exits(2).says("a brace is out of place");
    sandbox.run(["a.ndjson", days, "--shard", "0/2"]).await.exits(2).says("put {shard}");
}

#[tokio::test]
async fn no_value_leaves_the_folder_or_replaces_an_input() {
    let sandbox = Sandbox::new();
    let values = [json!(".."), json!("../up"), json!("/top"), json!(null), json!("x".repeat(300))];
    sandbox.write(
        "a.ndjson",
        String::from_iter(values.map(|to| format!("{}\n", json!({ "to": to })))),
    );
    let ran = sandbox.run(["a.ndjson", "out/{to}/x.ndjson", "--rejects", "bad.ndjson"]).await;
    ran.exits(3).says("the record has no to").says("255 bytes at most");
    let written = Vec::from_iter(texts(&sandbox, "out").into_keys());
    assert_eq!(written, ["%2E.%2Fup/x.ndjson", "%2E./x.ndjson", "%2Ftop/x.ndjson"]);
    assert_eq!(sandbox.files(), ["a.ndjson", "bad.ndjson", "out"]);

    let input = "{\"to\":\"new\"}\n{\"to\":\"a\"}\n";
    sandbox.write("a.ndjson", input);
    sandbox.run(["a.ndjson", "{to}.ndjson", "--batch-size", "1"]).await.says("also an input");
    assert_eq!(sandbox.read("a.ndjson"), input);
    assert_eq!(sandbox.files(), ["a.ndjson", "bad.ndjson", "out"]);
}

#[tokio::test]
async fn few_files_are_open_and_too_many_are_refused() {
    let sandbox = Sandbox::new();
    let limited = async |count| {
        sandbox.write("a.ndjson", numbered(count));
        let script = r#"ulimit -n 64; exec "$0" a.ndjson 'out/{n}.ndjson'"#;
        sandbox.program("sh", ["-c", script, BINARY]).run().await
    };
    limited(200).await.exits(0);
    let before = texts(&sandbox, "out");
    assert_eq!((before.len(), &*before["199.ndjson"]), (200, "{\"n\":199}\n"));
    limited(10_001).await.exits(1).says("a job may write 10000 files");
    assert_eq!(texts(&sandbox, "out"), before);
}

#[tokio::test]
async fn a_killed_job_writes_each_record_once() {
    let sandbox = Sandbox::new();
    let line = |n| format!("{{\"n\":{n},\"to\":{}}}\n", n / 1500 * 3 + n % 3);
    sandbox.write("a.ndjson", String::from_iter((0..6000).map(line)));
    let job = || {
        sandbox.command(["a.ndjson", "out/{to}.ndjson", "--rate", "1500", "--batch-size", "100"])
    };
    with_kills(job, sandbox.path("jobs.json").to_str().unwrap(), 3, 1).await.exits(0);
    let mut expected = BTreeMap::<_, String>::new();
    for n in 0..6000 {
        *expected.entry(format!("{}.ndjson", n / 1500 * 3 + n % 3)).or_default() += &line(n);
    }
    assert!(texts(&sandbox, "out") == expected);
}
