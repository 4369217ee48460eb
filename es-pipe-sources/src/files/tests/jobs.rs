//! Several files, resuming, and files that change.

use std::os::unix::ffi::OsStrExt;

use es_pipe_core::{Source, SourceContext};

use super::*;

#[tokio::test]
async fn files_keep_the_source_contract() {
    let folder = tempfile::tempdir().unwrap();
    let logs = es_pipe_testkit::logs(150, 1);
    let rows: String = (0..900).map(|n| format!("{n},\"two\nlines\"\n")).collect();
    let files = [
        ("a.ndjson", format!("{}\nbad\n", logs.join("\n")).into_bytes(), 151),
        ("b.json.gz", gzip(format!("[{}]", logs.join(","))), 150),
        ("c.csv", format!("n,text\n{rows}").into_bytes(), 900),
        ("e.log", "a line\n  and more\n".repeat(400).into_bytes(), 800),
        ("f.zip", zipped(&[("a.txt", b"Hi"), ("b.jsonl", logs.join("\n").as_bytes())]), 151),
        ("d.md", "# Hi".into(), 1),
    ];
    for (name, content, records) in files {
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        assert_eq!(
            contract::check_source(|| FileSource::new(&path).unwrap()).await.unwrap(),
            records
        );
    }
    let joined = FileSource::builder([folder.path().join("e.log")]).record_start("^a");
    assert_eq!(contract::check_source(|| joined.clone().build().unwrap()).await.unwrap(), 400);
    assert_eq!(
        contract::check_source(|| FileSource::new(folder.path()).unwrap()).await.unwrap(),
        2153
    );
}

#[tokio::test]
async fn a_job_follows_a_growing_file_and_notices_a_changed_one() {
    let folder = tempfile::tempdir().unwrap();
    let sink = MemorySink::new();
    let saves = MemoryCheckpoint::new();
    let rejects = MemorySink::new();
    let path = folder.path().join("a.ndjson");
    let run = async |text: &str| {
        std::fs::write(&path, text).unwrap();
        let pipeline = Pipeline::new(FileSource::new(&path).unwrap(), sink.clone());
        pipeline
            .rejects(rejects.clone())
            .checkpoint(saves.clone())
            .run()
            .await
            .map(|report| report.written())
            .map_err(|error| error.kind())
    };
    assert_eq!(run("{\"n\":1}").await, Ok(1));
    assert_eq!(run("{\"n\":1}\n{\"n\"").await, Err(ErrorKind::Rejected));
    assert_eq!(run("{\"n\":1}\n{\"n\"").await, Ok(0));
    assert_eq!(run("{\"n\":1}\n{\"n\":2}\n").await, Ok(1));
    assert_eq!(run("{\"n\":7}\n{\"n\":2}\n{}\n").await, Err(ErrorKind::JobChanged));
    assert_eq!(run("{\"n\":1}\n").await, Err(ErrorKind::JobChanged));
    assert_eq!(sink.lines(), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[tokio::test]
async fn a_file_that_is_truncated_while_it_is_read_fails_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.ndjson");
    std::fs::write(&path, "{\"n\":1}\n".repeat(50_000)).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    let pipeline = Pipeline::new(FileSource::new(folder.path()).unwrap(), MemorySink::new());
    let truncate = move |_: &es_pipe_core::Record| file.set_len(0).is_ok();
    let error = pipeline.filter(truncate).memory(64 << 10).run().await.unwrap_err();
    assert!(
        format!("{error:#}").ends_with("a.ndjson: it was truncated or rewritten during the run"),
        "{error:#}"
    );
}

/// Each record's text and id, and the last position of each partition.
pub(super) async fn read_from(
    builder: FileSourceBuilder,
    positions: Vec<(String, Value)>,
) -> (Vec<(String, Option<String>)>, std::collections::BTreeMap<String, Value>) {
    let mut source = builder.build().unwrap();
    let mut read = <(Vec<_>, std::collections::BTreeMap<_, _>)>::default();
    source
        .open(&SourceContext::default().with_checkpointed(true).with_positions(positions))
        .await
        .unwrap();
    while let Some(batch) = source.read().await.unwrap() {
        read.0.extend(
            batch.records().map(|it| (format!("{:?}", it.root()), it.id().map(Into::into))),
        );
        read.1
            .extend(batch.position().map(|position| (batch.partition().into(), position.clone())));
    }
    read
}

#[tokio::test]
async fn names_that_are_not_utf8_have_ids_and_positions_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    for name in [b"\xe9.json", b"\xe8.json"] {
        std::fs::write(folder.path().join(std::ffi::OsStr::from_bytes(name)), "{}").unwrap();
    }
    let (records, positions) = read_from(FileSource::builder([folder.path()]), vec![]).await;
    assert!(records[0].1 != records[1].1 && positions.len() == 2, "{records:?} {positions:?}");
}

#[tokio::test]
async fn named_files_keep_their_order_but_in_a_job_of_version_1() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "b", "c", "d"] {
        std::fs::write(folder.path().join(format!("{name}.log")), name).unwrap();
    }
    let builder =
        || FileSource::builder(["d.log", "*.log", "a.log"].map(|name| folder.path().join(name)));
    let last_letters = |records: Vec<(String, _)>| -> String {
        records
            .iter()
            .filter_map(|(text, _)| text.trim_end_matches(['"', '}']).chars().last())
            .collect()
    };
    assert_eq!(last_letters(read_from(builder(), vec![]).await.0), "dbca");
    assert_eq!(last_letters(read_from(builder().sort_by_path(true), vec![]).await.0), "abcd");

    // Such a job also goes on taking a log for one text.
    let saved = json!({ "frames": 0, "hash": "0000000000000000" });
    let (records, positions) = read_from(builder(), vec![("/gone.ndjson".into(), saved)]).await;
    assert!(
        records[0].0.contains(r#""body":"a""#)
            && positions.values().all(|it| it.get("version").is_none())
    );
    assert_eq!(last_letters(records), "abcd");
}

/// Version 2 of the format. A job that holds this must resume in every release.
#[tokio::test]
async fn a_stored_position_of_version_2_resumes() {
    let file = tempfile::Builder::new().suffix(".log").tempfile().unwrap();
    std::fs::write(&file, "one\ntwo\n").unwrap();
    let saved = json!({ "version": 2, "frames": 1, "hash": "911faba7321fe1a0" });
    let saved = vec![(file.path().display().to_string(), saved)];
    assert_eq!(
        read_from(FileSource::builder([file.path()]), saved).await.0,
        [(r#"{"message":"two"}"#.into(), None)]
    );
}
