//! Parquet: one JSON object for each row, with every value exact.
//!
//! A file keeps each leaf of its schema apart, as a `column` of values and of levels that say where
//! each belongs. The `shape` puts rows together from those, and each value has its `spelling`.

mod column;
mod shape;
mod spelling;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use es_pipe_core::Result;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};

use self::column::{Column, damaged};
use self::shape::Shape;
use super::complaint::flaw;
use super::frame::{Emit, Frame, Kind};
use super::position::Stamp;

/// About how much is decoded at a time.
const CHUNK_BYTES: u64 = 256 << 10;
const MOST_CHUNK_ROWS: u64 = 1024;

/// `progress` gets the file's bytes as they are read. A frame's line is its row's number.
pub(super) fn rows(file: File, progress: &AtomicU64, emit: Emit<'_>) -> Result<()> {
    let watched = file.try_clone()?;
    let stamp = Stamp::of(&file.metadata()?);
    let read = || {
        let reader = SerializedFileReader::new(file).map_err(damaged)?;
        let about = reader.metadata().file_metadata();
        let mut rows = Rows { shape: Shape::of(about.schema())?, count: 0, offset: 0 };
        for index in 0..reader.num_row_groups() {
            rows.read_group(&*reader.get_row_group(index).map_err(damaged)?, progress, emit)?;
        }
        match u64::try_from(about.num_rows()) == Ok(rows.count) {
            true => Ok(()),
            false => Err(damaged("it has another number of rows than it says")),
        }
    };
    // The decoders are other people's, and one bad file must not end the run.
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(flaw("it is damaged")))?;
    match Stamp::of(&watched.metadata()?) == stamp {
        true => Ok(()),
        false => Err(flaw("it was rewritten during the run")),
    }
}

struct Rows {
    shape: Shape,
    count: u64,
    offset: u64,
}

impl Rows {
    fn read_group(
        &mut self,
        group: &dyn RowGroupReader,
        progress: &AtomicU64,
        emit: Emit<'_>,
    ) -> Result<()> {
        let about = group.metadata();
        let size = |bytes: i64| u64::try_from(bytes).unwrap_or_default();
        let rows = size(about.num_rows());
        let stored = size(about.compressed_size());
        let at_once = (CHUNK_BYTES.saturating_mul(rows) / size(about.total_byte_size()).max(1))
            .clamp(1, MOST_CHUNK_ROWS);
        let columns = (0..about.num_columns()).map(|index| Column::new(group, index));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let mut left = rows;
        let mut json = Vec::new();
        while left > 0 {
            let chunk = left.min(at_once);
            columns.iter_mut().try_for_each(|column| column.read(chunk as usize))?;
            progress.fetch_add(stored.saturating_mul(chunk) / rows, Ordering::Relaxed);
            for _ in 0..chunk {
                json.clear();
                let flaw = self.shape.write_row(&mut columns, &mut json)?;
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
            left -= chunk;
        }
        Ok(())
    }
}
