//! Which of a part's lines belong to a point: gzip, with a line of `1` or `0` for each.

use std::io::Read;

use es_pipe_client::store::Store;
use es_pipe_core::Result;
use flate2::bufread::MultiGzDecoder;

use super::manifest::Part;

/// Whether each line of a part counts.
#[derive(Debug, Clone, Default)]
pub(super) struct LiveLines(Vec<bool>);

impl LiveLines {
    pub(super) async fn read(part: &Part, store: &dyn Store) -> Result<Self> {
        let Some(live) = &part.live else { return Ok(Self::default()) };
        let packed = live.listed.read(store).await?;
        let mut text = Vec::new();
        let longest = part.documents.saturating_mul(2).saturating_add(1);
        let unpacked = MultiGzDecoder::new(&packed[..]).take(longest).read_to_end(&mut text);
        let marks = Vec::from_iter(text.chunks(2).map(|line| line == b"1\n"));
        let counted = marks.iter().filter(|&&is_live| is_live).count() as u64;
        if unpacked.is_err() || marks.len() as u64 != part.documents || counted != live.documents {
            return Err(live.listed.flaw(store, "is damaged: it does not fit its part"));
        }
        Ok(Self(marks))
    }

    /// Lines are numbered from 0.
    pub(super) fn has(&self, line: u64) -> bool {
        self.0.get(line as usize).is_none_or(|&is_live| is_live)
    }
}
