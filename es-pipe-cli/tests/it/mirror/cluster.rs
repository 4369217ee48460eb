//! Many indices, and what belongs to them, to another cluster.

use es_pipe_testkit::{Server, TestIndex, unique_name};
use serde_json::{Value, json};

use super::{CHECKPOINT, IN_FULL, contents, delete, put, setting, try_to_write, write};
use crate::support::{Command, Sandbox};

/// Two clusters, on which everything of a test's has one prefix.
pub(super) struct Clusters {
    pub(super) sandbox: Sandbox,
    pub(super) old: Server,
    pub(super) new: Server,
    pub(super) prefix: String,
}

impl Clusters {
    /// From the other server whose version starts so, to the main one.
    pub(super) async fn from(version: &str) -> Self {
        for old in Server::others() {
            if old.version().await.starts_with(version) {
                return Self {
                    sandbox: Sandbox::new(),
                    old,
                    new: Server::shared(),
                    prefix: unique_name("move"),
                };
            }
        }
        panic!("none of the other servers is {version}");
    }

    pub(super) fn name(&self, end: &str) -> String {
        format!("{}-{end}", self.prefix)
    }

    /// The index of this name on both sides.
    pub(super) fn both(&self, end: &str) -> [TestIndex; 2] {
        [&self.old, &self.new].map(|server| server.adopt(&self.name(end)))
    }

    pub(super) async fn define(&self, api: &str, end: &str, body: Value) {
        self.old.ok("PUT", &format!("{api}/{}", self.name(end)), Some(body)).await;
    }

    pub(super) fn mirror(&self) -> Command {
        let input = format!("{}/{}-*", self.old.url(), self.prefix);
        self.sandbox.command([&input, self.new.url(), "--mirror", "--checkpoint", CHECKPOINT])
    }

    /// After the indices are dropped.
    pub(super) async fn clean_up(&self) {
        let templates = ["_index_template", "_component_template", "_template"];
        for api in templates.into_iter().chain(["_ingest/pipeline", "_search/pipeline"]) {
            for server in [&self.old, &self.new] {
                server.request("DELETE", &format!("{api}/{}-*", self.prefix), None).await;
            }
        }
    }
}

#[tokio::test]
async fn indices_keep_their_names_templates_and_aliases_as_they_roll_over() {
    let clusters = Clusters::from("elasticsearch 7").await;
    let Clusters { old, new, .. } = &clusters;
    let (alias, pattern) = (clusters.name("logs"), clusters.name("logs-*"));
    let mappings = json!({ "properties": { "labels": { "type": "flattened" } } });
    clusters
        .define("_component_template", "part", json!({ "template": { "mappings": mappings } }))
        .await;
    let template = json!({ "index_patterns": [pattern], "composed_of": [clusters.name("part")] });
    clusters.define("_index_template", "whole", template).await;
    let (first, second) = (clusters.both("logs-1"), clusters.both("logs-000002"));
    first[0].create(json!({ "aliases": { &alias: { "is_write_index": true } } })).await;
    write(&first[0], [put(1, json!({ "labels": { "a": "b" } })), put(2, json!({}))]).await;
    first[0].refresh().await;

    let plan = clusters.mirror().args(["--dry-run"]).run().await.exits(0).stdout;
    for line in [
        ": 2 documents",
        "labels goes from flattened to flat_object",
        "the component template",
        "the alias",
    ] {
        assert!(plan.contains(line), "no {line:?} in {plan}");
    }
    assert!(!first[1].exists().await && clusters.sandbox.files().is_empty());
    clusters.mirror().run().await.exits(0);

    old.ok("POST", &format!("{alias}/_rollover"), None).await;
    let added = json!({ "properties": { "port": { "type": "short" } } });
    old.ok("PUT", &format!("{}/_mapping", first[0].name()), Some(added)).await;
    assert!(try_to_write(old, &alias, [put(3, json!({}))]).await);
    write(&first[0], [delete(1), put(4, json!({ "port": 80 }))]).await;
    clusters.mirror().run().await.exits(0).never_says(IN_FULL).never_says("left behind");
    for [from, to] in [&first, &second] {
        assert_eq!(contents(to).await, contents(from).await);
    }
    let aliases = async |server: &Server| server.ok("GET", &format!("_alias/{alias}"), None).await;
    assert_eq!(aliases(new).await, aliases(old).await);
    let mapped = new.ok("GET", first[1].name(), None).await[first[1].name()]["mappings"].take();
    assert_eq!(
        mapped["properties"],
        json!({ "labels": { "type": "flat_object" }, "port": { "type": "short" } })
    );
    let made = new.ok("POST", &format!("_index_template/_simulate_index/{alias}-9"), None).await;
    assert_eq!(made["template"]["mappings"]["properties"]["labels"]["type"], "flat_object");

    old.ok("POST", &format!("{}/_close", first[0].name()), None).await;
    clusters.mirror().run().await.exits(1).says("is now closed");
    old.ok("DELETE", first[0].name(), None).await;
    clusters.mirror().run().await.exits(0).says("its target stays as it is");
    assert_eq!(first[1].count().await, 2);
    drop((first, second));
    clusters.clean_up().await;
}

