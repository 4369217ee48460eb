//! One push: what of it Loki already has, sending the rest, and what the answer settles.

use es_pipe_client::Method;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result};

use super::entry::{Entry, StreamName, entries_of};
use super::limits::EntryLimits;
use super::pushes::Pushes;
use super::reply::{self, Verdict};
use super::timeline::{InputChanged, Timeline};
use super::{LokiSink, lock, now};

/// A push above the tenant's burst gets the usual 429 for ever, so this many in a row halve it.
const REFUSALS_BEFORE_HALVING: u32 = 5;
/// Fewer bytes are encoded sooner than a thread wakes.
const WORTH_A_THREAD: usize = 32 << 10;

/// A record's place in the request, and its entry.
type Pending<'a> = (usize, &'a Entry);

impl LokiSink {
    /// How many of the leading entries can share a push.
    pub(super) fn push_length(&self, entries: &[&Entry]) -> usize {
        let limit = lock(&self.pushes).push_bytes;
        let window = self.limits.window;
        let mut bytes = 0;
        let fits = |entry: &&&Entry| {
            bytes += entry.bytes();
            bytes <= limit
                && Timeline::may_share_a_push(window, entries[0].placement, entry.placement)
        };
        entries.iter().take_while(fits).count().max(1)
    }

    /// Gives each record its outcome, or none of them. The records make one push at most.
    pub(super) async fn deliver(
        &self,
        records: &[Record],
        entries: &[&Entry],
    ) -> Result<Vec<Outcome>> {
        let key = entries[0].stream.key;
        let limits = lock(&self.pushes).limits;
        let mut outcomes: Vec<_> =
            entries.iter().map(|entry| refusal(entry, limits).unwrap_or(Outcome::Stored)).collect();
        let mut pending: Vec<_> = {
            let timeline = lock(&self.timeline);
            let is_open = |&(at, entry): &Pending<'_>| {
                outcomes[at] == Outcome::Stored
                    && !entry.placement.was_pushed
                    && !timeline.is_finished(key, records[at].sequence())
            };
            entries.iter().copied().enumerate().filter(is_open).collect()
        };
        pending.sort_by_key(|(_, entry)| entry.time());
        self.send_what_loki_lacks(records, pending, &mut outcomes).await?;

