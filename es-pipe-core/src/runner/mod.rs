//! Runs a [`Pipeline`](crate::Pipeline): one pass over the input, or more if the source loses its snapshot.
//!
//! A [`pass`] opens the adapters and hands them to the [`driver`], whose loop is the only place
//! where state changes. Batches make a [`trip`] through the transforms' [`stages`], come through the
//! [`intake`] into the ledger and the [`queue`], leave as a [`flight`] when the [`traffic`] rules
//! allow, and become permanent in a [`commit`].

mod awaiting;
mod backoff;
mod blocking;
mod commit;
mod commit_slot;
mod concurrency;
mod deletes;
mod driver;
mod ending;
mod flight;
mod intake;
mod job;
mod linger;
mod numbering;
mod pass;
mod queue;
mod rejects;
mod run;
mod saving;
mod settings;
mod stages;
mod tally;
#[cfg(test)]
mod tests;
mod traffic;
mod trip;

pub(crate) use self::flight::{Flight, Verdict};
pub(crate) use self::queue::{Limits, Queue};
pub(crate) use self::run::{Parts, run};
pub(crate) use self::settings::{FOREVER, Observers, RunSettings};
pub(crate) use self::stages::Step;
