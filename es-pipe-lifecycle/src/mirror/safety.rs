//! When a mirror may touch its target, and when it may trust what it has saved. No I/O.

use std::collections::BTreeMap;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use jiff::Timestamp;

use super::state::PairState;
use super::survey::SourceIndex;
use super::target::Target;

/// What is to be done about a target before documents move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Create,
    TakeOver,
    Continue,
}

/// What the user has allowed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Consent {
    pub(super) take_over: bool,
    pub(super) start_over: bool,
    /// When this job's own cut-over began, if it failed and the target has had no write since.
    pub(super) failed_cut_over: Option<Timestamp>,
}

pub(super) fn step(
    source_index: &SourceIndex,
    target: Option<&Target>,
    saved: Option<&PairState>,
    consent: Consent,
) -> Result<Step> {
    let Some(target) = target else { return Ok(Step::Create) };
    let source_name = &source_index.name;
    let name = &target.name;
    let is_source =
        |identity: String| !identity.is_empty() && source_index.identities().contains(&identity);
    if is_source(target.identity()) {
        return Err(onto_itself(name));
    }
    let mark = target.mark.as_ref().filter(|mark| mark.target == *name);
    if let Some(time) = mark.and_then(|mark| mark.cut_over)
        && Some(time) != consent.failed_cut_over
        && !(consent.take_over && consent.start_over)
    {
        let message = format!(
            "{name} was cut over to at {time:.0}, and a mirror would undo every write to it since; \
             if that is meant, start the job over and take {name} over"
        );
        let remedy = if consent.start_over { Remedy::Set("take_over") } else { Remedy::StartOver };
        return Err(Error::new(ErrorKind::Output, message).with_remedy(remedy));
    }
    saved.map_or(Ok(()), |saved| check_history(source_index, saved))?;
    match mark.filter(|mark| mark.source == *source_name) {
        Some(mark) if consent.start_over || shares_an_index(source_index, &mark.sources) => {
            Ok(Step::Continue)
        }
        Some(_) => Err(replaced(source_name)),
        None if consent.take_over => Ok(Step::TakeOver),
        None => {
            let whose = mark.map(|mark| format!(" but one of {}", mark.source)).unwrap_or_default();
            let message = format!(
                "{name} exists, and is no mirror of {source_name}{whose}. Making it one deletes every \
                 document in it that {source_name} lacks"
            );
            Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("take_over")))
        }
    }
}

/// Refuses names under which one target would take two sources, or be a source itself.
pub(super) fn check_names<'a>(
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    sources_beside_targets: Option<&str>,
) -> Result<()> {
    let mut sources = BTreeMap::new();
    for (source, target) in pairs {
        if sources_beside_targets.is_some_and(|expression| expression::covers(expression, target)) {
            return Err(onto_itself(target));
        }
        if let Some(other) = sources.insert(target, source) {
            return Err(Error::usage(format!(
                "{other} and {source} would both be mirrored to {target}; put {{_index}} in the \
                 output's name, or leave the name out"
            )));
        }
    }
    Ok(())
}

/// Refuses a source that is not the one whose changes were followed so far.
pub(super) fn check_history(source_index: &SourceIndex, saved: &PairState) -> Result<()> {
    let was_rewound = source_index.shards.iter().any(|shard| {
        let known = saved.shards.get(&shard.name());
        known.is_some_and(|known| !shard.position.continues(&known.position()))
    });
    match was_rewound || !shares_an_index(source_index, &saved.sources) {
        true => Err(replaced(&source_index.name)),
        false => Ok(()),
    }
}

fn shares_an_index(source_index: &SourceIndex, earlier: &[String]) -> bool {
    source_index.identities().iter().any(|identity| earlier.contains(identity))
}

/// Why reading on from the saved sequence numbers may miss a change, if it may.
pub(super) fn reason_to_compare(
    source_index: &SourceIndex,
    saved: &PairState,
) -> Option<&'static str> {
    let positions: BTreeMap<_, _> =
        source_index.shards.iter().map(|shard| (shard.name(), &shard.position)).collect();
    saved.shards.iter().find_map(|(name, known)| match positions.get(name) {
        None => Some("one of the source's indices is gone"),
        // A failover undoes the writes that only the old primary had, and leaves no trace of them.
        Some(now) if now.has_failed_over_since(&known.position()) => {
            Some("a shard of the source has failed over or restarted")
        }
        Some(_) => None,
    })
}

/// Whether a target's count fits what the id logs say: it holds the documents that are `settled`,
/// and perhaps some of the `unsettled`.
pub(super) fn count_fits(count: u64, settled: u64, unsettled: u64) -> bool {
    (settled..=settled + unsettled).contains(&count)
}

/// Refuses a target that is no longer the one that a run has readied, or no longer that run's.
pub(super) fn check_fence(readied: &Target, now: Option<Target>) -> Result<Target> {
    let name = &readied.name;
    let Some(now) = now.filter(|now| now.shares_an_index_with(readied)) else {
        let message = format!("{name} was deleted during the run; run again");
        return Err(Error::new(ErrorKind::SnapshotLost, message));
    };
    let message = if now.cut_over().is_some() && now.cut_over() != readied.cut_over() {
        format!("{name} was cut over to during this run, so this mirror leaves it alone")
    } else if now.source() != readied.source() {
        format!("something else has changed the mark of {name}, so this mirror leaves it alone")
    } else {
        return Ok(now);
    };
    Err(Error::new(ErrorKind::Output, message))
}

pub(super) fn emptied(source: &str, target: &str) -> Error {
    let message = format!(
        "{source} is empty and {target} is not, so {target} is left alone in case that is an accident"
    );
    Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
}

fn replaced(source: &str) -> Error {
    let message = format!(
        "{source} is not the index that was mirrored so far: it was recreated or restored. Its \
         target is left alone, as it may hold what {source} has lost"
    );
    Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver)
}

fn onto_itself(name: &str) -> Error {
    Error::usage(format!(
        "cannot mirror {name} onto itself; name another output, or leave it out of the input, as \
         in logs-*,-logs-new*"
    ))
}
