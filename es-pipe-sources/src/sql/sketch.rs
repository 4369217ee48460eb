//! A small summary of a set of rows, from which a later reading can tell which rows are new to the
//! set. It is an invertible Bloom lookup table, and a stored format. No I/O.
//!
//! Each row's hash is added to three cells, with a checksum. Taking another set's rows out again
//! leaves only the rows in which the sets differ. A cell that holds just one of those has a checksum
//! that fits, and taking that row out frees further cells.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The table has this many equal parts, and a row has a cell in each.
const PARTS: usize = 3;
/// It can tell about two differences for each cell of a part, so about 4% of the rows.
const ROWS_PER_CELL: u64 = 50;
const FEWEST_CELLS: u64 = 256;
const MOST_CELLS: u64 = 8192;

/// Each cell has the sum of its rows' hashes, and the sum of their checksums.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Sketch(Vec<[u64; 2]>);

/// What a sketch knows a row by.
pub(super) fn row_hash(json: &[u8]) -> u64 {
    xxh3_64(json)
}

fn cell_of(row: u64) -> [u64; 2] {
    [row, xxh3_64_with_seed(&row.to_le_bytes(), PARTS as u64)]
}

impl Sketch {
    /// An empty one, of a size that suits so many rows.
    pub(super) fn for_rows(rows: u64) -> Self {
        let cells = (rows / ROWS_PER_CELL).clamp(FEWEST_CELLS, MOST_CELLS);
        Self(vec![[0; 2]; PARTS * cells as usize])
    }

    pub(super) fn add(&mut self, row: u64) {
        self.add_to_cells(row, cell_of(row));
    }

    pub(super) fn remove(&mut self, row: u64) {
        self.add_to_cells(row, cell_of(row).map(u64::wrapping_neg));
    }

    fn add_to_cells(&mut self, row: u64, [hash, checksum]: [u64; 2]) {
        for place in self.places(row) {
            let [hashes, checksums] = self.0[place];
            self.0[place] = [hashes.wrapping_add(hash), checksums.wrapping_add(checksum)];
        }
    }

    fn places(&self, row: u64) -> [usize; PARTS] {
        let cells = self.0.len() / PARTS;
        std::array::from_fn(|part| {
            let hash = xxh3_64_with_seed(&row.to_le_bytes(), part as u64);
            part * cells + (hash % cells as u64) as usize
        })
    }

    /// The rows that were removed although they were never added. `None` if too many rows were only
    /// added or only removed to tell them apart.
    pub(super) fn into_unknown_rows(mut self) -> Option<HashSet<u64>> {
        let mut unknown = HashSet::new();
        let mut to_try = Vec::from_iter(0..self.0.len());
        // Each row that is found empties a cell for good, unless the sketch is damaged.
        let mut rows_left = self.0.len();
        while let Some(place) = to_try.pop() {
            let cell = self.0[place];
            let negated = cell.map(u64::wrapping_neg);
            let row = if cell == cell_of(cell[0]) {
                self.remove(cell[0]);
                cell[0]
            } else if negated == cell_of(negated[0]) {
                self.add(negated[0]);
                unknown.insert(negated[0]);
                negated[0]
            } else {
                continue;
            };
            rows_left = rows_left.checked_sub(1)?;
            to_try.extend(self.places(row));
        }
        self.0.iter().all(|cell| *cell == [0; 2]).then_some(unknown)
    }
}

impl From<Sketch> for String {
    fn from(sketch: Sketch) -> Self {
        let bytes = sketch.0.as_flattened().iter().flat_map(|number| number.to_le_bytes());
        STANDARD.encode(Vec::from_iter(bytes))
    }
}

impl TryFrom<String> for Sketch {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text).unwrap_or_default();
        if bytes.is_empty() || !bytes.len().is_multiple_of(PARTS * size_of::<[u64; 2]>()) {
            return Err("the sketch of the rows is damaged");
        }
        let numbers = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        Ok(Self(numbers.as_chunks().0.to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn hashes(rows: Range<u64>) -> impl Iterator<Item = u64> {
        rows.map(|row| row_hash(&row.to_le_bytes()))
    }

    fn new_rows(before: Range<u64>, now: Range<u64>) -> Option<HashSet<u64>> {
        let mut sketch = Sketch::for_rows(before.end);
        hashes(before).for_each(|row| sketch.add(row));
        let mut sketch = Sketch::try_from(String::from(sketch)).unwrap();
        hashes(now).for_each(|row| sketch.remove(row));
        sketch.into_unknown_rows()
    }

    #[test]
    fn rows_that_left_hide_none_that_came() {
        assert_eq!(new_rows(0..50_000, 0..50_000), Some(HashSet::new()));
        assert_eq!(new_rows(0..50_000, 1500..50_000), Some(HashSet::new()));
        assert_eq!(new_rows(0..50_000, 900..50_900), Some(hashes(50_000..50_900).collect()));
    }

    #[test]
    fn too_many_differences_give_no_answer() {
        assert_eq!(new_rows(0..50_000, 10_000..50_001), None);
    }
}
