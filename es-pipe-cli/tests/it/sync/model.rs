//! Random writes, deletes, faults and kills, after which the index is exact.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy};

use super::{CHECKPOINT, READS_TARGET, Sides, ones};
use crate::support::run_until_spent;

const IDS: usize = 400;

#[tokio::test]
async fn whatever_happens_to_either_side_exit_0_means_equal() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let sides = Sides::new();
    // A run is killed at its nth request, so that a slow machine meets the same moments.
    let requests_left = Arc::new(AtomicUsize::new(usize::MAX));
    let left = Arc::clone(&requests_left);
    let mut faults = random.fork();
    let proxy = Proxy::start(sides.to.server().url(), move |request| {
        match left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)) {
            Err(_) => Fault::Stall,
            Ok(_) if request.is_bulk() && faults.u8(..12) == 0 => Fault::DropAfter,
            Ok(_) if request.is_bulk() && faults.u8(..6) == 0 => Fault::fail_items([0], 429),
            Ok(_) => Fault::Pass,
        }
    });
    let mirror =
        || sides.through(&proxy.url_of(&sides.to)).args(CHECKPOINT).args(["--batch-size", "20"]);

    let mut model = ones(0..IDS);
    let mut kills = 0;
    let mut runs_on_the_ledger = 0;
    for step in 0..24 {
        // With few values, a document often goes back to one that the ledger knew.
        for _ in 0..random.usize(1..120) {
            let id = random.usize(..IDS);
            match random.u8(..4) {
                0 => model.remove(&id),
                _ => model.insert(id, random.i64(1..4)),
            };
        }
        sides.fill(model.clone());
        if step > 3 && step % 4 != 3 && random.u8(..4) == 0 {
            sides.to.load_with_ids([(random.usize(..2 * IDS), r#"{"n":0}"#)]).await;
        }
        let allowed = if step % 4 >= 2 { usize::MAX } else { random.usize(4..24) };
        requests_left.store(allowed, Ordering::Relaxed);
        let ran = run_until_spent(mirror(), &requests_left).await;
        if ran.code == -9 {
            kills += 1;
        } else {
            runs_on_the_ledger += usize::from(!ran.exits(0).stderr.contains(READS_TARGET));
            assert_eq!(sides.held().await, model, "step {step}");
        }
    }
    assert!(kills >= 4, "only {kills} runs were killed");
    assert!(runs_on_the_ledger > 0, "every run read the target");
}
