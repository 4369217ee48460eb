//! Deletes as records, and change lines.

use es_pipe::pipeline::DryRun;
use es_pipe::transform::{DropFields, IdField, IdHash, Jq, KeepFields, Rename, SetField, Where};
use es_pipe::{
    AppendSink, BulkSink, ErrorKind, FileSink, FileSource, MemorySink, Outcome, Pipeline, Record,
    Result, Sink, StreamSource, Tee, Transform, async_trait, contract,
};
use es_pipe_testkit::{Server, TestIndex, TestLoki};
use serde_json::json;

use crate::contracts::client;
use crate::support::Sandbox;

const CHANGES: &str = r#"{"op":"index","_index":"shop","_id":"a","_source":{"sku":"a","price":1.10}}
{"op":"index","_index":"shop","_id":"b","_routing":"r","_source":{"sku":"b","price":2}}
{"op":"delete","_index":"shop","_id":"b","_routing":"r"}
{"op":"delete","_index":"shop","_id":"never"}
{"op":"index","_index":"shop","_id":"c","_source":{"sku":"c","price":3}}
{"op":"index","_index":"shop","_id":"c","_source":{"sku":"c","price":30}}
"#;

/// The records of `CHANGES`, from a source that does not say that it gives deletes.
fn undeclared() -> StreamSource {
    let records = CHANGES.lines().map(|line| {
        let mut record = Record::from_change_line(line).unwrap();
        record.set_change(false);
        record
    });
    StreamSource::from_records(futures::stream::iter(records))
}

fn feed() -> StreamSource {
    undeclared().with_deletes(true)
}

/// Each record as its id, after a `-` if it is a delete.
fn ids(sink: &MemorySink) -> String {
    let id = |it: &Record| format!("{}{}", if it.is_delete() { "-" } else { "" }, it.id().unwrap());
    Vec::from_iter(sink.records().iter().map(id)).join(" ")
}

async fn stored_ids(index: &TestIndex) -> Vec<String> {
    crate::support::sorted(index.documents().await.into_iter().map(|document| document.id))
}

/// A sink that knows nothing of deletes.
struct Naive(MemorySink);

#[async_trait]
impl Sink for Naive {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.0.write(records).await
    }
}

