//! Parquet: one JSON object for each row, with every value exact.
//!
//! A file keeps each leaf of its schema apart, as a `column` of values and of levels that say where
//! each belongs. The `shape` puts rows together from those, and each value has its `spelling`.
//! The `footer` says where a column's `pages` are. If too many must be open at once, they `spill`.

mod column;
mod footer;
mod levels;
mod pages;
mod range_index;
mod shape;
mod spelling;
mod spill;
mod thrift;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use es_pipe_core::{Record, Result};
use parquet::file::metadata::RowGroupMetaData;

use self::column::{Column, damaged};
use self::pages::Pages;
use self::range_index::RangeIndex;
use self::shape::Shape;
use super::complaint::flaw;
use super::frame::{Emit, Frame, Kind};
use super::position::Stamp;

/// A row group whose columns need more than this together goes through a temporary file.
const MOST_MEMORY: u64 = 128 << 20;
/// What is kept of a row that is too long, to know it by.
const SHOWN_BYTES: usize = 1024;

/// `progress` gets the file's bytes as they are read. A frame's line is its row's number.
/// Jobs before `version` 3 left out a range index, and their positions depend on that.
pub(super) fn rows(file: File, version: u32, progress: &AtomicU64, emit: Emit<'_>) -> Result<()> {
    let file = Arc::new(file);
    let stamp = Stamp::of(&file.metadata()?);
    let read = || {
        let footer = footer::read(&file)?;
        let about = footer.file_metadata();
        let index = RangeIndex::of(about).filter(|_| version >= 3);
        let mut rows = Rows { shape: Shape::of(about.schema())?, index, count: 0, offset: 0 };
        for group in footer.row_groups().iter().filter(|group| group.num_rows() != 0) {
            rows.read_group(&file, group, progress, emit)?;
        }
        // Early writers left the total at 0.
        match about.num_rows() == 0 || u64::try_from(about.num_rows()) == Ok(rows.count) {
            true => Ok(()),
            false => Err(damaged("it has another number of rows than it says")),
        }
    };
    // The decoders are other people's, and one bad file must not end the run.
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(flaw("it is damaged")))?;
    match Stamp::of(&file.metadata()?) == stamp {
        true => Ok(()),
        false => Err(flaw("it was rewritten during the run")),
    }
}

struct Rows {
    shape: Shape,
    index: Option<RangeIndex>,
    count: u64,
    offset: u64,
}

impl Rows {
    fn read_group(
        &mut self,
        file: &Arc<File>,
        group: &RowGroupMetaData,
        progress: &AtomicU64,
        emit: Emit<'_>,
    ) -> Result<()> {
        let rows = u64::try_from(group.num_rows()).map_err(damaged)?;
        let stored = u64::try_from(group.compressed_size()).unwrap_or_default();
        let mut columns = open_columns(file, group)?;
        let mut json = Vec::new();
        let mut reported = 0;
        for row in 1..=rows {
            if row % 256 == 1 || row == rows {
                let read = stored.saturating_mul(row) / rows;
                progress.fetch_add(read - reported, Ordering::Relaxed);
                reported = read;
            }
            json.clear();
            let mut flaw = self.shape.write_row(&mut columns, &mut json)?;
            if let Some(index) = &self.index {
                index.add_to(&mut json, self.count);
            }
            if json.len() > Record::MAX_BYTES {
                json.truncate(SHOWN_BYTES);
                columns.iter_mut().try_for_each(|column| column.skip_rows(row))?;
                flaw = Some(format!("the row is over {} MiB long", Record::MAX_BYTES >> 20));
            }
            let text = Bytes::copy_from_slice(&json);
            let offset = self.offset;
            self.count += 1;
            self.offset = offset + json.len() as u64;
            let mut frame = Frame { text, line: self.count, offset, kind: Kind::Json };
            if let Some(flaw) = flaw {
                frame = frame.rejected(flaw);
            }
            emit(frame)?;
        }
        columns.iter().try_for_each(|column| column.check_end(rows))
    }
}

fn open_columns(file: &Arc<File>, group: &RowGroupMetaData) -> Result<Vec<Column>> {
    let all_pages = group.columns().iter().map(|column| Pages::survey(file, column));
    let all_pages = all_pages.collect::<Result<Vec<_>>>()?;
    if all_pages.iter().map(|pages| pages.memory).sum::<u64>() > MOST_MEMORY {
        return spill::columns(&all_pages);
    }
    let open = |pages: &Pages| Column::new(pages.about.column_descr_ptr(), pages.open()?);
    all_pages.iter().map(open).collect()
}
