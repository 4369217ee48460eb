//! What the proxy can do with a request.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};

/// What happens to one request.
#[derive(Debug)]
pub enum Fault {
    /// Forwards it, and returns the server's reply.
    Pass,
    /// Answers without forwarding.
    Reply(Reply),
    /// Closes the connection without forwarding.
    DropBefore,
    /// Forwards it, then closes the connection with no reply.
    DropAfter,
    /// Waits, then forwards it if the client is still there.
    DelayBefore(Duration),
    /// Forwards it, and holds the reply back for a while.
    DelayAfter(Duration),
    /// Neither forwards nor answers, ever.
    Stall,
    /// Forwards it, and never answers.
    StallAfter,
    /// Forwards it, sends half of the reply's body, and never the rest.
    StallMidway,
    /// Forwards it, sends half of the reply's body, and closes the connection.
    CutMidway,
    /// Waits, then does something else: see [`Fault::after`].
    Late(Duration, Box<Fault>),
    /// Forwards it, and edits the reply: see [`Fault::rewrite`].
    Rewrite(Edit),
    /// Fails some items of a `_bulk` request, and forwards the others: see [`Fault::fail_items`].
    FailItems {
        /// The items' places in the request, from 0.
        positions: Vec<usize>,
        /// Their status.
        status: u16,
        /// Their `error` object.
        error: Value,
    },
}

/// A change to a reply.
pub struct Edit(pub(super) Box<dyn FnOnce(&mut Reply) + Send>);

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Edit")
    }
}

impl Fault {
    /// Answers with `status` and an error body as Elasticsearch would write it.
    pub fn status(status: u16) -> Self {
        Reply::error(status, usual_error_type(status), "injected by the proxy").into()
    }

    /// Answers with `status` and exactly this body.
    pub fn reply(status: u16, body: impl Into<Bytes>) -> Self {
        Reply::new(status, body).into()
    }

    /// Answers with `status` and this JSON.
    pub fn json(status: u16, body: Value) -> Self {
        Reply::json(status, body).into()
    }

    /// Forwards the request, and edits the reply's status, headers or body.
    pub fn rewrite(edit: impl FnOnce(&mut Reply) + Send + 'static) -> Self {
        Self::Rewrite(Edit(Box::new(edit)))
    }

    /// Forwards the request, and edits the reply's JSON. Keys come out sorted.
    pub fn rewrite_json(edit: impl FnOnce(&mut Value) + Send + 'static) -> Self {
        Self::rewrite(|reply| {
            let mut body = serde_json::from_slice(&reply.body).expect("a JSON reply");
            edit(&mut body);
            reply.body = body.to_string().into();
        })
    }

    /// Fails the `_bulk` items at `positions` with `status`. They never reach the server.
    pub fn fail_items(positions: impl IntoIterator<Item = usize>, status: u16) -> Self {
        let error = json!({"type": usual_error_type(status), "reason": "injected by the proxy"});
        Self::FailItems { positions: positions.into_iter().collect(), status, error }
    }

    /// Waits for `delay` first.
    pub fn after(self, delay: Duration) -> Self {
        Self::Late(delay, Box::new(self))
    }
}

fn usual_error_type(status: u16) -> &'static str {
    match status {
        400 => "mapper_parsing_exception",
        401 | 403 => "security_exception",
        404 => "index_not_found_exception",
        409 => "version_conflict_engine_exception",
        429 => "es_rejected_execution_exception",
        503 => "unavailable_shards_exception",
        _ => "exception",
    }
}

/// An HTTP reply.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// Names and values. `content-length` is worked out unless it is here.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Bytes,
}

impl Reply {
    /// A reply with no headers.
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// A JSON reply.
    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// An error as Elasticsearch would write it.
    pub fn error(status: u16, error_type: &str, reason: &str) -> Self {
        let cause = json!({"type": error_type, "reason": reason});
        let error = json!({"root_cause": [cause], "type": error_type, "reason": reason});
        Self::json(status, json!({"error": error, "status": status}))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }
}

impl From<Reply> for Fault {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}
