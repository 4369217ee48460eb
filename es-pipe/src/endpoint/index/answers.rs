//! Has the verification of a copy or a restore go on, once the documents are the same, to whether
//! the targets answer as their sources do.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, Remedy, Result, async_trait};
use es_pipe_lifecycle::Searches;
use es_pipe_lifecycle::compare::answers::{
    AnswerCheck, AnswerOptions, IndexPair, TargetDefinitions,
};
use es_pipe_lifecycle::copy::FieldChanges;
use es_pipe_lifecycle::definitions::Origin;
use es_pipe_sources::IndexSource;

use super::{IndexOutput, IndexOutputOptions, origin_of};
use crate::input::Input;
use crate::job::Job;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};

impl Job {
    /// Has [verifying](Self::verify) and a [cut-over](crate::Mirror::cut_over) run these on both
    /// sides, and fail unless they answer the same. The input and the output are indices.
    pub fn searches(mut self, searches: Searches) -> Self {
        self.moving.has_searches = true;
        self.option("searches", |mut options: IndexOutputOptions| {
            options.answers.searches = Some(searches);
            options
        })
    }

    /// Leaves something out when indices are compared by their definitions and their answers: a
    /// field, a setting, an alias, or a search such as `search-2`. A `*` in the name stands for any
    /// text, and `products/price` names the field of one target alone. Documents are compared all
    /// the same. `_definitions`, `_analysers` and `_totals` let the proof pass where it cannot
    /// compare those.
    pub fn accept_difference(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.option("accept_difference", |mut options: IndexOutputOptions| {
            options.answers.accepted.push(name);
            options
        })
    }
}

/// `documents`, and then the answers if `input` has definitions. `sources` are its indices.
pub(super) fn after(
    documents: Box<dyn Verifier>,
    output: &IndexOutput,
    input: &dyn Input,
    sources: &BTreeSet<String>,
) -> Result<Box<dyn Verifier>> {
    let options = output.writing.answers.clone();
    let source = (input as &dyn Any).downcast_ref::<IndexSource>();
    if options.searches.is_some() && source.is_none() {
        let error = Error::usage("only an index as the input can be searched");
        return Err(error.with_remedy(Remedy::Unset("searches")));
    }
    let Some(from) = origin_of(input, &output.retry) else { return Ok(documents) };
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for source in sources {
        if let Some(target) = output.index().for_index(source) {
            by_target.entry(target).or_default().push(source.clone());
        }
    }
    let is_unrelated =
        output.writing.definitions == Some(false) || output.writing.template.is_some();
    let pair = |(target, sources)| {
        let definitions = match output.created.get() {
            _ if is_unrelated => TargetDefinitions::Unrelated,
            Some(created) if created.contains(&target) => TargetDefinitions::Carried,
            _ => TargetDefinitions::Own,
        };
        IndexPair { sources, target, definitions }
    };
    Ok(Box::new(WithAnswers {
        documents,
        from,
        to: Cluster::new(output.client.clone(), output.retry.clone()),
        pairs: by_target.into_iter().map(pair).collect(),
        is_filtered: source.is_some_and(IndexSource::is_filtered),
        changes: output.field_changes.clone(),
        options,
    }))
}

struct WithAnswers {
    documents: Box<dyn Verifier>,
    from: Origin,
    to: Cluster,
    pairs: Vec<IndexPair>,
    is_filtered: bool,
    changes: FieldChanges,
    options: AnswerOptions,
}

#[async_trait]
impl Verifier for WithAnswers {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let verification = self.documents.verify(input).await?;
        if !verification.is_same() {
            return Ok(verification);
        }
        // A target that no document went to may not exist.
        let mut pairs = Vec::new();
        for pair in &self.pairs {
            if !self.to.open_indices(&pair.target).await?.is_empty() {
                pairs.push(pair.clone());
            }
        }
        let check = AnswerCheck {
            from: self.from.clone(),
            to: &self.to,
            pairs,
            is_whole: !self.is_filtered && input.shard().is_whole(),
            brings_aliases: false,
            changes: &self.changes.clone().with_others(!input.reading.fields.is_empty()),
            options: &self.options,
        };
        Ok(verification.with_answers(Box::pin(check.run()).await?.report()))
    }
}
