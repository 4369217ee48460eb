//! Writes to an index while it is followed, and times how soon that shows.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use es_pipe_benches::SEED;
use es_pipe_testkit::{TestIndex, log_lines};
use serde_json::json;

pub(super) const FOLLOWING: Duration = Duration::from_secs(40);
/// A probe that began later than this before the end might be cut off.
const LONGEST_PROBE: Duration = Duration::from_secs(15);
/// 1,000 writes a second.
const WRITES: (usize, Duration) = (100, Duration::from_millis(100));

/// Inserts, updates and deletes in equal parts, all over an index.
pub(super) struct Writer<'a> {
    index: &'a TestIndex,
    ids: usize,
    random: fastrand::Rng,
}

impl<'a> Writer<'a> {
    pub(super) fn new(index: &'a TestIndex, ids: usize) -> Self {
        Self { index, ids, random: fastrand::Rng::with_seed(SEED) }
    }

    pub(super) async fn write(&mut self, count: usize) -> Result<()> {
        let operation = |(nth, line): (usize, String)| {
            self.ids += usize::from(nth % 3 == 0);
            let id = if nth % 3 == 0 { self.ids } else { self.random.usize(..self.ids) };
            match nth % 3 {
                2 => format!("{{\"delete\":{{\"_id\":\"{id}\"}}}}\n"),
                _ => format!("{{\"index\":{{\"_id\":\"{id}\"}}}}\n{line}\n"),
            }
        };
        let body = log_lines(SEED + 1).take(count).enumerate().map(operation).collect();
        let path = format!("{}/_bulk?filter_path=errors,items.*.error", self.index.name());
        let (_, reply) = self.index.server().request_text("POST", &path, Some(body)).await;
        let is_blocked = reply.contains("cluster_block_exception");
        ensure!(is_blocked || reply == r#"{"errors":false}"#, "the server answered {reply}");
        Ok(())
    }

    pub(super) async fn write_until(&mut self, is_over: impl Fn() -> bool) -> Result<()> {
        let mut ticks = tokio::time::interval(WRITES.1);
        while !is_over() {
            ticks.tick().await;
            self.write(WRITES.0).await?;
        }
        Ok(())
    }
}

/// The longest that a write of the document `probe` took to show, and its delete. `has_probe` looks.
pub(super) async fn longest_waits(
    from: &TestIndex,
    mut has_probe: impl AsyncFnMut() -> bool,
) -> Result<[Duration; 2]> {
    let began = Instant::now();
    let server = from.server();
    let mut longest = [Duration::ZERO; 2];
    let probe = format!("{}/_doc/probe", from.name());
    let mut random = fastrand::Rng::with_seed(SEED);
    while began.elapsed() + LONGEST_PROBE < FOLLOWING {
        for (nth, (method, body, is_there)) in
            [("PUT", Some(json!({})), true), ("DELETE", None, false)].into_iter().enumerate()
        {
            // Or every probe would come at the same point of a round.
            tokio::time::sleep(Duration::from_millis(random.u64(..1000))).await;
            server.ok(method, &probe, body).await;
            let sent = Instant::now();
            while has_probe().await != is_there {
                ensure!(began.elapsed() < FOLLOWING, "the output did not show a {method} in time");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            longest[nth] = longest[nth].max(sent.elapsed());
        }
    }
    Ok(longest)
}
