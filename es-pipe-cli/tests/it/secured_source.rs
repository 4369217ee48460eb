//! Reading and verifying with few rights, on a server with real security.

use es_pipe_testkit::{Server, User};
use serde_json::json;

use crate::incremental::{export, exported, filled, put};
use crate::support::{Sandbox, sorted};

const SCROLL: &str = "indices:data/read/scroll";
const SCROLL_AND_CLEAR: &str = "indices:data/read/scroll*";

#[tokio::test]
async fn a_reader_of_an_alias_alone_takes_what_is_new_and_hears_of_a_scroll_left_open() {
    let (sandbox, index) = (Sandbox::new(), filled(&Server::secured(), 30).await);
    let alias = format!("alias-of-{}", index.name());
    index.server().ok("PUT", &format!("{}/_alias/{alias}", index.name()), None).await;
    let user = User::with_rights(&[SCROLL], &[(&alias, &["read"])]).await;
    let input = format!("{}/{alias}", user.server().url());
    let command = || export(&sandbox, &input, "--sort at --page-size 10 --keep-alive 30s");
    command().run().await.exits(0).says("could not be freed").says("scroll/clear");
    put(&index, [(30, 0)]).await;
    command().run().await.exits(0);
    assert_eq!(exported(&sandbox), sorted(0..31));
}

#[tokio::test]
async fn the_rights_that_the_manual_names_show_every_write() {
    let (sandbox, index) = (Sandbox::new(), filled(&Server::secured(), 5).await);
    let rights =
        ["read", "indices:monitor/stats", "indices:monitor/settings/get", "indices:admin/refresh*"];
    let user = User::with_rights(&[SCROLL_AND_CLEAR], &[(index.name(), &rights)]).await;
    export(&sandbox, &user.url_of(&index), "--sort at").run().await.exits(0);
    index.server().ok("PUT", &format!("{}/_doc/5", index.name()), Some(json!({ "n": 5 }))).await;
    export(&sandbox, &user.url_of(&index), "--sort at").run().await.exits(0).never_says("warning");
    assert_eq!(exported(&sandbox), sorted(0..6));
}

#[tokio::test]
async fn document_level_security_gets_a_warning_in_an_export_and_stops_a_copy_or_a_backup() {
    let index = filled(&Server::secured(), 10).await;
    let dls = json!({ "range": { "at": { "lt": 4 } } }).to_string();
    let grant =
        json!({ "index_patterns": [index.name()], "allowed_actions": ["read"], "dls": dls });
    let role = json!({ "cluster_permissions": [SCROLL_AND_CLEAR], "index_permissions": [grant] });
    let (sandbox, user) = (Sandbox::new(), User::with_role(role).await);
    let ran = export(&sandbox, &user.url_of(&index), "").run().await;
    ran.exits(0).says("document-level security").says("Piped 4 of 4");
    sandbox.run([&index.url(), "-"]).await.exits(0).never_says("security");

    let copy = Server::shared().index("trimmed");
    for output in [&copy.url(), "nightly/"] {
        let ran = sandbox.run([&user.url_of(&index), output]).await;
        ran.exits(1).says("document-level security").says("--allow-missing");
    }
    assert!(!copy.exists().await);
    sandbox
        .run([&user.url_of(&index), &copy.url(), "--allow-missing", "--no-definitions"])
        .await
        .exits(0);
    assert_eq!(copy.count().await, 4);
}

#[tokio::test]
async fn a_login_that_may_only_read_learns_of_fields_that_are_left_out() {
    let index = Server::secured().index("excludes");
    index.create(json!({ "mappings": { "_source": { "excludes": ["a"] } } })).await;
    index.load([json!({ "a": 1 })]).await;
    let user = User::with_rights(&[SCROLL_AND_CLEAR], &[(index.name(), &["read"])]).await;
    Sandbox::new().run([&user.url_of(&index), "nightly/"]).await.exits(1).says("leaves fields out");
}

#[tokio::test]
async fn a_login_that_may_not_refresh_waits_for_the_index_or_says_what_it_misses() {
    let with_interval = async |interval: &str| {
        let index = Server::secured().index("unrefreshed");
        index.create(json!({ "settings": { "refresh_interval": interval } })).await;
        let rights = ["read", "indices:monitor/stats", "indices:monitor/settings/get"];
        let user = User::with_rights(&[SCROLL_AND_CLEAR], &[(index.name(), &rights)]).await;
        let path = format!("{}/_doc/1", index.name());
        index.server().ok("PUT", &path, Some(json!({ "n": 1 }))).await;
        (index, user)
    };
    let sandbox = Sandbox::new();
    let (index, user) = with_interval("3s").await;
    sandbox.run([&user.url_of(&index), "-"]).await.exits(0).says("1 of 1").never_says("warning");

    let (index, user) = with_interval("-1").await;
    let url = user.url_of(&index);
    sandbox.run([&url, "-"]).await.exits(1).says("may not refresh").says("--allow-missing");
    sandbox.run([&url, "-", "--allow-missing"]).await.exits(0).says("are not read");
    index.refresh().await;
    sandbox.run([&url, "-"]).await.exits(0).says("1 of 1").never_says("warning");
}

#[tokio::test]
async fn verify_names_the_lacking_right_before_the_copy_starts() {
    let (from, to) = (filled(&Server::shared(), 3).await, Server::secured().index("verified"));
    for (rights, lacking) in
        [(&["write"][..], "right to read"), (&["write", "read"], "right to refresh")]
    {
        let rights = [rights, &["create_index"]].concat();
        let user = User::with_rights(&["indices:data/write/bulk"], &[(to.name(), &rights)]).await;
        let sandbox = Sandbox::new();
        sandbox.write("a.ndjson", "{}");
        for input in [&from.url(), "a.ndjson"] {
            sandbox.run([input, &user.url_of(&to), "--verify"]).await.exits(1).says(lacking);
        }
        assert!(!to.exists().await);
    }
}
