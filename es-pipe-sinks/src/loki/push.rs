//! Makes one push: leaves out the lines that Loki already has, sends the rest, and turns the reply
//! into outcomes.

use es_pipe_client::Method;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result};

use super::entry::{Entry, StreamName, entries_of};
use super::limits::EntryLimits;
use super::push_state::PushState;
use super::reply::{self, Verdict};
use super::timeline::{InputChanged, Timeline};
use super::{LokiSink, lock, now};

/// A push above the tenant's burst size always gets a 429, which looks like any other. So the push
/// size is halved after this many in a row.
const RATE_LIMITS_BEFORE_HALVING: u32 = 5;
/// A smaller push is encoded in place, which is faster than waking a blocking thread.
const MIN_BYTES_FOR_A_THREAD: usize = 32 << 10;

/// A record's place in the request, and its entry.
type Pending<'a> = (usize, &'a Entry);

impl LokiSink {
    /// How many of the leading entries can share a push.
    pub(super) fn push_length(&self, entries: &[&Entry]) -> usize {
        let limit = lock(&self.push_state).push_bytes;
        let window = self.limits.window;
        let mut bytes = 0;
        let fits = |entry: &&&Entry| {
            bytes += entry.bytes();
            bytes <= limit
                && Timeline::may_share_a_push(window, entries[0].placement, entry.placement)
        };
        entries.iter().take_while(fits).count().max(1)
    }

    /// Returns an outcome for every record, or an error for all. The records must fit one push.
    pub(super) async fn deliver(
        &self,
        records: &[Record],
        entries: &[&Entry],
    ) -> Result<Vec<Outcome>> {
        let key = entries[0].stream.key;
        let limits = lock(&self.push_state).limits;
        let mut outcomes: Vec<_> = entries
            .iter()
            .map(|entry| rejection_under(entry, limits).unwrap_or(Outcome::Stored))
            .collect();
        let mut pending: Vec<_> = {
            let timeline = lock(&self.timeline);
            let is_unsent = |&(at, entry): &Pending<'_>| {
                outcomes[at] == Outcome::Stored
                    && !entry.placement.was_pushed
                    && !timeline.is_finished(key, records[at].sequence())
            };
            entries.iter().copied().enumerate().filter(is_unsent).collect()
        };
        pending.sort_by_key(|(_, entry)| entry.time());
        self.send_what_loki_lacks(records, pending, &mut outcomes).await?;

        // If Loki refused the stream, its lines stay unfinished. Otherwise a resumed job would skip
        // them as pushed, instead of rejecting them again.
        let limits = lock(&self.push_state).limits;
        let is_refused = |(outcome, entry): (&Outcome, &&Entry)| {
            matches!(outcome, Outcome::Rejected(_)) && rejection_under(entry, limits).is_none()
        };
        if !outcomes.iter().zip(entries).any(is_refused) {
            let mut timeline = lock(&self.timeline);
            let finished =
                records.iter().try_for_each(|record| timeline.finish(key, record.sequence()));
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
        let Some((oldest, newest)) = time_range(&pending) else { return Ok(()) };
        let stream = &pending[0].1.stream;
        let last = records.last().map_or(0, Record::sequence);
        let needs_save = lock(&self.timeline).begin_push(stream.key, last, newest);
        if needs_save {
            self.context.save_state().await?;
        }
        lock(&self.timeline).allow_push(stream.key, oldest, needs_save);

        // An earlier run, or a push whose reply was lost, may have stored some of these lines.
        let doubt_until =
            lock(&self.push_state).in_doubt_until.get(&stream.key).copied().unwrap_or(0);
        let is_in_doubt = |&(at, _): &Pending<'_>| {
            records[at].is_replayed() || records[at].sequence() < doubt_until
        };
        let doubtful: Vec<_> = pending.iter().copied().filter(is_in_doubt).collect();
        let (shown, is_certain) = self.read_back(stream, &doubtful).await;
        let mut is_shown = vec![false; records.len()];
        for (&(at, _), shown) in doubtful.iter().zip(shown) {
            is_shown[at] = shown;
        }
        pending.retain(|&(at, _)| !is_shown[at]);
        if pending.is_empty() {
            return Ok(());
        }

