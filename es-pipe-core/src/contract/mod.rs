//! Checks that a source, sink or checkpoint store keeps its trait's contract. Call them from your
//! adapter's tests, on a Tokio runtime with timers enabled.
//!
//! Each check fails with an error that says which rule was broken, and how.
//!
//! ```
//! use es_pipe_core::{MemoryCheckpoint, contract};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
//! let store = MemoryCheckpoint::new();
//! contract::check_checkpoint(|| store.clone()).await?;
//!
//! let forgetful = contract::check_checkpoint(MemoryCheckpoint::new).await.unwrap_err();
//! assert!(forgetful.to_string().contains("a save is there for the next run"));
//! # Ok(()) }
//! ```

mod checkpoint;
mod sink;
mod source;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

pub use checkpoint::check_checkpoint;
pub use sink::check_sink;
pub use source::check_source;

use crate::{Error, ErrorKind, Result};

/// One promise of a contract, in words.
#[derive(Clone, Copy)]
struct Rule(&'static str);

impl Rule {
    fn broken(self, how: impl Display) -> Error {
        Error::new(ErrorKind::Other, format!("contract broken ({}): {how:#}", self.0))
    }

    fn require(self, holds: bool, how: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.broken(how)) }
    }

    fn succeeds<T>(self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.broken(error))
    }

    /// Requires every expected item, in any order, and at most `spare` repeats of them.
    fn same_items<T: Ord + Debug>(self, expected: &[T], found: &[T], spare: u64) -> Result<()> {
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
fn fresh_name() -> String {
    format!("contract-{:012x}", fastrand::u64(..1 << 48))
}
