//! The lists of a backup's restore points and of their files: a stored format, which docs/stored-formats.md
//! describes.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Error, ErrorKind, Result};
use es_pipe_sources::RestorePoint;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use sha2::{Digest, Sha256};

use super::position::Position;

pub const MANIFEST: &str = "es-pipe-manifest.json";
pub(super) const VERSION: u64 = 2;
/// How many small files are asked of a store at once.
pub(super) const FILES_AT_ONCE: usize = 8;

/// Version 1 is the same, with one point that shares no file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) version: u64,
    #[serde(flatten)]
    pub(super) latest: Point,
    /// Oldest first.
    #[serde(default)]
    pub(super) earlier: Vec<Earlier>,
}

/// What one run found, as a list of all the files that it takes to read that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Point {
    /// Also the name of the folder that holds the files which its run added.
    pub(super) id: String,
    pub(super) finished: Timestamp,
    pub(super) documents: u64,
    /// The folder of the backup that the run read, if it read one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) copy_of: Option<String>,
    pub(super) definitions: Option<Listed>,
    pub(super) indices: BTreeMap<String, Index>,
}

/// A point that is not the latest. It is listed in a file of its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub(super) id: String,
    pub(super) finished: Timestamp,
    pub(super) documents: u64,
    pub(super) added_bytes: u64,
    /// The documents of the point after it, if that one shrank sharply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) shrank_to: Option<u64>,
    pub(super) point: Listed,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Index {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) data_stream: Option<String>,
    /// How far its writes were read, if the next run can go on from there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) position: Option<Position>,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Part {
    #[serde(flatten)]
    pub(super) listed: Listed,
    /// Its lines, the outdated ones too.
    pub(super) documents: u64,
    /// Without it, every line counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) live: Option<Live>,
    /// The file with each line's shard, sequence number and id, if changes are tracked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) keys: Option<Listed>,
}

/// The file that says which of a part's lines belong to a point, and how many they are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Live {
    #[serde(flatten)]
    pub(super) listed: Listed,
    pub(super) documents: u64,
}

/// A file, and what it must hold.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub(super) file: String,
    pub(super) bytes: u64,
    pub(super) sha256: String,
}

impl Manifest {
    pub(super) fn parse(text: &[u8], store: &dyn Store) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let flaw = |what: &str| Error::new(ErrorKind::Input, format!("{store}{MANIFEST} {what}"));
        let damaged = |cause| flaw("is damaged").with_source(cause);
        if serde_json::from_slice::<Versioned>(text).map_err(damaged)?.version > VERSION {
            return Err(flaw("is from a newer es-pipe; upgrade to use it"));
        }
        let manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        if !manifest.earlier.iter().all(|it| is_id(&it.id) && it.point.is_inside()) {
            return Err(flaw(NAMES_OUTSIDE));
        }
        manifest.latest.check().map_err(flaw)?;
        Ok(manifest)
    }

    pub(super) async fn read(store: &dyn Store) -> Result<Option<Self>> {
        store.get(MANIFEST).await?.map(|text| Self::parse(&text.bytes, store)).transpose()
    }

    /// Oldest first.
    pub(super) fn points(&self) -> Vec<RestorePoint> {
        let point = |id: &str, finished: Timestamp, documents, bytes| {
            RestorePoint::new(id, finished.into(), Some(documents), Some(bytes))
        };
        let earlier = self.earlier.iter();
        let earlier = earlier.map(|it| point(&it.id, it.finished, it.documents, it.added_bytes));
        let Point { id, finished, documents, .. } = &self.latest;
        earlier.chain([point(id, *finished, *documents, self.latest.added_bytes())]).collect()
    }

    /// The names of the files that any of its points needs.
    pub(super) async fn needed_files(&self, store: &dyn Store) -> Result<BTreeSet<String>> {
        let mut needed = BTreeSet::from_iter(self.latest.files().map(|it| it.file.clone()));
        needed.extend(self.earlier.iter().map(|it| it.point.file.clone()));
        let reads = Vec::from_iter(self.earlier.iter().map(|earlier| earlier.read(store)));
        let mut points = stream::iter(reads).buffered(FILES_AT_ONCE);
        while let Some(point) = points.try_next().await? {
            needed.extend(point.files().map(|it| it.file.clone()));
        }
        Ok(needed)
    }
}

const NAMES_OUTSIDE: &str = "is damaged: it names a file outside the backup";

impl Point {
    fn check(&self) -> Result<(), &'static str> {
        if !is_id(&self.id) || !self.files().all(Listed::is_inside) {
            return Err(NAMES_OUTSIDE);
        }
        let counted = self.parts().try_fold(0_u64, |sum, part| sum.checked_add(part.live()));
        if counted != Some(self.documents) || self.parts().any(|it| it.live() > it.documents) {
            return Err("is damaged: its parts do not add up to its count of documents");
        }
        Ok(())
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.indices.values().flat_map(|index| &index.parts)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Listed> {
        self.parts().flat_map(Part::files).chain(&self.definitions)
    }

    pub(super) fn added_bytes(&self) -> u64 {
        let own = self.files().filter(|listed| listed.folder() == self.id);
        own.fold(0, |sum, listed| sum.saturating_add(listed.bytes))
    }
}

impl Earlier {
    /// The entry for `point`, and the text of the file that it names.
    pub(super) fn of(point: &Point, shrank_to: Option<u64>) -> Result<(Self, Bytes)> {
        let text = serde_json::to_string(point)? + "\n";
        let earlier = Self {
            id: point.id.clone(),
            finished: point.finished,
            documents: point.documents,
            added_bytes: point.added_bytes(),
            shrank_to,
            point: Listed::named_by_hash(&point.id, "point", text.as_bytes()),
        };
        Ok((earlier, text.into()))
    }

