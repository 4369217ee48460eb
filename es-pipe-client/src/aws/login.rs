//! A login to AWS, and its settings.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Result};
use reqsign_aws_v4::{Credential, PercentEncodingMode, Profile, RequestSigner, SharedConfig};
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, HttpSend, OsEnv, Signer};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use secrecy::SecretString;

use super::chain::Chain;

/// The credentials of the environment, a profile or a role, renewed before they expire.
///
/// It is public for the `es-pipe` crate's buckets, and no part of the API.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct AwsLogin {
    context: Context,
    profile: Profile,
    /// Only its cache of credentials is used.
    cache: Signer<Credential>,
    has_worked: Arc<AtomicBool>,
    token: Arc<Mutex<Option<SecretString>>>,
}

impl AwsLogin {
    /// Reads the settings, and makes sure that there are credentials.
    pub async fn find() -> Result<Self> {
        let context = Context::new().with_env(OsEnv).with_crypto(RustCryptoProvider::new());
        let context = context.with_file_read(Host).with_http_send(Host).with_command_execute(Host);
        let profile = SharedConfig::new().load(&context).await;
        let profile = profile
            .map_err(|cause| Error::usage(format!("cannot read AWS's settings: {cause}")))?;
        let cache = Signer::new(context.clone(), Chain::default(), RequestSigner::new("", ""));
        let login =
            Self { context, profile, cache, has_worked: Arc::default(), token: Arc::default() };
        login.credential().await?;
        Ok(login)
    }

    /// From the environment or the profile.
    pub fn region(&self) -> Option<&str> {
        self.profile.region().filter(|region| !region.is_empty())
    }

    /// From the environment or the profile.
    pub fn endpoint(&self) -> Option<&str> {
        self.profile.endpoint_url().filter(|url| !url.is_empty())
    }

    /// The key's id, its secret, and the session's token.
    pub async fn keys(&self) -> Result<(String, String, Option<String>)> {
        let Credential { access_key_id, secret_access_key, session_token, .. } =
            self.credential().await?;
        Ok((access_key_id, secret_access_key, session_token))
    }

    async fn credential(&self) -> Result<Credential> {
        let credential = self.cache.credential_for(None).await.map_err(|cause| {
            match self.has_worked.load(Ordering::Relaxed) {
                true => Error::new(
                    ErrorKind::Unavailable,
                    format!("cannot renew the AWS credentials ({cause})"),
                ),
                false => Error::new(ErrorKind::Denied, cause.to_string()),
            }
        })?;
        let Credential { access_key_id, secret_access_key, session_token, .. } = &credential;
        let is_odd = |text: &String| text.contains(char::is_control) || !text.is_ascii();
        if [access_key_id, secret_access_key].into_iter().chain(session_token).any(is_odd) {
            let message = "the AWS credentials hold a line break or another stray character";
            return Err(Error::usage(message));
        }
        self.has_worked.store(true, Ordering::Relaxed);
        let token = credential.session_token.clone().map(Into::into);
        *self.token.lock().unwrap_or_else(PoisonError::into_inner) = token;
        Ok(credential)
    }

    /// The latest session's token, which AWS repeats when it refuses a signature.
    pub(super) fn token(&self) -> Option<SecretString> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) async fn sign(
        &self,
        request: &mut http::request::Parts,
        service: &str,
        region: &str,
    ) -> Result<()> {
        // Every service but S3 encodes the path a second time.
        let signer = RequestSigner::new(service, region)
            .with_percent_encoding_mode(PercentEncodingMode::Double);
        let credential = self.credential().await?;
        let signed = reqsign_core::SignRequest::sign_request(
            &signer,
            &self.context,
            request,
            Some(&credential),
            None,
        );
        signed.await.map_err(|cause| Error::usage(format!("cannot sign a request: {cause}")))
    }
}

/// The files, servers and commands that the chain asks.
#[derive(Debug)]
struct Host;

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        std::fs::read(path).map_err(unexpected)
    }
}

impl HttpSend for Host {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let send = async {
            // Outside AWS, nothing answers where an instance's role is asked for.
            let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(2));
            let client = client.timeout(Duration::from_secs(20)).build()?;
            let reply = client.execute(request.try_into()?).await?;
            let status = reply.status();
            let headers = reply.headers().clone();
            let mut whole = http::Response::new(reply.bytes().await?);
            (*whole.status_mut(), *whole.headers_mut()) = (status, headers);
            Ok(whole)
        };
        send.await.map_err(|cause: reqwest::Error| unexpected(cause.without_url()))
    }
}

impl CommandExecute for Host {
    async fn command_execute(
        &self,
        program: &str,
        args: &[&str],
    ) -> reqsign_core::Result<CommandOutput> {
        let mut command = std::process::Command::new(program);
        command.args(args);
        let ran = es_pipe_core::plumbing::spawn_blocking(move || command.output())
            .await
            .map_err(unexpected)?;
        let std::process::Output { status, stdout, stderr } = ran.map_err(unexpected)?;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

fn unexpected(cause: impl std::error::Error + Send + Sync + 'static) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(cause.to_string()).with_source(cause)
}
