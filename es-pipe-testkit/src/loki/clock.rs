//! Time as Loki counts it.

pub(super) const DAY: i64 = 86_400_000_000_000;

/// Now, in nanoseconds.
pub fn now_nanos() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}
