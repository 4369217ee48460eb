//! One push: what of it Loki already has, sending the rest, and what the answer settles.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use es_pipe_client::Method;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Result};

use super::builder::Options;
use super::entry::{Entry, StreamName};
use super::limits::EntryLimits;
use super::query::{self, VISIBLE_AT_ONCE};
use super::reply::{self, Verdict};
use super::state::Resent;
use super::stream::Stream;
use super::{LokiSink, lock, now};

/// A push above the tenant's burst gets the usual 429 for ever, so this many in a row halve it.
const REFUSALS_BEFORE_HALVING: u32 = 5;

/// What the pushes so far have done and taught.
pub(super) struct Progress {
    pub(super) streams: HashMap<u64, Stream>,
    pub(super) limits: EntryLimits,
    pub(super) resent: Resent,
    push_bytes: usize,
    refusals: u32,
    may_query: bool,
}

impl Progress {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            streams: HashMap::new(),
            limits: options.limits.entry,
            resent: Resent::default(),
            push_bytes: options.push_bytes,
            refusals: 0,
            may_query: true,
        }
    }
}

/// A record's place in the request, and its entry.
type Pending<'a> = (usize, &'a Entry);

impl LokiSink {
    fn with_stream<T>(&self, name: &StreamName, work: impl FnOnce(&mut Stream) -> T) -> T {
        work(lock(&self.progress).streams.entry(name.key).or_default())
    }

    /// How many of the leading entries can share a push: one window's worth, as a replay of more
    /// would be refused in part.
    pub(super) fn push_length(&self, entries: &[&Entry]) -> usize {
        let (limit, window, mut bytes) =
            (lock(&self.progress).push_bytes, self.options.limits.window, 0);
        let fits = |entry: &&&Entry| {
            bytes += entry.bytes();
            bytes <= limit
                && entry.time / window == entries[0].time / window
                && entry.was_pushed == entries[0].was_pushed
        };
        entries.iter().take_while(fits).count().max(1)
    }

    /// Gives each record its outcome, or none of them. The records make one push at most.
    pub(super) async fn deliver(
        &self,
        records: &[Record],
        entries: &[&Entry],
    ) -> Result<Vec<Outcome>> {
        let name = &entries[0].stream;
        let limits = lock(&self.progress).limits;
        let mut outcomes: Vec<_> =
            entries.iter().map(|entry| refusal(entry, limits).unwrap_or(Outcome::Stored)).collect();
        let (mut pending, doubt_until) = self.with_stream(name, |stream| {
            let is_open = |&(at, entry): &Pending<'_>| {
                outcomes[at] == Outcome::Stored
                    && !entry.was_pushed
                    && !stream.is_done_with(records[at].sequence())
            };
            (
                entries.iter().copied().enumerate().filter(is_open).collect::<Vec<_>>(),
                stream.doubt_until,
            )
        });
        pending.sort_by_key(|(_, entry)| entry.time);

