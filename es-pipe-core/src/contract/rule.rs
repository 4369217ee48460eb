//! What the checks share.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use crate::{Error, ErrorKind, Result};

/// One promise of a contract, in words.
#[derive(Clone, Copy)]
pub(super) struct Rule(pub(super) &'static str);

impl Rule {
    pub(super) fn broken(self, how: impl Display) -> Error {
        Error::new(ErrorKind::Other, format!("contract broken ({}): {how:#}", self.0))
    }

    pub(super) fn require(self, holds: bool, how: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.broken(how)) }
    }

    pub(super) fn succeeds<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.broken(error))
    }

    /// Requires every expected item, in any order, and at most `spare` repeats of them.
    pub(super) fn same_items<T: Ord + Debug>(
        self,
        expected: &[T],
        found: &[T],
        spare: u64,
    ) -> Result<()> {
        let mut counts = BTreeMap::<&T, (u64, u64)>::new();
        expected.iter().for_each(|item| counts.entry(item).or_default().0 += 1);
        found.iter().for_each(|item| counts.entry(item).or_default().1 += 1);
        let mut repeats = 0;
        for (item, (expected, found)) in counts {
            repeats += found.saturating_sub(expected);
            if found < expected || expected == 0 || repeats > spare {
                let how = format!("{item:?} is there {found} times, and not {expected}");
                return Err(self.broken(how));
            }
        }
        Ok(())
    }
}

/// A name in lower case that no other check uses.
pub(super) fn fresh_name() -> String {
    format!("contract-{:012x}", fastrand::u64(..1 << 48))
}
