//! An index as the output.

use std::any::Any;

use es_pipe_client::Client;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, Remedy, Result, RetryPolicy, Sink, async_trait};
use es_pipe_lifecycle::backup::Restore;
use es_pipe_lifecycle::{IndexCopy, Setup};
use es_pipe_sinks::{BulkSink, IndexName};
use es_pipe_sources::IndexSource;
use tokio::sync::OnceCell;

use super::IndexOutputOptions;
use crate::endpoint::backup::BackupInput;
use crate::input::Input;
use crate::output::Output;
use crate::verification::Verifier;

/// An index as a job's [`Output`].
#[derive(Debug)]
pub struct IndexOutput {
    pub(crate) client: Client,
    pub(super) index: IndexName,
    pub(super) host: String,
    pub(crate) writing: IndexOutputOptions,
    pub(super) retry: RetryPolicy,
    pub(super) copy: OnceCell<IndexCopy>,
}

impl IndexOutput {
    /// `output` as an index, if it is one.
    pub fn of(output: &dyn Output) -> Option<&Self> {
        (output as &dyn Any).downcast_ref()
    }

    /// The name of its cluster's first host.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its name, or the pattern that gives each record's.
    pub fn index(&self) -> &IndexName {
        &self.index
    }

    pub(crate) fn bulk_sink(&self) -> Result<BulkSink> {
        let writing = &self.writing;
        let sink = BulkSink::new(self.client.clone(), &self.index.to_string())?
            .with_gzip(writing.gzip)
            .with_action(writing.action)
            .with_on_conflict(writing.on_conflict);
        let is_plain_copy =
            writing.definitions && writing.pipeline.is_none() && writing.template.is_none();
        let skips = is_plain_copy || writing.skips_default_pipeline;
        Ok(if skips { sink.with_pipeline("_none") } else { sink })
    }

    /// If `input` is an index too: the copy, which is known not to write over it.
    pub(crate) async fn copy_of(&self, input: &dyn Input) -> Result<Option<&IndexCopy>> {
        let Some(source) = (input as &dyn Any).downcast_ref::<IndexSource>() else {
            return Ok(None);
        };
        let sink = self.bulk_sink()?;
        let check = || IndexCopy::check(source, &sink, self.retry.clone());
        self.copy.get_or_try_init(check).await.map(Some)
    }
}

#[async_trait]
impl Output for IndexOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        if let Some(source) = (input as &dyn Any).downcast_ref::<IndexSource>() {
            source.check_complete(&self.retry).await?;
        }
        let IndexOutputOptions { template, pipeline, definitions, .. } = self.writing.clone();
        let setup = Setup::new(self.bulk_sink()?, template, pipeline)?;
        if let Some(backup) = BackupInput::of(input).filter(|_| definitions) {
            let to = Cluster::new(self.client.clone(), self.retry.clone());
            return Ok(Box::new(Restore::plan(setup, backup, to, &self.index).await?));
        }
        Ok(Box::new(match self.copy_of(input).await? {
            Some(copy) if definitions => setup.with_definitions(copy.clone()),
            None if definitions => {
                let error = Error::usage("the input has no definitions, as it is not an index");
                return Err(error.with_remedy(Remedy::Unset("with_definitions")));
            }
            _ => setup,
        }))
    }

    async fn verifier(&self, input: &dyn Input) -> Result<Box<dyn Verifier>> {
        super::verify::verifier(self, input).await
    }
}
