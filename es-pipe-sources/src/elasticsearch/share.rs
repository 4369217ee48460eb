//! Which shard of a job a document belongs to.
//!
//! The share follows from the `_id` alone, so no merge, update, rollover or new snapshot moves a
//! document. A server's own slices are not that steady: on Elasticsearch a point in time is cut by
//! Lucene's document numbers, and a search of several indices by its list of shards. The hash is
//! the one that servers use for a scroll of a single shard sliced on `_id`, so they can do the
//! filtering there. Running jobs depend on it: it must never change.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use es_pipe_core::Shard;

const SEED: u32 = 7919;

pub(super) fn is_in_share(id: &str, shard: Shard) -> bool {
    let hash = i64::from(murmur3(&term(id)).cast_signed());
    hash.rem_euclid(i64::from(shard.count())) == i64::from(shard.index())
}

/// An id as the index holds it: digits two to a byte, base64 decoded, and anything else as text.
fn term(id: &str) -> Vec<u8> {
    if id.bytes().all(|byte| byte.is_ascii_digit()) {
        let pair = |pair: &[u8]| (pair[0] << 4) | pair.get(1).map_or(0x0f, |digit| digit & 0x0f);
        return std::iter::once(0xfe).chain(id.as_bytes().chunks(2).map(pair)).collect();
    }
    match URL_SAFE_NO_PAD.decode(id) {
        Ok(bytes) if bytes.first() >= Some(&0xfd) => [&[0xfd], &bytes[..]].concat(),
        Ok(bytes) => bytes,
        Err(_) => [&[0xff], id.as_bytes()].concat(),
    }
}

/// MurmurHash3, in its 32-bit form.
fn murmur3(bytes: &[u8]) -> u32 {
    let scramble =
        |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED, |hash, &word| {
        let mixed = (hash ^ scramble(u32::from_le_bytes(word))).rotate_left(13);
        mixed.wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(tail.iter().rev().fold(0, |word, &byte| (word << 8) | u32::from(byte)));
    hash ^= bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What OpenSearch 3.5 and Elasticsearch 7.17 to 9.1 put in slice 0 of 3.
    #[test]
    fn shares_are_the_servers_slices() {
        let first = Shard::new(0, 3).unwrap();
        let ours: Vec<_> = (0..40).filter(|n| is_in_share(&n.to_string(), first)).collect();
        assert_eq!(ours, [0, 2, 3, 4, 6, 7, 12, 20, 26, 28, 29, 32, 37, 38]);
    }
}
