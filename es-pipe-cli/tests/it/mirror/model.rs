//! Random writes, deletes, merges and kills, after which both sides are equal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy};

use super::{CHECKPOINT, LiveWriter, Sides, random_writes, write};
use crate::support::run_until_spent;

const IDS: usize = 800;

#[tokio::test]
async fn whatever_happens_between_and_during_runs_exit_0_means_equal() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (sides, mut random) = (Sides::new(IDS).await, fastrand::Rng::with_seed(seed));
    let (server, name) = (sides.from.server(), sides.from.name());
    // A run is killed at its nth request, so that a slow machine meets the same moments.
    let requests_left = Arc::new(AtomicUsize::new(usize::MAX));
    let (left, mut faults) = (Arc::clone(&requests_left), random.fork());
    let proxy = Proxy::start(server.url(), move |request| {
        match left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)) {
            Err(_) => Fault::Stall,
            Ok(_) if request.is_bulk() && faults.u8(..6) == 0 => Fault::DropAfter,
            Ok(_) if request.is_bulk() && faults.u8(..6) == 0 => Fault::fail_items([0], 429),
            Ok(_) => Fault::Pass,
        }
    });
    let mirror = || {
        sides
            .through(&proxy.url_of(&sides.from), &proxy.url_of(&sides.to))
            .args(["--batch-size", "100"])
    };

    let mut kills = 0;
    for step in 0..16 {
        let count = random.usize(1..150);
        write(&sides.from, random_writes(&mut random, IDS, count)).await;
        match random.u8(..8) {
            0 => drop(
                server.ok("POST", &format!("{name}/_forcemerge?max_num_segments=1"), None).await,
            ),
            1 => drop(std::fs::remove_dir_all(sides.sandbox.path(format!("{CHECKPOINT}.ledger")))),
            _ => {}
        }
        let writer = random.bool().then(|| LiveWriter::start(&sides.from, IDS, random.u64(..)));
        let allowed = if step % 4 == 3 { usize::MAX } else { random.usize(10..70) };
        requests_left.store(allowed, Ordering::Relaxed);
        let ran = run_until_spent(mirror(), &requests_left).await;
        let was_quiet = writer.is_none();
        if let Some(writer) = writer {
            writer.stop().await;
        }
        if ran.code == -9 {
            kills += 1;
        } else if ran.exits(0).code == 0 && was_quiet {
            sides.assert_equal().await;
        }
    }
    requests_left.store(usize::MAX, Ordering::Relaxed);
    mirror().run().await.exits(0);
    sides.assert_equal().await;
    assert!(kills >= 4, "only {kills} runs were killed");
}
