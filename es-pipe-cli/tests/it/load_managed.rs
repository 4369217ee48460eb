//! Enrich policies and transforms, on a full Elasticsearch or a double of its APIs.

use es_pipe_core::{ErrorKind, StreamSource};
use es_pipe_lifecycle::{DataAction, Load, LoadErrorKind};
use es_pipe_testkit::{Fault, FullCluster, Proxy, Server, TestIndex};
use serde_json::{Value, json};

use crate::contracts::client;
use crate::load::{failing_at, files, load};
use crate::support::{Ran, Sandbox};

const ALL_FILES: &str = "-mappings mappings.json -pipelines pipelines.json -policies policies.json -transforms transforms.json";

/// An index with a policy that reads it, a pipeline that uses the policy, and a transform.
struct Project {
    sandbox: Sandbox,
    index: TestIndex,
    cluster: FullCluster,
}

impl Project {
    fn new() -> Self {
        let cluster = FullCluster::start();
        let project = Self { sandbox: files(), index: cluster.server().index("managed"), cluster };
        project.declare_policy("n");
        let enrich = json!({ "enrich": { "policy_name": "${INDEX}-who", "field": "n", "target_field": "who" } });
        project.sandbox.write("pipelines.json", json!({ "${INDEX}-in": { "processors": [] }, "${INDEX}-look": { "processors": [enrich] } }).to_string());
        let sync = json!({ "time": { "field": "at" } });
        let body = json!({ "source": { "index": "${INDEX}" }, "dest": { "index": "${INDEX}-out" }, "latest": { "unique_key": ["n"], "sort": "at" }, "sync": sync });
        let transforms = json!({ "${INDEX}-last": { "source_index": "${INDEX}", "body": body }, "${INDEX}-not": { "source_index": "other", "body": body } });
        project.sandbox.write("transforms.json", transforms.to_string());
        project.sandbox.write(
            "mappings.json",
            r#"{"properties":{"n":{"type":"integer"},"at":{"type":"date"}}}"#,
        );
        project
    }

    fn declare_policy(&self, field: &str) {
        let policy = json!({ "match": { "indices": "${INDEX}", "match_field": "n", "enrich_fields": [field] } });
        self.sandbox.write("policies.json", json!({ "${INDEX}-who": policy }).to_string());
    }

    async fn run(&self, flags: &str) -> Ran {
        self.run_at(self.cluster.server().url(), flags).await
    }

    async fn run_at(&self, url: &str, flags: &str) -> Ran {
        load(&self.sandbox, url, self.index.name(), &format!("{ALL_FILES} {flags}")).run().await
    }

    async fn get(&self, path: &str) -> Value {
        self.cluster.server().request("GET", &path.replace('$', self.index.name()), None).await.1
    }

    async fn policies(&self) -> Vec<String> {
        let all = self.get("_enrich/policy").await;
        let names = all["policies"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|policy| policy["config"]["match"]["name"].as_str());
        names.filter(|name| name.starts_with(self.index.name())).map(Into::into).collect()
    }

    /// Asserts that all is as declared, and gives the policy's name.
    async fn assert_converged(&self, documents: u64) -> String {
        let [policy] = <[String; 1]>::try_from(self.policies().await).unwrap();
        let pipeline =
            self.get("_ingest/pipeline/$-look").await[format!("{}-look", self.index.name())].take();
        assert_eq!(pipeline["processors"][0]["enrich"]["policy_name"], policy);
        assert!(["started", "indexing"].contains(
            &self.get("_transform/$-last/_stats").await["transforms"][0]["state"].as_str().unwrap()
        ));
        assert_eq!(
            (&self.get("_transform/$-not").await["status"], self.index.count().await),
            (&json!(404), documents)
        );
        policy
    }

    async fn nuke(self) {
        self.run("-nuke").await.exits(0);
        assert_eq!((self.policies().await, self.index.exists().await), (vec![], false));
        assert_eq!(
            (
                self.get("_ingest/pipeline/$-*").await,
                &self.get("_transform/$-last").await["status"]
            ),
            (json!({}), &json!(404))
        );
    }
}

#[tokio::test]
async fn a_changed_policy_gets_a_new_name_and_the_old_one_is_collected() {
    let project = Project::new();
    project.run("-add -data old.json -sync-managed -enrich -wait-transforms").await.exits(0);
    let first = project.assert_converged(3).await;
    project.run("-sync-managed").await.exits(0);
    assert_eq!(project.assert_converged(3).await, first);

    let enrich_index = async |policy: &str| project.get(&format!("_alias/.enrich-{policy}")).await;
    let before = enrich_index(&first).await;
    project
        .run(&format!("-flush -data new.json -enrich={}-who,unknown", project.index.name()))
        .await
        .exits(0)
        .says("unknown");
    assert_ne!(enrich_index(&first).await, before);

    project.declare_policy("at");
    project.run("-delete -data old.json -sync-managed").await.exits(0);
    assert_ne!(project.assert_converged(3).await, first);
    project.nuke().await;
}

