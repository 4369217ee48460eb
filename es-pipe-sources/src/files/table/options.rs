//! How a table is to be read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use es_pipe_core::{Error, Remedy, Result};

use super::cell::{CellType, EmptyCells};
use crate::files::zone::GivenZone;

#[derive(Debug, Clone, Default)]
pub(in crate::files) struct TableOptions {
    pub(in crate::files) delimiter: Option<u8>,
    pub(in crate::files) quoting: Option<bool>,
    pub(in crate::files) header_line: Option<u64>,
    pub(in crate::files) columns: Option<Vec<String>>,
    pub(in crate::files) decimal_mark: Option<char>,
    pub(in crate::files) types: BTreeMap<String, CellType>,
    pub(in crate::files) empty: EmptyCells,
    pub(in crate::files) expand_dots: bool,
    /// Set by any reading that meets a table in which `1.250` may be a whole number.
    pub(super) may_group_with_points: Arc<AtomicBool>,
    /// Logs go by it too.
    pub(in crate::files) time_zone: Option<GivenZone>,
}

/// Those of a source's general options that bear on a table.
#[derive(Debug, Clone, Copy)]
pub(in crate::files) struct Manner {
    pub(in crate::files) keeps_whitespace: bool,
    pub(in crate::files) inspects: bool,
    pub(in crate::files) is_version_1: bool,
    /// Cells are read as the programs that write them mean them: `NA`, an escaped quote, a guarding
    /// apostrophe, a column's own way with dates. Jobs saved before version 3 took them as they stood.
    pub(in crate::files) interprets: bool,
}

impl TableOptions {
    /// Whether any option is set that only a table can use.
    #[cfg(feature = "sheets")]
    pub(in crate::files) fn is_set(&self) -> bool {
        self.header_line.is_some()
            || self.columns.is_some()
            || self.decimal_mark.is_some()
            || !self.types.is_empty()
            || self.empty != EmptyCells::default()
            || self.expand_dots
    }

    pub(in crate::files) fn check(&self) -> Result<()> {
        let (option, rule) = if matches!(self.delimiter, Some(b'"' | b'\n' | b'\r' | 0x80..)) {
            ("delimiter", "a delimiter must be one ASCII character, not a quote or a line break")
        } else if !matches!(self.decimal_mark, None | Some('.' | ',')) {
            ("decimal_mark", "a decimal mark must be a point or a comma")
        } else if self.header_line == Some(0) {
            ("header_row", "the header's line is counted from 1")
        } else if self.columns.as_ref().is_some_and(|names| names.iter().all(String::is_empty)) {
            ("columns", "a table needs at least one column's name")
        } else {
            return Ok(());
        };
        Err(Error::usage(rule).with_remedy(Remedy::Set(option)))
    }
}
