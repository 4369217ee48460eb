//! Builds every search request, so that no setting of an index changes what a job reads.

use es_pipe_core::Result;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::{Client, Flavor, Request, Version};

/// Makes search requests with the parameters that one cluster needs.
#[derive(Debug, Clone)]
pub struct SearchBuilder {
    client: Client,
    /// An index's default search pipeline filters and rewrites hits, with no sign in the reply.
    has_search_pipelines: bool,
    /// A search skips frozen indices unless it asks for them, also with no sign in the reply.
    has_frozen_indices: bool,
}

impl SearchBuilder {
    /// A search of `indices`, or the start of a scroll. `preference` picks shards and their copies.
    pub fn search(&self, indices: &str, preference: Option<&str>) -> Request {
        let request = self.client.post([indices, "_search"]);
        self.unfiltered(self.choose_shards(request, preference))
    }

    /// Whether the server takes the preference `_primary`. OpenSearch has had it since just before
    /// search pipelines.
    pub fn can_prefer_primaries(&self) -> bool {
        self.has_search_pipelines
    }

    /// A search of the point in time that its body names.
    pub fn search_in_pit(&self) -> Request {
        self.unfiltered(self.client.post(["_search"]))
    }

    /// Adds the choice of shards to a search, or to a request that opens a point in time.
    pub fn choose_shards(&self, mut request: Request, preference: Option<&str>) -> Request {
        if self.has_frozen_indices {
            request = request.query("ignore_throttled", false);
        }
        if let Some(preference) = preference {
            request = request.query("preference", preference);
        }
        request
    }

    /// Keeps an index's default search pipeline off any request that searches, as a delete by
    /// query does.
    pub fn past_search_pipeline(&self, request: Request) -> Request {
        if self.has_search_pipelines { without_pipeline(request) } else { request }
    }

    /// The two lines of one search in an `_msearch`, which takes no such parameters in its URL.
    pub fn msearch_lines(&self, mut header: Value, mut body: Value) -> String {
        if self.has_frozen_indices {
            header["ignore_throttled"] = false.into();
        }
        if self.has_search_pipelines {
            // One that is spelled out, here with no processor, takes the place of the default.
            body["search_pipeline"] = json!({});
        }
        format!("{header}\n{body}\n")
    }

    fn unfiltered(&self, request: Request) -> Request {
        self.past_search_pipeline(request).query("allow_partial_search_results", false)
    }
}

impl Cluster {
    /// The builder for this cluster. A server that hides its version is tried out on `indices`.
    pub async fn searches(&self, indices: &str) -> Result<SearchBuilder> {
        let about = self.about().await?;
        let has_search_pipelines = match about.flavor() {
            Flavor::Elasticsearch | Flavor::Serverless => false,
            Flavor::OpenSearch if about.version() >= Some(Version::new(2, 9)) => true,
            _ => self.accepts_search_pipeline(indices).await?,
        };
        let has_frozen_indices = matches!(about.flavor(), Flavor::Elasticsearch | Flavor::Unknown)
            && about.version().is_none_or(|version| version.major() < 9);
        Ok(SearchBuilder { client: self.client.clone(), has_search_pipelines, has_frozen_indices })
    }

    async fn accepts_search_pipeline(&self, indices: &str) -> Result<bool> {
        let try_out = || async {
            let request = without_pipeline(self.post([indices, "_search"]));
            let reply = self.send(request.json(&search_for_nothing())).await?;
            let names_it = String::from_utf8_lossy(reply.body()).contains("search_pipeline");
            Ok(!(reply.status() == 400 && names_it))
        };
        self.client.has_search_pipelines.get_or_try_init(try_out).await.copied()
    }

    /// The value for a search's `_source` that gets whole documents. Elasticsearch 9.2 and later
    /// leave vectors out unless they are asked for.
    pub async fn whole_source(&self, indices: &str) -> Result<Value> {
        let about = self.about().await?;
        let is_older = about.version().is_some_and(|version| version < Version::new(9, 2));
        if about.flavor() == Flavor::OpenSearch || is_older {
            return Ok(true.into());
        }
        let mut trial = search_for_nothing();
        trial["_source"] = json!({ "exclude_vectors": false });
        let request = self.searches(indices).await?.search(indices, None).json(&trial);
        let is_refused = self.send(request).await?.status() == 400;
        Ok(if is_refused { true.into() } else { trial["_source"].take() })
    }
}

fn without_pipeline(request: Request) -> Request {
    request.query("search_pipeline", "_none")
}

fn search_for_nothing() -> Value {
    json!({ "size": 0, "query": { "match_none": {} } })
}
