//! A seeded model of a job whose source moves between and during its runs.
//!
//! Its one rule: exit 0 means that everything which should have arrived did, once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex, unique_name};
use serde_json::{Value, json};

use crate::incremental::{create, is_page};
use crate::support::{Command, Ran, Sandbox, documents, until};

const RUNS: usize = 6;

/// A job's source, and what the job owes of it.
struct Model {
    server: Server,
    base: String,
    random: fastrand::Rng,
    indices: Vec<ModelIndex>,
    /// Each write has a number of its own, which is in its document.
    writes: u64,
    /// Writes that a run saw, and that were then deleted with their index.
    lost: BTreeSet<u64>,
    history: Vec<String>,
}

struct ModelIndex {
    index: TestIndex,
    is_closed: bool,
    /// The latest write of each live document, by id.
    live: BTreeMap<u64, u64>,
    /// The writes up to this one were there when a run saved its plan.
    seen: u64,
}

impl Model {
    async fn roll_over(&mut self) {
        let index = self.server.adopt(&format!("{}-{}", self.base, self.history.len()));
        create(&index).await;
        self.indices.push(ModelIndex { index, is_closed: false, live: BTreeMap::new(), seen: 0 });
        self.write(self.indices.len() - 1, 12, false).await;
    }

    /// Sort values are random, so most are behind the position. Nothing is refreshed.
    async fn write(&mut self, nth: usize, count: usize, is_update: bool) {
        let (ModelIndex { index, live, .. }, mut body) = (&mut self.indices[nth], String::new());
        for _ in 0..count {
            self.writes += 1;
            let old = self.random.choice(live.keys()).copied().filter(|_| is_update);
            let id = old.unwrap_or(self.writes);
            let at = Some(self.random.u64(0..24)).filter(|&at| at < 20);
            let document =
                json!({ "write": self.writes, "at": at, "k": at.map(|at| at.to_string()) });
            body += &format!("{}\n{document}\n", json!({ "index": { "_id": id } }));
            live.insert(id, self.writes);
        }
        let path = format!("{}/_bulk?filter_path=errors", index.name());
        assert_eq!(
            self.server.request_text("POST", &path, Some(body)).await.1,
            r#"{"errors":false}"#
        );
    }

    async fn toggle(&mut self, nth: usize) {
        let ModelIndex { index, is_closed, .. } = &mut self.indices[nth];
        let action = if *is_closed { "_open" } else { "_close" };
        self.server
            .ok("POST", &format!("{}/{action}?wait_for_active_shards=1", index.name()), None)
            .await;
        *is_closed = !*is_closed;
    }

    async fn make_a_move(&mut self) {
        let nth = self.random.usize(..self.indices.len());
        let choice = if self.indices[nth].is_closed { 7 } else { self.random.u8(0..9) };
        self.history.push(format!("move {choice} on index {nth}"));
        match choice {
            0..=2 => self.write(nth, 15, false).await,
            3..=4 => self.write(nth, 4, true).await,
            5 => {
                let ModelIndex { index, live, .. } = &mut self.indices[nth];
                if let Some(id) = self.random.choice(live.keys()).copied() {
                    self.server.ok("DELETE", &format!("{}/_doc/{id}", index.name()), None).await;
                    live.remove(&id);
                }
            }
            6 => self.roll_over().await,
            // A job owes nothing of an index that was closed before it ever saw it.
            7 if self.indices[nth].seen > 0 => self.toggle(nth).await,
            7 => {}
            _ => {
                let ModelIndex { index, live, seen, .. } = &mut self.indices[nth];
                self.server.ok("DELETE", index.name(), None).await;
                create(index).await;
                self.lost.extend(std::mem::take(live).into_values().filter(|write| write <= seen));
                *seen = 0;
            }
        }
    }

    fn owed(&self) -> BTreeSet<u64> {
        self.indices
            .iter()
            .flat_map(|index| index.live.values())
            .chain(&self.lost)
            .copied()
            .collect()
    }

    fn mark_seen(&mut self) {
        self.indices.iter_mut().filter(|i| !i.is_closed).for_each(|index| index.seen = self.writes);
    }
}

struct Job {
    sandbox: Sandbox,
    proxy: Proxy,
    /// The page at which the proxy next stalls, counted down.
    stall_in: Arc<AtomicI64>,
    target: Option<TestIndex>,
    flags: &'static str,
}

impl Job {
    fn command(&self, model: &Model) -> Command {
        let input = format!("{}/{}-*", self.proxy.url(), model.base);
        let output = self.target.as_ref().map_or("out.ndjson".into(), TestIndex::url);
        let command = self.sandbox.command([&input, &output, "--checkpoint", "state.json"]);
        command.args(["--page-size", "4"]).args(self.flags.split_whitespace())
    }

