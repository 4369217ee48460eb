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
//! | Keep an index equal to a query, a folder or a live index, and cut over | [`Mirror`] |
//! | Keep a store of your own in step with an index | [`IndexChanges`] |
//! | Replace an index behind an alias | [`Load`], with [`LoadData`] |
//! | Give your own store an address | [`Endpoint`], [`Input`] and [`Output`] |
//! | Join a source and a sink that you hold, as a service does | [`Pipeline`] and [`channel()`] |
//!
//! The root has the jobs, the traits and the adapters. Their options and reports are in the modules.
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `archives` | the members of zip and tar files as input | yes |
//! | `sheets` | spreadsheets as rows | yes |
//! | `zstd` | `.zst` files | yes |
//! | `preserve_order` | definitions keep the order of their keys, as all of `serde_json`'s maps then do | |
//! | `documents` | Markdown, YAML, Toon, office files and PDF as input; it changes the maps in the same way | |
//! | `sqlite`, `postgres`, `mysql` | a checkpoint in that database, and its rows as an input | |
//! | `jq` | transforms in jq's language | |
//! | `parquet` | Parquet files, in and out | |
//! | `snapshots` | a snapshot repository as an input | |
//! | `buckets` | `s3://`, `gs://` and `az://` as addresses | |
//! | `aws` | signing for Amazon OpenSearch Service | |
//! | `contexts` | Elastic CLI contexts as addresses | |
//! | `contract` | checks to run on your own source, sink or checkpoint | |

mod address;
pub mod checkpoint;
mod endpoint;
mod input;
mod job;
mod load_data;
mod mirror;
mod mirror_handle;
mod options;
mod output;
mod plan;
mod reading;
mod report;
mod restore_point;
mod single_pass;
mod sync;
mod verification;
mod verify;

pub use es_pipe_client::{Client, ConnectionOptions, Credentials, Target};
#[cfg(feature = "contract")]
pub use es_pipe_core::contract;
pub use es_pipe_core::{
    Action, AsyncTransform, Batch, Checkpoint, Error, ErrorKind, FileCheckpoint, Location,
    MemorySink, MetadataField, Order, Outcome, Pipeline, Record, Remedy, Resend, Result,
    RetryPolicy, Sender, Shard, Sink, SinkContext, SinkInfo, Source, SourceContext, SourceInfo,
    StreamSource, Tee, Time, Transform, async_trait, channel, transform,
};
pub use es_pipe_lifecycle::{DataAction, Definition, Load, Setup};
#[cfg(feature = "parquet")]
pub use es_pipe_sinks::ParquetSink;
pub use es_pipe_sinks::{
    AppendSink, BulkSink, FileSink, LabelExtractor, Labels, LokiSink, NamedFiles, RejectsFile,
    StdoutSink,
};
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use es_pipe_sources::SqlSource;
pub use es_pipe_sources::{
    At, Change, FileSource, Format, IndexChanges, IndexSource, LokiSource, Query, RestorePoint,
    SortKey, SortedByTime,
};

pub use crate::address::{Endpoint, InputAddress, OutputAddress};
#[cfg(feature = "snapshots")]
pub use crate::endpoint::{local_repository, repository_status};
pub use crate::input::Input;
pub use crate::job::Job;
pub use crate::load_data::LoadData;
pub use crate::mirror::Mirror;
pub use crate::mirror_handle::MirrorHandle;
pub use crate::options::{EndpointOptions, Options, Scope};
pub use crate::output::Output;
pub use crate::plan::JobPlan;
pub use crate::reading::SecondReading;
pub use crate::report::{JobError, JobReport};
pub use crate::restore_point::restore_points;
pub use crate::verification::{Verification, Verifier};
pub use crate::verify::ReadBack;

/// Reaching a cluster or another server.
pub mod client {
    #[cfg(feature = "aws")]
    pub use es_pipe_client::AwsLogin;
    pub use es_pipe_client::{
        AwsService, ClusterInfo, Download, Flavor, Http, Method, Reply, Request, ServerError,
        Version,
    };
}

/// The built-in places of a [`Job`], and their options.
pub mod endpoints {

    pub use crate::endpoint::{
        BackupOptions, FileInput, FileOutputOptions, IndexOutput, IndexOutputOptions,
    };
}

/// The options, plans and reports of a [`Load`], a [`Setup`] and a
/// [`Mirror`].
pub mod lifecycle {
    pub use es_pipe_lifecycle::{
        AnswerReport, Enrich, IngestPipeline, Lag, LoadError, LoadErrorKind, LoadReport,
        MirrorPhase, MirrorPlan, MirrorReport, Pass, Plan, Searches, Step, Template, WayBack,
        WriteBlock,
    };
}

/// What a [`Pipeline`] reports, and the parts of a [`Record`].
pub mod pipeline {
    pub use es_pipe_core::{
        Bytes, ChannelSource, Counts, DryRun, Event, Field, Members, Receipt, Rejection, Report,
        RunError,
    };
}

/// The options of the built-in sinks.
pub mod sinks {
    pub use es_pipe_sinks::{
        FieldLabels, FileName, IndexName, LokiLimits, LokiSinkBuilder, LokiSurvey,
        LokiVerification, OnConflict, OutputFormat, PushMode,
    };
}

/// The options of the built-in sources.
pub mod sources {
    #[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
    pub use es_pipe_sources::SqlSourceBuilder;
    pub use es_pipe_sources::{
        CellType, EmptyCells, FileSourceBuilder, IndexSourceBuilder, LokiSourceBuilder, Policy,
    };
    #[cfg(feature = "snapshots")]
    pub use es_pipe_sources::{IndexSummary, RepositoryStatus, SnapshotSummary};
}

/// Locks `mutex`. No lock here is held while its data is half changed, so poison is harmless.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
