//! What a checkpoint holds for a sorted query, which is a stored format. No I/O.
//!
//! Rows can come behind a position. Those of a query with an `_id` are found by a sketch, and those
//! of any other only by counting. Deletes would hide them from one count of all, so the rows are
//! counted in stretches, which are shortest where rows come late.

use es_pipe_core::{Result, SourceContext};
use serde::{Deserialize, Serialize};

use super::cell::Cell;
use super::sketch::Sketch;

/// A job stays with the version that it began with. Version 1 runs its query in UTC, and gives 0 and
/// 1 as booleans whatever else their column holds.
const VERSION: u32 = 2;
const MOST_STRETCHES: usize = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    version: u32,
    /// The rows with no sort value, which are read first. `None` until they are.
    pub(super) nulls: Option<u64>,
    /// In order. Each holds the rows past the one before it, up to and with its `last`.
    pub(super) stretches: Vec<Stretch>,
    /// The columns of a boolean type that held other numbers too when the job began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) numbers: Vec<String>,
    /// Of all the rows up to here, if they have ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sketch: Option<Sketch>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stretch {
    pub(super) last: Cell,
    pub(super) rows: u64,
}

/// How the rows behind a position differ from those that were there.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Change {
    pub(super) gained: u64,
    pub(super) lost: u64,
}

impl Position {
    pub(super) fn of(context: &SourceContext) -> Result<Self> {
        let start = || Self {
            version: VERSION,
            nulls: None,
            stretches: Vec::new(),
            numbers: Vec::new(),
            sketch: None,
        };
        Ok(crate::versioned::position(context, VERSION)?.unwrap_or_else(start))
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.version == 1
    }

    /// The last sort value that it has passed.
    pub(super) fn last(&self) -> Option<&Cell> {
        self.stretches.last().map(|stretch| &stretch.last)
    }

    /// Moves past all the rows that have this sort value.
    pub(super) fn pass(&mut self, value: Cell, rows: u64) {
        self.stretches.push(Stretch { last: value, rows });
        if self.stretches.len() > MOST_STRETCHES {
            self.merge_stretches();
        }
    }

    /// Lets each grow to as many rows as follow it, so their number grows with the logarithm.
    fn merge_stretches(&mut self) {
        let mut merged = Vec::<Stretch>::new();
        let mut after = 0;
        for stretch in std::mem::take(&mut self.stretches).into_iter().rev() {
            match merged.last_mut() {
                Some(later) if later.rows + stretch.rows <= after => later.rows += stretch.rows,
                later => {
                    after += later.map_or(0, |later| later.rows);
                    merged.push(stretch);
                }
            }
        }
        self.stretches.extend(merged.into_iter().rev());
    }

    /// Takes the present counts: that of the nulls, and then each stretch's.
    pub(super) fn recount(&mut self, counts: &[u64]) -> Change {
        let known = self.nulls.iter_mut().chain(self.stretches.iter_mut().map(|it| &mut it.rows));
        let mut change = Change::default();
        for (known, &count) in known.zip(counts) {
            change.gained += count.saturating_sub(*known);
            change.lost += known.saturating_sub(count);
            *known = count;
        }
        change
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_stay_few_and_count_every_row() {
        let mut position = Position::of(&SourceContext::default()).unwrap();
        (1..=100_000).for_each(|n: u64| position.pass(Cell::Number(n.to_string()), 1));
        let mut rows = 0;
        for stretch in &position.stretches {
            rows += stretch.rows;
            assert_eq!(stretch.last.as_count(), Some(rows));
            assert!(stretch.rows <= (100_000 - rows).max(1));
        }
        assert!(rows == 100_000 && position.stretches.len() <= MOST_STRETCHES);
    }

    #[test]
    fn version_1_is_still_read_and_a_delete_hides_no_late_row_elsewhere() {
        let saved = r#"{"version":1,"nulls":0,"stretches":
            [{"last":{"number":"7"},"rows":5},{"last":{"text":"x"},"rows":1}]}"#;
        let saved = [(String::new(), serde_json::from_str(saved).unwrap())];
        let mut position = Position::of(&SourceContext::default().with_positions(saved)).unwrap();
        assert_eq!(position.recount(&[0, 2, 2]), Change { gained: 1, lost: 3 });
    }
}
