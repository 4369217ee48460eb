//! `es-pipe load` on a plain index.

use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use serde_json::{Value, json};

use crate::support::{Command, Sandbox, numbered, sorted_lines};

pub(crate) fn load(sandbox: &Sandbox, url: &str, index: &str, flags: &str) -> Command {
    sandbox.command(["load", "-url", url, "-index", index]).args(flags.split_whitespace())
}

/// A folder with `old.json` (3 documents), `new.json` (5), mappings and settings.
pub(crate) fn files() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", numbered(3));
    sandbox.write("new.json", format!("[{}]", numbered(5).trim().replace('\n', ",")));
    sandbox.write("mappings.json", r#"{"mappings":{"properties":{"n":{"type":"integer"}}}}"#);
    sandbox.write(
        "settings.json",
        r#"{"settings":{"index":{"refresh_interval":"7s"},"index.number_of_shards":2}}"#,
    );
    sandbox
}

async fn with_old_data(sandbox: &Sandbox, server: &Server) -> TestIndex {
    let index = server.index("load");
    load(
        sandbox,
        server.url(),
        index.name(),
        "-add -data old.json -mappings mappings.json -settings settings.json",
    )
    .run()
    .await
    .exits(0);
    index
}

async fn setting(index: &TestIndex, name: &str) -> Value {
    index.server().ok("GET", &format!("{}/_settings", index.name()), None).await[index.name()]["settings"]["index"][name].take()
}

#[tokio::test]
async fn add_flush_delete_and_nuke_do_what_they_say() {
    let (sandbox, server) = (files(), Server::shared());
    let index = with_old_data(&sandbox, &server).await;
    let uuid = setting(&index, "uuid").await;
    assert_eq!(
        [
            setting(&index, "refresh_interval").await,
            setting(&index, "number_of_shards").await,
            setting(&index, "number_of_replicas").await
        ],
        ["7s", "2", "0"]
    );
    for (flags, count, is_same_index) in [
        ("-add -data new.json", 8, true),
        ("-flush -data old.json -id n", 3, true),
        ("-add -data new.json -id n -batch 2", 5, true),
        ("-delete -data old.json -replicas 2", 3, false),
    ] {
        load(&sandbox, server.url(), index.name(), flags).run().await.exits(0);
        assert_eq!(
            (index.count().await, setting(&index, "uuid").await == uuid),
            (count, is_same_index),
            "{flags}"
        );
    }
    assert_eq!(setting(&index, "number_of_replicas").await, "2");
    load(&sandbox, server.url(), index.name(), "-flush -data -")
        .stdin(numbered(4))
        .run()
        .await
        .exits(0);
    assert_eq!(index.sources().await, sorted_lines(&numbered(4)));
    load(&sandbox, server.url(), index.name(), "-nuke").run().await.exits(0);
    assert!(!index.exists().await);
}

#[tokio::test]
async fn an_index_is_replaced_on_every_other_server() {
    let sandbox = files();
    for server in Server::others() {
        let index = with_old_data(&sandbox, &server).await;
        load(&sandbox, server.url(), index.name(), "-delete -data new.json").run().await.exits(0);
        assert_eq!(index.count().await, 5);
    }
}

