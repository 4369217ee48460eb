//! CSV, TSV and spreadsheets: one JSON object for each row under the header.

mod body;
mod cell;
mod cells;
mod columns;
mod convention;
mod date;
mod header;
mod layout;
#[cfg(feature = "sheets")]
mod merges;
mod number;
mod options;
mod quotes;
mod rows;
mod schema;
#[cfg(feature = "sheets")]
mod sheet;
mod zoned;

use es_pipe_core::Result;

use self::body::Body;
pub use self::cell::{CellType, EmptyCells, infinity, is_missing};
#[cfg(feature = "sheets")]
pub(super) use self::cells::CellKind;
pub use self::number::{is_number, may_have_thousands};
pub(super) use self::options::{Manner, TableOptions};
use self::rows::Rows;
pub(super) use self::schema::FileTable;
#[cfg(feature = "sheets")]
pub(super) use self::sheet::{is_one_table, sheet};
use super::format::Format;
use super::frame::Emit;
use super::window::Window;

pub(super) fn delimited(
    window: &mut Window,
    name: &str,
    is_stream: bool,
    format: Format,
    options: &TableOptions,
    manner: Manner,
    emit: Emit<'_>,
) -> Result<()> {
    let layout = layout::find(window, is_stream, format, options, manner)?;
    let mut rows = Rows::new(layout.delimiter, options, manner);
    let mut body = Body::new(name, layout, options, manner)?;
    if is_stream {
        body.never_hold_rows();
    }
    while let Some(row) = rows.next(window, body.width())? {
        body.push(row, &rows.cells, emit)?;
    }
    body.finish(emit)
}
