//! A snapshot repository as the input: a folder that has an `index-N`.

use es_pipe_client::store::{Access, is_bucket};
use es_pipe_core::{Error, Result, Source, async_trait};
use es_pipe_sources::At;
use es_pipe_sources::changes::Seed;
use es_pipe_sources::snapshot::{
    Repository, RepositoryStatus, Snapshot, SnapshotOptions, SnapshotSeed, SnapshotSource,
};

use crate::address::Endpoint;
use crate::input::Input;
use crate::options::{AllowMissing, EndpointOptions, Options, Scope};
use crate::restore_point::ReadAt;

/// What the snapshot repository at `address` holds, or `None` if none is there. The indices are
/// those of the snapshot that `at` picks, or else of the latest that is no clone.
///
/// ```no_run
/// # async fn largest() -> es_pipe::Result<()> {
/// let status = es_pipe::repository_status("/mnt/repo/", None).await?.unwrap_or_default();
/// if let Some(index) = status.indices.iter().max_by_key(|index| index.bytes) {
///     es_pipe::Job::new(format!("/mnt/repo/{}", index.name), "largest.ndjson").run().await?;
/// }
/// # Ok(()) }
/// ```
///
/// # Errors
/// If the folder cannot be read, its metadata is damaged, or `at` picks no snapshot.
pub async fn repository_status(address: &str, at: Option<&At>) -> Result<Option<RepositoryStatus>> {
    match Repository::find(address, &Access::default()).await? {
        Some(repository) => repository.status(at).await.map(Some),
        None => Ok(None),
    }
}

/// The folder of the repository that an input on this machine is read from, if there is one.
#[doc(hidden)]
pub async fn local_repository(address: &str) -> Result<Option<String>> {
    if is_bucket(address) {
        return Ok(None);
    }
    Ok(find(address, &Access::default()).await?.map(|(repository, _)| repository.folder()))
}

/// The address that [`Mirror::seed`](crate::Mirror::seed) was given.
pub(crate) struct SeedFrom(pub(crate) Option<String>);

impl EndpointOptions for SeedFrom {
    const SCOPE: Scope = Scope::Input("an index as the input of a mirror");
}

impl SeedFrom {
    /// With a seed, the job's `at` picks its snapshot.
    pub(crate) fn take(options: &mut Options, allow_missing: bool) -> Option<Box<dyn Seed>> {
        let address = options.take()(Self(None)).0?;
        let access = Access::new(&options.retry, &options.connection);
        Some(Box::new(SnapshotSeed::new(address, access, ReadAt::take(options), allow_missing)))
    }
}

pub(super) struct Snapshots;

#[async_trait]
impl Endpoint for Snapshots {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        for address in addresses {
            let Some((repository, expression)) = find(address, &options.buckets).await? else {
                continue;
            };
            if addresses.len() > 1 {
                return Err(Error::usage(format!(
                    "{address} is in a snapshot repository, which must be the only input: pick \
                     several indices as in 'FOLDER/a,b' or 'FOLDER/logs-*', with the quotes"
                )));
            }
            options.files.add_repository(repository.folder());
            options.files.check()?;
            let options = SnapshotOptions {
                expression: expression.into(),
                at: ReadAt::take(options),
                allow_missing: AllowMissing::take(options),
                is_shared_out: !options.shard.is_whole(),
            };
            return Ok(Some(Box::new(SnapshotInput(repository.open(&options).await?))));
        }
        Ok(None)
    }
}

/// The repository at `address`, or the one above it with the indices that its last step names.
async fn find<'a>(address: &'a str, access: &Access) -> Result<Option<(Repository, &'a str)>> {
    let Some(store) = access.store(address)? else { return Ok(None) };
    let bare = address.trim_end_matches('/');
    let (above, last) = bare.split_at(bare.rfind('/').map_or(0, |at| at + 1));
    // A repository has a folder named `indices`, and may have an index of that name.
    let may_be_indices = match store.local() {
        Some(path) => !path.exists() || last == "indices",
        None if access.split(address)?.1.is_empty() => false,
        None => match access.split(address)?.0.head(last).await? {
            Some(object) if object.size > 0 => return Ok(None),
            _ => true,
        },
    };
    if let Some(repository) = Repository::find(address, access).await? {
        return Ok(Some((repository, "")));
    }
    let is_bucket_folder = store.local().is_none() && bare != address && !above.ends_with("//");
    if is_bucket_folder && store.names().await?.is_empty() {
        // The login may be for this folder alone.
        let repository = Repository::find(above, access).await.ok().flatten();
        return Ok(repository.map(|repository| (repository, last)));
    }
    if !may_be_indices || above.is_empty() || last.is_empty() {
        return Ok(None);
    }
    Ok(Repository::find(above, access).await?.map(|repository| (repository, last)))
}

pub(super) struct SnapshotInput(pub(super) Snapshot);

#[async_trait]
impl Input for SnapshotInput {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(SnapshotSource::new(self.0.clone())))
    }
}