        if let Some((oldest, newest)) = span(&pending) {
            self.keep_replays_in_the_window(entries[0], oldest, newest).await?;
            let is_in_doubt =
                |at: usize| records[at].is_replayed() || records[at].sequence() < doubt_until;
            let doubtful: Vec<_> =
                pending.iter().copied().filter(|&(at, _)| is_in_doubt(at)).collect();
            let unseen = self.read_back(name, &doubtful, &mut pending).await;
            if !pending.is_empty() {
                let end = records.last().map_or(0, Record::sequence) + 1;
                self.with_stream(name, |stream| stream.doubt_until = end.max(doubt_until));
                let pushed = self.push(records, &pending, &mut outcomes).await;
                if pushed.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
                    self.with_stream(name, |stream| stream.doubt_until = doubt_until);
                }
                pushed?;
            }
            if let Some((oldest, newest)) = span(&unseen) {
                lock(&self.progress).resent.add(name.labels.to_string(), oldest, newest);
            }
            for (at, _) in unseen {
                if outcomes[at] == Outcome::Stored {
                    outcomes[at] = Outcome::MaybeDuplicated;
                }
            }
        }
        // A refused stream is refused again on a replay, which must not take it for pushed.
        let limits = lock(&self.progress).limits;
        let is_refused = |(outcome, entry): (&Outcome, &&Entry)| {
            matches!(outcome, Outcome::Rejected(_)) && refusal(entry, limits).is_none()
        };
        if !outcomes.iter().zip(entries).any(is_refused) {
            let is_checkpointed = self.context.job_token().is_some();
            self.with_stream(name, |stream| {
                for (record, entry) in records.iter().zip(entries) {
                    if !stream.is_done_with(record.sequence()) {
                        stream.finish(record.sequence(), entry, is_checkpointed);
                    }
                }
            });
        }
        Ok(outcomes)
    }

    async fn keep_replays_in_the_window(
        &self,
        first: &Entry,
        oldest: i64,
        newest: i64,
    ) -> Result<()> {
        let (name, window) = (&first.stream, self.options.limits.window);
        if self.with_stream(name, |stream| stream.needs_save(first, newest, window)) {
            self.context.save_state().await?;
            self.with_stream(name, Stream::saved);
        }
        self.with_stream(name, |stream| stream.expose(oldest));
        Ok(())
    }

    /// Takes those of `doubtful` that Loki shows out of `pending`, and gives the ones that it may
    /// hold without showing them.
    async fn read_back<'a>(
        &self,
        name: &StreamName,
        doubtful: &[Pending<'a>],
        pending: &mut Vec<Pending<'a>>,
    ) -> Vec<Pending<'a>> {
        let Some(range) = span(doubtful) else { return Vec::new() };
        let mut missing: HashSet<_> =
            doubtful.iter().map(|(_, entry)| query::identity(entry)).collect();
        let mut is_certain = false;
        if lock(&self.progress).may_query {
            match query::entries(&self.options, name, range, |shown| _ = missing.remove(&shown))
                .await
            {
                Ok(is_whole) => is_certain = is_whole && range.0 > now() - VISIBLE_AT_ONCE,
                Err(error) => {
                    tracing::debug!("cannot read lines back: {error:#}");
                    lock(&self.progress).may_query &= error.kind() != ErrorKind::Denied;
                }
            }
        }
        let (unseen, shown): (Vec<_>, Vec<_>) =
            doubtful.iter().partition(|(_, entry)| missing.contains(&query::identity(entry)));
        let shown: HashSet<_> = shown.into_iter().map(|(at, _): Pending<'_>| at).collect();
        pending.retain(|(at, _)| !shown.contains(at));
        if is_certain { Vec::new() } else { unseen }
    }

    async fn push(
        &self,
        records: &[Record],
        pending: &[Pending<'_>],
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let options = Arc::clone(&self.options);
        let owned: Vec<_> = pending.iter().map(|&(at, _)| records[at].clone()).collect();
        let encode = move || {
            let entries = entries_of(&owned)?;
            options.mode.encode(options.request(Method::Post, "push"), &entries[0].stream, &entries)
        };
        let reply = tokio::task::spawn_blocking(encode).await??.send().await?;
        if !self.options.pause.is_zero() {
            tokio::time::sleep(self.options.pause).await;
        }

        let (text, bytes) = (
            String::from_utf8_lossy(reply.body()),
            pending.iter().map(|(_, entry)| entry.bytes()).sum::<usize>(),
        );
        let mut progress = lock(&self.progress);
        let verdict = reply::judge(reply.status(), &text, progress.limits);
        progress.refusals =
            if matches!(verdict, Verdict::RateLimited(_)) { progress.refusals + 1 } else { 0 };
        let mut reject = |outcome: &dyn Fn(&Entry) -> Option<Outcome>| {
            let refused = pending.iter().filter_map(|&(at, entry)| Some((at, outcome(entry)?)));
            refused.map(|(at, outcome)| outcomes[at] = outcome).count()
        };
        match verdict {
            Verdict::Stored => Ok(()),
            Verdict::SomeRefused { limits, count } => {
                progress.limits.lower_to(limits);
                let unclear = || {
                    reply
                        .unexpected("it is unclear which lines it refused")
                        .with_kind(ErrorKind::Output)
                };
                (reject(&|entry| refusal(entry, limits)) == count).then_some(()).ok_or_else(unclear)
            }
            Verdict::StreamRefused => {
                reject(&|_| {
                    Some(Outcome::rejected(format!(
                        "Loki refuses its stream: {}",
                        self.options.http.quote(&text)
                    )))
                });
                Ok(())
            }
            Verdict::TooLarge if pending.len() == 1 => {
                // Kept as a limit, so that a replay refuses the same lines.
                let limits = &mut progress.limits;
                limits.line_bytes =
                    limits.line_bytes.min(pending[0].1.line.text.len().saturating_sub(1));
                reject(&|_| Some(Outcome::rejected(format!("{:#}", reply.to_error()))));
                Ok(())
            }
            Verdict::TooLarge => {
                progress.push_bytes = progress.push_bytes.min(bytes / 2);
                Err(reply.to_error().with_kind(ErrorKind::TooLarge))
            }
            Verdict::RateLimited(per_second) => {
                let is_stuck = progress.refusals.is_multiple_of(REFUSALS_BEFORE_HALVING);
                let cap = if is_stuck { bytes / 2 } else { per_second.unwrap_or(usize::MAX) };
                progress.push_bytes = progress.push_bytes.min(cap);
                Err(reply.to_error())
            }
            Verdict::Failed(kind, "") => Err(reply.to_error().with_kind(kind)),
            Verdict::Failed(kind, advice) => {
                Err(Error::new(kind, format!("{}; {advice}", reply.to_error())))
            }
        }
    }
}

fn refusal(entry: &Entry, limits: EntryLimits) -> Option<Outcome> {
    limits.flaw(entry.line.text.len(), &entry.line.metadata).map(Outcome::Rejected)
}

/// The first and last time of entries that are in order.
fn span(entries: &[Pending<'_>]) -> Option<(i64, i64)> {
    Some((entries.first()?.1.time, entries.last()?.1.time))
}

pub(super) fn entries_of(records: &[Record]) -> Result<Vec<&Entry>> {
    let entries: Option<Vec<&Entry>> = records.iter().map(Record::attachment).collect();
    let is_one_stream = |entries: &Vec<&Entry>| {
        entries.iter().all(|entry| entry.stream.key == entries[0].stream.key)
    };
    entries
        .filter(is_one_stream)
        .ok_or_else(|| Error::usage("a write to Loki takes prepared records of one stream"))
}
