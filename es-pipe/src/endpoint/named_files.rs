//! Files whose names come from the records, as in `days/{@timestamp:%Y-%m-%d}.ndjson`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use es_pipe_client::store::local_path;
use es_pipe_client::store::scheme;
use es_pipe_core::plumbing::SHARD_PLACEHOLDER;
use es_pipe_core::{Result, Shard, Sink, Source, StreamSource, async_trait};
use es_pipe_sinks::{FileName, NamedFiles};
use es_pipe_sources::FileSource;

use super::file::{Layout, read_back, refuse_endless};
use crate::address::Endpoint;
use crate::input::Input;
use crate::lock;
use crate::options::Options;
use crate::output::Output;
use crate::verification::Verifier;
use crate::verify::ReadBack;

pub(super) struct Names;

#[async_trait]
impl Endpoint for Names {
    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        let path = local_path(address);
        // A brace in the name of something that exists is only a brace.
        let existing = path.ancestors().find(|above| above.exists()).and_then(Path::to_str);
        let (plain, rest) =
            path.to_str().unwrap_or_default().split_at(existing.map_or(0, str::len));
        let is_local = scheme(address).is_none_or(|scheme| scheme == "file");
        if !is_local || !rest.replace(SHARD_PLACEHOLDER, "").contains('{') {
            return Ok(None);
        }
        Ok(Some(Box::new(NamedOutput {
            name: (plain.replace('{', "{{").replace('}', "}}") + rest).parse()?,
            layout: Layout::take(path, options)?,
            path: path.into(),
            shard: options.shard,
            own_files: options.files.side_files(),
        })))
    }
}

struct NamedOutput {
    name: FileName,
    path: PathBuf,
    layout: Layout,
    shard: Shard,
    own_files: Vec<PathBuf>,
}

#[async_trait]
impl Output for NamedOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        refuse_endless(input)?;
        let sink = NamedFiles::new(self.name.clone(), self.layout.format.clone());
        Ok(Box::new(sink.with_inputs(input.paths().iter().chain(&self.own_files))))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        let name = self.name.clone();
        let shard = self.shard;
        let as_stored = self.layout.as_stored()?;
        let named = Named::default();
        Ok(Box::new(ReadBack::new(named.clone()).expecting(move |record| {
            lock(&named.0).insert(name.for_record(&record, shard)?);
            as_stored(record)
        })))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// The files that the input's records name, which are known once it has been read again.
#[derive(Clone, Default)]
struct Named(Arc<Mutex<BTreeSet<PathBuf>>>);

#[async_trait]
impl Input for Named {
    async fn source(&self) -> Result<Box<dyn Source>> {
        match Vec::from_iter(lock(&self.0).iter().filter(|path| path.exists())) {
            none if none.is_empty() => {
                Ok(Box::new(StreamSource::from_records(futures::stream::empty())))
            }
            paths => read_back(FileSource::builder(paths)),
        }
    }
}
