//! Two runs of `es-pipe load` on one index at once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use es_pipe_testkit::{Fault, Proxy, Request, Server};
use serde_json::json;

use crate::load::{files, load};
use crate::load_alias::Alias;
use crate::support::{numbered, sorted_lines, until};

/// Lets a test act while a run waits at one of its requests.
#[derive(Default)]
pub(crate) struct Gate {
    is_reached: AtomicBool,
    is_open: AtomicBool,
}

impl Gate {
    pub(crate) async fn reached(&self) {
        until("the request", async || self.is_reached.load(SeqCst)).await;
    }

    pub(crate) fn open(&self) {
        self.is_open.store(true, SeqCst);
    }
}

/// A proxy that is too busy for the `held` requests until the gate opens.
pub(crate) fn holding(
    server: &Server,
    held: impl Fn(&Request) -> bool + Send + 'static,
) -> (Proxy, Arc<Gate>) {
    let gate = Arc::<Gate>::default();
    let shared = gate.clone();
    let proxy = Proxy::start(server.url(), move |request| {
        if !held(request) || shared.is_open.load(SeqCst) {
            return Fault::Pass;
        }
        shared.is_reached.store(true, SeqCst);
        Fault::status(429)
    });
    (proxy, gate)
}

pub(crate) const PATIENT: &str = "-bulk-retry-attempts 9999 -bulk-retry-backoff-max 500ms";

#[tokio::test]
async fn of_two_loads_in_place_one_fails_and_the_other_leaves_only_its_own_data() {
    let race = async |(slow, quick): (&str, &str)| {
        let (sandbox, index) = (files(), Server::shared().index("race"));
        index.load(["{}"]).await;
        let (proxy, gate) = holding(index.server(), Request::is_bulk);
        let slow =
            load(&sandbox, proxy.url(), index.name(), &format!("{slow} -data old.json {PATIENT}"))
                .spawn();
        gate.reached().await;
        let quick =
            load(&sandbox, index.server().url(), index.name(), &format!("{quick} -data new.json"))
                .run()
                .await;
        quick.exits(1).says("another load");
        gate.open();
        slow.wait().await.exits(0);
        assert_eq!(index.sources().await, sorted_lines(&numbered(3)));
        assert!(!index.server().adopt(&format!("{}-es_pipe_lock", index.name())).exists().await);
    };
    let pairs = [("-delete", "-delete"), ("-flush", "-delete"), ("-delete", "-flush")];
    futures::future::join_all(pairs.map(race)).await;
}

#[tokio::test]
async fn an_add_fails_if_its_index_is_replaced_meanwhile() {
    let (sandbox, index) = (files(), Server::shared().index("race"));
    index.load(["{}"]).await;
    let (proxy, gate) = holding(index.server(), Request::is_bulk);
    let add = load(&sandbox, proxy.url(), index.name(), &format!("-add -data old.json {PATIENT}"))
        .spawn();
    gate.reached().await;
    load(&sandbox, index.server().url(), index.name(), "-delete -data new.json")
        .run()
        .await
        .exits(0);
    gate.open();
    add.wait().await.exits(1).says("another load");
}

#[tokio::test]
async fn the_lock_of_a_killed_load_is_taken_over() {
    let (sandbox, index) = (files(), Server::shared().index("killed"));
    let (proxy, gate) = holding(index.server(), Request::is_bulk);
    let flags = format!("-delete -data new.json {PATIENT}");
    let killed = load(&sandbox, proxy.url(), index.name(), &flags).spawn();
    gate.reached().await;
    killed.kill().await;
    // A heartbeat that was on its way would pass for life.
    drop(proxy);
    load(&sandbox, index.server().url(), index.name(), &flags)
        .run()
        .await
        .exits(0)
        .says("is taken");
    assert_eq!(index.count().await, 5);
}

#[tokio::test]
async fn of_two_new_generations_only_the_first_to_finish_goes_live() {
    for moment in ["_bulk", "_aliases"] {
        let alias = Alias::with_old_data(Server::shared()).await;
        let (proxy, gate) = holding(&alias.server, move |it| it.path.ends_with(moment));
        let flags = format!("-delete -data old.json {PATIENT}");
        let overtake = async {
            gate.reached().await;
            alias.run("-delete -data new.json").await.exits(0);
            gate.open();
        };
        let (slow, ()) = tokio::join!(alias.run_at(proxy.url(), &flags), overtake);
        slow.exits(1).says("another run");
        assert_eq!((alias.count().await, alias.generations().await.len()), (json!(5), 2));
        alias.nuke().await;
    }
}
