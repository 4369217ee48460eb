//! Loads sample logs into a real server with the real binary, and queries them.

use std::process::Command;

use anyhow::{Result, ensure};
use es_pipe_testkit::{Server, TestIndex, logs_ndjson};
use serde_json::json;

use crate::servers::{Kind, Servers};
use crate::workspace::{self, binary, cargo};

const DOCUMENTS: usize = 100_000;

pub(crate) fn run() -> Result<()> {
    let servers = Servers::start_during(cargo(["build", "--bin", "es-pipe"]), &[Kind::Search])?;
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("logs.ndjson"), logs_ndjson(DOCUMENTS, 1))?;
    let server =
        servers.variables().next().map_or_else(Server::shared, |(_, url)| Server::at(&url));
    let index = server.index("demo");

    println!("\n$ es-pipe logs.ndjson {}", index.url());
    let mut load = Command::new(binary("debug", "es-pipe")?);
    load.current_dir(folder.path()).args(["logs.ndjson", &index.url()]);
    workspace::run(load)?;

    tokio::runtime::Runtime::new()?.block_on(query(&index))
}

async fn query(index: &TestIndex) -> Result<()> {
    let stored = index.count().await;
    ensure!(stored == DOCUMENTS as u64, "the index holds {stored} of {DOCUMENTS} documents");

    let query = json!({
        "size": 0,
        "query": {"term": {"http.response.status_code": 500}},
        "aggs": {"services": {"terms": {"field": "service.name.keyword"}}},
    });
    let path = format!("{}/_search", index.name());
    println!("\nThe index holds all {stored} documents. Which services answered with status 500?");
    println!("\nPOST /{path}\n{query}\n");
    let answer = index.server().ok("POST", &path, Some(query)).await;
    for bucket in answer["aggregations"]["services"]["buckets"].as_array().into_iter().flatten() {
        println!("  {:<10} {}", bucket["key"].as_str().unwrap_or_default(), bucket["doc_count"]);
    }
    Ok(())
}
