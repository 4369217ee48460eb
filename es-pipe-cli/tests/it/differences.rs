//! What `--verify` takes for a difference, and how every job tells of it.

use es_pipe_testkit::{Server, TestIndex, unique_name};
use serde_json::{Value, json};

use crate::support::{Sandbox, documents};

/// The file that a failed comparison writes, sorted by the kind of difference and the id.
async fn differences(sandbox: &Sandbox, input: &str, output: &str, flags: &[&str]) -> Vec<Value> {
    let command = sandbox.command([input, output, "--verify-only", "--differences", "found.json"]);
    let ran = command.args(flags).run().await;
    ran.exits(1).says("not verified: the output differs from the input");
    let mut lines = documents(&sandbox.read("found.json"));
    lines.sort_by_key(|line| format!("{} {}", line["difference"], line["_id"]));
    lines
}

async fn put(index: &TestIndex, path: &str, document: Value) {
    index.server().ok("PUT", &format!("{}/_doc/{path}", index.name()), Some(document)).await;
}

#[tokio::test]
async fn every_job_writes_its_differences_in_one_format() {
    let sandbox = Sandbox::new();
    let from = Server::shared().index("from");
    put(&from, "same", json!({ "a": 1, "z": 2 })).await;
    put(&from, "changed?routing=r", json!({ "a": 1, "b": { "c": 1, "d": 1 } })).await;
    put(&from, "lost%22?refresh", json!({})).await;
    for output in ["from/", "from.ndjson"] {
        sandbox.run([&from.url(), output]).await.exits(0);
    }
    let expected = |index: &str| {
        [
            json!({
                "difference": "different", "_index": index, "_id": "changed", "_routing": "r",
                "fields": ["b.d", "e"],
            }),
            json!({ "difference": "extra", "_index": index, "_id": "stray" }),
            json!({ "difference": "missing", "_index": index, "_id": "lost\"" }),
        ]
    };
    for server in Server::all() {
        let to = server.index("to");
        to.load_with_ids([("same", r#"{"z":2, "a":1}"#), ("stray", "{}")]).await;
        put(&to, "changed?routing=r", json!({ "a": 1, "b": { "c": 1, "d": 2 }, "e": 0 })).await;
        for input in [&from.url(), "from/", "from.ndjson"] {
            let found = differences(&sandbox, input, &to.url(), &[]).await;
            assert_eq!(found, expected(to.name()), "{input} to {}", server.url());
        }
    }

    // A backup and a file, which have the documents as they were before these changes.
    let url = from.url();
    from.server().ok("DELETE", &format!("{}/_doc/lost%22", from.name()), None).await;
    put(&from, "changed?routing=r&refresh", json!({ "a": 1, "b": { "c": 1 }, "e": 0 })).await;
    for (output, index) in [("from/", Some(from.name())), ("from.ndjson", None)] {
        let found = differences(&sandbox, &url, output, &[]).await;
        let mut extra = json!({ "difference": "extra", "_id": "lost\"" });
        if let Some(index) = index {
            extra["_index"] = index.into();
        }
        assert_eq!(found, [expected(from.name())[0].clone(), extra], "{output}");
    }
}

#[tokio::test]
async fn a_record_without_an_id_counts_only_in_its_own_index_and_is_named_by_its_line() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let name = unique_name("placed");
    let [_right, wrong] = ["a", "b"].map(|end| server.adopt(&format!("{name}-{end}")));
    sandbox.write("in.ndjson", r#"{"to":"a"}"#);
    put(&wrong, "1", json!({ "to": "a" })).await;
    assert_eq!(
        differences(&sandbox, "in.ndjson", &format!("{}/{name}-{{to}}", server.url()), &[]).await,
        [
            json!({ "difference": "extra", "_index": wrong.name(), "_id": "1" }),
            json!({ "difference": "missing", "_index": format!("{name}-a"), "record": "in.ndjson, line 1" }),
        ]
    );
}

#[tokio::test]
async fn an_alias_is_a_target_and_its_extra_documents_are_named_after_a_change_of_ids() {
    let sandbox = Sandbox::new();
    let server = Server::shared();
    let [from, to] = ["from", "to"].map(|name| server.index(name));
    let alias = unique_name("alias");
    to.create(json!({ "aliases": { &alias: {} } })).await;
    from.load_with_ids([("1", r#"{"sku":"a"}"#), ("2", r#"{"sku":"b"}"#)]).await;
    let output = format!("{}/{alias}", server.url());
    let flags = ["--id-field", "sku"];
    sandbox.run([&from.url(), "from.ndjson"]).await.exits(0);
    for input in [&from.url(), "from.ndjson"] {
        let command = sandbox.command([input, &output, "--verify"]).args(flags);
        command.run().await.exits(0).says("2 of 2 documents are the same");
    }
    put(&to, "1", json!({ "sku": "a" })).await;
    assert_eq!(
        differences(&sandbox, &from.url(), &output, &flags).await,
        [json!({ "difference": "extra", "_index": alias, "_id": "1" })]
    );
}
