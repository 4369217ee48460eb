//! Keeps identical entries apart, since Loki would store them as one.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entry::Line;

/// Entries in one generation. Two are kept, which costs about 8 MiB.
const GENERATION: usize = 100_000;

/// The recent entries of all streams.
#[derive(Default)]
pub(super) struct Twins {
    /// By the hash of stream, line and time: how many nanoseconds from there on are taken.
    newer: HashMap<u64, u32>,
    older: HashMap<u64, u32>,
}

impl Twins {
    /// The first nanosecond, from the line's own, that no twin has.
    pub(super) fn place(&mut self, stream: u64, line: &Line) -> i64 {
        let content = line.metadata.key(xxh3_64_with_seed(&line.text, stream));
        let key = |time: i64| xxh3_64_with_seed(&time.to_le_bytes(), content);
        let mut time = line.time;
        while let Some(&taken) = self.newer.get(&key(time)).or_else(|| self.older.get(&key(time))) {
            time += i64::from(taken);
        }
        if time > line.time {
            self.newer.insert(key(line.time), (time - line.time + 1) as u32);
        }
        self.newer.insert(key(time), 1);
        time
    }

    /// Forgets the older generation if the newer is full, and says whether it did.
    pub(super) fn age(&mut self) -> bool {
        let is_full = self.newer.len() >= GENERATION;
        if is_full {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        is_full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repeat_moves_and_never_onto_another() {
        let mut twins = Twins::default();
        let mut place = |stream, time, text: &'static str| {
            twins.place(stream, &Line { time, text: text.into(), metadata: Default::default() })
        };
        assert_eq!([place(1, 10, "a"), place(1, 10, "b"), place(2, 10, "a")], [10, 10, 10]);
        assert_eq!(
            [place(1, 12, "a"), place(1, 10, "a"), place(1, 10, "a"), place(1, 11, "a")],
            [12, 11, 13, 14]
        );
    }
}
