//! Random writes, deletes and kills, after which every restore point is exact.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy, Server, TestBucket};

use super::{Documents, fill, numbered_index, point_names, restored};
use crate::mirror::{LiveWriter, contents, random_writes, write};
use crate::support::{Sandbox, run_until_spent};

const IDS: usize = 600;

#[tokio::test]
async fn whatever_happens_every_point_on_a_disk_is_exact() {
    run_the_model(false).await;
}

#[tokio::test]
async fn whatever_happens_every_point_in_a_bucket_is_exact() {
    run_the_model(true).await;
}

/// Passes so many requests, over all such proxies, and then stalls.
fn counting_down(upstream: &str, requests_left: &Arc<AtomicUsize>) -> Proxy {
    let left = Arc::clone(requests_left);
    Proxy::start(upstream, move |_| {
        let counted =
            left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1));
        if counted.is_ok() { Fault::Pass } else { Fault::Stall }
    })
}

async fn run_the_model(is_in_a_bucket: bool) {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let (sandbox, bucket, server) = (Sandbox::new(), TestBucket::shared(), Server::shared());
    let index = numbered_index(&server, IDS).await;
    let folder = if is_in_a_bucket { bucket.address("nightly/") } else { "nightly/".into() };
    let command = |arguments: &[&str]| sandbox.command(arguments).envs(bucket.variables());
    let points = async || point_names(command(&["status", &folder])).await;
    let read = async |name: &str| restored(command(&[&folder, "-", "--at", name])).await;

    // A run is killed at its nth request, so that a slow machine meets the same moments.
    let requests_left = Arc::new(AtomicUsize::new(usize::MAX));
    let cluster = counting_down(server.url(), &requests_left);
    let s3 = counting_down(bucket.endpoint(), &requests_left);
    let back_up = || {
        let flags = "--part-size 3KB --page-size 100 --batch-size 100 --keep-last 4";
        let command = command(&[&cluster.url_of(&index), &folder]).args(flags.split(' '));
        command.env("AWS_ENDPOINT_URL", s3.url())
    };

    let mut expected = BTreeMap::<String, Documents>::new();
    let mut kills = 0;
    // Those of the last run that ended, among which the next is killed.
    let mut usual_requests = 1;
    for step in 0..21 {
        if step == 10 {
            server.ok("DELETE", index.name(), None).await;
            fill(&index, IDS).await;
        }
        let count = random.usize(1..200);
        write(&index, random_writes(&mut random, IDS, count)).await;
        let writer = (random.u8(..3) == 0).then(|| LiveWriter::start(&index, IDS, random.u64(..)));
        let allowed = match step % 4 {
            0 => usize::MAX,
            // Where it publishes and prunes.
            1 => usual_requests - random.usize(..usual_requests.min(8)),
            _ => random.usize(1..=usual_requests),
        };
        requests_left.store(allowed, Ordering::Relaxed);
        let flags = [&["--checkpoint", "jobs.json"][..], &["--verify"], &[]][random.usize(..3)];
        let ran = run_until_spent(back_up().args(flags), &requests_left).await;
        let was_quiet = writer.is_none();
        if let Some(writer) = writer {
            writer.stop().await;
        }

        let names = points().await;
        let latest = names.last().unwrap();
        if ran.code == -9 {
            kills += 1;
        } else {
            ran.exits(0);
            assert!(!expected.contains_key(latest), "step {step} added no point");
            usual_requests = allowed - requests_left.load(Ordering::Relaxed);
        }
        if !expected.contains_key(latest) {
            // Under a writer nobody knows the moment, but the point must stay as it is.
            let documents = if was_quiet { contents(&index).await } else { read(latest).await };
            assert!(
                documents.windows(2).all(|two| (&two[0].0, &two[0].1) != (&two[1].0, &two[1].1))
            );
            expected.insert(latest.clone(), documents);
        }
        assert_eq!(names.len(), expected.len().min(4), "step {step}");
        for name in &names {
            assert!(read(name).await == expected[name], "{name} is wrong after step {step}");
        }
    }
    assert!(kills >= 4, "only {kills} runs were killed");
}
