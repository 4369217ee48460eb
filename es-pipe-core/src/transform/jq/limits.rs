//! What one record may cost. A program has no way to return from the middle, and could catch an
//! error, so a limit unwinds.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::Record;

const STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 100;
/// Half of a thread's usual stack.
const STACK_BYTES: usize = 1 << 20;
pub(super) const RESULTS: usize = 100_000;
pub(super) const TEXT_BYTES: usize = Record::MAX_BYTES;
pub(super) const ELEMENTS: usize = 10_000_000;
pub(super) const INTEGER_BITS: u64 = 1 << 14;

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Limit {
    #[error("{0} steps")]
    Steps(usize),
    #[error("1 MiB of stack for calls within calls")]
    Stack,
    #[error("{RESULTS} results")]
    Results,
    #[error("100 MiB of text, ten million elements or {INTEGER_BITS} bits in one value")]
    Size,
    #[error("nesting {} deep", Record::MAX_DEPTH)]
    Depth,
}

impl Limit {
    /// Ends the program if it `is_passed`.
    #[inline]
    pub(super) fn check(self, is_passed: bool) {
        if is_passed {
            resume_unwind(Box::new(self));
        }
    }
}

pub(super) struct Budget {
    steps: usize,
    taken: Cell<usize>,
    stack_start: usize,
}

impl Budget {
    /// Runs `work` within the budget of `record`. `Err(None)` is a panic inside jaq.
    pub(super) fn run<T>(
        record: &Record,
        work: impl FnOnce(&Self) -> T,
    ) -> Result<T, Option<Limit>> {
        let steps = STEPS.saturating_add(record.json().len().saturating_mul(STEPS_PER_BYTE));
        let budget = Self { steps, taken: Cell::new(0), stack_start: stack_position() };
        catch_unwind(AssertUnwindSafe(|| work(&budget))).map_err(|why| why.downcast_ref().copied())
    }

    #[inline]
    pub(super) fn step(&self) {
        self.taken.set(self.taken.get() + 1);
        Limit::Steps(self.steps).check(self.taken.get() > self.steps);
        Limit::Stack.check(self.stack_start.abs_diff(stack_position()) > STACK_BYTES);
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}
