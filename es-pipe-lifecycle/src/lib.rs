//! The life of an Elasticsearch or OpenSearch index: creating, filling and replacing it, with its
//! alias, pipelines, enrich policies, transforms and templates.
//!
//! - [`Load`] brings one index and what belongs to it to a declared state. It makes a [`Plan`]
//!   first, and never lets a bad load replace good data.
//! - [`Setup`] installs an index [`Template`] and an [`IngestPipeline`] ahead of a bulk sink.
//! - [`IndexCopy`] creates a copy's targets like its sources, and compares the two afterwards.

mod api;
mod copy;
mod definition;
mod load;
mod names;
mod setup;

#[doc(hidden)]
pub use copy::drop_local_settings;
pub use copy::{Comparison, IndexCopy};
pub use definition::Definition;
pub use load::{DataAction, Enrich, Load, LoadError, LoadErrorKind, LoadReport, Pass, Plan, Step};
pub use setup::{IngestPipeline, Setup, Template};
