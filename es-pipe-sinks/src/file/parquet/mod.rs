//! Parquet files, whose one schema must fit every record.
//!
//! So the records wait in a `spool` while their `kind` widens to fit them. At the end, `columns`
//! takes them apart by that kind, a row group at a time.

mod columns;
mod groups;
mod kind;
mod leaf;
mod numbers;
mod read_back;
mod sink;
mod spool;

pub use sink::ParquetSink;