    fn round(&self) -> Value {
        let state = std::fs::read(self.sandbox.path("state.json")).unwrap_or_default();
        let state: Value = serde_json::from_slice(&state).unwrap_or_default();
        state["jobs"][0]["state"]["progress"]["partitions"]["_history"]["position"]["round"].clone()
    }

    /// Runs the job, and kills it if it gets to the page `killed_at`.
    async fn run(&self, model: &Model, killed_at: Option<i64>) -> Ran {
        self.stall_in.store(killed_at.unwrap_or(-1), SeqCst);
        let mut running = self.command(model).spawn();
        until("an end or a stall", async || {
            running.has_exited() || self.stall_in.load(SeqCst) == 0
        })
        .await;
        if !running.has_exited() {
            // Time for a save. Any other moment would be as good.
            tokio::time::sleep(Duration::from_millis(600)).await;
        }
        running.kill().await
    }

    async fn arrived(&self) -> Vec<u64> {
        let arrived = match &self.target {
            Some(target) if !target.exists().await => Vec::new(),
            Some(target) => {
                target.documents().await.iter().map(|document| document.json()).collect()
            }
            None => documents(&self.sandbox.read("out.ndjson")),
        };
        arrived.iter().map(|document| document["write"].as_u64().unwrap()).collect()
    }
}

/// Gives how many runs ended with exit 0, with exit 1, and by a kill.
async fn play(server: Server, seed: u64, flags: &'static str, to_an_index: bool) -> [usize; 3] {
    let stall_in = Arc::new(AtomicI64::new(-1));
    let countdown = stall_in.clone();
    let proxy = Proxy::start(server.url(), move |request| {
        let is_counting = is_page(request) && countdown.load(SeqCst) > 0;
        if is_counting && countdown.fetch_sub(1, SeqCst) == 1 { Fault::Stall } else { Fault::Pass }
    });
    let target = to_an_index.then(|| Server::shared().index("moving-target"));
    let job = Job { sandbox: Sandbox::new(), proxy, stall_in, target, flags };
    let (base, random) = (unique_name("moving"), fastrand::Rng::with_seed(seed));
    let (indices, lost, history) = Default::default();
    let mut model = Model { server, base, random, indices, writes: 0, lost, history };
    model.roll_over().await;

    let mut endings = [0; 3];
    for turn in 0..=RUNS {
        for _ in 0..model.random.u8(1..4) {
            model.make_a_move().await;
        }
        for nth in 0..model.indices.len() {
            if turn == RUNS && model.indices[nth].is_closed {
                model.toggle(nth).await;
            }
        }
        let killed_at = (turn < RUNS && model.random.bool()).then(|| model.random.i64(3..9));
        let round = job.round();
        let mut ran = job.run(&model, killed_at).await;
        model.history.push(format!("exit {}: {}", ran.code, ran.stderr));
        endings[[0, 1, -9].iter().position(|&code| code == ran.code).expect(&ran.stderr)] += 1;

        let any_is_closed = model.indices.iter().any(|index| index.is_closed);
        if ran.code == 1 && !any_is_closed {
            // Only a truncation can be the cause, and the user may accept that.
            let ran_again = job.command(&model).args(["--allow-missing"]).run().await;
            ran = ran_again.exits(0).says("was replaced");
            model.lost.clear();
        }
        if job.round() != round {
            model.mark_seen();
        }
        if ran.code == 0 {
            let arrived = job.arrived().await;
            let once: BTreeSet<_> = arrived.iter().copied().collect();
            let missing: Vec<_> = model.owed().difference(&once).copied().collect();
            assert!(
                missing.is_empty() && once.len() == arrived.len(),
                "seed {seed}, {flags:?}: {missing:?} are missing, and {} came twice, after {:#?}",
                arrived.len() - once.len(),
                model.history
            );
        }
    }
    endings
}

/// Set `PROPTEST_RNG_SEED` to a number for other games.
#[tokio::test]
async fn exit_0_means_that_everything_arrived_once() {
    let first: u64 = std::env::var("PROPTEST_RNG_SEED").map_or(0, |seed| seed.parse().unwrap());
    let games = [
        ("", false),
        ("--sort at", false),
        ("--sort at:desc", true),
        ("--sort k", false),
        ("", true),
        ("--sort at --slices 3", false),
    ];
    let games = games.into_iter().zip(Server::all().into_iter().cycle()).zip(first * 10..);
    let games =
        games.map(|(((flags, to_an_index), server), seed)| play(server, seed, flags, to_an_index));
    let endings = futures::future::join_all(games).await;
    let runs_that_ended = |how: usize| endings.iter().map(|endings| endings[how]).sum::<usize>();
    assert!(runs_that_ended(0) >= 6 && runs_that_ended(2) > 0, "{endings:?}");
}
