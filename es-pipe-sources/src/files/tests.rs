//! Files as people save them, through the public API.

use std::io::Write;

use es_pipe_core::{ErrorKind, MemoryCheckpoint, MemorySink, Pipeline, contract};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Default)]
struct Read {
    lines: Vec<String>,
    /// Each rejection as `line: reason`, and then the error that ended the run, if one did.
    complaints: Vec<String>,
}

fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    options: impl FnOnce(FileSourceBuilder) -> FileSourceBuilder,
) -> Read {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let source = options(FileSource::builder([folder.path().join(name)])).build().unwrap();
    let (sink, rejects) = (MemorySink::new(), MemorySink::new());
    // The smallest buffers, so that records straddle them.
    let run = Pipeline::new(source, sink.clone()).rejects(rejects.clone()).memory(64 << 10).run();
    let result = tokio::runtime::Runtime::new().unwrap().block_on(run);
    let complaint = |entry: &es_pipe_core::Record| {
        format!("{}: {}", entry.text("line").unwrap(), entry.text("reason").unwrap())
    };
    let mut complaints: Vec<_> = rejects.records().iter().map(complaint).collect();
    complaints.extend(
        result
            .err()
            .filter(|error| error.kind() != ErrorKind::Rejected)
            .map(|error| format!("{error:#}")),
    );
    Read { lines: sink.lines(), complaints }
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Read {
    read_with(name, content, |builder| builder)
}

impl Read {
    #[track_caller]
    fn gives(self, lines: &[&str], complaints: &[&str]) {
        assert_eq!(self.lines, lines, "{:?}", self.complaints);
        let is_each_made =
            self.complaints.iter().zip(complaints).all(|(made, wanted)| made.contains(wanted));
        assert!(is_each_made && self.complaints.len() == complaints.len(), "{:?}", self.complaints);
    }

    fn values(self) -> Vec<Value> {
        assert_eq!(self.complaints, [""; 0]);
        self.lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn json_in_any_layout_gives_the_same_documents() {
    for (name, content) in [
        ("a.ndjson", "\u{feff}{\"a\":\"é\"}\r\n\r\n  \n{\"b\":1.10}".into()),
        ("a [1] 100%.JSONL", utf16("{\"a\":\"é\"}\r\n{\"b\":1.10}\r\n")),
        ("a.NDJSON.GZ", [gzip("{\"a\":\"é\"}\n{\"b\""), gzip(":1.10}\n")].concat()),
        ("a.json.zst", zstd::encode_all("[{\"a\":\"é\"},\n{\"b\":1.10}]".as_bytes(), 1).unwrap()),
        ("a.json", "{\"a\":\"é\"}{\"b\":1.10}".into()),
        ("a.json", "{\"a\":\"é\"}\n{\n\"b\":1.10\n}".into()),
        ("a.ndjson", "{\r\n\"a\":\"é\"\r\n}\r\n{\"b\":1.10}".into()),
        ("a.ndjson", "[\n{\"a\":\"é\"},\n{\"b\":1.10}\n]\n".into()),
    ] {
        read(name, content).gives(&[r#"{"a":"é"}"#, r#"{"b":1.10}"#], &[]);
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    for name in ["a.ndjson", "a.json"] {
        let text =
            b"{\"a\":\n{\"n\":1}\n[1]\n\n{\"a\":\"open\n{\"a\":\"\xe9\"}\n{\"n\":2}\n{\"a\":1";
        let complaints = [
            "1: not valid JSON",
            "3: not a JSON object",
            "5: not valid JSON",
            "--encoding",
            "8: not valid",
        ];
        read(name, text).gives(&[r#"{"n":1}"#, r#"{"n":2}"#], &complaints);
    }
}

#[test]
fn a_cut_off_file_is_named_with_its_cause() {
    read("a.json", "[{\"n\":1},\n{\"n\"").gives(&[r#"{"n":1}"#], &["a.json: it is cut off"]);
    read("a.json", "[{\"n\":1}").gives(&[r#"{"n":1}"#], &["a.json: it is cut off"]);
    let packed = gzip("{\"n\":1}\n");
    let cut = read("a.ndjson.gz", &packed[..packed.len() - 4]);
    assert!(cut.complaints[0].contains("a.ndjson.gz: its gzip data is cut off"), "{cut:?}");
    read("a.csv", "a,b\n1,\"open\n2,3\n").gives(&[], &["line 2 is cut off"]);
}

#[test]
fn split_takes_an_array_or_a_map() {
    let text = r#"{"skip":["]"],"a/b":[0,{"k1":{"n":1},"k2":{"id":2},"k3":3}],"tail":{}}"#;
    let split = |text, pointer: &str| read_with("a.json", text, |builder| builder.split(pointer));
    split(text, "/a~1b/1/")
        .gives(&[r#"{"n":1,"id":"k1"}"#], &["has an id field", "not a JSON object"]);
    split(text, "/a~1b/01").gives(&[], &["no array or map at"]);
    split(r#"{"a":[{}],"b":"#, "/a").gives(&["{}"], &["cut off"]);
}

#[test]
fn exports_are_recognised_only_when_they_fit_exactly() {
    let bulk = "{\"index\":{\"_index\":\"i\",\"_id\":\"a\",\"routing\":\"r\"}}\n{\"n\":1}\n{\"delete\":{\"_id\":\"b\"}}\n";
    read("a.json", bulk)
        .gives(&[r#"{"_id":"a","_routing":"r","n":1}"#], &["3: a bulk delete is carried out only"]);
    let plain = read_with("a.json", bulk, |builder| builder.format(Format::Ndjson));
    plain.gives(&bulk.lines().collect::<Vec<_>>(), &[]);
    let hit = r#"{"_index":"i","_id":"a","_score":1,"_source":{"n":1.10}}"#;
    read("a.json", hit).gives(&[r#"{"_id":"a","n":1.10}"#], &[]);
    for lookalike in
        [r#"{"index":{"page":1}}"#, r#"{"index":{}}"#, r#"{"_id":"a","_source":{},"mine":1}"#]
    {
        read("a.json", lookalike).gives(&[lookalike], &[]);
    }
}

#[test]
fn tables_as_people_save_them_give_the_clean_documents() {
    for (name, content) in [
        ("a.csv", "sku,note\n00123,\"a,\nb\"\n7,\n".into()),
        ("a.CSV", "\u{feff}sku;note\r\n;\r\n00123;\"a,\nb\"\r\n\r\n7;".into()),
        ("a.csv", "sep=|\nsku|note\n00123|\"a,\nb\"\n7\n".into()),
        ("a.csv", "Stock report,\n,\nsku,note\n00123,\"a,\nb\"\n7,\n".into()),
        ("a.csv", "Stock, as of today\n\nsku;note;\n00123;\"a,\nb\";\n7;;\n".into()),
        ("a.csv", "sku; \"note\"\n00123;\"a,\nb\"\n7; \"\"\n".into()),
        ("a.csv", "sku, note\r00123,\"a,\nb\"\r7,\r".into()),
        ("a.tsv", utf16("Stock\r\nsku\tnote\r\n00123\t\"a,\nb\"\r\n7\t\r\n")),
    ] {
        read(name, content)
            .gives(&[r#"{"sku":"00123","note":"a,\nb"}"#, r#"{"sku":"7","note":""}"#], &[]);
    }
}

#[test]
fn a_table_that_is_ambiguous_says_why() {
    read("a.csv", "a,b,a\n1,2,3\n").gives(&[], &["\"a\" is used twice"]);
    read("a.csv", "a,b\n1,2\n\n1,2,3\n")
        .gives(&[r#"{"a":"1","b":"2"}"#], &["4: the row has more cells"]);
    read("a.csv", "a,b;c\n1,2;3\n").gives(&[], &["--delimiter"]);
    read("a.csv", "name\nSmith, Jo\nDoe, Al\n").gives(&[], &["more cells", "more cells"]);
    read("a.csv", b"a\n\xe9\n").gives(&[], &["--encoding"]);
    read_with("a.csv", b"a\n\xe9\n", |builder| builder.encoding("latin1"))
        .gives(&[r#"{"a":"é"}"#], &[]);
    read_with("a.csv", "x,y\na,b\n1,2\n", |builder| builder.header_row(2))
        .gives(&[r#"{"a":"1","b":"2"}"#], &[]);
}

#[test]
fn cells_take_types_and_shapes_when_asked() {
    let text = "a.n;when;a.x;b.c\n007;25.03.2024;1,5;\nmany;;;\n";
    let options = |builder: FileSourceBuilder| {
        let typed = builder.column_type("A.N", CellType::Int).column_type("a.x", CellType::Float);
        typed.column_type("when", CellType::Date).expand_dots(true).empty_cells(EmptyCells::Omit)
    };
    let complaint = "3: \"many\" in column \"a.n\" is not a whole number";
    read_with("a.csv", text, options)
        .gives(&[r#"{"a":{"n":7,"x":1.5},"when":"2024-03-25"}"#], &[complaint]);
}

#[test]
fn documents_have_their_fields_under_content() {
    let content = |name, text| read(name, text).values().remove(0)["content"].take();
    let markdown = "\u{feff}---\r\ntags: [a]\r\nx: .nan\r\nn: 1\r\nn: 2\r\n---\r\n# Hi\n";
    assert_eq!(
        content("a.md", markdown),
        json!({"tags": ["a"], "x": ".nan", "n": 2, "body": "# Hi\n"})
    );
    assert_eq!(content("a.md", "---\nopen"), json!({"body": "---\nopen"}));
    assert_eq!(content("a.yml", "a:\n  1: !tag b"), json!({"a": {"1": "b"}}));
    assert_eq!(content("a.log", "one\r\ntwo"), json!({"body": "one\ntwo"}));
    let kept = |name, text| read_with(name, text, |it| it.keep_whitespace(true)).values().remove(0);
    assert_eq!(kept("a.log", "one\r\ntwo")["content"]["body"], "one\r\ntwo");
    assert_eq!(kept("a.csv", "a, b\n1, 2"), json!({"a": "1", " b": " 2"}));
    assert_eq!(
        content("a.RTF", r"{\rtf1\ansi Hello\par}")["body"].as_str().unwrap().trim(),
        "Hello"
    );
    read("a.md", "---\nbody: x\n---\n").gives(&[], &["--content"]);
    read("a.pdf", "not a PDF").gives(&[], &["cannot read"]);
    read("a.toon", "rows[2]{n}:\n  1\n  2\n---\nn: 3")
        .gives(&[r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#], &[]);
}

#[tokio::test]
async fn files_keep_the_source_contract() {
    let folder = tempfile::tempdir().unwrap();
    let logs = es_pipe_testkit::logs(150, 1);
    let rows: String = (0..900).map(|n| format!("{n},\"two\nlines\"\n")).collect();
    let files = [
        ("a.ndjson", format!("{}\nbad\n", logs.join("\n")).into_bytes(), 151),
        ("b.json.gz", gzip(&format!("[{}]", logs.join(","))), 150),
        ("c.csv", format!("n,text\n{rows}").into_bytes(), 900),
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
    assert_eq!(
        contract::check_source(|| FileSource::new(folder.path()).unwrap()).await.unwrap(),
        1202
    );
}

#[tokio::test]
async fn a_job_follows_a_growing_file_and_notices_a_changed_one() {
    let (folder, sink, saves) =
        (tempfile::tempdir().unwrap(), MemorySink::new(), MemoryCheckpoint::new());
    let path = folder.path().join("a.ndjson");
    let run = async |text: &str| {
        std::fs::write(&path, text).unwrap();
        let pipeline = Pipeline::new(FileSource::new(&path).unwrap(), sink.clone());
        pipeline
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

proptest! {
    #![proptest_config(es_pipe_testkit::seeded(40))]

    #[test]
    fn any_objects_come_back_from_any_layout_and_no_cut_array_passes(
        texts in prop::collection::vec(r#"[a"\\{}\[\],:é\n ]{0,400}"#, 1..30), cut: prop::sample::Index,
    ) {
        let objects: Vec<_> = texts.iter().map(|text| json!({"k": [text, {text: {}}]})).collect();
        let joined = |with: &str, pretty| {
            objects.iter().map(|o| if pretty { format!("{o:#}") } else { o.to_string() }).collect::<Vec<_>>().join(with)
        };
        let array = format!("[{}]", joined(" ,\n", true));
        for text in [joined("\n", false), joined("", false), joined("\r\n", true), array.clone()] {
            prop_assert_eq!(&read("a.json", text).values(), &objects);
        }
        let nested = json!({"x": objects, "y": [objects]}).to_string();
        prop_assert_eq!(&read_with("a.json", nested, |builder| builder.split("/y/0")).values(), &objects);
        prop_assert!(!read("a.json", &array.as_bytes()[..=cut.index(array.len() - 1)]).complaints.is_empty());

        let bulk: String = objects.iter().map(|object| format!("{{\"create\":{{}}}}\n{object}\n")).collect();
        prop_assert_eq!(&read("a.ndjson", bulk).values(), &objects);
    }

    #[test]
    fn any_cells_come_back_under_any_delimiter(
        rows in prop::collection::vec(("x[a\",;\t|é\r\n ]{0,300}", "[a\",;\t|\n]{0,9}"), 1..40),
        delimiter in prop::sample::select(&b",;\t|"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["a", "b"]).unwrap();
        rows.iter().for_each(|(a, b)| writer.write_record([a, b]).unwrap());
        let expected: Vec<_> = rows.iter().map(|(a, b)| json!({"a": a, "b": b})).collect();
        prop_assert_eq!(read("a.csv", writer.into_inner().unwrap()).values(), expected);
    }
}
