//! A bucket by way of `object_store`.
//!
//! Its own retries stay on, in [`Rounds`] of the job's patience: only it sees a reply's status, and
//! so can tell a passing fault from a refusal.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_core::{Bytes, Error, ErrorKind, Result, async_trait};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    BackoffConfig, ClientConfigKey, CredentialProvider, Error as Fault, GetOptions, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};
use tokio::sync::OnceCell;

use super::rounds::Rounds;
use super::{Access, Bucket, Object};
use super::{Store, Stored};
use crate::AwsLogin;

/// How long a server that has never answered may refuse connections before it counts as a mistake.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
const REMOVED_AT_ONCE: usize = 8;

pub(super) trait Backend: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Backend for T {}

type Connection = Arc<OnceCell<Box<dyn Backend>>>;

/// One for each bucket of a job.
pub(super) type Connections = Arc<Mutex<HashMap<String, Connection>>>;

impl Access {
    pub(super) fn open(&self, scheme: &str, bucket: &str, folder: &str) -> Result<Arc<dyn Bucket>> {
        let mut connections = crate::lock(&self.connections);
        Ok(Arc::new(Cloud {
            connection: Arc::clone(connections.entry(format!("{scheme}://{bucket}")).or_default()),
            access: self.clone(),
            rounds: Rounds::of(self.patience),
            scheme: scheme.into(),
            bucket: bucket.into(),
            folder: folder.into(),
        }))
    }
}

struct Cloud {
    connection: Connection,
    access: Access,
    rounds: Rounds,
    scheme: String,
    bucket: String,
    /// Empty, or ending in `/`.
    folder: String,
}

impl Cloud {
    /// The client, and the key of `name`.
    async fn at(&self, name: &str) -> Result<(&dyn Backend, Path)> {
        let key = Path::parse(format!("{}{name}", self.folder))
            .map_err(|cause| Error::usage(format!("cannot use {self}{name}: {cause}")))?;
        Ok((&**self.connection.get_or_try_init(|| self.connect(&key)).await?, key))
    }

    async fn connect(&self, key: &Path) -> Result<Box<dyn Backend>> {
        let cannot = |error: Error| error.context(format!("cannot reach {self}"));
        let login = match &*self.scheme {
            "s3" => Some(AwsLogin::find().await.map_err(cannot)?),
            _ => None,
        };
        let build = |patience| {
            self.build(login.as_ref(), patience)
                .map_err(|cause| cannot(Error::usage(words(&cause))))
        };
        if self.access.patience < Duration::MAX
            && let Err(fault) = build(FIRST_CONTACT.min(self.access.patience))?.head(key).await
            && cause::<HttpError>(&fault).is_some_and(|it| it.kind() == HttpErrorKind::Connect)
        {
            return Err(cannot(Error::new(ErrorKind::Connection, words(&fault))));
        }
        build(self.rounds.length)
    }

    fn build(&self, aws: Option<&AwsLogin>, patience: Duration) -> Result<Box<dyn Backend>, Fault> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: patience };
        let limit = ClientConfigKey::Timeout;
        let timeout = self.access.timeout;
        let timeout = format!("{}ms", timeout.as_millis());
        Ok(match aws {
            Some(login) => {
                let mut builder = AmazonS3Builder::from_env().with_bucket_name(&self.bucket);
                if let Some(region) = login.region() {
                    builder = builder.with_region(region);
                }
                if let Some(endpoint) = login.endpoint() {
                    builder = builder.with_endpoint(endpoint);
                }
                let builder = builder.with_config(AmazonS3ConfigKey::Client(limit), timeout);
                check(&builder)?;
                // Plain HTTP is used only where the user has written an endpoint with it.
                let builder = builder.with_allow_http(true).with_retry(retry);
                Box::new(builder.with_credentials(Arc::new(Keys(login.clone()))).build()?)
            }
            None if self.scheme == "gs" => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(&self.bucket);
                let builder = builder.with_config(GoogleConfigKey::Client(limit), timeout);
                Box::new(builder.with_retry(retry).build()?)
            }
            None => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(&self.bucket);
                let builder = builder.with_config(AzureConfigKey::Client(limit), timeout);
                Box::new(builder.with_retry(retry).build()?)
            }
        })
    }

    fn failed(&self, verb: &str, name: &str, fault: &Fault) -> Error {
        let kind = match fault {
            Fault::PermissionDenied { .. } | Fault::Unauthenticated { .. } => ErrorKind::Denied,
            // After an input's fault a job goes on with its other files, which it must not here.
            Fault::Generic { .. } => ErrorKind::RetriesSpent,
            _ if verb == "read" => ErrorKind::Input,
            _ => ErrorKind::Output,
        };
        Error::new(kind, format!("cannot {verb} {self}{name}: {}", words(fault)))
    }

    fn name_of<'a>(&self, key: &'a Path) -> &'a str {
        key.as_ref().strip_prefix(&self.folder).unwrap_or_default()
    }

    fn object(&self, found: ObjectMeta) -> Object {
        let modified = jiff::Timestamp::from_second(found.last_modified.timestamp());
        let name = self.name_of(&found.location).into();
        Object {
            name,
            size: found.size,
            modified: modified.unwrap_or_default(),
            e_tag: found.e_tag,
        }
    }
}

