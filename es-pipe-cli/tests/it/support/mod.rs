//! What the tests share.

pub(crate) mod logs;
mod process;

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(crate) use process::{BINARY, Command, Ran, Sandbox, Signal};
use serde_json::Value;

/// Only a hang takes this long, however busy the machine is.
pub(crate) const DEADLINE: Duration = Duration::from_secs(240);

/// Parses NDJSON.
#[track_caller]
pub(crate) fn documents(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text.lines().map(parse).collect()
}

/// `{"n":0}` to `{"n":count-1}`, one a line.
pub(crate) fn numbered(count: usize) -> String {
    (0..count).map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// Polls until `check` holds.
pub(crate) async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !check().await {
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Kills the command once a proxy has no request left for it, unless it ends first.
pub(crate) async fn run_until_spent(command: Command, requests_left: &AtomicUsize) -> Ran {
    let mut running = command.spawn();
    until("the end", async || running.has_exited() || requests_left.load(Ordering::Relaxed) == 0)
        .await;
    running.kill().await
}

pub(crate) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

pub(crate) fn sorted_lines(text: &str) -> Vec<String> {
    sorted(text.lines().map(str::to_owned))
}

/// Runs a job to its end, killing it up to `kills` times at moments that follow from `seed`. Each
/// kill comes after the run has saved, so a slow machine cannot make them all miss.
pub(crate) async fn with_kills(
    command: impl Fn() -> Command,
    checkpoint: &str,
    kills: usize,
    seed: u64,
) -> Ran {
    let (mut random, store) =
        (fastrand::Rng::with_seed(seed), es_pipe::checkpoint::open_checkpoint(checkpoint).unwrap());
    let job = format!("job-{seed}-{}", std::process::id());
    let command = || command().args(["--checkpoint", checkpoint, "--job", &job]);
    let key = es_pipe_core::JobKey::new(&job, 0);
    let saves = async || store.load(&key).await.unwrap().map_or(0, |saved| saved.generation());
    for kill in 0..kills {
        let (before, mut running) = (saves().await, command().spawn());
        until("a save", async || running.has_exited() || saves().await > before).await;
        tokio::time::sleep(Duration::from_millis(random.u64(0..1100))).await;
        let ran = running.kill().await;
        let status = es_pipe_core::JobStatus::of(&*store, key.clone()).await.unwrap();
        if ran.code != -9 || status.is_some_and(|status| status.is_finished()) {
            assert!(kill > 0, "the job ended before the first kill: {ran:?}");
            // A kill between the last save and the exit leaves a finished job, and no report.
            return if ran.code == -9 { command().run().await } else { ran };
        }
    }
    command().run().await
}

/// What the job in a file checkpoint has done over all its runs.
pub(crate) async fn job_counts(checkpoint: &str) -> es_pipe_core::Counts {
    let store = es_pipe_core::FileCheckpoint::new(checkpoint);
    es_pipe_core::JobStatus::all(&store).await.unwrap()[0].counts()
}

pub(crate) fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
