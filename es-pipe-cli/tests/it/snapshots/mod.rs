//! Snapshots that the real servers make, read with no cluster. A scroll of the index is the judge.

mod damage;
mod formats;
mod jobs;
mod refusals;

use es_pipe::{Job, MemorySink, Pipeline, Record, Result};
use es_pipe_client::store::Access;
use es_pipe_sources::snapshot::{Repository, Snapshot, SnapshotOptions, SnapshotSource};
use es_pipe_testkit::{Document, Server, TestIndex, TestRepository};
use serde_json::json;

/// The general test servers, and Elasticsearch 6.8.
fn every_server() -> Vec<Server> {
    Server::all().into_iter().chain([Server::legacy()]).collect()
}

async fn server_of(version: &str) -> Server {
    for server in every_server() {
        if server.version().await.starts_with(version) {
            return server;
        }
    }
    panic!("this test needs {version} among the servers");
}

/// The latest snapshot in a folder.
async fn open(folder: &str) -> Result<Snapshot> {
    let repository = Repository::find(folder, &Access::default()).await?;
    repository.expect("a repository").open(&SnapshotOptions::default()).await
}

/// The documents of the latest snapshot in a folder, in order of id.
async fn read(folder: &str) -> Result<Vec<Document>> {
    let sink = MemorySink::new();
    Pipeline::new(SnapshotSource::new(open(folder).await?), sink.clone()).run().await?;
    let document = |record: &Record| Document {
        id: record.id().unwrap().into(),
        routing: record.routing().map(String::from),
        source: String::from_utf8_lossy(record.json()).into(),
    };
    let mut documents = Vec::from_iter(sink.records().iter().map(document));
    documents.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(documents)
}

/// An index of `{"n":0}` and so on, whose ids are those numbers, in the snapshot `first`.
async fn numbered(server: &Server, count: usize) -> (TestIndex, TestRepository) {
    let index = server.index("snapshot");
    index.create(json!({ "settings": { "number_of_shards": 3, "number_of_replicas": 0 } })).await;
    index.load_with_ids((0..count).map(|n| (n, json!({ "n": n })))).await;
    let repository = server.repository(json!({})).await;
    repository.take("first", index.name()).await;
    (index, repository)
}

#[tokio::test]
async fn a_program_lists_a_repository_and_reads_one_of_its_snapshots() {
    let (index, repository) = numbered(&Server::shared(), 5).await;
    index.load([json!({ "n": 5 })]).await;
    repository.take("second", index.name()).await;

    let status = es_pipe::repository_status(&repository.address(""), None).await.unwrap().unwrap();
    assert_eq!(status.indices[0].documents, 6);
    let sandbox = crate::support::Sandbox::new();
    let output = sandbox.path("first.ndjson").display().to_string();
    let job = Job::new(repository.address(index.name()), output).at(status.snapshots[0].finished);
    job.verify().run().await.unwrap();
    assert_eq!(sandbox.read("first.ndjson").lines().count(), 5);
}
