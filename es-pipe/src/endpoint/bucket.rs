//! An object in a bucket as the output. As inputs, objects are [files](super::file).

use std::path::Path;

use es_pipe_core::{Error, Remedy, Result, Shard, Sink, Source, async_trait};
use es_pipe_sources::FileSource;

use super::file::{FileInput, Layout, read_back, refuse_endless};
use crate::address::Endpoint;
use crate::bucket::{Access, ObjectSink, find_files, is_bucket};
use crate::input::Input;
use crate::options::{Options, Site};
use crate::output::Output;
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
        if address.replace("{shard}", "").contains('{') {
            return Err(Error::usage("only a local file can take its name from the records"));
        }
        if options.own_files.iter().any(|own| own == Path::new(address)) {
            let error =
                Error::usage("the job keeps its rejects or checkpoint at the output's address");
            return Err(error.with_remedy(Remedy::SetTo("rejects", "ANOTHER-FILE".into())));
        }
        options.output_site = Site::Local;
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
            let advice = "it is also an input; write to another object";
            return Err(Error::usage(format!("cannot write {name}: {advice}")));
        }
        Ok(Box::new(sink))
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        let address = self.unopened()?.info().name().into();
        let written = Written { address, access: self.access.clone() };
        Ok(Box::new(ReadBack::new(written).expecting(self.layout.as_stored()?)))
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
