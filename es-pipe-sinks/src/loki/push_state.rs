//! What a sink remembers from one push to the next.

use std::collections::HashMap;

use super::limits::EntryLimits;
use super::state::Resent;

pub(super) struct PushState {
    /// The limits on an entry. They drop when a reply names a lower one.
    pub(super) limits: EntryLimits,
    pub(super) resent: Resent,
    pub(super) resent_shifted: Resent,
    /// For each stream: lines below this sequence number were in a push whose outcome is unknown.
    pub(super) in_doubt_until: HashMap<u64, u64>,
    /// The most bytes in a push. It drops when Loki refuses one for its size.
    pub(super) push_bytes: usize,
    /// How many of the latest pushes, in a row, were over the tenant's rate limit.
    pub(super) rate_limited_in_a_row: u32,
    /// False once Loki has denied a query, as it does for a login that may only write.
    pub(super) may_query: bool,
}

impl PushState {
    pub(super) fn new(limits: EntryLimits, push_bytes: usize) -> Self {
        Self {
            limits,
            resent: Resent::default(),
            resent_shifted: Resent::default(),
            in_doubt_until: HashMap::new(),
            push_bytes,
            rate_limited_in_a_row: 0,
            may_query: true,
        }
    }
}