#[tokio::test]
async fn a_data_stream_stays_one_and_its_pipelines_run_once() {
    let clusters = Clusters::from("opensearch 2").await;
    let (name, [from, to]) = (clusters.name("events"), clusters.both("events"));
    let appending = |field| json!({ "processors": [{ "append": { "field": field, "value": 1 } }] });
    clusters.define("_ingest/pipeline", "inner", appending("default")).await;
    let outer = json!({ "processors": [{ "pipeline": { "name": clusters.name("inner") } }] });
    clusters.define("_ingest/pipeline", "outer", outer).await;
    clusters.define("_ingest/pipeline", "last", appending("final")).await;
    let settings = json!({ "default_pipeline": clusters.name("outer"), "final_pipeline": clusters.name("last") });
    let template = json!({ "index_patterns": [&name], "data_stream": {}, "template": { "settings": settings } });
    clusters.define("_index_template", "stream", template).await;
    let events = |numbers: std::ops::Range<u32>| {
        numbers.map(|n| json!({ "@timestamp": "2025-01-01", "n": n }))
    };
    let roll_over =
        async |server: &Server| server.ok("POST", &format!("{name}/_rollover"), None).await;
    from.load(events(0..5)).await;
    clusters.mirror().run().await.exits(0);

    roll_over(&clusters.old).await;
    roll_over(&clusters.new).await;
    from.load(events(5..8)).await;
    let only = |n: u32| Some(json!({ "query": { "term": { "n": n } } }));
    clusters.old.ok("POST", &format!("{name}/_delete_by_query"), only(1)).await;
    clusters.old.ok("POST", &format!("{name}/_update_by_query"), only(2)).await;
    clusters.mirror().args(["--cut-over"]).run().await.exits(0).never_says(IN_FULL);
    assert_eq!((to.count().await, contents(&to).await), (7, contents(&from).await));

    clusters.new.ok("GET", &format!("_data_stream/{name}"), None).await;
    to.load(events(9..10)).await;
    let newest = to
        .documents()
        .await
        .into_iter()
        .map(|each| each.json())
        .find(|each| each["n"] == 9)
        .unwrap();
    assert_eq!((&newest["default"], &newest["final"]), (&json!([1]), &json!([1])));
    drop((from, to));
    clusters.clean_up().await;
}

#[tokio::test]
async fn what_cannot_be_carried_is_named_before_any_data_moves() {
    let clusters = Clusters::from("elasticsearch 8").await;
    let (plain, sparse) = (clusters.both("a"), clusters.both("b"));
    let system = clusters.old.adopt(&format!(".{}", clusters.name("c")));
    system.create(json!({})).await;
    plain[0].load(["{}"]).await;
    sparse[0]
        .create(json!({ "mappings": { "properties": { "v": { "type": "sparse_vector" } } } }))
        .await;
    let input = format!("{}/*{}-*", clusters.old.url(), clusters.prefix);
    let mirror = || clusters.sandbox.command([&input, clusters.new.url(), "--mirror"]);
    let plan = mirror().args(["--dry-run"]).run().await.exits(1).stdout;
    assert!(plan.contains("Cannot be carried:") && plan.contains("it is a system index"), "{plan}");
    mirror().run().await.exits(1).says("v is of type sparse_vector");
    assert!(!plain[1].exists().await);

    sparse[1]
        .create(json!({ "mappings": { "properties": { "v": { "type": "rank_features" } } } }))
        .await;
    mirror().args(["--take-over"]).run().await.exits(0);
    assert_eq!(
        (plain[1].count().await, setting(&sparse[1], "index.number_of_replicas").await),
        (1, json!("0"))
    );
    assert_eq!(clusters.new.request("HEAD", system.name(), None).await.0, 404);
}
