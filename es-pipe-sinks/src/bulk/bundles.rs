//! Keeps a file from replacing the documents of a file with the same path in another folder.
//!
//! Folders side by side have one default bundle, and so give such files the same generated ids. The
//! documents do not say which folder they came from, so a run that ends notes its folder in the
//! `_meta` of the index. That tells a file that was edited from another folder's.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use es_pipe_core::plumbing::IdOrigin;
use es_pipe_core::{Error, ErrorKind, Record, Remedy, Result};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::lookup::{self, Held};
use super::{BulkSink, operation};

/// The member of `_meta` that lists the folders of each bundle: a stored format.
const MARK: &str = "es_pipe_bundles";
/// A further folder is not listed, which only makes its runs more careful.
const MOST_FOLDERS: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Bundles {
    by_destination: Mutex<BTreeMap<String, Arc<Folders>>>,
}

/// The folders that may have loaded one destination under this run's bundle.
#[derive(Debug)]
struct Folders {
    bundle: String,
    own: PathBuf,
    /// As the index listed them before this run, or `None` if there was no index.
    listed: Option<BTreeSet<String>>,
    siblings: OnceLock<Vec<PathBuf>>,
}

impl Folders {
    /// Another folder whose file at `path` the destination may hold. This blocks.
    fn rival_for(&self, path: &Path) -> Option<PathBuf> {
        let listed = self.listed.as_ref()?;
        // An archive's member has a path that leads through a file.
        let has_path = |folder: &Path| match folder.join(path).metadata() {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::NotADirectory,
        };
        let own = name_of(&self.own);
        let mut others =
            listed.iter().filter(|it| **it != own).map(|it| self.own.with_file_name(it));
        match others.find(|folder| !folder.is_dir() || has_path(folder)) {
            None if !listed.contains(&own) => {
                let siblings = self.siblings.get_or_init(|| siblings_of(&self.own));
                siblings.iter().find(|folder| has_path(folder)).cloned()
            }
            rival => rival,
        }
    }
}

/// A Git checkout is left out, since it has a bundle of its own.
fn siblings_of(own: &Path) -> Vec<PathBuf> {
    let entries = own.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten();
    let folders = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    folders.map(|entry| entry.path()).filter(|it| it != own && !it.join(".git").exists()).collect()
}

fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

fn listed_in(meta: &Value, bundle: &str) -> BTreeSet<String> {
    let names = meta[MARK][bundle].as_array().into_iter().flatten();
    names.filter_map(Value::as_str).map(Into::into).collect()
}

impl BulkSink {
    /// Fails if one of `records` would change a document that may be from another folder.
    pub(super) async fn refuse_ids_of_other_folders(&self, records: &[&Record]) -> Result<()> {
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        for &record in records {
            if let Some(origin) = record.id_origin() {
                let destination = operation::destination(record, &self.index)?;
                by_destination.entry(destination).or_default().push((record, origin));
            }
        }
        for (destination, records) in by_destination {
            // Also a run that may merge lists its folder, so that the next need not.
            let folders = self.folders_of(&destination, records[0].1).await?;
            if self.may_merge() {
                continue;
            }
            let files: Vec<_> = records.chunk_by(|a, b| Arc::ptr_eq(a.1, b.1)).collect();
            let origins: Vec<_> = files.iter().map(|file| Arc::clone(file[0].1)).collect();
            let find = move || Vec::from_iter(origins.iter().map(|it| folders.rival_for(&it.path)));
            let rivals = es_pipe_core::plumbing::spawn_blocking(find).await?;

            let mut doubtful = Vec::new();
            let mut causes = Vec::new();
            for (file, rival) in files.iter().zip(&rivals) {
                let Some(rival) = rival else { continue };
                doubtful.extend(file.iter().map(|&(record, _)| record));
                causes.extend(file.iter().map(|&(_, origin)| (origin, rival)));
            }
            if doubtful.is_empty() {
                continue;
            }
            let held = lookup::held(&self.client, &destination, &doubtful).await?;
            for (held, (origin, rival)) in held.into_iter().zip(causes) {
                if !matches!(held, Held::Nothing | Held::Document { has_same_text: true, .. }) {
                    return Err(refusal(origin, rival, &destination));
                }
            }
        }
        Ok(())
    }

    async fn folders_of(&self, destination: &str, origin: &IdOrigin) -> Result<Arc<Folders>> {
        let mut known = self.bundles.by_destination.lock().await;
        if !known.contains_key(destination) {
            let bundle = origin.bundle.clone();
            let listed = self.metas(destination).await?.map(|metas| {
                metas.values().flat_map(|meta| listed_in(meta, &bundle)).collect::<BTreeSet<_>>()
            });
            let own = origin.working_folder.clone();
            let folders = Folders { bundle, own, listed, siblings: OnceLock::new() };
            known.insert(destination.into(), Arc::new(folders));
        }
        Ok(Arc::clone(&known[destination]))
    }

    /// The `_meta` of each index behind `name` that the login may see. `None` if there is no index.
    async fn metas(&self, name: &str) -> Result<Option<BTreeMap<String, Value>>> {
        let reply = lookup::ask(self.client.get([name, "_mapping"])).await?;
        if reply.as_ref().is_some_and(|reply| reply.is_error("index_not_found_exception")) {
            return Ok(None);
        }
        let indices = reply.and_then(|reply| reply.json::<BTreeMap<String, Value>>().ok());
        let metas = indices
            .into_iter()
            .flatten()
            .filter_map(|(index, found)| Some((index, found.get("mappings")?["_meta"].clone())));
        Ok(Some(metas.collect()))
    }

    /// Lists this run's folder in its destinations. A folder that is not listed is trusted less, so
    /// no fault here ends the run.
    pub(super) async fn mark_folders(&self) {
        for (destination, folders) in &*self.bundles.by_destination.lock().await {
            if let Err(error) = self.mark_folder(destination, folders).await {
                tracing::debug!("cannot note the working folder in {destination}: {error:#}");
            }
        }
    }

    async fn mark_folder(&self, destination: &str, folders: &Folders) -> Result<()> {
        let own = name_of(&folders.own);
        if folders.listed.as_ref().is_some_and(|listed| listed.contains(&own)) {
            return Ok(());
        }
        for (index, meta) in self.metas(destination).await?.unwrap_or_default() {
            let mut listed = listed_in(&meta, &folders.bundle);
            if listed.len() < MOST_FOLDERS && listed.insert(own.clone()) {
                let mut bundles = meta[MARK].as_object().cloned().unwrap_or_default();
                bundles.insert(folders.bundle.clone(), json!(listed));
                let mut meta = meta.as_object().cloned().unwrap_or_default();
                meta.insert(MARK.into(), bundles.into());
                let request =
                    self.client.put([&*index, "_mapping"]).json(&json!({ "_meta": meta }));
                request.send().await?.success()?;
            }
        }
        Ok(())
    }
}

fn refusal(origin: &IdOrigin, rival: &Path, destination: &str) -> Error {
    let message = format!(
        "{} gets the same ids as {}, and may replace that file's documents in {destination}; give \
         this folder ids of its own, or else let them merge",
        origin.path.display(),
        rival.join(&origin.path).display(),
    );
    Error::new(ErrorKind::Output, message)
        .with_remedy(Remedy::SetTo("bundle", "NAME".into()))
        .with_remedy(Remedy::Set("merge"))
}
