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
async fn document_level_security_gets_a_warning() {
    let index = filled(&Server::secured(), 10).await;
    let dls = json!({ "range": { "at": { "lt": 4 } } }).to_string();
    let grant =
        json!({ "index_patterns": [index.name()], "allowed_actions": ["read"], "dls": dls });
    let role = json!({ "cluster_permissions": [SCROLL_AND_CLEAR], "index_permissions": [grant] });
    let (sandbox, user) = (Sandbox::new(), User::with_role(role).await);
    let ran = export(&sandbox, &user.url_of(&index), "").run().await;
    ran.exits(0).says("document-level security").says("Piped 4 of 4");
    sandbox.run([&index.url(), "-"]).await.exits(0).never_says("security");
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
