//! Records out of files, stdin and URLs.
//!
//! `discover` turns arguments into inputs. On a thread of its own, `reader` opens each `input` and
//! has its format cut it into `frame`s. The `packer` numbers and bundles those, and `convert` makes
//! batches of them on all cores. To `follow` logs is a loop of its own over the same parts.

#[cfg(feature = "archives")]
mod archive;
mod builder;
mod complaint;
mod convert;
mod dataset;
mod discover;
mod document;
#[cfg(feature = "http")]
mod download;
mod exports;
mod follow;
mod format;
mod frame;
mod framing;
mod guess;
mod input;
mod json;
mod lines;
mod listed;
#[cfg(feature = "archives")]
mod members;
mod name;
mod options;
mod origin;
mod packer;
#[cfg(feature = "parquet")]
mod parquet;
mod position;
mod reader;
mod remote;
mod source;
mod stray_bytes;
mod table;
#[cfg(test)]
mod tests;
mod unpack;
mod watched;
mod window;
#[cfg(feature = "sheets")]
mod workbook;
mod zone;

pub use builder::FileSourceBuilder;
pub use format::Format;
pub use options::Policy;
pub use remote::RemoteFile;
pub use source::FileSource;
pub use table::{CellType, EmptyCells, infinity, is_missing, is_number, may_have_thousands};
