//! A mirror's rounds: each surveys the source, readies the targets, and catches every pair up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::IndexSource;
use jiff::Timestamp;
use tokio::time::Instant;

use super::apply::Prepared;
use super::config::MirrorConfig;
use super::journal::Journal;
use super::pair::{Pair, Round};
use super::plan::{MirrorPlan, SourceChange};
use super::safety::{self, Step};
use super::state::State;
use super::survey::{self, SourceIndex, Survey};
use super::{apply, id_log};

/// Survey an index again before it is read if its statistics are older than this.
const OLDEST_SURVEY: Duration = Duration::from_secs(5);

/// The most targets of idle sources to check in one round, so that many do not slow the others down.
const IDLE_TARGETS_PER_ROUND: usize = 20;

pub(super) struct Engine {
    pub(super) config: Arc<MirrorConfig>,
    pub(super) journal: Journal,
    /// By the name of the source.
    pub(super) pairs: BTreeMap<String, Pair>,
    /// Whether a source that cannot be read whole gets a warning, or else is an error.
    pub(super) allows_gaps: bool,
}

impl Engine {
    pub(super) async fn open(config: MirrorConfig) -> Result<Self> {
        let journal = config.from.unless_stopped(Journal::open(&config)).await?;
        Ok(Self { config: Arc::new(config), journal, pairs: BTreeMap::new(), allows_gaps: true })
    }

    /// Ends a run that came to `result`, and turns the targets' final pipelines on again.
    pub(super) async fn close<T>(self, result: Result<T>) -> Result<T> {
        match (result, self.config.paused.resume(&self.config.to.unstoppable()).await) {
            (Err(error), Err(paused)) => {
                Err(error.context(format!("{paused:#}. The run had failed")))
            }
            (result, resumed) => result.and_then(|value| resumed.map(|()| value)),
        }
    }

    /// Goes on until the targets have every change from before the call.
    pub(super) async fn catch_up(&mut self, writes_are_blocked: bool) -> Result<()> {
        while self.round(writes_are_blocked).await? == Round::Incomplete {}
        Ok(())
    }

    /// Has the next round attend to targets that have changed while their sources stood still.
    pub(super) async fn check_idle_targets(&mut self) -> Result<()> {
        let mut idle: Vec<_> = self.pairs.values_mut().filter(|pair| pair.is_caught_up).collect();
        idle.sort_by_key(|pair| pair.target_checked_at);
        idle.truncate(IDLE_TARGETS_PER_ROUND);
        for pair in idle {
            pair.check_idle_target().await?;
        }
        Ok(())
    }

