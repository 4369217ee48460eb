//! The list of a backup's files: a stored format, which docs/backup.md describes.

use std::collections::BTreeMap;

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Error, ErrorKind, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MANIFEST: &str = "es-pipe-manifest.json";
pub(super) const VERSION: u64 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) version: u64,
    /// Also the name of the folder that holds its files.
    pub(super) id: String,
    pub(super) finished: Timestamp,
    pub(super) documents: u64,
    pub(super) definitions: Option<Listed>,
    pub(super) indices: BTreeMap<String, Index>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Index {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) data_stream: Option<String>,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Part {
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
        let is_inside = |listed: &Listed| {
            let below = listed.file.strip_prefix(&format!("{}/", manifest.id));
            below.is_some_and(|below| below.split('/').all(is_plain_name))
        };
        if !is_id(&manifest.id) || !manifest.files().all(is_inside) {
            return Err(flaw("is damaged: it names a file outside the backup"));
        }
        let counted = manifest.parts().try_fold(0_u64, |sum, part| sum.checked_add(part.documents));
        if counted != Some(manifest.documents) {
            return Err(flaw("is damaged: its parts do not add up to its count of documents"));
        }
        Ok(manifest)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.indices.values().flat_map(|index| &index.parts)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Listed> {
        self.parts().map(|part| &part.listed).chain(&self.definitions)
    }
}

impl Index {
    pub(super) fn documents(&self) -> u64 {
        self.parts.iter().map(|part| part.documents).sum()
    }
}

impl Listed {
    pub(super) fn new(file: String, bytes: &[u8]) -> Self {
        Self { file, bytes: bytes.len() as u64, sha256: hex(Sha256::new_with_prefix(bytes)) }
    }

    pub(super) async fn matches(&self, bytes: &Bytes) -> Result<bool> {
        let file = self.file.clone();
        let bytes = bytes.clone();
        Ok(tokio::task::spawn_blocking(move || Self::new(file, &bytes)).await? == *self)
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
