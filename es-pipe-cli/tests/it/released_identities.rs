//! The identities of the release's sources, sinks and transforms. A job's fingerprint is their hash,
//! so a change to one orphans every job that was saved with it.

use es_pipe_client::{Client, ConnectionOptions, Http, Target};
use es_pipe_core::transform::{DropFields, IdField, IdHash, KeepFields, Rename, SetField};
use es_pipe_core::{Action, DryRun, MetadataField, Record, Sink, Source, Transform};
use es_pipe_sinks::{
    BulkSink, FieldLabels, FileSink, Labels, LokiLimits, LokiSink, LokiSurvey, OnConflict,
    OutputFormat, PushMode, StdoutSink,
};
use es_pipe_sources::{
    CellType, EmptyCells, FileSource, Format, IndexSource, Policy, Query, SortKey, SortedByTime,
};

use crate::support::Sandbox;

/// Nothing here connects.
fn client() -> Client {
    let cluster = Target::cluster("http://127.0.0.1:1").unwrap();
    Client::new(&cluster, &ConnectionOptions::default()).unwrap()
}

fn of_source(source: impl Source) -> String {
    source.info().identity().into()
}

fn of_sink(sink: impl Sink) -> String {
    sink.info().identity().into()
}

#[test]
fn file_sources_keep_their_identities() {
    let sandbox = Sandbox::new();
    let (a, b) = (sandbox.write("a.csv", ""), sandbox.write("b.csv", ""));
    let moved = |identity: String| identity.replace(sandbox.dir().to_str().unwrap(), "/data");
    let plain = r#"["files",["/data/a.csv"],[[null,"text"],null,null,"body",true],[null,null,[],"keep",false],[false,false],[null,null,false]]"#;
    assert_eq!(moved(of_source(FileSource::new(&a).unwrap())), plain);
    assert_eq!(
        moved(of_source(SortedByTime::new(FileSource::new(&a).unwrap(), "at"))),
        serde_json::json!(["sorted", "at", plain]).to_string()
    );
    let with_all = FileSource::builder([a, b])
        .format(Format::Csv)
        .default_format(Format::Json)
        .encoding("latin1")
        .content_field("text")
        .recognize_exports(false)
        .keep_whitespace(true)
        .decimal_mark(',')
        .delimiter(b';')
        .header_row(2)
        .column_type("n", CellType::Int)
        .empty_cells(EmptyCells::Null)
        .expand_dots(true)
        .hidden(Policy::Include)
        .symlinks(Policy::Include)
        .generate_ids(true)
        .bundle("docs")
        .origin(true);
    assert_eq!(
        moved(of_source(with_all.build().unwrap())),
        r#"["files",["/data/a.csv","/data/b.csv"],[["csv","json"],"windows-1252",null,"text",false],[59,2,["n=int"],"null",true],[true,true],[true,"docs",true]] whitespace decimals,"#
    );
}

#[test]
fn index_sources_keep_their_identities() {
    let logs = || IndexSource::builder(client(), "logs-*");
    assert_eq!(
        of_source(logs().page_size(5).slices(2).build().unwrap()),
        r#"["http://127.0.0.1:1/logs-*",null,[null,null,null],[],[],null]"#
    );
    let with_all = logs()
        .query(Query::dsl(serde_json::json!({ "term": { "n": 1 } })))
        .since("now-1d")
        .until("now")
        .time_field("at")
        .sort([SortKey::ascending("at"), SortKey::descending("n")])
        .search_after([7])
        .limit(9);
    assert_eq!(
        of_source(with_all.build().unwrap()),
        r#"["http://127.0.0.1:1/logs-*",{"term":{"n":1}},["now-1d","now","at"],[{"at":{"order":"asc"}},{"n":{"order":"desc"}}],[7],9]"#
    );
}

#[test]
fn index_and_file_sinks_keep_their_identities() {
    let bulk = |index| BulkSink::new(client(), index).unwrap();
    let with_all = bulk("logs-{app}").with_action(Action::Create).with_pipeline("p");
    let table = OutputFormat::tsv(["a"]).unwrap().with_metadata([MetadataField::Id]);
    assert_eq!(
        [
            of_sink(bulk("logs").with_gzip(false).with_on_conflict(OnConflict::Skip)),
            of_sink(with_all),
            of_sink(DryRun::new(StdoutSink::new())),
            of_sink(FileSink::new("/data/out.gz")),
            of_sink(FileSink::new("/data/out").with_format(table)),
        ],
        [
            r#"bulk http://127.0.0.1:1/logs "index" null"#,
            r#"bulk http://127.0.0.1:1/logs-{app} "create" "p""#,
            r#"dry run of ["stdout",["ndjson"]]"#,
            r#"["file","/data/out.gz",["ndjson"]]"#,
            r#"["file","/data/out",["table","\t",["_id","a"]]]"#,
        ]
    );
}

#[test]
fn loki_sinks_keep_their_identities() {
    let loki = || {
        LokiSink::builder(Http::new("http://127.0.0.1:2", &ConnectionOptions::default()).unwrap())
    };
    let plain =
        r#"["loki+http://127.0.0.1:2",null,"@timestamp",["[null,[],[],[],null]",true,true],null]"#;
    assert_eq!(of_sink(loki().push_mode(PushMode::Json).push_bytes(9).build()), plain);
    assert_eq!(of_sink(LokiSurvey::new(loki().build())), format!("survey of {plain}"));
    assert_eq!(
        of_sink(loki().truncate_lines(true).build()),
        r#"["loki+http://127.0.0.1:2",null,"@timestamp",["[null,[],[],[],null]",true,true],262144]"#
    );
    let fields = FieldLabels::over(|_: &Record| Some(Labels::new()))
        .static_label("a", "b")
        .label("c", "d")
        .metadata("e", "f")
        .line_field("g");
    let with_all = loki()
        .extractor(fields)
        .tenant("t")
        .time_field("at")
        .import_labels(false)
        .pin_shard(false)
        .truncate_lines(true)
        .limits(LokiLimits::default().with_line_bytes(99).with_labels(9));
    assert_eq!(
        of_sink(with_all.build()),
        r#"["loki+http://127.0.0.1:2","t","at",["[\"\",[[\"a\",\"b\"]],[[\"c\",\"d\"]],[[\"e\",\"f\"]],\"g\"]",false,false],99]"#
    );
}

#[test]
fn stock_transforms_keep_their_identities() {
    let transforms: [(&dyn Transform, &str); 7] = [
        (&IdField::new("a"), r#"["id-field","a"]"#),
        (&IdHash::of_document(), r#"["id-hash",[]]"#),
        (&IdHash::of_fields(["a", "b"]), r#"["id-hash",["a","b"]]"#),
        (&Rename::new("a", "b"), r#"["rename","a","b"]"#),
        (&DropFields::new(["a.*"]), r#"["drop",["a.*"]]"#),
        (&KeepFields::new(["a"]), r#"["keep",["a"]]"#),
        (&SetField::new("a", "x"), r#"["set","a","\"x\""]"#),
    ];
    for (transform, identity) in transforms {
        assert_eq!(transform.identity(), identity);
    }
}
