//! An object in a bucket as the output. As inputs, objects are [files](super::file).

use std::sync::Arc;

use es_pipe_client::store::{Access, Bucket, is_bucket};
use es_pipe_core::plumbing::SHARD_PLACEHOLDER;
use es_pipe_core::{Error, Result, Shard, Sink, Source, async_trait};
use es_pipe_sinks::bucket::{ObjectSink, Staged, also_an_input};
use es_pipe_sources::FileSource;
use es_pipe_sources::bucket::find_files;
use tempfile::TempDir;

use super::file::{FileInput, Files, Layout, read_back, refuse_endless};
use super::named_files::Names;
use crate::address::Endpoint;
use crate::input::Input;
use crate::options::{Options, Site};
use crate::output::{Output, cannot_verify};
use crate::verification::Verifier;
use crate::verify::ReadBack;

pub(super) struct Objects;

#[async_trait]
impl Endpoint for Objects {
    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        if !is_bucket(address) {
            return Ok(None);
        }
        options.files.set_output(address);
        options.output_site = Site::Local;
        let has_fields = address.replace(SHARD_PLACEHOLDER, "").contains('{');
        if has_fields || Layout::is_made_last(address.as_ref(), options)? {
            return Ok(Some(Box::new(StagedOutput::new(address, options).await?)));
        }
        Ok(Some(Box::new(ObjectOutput {
            layout: Layout::take(address.as_ref(), options)?,
            address: address.into(),
            shard: options.shard,
            access: options.buckets.clone(),
        })))
    }
}

struct ObjectOutput {
    address: String,
    layout: Layout,
    shard: Shard,
    access: Access,
}

impl ObjectOutput {
    fn unopened(&self) -> Result<ObjectSink> {
        ObjectSink::new(&self.address, self.layout.format.clone(), self.shard, &self.access)
    }
}

#[async_trait]
impl Output for ObjectOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        refuse_endless(input)?;
        let sink = self.unopened()?;
        let name = sink.info().name().to_owned();
        if FileInput::of(input).is_some_and(|files| files.objects.contains(&name)) {
            return Err(also_an_input(&name));
        }
        Ok(Box::new(sink))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        let address = self.unopened()?.info().name().into();
        let written = Written { address, access: self.access.clone() };
        Ok(Box::new(ReadBack::new(written).expecting(self.layout.as_stored()?)))
    }
}

/// Parquet, a table whose columns are to be found, or files that the records name.
struct StagedOutput {
    address: String,
    local: Box<dyn Output>,
    folder: Arc<TempDir>,
    bucket: Arc<dyn Bucket>,
}

impl StagedOutput {
    async fn new(address: &str, options: &mut Options) -> Result<Self> {
        // What follows the first brace must be a sound path too.
        options.buckets.split(address)?;
        let (bucket, start) =
            options.buckets.split(address.split('{').next().unwrap_or(address))?;
        let name = &address[address.find('{').unwrap_or(address.len()) - start.len()..];
        let folder = Arc::new(TempDir::with_prefix("es-pipe-")?);
        let path = format!("{}/{name}", folder.path().display());
        let local = match Names.output(&path, options).await? {
            None => Files.output(&path, options).await?,
            named => named,
        };
        let local = local.ok_or_else(|| Error::usage(format!("{address} is not a file's name")))?;
        Ok(Self { address: address.into(), local, folder, bucket })
    }
}

#[async_trait]
impl Output for StagedOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        let inputs = FileInput::of(input).map(|files| files.objects.clone()).unwrap_or_default();
        let folder = Arc::clone(&self.folder);
        let bucket = Arc::clone(&self.bucket);
        let sink = self.local.sink(input).await?;
        Ok(Box::new(Staged::new(sink, folder, bucket, self.address.clone(), inputs)))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        Err(cannot_verify("in a bucket, only one object of NDJSON or a backup can be read back"))
    }
}

/// An object that may not exist until it is read back.
struct Written {
    address: String,
    access: Access,
}

#[async_trait]
impl Input for Written {
    async fn source(&self) -> Result<Box<dyn Source>> {
        let found = find_files(&self.address, &[], &self.access).await?;
        read_back(FileSource::builder([&self.address]).remote(&self.address, found))
    }
}
