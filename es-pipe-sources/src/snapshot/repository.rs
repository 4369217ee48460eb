//! A repository's catalogue, and where the files of each snapshot, index and shard are.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use es_pipe_client::store::{Access, Store};
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{ErrorKind, Remedy, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::files::Folder;
use super::metadata::{self, ClusterMetadata, IndexMetadata, Summary};
use super::{several_at_once, unreadable};
use crate::{At, RestorePoint};

/// Where OpenSearch lists the folders of shards that are under a hashed name.
const SHARD_PATHS: &str = "snapshot_shard_paths";

/// The N of the last `index-N` that the cluster wrote, in eight bytes. It may be stale or absent.
const LATEST: &str = "index.latest";

/// A folder of snapshots, as it was when it was found. It is only ever read.
pub struct Repository {
    pub(super) store: Arc<dyn Store>,
    access: Access,
    catalogue: Catalogue,
    /// The files in `SHARD_PATHS`.
    shard_paths: Vec<String>,
}

/// `index-N`. A snapshot is listed only once it has ended.
#[derive(Deserialize)]
struct Catalogue {
    snapshots: Vec<ListedSnapshot>,
    indices: BTreeMap<String, ListedIndex>,
    #[serde(default)]
    index_metadata_identifiers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct ListedSnapshot {
    name: String,
    uuid: String,
    /// From an index's id to its key in `index_metadata_identifiers`.
    #[serde(default)]
    index_metadata_lookup: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct ListedIndex {
    id: String,
    /// 0 if its shards are in its own folder.
    #[serde(default)]
    shard_path_type: u8,
}

impl Repository {
    /// The repository in the folder at `address`, if there is one.
    pub async fn find(address: &str, access: &Access) -> Result<Option<Self>> {
        let store = access.store(address)?;
        let Some(store) = store.filter(|store| store.local().is_none_or(Path::is_dir)) else {
            return Ok(None);
        };
        // A cluster that ends a snapshot writes the next catalogue, and removes this one.
        let mut flaw = String::from("keeps changing while it is read; try again");
        for _ in 0..3 {
            let names = store.names().await?;
            let has = |wanted: &str| names.iter().any(|name| name == wanted);
            let has_snapshots =
                names.iter().any(|name| name.starts_with("snap-") && name.ends_with(".dat"));
            if !has(LATEST) && !has_snapshots {
                return Ok(None);
            }
            let Some(generation) = highest_generation(&names) else {
                if !has(LATEST) && !has("indices") {
                    return Ok(None);
                }
                flaw = "is a snapshot repository that lacks its catalogue, index-N; copy it again"
                    .into();
                continue;
            };
            let noted = if has(LATEST) { store.get(LATEST).await? } else { None };
            let noted = noted.and_then(|file| <[u8; 8]>::try_from(&file.bytes[..]).ok());
            if let Some(noted) = noted.map(i64::from_be_bytes).filter(|it| *it > generation) {
                flaw = format!(
                    "is an incomplete copy: {LATEST} names index-{noted}, which is missing; copy \
                     it again"
                );
                continue;
            }
            let name = format!("index-{generation}");
            let Some(text) = store.get(&name).await? else { continue };
            let catalogue = serde_json::from_slice(&text.bytes).map_err(|cause| {
                let message = format!(
                    "{store}{name} is damaged, or else the repository is encrypted, and only its \
                     cluster can read it"
                );
                unreadable(message).with_source(cause)
            })?;
            let mut shard_paths = Vec::new();
            if has(SHARD_PATHS) {
                shard_paths.extend(store.files(SHARD_PATHS).await?.into_keys());
            }
            return Ok(Some(Self { store, access: access.clone(), catalogue, shard_paths }));
        }
        Err(unreadable(format!("{store} {flaw}")))
    }

    /// Its folder's whole path or address.
    pub fn folder(&self) -> String {
        self.store.identity()
    }

    pub(super) fn point(&self, summary: &Summary) -> Result<RestorePoint> {
        let Summary { name, .. } = summary;
        let timeless = || unreadable(format!("the snapshot {name} in {} has no time", self.store));
        Ok(RestorePoint::new(name, summary.finished().ok_or_else(timeless)?, None, None))
    }

    pub(super) fn has_several_snapshots(&self) -> bool {
        self.catalogue.snapshots.len() > 1
    }

    /// Oldest first.
    pub(super) async fn summaries(&self) -> Result<Vec<Summary>> {
        let reads = Vec::from_iter(self.catalogue.snapshots.iter().map(|it| self.summary(it)));
        let mut summaries = several_at_once(reads).await?;
        summaries.sort_by_key(|summary| summary.finished().map(|time| time.unix_nanos()));
        Ok(summaries)
    }

    async fn summary(&self, listed: &ListedSnapshot) -> Result<Summary> {
        #[derive(Deserialize)]
        struct File {
            snapshot: Summary,
        }
        let name = format!("snap-{}.dat", listed.uuid);
        Ok(self.top().metadata::<File>(&name, "snapshot").await?.snapshot)
    }

    /// The snapshot that `at` picks, or else the latest.
    pub(super) async fn pick(&self, at: Option<&At>) -> Result<Summary> {
        let wanted = at.map(At::to_string);
        // By its name, a snapshot opens even if the others are damaged.
        let named = self.catalogue.snapshots.iter().find(|it| Some(&it.name) == wanted.as_ref());
        if let Some(listed) = named {
            return self.summary(listed).await;
        }
        let mut summaries = self.summaries().await.map_err(|error| match error.kind() {
            ErrorKind::Input => unreadable(format!(
                "{error:#}. Without it the latest snapshot cannot be told, but the others can \
                 still be read by name"
            ))
            .with_remedy(Remedy::SetTo("at", "NAME".into())),
            _ => error,
        })?;
        let store = &self.store;
        let place = match at {
            Some(at) => {
                let points =
                    summaries.iter().map(|it| self.point(it)).collect::<Result<Vec<_>>>()?;
                let holder = format!("{store}, which lists a snapshot only once it has ended,");
                at.pick(&points, &holder)?
            }
            None => {
                let none = || unreadable(format!("{store} holds no snapshot that has ended"));
                summaries.len().checked_sub(1).ok_or_else(none)?
            }
        };
        if place > 0 && summaries[place].looks_cloned() {
            let taken = summaries[..place].iter().rfind(|it| !it.looks_cloned());
            let name = taken.map_or("NAME", |it| it.name.as_str());
            let error = unreadable(format!(
                "the snapshot {} in {store} looks like a clone, whose documents may be older than \
                 those of the snapshots before it; name the one to read",
                summaries[place].name
            ));
            return Err(error.with_remedy(Remedy::SetTo("at", name.into())));
        }
        // A server's clock moves in steps of 200 ms, and nothing else tells the order.
        if let [.., before, picked] = &summaries[..=place]
            && before.end_time == picked.end_time
        {
            let error = unreadable(format!(
                "the snapshots {} and {} in {store} ended at the same time; name the one to read",
                before.name, picked.name
            ));
            return Err(error.with_remedy(Remedy::SetTo("at", "NAME".into())));
        }
        Ok(summaries.swap_remove(place))
    }

    pub(super) async fn cluster_metadata(&self, summary: &Summary) -> Result<ClusterMetadata> {
        #[derive(Deserialize)]
        struct File {
            #[serde(rename = "meta-data")]
            cluster: ClusterMetadata,
        }
        let name = format!("meta-{}.dat", summary.uuid);
        Ok(self.top().metadata::<File>(&name, "metadata").await?.cluster)
    }

    pub(super) async fn index_metadata(&self, of: &Summary, index: &str) -> Result<IndexMetadata> {
        let id = &self.listed(index)?.id;
        let Catalogue { snapshots, index_metadata_identifiers: blobs, .. } = &self.catalogue;
        let snapshot = snapshots.iter().find(|listed| listed.uuid == of.uuid);
        // Before Elasticsearch 7.9, each snapshot had a copy of its own.
        let shared = snapshot.and_then(|listed| blobs.get(listed.index_metadata_lookup.get(id)?));
        let name = format!("indices/{id}/meta-{}.dat", shared.unwrap_or(&of.uuid));
        let mut file: BTreeMap<String, IndexMetadata> =
            self.top().metadata(&name, "index-metadata").await?;
        let of_another = || unreadable(format!("{}{name} does not describe {index}", self.store));
        file.remove(index).map(IndexMetadata::with_real_mappings).ok_or_else(of_another)
    }

    /// The folder of each of an index's first `count` shards.
    pub(super) async fn shard_folders(&self, index: &str, count: u32) -> Result<Vec<Folder>> {
        let ListedIndex { id, shard_path_type } = self.listed(index)?;
        let own = |shard| format!("indices/{id}/{shard}/");
        if *shard_path_type == 0 {
            return (0..count).map(|shard| Folder::new(&self.store, own(shard))).collect();
        }
        let paths = self.hashed_paths(index, id, count).await?;
        let folder = |(shard, path): (u32, &String)| {
            let steps = path.strip_suffix(&own(shard)).unwrap_or(path).trim_end_matches('/');
            match steps.split_once('/') {
                // The path is from the top of the bucket: the hash, and then the repository's folder.
                Some((_, base)) if *shard_path_type == 1 => {
                    Folder::new(&self.above(base)?, path.clone())
                }
                _ => {
                    let hash = steps.rsplit('/').next().unwrap_or_default();
                    Folder::new(&self.store, format!("{hash}/{}", own(shard)))
                }
            }
        };
        (0..count).zip(&paths).map(folder).collect()
    }

    /// An index has a list for each number of shards that it has had under its name.
    async fn hashed_paths(&self, index: &str, id: &str, count: u32) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct List {
            paths: Vec<String>,
        }
        let store = &self.store;
        for name in self.shard_paths.iter().filter(|name| name.contains(&format!("{id}."))) {
            let list: List =
                serde_json::from_slice(&self.top().whole(name).await?).map_err(|cause| {
                    unreadable(format!("{store}{name} is damaged")).with_source(cause)
                })?;
            if list.paths.len() >= count as usize {
                return Ok(list.paths);
            }
        }
        Err(unreadable(format!(
            "{store}{SHARD_PATHS} does not say where the shards of {index} are"
        )))
    }

    /// The folder in which the repository is at `base`.
    fn above(&self, base: &str) -> Result<Arc<dyn Store>> {
        let own = self.store.identity();
        let top = own.trim_end_matches('/').strip_suffix(base).filter(|top| top.ends_with('/'));
        top.map(|top| self.access.store(top)).transpose()?.flatten().ok_or_else(|| {
            unreadable(format!(
                "{own} was written as {base}/, with its shards in hashed folders beside that; \
                 a copy needs those folders, and the same name"
            ))
        })
    }

    pub(super) fn lists(&self, index: &str) -> bool {
        self.catalogue.indices.contains_key(index)
    }

    fn listed(&self, index: &str) -> Result<&ListedIndex> {
        let unlisted = || unreadable(format!("the catalogue of {} lacks {index}", self.store));
        self.catalogue.indices.get(index).ok_or_else(unlisted)
    }

    fn top(&self) -> Folder {
        Folder::top(&self.store)
    }
}

/// The highest N of an `index-N`.
fn highest_generation(names: &[String]) -> Option<i64> {
    names.iter().filter_map(|name| name.strip_prefix("index-")?.parse::<i64>().ok()).max()
}

impl Folder {
    /// Reads one of the `.dat` files.
    pub(super) async fn metadata<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        format: &'static str,
    ) -> Result<T> {
        let file = self.whole(name).await?;
        let decoded = spawn_blocking(move || metadata::decode(&file, format)).await?;
        decoded.map_err(|flaw| unreadable(format!("{self}{name} {flaw}")))
    }
}