#[tokio::test]
async fn bad_data_or_definitions_leave_the_old_data_whole() {
    let (sandbox, server) = (files(), Server::shared());
    let index = with_old_data(&sandbox, &server).await;
    sandbox.write("cut.json", "[{\"n\":1},{\"n\"");
    sandbox.write("bad-line.json", "{\"n\":1}\n]\n{\"n\":2}");
    sandbox.write("empty.json", "[]");
    sandbox.write("drifted.json", r#"{"properties":{"n":{"type":"keyword"}}}"#);
    sandbox.write("unknown-type.json", r#"{"properties":{"n":{"type":"intger"}}}"#);
    for (flags, cause) in [
        ("-delete -data cut.json", "cut off"),
        ("-flush -data bad-line.json", "line 2"),
        ("-delete -data empty.json", "-min-docs"),
        ("-flush -data new.json -min-docs 6", "-min-docs"),
        ("-delete -data missing.json", "missing.json"),
        ("-delete -data new.json -id sku", "sku"),
        ("-flush -data new.json -mappings drifted.json", "keyword"),
        ("-delete -data new.json -mappings unknown-type.json", "intger"),
        ("-nuke -add -data new.json -settings cut.json", "not valid JSON"),
    ] {
        load(&sandbox, server.url(), index.name(), flags).run().await.exits(1).says(cause);
        assert_eq!(index.sources().await, sorted_lines(&numbered(3)), "{flags}");
    }
    load(&sandbox, server.url(), index.name(), "-flush -data bad-line.json -max-rejects 1")
        .run()
        .await
        .exits(3);
    assert_eq!(index.count().await, 2);
}

#[tokio::test]
async fn a_dry_run_prints_the_steps_and_only_reads() {
    let (sandbox, server) = (files(), Server::shared());
    let (index, proxy) = (with_old_data(&sandbox, &server).await, Proxy::passing(server.url()));
    let plan = load(&sandbox, proxy.url(), index.name(), "-delete -data new.json -dry-run")
        .run()
        .await
        .exits(0)
        .stdout;
    assert!(
        plan.contains(&format!("delete index {}  [destructive]\n", index.name()))
            && plan.matches("destructive").count() == 1,
        "{plan}"
    );
    assert!(
        proxy
            .requests()
            .iter()
            .all(|request| request.method == "GET" || request.path.ends_with("/_search"))
    );
}

#[tokio::test]
async fn bad_usage_is_refused_before_any_request() {
    let (sandbox, proxy) = (files(), Proxy::start(Server::shared().url(), |_| Fault::status(500)));
    sandbox.write("star.json", r#"{"a*":{"processors":[]}}"#);
    for (index, flags, advice) in [
        ("logs-*", "-nuke", "could match others"),
        ("a,b", "-nuke", "could match others"),
        ("_all", "-nuke", "could match others"),
        ("", "-nuke", "is empty"),
        ("a", "-nuke -pipelines star.json", "could match others"),
        ("a", "-add -delete -data old.json", "only one of"),
        ("a", "-add", "need data"),
        ("a", "", "nothing to do"),
        ("a", "-delete false -data old.json", "-delete=false"),
        ("a", "-enrich a,b -alias", "-enrich=a,b"),
        ("a", "-nuke -alais", "did you mean -alias"),
        ("a", "-nuke -keep-last -1", "negative"),
        ("a", "-nuke -user u -pass p -apiKey k", "not both"),
    ] {
        load(&sandbox, proxy.url(), index, flags).run().await.exits(2).says(advice);
    }
    assert_eq!(proxy.requests().len(), 0);
}

#[tokio::test]
async fn flags_outrank_the_environment_which_outranks_the_config_file() {
    let (sandbox, index) = (files(), Server::shared().index("config"));
    let proxy = Proxy::passing(index.server().url());
    sandbox.write("load.conf", format!("\u{feff}# ours\r\nurl {}\r\n\r\nindex={}\r\nadd\r\ndata=missing.json\r\nbatch=1\r\napiKey=key\r\n", proxy.url(), index.name()));
    let command = sandbox
        .command(["--config=load.conf", "-batch", "0x3", "-insecureSkipVerify=true"])
        .named("es-bulk-loader");
    let variables = [
        ("DATA", "new.json"),
        ("BATCH", "2"),
        ("USER", "shell"),
        ("NUKE", ""),
        ("VERSION", "1"),
        ("DRY_RUN", "1"),
    ];
    variables
        .into_iter()
        .fold(command, |command, (name, value)| command.env(name, value))
        .run()
        .await
        .exits(0);
    let sizes = crate::support::sorted(
        proxy.bulk_requests().iter().map(|request| request.bulk_items().len()),
    );
    assert_eq!(
        (sizes, proxy.requests()[0].header("authorization")),
        (vec![2, 3], Some("ApiKey key"))
    );
    load(&sandbox, proxy.url(), index.name(), "-nuke")
        .env("KEEP_LAST", "many")
        .run()
        .await
        .exits(2)
        .says("the variable KEEP_LAST");
}

#[tokio::test]
async fn a_request_is_tried_as_often_as_asked_and_a_lost_reply_duplicates_nothing() {
    let (sandbox, index) = (files(), Server::shared().index("retries"));
    let proxy = Proxy::start(index.server().url(), |request| match request.bulk_number() {
        Some(0..=2) => Fault::status(503),
        Some(3) => Fault::DropAfter,
        _ => Fault::Pass,
    });
    let flags = "-add -data new.json -bulk-retry-attempts 3 -bulk-retry-backoff-base 1ms";
    load(&sandbox, proxy.url(), index.name(), flags)
        .run()
        .await
        .exits(1)
        .says("after 3 attempts")
        .says("done: create index");
    load(&sandbox, proxy.url(), index.name(), flags).run().await.exits(0);
    assert_eq!(index.count().await, 5);
}

#[tokio::test]
async fn pipelines_go_in_declared_order_with_their_variables() {
    let (sandbox, server) = (files(), Server::shared());
    let index = server.index("pipelines");
    let set =
        |value: &str| json!({ "processors": [{ "set": { "field": "note", "value": value } }] });
    sandbox.write(
        "pipelines.json",
        format!(
            r#"{{"${{INDEX}}-z":{},"${{INDEX}}-a":{}}}"#,
            set("${NOTE} $HOME $${UNSET} $INDEX"),
            set("no")
        ),
    );
    let flags = "-add -sync-managed -data old.json -pipelines pipelines.json";
    let add = || load(&sandbox, server.url(), index.name(), flags);
    add().run().await.exits(1).says("has ${NOTE}, for which").says("write $${NOTE}");
    assert!(!index.exists().await);
    add().env("NOTE", "a \"b\" \\").run().await.exits(0);
    let expected = format!("a \"b\" \\ $HOME ${{UNSET}} {}", index.name());
    assert_eq!(index.documents().await[0].json()["note"], expected);
    load(&sandbox, server.url(), index.name(), "-nuke -pipelines pipelines.json")
        .env("NOTE", "")
        .run()
        .await
        .exits(0);
    assert_eq!(
        server.request("GET", &format!("_ingest/pipeline/{}-*", index.name()), None).await.0,
        404
    );
}

/// Fails the request with this number: before the server sees it, or after, with all that follow.
pub(crate) fn failing_at(server: &Server, number: usize, is_carried_out: bool) -> Proxy {
    Proxy::start(server.url(), move |request| match request.number {
        at if at == number && is_carried_out => {
            Fault::rewrite(|reply| *reply = es_pipe_testkit::Reply::error(500, "exception", "lost"))
        }
        at if at >= number => Fault::status(500),
        _ => Fault::Pass,
    })
}

#[tokio::test]
async fn a_rerun_converges_after_a_failure_at_any_request() {
    let (sandbox, server) = (files(), Server::shared());
    let index = with_old_data(&sandbox, &server).await;
    for action in ["-delete", "-flush"] {
        for number in 0.. {
            let flags = |data| format!("{action} -data {data} -mappings mappings.json");
            load(&sandbox, server.url(), index.name(), &flags("old.json")).run().await.exits(0);
            assert_eq!(index.count().await, 3, "after request {number} failed");
            let proxy = failing_at(&server, number, number % 2 == 1);
            let ran = load(&sandbox, proxy.url(), index.name(), &flags("new.json")).run().await;
            let requests = proxy.requests();
            if requests.len() <= number {
                assert_eq!((ran.exits(0).code, index.count().await), (0, 5));
                break;
            }
            let removes = |it: &es_pipe_testkit::Request| {
                it.path.ends_with("_delete_by_query")
                    || (it.method == "DELETE" && it.path.ends_with(index.name()))
            };
            // To wait for a lock that could not be released would only take time.
            drop(server.adopt(&format!("{}-es_pipe_lock", index.name())));
            if ran.stderr.contains("the lock stays") && ran.code == 0 {
                assert_eq!(index.count().await, 5);
                continue;
            }
            ran.exits(1);
            assert!(
                requests[..=number].iter().any(removes) || index.count().await == 3,
                "request {number}"
            );
        }
    }
}
