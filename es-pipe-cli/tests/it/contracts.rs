//! Our adapters keep the contracts that we ask of other people's.

use es_pipe::checkpoint::open_checkpoint;
use es_pipe_client::{Client, ConnectionOptions, Http, Target};
use es_pipe_core::contract;
use es_pipe_sinks::{BulkSink, FieldLabels, FileSink, LokiSink};
use es_pipe_sources::{IndexSource, SortKey};
use es_pipe_testkit::{Server, TestLoki, mysql_url, postgres_url};
use serde_json::json;

use crate::support::Sandbox;

pub(crate) fn client(server: &Server) -> Client {
    Client::new(
        &Target::cluster(server.url()).unwrap(),
        &ConnectionOptions::default().with_proxy_variables(false),
    )
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn all_four_checkpoint_stores_do() {
    let sandbox = Sandbox::new();
    let folder = sandbox.dir().display().to_string();
    for place in [
        format!("{folder}/jobs.json"),
        format!("sqlite://{folder}/jobs.db"),
        postgres_url(),
        mysql_url(),
    ] {
        contract::check_checkpoint(|| open_checkpoint(&place).unwrap()).await.unwrap();
    }
}

#[tokio::test]
async fn es2loki_s_name_for_postgres_reaches_the_same_lock() {
    let urls = [postgres_url(), postgres_url().replacen("postgres:", "asyncpg:", 1)];
    let [ours, theirs] = urls.map(|url| open_checkpoint(&url).unwrap());
    let job = es_pipe_core::JobKey::new(es_pipe_testkit::unique_name("asyncpg"), 0);
    let _held = ours.claim(&job).await.unwrap();
    assert_eq!(theirs.claim(&job).await.err().unwrap().kind(), es_pipe_core::ErrorKind::JobTaken);
}

#[tokio::test]
async fn the_file_sink_does() {
    let sandbox = Sandbox::new();
    for extension in ["ndjson", "ndjson.gz"] {
        let make = |name: &str| FileSink::new(sandbox.path(format!("{name}.{extension}")));
        let stored = async |name: &str| {
            sandbox
                .run([&format!("{name}.{extension}"), "-"])
                .await
                .exits(0)
                .stdout
                .lines()
                .map(Into::into)
                .collect()
        };
        contract::check_sink(make, stored).await.unwrap();
    }
}

#[tokio::test]
async fn the_bulk_sink_does() {
    let server = Server::shared();
    let mut indices = Vec::new();
    let stored = async |name: &str| {
        indices.push(server.adopt(name));
        indices[indices.len() - 1].sources().await
    };
    contract::check_sink(|name| BulkSink::new(client(&server), name).unwrap(), stored)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_loki_sink_does() {
    let loki = TestLoki::start();
    let http =
        Http::new(loki.url(), &ConnectionOptions::default().with_proxy_variables(false)).unwrap();
    let make = |name: &str| {
        LokiSink::builder(http.clone())
            .tenant(loki.tenant())
            .extractor(FieldLabels::new().static_label("job", name))
            .build()
    };
    let stored = async |name: &str| {
        loki.lines_of(&format!("{{job=\"{name}\"}}"))
            .await
            .into_iter()
            .map(|line| line.text)
            .collect()
    };
    contract::check_sink(make, stored).await.unwrap();
}

#[tokio::test]
async fn the_index_source_does_on_every_server() {
    for server in Server::all() {
        let index = server.index("contract");
        index
            .create(json!({ "settings": { "number_of_shards": 2, "number_of_replicas": 0 } }))
            .await;
        index.load((0..90).map(|n| if n < 80 { json!({ "n": n / 7 }) } else { json!({}) })).await;
        for sort in [vec![], vec![SortKey::ascending("n")]] {
            let make = || {
                IndexSource::builder(client(&server), index.name())
                    .sort(sort.clone())
                    .page_size(30)
                    .build()
                    .unwrap()
            };
            let read = contract::check_source(make).await;
            assert_eq!(
                read.map_err(|error| error.to_string()),
                Ok(90),
                "{sort:?} on {}",
                server.version().await
            );
        }
    }
}
