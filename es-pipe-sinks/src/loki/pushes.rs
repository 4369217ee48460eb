//! What a sink remembers from one push to the next.

use std::collections::HashMap;

use super::limits::EntryLimits;
use super::state::Resent;

/// What the pushes so far have done and taught.
pub(super) struct Pushes {
    pub(super) limits: EntryLimits,
    pub(super) resent: Resent,
    pub(super) resent_elsewhere: Resent,
    /// For each stream: lines below this sequence were in a push whose outcome is unknown.
    pub(super) in_doubt_until: HashMap<u64, u64>,
    pub(super) push_bytes: usize,
    pub(super) refusals: u32,
    pub(super) may_query: bool,
}

impl Pushes {
    pub(super) fn new(limits: EntryLimits, push_bytes: usize) -> Self {
        let (resent, resent_elsewhere, in_doubt_until) = Default::default();
        let refusals = 0;
        let may_query = true;
        Self { limits, resent, resent_elsewhere, in_doubt_until, push_bytes, refusals, may_query }
    }
}
