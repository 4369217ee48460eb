//! What such a mirror refuses, and what never leads to a delete.

use es_pipe_testkit::{Server, User};
use serde_json::json;

use super::{CHECKPOINT, INPUT, MIRROR, Sides, moved, ones};
use crate::sql_input::Table;

#[tokio::test]
async fn an_index_that_is_in_use_must_be_taken_over_and_may_not_shrink_sharply() {
    let sides = Sides::new();
    sides.to.load_with_ids((0..200).map(|id| (id, r#"{"n":1}"#))).await;
    sides.fill((0..20).map(|id| (id, 2)));
    sides.mirror().run().await.exits(1).says("--take-over");
    for flags in [&["--take-over"][..], &["--take-over", "--dry-run"]] {
        sides.mirror().args(flags).run().await.exits(1).says("from 200 documents to 20");
    }
    assert_eq!(sides.held().await, ones(0..200));
    sides.mirror().args(["--take-over", "--max-shrink", "90%"]).run().await.exits(0);
    assert_eq!(moved(&sides.sandbox), [20, 180, 0]);

    sides.fill([]);
    sides.mirror().run().await.exits(1).says("is empty");
    assert_eq!(sides.to.count().await, 20);
    sides.mirror().args(["--max-shrink", "100%"]).run().await.exits(0);
    assert_eq!(sides.to.count().await, 0);
}

#[tokio::test]
async fn a_rejected_record_keeps_every_document_from_being_deleted() {
    let sides = Sides::new();
    sides.fill(ones(0..5));
    sides.mirror().args(CHECKPOINT).run().await.exits(0);
    // One cannot be read, and the index refuses the other.
    for (bad, why) in [(r#"{"_id":"0","n":"#, "line"), (r#"{"_id":"0","n":"x"}"#, "_id")] {
        sides.fill(ones(2..6));
        sides.add_line(bad);
        let mirror = sides.mirror().args(CHECKPOINT).args(["--rejects", "bad.ndjson"]);
        mirror.run().await.exits(3).says("nothing was deleted");
        assert_eq!(sides.held().await, ones(0..6));
        assert!(sides.sandbox.read("bad.ndjson").lines().last().unwrap().contains(why));
    }
    assert_eq!(sides.sandbox.read("bad.ndjson").lines().count(), 2);
    sides.fill(ones(2..6));
    sides.mirror().args(CHECKPOINT).run().await.exits(0);
    assert_eq!(sides.held().await, ones(2..6));
}

#[tokio::test]
async fn an_input_that_fails_part_way_changes_nothing() {
    let [table, ..] = Table::in_each();
    let index = Server::shared().index("failing");
    table.run("create table TBL as select n, 1 as d from generate_series(1, 300) n").await;
    let query = "select n as _id, 10 / d as part from TBL";
    let mirror = || table.read(query, &index.url()).args(MIRROR).args(["--batch-size", "50"]).run();
    mirror().await.exits(0);
    table.run("update TBL set d = 2; update TBL set d = 0 where n = 300").await;
    mirror().await.exits(1).says("division by zero");
    table.run("drop table TBL").await;
    assert_eq!(index.sources().await, vec![r#"{"part":10}"#; 300]);
}

#[tokio::test]
async fn each_document_needs_an_id_of_its_own() {
    let sides = Sides::new();
    sides.sandbox.write(INPUT, "{\"_id\":\"1\"}\n{\"n\":1}\n");
    sides.mirror().run().await.exits(2).says("in.ndjson, line 2 has no _id").says("--id-field");
    sides.fill([(1, 1), (2, 1), (2, 1), (1, 2)]);
    sides.mirror().run().await.exits(1).says("line 1 and in.ndjson, line 4").says("--merge");
    assert!(!sides.to.exists().await);
    for expected in [[2, 0, 0], [0, 0, 2]] {
        sides.mirror().args(["--merge"]).run().await.exits(0);
        assert_eq!(moved(&sides.sandbox), expected);
    }
    assert_eq!(sides.held().await, [(1, 2), (2, 1)].into());
}

#[tokio::test]
async fn a_pipeline_may_rewrite_documents_but_not_their_ids() {
    for (field, value) in [("added", "x"), ("_id", "9{{n}}")] {
        let sides = Sides::new();
        let server = sides.to.server();
        let pipeline = format!("_ingest/pipeline/{}", sides.to.name());
        let processors = json!({ "processors": [{ "set": { "field": field, "value": value } }] });
        server.ok("PUT", &pipeline, Some(processors)).await;
        sides.to.create(json!({ "settings": { "default_pipeline": sides.to.name() } })).await;
        sides.fill([(1, 1), (2, 2), (3, 3)]);
        sides.mirror().args(CHECKPOINT).run().await.exits(0);
        sides.mirror().args(CHECKPOINT).run().await.exits(0);
        assert_eq!(moved(&sides.sandbox), [0, 0, 3]);

        sides.fill([(1, 1), (2, 2)]);
        let ran = sides.mirror().run().await;
        if field == "_id" {
            ran.exits(1).says("changes their ids");
            assert_eq!(sides.to.count().await, 3);
        } else {
            ran.exits(0);
            assert_eq!(sides.to.sources().await.join("").matches("added").count(), 2);
        }
        server.ok("DELETE", sides.to.name(), None).await;
        server.ok("DELETE", &pipeline, None).await;
    }
}

#[tokio::test]
async fn what_it_cannot_honour_is_refused_before_anything_is_touched() {
    let sides = Sides::new();
    sides.fill(ones(0..3));
    for option in [
        &["--cut-over"][..],
        &["--keep-versions"],
        &["--action", "create"],
        &["--shard", "0/2"],
        &["--verify-only"],
    ] {
        sides.mirror().args(option).run().await.exits(2).says(option[0]);
    }
    let followed = sides.sandbox.command(["-", &sides.to.url(), "--mirror", "--follow"]);
    followed.stdin("").run().await.exits(2).says("only once");
    assert!(!sides.to.exists().await);

    let server = sides.to.server();
    let alias = format!("alias-{}", sides.to.name());
    let stream = format!("stream-{}", sides.to.name());
    sides.to.create(json!({ "aliases": { &alias: {} } })).await;
    let template = json!({ "index_patterns": [stream], "data_stream": {} });
    server.ok("PUT", &format!("_index_template/{stream}"), Some(template)).await;
    for (name, why) in [(&*alias, "is an alias"), (&stream, "data stream"), ("by-{n}", "one index")]
    {
        sides.through(&format!("{}/{name}", server.url())).run().await.exits(2).says(why);
    }
    server.ok("DELETE", &format!("_index_template/{stream}"), None).await;
    assert_eq!(sides.to.count().await, 0);
}

#[tokio::test]
async fn a_role_that_hides_documents_of_the_target_is_refused_unless_they_may_stay() {
    let sides = Sides::on(&Server::secured());
    sides.fill([(1, 1), (2, 9)]);
    sides.mirror().run().await.exits(0);
    let grant = json!({
        "index_patterns": [sides.to.name()],
        "allowed_actions": ["indices_all"],
        "dls": json!({ "term": { "n": 1 } }).to_string(),
    });
    let cluster = ["indices:data/write/bulk", "indices:data/read/scroll*"];
    let role = json!({ "cluster_permissions": cluster, "index_permissions": [grant] });
    let url = User::with_role(role).await.url_of(&sides.to);
    sides.fill([(1, 1)]);
    let ran = sides.through(&url).run().await.exits(1);
    ran.says("document-level security").says("pass --allow-missing");
    sides.through(&url).args(["--allow-missing"]).run().await.exits(0);
    assert_eq!(sides.held().await, [(1, 1), (2, 9)].into());
}
