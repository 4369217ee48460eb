//! An index that is shrunk as a lifecycle policy does it.

use es_pipe_testkit::{Server, TestIndex};
use serde_json::json;

use super::{IN_FULL, Sides, contents, delete, put, write};

/// Puts an index of one shard in the place of `index`, whose name becomes its alias.
async fn shrink(index: &TestIndex) -> TestIndex {
    let (server, name) = (index.server(), index.name());
    let shrunk = server.adopt(&format!("shrink-ab12-{name}"));
    server.ok("PUT", &format!("{name}/_block/write"), None).await;
    let settings = json!({ "settings": { "index.number_of_shards": 1 } });
    server.ok("POST", &format!("{name}/_shrink/{}", shrunk.name()), Some(settings)).await;
    let actions = json!({ "actions": [
        { "remove_index": { "index": name } },
        { "add": { "index": shrunk.name(), "alias": name } },
    ] });
    server.ok("POST", "_aliases", Some(actions)).await;
    shrunk
}

#[tokio::test]
async fn its_target_stays_the_same_and_changes_are_found_as_before() {
    let newest = Server::others().pop().unwrap_or_else(Server::shared);
    let sides = Sides::between(&newest, &Server::shared(), 600).await;
    let pattern = format!("{}*", sides.from.url());
    let mirror = || sides.through(&pattern, &sides.to.url());
    mirror().run().await.exits(0);
    write(&sides.from, [put("last", json!({})), delete(7)]).await;
    let shrunk = shrink(&sides.from).await;
    // Three documents now have each sequence number, and pages end among them.
    let path = format!("{}/_settings", shrunk.name());
    let settings = json!({ "index.blocks.write": null, "index.max_result_window": 100 });
    newest.ok("PUT", &path, Some(settings)).await;

    mirror().run().await.exits(0).says(IN_FULL);
    assert_eq!(sides.moved(), [1, 1, 599]);
    for (updated, deleted) in [(1, 2), (3, 550)] {
        write(&shrunk, [put(updated, json!({})), delete(deleted)]).await;
        mirror().run().await.exits(0).never_says(IN_FULL);
        assert_eq!(sides.moved(), [1, 1, 0]);
    }
    newest.ok("PUT", &path, Some(json!({ "index.max_result_window": null }))).await;
    mirror().args(["--start-over"]).run().await.exits(0);
    assert_eq!(sides.moved(), [0, 0, 598]);
    mirror().args(["--cut-over"]).run().await.exits(0);
    assert_eq!(contents(&sides.to).await, contents(&shrunk).await);
}
