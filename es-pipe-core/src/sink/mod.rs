//! Where records go.

mod context;
mod dry_run;
mod info;
mod outcome;
mod write;

pub use context::SinkContext;
pub(crate) use context::SinkLink;
pub use dry_run::DryRun;
pub use info::{Order, Resend, SinkInfo};

pub use outcome::Outcome;
pub use write::Sink;
