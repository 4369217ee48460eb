//! Where a job's progress is kept between runs.

mod file;
mod lock;
mod memory;
mod open;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
mod sql;
pub(crate) mod state;
mod store;

pub use file::FileCheckpoint;
pub use memory::MemoryCheckpoint;
pub use open::file_or_database;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
pub use sql::SqlCheckpoint;
pub use state::JobStatus;

pub use store::{Checkpoint, Claim, JobKey, Saved};
