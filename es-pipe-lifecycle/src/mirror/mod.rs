//! Makes indices equal to others that are in use, keeps them so, and cuts over with proof.
//!
//! The `engine` goes in rounds. Each surveys the source, makes a `plan` for the targets and has it
//! applied, and then catches each `pair` up: a [tracker](es_pipe_sources::changes::Tracker) gives
//! the writes and the deletes, and the `writer` stores them. Pairs with little to do work
//! `together`. `safety` decides with no I/O.

mod answers;
mod apply;
mod config;
mod cut_over;
mod engine;
mod follow;
mod joint_write;
mod journal;
mod pair;
mod plan;
mod redefine;
mod report;
mod run;
mod safety;
mod state;
pub mod sync;
mod target;
mod together;
mod writer;

pub use self::config::{Configure, MirrorConfig};
pub use self::plan::MirrorPlan;
pub use self::report::{Lag, MirrorReport, Progress, WriteBlock};
pub use self::state::MirrorStatus;
