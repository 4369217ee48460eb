//! Documents keep their versions.

use es_pipe_testkit::{Server, TestIndex};
use serde_json::{Value, json};

use super::{IN_FULL, Sides, delete, put, setting, write};

async fn put_version(index: &TestIndex, id: &str, version: u64) -> u16 {
    let path = format!("{}/_doc/{id}?version_type=external&version={version}", index.name());
    index.server().request("PUT", &path, Some(json!({ "v": version }))).await.0
}

async fn version(index: &TestIndex, id: &str) -> Value {
    let path = format!("{}/_doc/{id}", index.name());
    index.server().ok("GET", &path, None).await["_version"].take()
}

#[tokio::test]
async fn a_stale_write_loses_after_the_move_and_a_version_can_fall() {
    let newest = Server::others().pop().unwrap_or_else(Server::shared);
    for (new, flags) in [(newest, &[][..]), (Server::shared(), &["--keep-versions"][..])] {
        let sides = Sides::between(&Server::shared(), &new, 5).await;
        let mirror = || sides.mirror().args(flags);
        for id in ["kept", "reborn", "gone-first"] {
            assert_eq!(put_version(&sides.from, id, 50).await, 201);
        }
        write(&sides.from, [put(1, json!({})), put(1, json!({}))]).await;
        mirror().run().await.exits(0);

        // The source forgets its deletes, as it would in a minute, and the target does not.
        let path = format!("{}/_settings", sides.from.name());
        let remember = async |time: Value| {
            sides.from.server().ok("PUT", &path, Some(json!({ "index.gc_deletes": time }))).await
        };
        write(&sides.from, [delete("gone-first")]).await;
        mirror().run().await.exits(0);
        remember("-1".into()).await;
        write(&sides.from, [delete("reborn"), delete(1), put(1, json!({ "n": 0 }))]).await;
        for id in ["reborn", "gone-first"] {
            assert_eq!(put_version(&sides.from, id, 3).await, 201);
        }
        remember(Value::Null).await;

        mirror().run().await.exits(0).never_says(IN_FULL);
        assert_eq!(sides.moved(), [3, 0, 0]);
        assert_eq!(setting(&sides.to, "index.gc_deletes").await, Value::Null);
        mirror().args(["--cut-over"]).run().await.exits(0).never_says(IN_FULL);
        sides.assert_equal().await;
        assert_eq!(version(&sides.to, "1").await, 1);
        assert_eq!(put_version(&sides.to, "kept", 7).await, 409);
        for id in ["reborn", "gone-first"] {
            assert_eq!(put_version(&sides.to, id, 4).await, 200);
        }
    }
}
