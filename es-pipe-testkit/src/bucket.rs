//! A folder on the shared S3 server, seen apart from the product's client.

use bytes::Bytes;
use percent_encoding::utf8_percent_encode;

use crate::sigv4::{RESERVED, Signed, sha256};
use crate::{unique_name, variables};

pub(crate) const KEY_ID: &str = "test-key";
pub(crate) const SECRET_KEY: &str = "test-secret";
const BUCKET: &str = "es-pipe-test";
const REGION: &str = "us-east-1";

/// A folder with a unique name.
#[derive(Debug)]
pub struct TestBucket {
    endpoint: String,
    folder: String,
}

impl TestBucket {
    /// A new folder on the server that all tests share.
    pub fn shared() -> Self {
        Self::at(&variables::required(variables::S3))
    }

    /// A new folder on the server at `endpoint`.
    pub fn at(endpoint: &str) -> Self {
        Self { endpoint: endpoint.into(), folder: unique_name("folder") }
    }

    /// The server's URL.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The `s3://` address of `name` in it.
    pub fn address(&self, name: &str) -> String {
        format!("s3://{BUCKET}/{}/{name}", self.folder)
    }

    /// The variables that lead a client there, and to no other source of credentials.
    pub fn variables(&self) -> [(&'static str, &str); 5] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }

    /// Stores an object.
    pub async fn put(&self, name: &str, content: impl Into<Bytes>) {
        assert_eq!(self.on_object("PUT", name, content.into()).await.0, 200);
    }

    /// An object's bytes, if it exists.
    pub async fn get(&self, name: &str) -> Option<Bytes> {
        let (status, body) = self.on_object("GET", name, Bytes::new()).await;
        assert!(matches!(status, 200 | 404), "{status}: {body:?}");
        (status == 200).then_some(body)
    }

    /// Removes an object.
    pub async fn delete(&self, name: &str) {
        assert_eq!(self.on_object("DELETE", name, Bytes::new()).await.0, 204);
    }

    /// The names of its first thousand objects, at any depth.
    pub async fn names(&self) -> Vec<String> {
        self.keys(&format!("list-type=2&prefix={}%2F", self.folder)).await
    }

    /// The names of the objects whose uploads have been neither completed nor aborted.
    pub async fn uploads(&self) -> Vec<String> {
        self.keys("uploads=").await
    }

    async fn keys(&self, query: &str) -> Vec<String> {
        let (status, body) =
            send(&self.endpoint, "GET", "", query, Bytes::new()).await.expect("S3");
        assert_eq!(status, 200, "{body:?}");
        let (text, start) = (String::from_utf8_lossy(&body), format!("<Key>{}/", self.folder));
        let keys = text.split(&start).skip(1).filter_map(|rest| rest.split('<').next());
        let mut keys = Vec::from_iter(keys.filter(|key| !key.ends_with('/')).map(String::from));
        keys.sort();
        keys
    }

    async fn on_object(&self, method: &str, name: &str, body: Bytes) -> (u16, Bytes) {
        let steps = name.split('/').map(|step| format!("/{}", utf8_percent_encode(step, RESERVED)));
        let key = format!("/{}{}", self.folder, String::from_iter(steps));
        send(&self.endpoint, method, &key, "", body).await.expect("S3")
    }
}

/// Makes the bucket, and says whether the server can store an object yet.
pub(crate) async fn prepare(endpoint: &str) -> bool {
    let _ = send(endpoint, "PUT", "", "", Bytes::new()).await;
    matches!(send(endpoint, "PUT", "/ready", "", vec![0; 1 << 16].into()).await, Ok((200, _)))
}

async fn send(
    endpoint: &str,
    method: &str,
    key: &str,
    query: &str,
    body: Bytes,
) -> reqwest::Result<(u16, Bytes)> {
    let (path, hash) = (format!("/{BUCKET}{key}"), sha256(&body));
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let host = endpoint.trim_start_matches("http://");
    let headers = vec![("host", host), ("x-amz-content-sha256", &*hash), ("x-amz-date", &*time)];
    let signed = Signed { method, path: &path, query, headers, body: &body, time: &time };
    let url = format!("{endpoint}{path}?{query}");
    let request = crate::server::http_client().request(method.parse().expect("a method"), url);
    let request =
        signed.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let authorization = signed.authorization((KEY_ID, SECRET_KEY), REGION, "s3");
    let reply = request.header("authorization", authorization).body(body.clone()).send().await?;
    Ok((reply.status().as_u16(), reply.bytes().await?))
}
