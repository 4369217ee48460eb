//! Has a mirror's proof go on from the documents to whether the targets answer as their sources do.

use es_pipe_core::Result;

use super::engine::{Engine, look};
use crate::compare::answers::{AnswerCheck, Findings, IndexPair, TargetDefinitions};
use crate::definitions::Origin;

impl Engine {
    /// Asks both sides, right after their documents were found the same.
    pub(super) async fn compare_answers(&self) -> Result<Findings> {
        let findings = Box::pin(self.answer_check().await?.run()).await?;
        let now = look(&self.config, &self.journal.state).await?.source_indices;
        let behind = self.pairs.iter().filter(|(name, pair)| {
            let source = now.iter().find(|source| source.name == **name);
            !source.is_some_and(|source| pair.is_caught_up_with(source))
        });
        Ok(findings.with_writes_to(behind.map(|(_, pair)| pair.target.name.clone()).collect()))
    }

    /// Decides what the source's writes had left open, now that they are blocked.
    pub(super) async fn finish_answers(&self, earlier: Findings) -> Result<()> {
        let answers = Box::pin(self.answer_check().await?.finish(earlier)).await?;
        self.config.progress.update(|report| report.answers = Some(answers));
        Ok(())
    }

    async fn answer_check(&self) -> Result<AnswerCheck<'_>> {
        let config = &self.config;
        // On one cluster, each alias stays with the source.
        let brings_aliases = !config.is_one_cluster().await?;
        let pairs = self.pairs.iter().map(|(source, pair)| IndexPair {
            sources: vec![source.clone()],
            target: pair.target.name.clone(),
            definitions: match &pair.target.mark {
                Some(mark) if mark.is_created => TargetDefinitions::Carried,
                _ => TargetDefinitions::Own,
            },
        });
        Ok(AnswerCheck {
            from: Origin::Indices {
                cluster: config.from.clone(),
                expression: config.indices.clone(),
            },
            to: &config.to,
            pairs: pairs.collect(),
            is_whole: true,
            brings_aliases,
            changes: &config.field_changes,
            options: &config.answers,
        })
    }
}
