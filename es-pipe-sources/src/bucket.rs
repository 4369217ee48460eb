//! Objects as the files that a job reads.

use std::fmt;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use es_pipe_client::cluster::expression;
use es_pipe_client::store::{Access, Bucket, Object, ranges};
use es_pipe_core::{Bytes, Error, ErrorKind, Result};
use futures::StreamExt;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tracing::Instrument;

use crate::RemoteFile;

/// The object at `address`, or else those in that folder or that fit that glob. `own` are the job's
/// own files, which only their names find.
pub async fn find_files(
    address: &str,
    own: &[PathBuf],
    access: &Access,
) -> Result<Vec<Arc<dyn RemoteFile>>> {
    let file = |bucket: &Arc<dyn Bucket>, object| -> Arc<dyn RemoteFile> {
        Arc::new(File { bucket: Arc::clone(bucket), object, runtime: Handle::current() })
    };
    let (bucket, name) = access.split(address)?;
    if !name.is_empty()
        && let Some(object) = bucket.head(name).await?
    {
        return Ok(vec![file(&bucket, object)]);
    }
    let (folder, glob) = match address.find('*').and_then(|star| address[..star].rfind('/')) {
        Some(slash) => address.split_at(slash + 1),
        None => (address, "**"),
    };
    let bucket = access.folder(folder)?;
    let glob = Vec::from_iter(glob.split('/'));
    let is_wanted = |object: &Object| {
        let steps = Vec::from_iter(object.name.split('/'));
        let whole = format!("{bucket}{}", object.name);
        let is_own = |own: &PathBuf| Path::new(&whole).starts_with(own);
        // An empty object often stands for a folder.
        object.size > 0
            && !steps.iter().any(|step| step.starts_with('.'))
            && !own.iter().any(is_own)
            && fits(&glob, &steps)
    };
    let found = bucket.list("").await?.into_iter().filter(is_wanted);
    match Vec::from_iter(found.map(|object| file(&bucket, object))) {
        none if none.is_empty() => {
            Err(Error::new(ErrorKind::Input, format!("{address} matches no object")))
        }
        files => Ok(files),
    }
}

fn fits(glob: &[&str], steps: &[&str]) -> bool {
    match (glob, steps) {
        (["**", rest @ ..], _) => (0..=steps.len()).any(|skip| fits(rest, &steps[skip..])),
        ([wanted, glob @ ..], [step, steps @ ..]) => {
            expression::matches(wanted, step) && fits(glob, steps)
        }
        _ => glob.is_empty() && steps.is_empty(),
    }
}

struct File {
    bucket: Arc<dyn Bucket>,
    object: Object,
    runtime: Handle,
}

impl RemoteFile for File {
    fn address(&self) -> String {
        format!("{}{}", self.bucket, self.object.name)
    }

    fn size(&self) -> u64 {
        self.object.size
    }

    fn modified(&self) -> Timestamp {
        self.object.modified
    }

    fn version(&self) -> &str {
        self.object.e_tag.as_deref().unwrap_or_default()
    }

    fn open(&self) -> Box<dyn Read + Send> {
        let mut ranges = ranges(Arc::clone(&self.bucket), self.object.clone(), self.size());
        let (sender, ranges_read) = mpsc::channel(1);
        self.runtime.spawn(
            async move {
                while let Ok(room) = sender.reserve().await
                    && let Some(range) = ranges.next().await
                {
                    room.send(range);
                }
            }
            .in_current_span(),
        );
        Box::new(Body { ranges: ranges_read, current: Cursor::default(), left: self.size() })
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}

struct Body {
    ranges: mpsc::Receiver<Result<Bytes>>,
    current: Cursor<Bytes>,
    left: u64,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left > 0 && self.current.position() == self.current.get_ref().len() as u64 {
            let next = self.ranges.blocking_recv().ok_or(io::ErrorKind::UnexpectedEof)?;
            self.current = Cursor::new(next.map_err(io::Error::other)?);
        }
        let length = self.current.read(buffer)?;
        self.left -= length as u64;
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_a_step_and_two_cross_any_number() {
        for (glob, name, is_fit) in [
            ("*.csv", "a.csv", true),
            ("*.csv", "x/a.csv", false),
            ("**/*.csv", "a.csv", true),
            ("**/*.csv", "x/y/a.csv", true),
            ("*/[a]?.csv", "x/[a]?.csv", true),
            ("*/a.csv", "a.csv", false),
        ] {
            let steps = |text: &'static str| Vec::from_iter(text.split('/'));
            assert_eq!(fits(&steps(glob), &steps(name)), is_fit, "{glob} {name}");
        }
    }
}
