//! A mirror's rounds: each surveys the source, readies the targets, and catches every pair up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Result};
use es_pipe_sources::IndexSource;
use es_pipe_sources::changes::discard;
use es_pipe_sources::changes::survey::{self, SourceIndex, Survey};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::apply::{self, Prepared};
use super::config::MirrorConfig;
use super::journal::Journal;
use super::pair::{Pair, Round, Writes};
use super::plan::{MirrorPlan, SourceChange};
use super::replaced;
use super::safety::{self, Step};
use super::state::State;
use super::together::{self, QUESTIONS_AT_ONCE, Saver, in_waves};
use crate::definitions::Policies;

/// Survey an index again before it is read if its statistics are older than this.
const OLDEST_SURVEY: Duration = Duration::from_secs(5);

/// No version tells when a setting, a pipeline or a template has changed, so all are read this often.
const REREAD_DEFINITIONS_EVERY: Duration = Duration::from_secs(10);

/// The most targets of idle sources to check in one round, so that many do not slow the others down.
const IDLE_TARGETS_PER_ROUND: usize = 20;

/// Catching up is given up after this many rounds in a row that were no shorter than the shortest.
const MOST_FRUITLESS_ROUNDS: u32 = 10;

pub(super) struct Engine {
    pub(super) config: Arc<MirrorConfig>,
    pub(super) journal: Journal,
    /// By the name of the source.
    pub(super) pairs: BTreeMap<String, Pair>,
    /// Whether a source that cannot be read whole gets a warning, or else is an error.
    pub(super) allows_gaps: bool,
    /// The first round from this time on reads every source's definitions again.
    pub(super) reread_at: Instant,
    /// As the last such round found them. They begin at the cut-over.
    pub(super) policies: Policies,
}

impl Engine {
    pub(super) async fn open(config: MirrorConfig) -> Result<Self> {
        let journal = config.from.unless_stopped(Journal::open(&config)).await?;
        Ok(Self {
            config: Arc::new(config.continuing(&journal.state)),
            journal,
            pairs: BTreeMap::new(),
            allows_gaps: true,
            reread_at: Instant::now(),
            policies: Policies::default(),
        })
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
        let mut shortest = Duration::MAX;
        let mut fruitless = 0;
        while fruitless < MOST_FRUITLESS_ROUNDS {
            let clock = Instant::now();
            if Box::pin(self.round(writes_are_blocked)).await? == Round::Complete {
                return Ok(());
            }
            fruitless = if clock.elapsed() < shortest { 0 } else { fruitless + 1 };
            shortest = shortest.min(clock.elapsed());
        }
        Err(too_busy())
    }

    /// Compares what is not proved yet of each pair that `is_due`, and returns how many documents
    /// that was.
    pub(super) async fn prove(&mut self, writes: Writes, is_due: fn(&Pair) -> bool) -> Result<u64> {
        let due = self.pairs.iter().filter(|(_, pair)| is_due(pair));
        let mut compared = 0;
        for group in together::groups(due.map(|(name, pair)| (name.clone(), pair.bytes_to_prove())))
        {
            let _gathering = self.config.gather(group.len());
            let saver = Saver::new(&mut self.journal, group.len() > 1);
            let pairs = members(&mut self.pairs, &group);
            let proofs =
                pairs.into_iter().map(|pair| Box::pin(pair.prove(&saver, writes))).collect();
            compared += in_waves(group.len(), proofs).await?.iter().sum::<u64>();
        }
        Ok(compared)
    }

    /// Has the next round attend to targets that have changed while their sources stood still.
    pub(super) async fn check_idle_targets(&mut self) -> Result<()> {
        let mut idle: Vec<_> = self.pairs.values_mut().filter(|pair| pair.is_caught_up).collect();
        idle.sort_by_key(|pair| pair.target_checked_at);
        idle.truncate(IDLE_TARGETS_PER_ROUND);
        let _gathering = self.config.gather(idle.len());
        let checks = idle.into_iter().map(Pair::check_idle_target).collect();
        in_waves(QUESTIONS_AT_ONCE, checks).await.map(drop)
    }

