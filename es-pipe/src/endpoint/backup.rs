//! A folder as a backup: an output that ends in `/`, and an input that has a manifest.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::store::Store;
use es_pipe_core::plumbing::name_for_shard;
use es_pipe_core::{Error, Remedy, Result, RetryPolicy, Sink, Source, async_trait};
use es_pipe_lifecycle::backup::{
    Backup, BackupChanges, BackupSettings, BackupSink, BackupSource, MANIFEST, Retention, is_id,
};
use es_pipe_sources::{At, IndexSource, RestorePoint};

use super::backup_verifier::BackupVerifier;
use crate::address::Endpoint;
use crate::input::Input;
use crate::job::Job;
use crate::options::{EndpointOptions, Options, Scope, Site, WithDefinitions};
use crate::output::Output;
use crate::restore_point::ReadAt;
use crate::verification::Verifier;

/// A part is held in memory, and a bucket takes it in one request.
const LARGEST_PART: usize = 1 << 30;

impl Job {
    /// Changes how a backup is written.
    pub fn write_backup(
        self,
        change: impl FnOnce(BackupOptions) -> BackupOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("write_backup", change)
    }
}

/// How a [`Job`] writes a backup. See [`Job::write_backup`].
#[derive(Debug, Clone)]
#[must_use]
pub struct BackupOptions {
    part_size: usize,
    is_full: bool,
    keep_last: Option<usize>,
    keep_for: Option<Duration>,
}

impl EndpointOptions for BackupOptions {
    const SCOPE: Scope = Scope::Output("a backup as the output, whose name ends in /");
}

impl BackupOptions {
    /// Closes a part once it has this many compressed bytes: 16 MiB by default, and 1 GiB at most.
    /// A backup holds one part in memory, and a restore two.
    pub fn part_size(self, bytes: usize) -> Self {
        Self { part_size: bytes, ..self }
    }

    /// Whether the restore point stores every document, and shares no file with an earlier one. By
    /// default, that of an index stores only what has changed.
    pub fn full(self, is_full: bool) -> Self {
        Self { is_full, ..self }
    }

    /// Once the run has added its restore point, removes all but the latest `points`. By default,
    /// every point stays. The last one before a sharp shrink goes only if
    /// [`max_shrink`](Job::max_shrink) allows that shrink.
    pub fn keep_last(self, points: usize) -> Self {
        Self { keep_last: Some(points), ..self }
    }

    /// The same for the points that are older than `age`. With both rules, a point stays if either
    /// keeps it.
    pub fn keep_for(self, age: Duration) -> Self {
        Self { keep_for: Some(age), ..self }
    }
}

pub(super) struct Backups;

#[async_trait]
impl Endpoint for Backups {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let ReadAt(at) = options.peek(ReadAt(None));
        for address in addresses {
            let Some(backup) = find(address, at.as_ref(), options).await? else { continue };
            ReadAt::take(options);
            if addresses.len() > 1 {
                return Err(Error::usage(format!(
                    "a backup must be the only input: pick several indices as in {}a,b",
                    backup.store
                )));
            }
            return Ok(Some(Box::new(BackupInput::from(backup))));
        }
        Ok(None)
    }

    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        if !address.ends_with(std::path::is_separator) {
            refuse_inner_file(Path::new(address))?;
            return Ok(None);
        }
        let folder = name_for_shard(address, options.shard).unwrap_or_else(|| address.into());
        let Some(store) = options.buckets.store(&folder)? else { return Ok(None) };
        if folder == address && !options.shard.is_whole() {
            return Err(Error::usage(format!(
                "every shard would write {store}; put {{shard}} in its name, as in nightly/{{shard}}/"
            )));
        }
        if folder.contains('{') {
            let advice = "it has a folder for each index already";
            return Err(Error::usage(format!("a backup's name cannot hold a field: {advice}")));
        }
        let defaults =
            BackupOptions { part_size: 16 << 20, is_full: false, keep_last: None, keep_for: None };
        let BackupOptions { part_size, is_full, keep_last, keep_for } = options.take()(defaults);
        if keep_last == Some(0) {
            let error = Error::usage("a backup keeps at least its latest restore point");
            return Err(error.with_remedy(Remedy::SetTo("keep_last", "1".into())));
        }
        if part_size > LARGEST_PART {
            let error = Error::usage("a part may have 1 GiB at most");
            return Err(error.with_remedy(Remedy::Set("part_size")));
        }
        options.output_site = Site::Local;
        let settings = BackupSettings {
            store,
            part_size,
            needs_definitions: options.take()(WithDefinitions(None)).0 == Some(true),
            retention: Retention { keep_last, keep_for, max_shrink: options.max_shrink },
            is_full,
            tracking: Arc::default(),
            handover: Arc::default(),
        };
        Ok(Some(Box::new(BackupOutput {
            settings,
            own_files: options.files.side_files(),
            keeps_records_as_read: options.field_changes.is_empty()
                && options.fields.is_empty()
                && options.shard.is_whole(),
            overwrite: options.overwrite,
            retry: options.retry.clone(),
        })))
    }
}

/// The restore points in the folder at `address`, if it holds a backup.
pub(crate) async fn points(address: &str, options: &Options) -> Result<Option<Vec<RestorePoint>>> {
    match options.buckets.store(address)? {
        Some(store) if store.local().is_none_or(Path::is_dir) => Backup::points(&*store).await,
        _ => Ok(None),
    }
}

/// Read as plain files, a backup's manifest and definitions would become documents.
fn refuse_inner_file(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if (name == MANIFEST || is_id(&name)) && path.with_file_name(MANIFEST).is_file() {
        let path = path.display();
        return Err(Error::usage(format!(
            "{path} is a part of a backup; name the backup's folder"
        )));
    }
    Ok(())
}

