//! What one record may cost. A program could catch an error, so a limit unwinds instead.
//!
//! A record runs on one thread from start to end, and that thread keeps its account.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::Record;

const STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 100;
/// Copying or scanning this many bytes counts as one step.
const BYTES_PER_STEP: usize = 256;
/// Half of a thread's usual stack.
const STACK_BYTES: usize = 1 << 20;
const MEMORY_BYTES: usize = 512 << 20;
pub(super) const RESULTS: usize = 100_000;
pub(super) const TEXT_BYTES: usize = Record::MAX_BYTES;
pub(super) const ELEMENTS: usize = 10_000_000;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Limit {
    #[error("{0} steps")]
    Steps(usize),
    #[error("1 MiB of stack for calls within calls")]
    Stack,
    #[error("512 MiB of memory")]
    Memory,
    #[error("{RESULTS} results")]
    Results,
    #[error("100 MiB of text or ten million elements in one value")]
    Size,
    #[error("nesting {} deep", Record::MAX_DEPTH)]
    Depth,
    /// jq might have an answer here, so the program must not take this for an error of its own.
    #[error("what is supported: {0}")]
    Unsupported(String),
}

impl Limit {
    /// Ends the program if it `is_passed`.
    #[inline]
    pub(super) fn check(self, is_passed: bool) {
        if is_passed {
            self.end_the_program();
        }
    }

    #[cold]
    pub(super) fn end_the_program(self) -> ! {
        resume_unwind(Box::new(self))
    }
}

struct Account {
    allowed_steps: Cell<usize>,
    steps: Cell<usize>,
    held_bytes: Cell<usize>,
    stack_start: Cell<usize>,
}

thread_local! {
    static ACCOUNT: Account = const {
        Account {
            allowed_steps: Cell::new(0),
            steps: Cell::new(0),
            held_bytes: Cell::new(0),
            stack_start: Cell::new(0),
        }
    };
}

/// Runs `work` within the budget for an input of `bytes`. Values may be made only inside of it.
/// `Err(None)` is a panic.
pub(super) fn within_budget<T>(bytes: usize, work: impl FnOnce() -> T) -> Result<T, Option<Limit>> {
    ACCOUNT.with(|account| {
        account.allowed_steps.set(STEPS.saturating_add(bytes.saturating_mul(STEPS_PER_BYTE)));
        account.steps.set(0);
        account.held_bytes.set(0);
        account.stack_start.set(stack_position());
    });
    catch_unwind(AssertUnwindSafe(work)).map_err(|why| why.downcast_ref().cloned())
}

#[inline]
pub(super) fn step() {
    take_steps(1);
}

/// Takes the steps that going over `bytes` costs.
#[inline]
pub(super) fn scan(bytes: usize) {
    if bytes >= BYTES_PER_STEP {
        take_steps(bytes / BYTES_PER_STEP);
    }
}

#[inline]
fn take_steps(count: usize) {
    ACCOUNT.with(|account| {
        let steps = account.steps.get().saturating_add(count);
        account.steps.set(steps);
        if steps > account.allowed_steps.get() {
            Limit::Steps(account.allowed_steps.get()).end_the_program();
        }
        if account.stack_start.get().abs_diff(stack_position()) > STACK_BYTES {
            Limit::Stack.end_the_program();
        }
    });
}

/// Memory that counts against the limit until this is dropped.
#[derive(Debug)]
pub(super) struct Reservation(usize);

impl Reservation {
    #[inline]
    pub(super) fn new(bytes: usize) -> Self {
        let mut reservation = Self(0);
        reservation.grow_to(bytes);
        reservation
    }

    #[inline]
    pub(super) fn grow_to(&mut self, bytes: usize) {
        if bytes <= self.0 {
            return;
        }
        let added = bytes - self.0;
        self.0 = bytes;
        let held = ACCOUNT.with(|account| {
            account.held_bytes.set(account.held_bytes.get().saturating_add(added));
            account.held_bytes.get()
        });
        if held > MEMORY_BYTES {
            Limit::Memory.end_the_program();
        }
        scan(added);
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        ACCOUNT.with(|account| {
            account.held_bytes.set(account.held_bytes.get().saturating_sub(self.0))
        });
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}
