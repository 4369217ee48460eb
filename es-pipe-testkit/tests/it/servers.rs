use es_pipe_testkit::{Server, User};
use serde_json::json;

#[tokio::test]
async fn an_index_keeps_its_bytes_and_is_deleted_on_drop() {
    const SOURCE: &str = r#"{"z":1.10,"a":"\u00e9"}"#;
    for server in Server::all().into_iter().chain([Server::legacy(), Server::secured()]) {
        let index = server.index("kit");
        assert_eq!(index.count().await, 0);
        index.create(json!({})).await;
        index.load_with_ids([("a", SOURCE)]).await;
        assert_eq!(index.sources().await, [SOURCE], "{}", server.version().await);

        let name = index.name().to_owned();
        drop(index);
        assert_eq!(server.request("HEAD", &name, None).await.0, 404);
    }
}

#[tokio::test]
async fn a_user_has_the_rights_of_its_role_and_no_others() {
    let [granted, other] = ["granted", "other"].map(|hint| Server::secured().index(hint));
    granted.load(["{}"]).await;
    other.load(["{}"]).await;
    let user = User::with_rights(&[], &[(granted.name(), &["read"])]).await;

    let status = async |method, path: String| user.server().request(method, &path, None).await.0;
    assert_eq!(status("GET", format!("{}/_count", granted.name())).await, 200);
    assert_eq!(status("GET", format!("{}/_count", other.name())).await, 403);
    assert_eq!(status("DELETE", granted.name().into()).await, 403);
}
