//! CSV and TSV: one JSON object for each row under the header.

mod cell;
mod columns;
mod date;
mod layout;
mod number;
mod rows;

use std::collections::BTreeMap;

use bytes::Bytes;
use es_pipe_core::{Error, Record, Rejection, Result};
use serde_json::{Value, json};

pub use self::cell::{CellType, EmptyCells};
use self::columns::{Columns, Flaw};
use self::rows::Rows;
use super::builder::Options;
use super::frame::{Emit, Frame, Kind};
use super::input::Input;
use super::window::Window;
use super::{Format, flaw};

#[derive(Debug, Clone, Default)]
pub(super) struct TableOptions {
    pub(super) delimiter: Option<u8>,
    pub(super) header_line: Option<u64>,
    pub(super) decimal_mark: Option<char>,
    pub(super) types: BTreeMap<String, CellType>,
    pub(super) empty: EmptyCells,
    pub(super) expand_dots: bool,
}

impl TableOptions {
    pub(super) fn check(&self) -> Result<()> {
        if matches!(self.delimiter, Some(b'"' | b'\n' | b'\r' | 0x80..)) {
            return Err(Error::usage(
                "--delimiter must be one ASCII character, not a quote or a line break",
            ));
        }
        if !matches!(self.decimal_mark, None | Some('.' | ',')) {
            return Err(Error::usage("--decimal-mark must be a point or a comma"));
        }
        if self.header_line == Some(0) {
            return Err(Error::usage("--header-row counts lines from 1"));
        }
        Ok(())
    }

    pub(super) fn identity(&self) -> Value {
        let types: Vec<_> =
            self.types.iter().map(|(column, kind)| format!("{column}={kind}")).collect();
        json!([self.delimiter, self.header_line, types, self.empty.name(), self.expand_dots])
    }
}

pub(super) fn rows(
    window: &mut Window,
    input: &Input,
    format: Format,
    Options { table: options, keeps_whitespace, .. }: &Options,
    emit: Emit<'_>,
) -> Result<()> {
    let layout = layout::find(window, input.is_stream(), format, options)?;
    let mut rows = Rows::new(layout.delimiter);
    let mut columns = loop {
        match rows.next(window)? {
            Some(row) if row.line < layout.header_line || rows.is_blank() => {}
            Some(_) => {
                break Columns::new(&rows, options, layout.delimiter, *keeps_whitespace)
                    .map_err(flaw)?;
            }
            None if options.header_line.is_some() => {
                return Err(flaw("it ends before the --header-row"));
            }
            None => return Ok(()),
        }
    };
    if layout.skips_title {
        tracing::info!(
            "{}: the header is on line {}, under a title",
            input.name,
            layout.header_line
        );
    }

    let mut json = Vec::new();
    while let Some(row) = rows.next(window)? {
        if !row.is_json() {
            emit(row)?;
        } else if !rows.is_blank() {
            json.clear();
            let result = columns.write(&rows, &mut json);
            let text = Bytes::copy_from_slice(&json);
            emit(match result {
                Ok(()) => Frame { text, ..row },
                Err(Flaw::Row(reason)) => row.rejected(reason),
                Err(Flaw::Cell(reason)) => {
                    let rejection =
                        Record::parse(text).map(|record| Rejection::of_record(record, reason));
                    Frame { kind: Kind::Rejected(rejection.unwrap_or_else(|other| other)), ..row }
                }
            })?;
        }
    }
    Ok(())
}
