//! Starts a checkpointed run: finds what is new, and makes sure that nothing is lost.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::json;

use super::audit;
use super::history::{Bookmarks, History};
use super::scope::ReadScope;
use super::seq_nos;
use super::unread::UnreadFilter;
use super::warnings::some_of;

#[derive(Debug)]
pub(super) struct Round {
    pub(super) history: History,
    pub(super) filter: UnreadFilter,
    /// The indices that have documents to read, each with the shards that have. `None` stands for
    /// all shards, where there are no sequence numbers.
    pub(super) due: BTreeMap<String, BTreeSet<Option<u32>>>,
}

impl Round {
    /// The round that was saved, to go on within its points in time.
    pub(super) fn resume(scope: &ReadScope, history: History) -> Result<Self> {
        let filter = UnreadFilter::new(&history, &scope.order, &scope.time_field)?;
        let due = history.indices.iter().filter(|(_, index)| index.due > 0);
        let due = due.map(|(name, _)| (name.clone(), BTreeSet::new())).collect();
        Ok(Self { history, filter, due })
    }

    /// The round after the one that was saved, if any.
    pub(super) async fn begin(
        scope: &ReadScope,
        saved: Option<History>,
        bookmarks: &Bookmarks,
    ) -> Result<Self> {
        let is_presumed = saved.is_none() && !bookmarks.is_empty();
        let mut history =
            saved.unwrap_or_else(|| History::presumed(bookmarks, &scope.survey.indices));
        history.end_round(bookmarks, &scope.order, scope.is_steady())?;

        let current = seq_nos::current(scope, &history).await?;
        let mut losses = history.begin_round(&current, scope.moving_end().await?);
        let absent = history.indices.keys().filter(|name| !scope.survey.has_index(name));
        for name in absent.cloned().collect::<Vec<_>>() {
            losses.extend(history.note_absence(&name, seq_nos::absence(scope, &name).await?));
        }

        let filter = UnreadFilter::new(&history, &scope.order, &scope.time_field)?;
        // A sorted job that was saved without a history has one count for all its indices.
        let taken_in_all = (is_presumed && !scope.order.is_empty())
            .then(|| bookmarks.values().map(|bookmark| bookmark.taken).sum());
        losses.extend(audit::run(scope, &filter, &mut history, taken_in_all).await?);
        if current.is_settled {
            history.indices.values_mut().for_each(|index| index.in_doubt &= index.absent);
        }
        accept(scope, &losses)?;
        warn_of_blind_spots(scope, &history, is_presumed);

        let mut round = Self { history, filter, due: BTreeMap::new() };
        round.count_what_is_due(scope).await?;
        Ok(round)
    }

    async fn count_what_is_due(&mut self, scope: &ReadScope) -> Result<()> {
        let history = &mut self.history;
        for index in history.indices.values_mut() {
            index.due = 0;
            index.waiting = 0;
        }
        for shard in history.shards() {
            let mut filters = scope.filters(history.until);
            filters.push(self.filter.unread(&scope.survey.indices, shard));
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
pub(super) fn accept(scope: &ReadScope, losses: &[String]) -> Result<()> {
    if losses.is_empty() {
        return Ok(());
    }
    let name = scope.options.name();
    let losses = some_of(losses, "; ");
    if scope.options.allow_missing {
        tracing::warn!("the job goes on without all of {name}: {losses}");
        return Ok(());
    }
    let error =
        Error::new(ErrorKind::Input, format!("the job cannot read all of {name}: {losses}"));
    Err(error.with_remedy(Remedy::StartOver).with_remedy(Remedy::Set("allow_missing")))
}

fn warn_of_blind_spots(scope: &ReadScope, history: &History, is_presumed: bool) {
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
             that was restored, or deleted and made again"
        );
    }
}
