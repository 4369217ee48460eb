//! One connection to Elasticsearch or OpenSearch: targets, credentials, TLS and errors.
//!
//! A [`Target`] says where a cluster is, [`ConnectionOptions`] say how to talk to it, and a
//! [`Client`] makes [`Request`]s. Each is one attempt with a deadline. Its error has an
//! [`ErrorKind`](es_pipe_core::ErrorKind) that tells whether it arrived and whether waiting can
//! help, so the runner or a [`RetryPolicy`](es_pipe_core::RetryPolicy) decides on the next one.
//!
//! ```no_run
//! use es_pipe_client::{Client, ConnectionOptions, Credentials, Target};
//!
//! # async fn count() -> es_pipe_core::Result<()> {
//! let target = Target::parse("https://search.example.com:9200/logs")?;
//! let options = ConnectionOptions::default().with_credentials(Credentials::api_key("…"));
//! let client = Client::new(&target, &options)?;
//!
//! let reply = client.get([target.require_index()?, "_count"]).send().await?.success()?;
//! println!("{}", reply.json::<serde_json::Value>()?["count"]);
//! # Ok(()) }
//! ```
//!
//! [`Http`] is the same connection to any other server, and [`Download`] streams a file.
//!
//! # Features
//! - `aws`: [`ConnectionOptions::with_aws_sigv4`] signs requests.
//! - `buckets`: the other es-pipe crates reach `s3://`, `gs://` and `az://`.
//! - `contexts`: [`Target::resolve`] reads Elastic CLI contexts.

mod aws;
mod client;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod cluster;
mod credentials;
mod http;
mod index_name;
#[doc(hidden)]
pub mod loki;
mod options;
mod redact;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod store;
mod target;

#[cfg(feature = "aws")]
pub use aws::AwsLogin;
pub use aws::AwsService;
pub use client::{Client, ClusterInfo, Flavor, Version};
pub use credentials::Credentials;
pub use http::{Download, Http, Method, Reply, Request, ServerError};
pub use index_name::check_index_name;
pub use options::ConnectionOptions;
pub use redact::redact_url;
pub use target::Target;

/// Nothing under these locks is ever left half changed, so poison is harmless.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