        // A refused stream is refused again on a replay, which must not take it for pushed.
        let limits = lock(&self.pushes).limits;
        let is_refused = |(outcome, entry): (&Outcome, &&Entry)| {
            matches!(outcome, Outcome::Rejected(_)) && refusal(entry, limits).is_none()
        };
        if !outcomes.iter().zip(entries).any(is_refused) {
            let mut timeline = lock(&self.timeline);
            let finished = records.iter().try_for_each(|it| timeline.finish(key, it.sequence()));
            finished.map_err(|InputChanged| input_changed(&entries[0].stream))?;
        }
        Ok(outcomes)
    }

    async fn send_what_loki_lacks(
        &self,
        records: &[Record],
        mut pending: Vec<Pending<'_>>,
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let Some((oldest, newest)) = span(&pending) else { return Ok(()) };
        let name = &pending[0].1.stream;
        let last = records.last().map_or(0, Record::sequence);
        let needs_save = lock(&self.timeline).begin_push(name.key, last, newest);
        if needs_save {
            self.context.save_state().await?;
        }
        lock(&self.timeline).allow_push(name.key, oldest, needs_save);

        let doubt_until = lock(&self.pushes).in_doubt_until.get(&name.key).copied().unwrap_or(0);
        let is_in_doubt = |&(at, _): &Pending<'_>| {
            records[at].is_replayed() || records[at].sequence() < doubt_until
        };
        let doubtful: Vec<_> = pending.iter().copied().filter(is_in_doubt).collect();
        let (shown, is_certain) = self.read_back(name, &doubtful).await;
        let mut is_shown = vec![false; records.len()];
        doubtful.iter().zip(shown).for_each(|(&(at, _), shown)| is_shown[at] = shown);
        pending.retain(|&(at, _)| !is_shown[at]);
        if pending.is_empty() {
            return Ok(());
        }

        let doubt = |until: u64| lock(&self.pushes).in_doubt_until.insert(name.key, until);
        doubt(doubt_until.max(last + 1));
        let pushed = self.push(records, &pending, outcomes).await;
        if pushed.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
            doubt(doubt_until);
        }
        pushed?;

        let (elsewhere, mut in_place): (Vec<_>, Vec<_>) =
            pending.into_iter().filter(is_in_doubt).partition(|it| it.1.placement.may_show_twice);
        in_place.retain(|_| !is_certain);
        let Pushes { resent, resent_elsewhere, .. } = &mut *lock(&self.pushes);
        for (ranges, lines) in [(resent, in_place), (resent_elsewhere, elsewhere)] {
            if let Some((oldest, newest)) = span(&lines) {
                ranges.add(name.labels.to_string(), oldest, newest);
            }
            for (at, _) in lines {
                if outcomes[at] == Outcome::Stored {
                    outcomes[at] = Outcome::MaybeDuplicated;
                }
            }
        }
        Ok(())
    }

    /// Whether Loki shows each of `doubtful`, and whether it would show any other that it holds.
    async fn read_back(&self, name: &StreamName, doubtful: &[Pending<'_>]) -> (Vec<bool>, bool) {
        let mut shown = vec![false; doubtful.len()];
        let Some(range) = span(doubtful).filter(|_| lock(&self.pushes).may_query) else {
            return (shown, false);
        };
        let entries: Vec<_> = doubtful.iter().map(|&(_, entry)| entry).collect();
        match self.queries.find(name, range, &entries, |index| shown[index] = true).await {
            Ok(is_whole) => (shown, is_whole && range.0 > now() - self.settings.shown_at_once()),
            Err(error) => {
                tracing::debug!("cannot read lines back: {error:#}");
                lock(&self.pushes).may_query &= error.kind() != ErrorKind::Denied;
                (shown, false)
            }
        }
    }

    async fn push(
        &self,
        records: &[Record],
        pending: &[Pending<'_>],
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let bytes = pending.iter().map(|(_, entry)| entry.bytes()).sum::<usize>();
        let mode = self.options.mode;
        let request = self.options.request(Method::Post, "push");
        let request = if bytes < WORTH_A_THREAD {
            let entries: Vec<_> = pending.iter().map(|&(_, entry)| entry).collect();
            mode.encode(request, &entries)
        } else {
            let owned: Vec<_> = pending.iter().map(|&(at, _)| records[at].clone()).collect();
            tokio::task::spawn_blocking(move || mode.encode(request, &entries_of(&owned)?)).await?
        };
        let reply = request?.send().await?;
        if !self.options.pause.is_zero() {
            tokio::time::sleep(self.options.pause).await;
        }

        let text = String::from_utf8_lossy(reply.body());
        let mut pushes = lock(&self.pushes);
        let verdict = reply::judge(reply.status(), &text, pushes.limits);
        pushes.refusals =
            if matches!(verdict, Verdict::RateLimited(_)) { pushes.refusals + 1 } else { 0 };
        let mut reject = |outcome: &dyn Fn(&Entry) -> Option<Outcome>| {
            let refused = pending.iter().filter_map(|&(at, entry)| Some((at, outcome(entry)?)));
            refused.map(|(at, outcome)| outcomes[at] = outcome).count()
        };
        match verdict {
            Verdict::Stored => Ok(()),
            Verdict::SomeRefused { limits, count } => {
                pushes.limits.lower_to(limits);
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
                let limits = &mut pushes.limits;
                limits.line_bytes =
                    limits.line_bytes.min(pending[0].1.line.text.len().saturating_sub(1));
                reject(&|_| Some(Outcome::rejected(format!("{:#}", reply.to_error()))));
                Ok(())
            }
            Verdict::TooLarge => {
                pushes.push_bytes = pushes.push_bytes.min(bytes / 2);
                Err(reply.to_error().with_kind(ErrorKind::TooLarge))
            }
            Verdict::RateLimited(per_second) => {
                let is_stuck = pushes.refusals.is_multiple_of(REFUSALS_BEFORE_HALVING);
                let cap = if is_stuck { bytes / 2 } else { per_second.unwrap_or(usize::MAX) };
                pushes.push_bytes = pushes.push_bytes.min(cap);
                Err(reply.to_error())
            }
            Verdict::OutOfTime(why, remedy) => {
                let message = format!("{}; {why}", reply.to_error());
                Err(Error::new(ErrorKind::Output, message).with_remedy(remedy))
            }
            Verdict::Failed(kind, "") => Err(reply.to_error().with_kind(kind)),
            Verdict::Failed(kind, advice) => {
                Err(Error::new(kind, format!("{}; {advice}", reply.to_error())))
            }
        }
    }
}

fn input_changed(stream: &StreamName) -> Error {
    let message = format!(
        "the input has changed among the lines of {} that were pushed before the job was \
         interrupted, so some may be missing from Loki",
        stream.labels
    );
    Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
}

fn refusal(entry: &Entry, limits: EntryLimits) -> Option<Outcome> {
    limits.flaw(entry.line.text.len(), &entry.line.metadata).map(Outcome::Rejected)
}

/// The first and last time of entries that are in order.
fn span(entries: &[Pending<'_>]) -> Option<(i64, i64)> {
    Some((entries.first()?.1.time(), entries.last()?.1.time()))
}
