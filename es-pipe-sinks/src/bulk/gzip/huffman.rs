//! Huffman codes for the symbols of one block.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

const LONGEST_CODE: u32 = 15;

/// Up to 32 bits, of which the lowest is written first.
#[derive(Clone, Copy, Default)]
pub(super) struct Code {
    pub(super) bits: u32,
    pub(super) length: u32,
}

impl Code {
    /// The code that is written from the highest of `length` bits down, as Huffman codes are.
    pub(super) fn highest_first(bits: u32, length: u32) -> Self {
        Self { bits: bits.reverse_bits() >> (u32::BITS - length), length }
    }

    pub(super) fn then(self, next: Self) -> Self {
        Self { bits: self.bits | next.bits << self.length, length: self.length + next.length }
    }
}

/// A code for every symbol, even an unused one, since decoders refuse a tree with a branch missing.
pub(super) fn codes<const N: usize>(counts: [u32; N]) -> [Code; N] {
    let mut weights = counts.map(|count| count.max(1));
    let mut lengths = code_lengths(&weights);
    // Weights that are closer together give a flatter tree.
    while lengths.iter().any(|&length| length > LONGEST_CODE) {
        weights = weights.map(|weight| weight / 4 + 1);
        lengths = code_lengths(&weights);
    }
    // A decoder is told only the lengths, and numbers the symbols by length and then in order.
    let mut codes = [Code::default(); N];
    let mut next = 0;
    for length in 1..=LONGEST_CODE {
        for symbol in (0..N).filter(|&symbol| lengths[symbol] == length) {
            codes[symbol] = Code::highest_first(next, length);
            next += 1;
        }
        next *= 2;
    }
    codes
}

/// Each symbol's depth in the tree that comes of joining the two lightest nodes again and again.
fn code_lengths<const N: usize>(weights: &[u32; N]) -> [u32; N] {
    let mut nodes: BinaryHeap<_> = weights.iter().copied().zip(0..N).map(Reverse).collect();
    let mut parents = vec![0; 2 * N - 1];
    let mut joined = N;
    while let (Some(Reverse(a)), Some(Reverse(b))) = (nodes.pop(), nodes.pop()) {
        parents[a.1] = joined;
        parents[b.1] = joined;
        nodes.push(Reverse((a.0 + b.0, joined)));
        joined += 1;
    }
    let mut depths = vec![0; parents.len()];
    for node in (0..parents.len() - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    std::array::from_fn(|symbol| depths[symbol])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_uneven_counts_give_a_whole_tree_within_the_limit() {
        let codes = codes::<30>(std::array::from_fn(|symbol| 1 << symbol));
        assert!(codes.iter().all(|code| (1..=LONGEST_CODE).contains(&code.length)));
        let leaves: u32 = codes.iter().map(|code| 1 << (LONGEST_CODE - code.length)).sum();
        assert_eq!(leaves, 1 << LONGEST_CODE);
    }
}
