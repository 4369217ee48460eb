//! A mirror in a program's own tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe::lifecycle::MirrorPhase;
use es_pipe::{Job, Mirror};
use es_pipe_lifecycle::mirror::MirrorConfig;
use es_pipe_testkit::{Fault, Proxy};
use serde_json::json;

use super::{CHECKPOINT, Sides, delete, put, takes_writes, write};
use crate::support::until;

fn mirror(sides: &Sides, from: &str) -> Mirror {
    let checkpoint = sides.sandbox.path(CHECKPOINT);
    Mirror::new(Job::new(from, sides.to.url()).checkpoint(checkpoint.to_str().unwrap()))
}

#[test]
fn the_futures_are_small() {
    fn size_of_future<A, F: Future>(_: impl FnOnce(A) -> F) -> usize {
        size_of::<F>()
    }
    let sizes = [
        size_of_future(Mirror::plan),
        size_of_future(Mirror::run),
        size_of_future(Mirror::follow),
        size_of_future(Mirror::cut_over),
        size_of_future(Mirror::start),
        size_of_future(|config: MirrorConfig| config.run(true)),
        size_of_future(MirrorConfig::follow),
        size_of_future(MirrorConfig::cut_over),
    ];
    assert!(sizes.iter().all(|&size| size <= 32 << 10), "{sizes:?}");
}

/// It has half of a task's usual stack, so that a program's own frames fit too.
#[test]
fn deletes_and_a_cut_over_fit_the_stack_of_a_task() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime =
        runtime.worker_threads(1).thread_stack_size(1 << 20).enable_all().build().unwrap();
    runtime.block_on(async {
        let sides = Sides::new(50).await;
        let mirror = || mirror(&sides, &sides.from.url());
        tokio::spawn(mirror().run()).await.unwrap().unwrap();
        write(&sides.from, [delete(1)]).await;
        assert_eq!(tokio::spawn(mirror().run()).await.unwrap().unwrap().deleted(), 1);
        // A stray document has the target swept.
        write(&sides.to, [put("stray", json!({}))]).await;
        write(&sides.from, [delete(2)]).await;
        let report = tokio::spawn(mirror().cut_over()).await.unwrap().unwrap();
        assert_eq!((report.deleted(), report.phase()), (2, MirrorPhase::CutOver));
        sides.assert_equal().await;
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handle_shows_the_phase_and_cuts_over_and_lifts_the_block() {
    let sides = Sides::new(50).await;
    let refuses = Arc::new(AtomicBool::new(true));
    let is_refusing = Arc::clone(&refuses);
    let proxy = Proxy::start(sides.from.server().url(), move |request| {
        let is_due = request.path.contains("/_block") && is_refusing.load(Ordering::Relaxed);
        if is_due { Fault::status(403) } else { Fault::Pass }
    });
    let start = async || mirror(&sides, &proxy.url_of(&sides.from)).start().await.unwrap();

    let handle = start().await;
    until("the copy", async || handle.phase() == MirrorPhase::Following).await;
    assert!(handle.lift_block().await.is_err());
    let report = handle.stop().await.unwrap();
    assert_eq!((report.written(), report.phase()), (50, MirrorPhase::Ended));

    // A cut-over that fails leaves it following.
    let handle = start().await;
    handle.cut_over().await.unwrap_err();
    write(&sides.from, [delete(1)]).await;
    until("the delete", async || handle.report().deleted() == 1).await;
    assert_eq!(handle.phase(), MirrorPhase::Following);

    refuses.store(false, Ordering::Relaxed);
    let report = handle.cut_over().await.unwrap();
    assert_eq!(report.block().unwrap().way_back().unwrap().input(), sides.to.url());
    assert!(!takes_writes(&sides.from).await);
    sides.assert_equal().await;
    handle.ended().await;
    assert_eq!(handle.stop().await.unwrap().phase(), MirrorPhase::CutOver);

    let handle = start().await;
    assert!(handle.cut_over().await.unwrap().block().unwrap().is_from_earlier_run());
    handle.lift_block().await.unwrap();
    assert!(takes_writes(&sides.from).await);
}
