//! Moves documents into, out of and between Elasticsearch, OpenSearch, files and Grafana Loki.
//!
//! A whole [`Job`] is two addresses, options, and `run`. `Ok` means that every document arrived.
//!
//! ```no_run
//! #[tokio::main]
//! async fn main() -> es_pipe::Result<()> {
//!     let job = es_pipe::Job::new("http://old:9200/products", "http://new:9200/products");
//!     let report = job.with_definitions().verify().checkpoint("jobs.json").run().await?;
//!     println!("{report}");
//!     Ok(())
//! }
//! ```
//!
//! | To | Start with |
//! |---|---|
//! | Load, export, copy, back up, verify or migrate to Loki | [`Job`] |
//! | Keep indices equal to live ones, and cut over | [`Mirror`] |
//! | Replace an index behind an alias | [`Load`], with [`LoadData`] |
//! | Give your own store an address | [`Endpoint`], [`Input`] and [`Output`] |
//! | Join a source and a sink that you hold, as a service does | [`Pipeline`] and [`channel()`] |
//!
//! This crate exports all of `es-pipe-core`, `-client`, `-sources`, `-sinks` and `-lifecycle` too.
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `archives` | the members of zip and tar files as input | yes |
//! | `preserve_order` | definitions keep the order of their keys, as all of `serde_json`'s maps then do | yes |
//! | `sheets` | spreadsheets as rows | yes |
//! | `documents` | Markdown, YAML, Toon, office files and PDF as input | yes |
//! | `zstd` | `.zst` files | yes |
//! | `sqlite`, `postgres`, `mysql` | a checkpoint in that database, and its rows as an input | |
//! | `jq` | transforms in jq's language | |
//! | `parquet` | Parquet files, in and out | |
//! | `buckets` | `s3://`, `gs://` and `az://` as addresses | |
//! | `aws` | signing for Amazon OpenSearch Service | |
//! | `contexts` | Elastic CLI contexts as addresses | |
//! | `contract` | checks to run on your own source, sink or checkpoint | |

mod address;
mod checkpoint;
mod endpoint;
mod input;
mod job;
mod load_data;
mod mirror;
mod options;
mod output;
mod plan;
mod reading;
mod report;
mod verification;
mod verify;

pub use es_pipe_client::*;
pub use es_pipe_core::*;
pub use es_pipe_lifecycle::*;
pub use es_pipe_sinks::*;
pub use es_pipe_sources::*;

pub use crate::address::{Endpoint, InputAddress, OutputAddress};
pub use crate::checkpoint::{checkpoint_name, open_checkpoint};
pub use crate::endpoint::{
    BackupOptions, FileInput, FileOutputOptions, IndexOutput, IndexOutputOptions,
};
pub use crate::input::Input;
pub use crate::job::Job;
pub use crate::load_data::LoadData;
pub use crate::mirror::Mirror;
pub use crate::options::{EndpointOptions, Options, Scope};
pub use crate::output::Output;
pub use crate::plan::JobPlan;
pub use crate::reading::SecondReading;
pub use crate::report::{JobError, JobReport};
pub use crate::verification::{Verification, Verifier};
pub use crate::verify::ReadBack;

/// Locks `mutex`. No lock here is held while its data is half changed, so poison is harmless.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
