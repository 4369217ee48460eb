//! Which restore points a run removes. Nothing here does I/O.

use std::time::Duration;

use jiff::Timestamp;

use super::manifest::Earlier;
use crate::replace::check_shrink;

/// A point stays if either rule keeps it, and every point stays without a rule.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    /// The latest point is one of them.
    pub keep_last: Option<usize>,
    pub keep_for: Option<Duration>,
    /// The share of its documents that the user lets the backup lose.
    pub max_shrink: Option<f64>,
}

/// What becomes of a point that is not the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Kept,
    /// No rule keeps it, but it is the last with documents that nobody has said may go.
    KeptBeforeShrink,
    Removed,
}

impl Retention {
    /// `later` is how many points follow it.
    pub(super) fn fate(&self, point: &Earlier, later: usize, now: Timestamp) -> Fate {
        // A point from the future shows a wrong clock, and has no age.
        let age = Duration::try_from(now.duration_since(point.finished)).unwrap_or_default();
        let may_shrink = |after| {
            self.max_shrink.is_some()
                && check_shrink("", point.documents, after, self.max_shrink).is_ok()
        };
        if (self.keep_last.is_none() && self.keep_for.is_none())
            || self.keep_last.is_some_and(|count| later < count)
            || self.keep_for.is_some_and(|longest| age <= longest)
        {
            Fate::Kept
        } else if point.shrank_to.is_none_or(may_shrink) {
            Fate::Removed
        } else {
            Fate::KeptBeforeShrink
        }
    }
}
