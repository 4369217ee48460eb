//! The cells of one row, whatever file they came from.

/// What a spreadsheet knows about a cell. In a delimited file, each is text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "sheets"), expect(dead_code, reason = "only a spreadsheet has types"))]
pub(in crate::files) enum CellKind {
    Text,
    Missing,
    /// A number or a boolean, spelled as JSON.
    Literal,
    /// Spelled as ISO 8601.
    Date,
    /// A formula with no result, spelled as the spreadsheet shows it.
    Failed,
}

pub(super) struct Cells {
    /// The cells end to end, and then room for a parser to write more.
    pub(super) text: Vec<u8>,
    pub(super) ends: Vec<usize>,
    pub(super) count: usize,
    /// Empty unless the row is a spreadsheet's.
    pub(super) kinds: Vec<CellKind>,
}

impl Cells {
    pub(super) fn new() -> Self {
        Self { text: vec![0; 256], ends: vec![0; 16], count: 0, kinds: Vec::new() }
    }

    /// The same cells, with no room for more.
    pub(super) fn compact(&self) -> Self {
        Self {
            text: self.text[..self.start_of(self.count)].to_vec(),
            ends: self.ends[..self.count].to_vec(),
            count: self.count,
            kinds: self.kinds.clone(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.count = 0;
        self.kinds.clear();
    }

    pub(super) fn push(&mut self, cell: &[u8]) {
        let start = self.start_of(self.count);
        self.text.resize(self.text.len().max(start + cell.len()), 0);
        self.text[start..start + cell.len()].copy_from_slice(cell);
        self.ends.resize(self.ends.len().max(self.count + 1), 0);
        self.ends[self.count] = start + cell.len();
        self.count += 1;
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// A short row's missing cells are empty.
    #[inline]
    pub(super) fn get(&self, index: usize) -> &[u8] {
        if index < self.count { &self.text[self.start_of(index)..self.ends[index]] } else { &[] }
    }

    #[inline]
    pub(super) fn kind(&self, index: usize) -> CellKind {
        let beyond = if self.kinds.is_empty() { CellKind::Text } else { CellKind::Missing };
        self.kinds.get(index).copied().unwrap_or(beyond)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|index| self.get(index))
    }

    pub(super) fn is_blank(&self) -> bool {
        self.iter().all(|cell| cell.trim_ascii().is_empty())
    }
}
