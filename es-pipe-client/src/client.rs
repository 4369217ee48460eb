//! A cluster, and what it says about itself.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_core::{ErrorKind, Result, RetryPolicy};
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::cluster::gather::Queues;
use crate::{AwsService, ConnectionOptions, Http, Reply, Target};

/// How long a host that has never answered may refuse connections before it counts as a mistake.
const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// An Elasticsearch or OpenSearch cluster. Clones share their connections.
///
/// It dereferences to [`Http`], whose methods make the requests.
#[derive(Debug, Clone)]
pub struct Client {
    http: Http,
    info: Arc<OnceCell<ClusterInfo>>,
    /// Found out by trying, where the version does not tell.
    pub(crate) has_search_pipelines: Arc<OnceCell<bool>>,
    pub(crate) queues: Arc<Queues>,
}

impl Client {
    /// A client of the cluster that `target` names. Nothing is sent yet. Credentials in `options`
    /// outrank the target's.
    ///
    /// # Errors
    /// If a certificate file or a header is unusable.
    pub fn new(target: &Target, options: &ConnectionOptions) -> Result<Self> {
        let http = Http::for_target(target, options)?;
        Ok(Self {
            http,
            info: Arc::default(),
            has_search_pipelines: Arc::default(),
            queues: Arc::default(),
        })
    }

    /// What the cluster says about itself, asked in one attempt and then remembered. A server that
    /// won't say, as with a 403, is of [`Flavor::Unknown`].
    ///
    /// # Errors
    /// If the server cannot be reached, is busy, or refuses the login.
    pub async fn info(&self) -> Result<&ClusterInfo> {
        let ask = async || match self.get([""; 0]).max_reply_bytes(1 << 20).send().await {
            Ok(reply) if reply.is_not_offered() => {
                let is_collection = self.aws_service() == Some(AwsService::Collection);
                let flavor = if is_collection { Flavor::OpenSearch } else { Flavor::Unknown };
                Ok(ClusterInfo { flavor, is_cluster: true, ..ClusterInfo::default() })
            }
            Ok(reply) if reply.status() == 401 || reply.is_transient() => Err(reply.to_error()),
            Ok(reply) => Ok(ClusterInfo::from_reply(&reply)),
            Err(error) if error.kind() == ErrorKind::TooLarge => Ok(ClusterInfo::default()),
            Err(error) => Err(error),
        };
        self.info.get_or_try_init(ask).await
    }

    /// The [flavour](ClusterInfo::flavor) from [`info`](Self::info).
    ///
    /// # Errors
    /// As for [`info`](Self::info).
    pub async fn flavor(&self) -> Result<Flavor> {
        Ok(self.info().await?.flavor)
    }

    /// [`info`](Self::info) as a job's first request. See [`first_contact`](Self::first_contact).
    ///
    /// # Errors
    /// As for [`info`](Self::info), once `retry` is spent.
    pub async fn connect(&self, retry: &RetryPolicy) -> Result<&ClusterInfo> {
        self.first_contact(retry, || self.info()).await
    }

    /// Whether the server answers for `name` as a cluster does, even if only to refuse. It asks the
    /// index itself, in one attempt, since a proxy may hide the rest of the cluster.
    ///
    /// # Errors
    /// If the server cannot be reached, or is busy.
    pub async fn answers_as_index(&self, name: &str) -> Result<bool> {
        match self.get([name, "_count"]).max_reply_bytes(1 << 20).send().await {
            Ok(reply) if reply.is_transient() => Err(reply.to_error()),
            Ok(reply) => Ok(reply.json::<Value>().is_ok_and(|body| {
                let error_type = body["error"]["type"].as_str().unwrap_or_default();
                body["_shards"].is_object() || error_type.ends_with("_exception")
            })),
            // A server of files may answer every path under a file with that file.
            Err(error) if error.kind() == ErrorKind::TooLarge => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Retries `attempt` as [`RetryPolicy::run`] does, but gives up within seconds on a server that
    /// has never answered, so that a wrong port does not cost the policy's whole patience. One that
    /// waits [for ever](RetryPolicy::forever) does so here too.
    ///
    /// # Errors
    /// The attempt's own, or one of kind [`Connection`](ErrorKind::Connection) or
    /// [`RetriesSpent`](ErrorKind::RetriesSpent).
    pub async fn first_contact<T, F: Future<Output = Result<T>>>(
        &self,
        retry: &RetryPolicy,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let started = Instant::now();
        let hopeless = move |kind, attempts| {
            // A TLS port hangs up on plain HTTP every time, where a passing fault does so once.
            (kind == ErrorKind::Unavailable || (kind == ErrorKind::OutcomeUnknown && attempts > 3))
                && !self.http.has_answered()
                && started.elapsed() >= FIRST_CONTACT
                && retry.patience() < Duration::MAX
        };
        let mut attempts = 0_u32;
        let judged = || {
            attempts += 1;
            let attempt = attempt();
            let attempts = attempts;
            async move {
                attempt.await.map_err(|error| match hopeless(error.kind(), attempts) {
                    true => error.with_kind(ErrorKind::Connection),
                    false => error,
                })
            }
        };
        retry.run(judged).await
    }
}

impl Deref for Client {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.http
    }
}

/// The cluster's address, with no secret.
impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.http.fmt(f)
    }
}

