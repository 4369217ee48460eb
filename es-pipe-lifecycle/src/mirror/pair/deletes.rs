//! Deletes from the target what is gone from the source.

use es_pipe_client::cluster::search::Key;
use es_pipe_core::{Batch, Result, Source, SourceInfo, StreamSource, async_trait};
use es_pipe_sources::changes::{Deletes, survey};

use super::Pair;
use crate::mirror::writer::{Mode, delete_of};

impl Pair {
    /// Applies the source's deletes. It is `false` if the id logs turn out to lack documents.
    pub(super) async fn apply_deletes(&self) -> Result<bool> {
        let mut deletes = self.source.deletes();
        let has_met_unknown = deletes.has_met_unknown_documents();
        if let first @ Some(_) = deletes.read().await? {
            self.remove(Begun { first, rest: deletes }).await?;
            self.refresh_after_deletes().await?;
        }
        Ok(!has_met_unknown())
    }

    /// Runs deletes into the target, and returns how many of their documents it held.
    async fn remove(&self, deletes: impl Source + 'static) -> Result<u64> {
        let before = self.findings.get().deleted;
        Box::pin(self.pipeline(deletes, Mode::Remove)?.run()).await?;
        Ok(self.findings.get().deleted - before)
    }

    async fn refresh_after_deletes(&self) -> Result<()> {
        let is_due = std::mem::take(&mut self.findings.get().has_unshown_deletes);
        if is_due { self.config.to.refresh(&self.target.name).await } else { Ok(()) }
    }

    /// Looks every document of the target up in the source. It returns how many it deleted.
    pub(super) async fn sweep(&self) -> Result<u64> {
        let mut target_keys = self.target_keys().await?;
        let swept = async {
            let mut swept = 0;
            while let Some(keys) = target_keys.next().await? {
                swept += self.remove_if_gone(keys).await?;
            }
            self.refresh_after_deletes().await.map(|()| swept)
        };
        let swept = Box::pin(swept).await;
        target_keys.close().await;
        swept
    }

    async fn remove_if_gone(&self, keys: Vec<Key>) -> Result<u64> {
        let gone = self.source.lacking(keys, None).await?;
        if gone.is_empty() {
            return Ok(0);
        }
        // Asked after the lookups, as a source that was replaced meanwhile would lack everything.
        let now = survey::again(&self.config.from, &self.source.index).await?;
        self.source.reached().check_history(&now)?;
        let deletes: Vec<_> = gone.iter().map(|key| delete_of(key, &self.target.name)).collect();
        self.remove(StreamSource::from_records(futures::stream::iter(deletes))).await
    }
}

/// Deletes of which the first batch is read, since a round that has none runs no pipeline.
struct Begun {
    first: Option<Batch>,
    rest: Deletes,
}

#[async_trait]
impl Source for Begun {
    fn info(&self) -> SourceInfo {
        self.rest.info()
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        match self.first.take() {
            None => self.rest.read().await,
            first => Ok(first),
        }
    }
}
