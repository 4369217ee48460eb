//! Runs neighbouring transforms on a blocking thread, or on one for each core if they can be forked.

use std::sync::{Arc, Mutex};

use super::deletes::{Before, DeleteGuard};
use super::trip::{Made, Trip};
use crate::transform::in_one_pass;
use crate::{Record, Result, Transform, lock};

/// Fewer records are not worth waking a thread for.
const LEAST_SHARE: usize = 64;

/// Each chain does the same work, on its share of a trip.
pub(super) struct BlockingStage(Vec<Arc<Mutex<Chain>>>);

impl BlockingStage {
    /// A stage for each run of transforms that can be forked, and for each run that cannot.
    pub(super) fn group(
        transforms: Vec<Box<dyn Transform>>,
        guard: &Arc<DeleteGuard>,
    ) -> Vec<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let new_chain = || Chain { guard: Arc::clone(guard), ..Chain::default() };
        let mut stages: Vec<Vec<Chain>> = Vec::new();
        for transform in in_one_pass(transforms) {
            let mut copies: Vec<_> = (1..cores()).map_while(|_| transform.fork()).collect();
            copies.push(transform);
            let mut chains = stages
                .pop_if(|chains| chains.len() == copies.len())
                .unwrap_or_else(|| copies.iter().map(|_| new_chain()).collect());
            chains.iter_mut().zip(copies).for_each(|(chain, copy)| chain.transforms.push(copy));
            stages.push(chains);
        }
        let shared = |chain| Arc::new(Mutex::new(chain));
        stages.into_iter().map(|chains| Self(chains.into_iter().map(shared).collect())).collect()
    }

    /// A trip is split among the cores, so no more is read ahead than with one.
    pub(super) async fn apply(&self, mut trip: Trip) -> Result<Trip> {
        let mut rest = trip.take_made();
        let share = rest.len().div_ceil(self.0.len()).max(LEAST_SHARE);
        let mut running = Vec::new();
        for (nth, chain) in self.0.iter().enumerate().take(rest.len().div_ceil(share)).rev() {
            let own =
                if nth == 0 { std::mem::take(&mut rest) } else { rest.split_off(nth * share) };
            let chain = Arc::clone(chain);
            running.push(crate::plumbing::spawn_blocking(move || lock(&chain).apply(own)));
        }
        let mut made = Vec::new();
        for share in running.into_iter().rev() {
            let share = share.await??;
            if made.is_empty() { made = share } else { made.extend(share) }
        }
        trip.set_made(made);
        Ok(trip)
    }
}

/// Transforms, with buffers for what passes between them.
#[derive(Default)]
struct Chain {
    transforms: Vec<Box<dyn Transform>>,
    guard: Arc<DeleteGuard>,
    current: Vec<Record>,
    next: Vec<Record>,
    out: Vec<Record>,
}

impl Chain {
    fn apply(&mut self, share: Vec<Made>) -> Result<Vec<Made>> {
        let mut made = Vec::with_capacity(share.len());
        for Made { origin, result } in share {
            let reason = match result.map(|record| self.apply_each(record)) {
                Ok(Ok(())) => {
                    made.extend(self.current.drain(..).map(|new| Made { origin, result: Ok(new) }));
                    continue;
                }
                Ok(Err(error)) if error.ends_the_run() => return Err(error),
                Ok(Err(error)) => format!("{error:#}"),
                Err(earlier) => earlier,
            };
            [&mut self.current, &mut self.next, &mut self.out].into_iter().for_each(Vec::clear);
            made.push(Made { origin, result: Err(reason) });
        }
        Ok(made)
    }

    /// Leaves what `record` becomes in `current`.
    fn apply_each(&mut self, record: Record) -> Result<()> {
        self.current.push(record);
        for transform in &mut self.transforms {
            let takes_deletes = transform.takes_deletes();
            for record in self.current.drain(..) {
                if record.is_delete() && !takes_deletes {
                    transform.check_delete(&record)?;
                    self.guard.pass_delete()?;
                    self.next.push(record);
                    continue;
                }
                let before = Before::of(&record, takes_deletes);
                transform.apply(record, &mut self.out)?;
                self.guard.after(before, &mut self.out)?;
                self.next.append(&mut self.out);
            }
            std::mem::swap(&mut self.current, &mut self.next);
        }
        Ok(())
    }
}
