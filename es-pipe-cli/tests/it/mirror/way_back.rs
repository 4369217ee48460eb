//! The mirror that undoes a cut-over.

use es_pipe_testkit::{Proxy, Server, unique_name};
use serde_json::{Value, json};

use super::{
    CHECKPOINT, Gate, IN_FULL, LiveWriter, Sides, contents, delete, put, setting, takes_writes,
    write,
};
use crate::support::{BINARY, Command, Sandbox, Signal, until};

/// The command that the last cut-over has given, to be run by a shell.
fn way_back(sandbox: &Sandbox) -> impl Fn() -> Command {
    let command = sandbox.report()["mirror"]["way_back_command"].take();
    let command = command.as_str().unwrap().replacen("es-pipe", BINARY, 1);
    let script = format!("exec {command} --report report.json \"$@\"");
    move || sandbox.program("sh", ["-c", &script, "sh"])
}

async fn is_blocked(sides: &Sides) -> bool {
    setting(&sides.from, "index.blocks.write").await == "true"
}

#[tokio::test]
async fn only_later_changes_go_back_and_each_cut_over_turns_the_writers_around() {
    let old = Server::others().pop().unwrap_or_else(Server::shared);
    let sides = Sides::between(&old, &Server::shared(), 600).await;
    let writer = LiveWriter::start(&sides.from, 500, 2);
    let ran = sides.mirror().args(["--cut-over"]).run().await.exits(0);
    writer.stop().await;
    ran.says(&format!("es-pipe {} {} --mirror", sides.to.url(), sides.from.url()));
    let back = way_back(&sides.sandbox);

    write(&sides.to, [put("new", json!({})), put(550, json!({ "n": 1 })), delete(551)]).await;
    back().args(["--dry-run"]).run().await.exits(0);
    back().run().await.exits(0).never_says(IN_FULL);
    assert_eq!(sides.moved(), [2, 1, 0]);
    sides.assert_equal().await;
    assert!(!takes_writes(&sides.from).await);

    let writer = LiveWriter::start(&sides.to, 500, 3);
    back().args(["--cut-over"]).run().await.exits(0).never_says(IN_FULL);
    writer.stop().await;
    sides.assert_equal().await;
    assert!(!takes_writes(&sides.to).await);

    let there_again = way_back(&sides.sandbox);
    write(&sides.from, [put("newer", json!({})), delete(552)]).await;
    there_again().run().await.exits(0).never_says(IN_FULL);
    assert_eq!(sides.moved(), [1, 1, 0]);
    sides.assert_equal().await;
}

#[tokio::test]
async fn a_forgotten_writer_is_blocked_again_or_else_keeps_its_write() {
    let sides = Sides::new(20).await;
    let gate = Gate::default();
    let proxy = gate.before(sides.from.server(), |request| request.is_bulk());
    let there = sides.through(&proxy.url_of(&sides.from), &sides.to.url());
    there.args(["--cut-over"]).run().await.exits(0);
    let back = way_back(&sides.sandbox);
    let lifts = |proxy: &Proxy| {
        let is_lift = |body: Value| body.get("index.blocks.write") == Some(&Value::Null);
        proxy.requests().iter().filter(|it| it.method == "PUT" && is_lift(it.json())).count()
    };
    back().run().await.exits(0);
    assert_eq!(lifts(&proxy), 0);

    write(&sides.to, [put("new", json!({}))]).await;
    let running = back().spawn();
    gate.reached().await;
    assert!(takes_writes(&sides.from).await);
    gate.open();
    running.wait().await.exits(1).says("something else has changed").says("--take-over");
    assert!(is_blocked(&sides).await);
    back().run().await.exits(1).says("something else has changed");
    assert_eq!(sides.from.count().await, 22);
    back().args(["--take-over"]).run().await.exits(0);
    sides.assert_equal().await;

    let following = back().args(["--follow"]).spawn();
    write(&sides.to, [delete("new")]).await;
    until("the delete", async || sides.from.count().await == 20).await;
    until("the block", async || is_blocked(&sides).await).await;
    following.signal(Signal::SIGINT);
    following.wait().await.exits(130);
}

#[tokio::test]
async fn an_old_index_that_is_in_use_again_is_left_alone() {
    let sides = Sides::new(5).await;
    sides.mirror().args(["--cut-over"]).run().await.exits(0);
    let back = way_back(&sides.sandbox);
    let path = format!("{}/_settings", sides.from.name());
    sides.from.server().ok("PUT", &path, Some(json!({ "index.blocks.write": null }))).await;
    assert!(takes_writes(&sides.from).await);
    back().run().await.exits(1).says("something else has changed");
    assert!(!is_blocked(&sides).await);
    assert_eq!(sides.from.count().await, 6);
}

