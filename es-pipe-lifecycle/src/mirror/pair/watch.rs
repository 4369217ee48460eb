//! Notices what others do to a target, and a source that has lost much of what the target holds.

use es_pipe_core::Result;
use tokio::time::Instant;

use super::Pair;
use crate::mirror::safety;
use crate::mirror::target::Target;
use crate::mirror::together::Saver;
use crate::replace::check_shrink;

impl Pair {
    /// Gives the pair a turn in the next round unless its target is as the last one left it.
    pub(in crate::mirror) async fn check_idle_target(&mut self) -> Result<()> {
        let to = &self.config.to;
        let now = Target::look(to, &self.target.name).await?;
        self.is_caught_up = match safety::check_fence(&self.target, now) {
            Ok(now) if !now.runs_final_pipeline() => match now.writes(to).await? {
                Some(writes) => self.saved.target_writes == Some(writes),
                None => now.scope(to).count().await? == self.target_count,
            },
            _ => false,
        };
        self.target_checked_at = Instant::now();
        Ok(())
    }

    /// After a round that failed, notes how many writes the target should have had, if that is
    /// known. The next round then notices any other.
    pub(super) async fn note_own_writes(&mut self, saver: &Saver<'_>, before: Option<u64>) {
        let sent = self.findings.get().sent;
        if sent.in_doubt > 0 || self.target.can_roll_into_pipeline() {
            return;
        }
        self.saved.target_writes = before.map(|before| before + sent.applied);
        if let Err(error) = self.save(saver).await {
            tracing::warn!("{error:#}");
        }
    }

    /// Counts both sides at the start of a round, and fails if the target would lose too much.
    pub(super) async fn count_sides(&mut self) -> Result<()> {
        let from = &self.config.from;
        let to = &self.config.to;
        self.source.refresh().await?;
        if self.saved.is_comparing || self.target.is_stream {
            to.refresh(&self.target.name).await?;
        }
        self.target_count = self.target.scope(to).count().await?;
        self.peak_count = self.peak_count.max(self.target_count);
        let source_count = self.source.index.scope(from).count().await?;
        check_shrink(&self.target.name, self.peak_count, source_count, self.config.max_shrink)
    }
}
