//! Reads the source's documents back from the target.
//!
//! A document that was found the same stays so until its source is written again, which gives it a
//! higher number. So each number is checked once, and a write block leaves only the last few.

use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Error, ErrorKind, Result};

use super::Pair;

use crate::mirror::together::Saver;
use crate::mirror::writer::Mode;

/// Whether the source can change while it is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::mirror) enum Writes {
    Allowed,
    Blocked,
}

impl Pair {
    /// About how many bytes the next proof has to read, if that is known.
    pub(in crate::mirror) fn bytes_to_prove(&self) -> Option<u64> {
        self.bytes_from(|shard: &Shard| self.proven.get(&shard.name()).copied().unwrap_or(0))
    }

    /// Compares what is not proved yet, after a round. It returns how many documents that was.
    pub(in crate::mirror) async fn prove(
        &mut self,
        saver: &Saver<'_>,
        writes: Writes,
    ) -> Result<u64> {
        let mut ends = self.proven.clone();
        let unproven = self.source.documents_in(|shard| {
            let end =
                if writes == Writes::Blocked { shard.end() } else { self.source.next_of(shard) };
            ends.insert(shard.name(), end).unwrap_or(0)..end
        });
        let read = match (self.source.index.shards.is_empty(), unproven.is_done()) {
            (true, _) => self.deliver(saver, self.snapshot()?, Mode::Check).await?.read(),
            (false, true) => 0,
            (false, false) => self.deliver(saver, unproven, Mode::Check).await?.read(),
        };
        let Some(flaw) = Box::pin(self.flaw(writes)).await? else {
            self.proven = ends;
            return Ok(read);
        };
        self.saved.has_other_writes = true;
        self.start_anew();
        self.save(saver).await?;
        if let Some(file) = &self.config.differences {
            file.finish(0)?;
        }
        let message = format!(
            "{} is not equal to {}; run again, which compares both in full{flaw}",
            self.target.name, self.source.index.name
        );
        Err(Error::new(ErrorKind::Output, message))
    }

    /// How the two sides differ, if they do, in lines that each begin with their line break.
    async fn flaw(&self, writes: Writes) -> Result<Option<String>> {
        let findings = std::mem::take(&mut *self.findings.get());
        if let Some(mut differences) = findings.differences {
            // A missing document can hide a stray one from the count. Finding it takes too long
            // for a source that is blocked.
            if writes == Writes::Allowed {
                self.add_strays(&mut differences).await?;
            }
            return Ok(Some(differences.details()));
        }
        if writes == Writes::Allowed {
            return Ok(None);
        }
        // The target holds all that the source does, so with equal counts it holds nothing else.
        let from = &self.config.from;
        let to = &self.config.to;
        let source = self.source.index.scope(from);
        let target = self.target.scope(to);
        let (ours, theirs, taken) =
            tokio::try_join!(source.count(), target.count(), self.target.writes(to))?;
        Ok(if taken != self.saved.target_writes {
            Some("\nsomething else has written to the output".into())
        } else {
            (ours != theirs).then(|| format!("\nthe output holds {theirs} documents, not {ours}"))
        })
    }
}
