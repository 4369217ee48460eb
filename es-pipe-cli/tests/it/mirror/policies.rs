//! Lifecycle policies. No test server has them, so proxies answer for their APIs.

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex};
use serde_json::{Value, json};

use super::Sides;
use super::cluster::Clusters;

const ILM: &str = "/_ilm/policy";
const ISM: &str = "/_plugins/_ism/policies";

fn phases() -> Value {
    json!({ "phases": { "delete": { "min_age": "30d", "actions": { "delete": {} } } } })
}

/// Shows the index under the policy `month`.
fn managing(index: &TestIndex, is_elasticsearch: bool) -> Proxy {
    let name = index.name().to_owned();
    Proxy::start(index.server().url(), move |request| match request.path.as_str() {
        ILM => Fault::json(200, json!({ "month": { "version": 3, "policy": phases() } })),
        ISM => {
            let policy = json!({ "policy_id": "month", "schema_version": 9, "states": [] });
            Fault::json(200, json!({ "policies": [{ "_id": "month", "policy": policy }] }))
        }
        path if path.starts_with("/_plugins/_ism/explain/") => Fault::json(
            200,
            json!({ &name: { "index.plugins.index_state_management.policy_id": "month" } }),
        ),
        path if path[1..] == name
            && is_elasticsearch
            && request.param("flat_settings").is_some() =>
        {
            let name = name.clone();
            Fault::rewrite_json(move |found| {
                found[&name]["settings"]["index.lifecycle.name"] = "month".into()
            })
        }
        _ => Fault::Pass,
    })
}

/// Has no policy, and takes any.
fn accepting(server: &Server) -> Proxy {
    Proxy::start(server.url(), |request| match request.path.as_str() {
        ILM | ISM => Fault::json(
            200,
            if request.path == ISM { json!({ "policies": [] }) } else { json!({}) },
        ),
        _ if request.path.ends_with("/month") || starts_policy(request) => {
            Fault::json(200, json!({ "acknowledged": true }))
        }
        _ => Fault::Pass,
    })
}

fn starts_policy(request: &Request) -> bool {
    [r#"{"index.lifecycle.name":"month"}"#, r#"{"policy_id":"month"}"#].contains(&&*request.text())
}

#[tokio::test]
async fn within_one_vendor_a_policy_comes_along_and_begins_only_at_the_end() {
    let elasticsearch = Clusters::from("elasticsearch 8").await.old;
    for (server, api, policy) in
        [(elasticsearch, ILM, phases()), (Server::shared(), ISM, json!({ "states": [] }))]
    {
        for is_mirror in [true, false] {
            let sides = Sides::between(&server, &server, 1).await;
            let old = managing(&sides.from, api == ILM);
            let new = accepting(&server);
            let [from, to] = [old.url_of(&sides.from), new.url_of(&sides.to)];
            if is_mirror {
                sides.through(&from, &to).run().await.exits(0).never_says(": the lifecycle policy");
                assert!(!new.requests().iter().any(starts_policy));
                sides.through(&from, &to).args(["--cut-over"]).run().await.exits(0);
            } else {
                sides.sandbox.run([&from, "nightly/"]).await.exits(0);
                sides.sandbox.run(["nightly/", &to, "--with-definitions"]).await.exits(0);
            }

            let requests = new.requests();
            let created = requests.iter().position(|it| it.path == format!("{api}/month")).unwrap();
            assert_eq!(requests[created].json(), json!({ "policy": policy }));
            let started = requests.iter().position(starts_policy).unwrap();
            assert!(requests[started].path.contains(sides.to.name()));
            assert!(
                created < started && requests.iter().rposition(Request::is_bulk) < Some(started)
            );
            let age =
                if api == ILM { "index.lifecycle.origination_date" } else { "index.creation_date" };
            assert_eq!(
                super::setting(&sides.to, age).await,
                super::setting(&sides.from, "index.creation_date").await
            );
        }
    }
}

#[tokio::test]
async fn across_vendors_it_is_named_before_anything_moves() {
    let elasticsearch = Clusters::from("elasticsearch 8").await.old;
    let servers = [elasticsearch, Server::shared()];
    for from in 0..2 {
        let sides = Sides::between(&servers[from], &servers[1 - from], 1).await;
        let old = managing(&sides.from, from == 0);
        let mirror = || sides.through(&old.url_of(&sides.from), &sides.to.url());
        let plan = mirror().args(["--dry-run"]).run().await.exits(0).stdout;
        let left_behind = plan.split_once("Left behind:").unwrap().1;
        assert!(left_behind.contains("the lifecycle policy month"), "{plan}");
        mirror().run().await.exits(0).says("the lifecycle policy month");
    }
}
