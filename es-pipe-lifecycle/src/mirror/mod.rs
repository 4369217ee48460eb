//! Makes indices equal to others that are in use, keeps them so, and cuts over with proof.
//!
//! The `engine` goes in rounds. Each surveys the source, makes a `plan` for the targets and has it
//! applied, and then catches each `pair` up: a [tracker](es_pipe_sources::changes::Tracker) gives
//! the writes and the deletes, and the `writer` stores them. Pairs with little to do work
//! `together`. `safety` decides with no I/O. A `cut_over` ends it, and readies the `way_back`.

mod answers;
mod apply;
mod block;
mod config;
mod cut_over;
mod engine;
mod follow;
mod joint_write;
mod journal;
mod pair;
mod plan;
mod redefine;
mod replaced;
mod report;
mod run;
mod safety;
mod state;
pub mod sync;
mod target;
mod together;
mod versions;
mod way_back;
mod writer;

pub use self::config::{Configure, Course, MirrorConfig};
pub use self::plan::MirrorPlan;
pub use self::report::{Lag, MirrorPhase, MirrorReport, Progress, WayBack, WriteBlock};
pub use self::run::CutOverRequest;
pub use self::state::MirrorStatus;
