//! Sinks that write lines: a file, stdout and the rejects file.

mod append;
mod compression;
mod csv;
mod destination;
mod encoder;
mod format;
mod growing_table;
mod job_files;
mod name;
mod named_files;
mod output;
#[cfg(feature = "parquet")]
mod parquet;
mod paths;
mod rejects;
mod sink;
mod staging;
mod stdout;
mod tally;

#[cfg(feature = "parquet")]
pub use self::parquet::ParquetSink;
pub use append::AppendSink;
pub use encoder::FileEncoder;
pub use format::OutputFormat;
#[cfg(feature = "loki")]
pub(crate) use format::reject_unless_document;
pub use job_files::JobFiles;
pub use name::FileName;
pub use named_files::NamedFiles;
pub use rejects::RejectsFile;
pub use sink::FileSink;
pub use stdout::StdoutSink;
