//! The indices behind an alias, named `<alias>-YYYYMMDDHHMMSS`.
//!
//! A generation is created with a second alias, its mark, which the request that makes it live
//! removes. So one that still has a mark never went live, however its run ended.
//!
//! Names tell the order in which generations were live. One that goes live out of that order, as
//! in a rollback, gets the alias `<alias>-live-YYYYMMDDHHMMSS`, whose time counts instead.
//! So does an index of any other name that the alias leaves, which a rollback can then find.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

const STAMP: &str = "%Y%m%d%H%M%S";
const MARK: &str = "-loading-";
const SECOND: SignedDuration = SignedDuration::from_secs(1);
pub(super) const LONGEST_SUFFIX: usize = MARK.len() + 8;
/// How many seconds a name may be moved on when it is taken.
pub(super) const TRIES: i64 = 300;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Generation {
    pub(super) name: String,
    /// Its place in the order of going live.
    pub(super) live_at: Timestamp,
    pub(super) mark: Option<String>,
    /// The alias that gives `live_at`, if the name does not.
    live_alias: Option<String>,
}

/// A change of the alias that gives a generation's place in the order.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Reorder {
    pub(super) generation: String,
    pub(super) old_alias: Option<String>,
    pub(super) new_alias: String,
}

impl Generation {
    /// The generation that `index` is, if it is named as one of this alias, or has been live.
    pub(super) fn parse(alias: &str, index: &str, aliases: &[String]) -> Option<Self> {
        let mark = aliases.iter().find(|name| name.starts_with(&format!("{alias}{MARK}"))).cloned();
        let stamped = |name: &String| Some((time(&live_prefix(alias), name)?, Some(name.clone())));
        let named = time(alias, index).map(|time| (time, None));
        let (live_at, live_alias) = aliases.iter().filter_map(stamped).max().or(named)?;
        Some(Self { name: index.to_owned(), live_at, mark, live_alias })
    }

    /// An index of another name, which is live now and has no place in the order yet.
    pub(super) fn foreign(index: &str) -> Self {
        Self { name: index.into(), live_at: Timestamp::MIN, mark: None, live_alias: None }
    }

    /// Whether a load has made it. No other is ever deleted for being old.
    pub(super) fn is_ours(&self, alias: &str) -> bool {
        time(alias, &self.name).is_some()
    }
}

/// Whether `other` is a mark, or gives a generation's place in the order.
pub(super) fn is_own_alias(alias: &str, other: &str) -> bool {
    other.starts_with(&format!("{alias}{MARK}")) || time(&live_prefix(alias), other).is_some()
}

fn live_prefix(alias: &str) -> String {
    format!("{alias}-live")
}

pub(super) fn time(alias: &str, index: &str) -> Option<Timestamp> {
    let stamp = index.strip_prefix(alias)?.strip_prefix('-')?;
    let time = Offset::UTC.to_timestamp(DateTime::strptime(STAMP, stamp).ok()?).ok()?;
    (name(alias, time) == index).then_some(time)
}

pub(super) fn name(alias: &str, time: Timestamp) -> String {
    format!("{alias}-{}", time.strftime(STAMP))
}

/// The time to name a new generation by. It follows any that an earlier run had to move on, so
/// that names stay in the order of their loads.
pub(super) fn next_time(now: Timestamp, existing: &[Generation]) -> Timestamp {
    let near = |time: &Timestamp| time.duration_since(now).as_secs() < TRIES;
    let newest = existing.iter().map(|generation| generation.live_at).filter(near).max();
    newest.map_or(now, |newest| now.max(newest + SECOND))
}

/// The name for the index that was live just before `generation`.
pub(super) fn predecessor(alias: &str, generation: &str) -> Option<String> {
    Some(name(alias, time(alias, generation)?.checked_sub(SECOND).ok()?))
}

/// The changes after which these generations, given in the order of going live, sort that way.
pub(super) fn reorder(alias: &str, history: &[&Generation], now: Timestamp) -> Vec<Reorder> {
    let mut changes = Vec::new();
    let mut latest = Timestamp::MIN;
    for generation in history {
        if generation.live_at.as_second() > latest.as_second() {
            latest = generation.live_at;
            continue;
        }
        latest = now.max(latest.saturating_add(SECOND).unwrap_or(latest));
        changes.push(Reorder {
            generation: generation.name.clone(),
            old_alias: generation.live_alias.clone(),
            new_alias: name(&live_prefix(alias), latest),
        });
    }
    changes
}

/// A mark that no other run has.
pub(super) fn new_mark(alias: &str) -> String {
    format!("{alias}{MARK}{:08x}", fastrand::u32(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_time_of_fourteen_digits_makes_a_generation() {
        let parsed = time("users", "users-20240229235959");
        assert_eq!(parsed, Some("2024-02-29T23:59:59Z".parse().unwrap()));
        for other in ["20230229000000", "2024022923595", "202402292359590", "eu-20240229235959"] {
            assert_eq!(time("users", &format!("users-{other}")), None, "{other}");
        }
    }

    #[test]
    fn a_new_name_follows_the_newest_unless_that_is_far_ahead() {
        let at = |stamp| Generation::parse("a", &format!("a-{stamp}"), &[]).unwrap();
        let now = at("20240101000000").live_at;
        let next = |existing: &[Generation]| name("a", next_time(now, existing));
        assert_eq!(next(&[at("20230101000000"), at("29990101000000")]), "a-20240101000000");
        assert_eq!(next(&[at("20240101000002")]), "a-20240101000003");
    }
}