#[async_trait]
impl Store for Cloud {
    fn identity(&self) -> String {
        self.to_string()
    }

    async fn get(&self, name: &str) -> Result<Option<Stored>> {
        let (backend, key) = self.at(name).await?;
        let get = || async {
            let found = backend.get(&key).await?;
            let e_tag = found.meta.e_tag.clone();
            let generation = found.meta.version.clone();
            Ok(Stored { bytes: found.bytes().await?, e_tag, generation })
        };
        if_found(self.rounds.run(get).await).map_err(|fault| self.failed("read", name, &fault))
    }

    async fn range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let object = Object {
            name: name.into(),
            size: range.end,
            modified: Default::default(),
            e_tag: None,
        };
        self.read(&object, range).await
    }

    async fn put(&self, name: &str, chunks: Vec<Bytes>) -> Result<()> {
        let (backend, key) = self.at(name).await?;
        let put = self.rounds.run(|| backend.put(&key, chunks.iter().cloned().collect())).await;
        put.map(drop).map_err(|fault| self.failed("write", name, &fault))
    }

    async fn replace(
        &self,
        name: &str,
        old: Option<&Stored>,
        new: Bytes,
    ) -> Result<Option<Stored>> {
        let (backend, key) = self.at(name).await?;
        let mode = old.map_or(PutMode::Create, |old| {
            PutMode::Update(UpdateVersion {
                e_tag: old.e_tag.clone(),
                version: old.generation.clone(),
            })
        });
        let mut doubts_left = 3;
        loop {
            let put = || backend.put_opts(&key, new.clone().into(), mode.clone().into());
            let fault = match self.rounds.run(put).await {
                Ok(put) => {
                    return Ok(Some(Stored {
                        bytes: new,
                        e_tag: put.e_tag,
                        generation: put.version,
                    }));
                }
                Err(fault) => fault,
            };
            let is_lost = matches!(fault, Fault::Precondition { .. } | Fault::AlreadyExists { .. });
            if !is_lost && (cause::<HttpError>(&fault).is_none() || doubts_left == 0) {
                return Err(self.failed("write", name, &fault));
            }
            // An attempt whose reply was lost may have been carried out.
            let now = self.get(name).await?.filter(|now| now.bytes == new);
            if is_lost || now.is_some() {
                return Ok(now);
            }
            doubts_left -= 1;
        }
    }

    async fn names(&self) -> Result<Vec<String>> {
        let (backend, key) = self.at("").await?;
        let found = self.rounds.run(|| backend.list_with_delimiter(Some(&key))).await;
        let found = found.map_err(|fault| self.failed("list", "", &fault))?;
        let keys = found.objects.iter().map(|it| &it.location).chain(&found.common_prefixes);
        Ok(keys.map(|key| self.name_of(key).to_owned()).filter(|name| !name.is_empty()).collect())
    }

    async fn files(&self, folder: &str) -> Result<BTreeMap<String, u64>> {
        Ok(self.list(folder).await?.into_iter().map(|object| (object.name, object.size)).collect())
    }

    async fn remove(&self, names: Vec<String>) -> Result<()> {
        let remove = |name: String| async move {
            let (backend, key) = self.at(&name).await?;
            let removed = if_found(self.rounds.run(|| backend.delete(&key)).await);
            removed.map(drop).map_err(|fault| self.failed("remove", &name, &fault))
        };
        stream::iter(names).map(remove).buffer_unordered(REMOVED_AT_ONCE).try_collect().await
    }
}

