//! Gives a merged cell's value to each place that it covers.

use super::sheet::{MAX_ROW_BYTES, SheetCell, SheetRow};

/// Takes a sheet's rows in order.
pub(super) struct Merges {
    /// `None` if no row holds the columns' names.
    header_line: Option<u64>,
    /// The columns that have a name, in order. Under a merged name, only the first has.
    named: Vec<u32>,
    /// Merged cells that may reach into the rows to come.
    open: Vec<SheetCell>,
}

impl Merges {
    /// For a table whose names are on this line.
    pub(super) fn under_header(line: u64) -> Self {
        Self { header_line: Some(line), named: Vec::new(), open: Vec::new() }
    }

    /// For a table whose names are given, for these columns.
    pub(super) fn in_columns(columns: impl Iterator<Item = u32>) -> Self {
        Self { header_line: None, named: columns.collect(), open: Vec::new() }
    }

    pub(super) fn fill(&mut self, row: &mut SheetRow) {
        let line = row.line;
        self.open.retain(|merged| merged.last_line >= line);
        let is_merged = |cell: &&SheetCell| cell.last_line > line || cell.last_column > cell.column;
        self.open.extend(row.cells.iter().filter(is_merged).cloned());
        // Merges cannot overlap. If those of a damaged file do, the first counts.
        self.open.sort_by_key(|merged| merged.column);
        self.open.dedup_by(|next, before| next.column <= before.last_column);
        let mut room = MAX_ROW_BYTES;
        self.open.iter_mut().for_each(|merged| merged.fit_into(&mut room));
        match self.header_line {
            Some(header_line) if line < header_line => {}
            Some(_) => {
                // A name may be merged with the cell above it, but says nothing of the rows below.
                let names = std::mem::take(&mut self.open);
                add_missing(row, names.iter().map(|name| (name.column, name)));
                self.named = row.cells.iter().map(|name| name.column).collect();
                self.header_line = None;
            }
            None => {
                let covered = self.open.iter().flat_map(|merged| {
                    let first = self.named.partition_point(|&column| column < merged.column);
                    let columns = self.named[first..].iter().copied();
                    columns
                        .take_while(|&column| column <= merged.last_column)
                        .map(move |column| (column, merged))
                });
                add_missing(row, covered);
            }
        }
    }
}

/// A cell that is hidden under a merge, but has a value of its own, keeps that.
fn add_missing<'a>(row: &mut SheetRow, covered: impl Iterator<Item = (u32, &'a SheetCell)>) {
    let own = row.cells.len();
    for (column, merged) in covered {
        if row.cells[..own].binary_search_by_key(&column, |cell| cell.column).is_err() {
            row.cells.push(merged.in_column(column));
        }
    }
    if row.cells.len() > own {
        row.cells.sort_by_key(|cell| cell.column);
    }
}
