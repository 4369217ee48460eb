//! Gzip for request bodies, which is most of the work of a load. No I/O.
//!
//! It looks for a repeat in one place only, and in several parts of the text at once, and so takes
//! half the time of a general compressor's fastest level. The formats are those of RFC 1951 and 1952.

mod block;
mod huffman;
mod repeats;

use self::block::{BlockWriter, Codes};
use self::repeats::{Lane, find_tokens};

/// The magic number, the method "deflate", no name, no time, and an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block with the standard codes, marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];
const LANES: usize = 4;
/// Each lane starts with nothing to repeat, so a short text is not divided.
const SHORTEST_LANE: usize = 64 << 10;

/// `text` as one gzip member.
pub(super) fn compress(text: &[u8]) -> Vec<u8> {
    let mut parts = text.chunks(text.len().div_ceil(LANES).max(SHORTEST_LANE));
    let mut lanes: [_; LANES] =
        std::array::from_fn(|_| Lane::new(parts.next().unwrap_or_default()));
    let mut packed: [Vec<u8>; LANES] = Default::default();
    let mut writer = BlockWriter::new();
    while !lanes.iter().all(Lane::is_done) {
        find_tokens(&mut lanes);
        let blocks = lanes.each_ref().map(Lane::tokens);
        let codes = Codes::fitting(&blocks);
        for (tokens, packed) in blocks.iter().zip(&mut packed).filter(|(it, _)| !it.is_empty()) {
            packed.extend_from_slice(writer.write(tokens, &codes));
        }
    }
    let checksum = libdeflater::crc32(text).to_le_bytes();
    let length = (text.len() as u32).to_le_bytes();
    let blocks = packed.iter().map(Vec::as_slice);
    let parts =
        [&HEADER[..]].into_iter().chain(blocks).chain([&LAST_BLOCK[..], &checksum, &length]);
    Vec::from_iter(parts).concat()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use fastrand::Rng;

    use super::*;

    /// The size of `text` when compressed, once two other decoders have given it back.
    fn checked_size(text: &[u8]) -> usize {
        let packed = compress(text);
        let mut plain = Vec::new();
        flate2::read::MultiGzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
        assert!(plain == text, "a text of {} bytes came back changed", text.len());
        let length = libdeflater::Decompressor::new().gzip_decompress(&packed, &mut plain);
        assert!(length == Ok(text.len()) && plain == text);
        packed.len()
    }

    #[test]
    fn texts_that_end_anywhere_in_a_repeat_or_a_lane_come_back() {
        let divided = [SHORTEST_LANE, LANES * SHORTEST_LANE].map(|bytes| bytes - 1..bytes + 4);
        for length in (0..600).chain(divided.into_iter().flatten()) {
            checked_size(&vec![0; length]);
        }
    }

    #[test]
    fn repeats_of_any_length_and_distance_come_back() {
        let mut rng = Rng::with_seed(1);
        let mut text = vec![0];
        while text.len() < 1 << 20 {
            text.extend((0..rng.usize(..20)).map(|_| rng.u8(..)));
            let farthest = text.len().min(1 << rng.u8(..18));
            let distance = rng.usize(1..=farthest);
            (0..rng.usize(..300)).for_each(|_| text.push(text[text.len() - distance]));
        }
        assert!(checked_size(&text) < text.len() / 2);
    }

    #[test]
    fn only_a_repeat_within_the_window_is_used() {
        let mut rng = Rng::with_seed(2);
        for distance in [32_767, 32_768, 32_769, 40_000] {
            let noise = Vec::from_iter((0..4000).map(|_| rng.u8(1..)));
            // Among bytes that repeat nothing, only every second place is looked at.
            let sizes = [0, 1].map(|skipped| {
                let mut text = noise.clone();
                text.resize(distance + skipped, 0);
                text.extend_from_slice(&noise[skipped..]);
                checked_size(&text)
            });
            assert_eq!(sizes.iter().any(|&size| size < 7000), distance <= 32_768, "{distance}");
        }
    }

    #[test]
    fn bytes_that_the_sample_misses_come_back() {
        let mut rng = Rng::with_seed(4);
        // Only every eleventh token is counted, so the others get the longest codes.
        let byte = |at: usize| if at % 22 < 2 { rng.u8(..2) } else { rng.u8(2..) };
        checked_size(&Vec::from_iter((0..60_000).map(byte)));
    }

    #[test]
    fn noise_hardly_grows() {
        let mut noise = vec![0; 300_000];
        Rng::with_seed(3).fill(&mut noise);
        assert!(checked_size(&noise) < noise.len() * 102 / 100);
    }

    #[test]
    fn logs_shrink_to_less_than_a_fifth() {
        let logs = es_pipe_testkit::logs_ndjson(2000, 1);
        assert!(checked_size(logs.as_bytes()) < logs.len() / 5);
    }
}