    /// While `writes_are_blocked`, anything that would take long is an error.
    pub(super) async fn round(&mut self, writes_are_blocked: bool) -> Result<Round> {
        let began = Timestamp::now();
        let clock = Instant::now();
        let Survey { mut source_indices, left_out, refusal } =
            look(&self.config, &self.journal.state).await?;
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
        let rereads = clock >= self.reread_at;
        source_indices.retain(|source_index| {
            rereads
                || !self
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

        let names = source_indices.iter().map(|source_index| &source_index.name);
        let new = expression::lists(names.filter(|name| !self.pairs.contains_key(*name)));
        self.check_for_gaps(new).await?;
        prepare_seed(&self.config, &self.journal.state, &source_indices).await?;

        let mut round = Round::Complete;
        let mut rejected = None;
        let names = Box::pin(self.prepare(source_indices, true, rereads)).await?;
        if rereads {
            self.reread_at = Instant::now() + REREAD_DEFINITIONS_EVERY;
        }
        let load = |name: String| self.pairs.get(&name).map(|pair| (name, pair.bytes_to_copy()));
        for group in together::groups(names.into_iter().filter_map(load)) {
            let _gathering = self.config.gather(group.len());
            if !writes_are_blocked && clock.elapsed() > OLDEST_SURVEY {
                let pairs = group.iter().filter_map(|name| self.pairs.get(name));
                let surveys =
                    pairs.map(|pair| survey::again(&self.config.from, &pair.source.index));
                let source_indices = in_waves(group.len(), surveys.collect()).await?;
                Box::pin(self.prepare(source_indices, false, false)).await?;
            }
            let saver = Saver::new(&mut self.journal, group.len() > 1);
            let mut pairs = members(&mut self.pairs, &group);
            let work: Vec<_> = pairs
                .iter_mut()
                .map(|pair| Box::pin(pair.catch_up(&saver, writes_are_blocked)))
                .collect();
            let results = join_all(work).await;
            for (pair, result) in pairs.iter().zip(results) {
                match result {
                    Ok(Round::Complete) => {}
                    Ok(Round::Incomplete) => round = Round::Incomplete,
                    // One index's bad documents need not hold the others up.
                    Err(error) if error.kind() == ErrorKind::Rejected && !writes_are_blocked => {
                        let lacks = format!(
                            "{} lacks documents of {}",
                            pair.target.name, pair.source.index.name
                        );
                        rejected = Some(error.context(lacks));
                    }
                    Err(error) => return Err(error),
                }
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

    /// Checks that the sources in these lists can be read whole.
    pub(super) async fn check_for_gaps(&self, lists: Vec<String>) -> Result<()> {
        let from = &self.config.from;
        for list in lists {
            let builder = IndexSource::builder(from.client.clone(), list);
            let reader = builder.allow_missing(self.allows_gaps).build()?;
            from.unless_stopped(reader.check_complete(&from.retry)).await?;
        }
        Ok(())
    }

    /// Makes sure that each source has a target and a pair, and returns the names of those with work
    /// to do. Aliases are changed only for a whole round's sources at once, as an alias may move
    /// between two of them.
    async fn prepare(
        &mut self,
        source_indices: Vec<SourceIndex>,
        with_aliases: bool,
        rereads: bool,
    ) -> Result<Vec<String>> {
        let _gathering = self.config.gather(source_indices.len());
        let with_change = |source_index: SourceIndex| {
            let change = match self.pairs.get(&source_index.name) {
                None => SourceChange::New,
                Some(pair) if !rereads && pair.has_definitions_of(&source_index) => {
                    SourceChange::DocumentsOnly
                }
                Some(_) => SourceChange::Redefined,
            };
            (source_index, change)
        };
        let source_indices = source_indices.into_iter().map(with_change).collect();
        let plan = MirrorPlan::make(&self.config, &self.journal.state, source_indices).await?;
        if rereads {
            self.policies = plan.definitions.policies();
        }
        let carried = plan.definitions.carried.clone();
        let moves = apply::apply(&self.config, plan, with_aliases).await?;
        self.journal.state.carried = carried;
        for Prepared { planned, .. } in moves.iter().filter(|it| it.planned.step != Step::Continue)
        {
            self.forget(&planned.source_index.name);
        }
        let is_new = |it: &&Prepared| !self.pairs.contains_key(&it.planned.source_index.name);
        let new_pairs = moves.iter().filter(is_new).map(|Prepared { planned, target, .. }| {
            let source_index = planned.source_index.clone();
            let saved = self.journal.state.pairs.get(&source_index.name).cloned();
            Pair::new(
                Arc::clone(&self.config),
                source_index,
                target.clone(),
                saved,
                self.journal.ledger(),
            )
        });
        let new_pairs = in_waves(QUESTIONS_AT_ONCE, new_pairs.collect()).await?;
        let mut new_pairs: BTreeMap<_, _> =
            new_pairs.into_iter().map(|pair| (pair.source.index.name.clone(), pair)).collect();

        let mut names = Vec::new();
        for Prepared { planned, target, strict, late_fields, mut has_run_pipeline } in moves {
            let name = planned.source_index.name.clone();
            if let Some(pair) = new_pairs.remove(&name) {
                // A round that did not end cannot tell whether the rollover came in its midst.
                let saved = self.journal.state.pairs.get(&name);
                has_run_pipeline |= target.can_roll_into_pipeline()
                    && target.indices.len() > 1
                    && saved.is_some_and(|saved| saved.target_writes.is_none());
                self.pairs.insert(name.clone(), pair);
            }
            let Some(pair) = self.pairs.get_mut(&name) else { continue };
            let was_idle = rereads && pair.is_caught_up_with(&planned.source_index);
            pair.target = target;
            pair.update_source(planned.source_index);
            pair.late_fields = late_fields.or(pair.late_fields.take());
            if strict.is_some() {
                pair.strict = strict;
            }
            if has_run_pipeline && planned.step == Step::Continue {
                tracing::info!(
                    "{} may have run its final pipeline, as after a rollover, so it is compared in full",
                    pair.target.name
                );
                pair.start_anew();
            }
            if with_aliases {
                pair.note_definitions();
            }
            self.journal.state.pairs.insert(name.clone(), pair.state());
            // New definitions alone give a pair nothing to do.
            pair.is_caught_up = was_idle && !has_run_pipeline;
            names.extend((!pair.is_caught_up).then_some(name));
        }
        Ok(names)
    }

    fn forget(&mut self, name: &str) {
        self.pairs.remove(name);
        if let Some(saved) = self.journal.state.pairs.remove(name) {
            discard(&saved.reached.folder(&self.journal.ledger()));
        }
    }
}

/// The pairs with these names.
fn members<'a>(pairs: &'a mut BTreeMap<String, Pair>, names: &[String]) -> Vec<&'a mut Pair> {
    let names: BTreeSet<_> = names.iter().collect();
    pairs.iter_mut().filter(|(name, _)| names.contains(name)).map(|(_, pair)| pair).collect()
}

pub(super) fn too_busy() -> Error {
    Error::new(
        ErrorKind::Input,
        "the source takes writes faster than the mirror can follow; slow its writers down, or give \
         the target more capacity",
    )
}

/// Surveys the source, and checks that each index can have a target of its own.
pub(super) async fn look(config: &MirrorConfig, state: &State) -> Result<Survey> {
    let beside = config.is_one_cluster().await?.then_some(config.indices.as_str());
    let mut survey = survey::survey(&config.from, &config.indices).await?;
    replaced::keep_names(config, state, &mut survey.source_indices).await?;
    let sources = || survey.source_indices.iter().map(|source_index| source_index.name.as_str());
    let targets = sources().map(|source| config.target_of(source)).collect::<Result<Vec<_>>>()?;

    safety::check_names(sources().zip(targets.iter().map(String::as_str)), beside)?;
    Ok(survey)
}

/// Until a job's first round is complete, checks its seed against the sources that are not read yet.
async fn prepare_seed(
    config: &MirrorConfig,
    state: &State,
    source_indices: &[SourceIndex],
) -> Result<()> {
    let Some(seed) = config.seed.as_ref().filter(|_| state.as_of.is_none()) else { return Ok(()) };
    let is_due = |source: &&SourceIndex| {
        state.pairs.get(&source.name).is_none_or(|pair| pair.reached.is_unread())
    };
    let due = Vec::from_iter(source_indices.iter().filter(is_due));
    if due.is_empty() {
        return Ok(());
    }
    config.from.unless_stopped(seed.prepare(&due, state.pairs.is_empty())).await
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
        survey::refuse_unless_deleted(&config.from, &config.indices, name).await?;
        deleted.push(name.clone());
    }
    Ok(deleted)
}

/// What the first round would do.
pub(super) async fn dry_run(config: &MirrorConfig, state: &State) -> Result<MirrorPlan> {
    let Survey { source_indices, left_out, .. } = look(config, state).await?;
    deleted_sources(config, state, &source_indices).await?;
    prepare_seed(config, state, &source_indices).await?;
    let _gathering = config.gather(source_indices.len());
    let source_indices =
        source_indices.into_iter().map(|source_index| (source_index, SourceChange::New)).collect();
    let mut plan = MirrorPlan::make(config, state, source_indices).await?;
    plan.definitions
        .notes
        .left_behind
        .extend(left_out.iter().map(|(index, why)| format!("{index}, as {why}")));
    plan.measure(config).await?;
    Ok(plan)
}
