//! A field that the source maps after a job has read its definitions.

use es_pipe_testkit::{Request, Server, TestIndex};
use serde_json::{Value, json};

use super::{Gate, Sides, put, write};
use crate::awkward::CUT_OVER;
use crate::load::load;

async fn fields(index: &TestIndex) -> Value {
    let path = format!("{}/_mapping", index.name());
    index.server().ok("GET", &path, None).await[index.name()]["mappings"]["properties"].take()
}

/// A target that guesses takes these for a `text`, a `long` and an `object`.
async fn add_fields(index: &TestIndex) {
    let parts = json!({ "type": "nested", "properties": { "price": { "type": "double" } } });
    let added = json!({ "properties": { "code": { "type": "keyword" }, "parts": parts } });
    index.server().ok("PUT", &format!("{}/_mapping", index.name()), Some(added)).await;
    write(index, [put("late", json!({ "n": 99, "code": "A 1", "parts": [{ "price": 1 }] }))]).await;
    index.refresh().await;
}

/// The first request that fixes which documents are read.
fn begins_to_read(request: &Request) -> bool {
    request.path.ends_with("/point_in_time") || request.text().contains(r#""seq_no_primary_term""#)
}

#[tokio::test]
async fn it_gets_its_sources_type_in_every_job() {
    let job = async |name: &str| {
        let (sides, gate) = (Sides::new(5).await, Gate::default());
        let proxy = gate.before(&Server::shared(), begins_to_read);
        let from = proxy.url_of(&sides.from);
        let command = match name {
            "copy" => sides.sandbox.command([&from, &sides.to.url()]),
            "load" => load(&sides.sandbox, Server::shared().url(), sides.to.name(), "-add -data")
                .args([&from]),
            _ => sides.sandbox.command([&from, &sides.to.url()]).args(CUT_OVER),
        };
        let running = command.spawn();
        gate.reached().await;
        add_fields(&sides.from).await;
        gate.open();
        running.wait().await.exits(0);
        sides.assert_equal().await;
        assert_eq!(fields(&sides.to).await, fields(&sides.from).await, "{name}");
    };
    tokio::join!(job("copy"), job("load"), job("mirror"));
}

#[tokio::test]
async fn a_copy_that_continues_gives_it_to_the_target_that_it_made() {
    let sides = Sides::new(5).await;
    let flags = ["--sort", "n", "--checkpoint", "copy.json"];
    let copy = || sides.sandbox.command([sides.from.url(), sides.to.url()]).args(flags);
    copy().run().await.exits(0);
    add_fields(&sides.from).await;
    copy().run().await.exits(0);
    sides.assert_equal().await;
    assert_eq!(fields(&sides.to).await, fields(&sides.from).await);
}
