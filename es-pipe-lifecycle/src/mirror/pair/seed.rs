//! Takes a pair's first copy from the mirror's seed, and not from its source.

use es_pipe_core::{Error, ErrorKind, Result};
use es_pipe_sources::changes::SeedCopy;

use super::Pair;
use crate::mirror::together::Saver;
use crate::mirror::writer::Mode;

impl Pair {
    /// Does nothing unless the target is empty, or was being seeded: a seed is older than the
    /// source, and must not revert a target that may be in use.
    pub(super) async fn take_seed(&mut self, saver: &Saver<'_>) -> Result<()> {
        let was_seeding = std::mem::take(&mut self.saved.is_seeding);
        let is_unread = self.source.reached().is_unread();
        let Some(seed) = self.config.seed.as_ref().filter(|_| is_unread) else { return Ok(()) };
        if self.target_count > 0 && !was_seeding {
            let target = &self.target.name;
            tracing::info!("{target} holds documents, so the seed is not used for it");
            return Ok(());
        }
        let copy = seed.copy_of(&self.source.index, self.source.with_versions).await?;
        let Some(SeedCopy { source, shards, baseline }) = copy else { return Ok(()) };

        // Until the id logs are made, the target holds documents that they lack.
        self.saved.is_seeding = true;
        self.saved.is_comparing = true;
        self.save(saver).await?;
        let mode = self.mode();
        let copied = self.deliver(saver, source, mode).await;
        if copied.as_ref().is_err_and(|error| error.kind() == ErrorKind::Rejected) {
            // The seed would give the same documents again, and the source may have mended ones.
            self.saved.is_seeding = false;
            self.save(saver).await?;
        }
        self.after_copying(copied).await?;

        let baseline = crate::lock(&baseline).take();
        let baseline = baseline.ok_or_else(|| Error::new(ErrorKind::Other, "a seed has no ids"))?;
        self.source.discard();
        self.source.preload(&shards, baseline).await?;
        self.saved.is_seeding = false;
        self.saved.is_comparing = mode == Mode::Mend;
        self.save(saver).await
    }
}
