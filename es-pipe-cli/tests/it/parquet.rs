//! Parquet, in and out.

use es_pipe::{FileSource, ParquetSink, contract};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::{Value, json};

use crate::support::{Sandbox, documents, gzip, numbered, repository, with_kills};

/// What the writing says, and what is read. A job that has finished adds the last line.
async fn there_and_back(sandbox: &Sandbox, lines: &str) -> (String, String) {
    let mut told = String::new();
    for lines in [&lines[..lines.trim_end().rfind('\n').map_or(0, |end| end + 1)], lines] {
        sandbox.write("in.ndjson", lines);
        let flags = ["in.ndjson", "a.parquet", "--checkpoint", "jobs.json"];
        told = sandbox.run(flags).await.exits(0).stderr;
    }
    (told, sandbox.run(["a.parquet", "-"]).await.exits(0).stdout)
}

#[tokio::test]
async fn values_are_exact_and_a_late_field_and_a_conflict_lose_nothing() {
    let first = r#"{"_id":"a","n":9007199254740993,"d":-1234567890.123456789012,"at":"2025-03-01T09:00:00.000000001Z","o":{"l":[[1],[],null]},"c":1"#;
    let last = r#"{"c":"one","late":true}"#;
    let (told, read) = there_and_back(&Sandbox::new(), &format!("{first}}}\n{last}")).await;
    let nulls = r#"{"_id":null,"n":null,"d":null,"at":null,"o":null,"c":"one","late":true}"#;
    assert_eq!(read, format!("{first},\"late\":null}}\n{nulls}\n"));
    assert!(told.contains("c holds both numbers and text"), "{told}");
}

/// The fixture was written by another program, pyarrow.
#[tokio::test]
async fn another_writers_types_are_read_exactly_from_any_place() {
    let fixtures = repository().join("es-pipe-cli/tests/fixtures");
    let (sandbox, bytes) = (Sandbox::new(), std::fs::read(fixtures.join("types.parquet")).unwrap());
    let expected = std::fs::read_to_string(fixtures.join("types.ndjson")).unwrap();
    sandbox.write("a.parquet", &bytes);
    sandbox.write("a.parquet.gz", gzip(&bytes));
    for name in ["a.parquet", "a.parquet.gz"] {
        assert_eq!(sandbox.run([name, "-"]).await.exits(0).stdout, expected);
    }
    sandbox.write("cut.parquet", &bytes[..bytes.len() - 9]);
    sandbox.run(["cut.parquet", "-"]).await.exits(1).says("cut off");
    let piped = sandbox.command(["-", "-", "--format", "parquet"]).stdin(bytes).run().await;
    assert_eq!(piped.exits(0).stdout, expected);
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(members) => {
            let kept = members.iter().filter(|(_, value)| !value.is_null());
            kept.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        other => other.clone(),
    }
}

#[tokio::test]
async fn any_nesting_comes_back_as_it_went() {
    // A key says what its value is, so that most columns have no conflict.
    fn object(depth: u32) -> BoxedStrategy<Value> {
        let list = |of: BoxedStrategy<Value>| {
            prop::collection::vec(prop::option::of(of), 0..3).prop_map(|it| json!(it)).boxed()
        };
        let number = any::<i64>().prop_map(Value::from).boxed();
        let inner = if depth == 0 { number.clone() } else { object(depth - 1) };
        let mixed = prop_oneof![number.clone(), list(number.clone()), ".?".prop_map(Value::from)];
        let members =
            [number, list(inner.clone()), list(list(inner.clone())), inner, mixed.boxed()];
        let named = |values: [Option<Value>; 5]| {
            let members = ["n", "l", "ll", "o", "m"].into_iter().zip(values);
            members.filter_map(|(key, value)| Some((key, value?))).collect()
        };
        members.map(prop::option::of).prop_map(named).boxed()
    }
    let mut runner = proptest::test_runner::TestRunner::new(es_pipe_testkit::seeded(1));
    let strategy = object(2);
    let records =
        Vec::from_iter((0..1500).map(|_| strategy.new_tree(&mut runner).unwrap().current()));
    let lines = String::from_iter(records.iter().map(|record| format!("{record}\n")));
    let (_, read) = there_and_back(&Sandbox::new(), &lines).await;
    assert!(documents(&read).iter().map(without_nulls).eq(records));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_and_the_sink_keep_their_contracts() {
    let sandbox = Sandbox::new();
    there_and_back(&sandbox, &numbered(2000)).await;
    let source = || FileSource::new(sandbox.path("a.parquet")).unwrap();
    assert_eq!(contract::check_source(source).await.unwrap(), 2000);

    let sink = |name: &str| ParquetSink::new(sandbox.path(format!("{name}.parquet")));
    let stored = async |name: &str| {
        let ran = sandbox.run([&format!("{name}.parquet"), "-", "--keep", "n"]).await.exits(0);
        ran.stdout.lines().map(Into::into).collect()
    };
    contract::check_sink(sink, stored).await.unwrap();
}

#[tokio::test]
async fn a_job_resumes_after_kills_and_adds_to_its_finished_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", numbered(1500));
    let checkpoint = sandbox.path("jobs.json").display().to_string();
    let command = || sandbox.command(["in.ndjson", "out.parquet", "--rate", "500"]);
    with_kills(command, &checkpoint, 2, 1).await.exits(0);
    with_kills(command, &checkpoint, 0, 1).await.exits(0).says("Nothing new");
    sandbox.write("in.ndjson", numbered(1501));
    with_kills(command, &checkpoint, 0, 1).await.exits(0).says("Piped 1 of 1");
    assert!(sandbox.run(["out.parquet", "-"]).await.exits(0).stdout == numbered(1501));
    assert!(!sandbox.files().iter().any(|name| name.starts_with(".out")));

    sandbox.run(["in.ndjson", "out.parquet", "--keep", "none"]).await.exits(0);
    with_kills(command, &checkpoint, 0, 1).await.exits(1).says("--start-over");
}

