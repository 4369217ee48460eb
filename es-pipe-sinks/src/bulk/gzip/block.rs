//! Writes tokens as the bits of a deflate block.

use super::huffman::{self, Code};
use super::repeats::{BLOCK_TOKENS, Token};

/// A byte each, the end of the block, and then the lengths of repeats.
const SYMBOLS: usize = 286;
const END_OF_BLOCK: usize = 256;
const DISTANCE_SYMBOLS: usize = 30;
/// The codes are fitted to one token in so many.
const SAMPLING: usize = 11;
/// A token takes up to 48 bits. The rest is for the header, and the whole word that each write stores.
const BUFFER_BYTES: usize = 6 * BLOCK_TOKENS + 256;

/// What a token's `second` is coded as: a distance symbol, or from here on a byte, and then nothing.
const BYTE_KIND: usize = DISTANCE_SYMBOLS;
/// The size of each table. It is a power of two, so that an index needs no check.
const KINDS: usize = 512;

/// The codes of some blocks.
pub(super) struct Codes {
    symbols: [Code; SYMBOLS],
    distances: [Code; DISTANCE_SYMBOLS],
    /// By a token's `first`, with a length's extra bits.
    firsts: [Code; KINDS],
    /// By the kind of a token's `second`.
    seconds: [SecondCode; KINDS],
}

/// A code, and how many of a distance's low bits follow it.
#[derive(Clone, Copy, Default)]
struct SecondCode {
    code: Code,
    extra_mask: u32,
    whole_length: u32,
}

impl Codes {
    pub(super) fn fitting(blocks: &[&[Token]]) -> Self {
        let mut firsts = [0; KINDS];
        let mut seconds = [0; KINDS];
        for token in blocks.iter().flat_map(|tokens| tokens.iter().step_by(SAMPLING)) {
            firsts[usize::from(token.first) % KINDS] += SAMPLING as u32;
            seconds[kind_of(token.second)] += SAMPLING as u32;
        }
        let mut counts = [0; SYMBOLS];
        counts[..256].copy_from_slice(&seconds[BYTE_KIND..][..256]);
        for (first, count) in firsts.into_iter().enumerate() {
            counts[symbol_of(first).0] += count;
        }
        let symbols = huffman::codes(counts);
        let distances = huffman::codes(std::array::from_fn(|symbol| seconds[symbol]));
        let firsts = std::array::from_fn(|first| {
            let (symbol, extra) = symbol_of(first);
            symbols[symbol].then(extra)
        });
        let seconds = std::array::from_fn(|kind| {
            let (code, extra) = match kind.checked_sub(BYTE_KIND) {
                None => (distances[kind], (kind as u32 / 2).saturating_sub(1)),
                Some(byte @ ..256) => (symbols[byte], 0),
                Some(_) => (Code::default(), 0),
            };
            SecondCode { code, extra_mask: (1 << extra) - 1, whole_length: code.length + extra }
        });
        Self { symbols, distances, firsts, seconds }
    }
}

/// Each block that it writes ends on a whole byte, so blocks can be joined in any order.
pub(super) struct BlockWriter(Vec<u8>);

impl BlockWriter {
    pub(super) fn new() -> Self {
        Self(vec![0; BUFFER_BYTES])
    }

    pub(super) fn write(&mut self, tokens: &[Token], codes: &Codes) -> &[u8] {
        let mut out = Bits { buffer: &mut self.0, written: 0, held: 0, held_bits: 0 };
        write_header(codes, &mut out);
        for token in tokens {
            let first = codes.firsts[usize::from(token.first) % KINDS];
            let second = codes.seconds[kind_of(token.second)];
            let extra = u32::from(token.second) & second.extra_mask;
            let second_bits = u64::from(second.code.bits | extra << second.code.length);
            out.write(
                u64::from(first.bits) | second_bits << first.length,
                first.length + second.whole_length,
            );
        }
        out.write_code(codes.symbols[END_OF_BLOCK]);
        // An empty block of plain bytes pads to a whole byte, and then gives its length and the inverse.
        out.write(0, 3);
        out.write(0, out.held_bits.wrapping_neg() % 8);
        out.write(0xffff_0000, 32);
        let end = out.written;
        &self.0[..end]
    }
}

/// Gives the length of each code, in four bits.
#[inline(always)]
fn write_header(codes: &Codes, out: &mut Bits<'_>) {
    const IS_NOT_LAST: u32 = 0;
    const HAS_OWN_CODES: u32 = 2;
    const LENGTH_SYMBOLS: u32 = 19;
    let fields = [
        (IS_NOT_LAST, 1),
        (HAS_OWN_CODES, 2),
        (SYMBOLS as u32 - 257, 5),
        (DISTANCE_SYMBOLS as u32 - 1, 5),
        (LENGTH_SYMBOLS - 4, 4),
    ];
    for (bits, length) in fields {
        out.write(bits.into(), length);
    }
    // The lengths have a code too. Its first three symbols stand for runs, and are not used.
    for place in 0..LENGTH_SYMBOLS {
        out.write(if place < 3 { 0 } else { 4 }, 3);
    }
    for code in codes.symbols.iter().chain(&codes.distances) {
        out.write_code(Code::highest_first(code.length, 4));
    }
}

/// The symbol and the extra bits for a token's `first`.
fn symbol_of(first: usize) -> (usize, Code) {
    match first {
        ..256 => (first, Code::default()),
        511 => (SYMBOLS - 1, Code::default()),
        _ => {
            // A symbol stands for the highest three bits, and the others follow as they are.
            let number = first as u32 - 256;
            let length = (number | 4).ilog2() - 2;
            let symbol = (4 * length + (number >> length)) as usize;
            (END_OF_BLOCK + 1 + symbol, Code { bits: number & ((1 << length) - 1), length })
        }
    }
}

#[inline(always)]
fn kind_of(second: u16) -> usize {
    /// A lookup is faster than the sums.
    static KINDS_OF: [u16; Token::NOTHING as usize + 1] = {
        let mut kinds = [0; _];
        let mut second = 0;
        while second <= Token::NOTHING {
            // A distance's symbol stands for its highest two bits.
            let extra = (second | 2).ilog2() as u16 - 1;
            kinds[second as usize] = match second.checked_sub(Token::BYTE) {
                Some(byte) => BYTE_KIND as u16 + byte,
                None => 2 * extra + (second >> extra),
            };
            second += 1;
        }
        kinds
    };
    usize::from(KINDS_OF[usize::from(second)]) % KINDS
}

struct Bits<'a> {
    buffer: &'a mut [u8],
    written: usize,
    held: u64,
    held_bits: u32,
}

impl Bits<'_> {
    /// Takes up to 56 bits. It stores a whole word, which needs no branch, and moves past the bytes
    /// that are complete.
    #[inline(always)]
    fn write(&mut self, bits: u64, length: u32) {
        self.held |= bits << self.held_bits;
        self.held_bits += length;
        self.buffer[self.written..self.written + 8].copy_from_slice(&self.held.to_le_bytes());
        self.written += self.held_bits as usize / 8;
        self.held >>= self.held_bits / 8 * 8;
        self.held_bits %= 8;
    }

    #[inline(always)]
    fn write_code(&mut self, code: Code) {
        self.write(code.bits.into(), code.length);
    }
}
