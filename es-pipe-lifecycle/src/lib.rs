//! The life of an Elasticsearch or OpenSearch index: creating, filling and replacing it, with its
//! alias, pipelines, enrich policies, transforms and templates.
//!
//! - [`Load`] brings one index and what belongs to it to a declared state. It makes a [`Plan`]
//!   first, and never lets a bad load replace good data.
//! - [`Setup`] installs an index [`Template`] and an [`IngestPipeline`] ahead of a bulk sink.

// The hidden modules are plumbing for the `es-pipe` crate, and no part of the API.
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod backup;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod compare;
#[doc(hidden)]
pub mod copy;
mod declared;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod definitions;
mod load;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod mirror;
mod names;
#[doc(hidden)]
pub mod replace;
mod setup;
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod stored;

#[doc(inline)]
pub use compare::answers::{AnswerReport, Searches};
pub use declared::Definition;
pub use load::{DataAction, Enrich, Load, LoadError, LoadErrorKind, LoadReport, Pass, Plan, Step};
#[doc(inline)]
pub use mirror::{Lag, MirrorPhase, MirrorPlan, MirrorReport, MirrorStatus, WayBack, WriteBlock};
pub use setup::{IngestPipeline, Setup, Template};

/// Nothing under these locks is ever left half changed, so poison is harmless.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