/// Which product a cluster runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Flavor {
    /// Elasticsearch, self-managed or hosted.
    Elasticsearch,
    /// Elastic Cloud Serverless, which has no version and lacks the APIs for nodes and shards.
    Serverless,
    /// OpenSearch.
    OpenSearch,
    /// The server would not say.
    #[default]
    Unknown,
}

/// A release, as far as it decides which APIs there are. Later ones compare as greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// The release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The first number.
    pub fn major(self) -> u32 {
        self.major
    }

    /// The second number.
    pub fn minor(self) -> u32 {
        self.minor
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(str::parse);
        Some(Self::new(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A server's answer to `GET /`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterInfo {
    flavor: Flavor,
    version: Option<Version>,
    uuid: Option<String>,
    is_cluster: bool,
}

impl ClusterInfo {
    /// The product.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The product's release, if the server gives a true one.
    pub fn version(&self) -> Option<Version> {
        self.version
    }

    /// The id that tells this cluster from others, whatever address it is reached by.
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_deref()
    }

    /// Whether the server answered as a cluster does, even if only to refuse.
    pub fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    fn from_reply(reply: &Reply) -> Self {
        let mut info = Self::from_body(&reply.json().unwrap_or_default());
        if info.flavor == Flavor::Unknown && reply.header("x-elastic-product").is_some() {
            info.flavor = Flavor::Elasticsearch;
        }
        info.is_cluster = info.flavor != Flavor::Unknown || reply.is_error("security_exception");
        info
    }

    fn from_body(body: &Value) -> Self {
        let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
        let number = text("/version/number").and_then(Version::parse);
        let (flavor, version) = if text("/version/distribution") == Some("opensearch") {
            // Set to pass for Elasticsearch, OpenSearch reports 7.10.
            (Flavor::OpenSearch, number.filter(|&number| number != Version::new(7, 10)))
        } else if text("/tagline").is_some_and(|tagline| tagline.contains("OpenSearch")) {
            (Flavor::OpenSearch, None)
        } else if text("/version/build_flavor") == Some("serverless") {
            (Flavor::Serverless, None)
        } else if number.is_some() {
            (Flavor::Elasticsearch, number)
        } else {
            (Flavor::Unknown, None)
        };
        let uuid = text("/cluster_uuid").filter(|&uuid| uuid != "_na_").map(str::to_owned);
        Self { flavor, version, uuid, is_cluster: false }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_that_is_only_for_show_is_left_out() {
        let seen = |body| {
            let info = ClusterInfo::from_body(&body);
            (info.flavor, info.version)
        };
        let serverless = json!({"version": {"number": "8.11.0", "build_flavor": "serverless"}});
        assert_eq!(seen(serverless), (Flavor::Serverless, None));
        let disguised =
            json!({"version": {"number": "7.10.2"}, "tagline": "The OpenSearch Project"});
        assert_eq!(seen(disguised), (Flavor::OpenSearch, None));
        let plain = json!({"version": {"number": "9.1.4-SNAPSHOT"}});
        assert_eq!(seen(plain), (Flavor::Elasticsearch, Some(Version::new(9, 1))));
        assert_eq!(seen(json!({"version": "1.2"})), (Flavor::Unknown, None));
    }
}
