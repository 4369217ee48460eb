//! The library inside another program: its spans, its reports, and its own sources and sinks.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use es_pipe::{
    DataAction, ErrorKind, InputAddress, Job, Load, MemorySink, Outcome, OutputAddress, Record,
    Result, Sink, StreamSource, async_trait,
};
use es_pipe_testkit::Server;
use serde_json::json;
use tracing::Instrument;

use crate::contracts::client;
use crate::support::Sandbox;

fn two_records() -> StreamSource {
    StreamSource::from_values([json!({ "n": 1 }), json!({ "n": 2 })])
}

/// A place that was called, and the name of the span that it ran in.
type Call = (&'static str, Option<&'static str>);

#[derive(Clone, Default)]
struct Spans(Arc<Mutex<BTreeSet<Call>>>);

impl Spans {
    fn note(&self, place: &'static str) {
        let span = tracing::Span::current().metadata().map(|span| span.name());
        self.0.lock().unwrap().insert((place, span));
    }
}

#[async_trait]
impl Sink for Spans {
    fn prepare(&self, _: &mut Record) -> Option<Outcome> {
        self.note("prepare");
        None
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.note("write");
        Ok(vec![Outcome::Stored; records.len()])
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_caller_s_span_reaches_transforms_and_the_sink() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let spans = Spans::default();
    let [blocking, awaiting] = [spans.clone(), spans.clone()];
    let look_up = move |record| {
        let spans = awaiting.clone();
        async move {
            spans.note("map_async");
            Ok(record)
        }
    };
    let job = Job::new(two_records(), OutputAddress::sink(spans.clone()))
        .filter(move |_| {
            blocking.note("filter");
            true
        })
        .shape(|pipeline| pipeline.map_async(2, look_up));
    job.run().instrument(tracing::info_span!("tenant")).await.unwrap();
    let expected = ["filter", "map_async", "prepare", "write"].map(|it| (it, Some("tenant")));
    assert_eq!(*spans.0.lock().unwrap(), BTreeSet::from(expected));
}

#[tokio::test]
async fn a_job_takes_a_plain_source_and_sink_but_cannot_verify_them() {
    let sandbox = Sandbox::new();
    let sink = MemorySink::new();
    Job::new(two_records(), sink.clone()).run().await.unwrap();
    assert_eq!(sink.lines(), [r#"{"n":1}"#, r#"{"n":2}"#]);

    let file = sandbox.write("in.ndjson", "{}\n");
    for (job, cause) in [
        (Job::new(InputAddress::source(two_records()), sandbox.path("out.ndjson")), "only once"),
        (Job::new(file, sink.clone()), "cannot be read back"),
    ] {
        let error = job.verify().run().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(cause), "{error}");
    }
    assert_eq!((sink.lines().len(), sandbox.files().len()), (2, 1));
}

#[tokio::test]
async fn reports_serialize_with_the_names_of_the_report_file() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("in.ndjson", "{}\n");
    let job = json!(Job::new(file, sandbox.path("out.ndjson")).verify().run().await.unwrap());
    assert_eq!(job["written"], 1);
    assert_eq!(job["verify"], json!({ "is_same": true, "missing": 0, "different": 0, "extra": 0 }));

    let server = Server::shared();
    let index = server.index("serialized");
    let load = Load::new(client(&server), index.name()).action(DataAction::Add);
    let load = json!(load.data(two_records()).run().await.unwrap());
    assert_eq!([&load["documents"]["written"], &load["steps_left"]], [&json!(2), &json!([])]);
    assert_eq!(load["steps_done"][0], format!("create index {}", index.name()));
}