/// The backup at `address`, or the indices of one that its last step names.
async fn find(address: &str, at: Option<&At>, options: &Options) -> Result<Option<Backup>> {
    let Some(store) = options.buckets.store(address)? else { return Ok(None) };
    let (above, last) = address.split_at(address.rfind('/').map_or(0, |at| at + 1));
    let (may_be_a_folder, may_be_indices) = match store.local() {
        Some(path) => (path.is_dir(), !path.exists() && path.with_file_name(MANIFEST).is_file()),
        None => match options.buckets.split(address)? {
            (_, "") => (true, false),
            (bucket, name) => [bucket.head(name).await?.is_none_or(|it| it.size == 0); 2].into(),
        },
    };
    if let Some(path) = store.local() {
        refuse_inner_file(path)?;
    }
    if may_be_a_folder && let Some(backup) = Backup::find(&store, at).await? {
        return Ok(Some(backup));
    }
    if may_be_indices
        && !above.is_empty()
        && let Some(above) = options.buckets.store(above)?
        && let Some(backup) = Backup::find(&above, at).await?
    {
        return backup.pick(last).map(Some);
    }
    if may_be_a_folder {
        Backup::refuse_unfinished(&*store).await?;
    }
    Ok(None)
}

pub(crate) struct BackupInput {
    backup: Backup,
    manifest: Option<PathBuf>,
}

impl BackupInput {
    pub(crate) fn of(input: &dyn Input) -> Option<&Backup> {
        (input as &dyn Any).downcast_ref::<Self>().map(|input| &input.backup)
    }
}

impl From<Backup> for BackupInput {
    fn from(backup: Backup) -> Self {
        Self { manifest: backup.store.local().map(|folder| folder.join(MANIFEST)), backup }
    }
}

#[async_trait]
impl Input for BackupInput {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(BackupSource::new(self.backup.clone())))
    }

    fn paths(&self) -> &[PathBuf] {
        self.manifest.as_slice()
    }
}

struct BackupOutput {
    settings: BackupSettings,
    own_files: Vec<PathBuf>,
    /// The job has no transform, and no shards.
    keeps_records_as_read: bool,
    overwrite: bool,
    retry: RetryPolicy,
}

/// The same under every spelling of the address, and through links.
fn place(store: &dyn Store) -> String {
    match store.local().map(std::fs::canonicalize) {
        Some(Ok(real)) => real.to_string_lossy().into(),
        _ => store.identity(),
    }
}

impl BackupOutput {
    /// Catches `es-pipe */` among backups, where the shell makes the last input the output.
    async fn refuse_other_backup(&self, from: &dyn Store) -> Result<()> {
        let store = &self.settings.store;
        if place(from) == place(&**store) {
            return Err(Error::usage(format!("cannot write {store}: it is also the input")));
        }
        if !self.overwrite
            && from.local().is_some()
            && store.local().is_some()
            && let Some(held) = Backup::find(store, None).await?
            && held.copy_of() != Some(place(from).as_str())
        {
            let error = Error::usage(format!(
                "{store} holds a backup of something else than {from}, and looks like one more \
                 input, so it is left alone. Either name the output last, or say that it may get \
                 another latest point"
            ));
            return Err(error.with_remedy(Remedy::Set("overwrite")));
        }
        Ok(())
    }

    /// A manifest would hide the folder's other files from a job that reads it.
    async fn refuse_other_files(&self) -> Result<()> {
        let store = &self.settings.store;
        let names = store.names().await?;
        let is_own = |name: &str| {
            let mut own = self.own_files.iter().filter_map(|file| file.file_name()?.to_str());
            is_id(name) || name == "lost+found" || own.any(|own| name.starts_with(own))
        };
        match names.iter().find(|name| !name.starts_with('.') && !is_own(name)) {
            Some(other) if !names.iter().any(|name| name == MANIFEST) => {
                Err(Error::usage(format!(
                    "{store} holds other files, such as {other}; give a backup a folder of its own, \
                 or name a file"
                )))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Output for BackupOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        if input.is_endless() {
            let error = Error::usage("a backup is complete only when its input ends");
            return Err(error.with_remedy(Remedy::Unset("follow")));
        }
        let origin = super::index::origin_of(input, &self.retry);
        if self.settings.needs_definitions && origin.is_none() {
            let error = Error::usage("the input has no definitions");
            return Err(error.with_remedy(Remedy::Unset("with_definitions")));
        }
        let from = BackupInput::of(input).map(|backup| &*backup.store);
        if let Some(from) = from {
            self.refuse_other_backup(from).await?;
        }
        self.refuse_other_files().await?;
        if let Some(source) = (input as &dyn Any).downcast_ref::<IndexSource>() {
            source.check_complete(&self.retry).await?;
        }
        Ok(Box::new(BackupSink::new(self.settings.clone(), origin, from.map(place))?))
    }

    fn changes_of(&self, input: &dyn Input) -> Option<Box<dyn Source>> {
        let whole = (input as &dyn Any).downcast_ref::<IndexSource>()?;
        let is_plain =
            self.keeps_records_as_read && !whole.is_filtered() && whole.sort_keys().is_empty();
        is_plain.then(|| Box::new(BackupChanges::new(whole.clone(), self.settings.clone())) as _)
    }

    async fn verifier(&self, input: &dyn Input) -> Result<Box<dyn Verifier>> {
        let source = (input as &dyn Any).downcast_ref::<IndexSource>();
        Ok(Box::new(BackupVerifier::new(&self.settings, source, &self.retry).await?))
    }
}
