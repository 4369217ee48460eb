//! Starts a checkpointed run: finds what is new, and makes sure that nothing is lost.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::json;

use super::audit;
use super::history::{Bookmarks, History};
use super::scope::Scope;
use super::seq_nos;
use super::sieve::Sieve;
use super::warnings::some_of;

#[derive(Debug)]
pub(super) struct Round {
    pub(super) history: History,
    pub(super) sieve: Sieve,
    /// The indices that have documents to read, each with the shards that have. `None` stands for
    /// all shards, where there are no sequence numbers.
    pub(super) due: BTreeMap<String, BTreeSet<Option<u32>>>,
}

impl Round {
    /// The round that was saved, to go on within its points in time.
    pub(super) fn resume(scope: &Scope, history: History) -> Result<Self> {
        let sieve = Sieve::new(&history, &scope.order, &scope.time_field)?;
        let due = history.indices.iter().filter(|(_, index)| index.due > 0);
        let due = due.map(|(name, _)| (name.clone(), BTreeSet::new())).collect();
        Ok(Self { history, sieve, due })
    }

    /// The round after the one that was saved, if any.
    pub(super) async fn begin(
        scope: &Scope,
        saved: Option<History>,
        bookmarks: &Bookmarks,
    ) -> Result<Self> {
        let is_presumed = saved.is_none() && !bookmarks.is_empty();
        let mut history =
            saved.unwrap_or_else(|| History::presumed(bookmarks, &scope.survey.indices));
        history.end_round(bookmarks, &scope.order, scope.is_steady())?;

        let present = seq_nos::present(scope, &history).await?;
        let mut losses = history.begin_round(&present, scope.moving_end().await?);
        let absent = history.indices.keys().filter(|name| !scope.survey.has_index(name));
        for name in absent.cloned().collect::<Vec<_>>() {
            losses.extend(history.note_absence(&name, seq_nos::whereabouts(scope, &name).await?));
        }

        let sieve = Sieve::new(&history, &scope.order, &scope.time_field)?;
        // Such a job knows only the sum over all the indices of a sort.
        let taken_in_all = (is_presumed && !scope.order.is_empty())
            .then(|| bookmarks.values().map(|bookmark| bookmark.taken).sum());
        losses.extend(audit::run(scope, &sieve, &mut history, taken_in_all).await?);
        if present.is_settled {
            history.indices.values_mut().for_each(|index| index.in_doubt &= index.absent);
        }
        accept(scope, &losses)?;
        warn_of_blind_spots(scope, &history, is_presumed);

        let mut round = Self { history, sieve, due: BTreeMap::new() };
        round.count_what_is_due(scope).await?;
        Ok(round)
    }

    async fn count_what_is_due(&mut self, scope: &Scope) -> Result<()> {
        let history = &mut self.history;
        history.indices.values_mut().for_each(|index| (index.due, index.waiting) = (0, 0));
        for shard in history.shards() {
            let mut filters = scope.filters(history.until);
            filters.push(self.sieve.unread(&scope.survey.indices, shard));
            for matches in scope.count_by_index(shard, filters, json!({})).await? {
                history.indices.entry(matches.index.clone()).or_default().due += matches.count;
                self.due.entry(matches.index).or_default().insert(shard);
            }
        }
        if let Some(until) = history.until {
            let mut filters = scope.filters_without_end();
            filters.push(scope.time_range("gte", until));
            for matches in scope.count_by_index(None, filters, json!({})).await? {
                history.indices.entry(matches.index).or_default().waiting = matches.count;
            }
        }
        Ok(())
    }
}

/// Fails if anything is lost, unless the user has allowed that.
pub(super) fn accept(scope: &Scope, losses: &[String]) -> Result<()> {
    if losses.is_empty() {
        return Ok(());
    }
    let (name, losses) = (scope.options.name(), some_of(losses, "; "));
    if scope.options.allow_missing {
        tracing::warn!("the job goes on without all of {name}: {losses}");
        return Ok(());
    }
    let error =
        Error::new(ErrorKind::Input, format!("the job cannot read all of {name}: {losses}"));
    Err(error.with_remedy(Remedy::StartOver).with_remedy(Remedy::Set("allow_missing")))
}

fn warn_of_blind_spots(scope: &Scope, history: &History, is_presumed: bool) {
    let name = scope.options.name();
    let mut known = history.indices.values().filter(|i| !i.absent && !i.read.is_empty());
    if is_presumed {
        tracing::warn!(
            "the job was saved without sequence numbers, so it sees updates in {name} only from now on"
        );
    } else if known.clone().any(|index| index.seq_nos.is_none()) {
        tracing::warn!(
            "{name} gives no sequence numbers, so the job counts its documents, and sees no update"
        );
    } else if known.any(|index| index.uuid.is_none()) {
        tracing::warn!(
            "the login may not see the settings of {name}, so the job would not notice an index \
             that was deleted and made again"
        );
    }
}
