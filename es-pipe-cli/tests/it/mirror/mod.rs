//! `--mirror`, `--follow` and `--cut-over`.

mod answers;
mod backing;
mod block;
mod carried;
mod catch_up;
mod cluster;
mod cut_over;
mod embedded;
mod feed;
mod fence;
mod follow;
mod late_fields;
mod many;
mod model;
mod policies;
mod replaced;
mod safety;
mod seed;
mod streams;
mod trial;
mod versions;
mod way_back;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex};
use serde_json::{Value, json};

use crate::support::{Command, DEADLINE, Sandbox, sorted, until};

const CHECKPOINT: &str = "m.json";
const IN_FULL: &str = "compared in full";

/// A source with three shards, and the name of a target that does not exist yet.
struct Sides {
    sandbox: Sandbox,
    from: TestIndex,
    to: TestIndex,
}

impl Sides {
    async fn new(documents: usize) -> Self {
        Self::between(&Server::shared(), &Server::shared(), documents).await
    }

    async fn between(old: &Server, new: &Server, documents: usize) -> Self {
        let sides = Self { sandbox: Sandbox::new(), from: old.index("old"), to: new.index("new") };
        let settings =
            json!({ "number_of_shards": 3, "number_of_replicas": 1, "refresh_interval": "1h" });
        sides.from.create(json!({ "settings": settings })).await;
        sides.from.load_with_ids((0..documents).map(|n| (n, format!("{{\"n\": {n}.10}}")))).await;
        sides
    }

    /// The mirror with its checkpoint, between other addresses of the same indices.
    fn through(&self, from: &str, to: &str) -> Command {
        let args = [from, to, "--mirror", "--checkpoint", CHECKPOINT, "--report", "report.json"];
        self.sandbox.command(args)
    }

    fn mirror(&self) -> Command {
        self.through(&self.from.url(), &self.to.url())
    }

    /// The documents that the last run wrote, deleted and compared.
    fn moved(&self) -> [u64; 3] {
        let report = self.sandbox.report();
        ["written", "deleted", "compared"].map(|name| report["mirror"][name].as_u64().unwrap())
    }

    async fn assert_equal(&self) {
        assert_eq!(contents(&self.to).await, contents(&self.from).await);
    }
}

pub(crate) async fn contents(index: &TestIndex) -> Vec<(String, Option<String>, String)> {
    sorted(index.documents().await.into_iter().map(|each| (each.id, each.routing, each.source)))
}

async fn setting(index: &TestIndex, name: &str) -> Value {
    let path = format!("{}/_settings?flat_settings=true", index.name());
    index.server().ok("GET", &path, None).await[index.name()]["settings"][name].take()
}

/// An id, a routing, and a document or else a delete.
pub(crate) type Write = (String, Option<String>, Option<Value>);

pub(crate) fn put(id: impl ToString, document: Value) -> Write {
    (id.to_string(), None, Some(document))
}

pub(crate) fn delete(id: impl ToString) -> Write {
    (id.to_string(), None, None)
}

pub(crate) fn routed((id, _, document): Write, routing: &str) -> Write {
    (id, Some(routing.into()), document)
}

/// Sends the writes with no refresh, and says whether the index took them all.
pub(crate) async fn try_to_write(
    server: &Server,
    index: &str,
    writes: impl IntoIterator<Item = Write>,
) -> bool {
    let lines = writes.into_iter().map(|(id, routing, document)| {
        let mut key = json!({ "_id": id });
        routing.into_iter().for_each(|routing| key["routing"] = routing.into());
        match document {
            Some(document) => format!("{}\n{document}\n", json!({ "index": key })),
            None => format!("{}\n", json!({ "delete": key })),
        }
    });
    let path = format!("{index}/_bulk?filter_path=errors");
    server.request_text("POST", &path, Some(lines.collect())).await.1 == r#"{"errors":false}"#
}

async fn takes_writes(index: &TestIndex) -> bool {
    try_to_write(index.server(), index.name(), [put("late", json!({}))]).await
}

pub(crate) async fn write(index: &TestIndex, writes: impl IntoIterator<Item = Write>) {
    assert!(try_to_write(index.server(), index.name(), writes).await, "{} refused", index.name());
}

/// Inserts, updates and deletes among `ids` ids, a few of them under other routings.
pub(crate) fn random_writes(random: &mut fastrand::Rng, ids: usize, count: usize) -> Vec<Write> {
    let one = |_| {
        let id = random.usize(..ids);
        let write =
            if random.u8(..3) == 0 { delete(id) } else { put(id, json!({ "n": random.u32(..) })) };
        if random.u8(..5) == 0 { routed(write, ["a", "b", "c"][random.usize(..3)]) } else { write }
    };
    (0..count).map(one).collect()
}

/// Holds a proxy, and every request through it, from the first that `is_due` until it is opened.
#[derive(Clone, Default)]
struct Gate {
    is_reached: Arc<AtomicBool>,
    is_open: Arc<AtomicBool>,
}

impl Gate {
    fn before(&self, server: &Server, is_due: fn(&Request) -> bool) -> Proxy {
        let gate = self.clone();
        Proxy::start(server.url(), move |request| {
            let began = std::time::Instant::now();
            while is_due(request)
                && !gate.is_open.load(Ordering::Relaxed)
                && began.elapsed() < DEADLINE
            {
                gate.is_reached.store(true, Ordering::Relaxed);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            Fault::Pass
        })
    }

    async fn reached(&self) {
        until("the gate", async || self.is_reached.load(Ordering::Relaxed)).await;
    }

    fn open(&self) {
        self.is_open.store(true, Ordering::Relaxed);
    }
}

/// Writes at random until it is stopped, whether or not the index takes it.
pub(crate) struct LiveWriter {
    is_stopped: Arc<AtomicBool>,
    task: tokio::task::JoinHandle<()>,
}

impl LiveWriter {
    pub(crate) fn start(index: &TestIndex, ids: usize, seed: u64) -> Self {
        let (server, name) = (index.server().clone(), index.name().to_owned());
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (stopped, mut random) = (Arc::clone(&is_stopped), fastrand::Rng::with_seed(seed));
        let task = tokio::spawn(async move {
            while !stopped.load(Ordering::Relaxed) {
                try_to_write(&server, &name, random_writes(&mut random, ids, 10)).await;
                tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            }
        });
        Self { is_stopped, task }
    }

    pub(crate) async fn stop(self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.task.await.unwrap();
    }
}