    /// While `writes_are_blocked`, anything that would take long is an error.
    pub(super) async fn round(&mut self, writes_are_blocked: bool) -> Result<Round> {
        let began = Timestamp::now();
        let clock = Instant::now();
        let Survey { mut source_indices, left_out, refusal } = look(&self.config).await?;
        for (index, why) in left_out {
            self.config.warn_once(format!("left behind: {index}, as {why}"));
        }
        if let Some(refusal) = refusal {
            self.config.warn_once(format!(
                "the source does not tell its sequence numbers, so each round compares both sides in full: {refusal}"
            ));
        }
        for name in deleted_sources(&self.config, &self.journal.state, &source_indices).await? {
            tracing::warn!("{name} was deleted from the source; its target stays as it is");
            self.forget(&name);
        }
        source_indices.retain(|source_index| {
            !self
                .pairs
                .get(&source_index.name)
                .is_some_and(|pair| pair.is_caught_up_with(source_index))
        });
        if let Some(new) = source_indices
            .iter()
            .find(|source_index| writes_are_blocked && !self.pairs.contains_key(&source_index.name))
        {
            return Err(Error::new(
                ErrorKind::Input,
                format!("{} has just joined the source", new.name),
            ));
        }

        self.check_for_gaps(&source_indices).await?;

        let mut round = Round::Complete;
        let mut rejected = None;
        for name in self.prepare(source_indices, true).await? {
            if let Some(pair) = self
                .pairs
                .get(&name)
                .filter(|_| !writes_are_blocked && clock.elapsed() > OLDEST_SURVEY)
            {
                let source_index = survey::again(&self.config.from, &pair.source_index).await?;
                self.prepare(vec![source_index], false).await?;
            }
            let Some(pair) = self.pairs.get_mut(&name) else { continue };
            match pair.catch_up(&mut self.journal, writes_are_blocked).await {
                Ok(Round::Complete) => {}
                Ok(Round::Incomplete) => round = Round::Incomplete,
                // One index's bad documents need not hold the others up.
                Err(error) if error.kind() == ErrorKind::Rejected && !writes_are_blocked => {
                    rejected = Some(
                        error.context(format!("{} lacks documents of {name}", pair.target.name)),
                    );
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = rejected {
            return Err(error);
        }
        if round == Round::Complete {
            self.journal.state.as_of = Some(began);
        }
        self.journal.publish();
        Ok(round)
    }

    /// Checks that the sources which are new to this run can be read whole.
    async fn check_for_gaps(&self, source_indices: &[SourceIndex]) -> Result<()> {
        let from = &self.config.from;
        let names = source_indices.iter().map(|source_index| &source_index.name);
        for list in expression::lists(names.filter(|name| !self.pairs.contains_key(*name))) {
            let builder = IndexSource::builder(from.client.clone(), list);
            let reader = builder.allow_missing(self.allows_gaps).build()?;
            from.unless_stopped(reader.check_complete(&from.retry)).await?;
        }
        Ok(())
    }

    /// Makes sure that each source has a target and a pair, and returns their names. Aliases are
    /// changed only for a whole round's sources at once, as an alias may move between two of them.
    async fn prepare(
        &mut self,
        source_indices: Vec<SourceIndex>,
        with_aliases: bool,
    ) -> Result<Vec<String>> {
        let with_change = |source_index: SourceIndex| {
            let version =
                Some(&source_index.definitions_version).filter(|version| !version.is_empty());
            let change = match self.pairs.get(&source_index.name) {
                None => SourceChange::New,
                Some(pair) if version.is_some() && pair.definitions_version.as_ref() == version => {
                    SourceChange::DocumentsOnly
                }
                Some(_) => SourceChange::Redefined,
            };
            (source_index, change)
        };
        let source_indices = source_indices.into_iter().map(with_change).collect();
        let plan = MirrorPlan::make(&self.config, &self.journal.state, source_indices).await?;
        let moves = apply::apply(&self.config, plan, with_aliases).await?;
        let mut names = Vec::new();
        for Prepared { planned, target, strict, mut has_run_pipeline } in moves {
            let name = planned.source_index.name.clone();
            let version = planned.source_index.definitions_version.clone();
            if planned.step != Step::Continue {
                self.forget(&name);
            }
            let mut pair = match self.pairs.remove(&name) {
                Some(mut pair) => {
                    pair.target = target;
                    pair.update_source(planned.source_index);
                    pair
                }
                None => {
                    let saved = self.journal.state.pairs.get(&name).cloned();
                    // A round that did not end cannot tell whether the rollover came in its midst.
                    has_run_pipeline |= target.can_roll_into_pipeline()
                        && target.indices.len() > 1
                        && saved.as_ref().is_some_and(|saved| saved.target_writes.is_none());
                    Pair::new(Arc::clone(&self.config), planned.source_index, target, saved).await?
                }
            };
            if strict.is_some() {
                pair.strict = strict;
            }
            if has_run_pipeline && planned.step == Step::Continue {
                tracing::info!(
                    "{} may have run its final pipeline, as after a rollover, so it is compared in full",
                    pair.target.name
                );
                pair.start_anew(&self.journal);
            }
            if with_aliases {
                pair.definitions_version = Some(version);
            }
            self.journal.state.pairs.insert(name.clone(), pair.saved.clone());
            self.pairs.insert(name.clone(), pair);
            names.push(name);
        }
        Ok(names)
    }

    fn forget(&mut self, name: &str) {
        self.pairs.remove(name);
        if let Some(saved) = self.journal.state.pairs.remove(name) {
            id_log::discard(&self.journal.id_log_folder(saved.id_log));
        }
    }
}

/// Surveys the source, and checks that each index can have a target of its own.
pub(super) async fn look(config: &MirrorConfig) -> Result<Survey> {
    let beside = config.is_one_cluster().await?.then_some(config.indices.as_str());
    let survey = survey::survey(&config.from, &config.indices).await?;
    let sources = || survey.source_indices.iter().map(|source_index| source_index.name.as_str());
    let targets = sources().map(|source| config.target_of(source)).collect::<Result<Vec<_>>>()?;

    safety::check_names(sources().zip(targets.iter().map(String::as_str)), beside)?;
    Ok(survey)
}

/// The sources of earlier rounds that no longer exist. One that is only out of reach is an error.
async fn deleted_sources(
    config: &MirrorConfig,
    state: &State,
    source_indices: &[SourceIndex],
) -> Result<Vec<String>> {
    let mut deleted = Vec::new();
    let is_listed =
        |name: &&String| source_indices.binary_search_by(|each| each.name.cmp(name)).is_ok();
    for name in state.pairs.keys().filter(|name| !is_listed(name)) {
        let found = survey::list(&config.from, name).await?;
        if !found.source_indices.is_empty() || !found.left_out.is_empty() {
            let indices = &config.indices;
            let message = format!(
                "{name} was mirrored so far, and is now closed or no longer in {indices}; undo that"
            );
            return Err(Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver));
        }
        deleted.push(name.clone());
    }
    Ok(deleted)
}

/// What the first round would do.
pub(super) async fn dry_run(config: &MirrorConfig, state: &State) -> Result<MirrorPlan> {
    let Survey { source_indices, left_out, .. } = look(config).await?;
    deleted_sources(config, state, &source_indices).await?;
    let source_indices =
        source_indices.into_iter().map(|source_index| (source_index, SourceChange::New)).collect();
    let mut plan = MirrorPlan::make(config, state, source_indices).await?;
    plan.definitions
        .notes
        .left_behind
        .extend(left_out.iter().map(|(index, why)| format!("{index}, as {why}")));
    for planned in &mut plan.moves {
        planned.documents = planned.source_index.scope(&config.from).count().await?;
    }
    Ok(plan)
}
