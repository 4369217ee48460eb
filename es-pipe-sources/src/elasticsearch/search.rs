//! One search, and whether its reply is whole.

use std::sync::Arc;

use es_pipe_client::{Client, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::order::Order;
use super::page::Page;

/// How a request says which shards of which indices it means.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Addressing {
    /// A search leaves frozen indices out, without a word, unless it asks for them.
    pub(super) may_be_frozen: bool,
    /// A replica that copies segments shows a write only some time after a refresh.
    pub(super) needs_primaries: bool,
}

impl Addressing {
    /// A request to all shards of its indices, or to those with one number.
    pub(super) fn to_shard(self, mut request: Request, shard: Option<u32>) -> Request {
        if self.may_be_frozen {
            request = request.query("ignore_throttled", false);
        }
        let copy = if self.needs_primaries { "|_primary" } else { "" };
        match shard {
            Some(shard) => request.query("preference", format!("_shards:{shard}{copy}")),
            None => request,
        }
    }

    pub(super) fn search(self, client: &Client, indices: &str, shard: Option<u32>) -> Request {
        all_or_nothing(self.to_shard(client.post([indices, "_search"]), shard))
    }
}

/// Newer servers leave vectors out of `_source` unless asked.
pub(super) fn with_vectors() -> Value {
    json!({"exclude_vectors": false})
}

pub(super) fn all_or_nothing(request: Request) -> Request {
    request.query("allow_partial_search_results", false)
}

/// One attempt at a search. See [`whole`].
pub(super) async fn fetch(
    request: &Request,
    order: &Arc<Order>,
    shard: Option<u32>,
) -> Result<Page> {
    let (reply, order) = (searched(request.send().await?)?, Arc::clone(order));
    let parse = move || {
        let page = Page::parse(reply.body(), &order, shard);
        page.map_err(|flaw| reply.unexpected(flaw).with_kind(ErrorKind::Input))
    };
    tokio::task::spawn_blocking(parse).await?
}

/// A search's reply, if it succeeded. A failed shard can give any 5xx, and may soon be back.
pub(super) fn searched(reply: Reply) -> Result<Reply> {
    if reply.is_success() {
        return Ok(reply);
    }
    let error = reply.to_error();
    Err(match error.kind() {
        _ if reply.is_error("search_context_missing_exception") => {
            error.with_kind(ErrorKind::SnapshotLost)
        }
        ErrorKind::Other if reply.status() >= 500 => error.with_kind(ErrorKind::Unavailable),
        // Here it is the request that is too large, which no smaller page mends.
        ErrorKind::Other | ErrorKind::TooLarge => error.with_kind(ErrorKind::Input),
        _ => error,
    })
}

/// The page, if every cluster and shard answered in time.
pub(super) fn whole(page: Page) -> Result<Page> {
    let Some(flaw) = page.flaw() else { return Ok(page) };
    let gone = |failure: &Value| failure["reason"]["type"] == "search_context_missing_exception";
    let kind = match page.shards.failures.iter().any(gone) {
        true => ErrorKind::SnapshotLost,
        false => ErrorKind::Unavailable,
    };
    Err(Error::new(kind, format!("a page is incomplete: {flaw}")))
}

pub(super) fn no_source(index: &str) -> Error {
    let message = format!(
        "{index} does not keep _source, so its documents cannot be read back; leave that index out, \
         and load its data from where it first came"
    );
    Error::new(ErrorKind::Input, message)
}