#[tokio::test]
async fn a_foreign_pipeline_stops_a_delete_before_it_begins_and_a_nuke_removes_it() {
    let project = Project::new();
    project.run("-add -data old.json -sync-managed").await.exits(0);
    let (server, policy) = (project.cluster.server(), project.assert_converged(3).await);
    let foreign = server.index("foreign");
    let processors = json!({ "processors": [{ "enrich": { "policy_name": policy, "field": "n", "target_field": "who" } }] });
    server.ok("PUT", &format!("_ingest/pipeline/{}", foreign.name()), Some(processors)).await;
    foreign
        .create(
            json!({ "settings": { "default_pipeline": foreign.name(), "number_of_replicas": 0 } }),
        )
        .await;

    project.run("-delete -data new.json -sync-managed").await.exits(1).says(foreign.name());
    project.assert_converged(3).await;
    project.run("-nuke").await.exits(0);
    assert!(
        !project
            .get(&format!("{}/_settings", foreign.name()))
            .await
            .to_string()
            .contains("default_pipeline")
    );
    assert_eq!(project.get(&format!("_ingest/pipeline/{}", foreign.name())).await, json!({}));
    drop(foreign);
    project.nuke().await;
}

#[tokio::test]
async fn a_rerun_converges_after_a_failure_at_any_request() {
    let (project, flags) = (Project::new(), "-delete -data new.json -sync-managed -enrich");
    project.run(flags).await.exits(0);
    for number in 0.. {
        let proxy = failing_at(project.cluster.server(), number, number % 2 == 1);
        let ran = project.run_at(proxy.url(), flags).await;
        if proxy.requests().len() <= number {
            ran.exits(0);
            break;
        }
        // To wait for a lock that could not be released would only take time.
        drop(project.cluster.server().adopt(&format!("{}-es_pipe_lock", project.index.name())));
        if ran.code == 0 {
            ran.says("the lock stays");
            project.assert_converged(5).await;
            continue;
        }
        ran.exits(1);
        project.run(flags).await.exits(0);
        project.assert_converged(5).await;
    }
    project.nuke().await;
}

#[tokio::test]
async fn a_cluster_without_enrich_gets_a_warning_and_the_rest_of_the_run() {
    let project = Project::new();
    let flags = "-add -data old.json -sync-managed -enrich -policies policies.json";
    load(&project.sandbox, Server::shared().url(), project.index.name(), flags)
        .run()
        .await
        .exits(0)
        .says("no enrich APIs");
    assert_eq!(Server::shared().adopt(project.index.name()).count().await, 3);
}

#[tokio::test]
async fn the_library_takes_values_in_memory_and_says_which_part_failed() {
    let cluster = FullCluster::start();
    let index = cluster.server().index("library");
    let policies = json!({ "${INDEX}-who": { "match": { "indices": "${INDEX}", "match_field": "n", "enrich_fields": ["n"] } } });
    let load = || Load::new(client(cluster.server()), index.name()).policies(policies.clone());
    let data = |value: Value| StreamSource::from_values([json!({ "n": value })]);
    let mappings = |kind| json!({ "properties": { "n": { "type": kind } } });

    let report = load().mappings(mappings("long")).data(data(1.into())).load_data().await.unwrap();
    assert_eq!(
        (report.write_index(), report.documents().unwrap().written()),
        (Some(index.name()), 1)
    );
    load().sync_managed().await.unwrap();
    assert_eq!(load().execute_enrich().await.unwrap().enrich_succeeded().len(), 1);

    assert_eq!(load().run().await.unwrap_err().kind(), LoadErrorKind::InvalidOptions);
    assert_eq!(
        load()
            .mappings(mappings("text"))
            .data(data(1.into()))
            .load_data()
            .await
            .unwrap_err()
            .kind(),
        LoadErrorKind::IndexOperation
    );
    assert_eq!(
        load()
            .pipelines(json!({ "${INDEX}": { "processors": [{ "nope": {} }] } }))
            .sync_managed()
            .await
            .unwrap_err()
            .kind(),
        LoadErrorKind::ManagedResource
    );
    let rejected = load().data(data("x".into())).load_data().await.unwrap_err();
    assert_eq!(
        (rejected.kind(), rejected.error().kind()),
        (LoadErrorKind::BulkFailure, ErrorKind::Rejected)
    );
    load()
        .data(StreamSource::from_values([json!({ "m": 1 })]))
        .action(DataAction::Delete)
        .run()
        .await
        .unwrap();
    assert_eq!(load().execute_enrich().await.unwrap_err().kind(), LoadErrorKind::EnrichExecution);
    load().nuke(true).run().await.unwrap();
}

#[tokio::test]
async fn enrich_needs_no_right_to_follow_its_task() {
    let project = Project::new();
    let proxy = Proxy::start(project.cluster.server().url(), |request| {
        if request.path.starts_with("/_tasks") { Fault::status(403) } else { Fault::Pass }
    });
    project.run_at(proxy.url(), "-add -data old.json -sync-managed").await.exits(0);
    project.assert_converged(3).await;
    assert_eq!(proxy.requests().iter().filter(|it| it.path.ends_with("_execute")).count(), 1);
    project.nuke().await;
}
