//! Signs a cluster's requests.

use bytes::Bytes;
use es_pipe_core::{Error, Result};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use super::AwsService;
use super::login::AwsLogin;

pub(crate) struct Signing {
    service: AwsService,
    login: OnceCell<AwsLogin>,
}

impl Signing {
    pub(crate) fn new(service: AwsService) -> Result<Self> {
        Ok(Self { service, login: OnceCell::new() })
    }

    pub(crate) fn secret(&self) -> Option<SecretString> {
        self.login.get()?.token()
    }

    /// The headers that sign a request, whose `body` is as it will be sent.
    pub(crate) async fn headers(
        &self,
        method: reqwest::Method,
        url: &Url,
        body: Bytes,
    ) -> Result<HeaderMap> {
        let login = self.login.get_or_try_init(AwsLogin::find).await?;
        let region = url.host_str().and_then(region_in).or(login.region()).ok_or_else(|| {
            Error::usage(
                "signing needs a region, which the host's name does not tell: set AWS_REGION",
            )
        })?;
        let hash = es_pipe_core::plumbing::spawn_blocking(|| Sha256::digest(body)).await?;
        let hash: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        let request = http::Request::builder().method(method).uri(url.as_str());
        let request =
            request.header("x-amz-content-sha256", hash).body(()).map_err(Error::other)?;
        let (mut request, ()) = request.into_parts();
        login.sign(&mut request, self.service.name(), region).await?;
        Ok(request.headers)
    }
}

/// As in `search-logs-abc.eu-west-1.es.amazonaws.com`. It lets a copy go between regions.
fn region_in(host: &str) -> Option<&str> {
    match Vec::from_iter(host.split('.'))[..] {
        [.., region, "es" | "aoss", "amazonaws", "com"]
        | [.., region, "es" | "aoss", "amazonaws", "com", "cn"]
        | [.., "aos" | "aoss", region, "on", "aws"] => Some(region),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amazons_own_hosts_tell_their_region() {
        for (host, region) in [
            ("search-logs-abc.eu-west-1.es.amazonaws.com", Some("eu-west-1")),
            ("abc.us-east-2.aoss.amazonaws.com", Some("us-east-2")),
            ("search-logs-abc.aos.eu-north-1.on.aws", Some("eu-north-1")),
            ("logs.eu.es.example.com", None),
        ] {
            assert_eq!(region_in(host), region);
        }
    }
}
