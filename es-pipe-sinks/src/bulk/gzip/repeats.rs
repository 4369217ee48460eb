//! Turns text into tokens: bytes as they are, and repeats of earlier text.

use std::hint::select_unpredictable;

use wide::u8x32;

/// The shortest repeat that is looked for. In logs, a shorter one seldom saves a bit.
const SHORTEST: usize = 7;
const LONGEST: usize = 258;
const FARTHEST: u16 = 32 << 10;
const HASH_BITS: u32 = 14;
/// How many bytes are compared at once.
const SIGHT: usize = 32;
/// The most tokens in a block.
pub(super) const BLOCK_TOKENS: usize = 32 << 10;

/// A repeat, two bytes, or one byte. Each is written as a code for `first` and a code for `second`.
#[derive(Clone, Copy, Default)]
pub(super) struct Token {
    /// A byte, or [`Self::LENGTH`] plus a repeat's length.
    pub(super) first: u16,
    /// A repeat's distance less one, [`Self::BYTE`] plus a byte, or [`Self::NOTHING`].
    pub(super) second: u16,
}

impl Token {
    /// The format's shortest length is 3, which this puts right after the bytes.
    const LENGTH: u16 = 253;
    pub(super) const BYTE: u16 = FARTHEST;
    pub(super) const NOTHING: u16 = Self::BYTE + 256;
}

/// One part of a text. Its repeats stay within it.
pub(super) struct Lane<'a> {
    text: &'a [u8],
    at: usize,
    /// For each hash, the low bits of the offset at which it was last seen. An entry is only a
    /// guess, so one that is out of date does no harm.
    last_seen: Box<[u16; 1 << HASH_BITS]>,
    tokens: Box<[Token; BLOCK_TOKENS]>,
    filled: usize,
}

impl<'a> Lane<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let last_seen = Box::new([0; _]);
        Self { text, at: 0, last_seen, tokens: Box::new([Token::default(); _]), filled: 0 }
    }

    pub(super) fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    /// What the last [`find_tokens`] found.
    pub(super) fn tokens(&self) -> &[Token] {
        &self.tokens[..self.filled]
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Token> {
        self.next_in_the_middle().or_else(|| {
            let byte = *self.text.get(self.at)?;
            self.at += 1;
            Some(Token { first: byte.into(), second: Token::NOTHING })
        })
    }

    /// The processor cannot guess whether the token is a repeat, so no branch depends on that.
    #[inline(always)]
    fn next_in_the_middle(&mut self) -> Option<Token> {
        let ahead: &[u8; SIGHT] = self.text.get(self.at..)?.first_chunk()?;
        let word = u64::from_le_bytes(*self.text[self.at..].first_chunk()?);
        let seen = std::mem::replace(&mut self.last_seen[hash(word)], self.at as u16);
        let gap = (self.at as u16).wrapping_sub(seen).wrapping_sub(1) % FARTHEST;
        let from = self.at.checked_sub(usize::from(gap) + 1)?;
        let mut length = shared_length(ahead, self.text[from..].first_chunk()?);
        if length == SIGHT {
            length = self.long_length(from);
        }
        let repeat = Token { first: Token::LENGTH + length as u16, second: gap };
        let bytes = Token { first: word as u16 & 0xff, second: Token::BYTE + (word as u16 >> 8) };
        self.at += select_unpredictable(length >= SHORTEST, length, 2);
        Some(select_unpredictable(length >= SHORTEST, repeat, bytes))
    }

    #[inline(always)]
    fn long_length(&self, from: usize) -> usize {
        let mut length = SIGHT;
        while length < LONGEST
            && let Some(ahead) = self.text[self.at + length..].first_chunk()
            && let Some(earlier) = self.text[from + length..].first_chunk()
        {
            let more = shared_length(ahead, earlier);
            length += more;
            if more < SIGHT {
                break;
            }
        }
        length.min(LONGEST)
    }
}

/// Finds each lane's next block of tokens. A token waits for the one before it in its lane, so the
/// lanes take turns, and the processor works on all at once.
pub(super) fn find_tokens<const N: usize>(lanes: &mut [Lane<'_>; N]) {
    for lane in lanes.iter_mut() {
        lane.filled = 0;
    }
    for number in 0..BLOCK_TOKENS {
        let mut has_found = false;
        for lane in lanes.iter_mut() {
            if let Some(token) = lane.next() {
                lane.tokens[number] = token;
                lane.filled = number + 1;
                has_found = true;
            }
        }
        if !has_found {
            break;
        }
    }
}

#[inline(always)]
fn hash(word: u64) -> usize {
    let head = word << (8 * (8 - SHORTEST));
    (head.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HASH_BITS)) as usize
}

/// How many bytes both start with.
#[inline(always)]
fn shared_length(a: &[u8; SIGHT], b: &[u8; SIGHT]) -> usize {
    u8x32::from_array(*a).simd_eq(u8x32::from_array(*b)).to_bitmask().trailing_ones() as usize
}
