use es_pipe_testkit::Server;
use serde_json::json;

#[tokio::test]
async fn an_index_keeps_its_bytes_and_is_deleted_on_drop() {
    const SOURCE: &str = r#"{"z":1.10,"a":"\u00e9"}"#;
    for server in Server::all() {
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
