//! A job's patience with a bucket, split into rounds.
//!
//! `object_store` signs a request once for all of its retries, and a server may refuse a signature
//! that is five minutes old. So it retries for one round, and each round is a new call.

use std::time::{Duration, Instant};

use object_store::Error as Fault;

const LONGEST: Duration = Duration::from_secs(4 * 60);

#[derive(Debug, Clone, Copy)]
pub(super) struct Rounds {
    pub(super) length: Duration,
    count: u32,
}

impl Rounds {
    /// Equal rounds that add up to `patience`.
    pub(super) fn of(patience: Duration) -> Self {
        let count = patience.as_nanos().div_ceil(LONGEST.as_nanos()).max(1);
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        Self { length: (patience / count).min(LONGEST), count }
    }

    /// Calls again if a call failed after a whole round. One that failed sooner was refused.
    pub(super) async fn run<T, F>(self, call: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        for _ in 1..self.count {
            let began = Instant::now();
            match call().await {
                Err(Fault::Generic { .. }) if began.elapsed() >= self.length => {}
                outcome => return outcome,
            }
        }
        call().await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn rounds_add_up_to_the_patience_and_none_outlives_a_signature() {
        for (patience, length, count) in [(0, 0, 1), (240, 240, 1), (300, 150, 2), (3600, 240, 15)]
        {
            let rounds = Rounds::of(Duration::from_secs(patience));
            assert_eq!((rounds.length, rounds.count), (Duration::from_secs(length), count));
        }
        assert_eq!(Rounds::of(Duration::MAX).length, LONGEST);
    }

    #[tokio::test]
    async fn only_a_call_that_used_up_its_round_is_made_again() {
        for (length, expected) in [(Duration::ZERO, 3), (LONGEST, 1)] {
            let calls = Cell::new(0);
            let call = || async {
                calls.set(calls.get() + 1);
                Err::<(), _>(Fault::Generic { store: "S3", source: "busy".into() })
            };
            assert!(Rounds { length, count: 3 }.run(call).await.is_err());
            assert_eq!(calls.get(), expected);
        }
    }
}
