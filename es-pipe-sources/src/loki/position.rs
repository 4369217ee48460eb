//! What a checkpoint holds for Loki, which is a stored format.

use std::collections::BTreeMap;
use std::ops::Range;

use es_pipe_client::loki::{DAY, Line};
use es_pipe_core::{Result, SourceContext};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    version: u32,
    /// The job has read from this nanosecond up to just before `next`.
    since: i64,
    pub(super) next: i64,
    /// How many lines it read from each day. The key counts days since 1970.
    #[serde(rename = "taken")]
    pub(super) lines_by_day: BTreeMap<i64, u64>,
}

impl Position {
    /// The saved position, or else a new job's, which starts at `since`.
    pub(super) fn of(context: &SourceContext, since: i64) -> Result<Self> {
        let start = || Self { version: VERSION, since, next: since, lines_by_day: BTreeMap::new() };
        Ok(crate::versioned::position(context, VERSION)?.unwrap_or_else(start))
    }

    pub(super) fn advance(&mut self, lines: &[Line], next: i64) {
        for line in lines {
            *self.lines_by_day.entry(line.time / DAY).or_default() += 1;
        }
        self.next = next;
    }

    /// Each day that the job has read from, with the time range that it read of that day.
    pub(super) fn days(&self) -> impl Iterator<Item = (i64, Range<i64>)> + use<> {
        let since = self.since;
        let next = self.next;
        let part = move |day: i64| since.max(day * DAY)..next.min((day * DAY).saturating_add(DAY));
        (since / DAY..=next / DAY)
            .map(move |day| (day, part(day)))
            .filter(|(_, range)| !range.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_still_read() {
        let saved = r#"{"version":1,"since":5,"next":86400000000007,"taken":{"1":3}}"#;
        let saved = [(String::new(), serde_json::from_str(saved).unwrap())];
        let position = Position::of(&SourceContext::default().with_positions(saved), 9).unwrap();
        assert_eq!(Vec::from_iter(position.days()), [(0, 5..DAY), (1, DAY..DAY + 7)]);
        assert_eq!(position.lines_by_day, [(1, 3)].into());
    }
}
