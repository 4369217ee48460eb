//! Several searches in one `_msearch`.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Page, Scope};
use crate::Request;
use crate::cluster::Cluster;

/// A larger reply is given up, and each search goes alone.
const MOST_BYTES: usize = 32 << 20;

/// A search of a shard that has been idle waits for its next refresh, and a small server would run
/// only three at once. This many fit in its queue.
const SEARCHES_AT_ONCE: usize = 100;

impl Cluster {
    /// An `_msearch` request, without its body.
    pub fn msearch(&self) -> Request {
        self.post(["_msearch"]).query("max_concurrent_searches", SEARCHES_AT_ONCE)
    }
}

impl Scope {
    /// The whole answer to a search, if a [joint request](crate::cluster::gather) has given it.
    pub(super) async fn search_together(&self, body: &Value) -> Option<Page> {
        if !self.cluster.is_gathering() {
            return None;
        }
        let searches = self.cluster.searches(&self.index).await.ok()?;
        let lines = || {
            let mut header = json!({ "index": self.index, "request_cache": false });
            if let Some(preference) = &self.preference {
                header["preference"] = preference.as_str().into();
            }
            searches.msearch_lines(header, body.clone())
        };
        let ask_all = |lines: Vec<String>| async move {
            let request = self.cluster.msearch().max_reply_bytes(MOST_BYTES);
            let request = request.body("application/x-ndjson", lines.concat());
            let Ok(reply) = self.cluster.unless_stopped(request.send()).await else {
                return Vec::new();
            };
            let pages = es_pipe_core::plumbing::spawn_blocking(move || pages(reply.body())).await;
            pages.ok().flatten().filter(|pages| pages.len() == lines.len()).unwrap_or_default()
        };
        self.cluster.together(lines, ask_all).await
    }
}

fn pages(body: &Bytes) -> Option<Vec<Option<Page>>> {
    #[derive(Deserialize)]
    struct Body<'a> {
        #[serde(borrow)]
        responses: Vec<&'a RawValue>,
    }
    let Body { responses } = serde_json::from_slice(body).ok()?;
    let page = |text: &RawValue| Page::parse(&body.slice_ref(text.get().as_bytes())).ok();
    Some(responses.into_iter().map(|text| page(text)?.complete().ok()).collect())
}