#[tokio::test]
async fn records_with_nothing_in_them_are_counted_and_a_repeated_key_is_rejected() {
    let sandbox = Sandbox::new();
    for lines in ["", "{}\n{}\n"] {
        assert_eq!(there_and_back(&sandbox, lines).await.1.lines().count(), lines.lines().count());
    }
    let ran = sandbox.command(["-", "a.parquet"]).stdin(r#"{"a":1,"a":2}"#).run().await;
    ran.exits(3).says("the key \"a\" twice").says("is left as it was");
}

#[tokio::test]
async fn more_columns_than_fit_in_memory_side_by_side_come_back_as_they_went() {
    let record = |row: usize| {
        let value = |column: usize| match (row + column / 5) % 4 {
            0 => Value::Null,
            _ => [
                json!(row * column),
                json!(row as f64 + 0.5),
                json!(row.is_multiple_of(3)),
                json!("ab".repeat(row * 20)),
                json!([vec![row; row % 3], [], [column]]),
            ][column % 5]
                .clone(),
        };
        Value::from_iter((0..1100).map(|column| (format!("c{column}"), value(column))))
    };
    let records = Vec::from_iter((0..30).map(record));
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", String::from_iter(records.iter().map(|it| format!("{it}\n"))));
    sandbox.run(["in.ndjson", "a.parquet"]).await.exits(0);
    assert!(sandbox.run(["a.parquet", "-"]).await.exits(0).documents() == records);
}

#[tokio::test]
async fn a_part_has_the_columns_of_its_folders_however_it_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", r#"{"n":1}"#);
    sandbox.write("sales/_SUCCESS", "");
    let part = "sales/year=2025/shop=a/part-0.parquet";
    std::fs::create_dir_all(sandbox.path(part).parent().unwrap()).unwrap();
    sandbox.run(["in.ndjson", part]).await.exits(0);
    for input in ["sales", "sales/**/*.parquet", part] {
        let ran = sandbox.run([input, "-"]).await.exits(0);
        assert_eq!(ran.stdout, "{\"n\":1,\"year\":2025,\"shop\":\"a\"}\n");
    }
}

/// The file with a `pandas` entry at the end of its footer, in Thrift's compact encoding.
fn with_pandas_entry(file: &[u8], value: &str) -> Vec<u8> {
    let (body, tail) = file.split_at(file.len() - 8);
    let length = u8::try_from(value.len()).ok().filter(|length| *length < 0x80).unwrap();
    let entry =
        [b"\x09\x0a\x1c\x18\x06pandas\x18", &[length][..], value.as_bytes(), b"\0"].concat();
    let footer_length = u32::from_le_bytes(tail[..4].try_into().unwrap()) + entry.len() as u32;
    [&body[..body.len() - 1], &entry, b"\0", &footer_length.to_le_bytes(), b"PAR1"].concat()
}

#[tokio::test]
async fn a_named_range_index_of_pandas_is_a_column() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", "{\"v\":1}\n{\"v\":2}\n");
    sandbox.run(["in.ndjson", "plain.parquet"]).await.exits(0);
    let plain = std::fs::read(sandbox.path("plain.parquet")).unwrap();
    let bare = [json!({ "v": 1 }), json!({ "v": 2 })];
    for (name, stop, expected) in [
        (json!("id"), 4, [json!({ "v": 1, "id": 10 }), json!({ "v": 2, "id": 7 })]),
        (json!(null), 4, bare.clone()),
        (json!("v"), 4, bare.clone()),
        (json!("id"), 3, bare.clone()),
    ] {
        let index = json!({ "kind": "range", "name": name, "start": 10, "stop": stop, "step": -3 });
        let pandas = json!({ "index_columns": [index] }).to_string();
        sandbox.write("a.parquet", with_pandas_entry(&plain, &pandas));
        assert_eq!(sandbox.run(["a.parquet", "-"]).await.exits(0).documents(), expected);
    }
}
