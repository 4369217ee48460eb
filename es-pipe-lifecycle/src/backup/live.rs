//! Which of a part's lines belong to a point: gzip, with a line of `1` or `0` for each.

use std::io::{self, BufRead, Read};

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Record, Result};
use flate2::bufread::MultiGzDecoder;

use super::manifest::Part;
use super::part::gzip;

/// The lines whose documents were updated or deleted later, as a bit each. They count from 0.
#[derive(Debug, Clone, Default)]
pub(super) struct Outdated(Vec<u64>);

impl Outdated {
    pub(super) async fn read(part: &Part, store: &dyn Store) -> Result<Self> {
        let mut outdated = Self::default();
        let Some(live) = &part.live else { return Ok(outdated) };
        let packed = live.listed.read(store).await?;
        let mut text = Vec::new();
        let length = part.documents.saturating_mul(2);
        let mut unpacked = MultiGzDecoder::new(&packed[..]).take(length.saturating_add(1));
        let is_whole = unpacked.read_to_end(&mut text).is_ok() && text.len() as u64 == length;
        for (line, _) in (0..).zip(text.chunks(2)).filter(|(_, mark)| *mark != b"1\n") {
            outdated.insert(line);
        }
        if !is_whole || outdated.count() != part.documents - live.documents {
            return Err(live.listed.flaw(store, "is damaged: it does not fit its part"));
        }
        Ok(outdated)
    }

    /// The file for a part of so many lines.
    pub(super) async fn encode(&self, lines: u64) -> Result<Bytes> {
        let mark = |line| if self.has(line) { *b"0\n" } else { *b"1\n" };
        let text = Vec::from_iter((0..lines).flat_map(mark));
        Ok(es_pipe_core::plumbing::spawn_blocking(move || gzip(&text)).await??)
    }

    pub(super) fn has(&self, line: u64) -> bool {
        self.0.get((line / 64) as usize).is_some_and(|word| (word >> (line % 64)) & 1 == 1)
    }

    pub(super) fn insert(&mut self, line: u64) {
        let word = (line / 64) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (line % 64);
    }

    pub(super) fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }
}

/// Reads one line, and adds it to `text` if it is live.
pub(super) fn copy_line(
    from: &mut impl BufRead,
    text: &mut Vec<u8>,
    is_live: bool,
) -> io::Result<()> {
    let start = text.len();
    let length = from.take(2 * Record::MAX_BYTES as u64).read_until(b'\n', text)?;
    if length == 0 || text.last() != Some(&b'\n') {
        return Err(io::Error::other("it has fewer documents than the manifest says"));
    }
    if !is_live {
        text.truncate(start);
    }
    Ok(())
}
