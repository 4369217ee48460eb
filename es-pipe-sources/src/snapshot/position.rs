//! How far a job has read a snapshot, and which segments are its share. A stored format, with no I/O.

use std::cmp::Reverse;

use es_pipe_core::Shard;
use serde::{Deserialize, Serialize};

pub(super) const VERSION: u32 = 1;

/// Every earlier segment of the share is read, and this one as far as `progress`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) version: u32,
    /// The snapshot's name, and its uuid.
    pub(super) snapshot: String,
    pub(super) uuid: String,
    pub(super) index: String,
    pub(super) shard: u32,
    pub(super) segment: String,
    #[serde(flatten)]
    pub(super) progress: Progress,
}

/// The start of a chunk in a segment's stored fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The number of the chunk's first document.
    pub(super) document: u32,
    pub(super) offset: u64,
    /// The CRC-32 of the file up to there, so that a later run can check the whole.
    pub(super) checksum: u32,
}

/// The segments that `shard` reads, in their order. From the largest down, each goes to the share
/// that has the fewest documents. None is divided, since a checksum covers a whole file.
pub(super) fn share<T>(segments: Vec<T>, documents: impl Fn(&T) -> u32, shard: Shard) -> Vec<T> {
    let mut by_size = Vec::from_iter(0..segments.len());
    by_size.sort_by_key(|&nth| Reverse(documents(&segments[nth])));
    let mut loads = vec![0_u64; segments.len().min(shard.count() as usize)];
    let mut is_ours = vec![false; segments.len()];
    for nth in by_size {
        let lightest = (0..loads.len()).min_by_key(|&share| loads[share]).unwrap_or_default();
        loads[lightest] += u64::from(documents(&segments[nth]));
        is_ours[nth] = lightest == shard.index() as usize;
    }
    segments.into_iter().zip(is_ours).filter_map(|(it, is_ours)| is_ours.then_some(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_of_version_1_opens() {
        let saved: Position = serde_json::from_str(include_str!("position-v1.json")).unwrap();
        assert_eq!((&*saved.index, saved.shard, &*saved.segment), ("products", 2, "_1k"));
        assert_eq!(
            saved.progress,
            Progress { document: 4096, offset: 70_311, checksum: 3_133_700_042 }
        );
    }

    #[test]
    fn shares_are_even_and_never_change() {
        let sizes = vec![10, 90, 40, 50, 10];
        let of = |index, count| share(sizes.clone(), |it| *it, Shard::new(index, count).unwrap());
        assert_eq!([of(0, 2), of(1, 2)], [vec![10, 90], vec![40, 50, 10]]);
        assert_eq!(of(0, 1), sizes);
        assert!(of(7, 9).is_empty());
    }
}