#[tokio::test]
async fn a_delete_passes_every_kind_of_transform_unseen() {
    for source in [feed(), undeclared()] {
        let sink = MemorySink::new();
        let report = Pipeline::new(source, sink.clone())
            .filter(|record| record.get("sku").is_some())
            .map(|record| record.with_field("mapped", true))
            .map_async(2, async |record| record.with_field("awaited", true))
            .transform(Where::new(".price > 0").unwrap())
            .transform(Jq::new("{sku, price}").unwrap())
            .transform(IdField::new("sku"))
            .transform(Rename::new("price", "cost"))
            .transform(KeepFields::new(["cost"]))
            .transform(SetField::new("shop", 1))
            .run()
            .await
            .unwrap();
        assert_eq!(ids(&sink), "a b -b -never c c");
        assert_eq!(sink.records()[0].json(), br#"{"cost":1.10,"shop":1}"#);
        assert_eq!(sink.records()[2].json(), b"{}");
        assert_eq!(sink.lines()[2], CHANGES.lines().nth(2).unwrap());
        assert_eq!(report.counts().deleted(), 2);
    }
}

#[tokio::test]
async fn a_change_that_a_filter_drops_becomes_a_delete() {
    let is_cheap = |record: &Record| record.text("price").unwrap() != "30";
    let [changes, plain] = [MemorySink::new(), MemorySink::new()];
    Pipeline::new(feed(), changes.clone()).filter(is_cheap).run().await.unwrap();
    Pipeline::new(undeclared(), plain.clone()).filter(is_cheap).run().await.unwrap();
    assert_eq!([ids(&changes), ids(&plain)], ["a b -b -never c -c", "a b -b -never c"]);
}

#[tokio::test]
async fn a_transform_that_would_hide_documents_from_their_deletes_ends_the_run() {
    let jq = |program| Box::new(Jq::new(program).unwrap()) as Box<dyn Transform>;
    for (transform, cause) in [
        (Box::new(IdField::new("price")) as _, "changes the _id"),
        (Box::new(IdHash::of_document()) as _, "changes the _id"),
        (Box::new(DropFields::new(["_id"])) as _, "changes the _id"),
        (Box::new(Rename::new("sku", "_routing")) as _, "changes the _routing"),
        (jq("._index = .sku"), "changes the _index"),
        (jq("., ."), "splits the document"),
    ] {
        let sink = MemorySink::new();
        let error = Pipeline::new(feed(), sink.clone()).transform(transform).run().await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(ids(&sink), "");
    }
    let prefix = async |record: Record| Ok(record.with_id("other"));
    let error = Pipeline::new(undeclared(), MemorySink::new()).map_async(1, prefix).run().await;
    assert!(error.unwrap_err().to_string().contains("could not find"));
}

#[tokio::test]
async fn a_transform_that_takes_deletes_may_move_documents() {
    struct Prefix;

    impl Transform for Prefix {
        fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
            let id = format!("x{}", record.id().unwrap());
            out.push(record.with_id(id));
            Ok(())
        }

        fn takes_deletes(&self) -> bool {
            true
        }
    }

    let sink = MemorySink::new();
    let pipeline = Pipeline::new(feed(), sink.clone()).transform(Prefix);
    let pipeline = pipeline.transform(SetField::new("_index", "new"));
    pipeline.transform(DropFields::new(["_routing"])).run().await.unwrap();
    assert_eq!(ids(&sink), "xa xb -xb -xnever xc xc");
    assert_eq!(sink.lines()[2], r#"{"op":"delete","_index":"new","_id":"xb"}"#);
}

#[tokio::test]
async fn a_sink_that_takes_no_deletes_never_gets_one() {
    let sandbox = Sandbox::new();
    let got = MemorySink::new();
    let naive = || Naive(got.clone());
    let sinks: [Box<dyn Sink>; 5] = [
        Box::new(naive()),
        Box::new(DryRun::new(naive())),
        Box::new(Tee::new(got.clone(), naive())),
        Box::new(FileSink::new(sandbox.path("out.csv"))),
        Box::new(BulkSink::new(client(&Server::shared()), "never-{sku}").unwrap()),
    ];
    for sink in sinks {
        let error = Pipeline::new(feed(), sink).run().await.unwrap_err();
        assert_eq!((error.kind(), error.report().read()), (ErrorKind::Usage, 0), "{error}");
    }
    assert_eq!((got.records().len(), sandbox.files().len()), (0, 0));

    let error = Pipeline::new(undeclared(), naive()).run().await.unwrap_err();
    assert!(error.to_string().contains(r#"a delete, of the _id "b""#), "{error}");
    assert!(!got.records().iter().any(Record::is_delete));
}

#[tokio::test]
async fn sinks_and_sources_of_change_lines_keep_their_contracts() {
    let sandbox = Sandbox::new();
    let path = |name: &str| sandbox.path(format!("{name}.ndjson"));
    let lines = async |name: &str| Vec::from_iter(sandbox.read(path(name)).lines().map(Into::into));
    contract::check_sink(|name| AppendSink::new(path(name)), lines).await.unwrap();
    let file = sandbox.write("changes.ndjson", CHANGES.repeat(400));
    assert_eq!(contract::check_source(|| FileSource::new(&file).unwrap()).await.unwrap(), 2400);
}

#[tokio::test]
async fn a_feed_is_written_as_change_lines_that_load_in_order() {
    let sandbox = Sandbox::new();
    Pipeline::new(feed(), FileSink::new(sandbox.path("feed.ndjson"))).run().await.unwrap();
    assert_eq!(sandbox.read("feed.ndjson"), CHANGES);
    assert_eq!(sandbox.command(["-", "-"]).stdin(CHANGES).run().await.exits(0).stdout, CHANGES);
    sandbox.run(["feed.ndjson", "again.ndjson.gz", "--verify"]).await.exits(0);

    for server in Server::all() {
        let index = server.index("change-lines");
        let mappings = json!({ "properties": { "price": { "type": "double" } } });
        index.create(json!({ "settings": { "number_of_shards": 3 }, "mappings": mappings })).await;
        sandbox.run(["feed.ndjson", &index.url(), "--verify"]).await.exits(0).says("2 deleted");
        let sources = crate::support::sorted(index.sources().await);
        assert_eq!(sources, [r#"{"sku":"a","price":1.10}"#, r#"{"sku":"c","price":30}"#]);
        sandbox.run(["feed.ndjson", &index.url(), "--where", ".price < 10"]).await.exits(0);
        assert_eq!(stored_ids(&index).await, ["a"]);
    }
}

#[tokio::test]
async fn a_load_from_stdin_and_shards_apply_change_lines() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let index = server.index("load-changes");
    sandbox.write("m.json", r#"{"properties":{"price":{"type":"double"}}}"#);
    let load = ["load", "-url", server.url(), "-index", index.name(), "-delete", "-data", "-"];
    sandbox.command(load).args(["-mappings", "m.json"]).stdin(CHANGES).run().await.exits(0);
    assert_eq!(stored_ids(&index).await, ["a", "c"]);

    sandbox.write("long.ndjson", CHANGES.repeat(2000));
    for shard in ["0/2", "1/2"] {
        let lines = sandbox.run(["long.ndjson", "-", "--shard", shard]).await.exits(0).documents();
        let of_b = lines.iter().filter(|line| line["_id"] == "b").count();
        assert!([0, 4000].contains(&of_b), "{of_b}");
    }
}

#[tokio::test]
async fn outputs_that_cannot_delete_refuse_change_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("feed.ndjson", CHANGES);
    for output in ["out.csv", "out.parquet", "{sku}.ndjson"] {
        sandbox.run(["feed.ndjson", output]).await.exits(1).says("cannot follow");
    }
    let loki = TestLoki::start();
    let address = format!("loki+{}", loki.url());
    let to_loki = sandbox.run(["feed.ndjson", &address, "--label", "sku=sku"]).await;
    to_loki.exits(2).says("changes must keep their order");
    assert_eq!(sandbox.files(), ["feed.ndjson"]);
}

#[tokio::test]
async fn a_delete_from_one_index_does_not_remove_the_document_of_another() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("two-feeds");
    let lines = CHANGES.replace(r#""shop","_id":"never""#, r#""other","_id":"a""#);
    sandbox.command(["-", &index.url()]).stdin(lines).run().await.exits(1).says("--merge");
}

#[tokio::test]
async fn documents_with_a_field_called_op_are_only_documents() {
    let sandbox = Sandbox::new();
    for lines in [
        "{\"op\":\"delete\",\"_id\":\"a\",\"user\":\"x\"}\n",
        "{\"op\":\"delete\"}\n{\"op\":\"index\"}\n",
        "{\"op\":\"delete\",\"_id\":\"a\"}\n{\"op\":\"insert\",\"_id\":\"b\"}\n",
        "{\"_id\":\"a\",\"_index\":\"audit\",\"op\":\"delete\"}\n",
    ] {
        let ran = sandbox.command(["-", "-", "--set", "seen=1"]).stdin(lines).run().await.exits(0);
        assert_eq!(ran.documents().len(), lines.lines().count());
        assert!(ran.documents().iter().all(|line| line["seen"] == 1 && line["op"].is_string()));
    }
    let mixed = sandbox.command(["-", "-"]).stdin(format!("{{\"n\":1}}\n{CHANGES}")).run().await;
    assert_eq!(mixed.exits(3).says("--format changes").stdout, "{\"n\":1}\n");
}

#[tokio::test]
async fn a_rejected_change_is_one_again_when_its_entry_is_loaded() {
    let sandbox = Sandbox::new();
    let flags = ["-", "-", "--jq", "error", "--rejects", "rejects.ndjson"];
    let ran = sandbox.command(flags).stdin(CHANGES).run().await.exits(3);
    assert_eq!(ran.documents().len(), 2);
    let again = sandbox.run(["rejects.ndjson", "-"]).await.exits(0).stdout;
    let documents = CHANGES.lines().filter(|line| line.contains("_source"));
    assert_eq!(Vec::from_iter(again.lines()), Vec::from_iter(documents));
}