    pub(super) async fn read(&self, store: &dyn Store) -> Result<Point> {
        let point: Point = serde_json::from_slice(&self.point.read(store).await?)
            .map_err(|cause| self.point.flaw(store, "is damaged").with_source(cause))?;
        point.check().map_err(|what| self.point.flaw(store, what))?;
        Ok(point)
    }
}

impl Index {
    pub(super) fn documents(&self) -> u64 {
        self.parts.iter().map(Part::live).sum()
    }
}

impl Part {
    /// How many of its lines belong to the point.
    pub(super) fn live(&self) -> u64 {
        self.live.as_ref().map_or(self.documents, |live| live.documents)
    }

    /// The files that it takes to read it.
    pub(super) fn files_to_read(&self) -> impl Iterator<Item = &Listed> {
        [&self.listed].into_iter().chain(self.live.as_ref().map(|live| &live.listed))
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Listed> {
        self.files_to_read().chain(&self.keys)
    }
}

impl Listed {
    pub(super) fn new(file: String, bytes: &[u8]) -> Self {
        Self { file, bytes: bytes.len() as u64, sha256: hex(Sha256::new_with_prefix(bytes)) }
    }

    /// For a JSON file in the folder `id`, whose name changes with what it holds.
    pub(super) fn named_by_hash(id: &str, stem: &str, bytes: &[u8]) -> Self {
        let listed = Self::new(String::new(), bytes);
        Self { file: format!("{id}/{stem}-{}.json", &listed.sha256[..8]), ..listed }
    }

    /// The id of the run that stored it.
    pub(super) fn folder(&self) -> &str {
        self.file.split('/').next().unwrap_or_default()
    }

    fn is_inside(&self) -> bool {
        let steps = self.file.split_once('/');
        steps.is_some_and(|(id, below)| is_id(id) && below.split('/').all(is_plain_name))
    }

    pub(super) async fn matches(&self, bytes: &Bytes) -> Result<bool> {
        let file = self.file.clone();
        let bytes = bytes.clone();
        Ok(es_pipe_core::plumbing::spawn_blocking(move || Self::new(file, &bytes)).await? == *self)
    }

    /// The file's bytes, once they are known to be the right ones.
    pub(super) async fn read(&self, store: &dyn Store) -> Result<Bytes> {
        let bytes =
            store.get(&self.file).await?.ok_or_else(|| self.flaw(store, "is missing"))?.bytes;
        match self.matches(&bytes).await? {
            true => Ok(bytes),
            false => Err(self.flaw(store, "is damaged: its SHA-256 is not the manifest's")),
        }
    }

    pub(super) fn flaw(&self, store: &dyn Store, what: &str) -> Error {
        Error::new(ErrorKind::Input, format!("{store}{} {what}", self.file))
    }
}

/// The files, with their sizes, in the folders of these runs.
pub(super) async fn files_in(
    store: &dyn Store,
    ids: BTreeSet<&str>,
) -> Result<BTreeMap<String, u64>> {
    let listings = Vec::from_iter(ids.into_iter().map(|id| store.files(id)));
    stream::iter(listings).buffered(FILES_AT_ONCE).try_concat().await
}

/// Fails unless each file is among those `found`, at its size.
pub(super) fn check_present<'a>(
    store: &dyn Store,
    found: &BTreeMap<String, u64>,
    files: impl IntoIterator<Item = &'a Listed>,
) -> Result<()> {
    files.into_iter().try_for_each(|listed| match found.get(&listed.file) {
        None => Err(listed.flaw(store, "is missing")),
        Some(&bytes) if bytes == listed.bytes => Ok(()),
        Some(bytes) => {
            let what =
                format!("is damaged: it has {bytes} bytes, and should have {}", listed.bytes);
            Err(listed.flaw(store, &what))
        }
    })
}

pub(super) fn hex(hash: Sha256) -> String {
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn new_id() -> String {
    format!("{}-{:08x}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), fastrand::u32(..))
}

/// Whether a folder is named as a backup's own is. Nothing in any other is ever removed.
pub fn is_id(name: &str) -> bool {
    const SHAPE: &str = "99999999T999999Z-ffffffff";
    let fits = |(found, wanted): (u8, u8)| match wanted {
        b'9' => found.is_ascii_digit(),
        b'f' => found.is_ascii_hexdigit(),
        _ => found == wanted,
    };
    name.len() == SHAPE.len() && name.bytes().zip(SHAPE.bytes()).all(fits)
}

/// The folder of an index's parts: its name, if every file system and bucket takes that.
pub(super) fn folder_for(index: &str) -> String {
    const LONGEST: usize = 200;
    if is_plain_name(index) && index.len() <= LONGEST {
        return index.into();
    }
    let plain: String = index.chars().filter(|&c| is_plain(c)).take(LONGEST).collect();
    let hash = xxhash_rust::xxh3::xxh3_64(index.as_bytes());
    format!("{}_{hash:016x}", plain.trim_start_matches('.'))
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)
}

fn is_plain(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.')
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn any_index_gets_a_plain_folder_of_its_own() {
        let long = "x".repeat(300);
        let names = ["logs-2025.01", "..", ".", "", "../a", "/a", "a", "A", "é", "a\\b", &long];
        let folders = BTreeSet::from(names.map(folder_for));
        assert_eq!(folders.len(), names.len());
        assert!(folders.contains("logs-2025.01"));
        assert!(folders.iter().all(|name| is_plain_name(name) && name.len() < 255), "{folders:?}");
    }

    #[test]
    fn only_our_own_folders_count_as_a_backups() {
        assert!(is_id(&new_id()));
        assert!(!["20250101", "20250101T000000Z-notes.md", "logs"].into_iter().any(is_id));
    }
}
