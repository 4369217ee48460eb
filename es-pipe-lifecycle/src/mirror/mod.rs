//! Makes indices equal to others that are in use, keeps them so, and cuts over with proof.
//!
//! The `engine` goes in rounds. Each takes a `survey` of the source, makes a `plan` for the targets
//! and has it applied, and then catches each `pair` up: `changes` reads what was written, the
//! `writer` stores it, and the `id_log` tells which documents may have been deleted. `safety`
//! decides with no I/O.

mod apply;
mod changes;
mod config;
mod cut_over;
mod engine;
mod follow;
mod id_log;
mod journal;
mod pair;
mod plan;
mod report;
mod run;
mod safety;
mod state;
mod survey;
mod target;
mod writer;

pub use self::config::{Configure, MirrorConfig};
pub use self::plan::MirrorPlan;
pub use self::report::{Lag, MirrorReport, Progress, WriteBlock};
pub use self::state::MirrorStatus;
