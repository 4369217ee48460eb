//! Makes up an index of a new point from the parts that it inherits and those that were added.
//!
//! Outdated lines are only marked. Parts that are much outdated, or small and many, are merged into
//! new ones. That bounds both what a restore reads in vain and what pruning cannot free.

use std::io::{self, BufReader, Cursor};
use std::ops::Range;
use std::sync::Arc;

use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{Bytes, Error, ErrorKind, Remedy, Result};
use flate2::bufread::MultiGzDecoder;

use super::draft::Draft;
use super::keys;
use super::live::{Outdated, copy_line};
use super::manifest::{Live, Part};
use super::part::{Chunk, gzip};
use super::tracking::TrackedIndex;

/// A part is merged once more than one in so many of its lines is outdated.
const OUTDATED_ONE_IN: u64 = 3;
/// A part is small if it has less than a quarter of the size at which it would be closed.
const MOST_SMALL_PARTS: usize = 32;
const CHUNK_BYTES: usize = 1 << 20;

/// The parts of `index` in the new point. The draft has no open part, before or after.
pub(super) async fn parts_of(
    draft: &mut Draft,
    index: &str,
    tracked: TrackedIndex,
) -> Result<Vec<Part>> {
    let own = draft.closed.get(index).cloned().unwrap_or_default();
    if own.iter().map(|part| part.documents).sum::<u64>() != tracked.own_lines {
        return Err(keys::replaced());
    }
    let own_count = own.len();
    let mut first_line = 0;
    let mut candidates = Vec::new();
    for part in tracked.inherited.into_iter().chain(own) {
        let lines = first_line..first_line + part.documents;
        first_line = lines.end;
        let lost = lines.clone().filter(|&line| tracked.outdated.has(line)).count() as u64;
        let live = part.live().saturating_sub(lost);
        if live > 0 {
            candidates.push((part, lines, live));
        }
    }
    let documents = candidates.iter().map(|(_, _, live)| live).sum::<u64>();
    if let Some(count) = tracked.documents.filter(|&count| count != documents) {
        let message =
            format!("{index} has {count} documents, and its point would have {documents}");
        return Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("full")));
    }

    let small = draft.part_size as u64 / 4;
    let is_small = |part: &Part| part.files().map(|listed| listed.bytes).sum::<u64>() < small;
    let has_many_small = candidates.iter().filter(|it| is_small(&it.0)).count() > MOST_SMALL_PARTS;
    let mut parts = Vec::new();
    for (mut part, lines, live) in candidates {
        let is_merged = part.documents - live > part.documents / OUTDATED_ONE_IN
            || (has_many_small && is_small(&part));
        if is_merged || live < part.live() {
            let mut outdated = Outdated::read(&part, &*draft.store).await?;
            for line in lines.clone().filter(|&line| tracked.outdated.has(line)) {
                outdated.insert(line - lines.start);
            }
            if is_merged {
                copy_live_lines(draft, index, &part, outdated).await.map_err(suggest_full)?;
                continue;
            }
            let marks = outdated.encode(part.documents).await?;
            let listed = draft.put_marks(index, parts.len() + 1, marks).await?;
            part.live = Some(Live { listed, documents: live });
        }
        parts.push(part);
    }
    draft.close_all().await?;
    parts.extend(draft.closed.get(index).into_iter().flatten().skip(own_count).cloned());
    Ok(parts)
}

/// A full point needs no damaged part.
fn suggest_full(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Input => error.with_remedy(Remedy::Set("full")),
        _ => error,
    }
}

async fn copy_live_lines(
    draft: &mut Draft,
    index: &str,
    part: &Part,
    outdated: Outdated,
) -> Result<()> {
    let store = Arc::clone(&draft.store);
    let keys =
        part.keys.as_ref().ok_or_else(|| part.listed.flaw(&*store, "has no list of keys"))?;
    let unpack = |packed| BufReader::new(MultiGzDecoder::new(Cursor::new(packed)));
    let mut lines = LiveLines {
        documents: unpack(part.listed.read(&*store).await?),
        keys: unpack(keys.read(&*store).await?),
        unread: 0..part.documents,
        outdated,
    };
    loop {
        let chunk;
        (chunk, lines) = spawn_blocking(move || (lines.next_chunk(), lines)).await?;
        match chunk.map_err(|cause| part.listed.flaw(&*store, "is damaged").with_source(cause))? {
            Some(chunk) => draft.add(index, chunk).await?,
            None => return Ok(()),
        }
    }
}

type Unpacked = BufReader<MultiGzDecoder<Cursor<Bytes>>>;

/// A part and its keys, read side by side. It blocks.
struct LiveLines {
    documents: Unpacked,
    keys: Unpacked,
    unread: Range<u64>,
    outdated: Outdated,
}

impl LiveLines {
    fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        let mut documents = Vec::new();
        let mut keys = Vec::new();
        let mut lines = 0;
        while documents.len() < CHUNK_BYTES
            && let Some(line) = self.unread.next()
        {
            let is_live = !self.outdated.has(line);
            copy_line(&mut self.documents, &mut documents, is_live)?;
            copy_line(&mut self.keys, &mut keys, is_live)?;
            lines += u64::from(is_live);
        }
        if lines == 0 {
            return Ok(None);
        }
        Ok(Some(Chunk { documents: gzip(&documents)?, keys: Some(gzip(&keys)?), lines }))
    }
}
