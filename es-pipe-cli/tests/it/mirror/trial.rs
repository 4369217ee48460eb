//! A dry run predicts the run, and changes nothing.

use es_pipe_testkit::{Fault, Proxy, Request, Server};
use serde_json::json;

use super::cluster::Clusters;
use super::{Sides, delete, setting, write};

fn is_simulation(request: &Request) -> bool {
    request.path.starts_with("/_index_template/_simulate/")
}

fn assert_changed_nothing(proxy: &Proxy) {
    for request in proxy.requests() {
        let only_asks = ["/_simulate", "search"].iter().any(|api| request.path.contains(api));
        assert!(request.method == "GET" || only_asks, "{} {}", request.method, request.path);
    }
}

#[tokio::test]
async fn every_problem_is_named_at_once_and_no_run_creates_anything() {
    let sides = Sides::new(1).await;
    let analysis = json!({
        "filter": { "same": { "type": "synonym", "synonyms_path": "absent.txt" } },
        "analyzer": {
            "wide": { "tokenizer": "standard", "filter": ["same"] },
            "asian": { "tokenizer": "kuromoji_tokenizer" },
        },
    });
    sides.sandbox.write("settings.json", json!({ "analysis": analysis }).to_string());
    let fields = json!({ "a": { "type": "text", "analyzer": "wide" }, "b": { "type": "murmur3" } });
    sides.sandbox.write("mappings.json", json!({ "properties": fields }).to_string());
    let proxy = Proxy::passing(sides.to.server().url());
    for flags in [&["--mirror", "--dry-run"][..], &["--mirror"], &["--dry-run"], &[]] {
        let command = sides.sandbox.command([sides.from.url(), proxy.url_of(&sides.to)]);
        let given = ["--settings", "settings.json", "--mappings", "mappings.json"];
        let ran = command.args(given).args(flags).run().await.exits(1);
        // The field that names the broken analyser is no problem of its own.
        ran.says("synonyms_path").says("kuromoji_tokenizer").says("murmur3").never_says("[wide]");
    }
    assert_changed_nothing(&proxy);
}

#[tokio::test]
async fn a_pipeline_that_needs_a_missing_plugin_is_named_beside_the_other_problems() {
    let minimal = Clusters::from("elasticsearch 8").await.old;
    let sides = Sides::between(&Server::shared(), &minimal, 1).await;
    let name = sides.from.name();
    let old = sides.from.server();
    let pipeline = json!({ "processors": [{ "user_agent": { "field": "agent" } }] });
    old.ok("PUT", &format!("_ingest/pipeline/{name}"), Some(pipeline)).await;
    old.ok("PUT", &format!("{name}/_settings"), Some(json!({ "default_pipeline": name }))).await;
    let joined = json!({ "properties": { "link": { "type": "join", "relations": { "a": "b" } } } });
    old.ok("PUT", &format!("{name}/_mapping"), Some(joined)).await;
    let dry = sides.mirror().args(["--dry-run"]).run().await;
    let real = sides.mirror().run().await;
    old.ok("DELETE", &format!("_ingest/pipeline/{name}"), None).await;

    for ran in [dry, real] {
        ran.exits(1).says("[user_agent]").says("[join]");
    }
    assert!(!sides.to.exists().await);
}

#[tokio::test]
async fn like_indices_are_tried_once_and_what_stays_behind_is_listed() {
    let clusters = Clusters::from("opensearch 2").await;
    let indices = ["a", "b", "c", "hidden"].map(|end| clusters.both(end));
    for [from, _] in &indices {
        let is_hidden = from.name().ends_with("hidden");
        from.create(json!({ "settings": { "hidden": is_hidden }, "aliases": { format!("{}-alias", from.name()): { "is_hidden": is_hidden } } })).await;
        from.load([r#"{"n":1}"#]).await;
    }
    clusters.define("_ingest/pipeline", "spare", json!({ "processors": [] })).await;
    let proxy = Proxy::passing(clusters.new.url());
    let input = format!("{}/{}-*", clusters.old.url(), clusters.prefix);
    let output = format!("{}/{{_index}}", proxy.url());
    let dry_run = || clusters.sandbox.command([&input, &output, "--dry-run"]);
    for flag in ["--mirror", "--with-definitions"] {
        let plan = dry_run().args([flag]).run().await.exits(0).stdout;
        for line in [
            &format!("{}, which is hidden", clusters.name("hidden")),
            &format!("the ingest pipeline {}, which no index", clusters.name("spare")),
            "users and roles",
            "Disk: about ",
            "Time: under a minute",
        ] {
            assert!(plan.contains(line), "no {line:?} in {plan}");
        }
    }
    assert_eq!(proxy.requests().iter().filter(|it| is_simulation(it)).count(), 2);

    clusters.sandbox.write("many.json", r#"{"number_of_shards":200,"number_of_replicas":9}"#);
    let ran = dry_run().args(["--mirror", "--settings", "many.json"]).run().await;
    ran.exits(1).says("the 6000 shards").says("cluster.max_shards_per_node");
    assert_changed_nothing(&proxy);
    drop(indices);
    clusters.clean_up().await;
}

#[tokio::test]
async fn a_loss_that_the_run_would_refuse_fails_the_dry_run() {
    let sides = Sides::new(100).await;
    sides.mirror().run().await.exits(0);
    write(&sides.from, (0..60).map(delete)).await;
    let dry_run = || sides.mirror().args(["--dry-run"]);
    let ran = dry_run().run().await.exits(1).says("from 100 documents to 40").says("--max-shrink");
    assert!(ran.stdout.contains("Would be refused:"), "{}", ran.stdout);
    dry_run().args(["--max-shrink", "70%"]).run().await.exits(0);
    assert_eq!(sides.to.count().await, 100);
}

#[tokio::test]
async fn a_target_that_trims_its_source_is_not_taken_over_unasked() {
    let sides = Sides::new(1).await;
    sides.to.create(json!({ "mappings": { "_source": { "excludes": ["secret"] } } })).await;
    let take_over = || sides.mirror().args(["--take-over"]);
    take_over().args(["--dry-run"]).run().await.exits(1).says("trim _source");
    take_over().run().await.exits(1).says("trim _source");
    take_over().args(["--allow-missing"]).run().await.exits(0);
}

#[tokio::test]
async fn replicas_fill_the_zones_of_a_cluster_that_insists() {
    let sides = Sides::new(3).await;
    let zones = Proxy::start(sides.to.server().url(), |request| {
        let asks_for =
            |count| request.text().contains(&format!(r#""index.number_of_replicas":"{count}""#));
        let reason = "Validation Failed: 1: expected total copies needs to be a multiple of total \
                      awareness attributes [3];";
        let error = json!({ "error": { "type": "illegal_argument_exception", "reason": reason } });
        if asks_for(0) || asks_for(1) { Fault::json(400, error) } else { Fault::Pass }
    });
    let mirror = || sides.through(&sides.from.url(), &zones.url_of(&sides.to));
    let plan = mirror().args(["--dry-run"]).run().await.exits(0).stdout;
    assert!(plan.contains("index.number_of_replicas is 2"), "{plan}");
    mirror().args(["--cut-over"]).run().await.exits(0);
    sides.assert_equal().await;
    assert_eq!(setting(&sides.to, "index.number_of_replicas").await, "2");
    assert_eq!(setting(&sides.to, "index.refresh_interval").await, "1h");
}
