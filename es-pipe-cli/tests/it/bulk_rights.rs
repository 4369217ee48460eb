//! Loads under a login that may do little. The proxy plays the cluster's security.

use es_pipe_testkit::{Fault, Proxy, Request, Server};
use serde_json::json;

use crate::bulk_replays::{killed_once, thirty};
use crate::support::Sandbox;

/// Elasticsearch's `create_doc`: only `create`, and `index` without an id.
fn create_doc(request: &Request) -> Option<Fault> {
    if !request.is_bulk() {
        return Some(Fault::status(403));
    }
    let items = request.bulk_items().into_iter().enumerate();
    let denied = items.filter(|(_, item)| item.action != "create" && item.id().is_some());
    let denied: Vec<_> = denied.map(|(at, _)| at).collect();
    (!denied.is_empty()).then(|| Fault::fail_items(denied, 403))
}

#[tokio::test]
async fn a_login_that_may_only_create_resumes_exactly_or_says_what_it_cannot_tell() {
    for (with_ids, code, written) in [(false, 0, 30), (true, 3, 20)] {
        let index = Server::shared().index("create-doc");
        index.create(json!({})).await;
        let (ran, sandbox) =
            killed_once(&thirty(with_ids), (&index, 10), &[], create_doc, async {}).await;
        assert_eq!(ran.exits(code).stderr.contains("cannot be read"), with_ids);
        let report = sandbox.report();
        assert_eq!([&report["written"], &report["maybe_duplicated"]], [written, 0]);
        assert_eq!(index.count().await, 30);
    }
}

#[tokio::test]
async fn a_login_that_may_only_create_loads_new_ids_and_never_claims_to_have_replaced_one() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("create-doc"));
    let proxy = Proxy::start(index.server().url(), |it| create_doc(it).unwrap_or(Fault::Pass));
    let load = || sandbox.command(["-", &proxy.url_of(&index)]).stdin(thirty(true)).run();
    load().await.exits(0).says("may not replace documents");
    load().await.exits(3).says("30 rejected");

    let proxy = Proxy::start(index.server().url(), |_| Fault::status(403));
    let ran = sandbox.command(["-", &proxy.url_of(&index)]).stdin(thirty(true)).run().await;
    ran.exits(1).says("403");
}

#[tokio::test]
async fn a_401_for_a_path_that_is_not_offered_is_no_bad_login() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("amazon"));
    let proxy = Proxy::start(index.server().url(), |request| {
        if request.is_bulk() || request.path == "/" { Fault::Pass } else { Fault::status(401) }
    });
    let flags = ["-", &proxy.url_of(&index), "--action", "create"];
    sandbox.command(flags).stdin(thirty(true)).run().await.exits(0).says("30 new");
}