        // The lines are in doubt from now until a reply settles what became of them.
        let set_in_doubt_until =
            |until: u64| lock(&self.push_state).in_doubt_until.insert(stream.key, until);
        set_in_doubt_until(doubt_until.max(last + 1));
        let pushed = self.push(records, &pending, outcomes).await;
        if pushed.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown) {
            set_in_doubt_until(doubt_until);
        }
        pushed?;

        // Report the lines that Loki may now have twice. One that was resent with the same
        // timestamp affects only metric queries.
        let (shifted, mut unshifted): (Vec<_>, Vec<_>) = pending
            .into_iter()
            .filter(is_in_doubt)
            .partition(|(_, entry)| entry.placement.may_show_twice);
        unshifted.retain(|_| !is_certain);
        let PushState { resent, resent_shifted, .. } = &mut *lock(&self.push_state);
        for (ranges, lines) in [(resent, unshifted), (resent_shifted, shifted)] {
            if let Some((oldest, newest)) = time_range(&lines) {
                ranges.add(stream.labels.to_string(), oldest, newest);
            }
            for (at, _) in lines {
                if outcomes[at] == Outcome::Stored {
                    outcomes[at] = Outcome::MaybeDuplicated;
                }
            }
        }
        Ok(())
    }

    /// Asks Loki for the `doubtful` lines. Returns whether it found each, and whether the others
    /// are certain to be missing. They are not if the query failed, or if Loki may hide lines this
    /// old until it has flushed them.
    async fn read_back(&self, stream: &StreamName, doubtful: &[Pending<'_>]) -> (Vec<bool>, bool) {
        let mut shown = vec![false; doubtful.len()];
        let Some((oldest, newest)) =
            time_range(doubtful).filter(|_| lock(&self.push_state).may_query)
        else {
            return (shown, false);
        };
        let entries: Vec<_> = doubtful.iter().map(|&(_, entry)| entry).collect();
        match self
            .queries
            .find(stream, oldest..newest + 1, &entries, |index| shown[index] = true)
            .await
        {
            Ok(is_complete) => {
                (shown, is_complete && oldest > now() - self.config.unflushed_lookback())
            }
            Err(error) => {
                tracing::debug!("cannot read lines back: {error:#}");
                lock(&self.push_state).may_query &= error.kind() != ErrorKind::Denied;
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
        let request = self.options.client.request(Method::Post, "push");
        let request = if bytes < MIN_BYTES_FOR_A_THREAD {
            let entries: Vec<_> = pending.iter().map(|&(_, entry)| entry).collect();
            mode.encode(request, &entries)
        } else {
            let owned: Vec<_> = pending.iter().map(|&(at, _)| records[at].clone()).collect();
            es_pipe_core::plumbing::spawn_blocking(move || {
                mode.encode(request, &entries_of(&owned)?)
            })
            .await?
        };
        let reply = request?.send().await?;
        if !self.options.pause.is_zero() {
            tokio::time::sleep(self.options.pause).await;
        }

        let text = String::from_utf8_lossy(reply.body());
        let mut push_state = lock(&self.push_state);
        let verdict = reply::classify(reply.status(), &text, push_state.limits);
        push_state.rate_limited_in_a_row = if matches!(verdict, Verdict::RateLimited(_)) {
            push_state.rate_limited_in_a_row + 1
        } else {
            0
        };
        let mut reject = |outcome: &dyn Fn(&Entry) -> Option<Outcome>| {
            let refused = pending.iter().filter_map(|&(at, entry)| Some((at, outcome(entry)?)));
            refused.map(|(at, outcome)| outcomes[at] = outcome).count()
        };
        match verdict {
            Verdict::Stored => Ok(()),
            Verdict::SomeRefused { limits, count } => {
                push_state.limits.lower_to(limits);
                let unclear = || {
                    reply
                        .unexpected("it is unclear which lines it refused")
                        .with_kind(ErrorKind::Output)
                };
                (reject(&|entry| rejection_under(entry, limits)) == count)
                    .then_some(())
                    .ok_or_else(unclear)
            }
            Verdict::StreamRefused => {
                reject(&|_| {
                    Some(Outcome::rejected(format!(
                        "Loki refuses its stream: {}",
                        self.options.client.http.quote(&text)
                    )))
                });
                Ok(())
            }
            Verdict::TooLarge if pending.len() == 1 => {
                // Kept as a limit, so that a replay refuses the same lines.
                let limits = &mut push_state.limits;
                limits.line_bytes =
                    limits.line_bytes.min(pending[0].1.line.text.len().saturating_sub(1));
                reject(&|_| Some(Outcome::rejected(format!("{:#}", reply.to_error()))));
                Ok(())
            }
            Verdict::TooLarge => {
                push_state.push_bytes = push_state.push_bytes.min(bytes / 2);
                Err(reply.to_error().with_kind(ErrorKind::TooLarge))
            }
            Verdict::RateLimited(per_second) => {
                let is_stuck =
                    push_state.rate_limited_in_a_row.is_multiple_of(RATE_LIMITS_BEFORE_HALVING);
                let cap = if is_stuck { bytes / 2 } else { per_second.unwrap_or(usize::MAX) };
                push_state.push_bytes = push_state.push_bytes.min(cap);
                Err(reply.to_error())
            }
            Verdict::TooOld(why, remedy) => {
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

fn rejection_under(entry: &Entry, limits: EntryLimits) -> Option<Outcome> {
    limits.violation(entry.line.text.len(), &entry.line.metadata).map(Outcome::Rejected)
}

/// The first and last time of entries that are in order.
fn time_range(entries: &[Pending<'_>]) -> Option<(i64, i64)> {
    Some((entries.first()?.1.time(), entries.last()?.1.time()))
}
