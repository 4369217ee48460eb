//! A real search server: loading it, checking it, and the bare requests that no tool can do without.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use es_pipe_benches::{SEED, Tally};
use es_pipe_testkit::launch::{Running, SearchServer};
use es_pipe_testkit::{Server, TestIndex, log_lines};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::meter::Sample;

const DOCUMENTS_IN_A_BODY: usize = 5000;
const REPLAY_CONNECTIONS: usize = 3;
/// Enough for the JVM to compile its indexing code.
const WARM_UP_DOCUMENTS: usize = 200_000;

pub(crate) struct Cluster {
    server: Server,
    /// Indices of logs to read from, by size.
    filled: RefCell<HashMap<usize, Rc<TestIndex>>>,
    warm: Cell<bool>,
    _running: Option<Running>,
}

impl Cluster {
    pub(crate) fn start(bench: &Bench, server: SearchServer) -> Result<Self> {
        let running = server.at_full_speed().start(&bench.cache)?;
        Ok(Self::new(bench, Server::at(running.url()), Some(running), "with a heap of 2 GB"))
    }

    pub(crate) fn already_running(bench: &Bench, server: Server) -> Self {
        Self::new(bench, server, None, "named by the environment")
    }

    fn new(bench: &Bench, server: Server, _running: Option<Running>, how: &str) -> Self {
        bench.report.note(format!("Server: {}, {how}.", bench.runtime.block_on(server.version())));
        Self { server, filled: RefCell::default(), warm: Cell::new(false), _running }
    }

    pub(crate) fn server(&self) -> &Server {
        &self.server
    }

    pub(crate) fn url(&self) -> &str {
        self.server.url()
    }

    /// Lets `load` fill a new index, and checks the count outside the measured time.
    pub(crate) fn load(
        &self,
        bench: &Bench,
        documents: usize,
        load: impl FnOnce(&TestIndex) -> Result<Sample>,
    ) -> Result<Sample> {
        if !self.warm.replace(true) {
            let logs = log_lines(SEED).take(bench.scaled(WARM_UP_DOCUMENTS));
            replay(bench, &self.new_index(bench), bodies(logs), 1)?;
        }
        let index = self.new_index(bench);
        let sample = load(&index)?;
        expect_count(bench, &index, documents)?;
        Ok(sample)
    }

    /// An index of logs from the last hour, which any Loki takes and shows at once.
    pub(crate) fn filled(&self, bench: &Bench, documents: usize) -> Result<Rc<TestIndex>> {
        if let Some(index) = self.filled.borrow().get(&documents) {
            return Ok(Rc::clone(index));
        }
        let index = Rc::new(self.new_index(bench));
        self.fill(bench, &index, documents)?;
        self.filled.borrow_mut().insert(documents, Rc::clone(&index));
        Ok(index)
    }

    /// Like [`filled`](Self::filled), but with so many shards, and not kept.
    pub(crate) fn sharded(
        &self,
        bench: &Bench,
        documents: usize,
        shards: u32,
    ) -> Result<TestIndex> {
        let index = self.server.index("bench");
        let settings = json!({"number_of_shards": shards, "number_of_replicas": 0});
        bench.runtime.block_on(index.create(json!({"settings": settings})));
        self.fill(bench, &index, documents).map(|()| index)
    }

    fn fill(&self, bench: &Bench, index: &TestIndex, documents: usize) -> Result<()> {
        let start = Timestamp::now() - SignedDuration::from_hours(1);
        let logs = log_lines(SEED).take(documents).zip(0..).map(|(line, number)| {
            let time = start + SignedDuration::from_millis(number * 3);
            format!(r#"{{"@timestamp":"{time:.3}",{}"#, line.split_once(',').unwrap_or_default().1)
        });
        replay(bench, index, bodies(logs), REPLAY_CONNECTIONS)?;
        // Or the server would be flushing and merging during the first runs.
        for chore in ["_forcemerge", "_flush"] {
            let path = format!("{}/{chore}", index.name());
            bench.runtime.block_on(self.server.ok("POST", &path, None));
        }
        expect_count(bench, index, documents)
    }

    fn new_index(&self, bench: &Bench) -> TestIndex {
        let index = self.server.index("bench");
        bench.runtime.block_on(index.create(json!({})));
        index
    }
}

fn expect_count(bench: &Bench, index: &TestIndex, documents: usize) -> Result<()> {
    let stored = bench.runtime.block_on(index.count());
    ensure!(stored == documents as u64, "the index holds {stored} of {documents} documents");
    Ok(())
}

/// Uncompressed bulk bodies, which cost the server least.
pub(crate) fn bodies(mut logs: impl Iterator<Item = String>) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let items = logs.by_ref().take(DOCUMENTS_IN_A_BODY);
        let body: String = items.map(|line| format!("{{\"index\":{{}}}}\n{line}\n")).collect();
        (!body.is_empty()).then(|| body.into())
    })
}

/// The baseline: sends bodies that were made beforehand. Only its wall time is known.
pub(crate) fn replay_ready(bench: &Bench, index: &TestIndex, bodies: &[Bytes]) -> Result<Sample> {
    replay(bench, index, bodies.iter().cloned(), REPLAY_CONNECTIONS)
}

fn replay(
    bench: &Bench,
    index: &TestIndex,
    bodies: impl Iterator<Item = Bytes>,
    connections: usize,
) -> Result<Sample> {
    let url = format!("{}/_bulk?filter_path=errors", index.url());
    let send = |body: Bytes| async {
        let request =
            bench.http.post(&url).header("content-type", "application/x-ndjson").body(body);
        let reply = request.send().await?.text().await?;
        ensure!(reply == r#"{"errors":false}"#, "the server answered {reply}");
        Ok(())
    };
    let began = Instant::now();
    bench
        .runtime
        .block_on(stream::iter(bodies).map(Ok).try_for_each_concurrent(connections, send))?;
    Ok(Sample::since(began))
}

/// The baseline of an export: fetches every page, and looks at nothing but its scroll id.
pub(crate) fn bare_scroll(bench: &Bench, index: &TestIndex, documents: usize) -> Result<Sample> {
    let post = |url: &str, body: Value| {
        let request = bench.http.post(url).json(&body);
        bench.runtime.block_on(async { request.send().await?.error_for_status()?.bytes().await })
    };
    let filter = "filter_path=_scroll_id,hits.hits._id,hits.hits._source";
    let first = format!("{}/_search?scroll=1m&{filter}", index.url());
    let next = format!("{}/_search/scroll?{filter}", index.server().url());

    let began = Instant::now();
    let mut pages = vec![post(&first, json!({"size": DOCUMENTS_IN_A_BODY, "sort": ["_doc"]}))?];
    // The id is the reply's first value, and stays the same.
    let id = pages[0].split(|&byte| byte == b'"').nth(3).context("the reply has no scroll id")?;
    let id = String::from_utf8(id.to_vec())?;
    while pages.len() * DOCUMENTS_IN_A_BODY < documents {
        pages.push(post(&next, json!({"scroll": "1m", "scroll_id": id}))?);
    }
    let sample = Sample::since(began);

    let close = index.server().ok("DELETE", "_search/scroll", Some(json!({"scroll_id": id})));
    bench.runtime.block_on(close);
    let mut tally = Tally::default();
    pages.iter().for_each(|page| tally.add(page));
    tally.expect(documents)?;
    Ok(sample)
}
