//! An index that lives as long as a test.

use std::fmt::{Display, Write};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Server, unique_name};

const PAGE: usize = 5000;

/// An index, or a data stream, that is deleted on drop.
#[derive(Debug)]
pub struct TestIndex {
    server: Server,
    name: String,
}

/// A stored document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Document {
    /// Its `_id`.
    pub id: String,
    /// Its `_routing`.
    pub routing: Option<String>,
    /// Its `_source`, byte for byte.
    pub source: String,
}

impl Document {
    /// The source, parsed.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.source).expect("a stored source is JSON")
    }
}

impl Server {
    /// A name for a new index, which is deleted on drop. The index is not created yet.
    pub fn index(&self, hint: &str) -> TestIndex {
        self.adopt(&unique_name(hint))
    }

    /// A handle on the index with exactly this name, which is deleted on drop.
    pub fn adopt(&self, name: &str) -> TestIndex {
        TestIndex::new(self.clone(), name.to_owned())
    }
}

impl TestIndex {
    pub(crate) fn new(server: Server, name: String) -> Self {
        Self { server, name }
    }

    /// The index's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The server's URL with the index's name as its path.
    pub fn url(&self) -> String {
        format!("{}/{}", self.server.url(), self.name)
    }

    /// The server that holds the index.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Creates the index. A `body` with no `settings` gets one shard and no replica.
    pub async fn create(&self, mut body: Value) {
        if body["settings"].is_null() {
            body["settings"] = json!({"number_of_shards": 1, "number_of_replicas": 0});
        }
        self.server.ok("PUT", &self.name, Some(body)).await;
    }

    /// Whether the server knows the name.
    pub async fn exists(&self) -> bool {
        self.server.request("HEAD", &self.name, None).await.0 == 200
    }

    /// Stores documents, given as one-line JSON text or as `Value`s, and makes them searchable.
    pub async fn load(&self, documents: impl IntoIterator<Item = impl Display>) {
        // A data stream takes only `create`, for which Elasticsearch 6 wants an id.
        let action = if self.server.has_types { "index" } else { "create" };
        self.bulk(documents.into_iter().map(|document| (json!({action: {}}), document))).await;
    }

    /// Like [`load`](Self::load), for pairs of an `_id` and a document.
    pub async fn load_with_ids(
        &self,
        documents: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        let action = |id: String| json!({"index": {"_id": id}});
        self.bulk(documents.into_iter().map(|(id, document)| (action(id.to_string()), document)))
            .await;
    }

    async fn bulk(&self, mut items: impl Iterator<Item = (Value, impl Display)>) {
        let mapping_type = if self.server.has_types { "/_doc" } else { "" };
        let path = format!("{}{mapping_type}/_bulk?filter_path=errors,items.*.error", self.name);
        loop {
            let mut body = String::new();
            for (action, document) in items.by_ref().take(PAGE) {
                writeln!(body, "{action}\n{document}").expect("writing to a string");
            }
            if body.is_empty() {
                return self.refresh().await;
            }
            let (_, reply) = self.server.request_text("POST", &path, Some(body)).await;
            assert_eq!(reply, r#"{"errors":false}"#, "loading {} failed", self.url());
        }
    }

    /// Makes what was stored searchable.
    pub async fn refresh(&self) {
        let path = format!("{}/_refresh?ignore_unavailable=true", self.name);
        self.server.ok("POST", &path, None).await;
    }

    /// Refreshes, then counts the documents. An index that does not exist has none.
    pub async fn count(&self) -> u64 {
        self.refresh().await;
        let path = format!("{}/_count?ignore_unavailable=true", self.name);
        // An index that is just being created answers 503 until its shards have started.
        for _ in 0..100 {
            match self.server.request("GET", &path, None).await {
                (503, _) => tokio::time::sleep(Duration::from_millis(100)).await,
                (200, reply) => return reply["count"].as_u64().expect("a count"),
                _ => break,
            }
        }
        self.server.ok("GET", &path, None).await["count"].as_u64().expect("a count")
    }

    /// Refreshes, then reads every document, sorted by `_id`.
    pub async fn documents(&self) -> Vec<Document> {
        self.refresh().await;
        let mut documents = Vec::new();
        let first = format!("{}/_search?scroll=5m", self.name);
        let mut page = self.page(&first, json!({"size": PAGE, "sort": ["_doc"]})).await;
        while !page.hits.hits.is_empty() {
            documents.extend(page.hits.hits.into_iter().map(|hit| Document {
                id: hit.id,
                routing: hit.routing,
                source: hit.source.get().to_owned(),
            }));
            let next = json!({"scroll": "5m", "scroll_id": page.scroll_id});
            page = self.page("_search/scroll", next).await;
        }
        let scroll = json!({"scroll_id": page.scroll_id});
        self.server.request("DELETE", "_search/scroll", Some(scroll)).await;
        documents.sort_by(|a, b| a.id.cmp(&b.id));
        documents
    }

    /// Every document's `_source`, byte for byte, sorted.
    pub async fn sources(&self) -> Vec<String> {
        let mut sources: Vec<_> = self.documents().await.into_iter().map(|d| d.source).collect();
        sources.sort();
        sources
    }

    async fn page(&self, path: &str, body: Value) -> Page {
        let (status, reply) = self.server.request_text("POST", path, Some(body.to_string())).await;
        assert_eq!(status, 200, "reading {} failed: {reply}", self.url());
        serde_json::from_str(&reply).expect("a page of hits")
    }
}

impl Drop for TestIndex {
    fn drop(&mut self) {
        let (base, name) = (self.server.url().to_owned(), self.name.clone());
        // A blocking client must not run on the test's runtime.
        let delete = std::thread::spawn(move || {
            let http = crate::server::blocking_client()?;
            if !http.delete(format!("{base}/{name}")).send()?.status().is_success() {
                http.delete(format!("{base}/_data_stream/{name}")).send()?;
            }
            reqwest::Result::Ok(())
        });
        if let Ok(Err(error)) = delete.join() {
            eprintln!("could not delete the index {}: {error}", self.name);
        }
    }
}

#[derive(Deserialize)]
struct Page {
    #[serde(rename = "_scroll_id")]
    scroll_id: Option<String>,
    hits: Hits,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_id")]
    id: String,
    #[serde(rename = "_routing")]
    routing: Option<String>,
    #[serde(rename = "_source")]
    source: Box<RawValue>,
}