#[tokio::test]
async fn names_are_mapped_back_and_a_new_index_joins_and_no_secret_is_printed() {
    let (old, new) = (Server::secured(), Server::shared());
    let (sandbox, prefix) = (Sandbox::new(), unique_name("back"));
    let pairs = ["a", "b", "c"].map(|end| {
        (old.adopt(&format!("{prefix}-{end}")), new.adopt(&format!("{prefix}-{end}-v2")))
    });
    for (from, _) in &pairs[..2] {
        write(from, (0..4).map(|id| put(id, json!({ "n": id })))).await;
    }
    let login = old.url().split(['/', '@']).nth(2).and_then(|login| login.split_once(':'));
    let (user, password) = login.unwrap();
    let input = format!("{}/{prefix}-*", old.url_without_login());
    let output = format!("{}/{{_index}}-v2", new.url());
    let there = sandbox.command([&input, &output, "--mirror", "--cut-over", "--job", "it's"]);
    let there = there.args(["--input-username", user, "--input-password", password]);
    let ran = there.args(["--checkpoint", CHECKPOINT, "--report", "report.json"]).run().await;
    ran.exits(0).says(&format!("/{prefix}-*-v2'")).never_says(password);
    assert!(!sandbox.read(CHECKPOINT).contains(password));

    for (_, to) in &pairs {
        write(to, [put("new", json!({ "n": 9 })), delete(1)]).await;
    }
    let back = way_back(&sandbox)().env("OLD_PASSWORD", password);
    back.args(["--cut-over"]).run().await.exits(0).never_says(IN_FULL);
    for (from, to) in &pairs {
        assert_eq!(contents(from).await, contents(to).await);
        assert!(takes_writes(from).await);
    }
}

#[tokio::test]
async fn a_transform_leaves_no_way_back() {
    let sides = Sides::new(5).await;
    let ran = sides.mirror().args(["--cut-over", "--rename", "n=m"]).run().await;
    ran.exits(0).says("There is no way back, since the documents were transformed");
    assert_eq!(sides.sandbox.report()["mirror"]["way_back_command"], Value::Null);
}

#[tokio::test]
async fn a_stored_cut_over_opens_and_turns_around() {
    let (server, sandbox) = (Server::shared(), Sandbox::new());
    let stored = include_str!("../../fixtures/way-back.json");
    sandbox.write(CHECKPOINT, stored.replace("http://cluster", server.url()));
    let [old, new] = ["old", "new"].map(|side| format!("{}/stored-{side}", server.url()));
    let plan = |to: &str| {
        sandbox.command([&new, to, "--mirror", "--checkpoint", CHECKPOINT, "--dry-run"]).run()
    };
    plan(&old).await.exits(1).says("no index to follow in stored-new");
    plan(&format!("{old}-2")).await.exits(1).says("with another input");
}

#[tokio::test]
async fn all_but_the_given_definitions_go_back() {
    let (old, new) = (Server::others().pop().unwrap(), Server::shared());
    let (sandbox, name) = (Sandbox::new(), unique_name("given"));
    let (from, to) = (old.adopt(&name), new.adopt(&name));
    write(&from, [put(1, json!({ "n": 1 }))]).await;
    old.ok("PUT", &format!("{name}/_alias/{name}-gone"), None).await;
    sandbox.write("settings.json", r#"{"number_of_shards": 3}"#);
    sandbox.write("mappings.json", r#"{"properties": {"n": {"type": "keyword"}}}"#);
    let there = sandbox.command([&from.url(), &to.url(), "--mirror", "--cut-over"]);
    let there = there.args(["--settings", "settings.json", "--mappings", "mappings.json"]);
    there.args(["--checkpoint", CHECKPOINT, "--report", "report.json"]).run().await.exits(0);

    let (alias, path) = (format!("{name}-live"), format!("{name}/_mapping"));
    new.ok("PUT", &format!("{name}/_alias/{alias}"), None).await;
    new.ok("DELETE", &format!("{name}/_alias/{name}-gone"), None).await;
    new.ok("PUT", &path, Some(json!({ "properties": { "at": { "type": "ip" } } }))).await;
    write(&to, [put(2, json!({ "n": 2, "at": "10.0.0.1" }))]).await;
    way_back(&sandbox)().args(["--cut-over"]).run().await.exits(0);

    let found = old.ok("GET", &alias, None).await;
    assert_eq!(found[&name]["aliases"].as_object().unwrap().len(), 1);
    let fields = &found[&name]["mappings"]["properties"];
    assert_eq!([&fields["n"]["type"], &fields["at"]["type"]], ["long", "ip"]);
    assert_eq!(setting(&from, "index.number_of_shards").await, "1");
}

#[tokio::test]
async fn an_old_index_that_refuses_the_new_mappings_keeps_only_what_means_the_same() {
    let sides = Sides::new(3).await;
    sides.mirror().args(["--cut-over"]).run().await.exits(0);
    let back = way_back(&sides.sandbox);
    let old = json!({ "at": { "type": "keyword" }, "code": { "type": "keyword", "store": true } });
    let new = json!({ "at": { "type": "ip" }, "code": { "type": "keyword" }, "port": { "type": "short" } });
    for (index, fields) in [(&sides.from, old), (&sides.to, new)] {
        let path = format!("{}/_mapping", index.name());
        index.server().ok("PUT", &path, Some(json!({ "properties": fields }))).await;
    }
    write(&sides.to, [put("new", json!({ "at": "10.0.0.1", "port": 80 }))]).await;
    let ran = back().run().await.exits(1);
    ran.says(r#"another mapping for ["at"]"#).says("pass --accept-difference at");
    assert_eq!(sides.from.count().await, 3);

    back().args(["--accept-difference", "at"]).run().await.exits(0);
    sides.assert_equal().await;
    let found = sides.from.server().ok("GET", sides.from.name(), None).await;
    assert_eq!(found[sides.from.name()]["mappings"]["properties"]["port"]["type"], "short");
}
