//! `es-pipe load -alias`: generations behind an alias.

use std::cell::Cell;

use es_pipe_testkit::{Server, unique_name};
use serde_json::{Value, json};

use crate::load::{failing_at, files, load};
use crate::support::{Ran, Sandbox};

/// An alias, whose generations are deleted with it.
pub(crate) struct Alias {
    pub(crate) sandbox: Sandbox,
    pub(crate) server: Server,
    pub(crate) name: String,
}

impl Alias {
    pub(crate) fn empty(server: Server) -> Self {
        Self { sandbox: files(), server, name: unique_name("alias") }
    }

    pub(crate) async fn with_old_data(server: Server) -> Self {
        let alias = Self::empty(server);
        alias.run("-delete -data old.json").await.exits(0);
        alias
    }

    pub(crate) async fn run(&self, flags: &str) -> Ran {
        self.run_at(self.server.url(), flags).await
    }

    pub(crate) async fn run_at(&self, url: &str, flags: &str) -> Ran {
        load(&self.sandbox, url, &self.name, &format!("-alias -mappings mappings.json {flags}"))
            .run()
            .await
    }

    pub(crate) async fn count(&self) -> Value {
        self.server.ok("GET", &format!("{}/_count", self.name), None).await["count"].take()
    }

    pub(crate) async fn generations(&self) -> Vec<String> {
        let found = self.server.ok("GET", &format!("{}-*/_alias", self.name), None).await;
        crate::support::sorted(found.as_object().unwrap().keys().cloned())
    }

    pub(crate) async fn nuke(self) {
        self.run("-nuke").await.exits(0);
        assert_eq!(self.generations().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_reader_never_sees_an_error_or_an_empty_result_through_rolls() {
    let alias = Alias::with_old_data(Server::shared()).await;
    let is_done = Cell::new(false);
    let roll = async {
        for data in ["new.json", "old.json", "new.json"] {
            alias.run(&format!("-delete -data {data} -keep-last 1")).await.exits(0);
        }
        is_done.set(true);
    };
    let read = async {
        while !is_done.get() {
            assert!([3, 5].contains(&alias.count().await.as_u64().unwrap()));
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::join!(roll, read);
    let generations = alias.generations().await;
    assert_eq!(
        (alias.count().await, generations.len(), generations[0].len()),
        (json!(5), 1, alias.name.len() + 15)
    );
    alias.nuke().await;
}

#[tokio::test]
async fn a_roll_keeps_the_filter_and_routing_on_every_server() {
    for server in Server::all() {
        let alias = Alias::with_old_data(server).await;
        let options = json!({ "filter": { "range": { "n": { "gte": 1 } } }, "routing": "r", "is_write_index": true });
        alias
            .server
            .ok(
                "PUT",
                &format!("{}/_alias/{}", alias.generations().await[0], alias.name),
                Some(options),
            )
            .await;
        alias.run("-delete -data new.json").await.exits(0).says("storage grows");
        let now = alias.server.ok("GET", &format!("_alias/{}", alias.name), None).await;
        let kept = &now[&alias.generations().await[1]]["aliases"][&alias.name];
        assert_eq!(
            (alias.count().await, &kept["index_routing"], now.as_object().unwrap().len()),
            (json!(4), &json!("r"), 1)
        );
        alias.nuke().await;
    }
}

#[tokio::test]
async fn add_and_flush_go_through_the_alias_and_a_plain_index_becomes_one() {
    let alias = Alias::empty(Server::shared());
    load(&alias.sandbox, alias.server.url(), &alias.name, "-add -data old.json")
        .run()
        .await
        .exits(0);
    alias.run("-delete -data new.json").await.exits(0).says("is an index and not an alias");
    for (flags, count) in [("-add -data old.json", 8), ("-flush -data old.json", 3)] {
        alias.run(flags).await.exits(0);
        alias.server.ok("POST", &format!("{}/_refresh", alias.name), None).await;
        assert_eq!((alias.count().await, alias.generations().await.len()), (json!(count), 2));
    }
    alias.nuke().await;
}

#[tokio::test]
async fn a_bad_load_neither_goes_live_nor_counts_as_a_generation() {
    let alias = Alias::with_old_data(Server::shared()).await;
    let before = alias.generations().await;
    alias.sandbox.write("bad.json", "{\"n\":1}\n{\"n\":\"x\"}");
    alias.sandbox.write("empty.json", "[]");
    for data in ["bad.json", "empty.json", "new.json -min-docs 6"] {
        alias.run(&format!("-delete -keep-last 1 -data {data}")).await.exits(1);
        assert_eq!(
            (alias.count().await, &alias.generations().await),
            (json!(3), &before),
            "{data}"
        );
    }
    alias.run("-delete -keep-last 1 -data bad.json -max-rejects 1 -max-shrink 70%").await.exits(3);
    assert_eq!((alias.count().await, alias.generations().await.len()), (json!(1), 1));
    alias.nuke().await;
}

#[tokio::test]
async fn the_old_data_survives_a_failure_at_any_request_and_a_rerun_converges() {
    let (server, flags) = (Server::shared(), "-delete -data new.json -keep-last 1");
    let fail_at = async |number| {
        let alias = Alias::with_old_data(server.clone()).await;
        let proxy = failing_at(&server, number, number % 2 == 1);
        let ran = alias.run_at(proxy.url(), flags).await;
        let requests = proxy.requests();
        let has_moved =
            requests.iter().take(number + number % 2).any(|request| request.path == "/_aliases");
        assert_eq!(alias.count().await, if has_moved { 5 } else { 3 }, "request {number}: {ran:?}");
        alias.run(flags).await.exits(0);
        assert_eq!(
            (alias.count().await, alias.generations().await.len()),
            (json!(5), 1),
            "request {number}"
        );
        alias.nuke().await;
        requests.len() <= number
    };
    for first in (0..).step_by(4) {
        if futures::future::join_all((first..first + 4).map(fail_at)).await.contains(&true) {
            break;
        }
    }
}

#[tokio::test]
async fn only_a_new_generation_creates_a_missing_alias() {
    let alias = Alias::empty(Server::shared());
    for flags in ["-add -data old.json", "-flush -data old.json"] {
        alias.run(flags).await.exits(1).says("check the name").says("pass -delete");
    }
    assert_eq!(alias.generations().await, [""; 0]);
    let flags = ["-url", alias.server.url(), "-index", &alias.name, "-alias", "-add"];
    let inherited = alias.sandbox.command(flags).args(["-data", "old.json"]);
    inherited.named("es-bulk-loader").run().await.exits(0);
    assert_eq!(alias.generations().await.len(), 1);
    alias.nuke().await;
}
