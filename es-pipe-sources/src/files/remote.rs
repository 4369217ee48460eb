//! Files that the caller finds and fetches, such as a bucket's.

use std::fmt::Debug;
use std::io::Read;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::position::Stamp;

/// A file that is neither local nor on a web server. See
/// [`FileSourceBuilder::remote`](super::FileSourceBuilder::remote).
pub trait RemoteFile: Debug + Send + Sync {
    /// Such as `s3://bucket/a b.csv`, with nothing escaped and no secret.
    fn address(&self) -> String;

    /// Its length in bytes.
    fn size(&self) -> u64;

    /// When it was written.
    fn modified(&self) -> Timestamp;

    /// Any text that changes with its content, if the size and the time may not.
    fn version(&self) -> &str {
        ""
    }

    /// Its bytes, for a thread that may block. Reading must fail if it has changed.
    fn open(&self) -> Box<dyn Read + Send>;
}

pub(super) fn stamp(file: &dyn RemoteFile) -> Stamp {
    let second = file.modified().as_second().try_into().unwrap_or_default();
    // The version takes the place of the fraction of a second, which a bucket does not tell.
    Stamp { length: file.size(), modified: (second, xxh3_64(file.version().as_bytes()) as u32) }
}
