//! When a mirror may touch its target, and when it may trust what it has saved. No I/O.

use std::collections::BTreeMap;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::changes::{Held, Reached, SourceIndex};
use jiff::Timestamp;

use super::state::PairState;
use super::target::{Mark, Target};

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
    check_cut_over(target, consent)?;
    saved.map_or(Ok(()), |saved| saved.reached.check_history(source_index))?;
    let is_same = |sources: &[String]| {
        source_index.is_among(sources) || saved.is_some_and(|it| it.reached.sources == sources)
    };
    match mark.filter(|mark| mark.source == *source_name) {
        Some(mark) if consent.start_over || is_same(&mark.sources) => Ok(Step::Continue),
        Some(_) => Err(Reached::replaced(source_name)),
        None if consent.take_over => Ok(Step::TakeOver),
        None => Err(not_its_mirror(name, source_name, mark)),
    }
}

/// Refuses a target that was cut over to, and so is in use.
pub(super) fn check_cut_over(target: &Target, consent: Consent) -> Result<()> {
    let name = &target.name;
    if let Some(time) = target.cut_over()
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
    Ok(())
}

pub(super) fn not_its_mirror(name: &str, source_name: &str, mark: Option<&Mark>) -> Error {
    let whose = mark.map(|mark| format!(" but one of {}", mark.source)).unwrap_or_default();
    let message = format!(
        "{name} exists, and is no mirror of {source_name}{whose}. Making it one deletes every \
         document in it that {source_name} lacks"
    );
    Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("take_over"))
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

/// Whether a target's count fits what the id logs say.
pub(super) fn count_fits(count: u64, held: Held) -> bool {
    (held.settled..=held.settled + held.unsettled).contains(&count)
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

fn onto_itself(name: &str) -> Error {
    Error::usage(format!(
        "cannot mirror {name} onto itself; name another output, or leave it out of the input, as \
         in logs-*,-logs-new*"
    ))
}
