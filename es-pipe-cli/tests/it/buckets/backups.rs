//! A backup in a bucket.

use es_pipe_testkit::{Fault, Request, Server};
use serde_json::json;

use super::{Cloud, Fits};
use crate::support::numbered;

fn is_put_of(request: &Request, end: &str) -> bool {
    request.method == "PUT" && request.path.ends_with(end)
}

#[tokio::test]
async fn an_index_goes_to_a_bucket_and_back_and_a_missing_part_is_noticed() {
    let (cloud, server) = (Cloud::new(), Server::shared());
    let (source, target) = (server.index("backup"), server.index("restored"));
    source.create(json!({ "mappings": { "properties": { "n": { "type": "short" } } } })).await;
    source.load_with_ids((0..50).map(|n| (format!("id {n}"), json!({ "n": n })))).await;
    let (flags, folder) = (["--with-definitions", "--verify"], "@night ly+é%20#?");
    let backup = || cloud.command([&*source.url(), &format!("{folder}/")]).args(flags);
    for _ in 0..2 {
        backup().args(["--keep-last", "1"]).run().await.exits(0).says("50 of 50");
        assert_eq!(cloud.bucket.names().await.len(), 4);
    }

    let picked = format!("{folder}/{}", source.name());
    cloud.command([&*picked, &target.url()]).args(flags).run().await.exits(0).says("50 of 50");
    let mappings = server.ok("GET", target.name(), None).await[target.name()]["mappings"].take();
    assert_eq!(mappings["properties"]["n"]["type"], "short");
    cloud.command([folder, "local/"]).args(flags).run().await.exits(0).says("50 of 50");

    let names = cloud.bucket.names().await;
    cloud.bucket.delete(names.iter().find(|name| name.ends_with(".ndjson.gz")).unwrap()).await;
    assert_eq!(cloud.command([folder, "-"]).run().await.exits(1).says("is missing").stdout, "");
}

#[tokio::test]
async fn a_backup_that_is_killed_at_any_kind_of_step_resumes_and_never_harms_the_last() {
    let cloud = Cloud::new();
    cloud.sandbox.write("a.ndjson", numbered(7));
    cloud.run("a.ndjson @nightly/").await.exits(0);
    cloud.sandbox.write("a.ndjson", numbered(6000));
    let backup = "a.ndjson @nightly/ --checkpoint @jobs --part-size 3KB --batch-size 100 --rate 1500 \
                  --keep-last 1";
    let steps: [(usize, Fits); 3] = [
        (2, |request| is_put_of(request, ".piece")),
        (1, |request| is_put_of(request, ".gz")),
        (3, |request| is_put_of(request, ".0.json")),
    ];
    for (nth, step) in steps {
        cloud.kill_at(backup, nth, step).await;
        assert_eq!(cloud.run("@nightly/ -").await.exits(0).stdout, numbered(7));
    }
    cloud.kill_at(backup, 1, |request| is_put_of(request, "manifest.json")).await;
    cloud.run(backup).await.exits(0);

    assert!(cloud.run("@nightly/ -").await.exits(0).stdout == numbered(6000));
    let manifest = cloud.text("nightly/es-pipe-manifest.json").await;
    let names = cloud.bucket.names().await;
    let unlisted = names.iter().filter(|name| !manifest.contains(&name["nightly/".len()..]));
    assert_eq!(Vec::from_iter(unlisted), ["jobs/default.0.json", "nightly/es-pipe-manifest.json"]);
}

#[tokio::test]
async fn passing_faults_cost_nothing_and_a_lasting_one_keeps_the_last_backup() {
    let cloud = Cloud::new();
    cloud.sandbox.write("a.ndjson", numbered(300));
    let every_other = |faults: [fn() -> Fault; 2]| {
        move |request: &Request| match request.number % 4 {
            1 => faults[0](),
            3 => faults[1](),
            _ => Fault::Pass,
        }
    };
    let backup =
        "a.ndjson @nightly/ --part-size 1 --batch-size 100 --checkpoint @jobs --start-over";
    cloud
        .run_with(backup, every_other([|| Fault::status(503), || Fault::DropAfter]))
        .await
        .exits(0);
    let mut puts = 0;
    let lose_replies = move |request: &Request| {
        puts += usize::from(is_put_of(request, ".json"));
        if is_put_of(request, ".json") && puts % 3 != 0 { Fault::DropAfter } else { Fault::Pass }
    };
    cloud.run_with(backup, lose_replies).await.exits(0);

    cloud.sandbox.write("a.ndjson", numbered(5));
    let full = |request: &Request| {
        if is_put_of(request, ".gz") { Fault::status(500) } else { Fault::Pass }
    };
    cloud
        .run_with("a.ndjson @nightly/ --retry-for 1s", full)
        .await
        .exits(1)
        .says("cannot write s3://");
    let read = cloud
        .run_with("@nightly/ -", every_other([|| Fault::status(429), || Fault::DropBefore]))
        .await;
    assert_eq!(read.exits(0).stdout, numbered(300));
}

#[tokio::test]
async fn a_load_takes_a_backup_or_an_object_from_a_bucket() {
    let cloud = Cloud::new();
    let index = Server::shared().index("loaded");
    for (address, count) in [("@nightly/", 7), ("@data.ndjson.gz", 9)] {
        cloud.sandbox.write("a.ndjson", numbered(count));
        cloud.command(["a.ndjson", address]).run().await.exits(0);
        let url = index.server().url();
        let load = ["load", "-url", url, "-index", index.name(), "-delete", "-data", address];
        cloud.command(load).run().await.exits(0);
        assert_eq!(index.count().await, count as u64);
    }
}