#[async_trait]
impl Bucket for Cloud {
    async fn head(&self, name: &str) -> Result<Option<Object>> {
        let (backend, key) = self.at(name).await?;
        let found = if_found(self.rounds.run(|| backend.head(&key)).await);
        Ok(found.map_err(|fault| self.failed("read", name, &fault))?.map(|it| self.object(it)))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Object>> {
        let (backend, key) = self.at(folder).await?;
        let list = || backend.list(Some(&key)).map_ok(|found| self.object(found)).try_collect();
        let found = self.rounds.run(list).await;
        let mut found: Vec<Object> = found.map_err(|fault| self.failed("list", folder, &fault))?;
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let name = &object.name;
        let length = range.end - range.start;
        let (backend, key) = self.at(name).await?;
        let if_match = object.e_tag.clone();
        let range = Some(range.into());
        let options = GetOptions { if_match, range, ..GetOptions::default() };
        let get = || async { backend.get_opts(&key, options.clone()).await?.bytes().await };
        match self.rounds.run(get).await {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Ok(_) | Err(Fault::Precondition { .. }) => {
                Err(Error::new(ErrorKind::Input, format!("{self}{name} changed while it was read")))
            }
            Err(fault) => Err(self.failed("read", name, &fault)),
        }
    }

    async fn begin(&self, name: &str) -> Result<String> {
        let (backend, key) = self.at(name).await?;
        let begun = self.rounds.run(|| backend.create_multipart(&key)).await;
        begun.map_err(|fault| self.failed("write", name, &fault))
    }

    async fn put_part(&self, name: &str, id: &str, nth: usize, part: Vec<Bytes>) -> Result<String> {
        let (backend, key) = self.at(name).await?;
        let id = id.to_owned();
        let put = || backend.put_part(&key, &id, nth, part.iter().cloned().collect());
        let put = self.rounds.run(put).await;
        Ok(put.map_err(|fault| self.failed("write", name, &fault))?.content_id)
    }

    async fn complete(&self, name: &str, id: &str, parts: Vec<String>) -> Result<()> {
        let (backend, key) = self.at(name).await?;
        let id = id.to_owned();
        let parts: Vec<_> = parts.into_iter().map(|content_id| PartId { content_id }).collect();
        let completed =
            self.rounds.run(|| backend.complete_multipart(&key, &id, parts.clone())).await;
        completed.map(drop).map_err(|fault| self.failed("write", name, &fault))
    }

    async fn abort(&self, name: &str, id: &str) -> Result<()> {
        let (backend, key) = self.at(name).await?;
        let id = id.to_owned();
        let aborted = if_found(self.rounds.run(|| backend.abort_multipart(&key, &id)).await);
        aborted.map(drop).map_err(|fault| self.failed("abort an earlier upload of", name, &fault))
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", self.scheme, self.bucket, self.folder)
    }
}

/// `object_store`'s own chain knows no profiles, and its lookup of a role cannot be turned off.
#[derive(Debug)]
struct Keys(AwsLogin);

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> Result<Arc<AwsCredential>, Fault> {
        let unusable = |error: Error| Fault::Generic { store: "S3", source: error.into() };
        let (key_id, secret_key, token) = self.0.keys().await.map_err(unusable)?;
        Ok(Arc::new(AwsCredential { key_id, secret_key, token }))
    }
}

/// `object_store` panics on settings that make no URL.
fn check(builder: &AmazonS3Builder) -> Result<(), Fault> {
    use AmazonS3ConfigKey::{Endpoint, Region, S3Endpoint};
    let is_url = |text: &str| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/[]%".contains(c));
        let url = url::Url::parse(text);
        is_plain
            && url.is_ok_and(|url| {
                text.starts_with(&format!("{}://", url.scheme()))
                    && url.scheme().starts_with("http")
            })
    };
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let endpoint = [S3Endpoint, Endpoint].iter().find_map(|key| builder.get_config_value(key));
    let flaw = match (endpoint, builder.get_config_value(&Region)) {
        (Some(url), _) if !is_url(&url) => "write AWS_ENDPOINT_URL as in https://host:9000",
        (_, Some(region)) if !is_name(&region) => "write AWS_REGION as in eu-west-1",
        _ => return Ok(()),
    };
    Err(Fault::Generic { store: "S3", source: flaw.into() })
}

fn if_found<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

fn chain(fault: &Fault) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(fault as &dyn std::error::Error), |error| error.source())
}

fn cause<T: std::error::Error + 'static>(fault: &Fault) -> Option<&T> {
    chain(fault).find_map(|error| error.downcast_ref())
}

/// Of a server's reply only the code and the message, since the rest may repeat a session's token.
fn words(fault: &Fault) -> String {
    let all = fault.to_string();
    let root = chain(fault).last().map(ToString::to_string);
    let inside = |tag: &str| Some(all.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0);
    let words = match (inside("Code"), inside("Message"), root) {
        (Some(code), message, _) => format!("{code}: {}", message.unwrap_or_default()),
        (.., Some(root)) if !all.contains(&root) => format!("{all}: {root}"),
        _ => all,
    };
    let words = words.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).take(80).collect::<Vec<_>>().join(" ")
}
