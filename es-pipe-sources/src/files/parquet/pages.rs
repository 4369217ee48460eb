//! The pages of one column in one row group, decoded a few entries at a time.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::sync::{Arc, mpsc};

use es_pipe_core::Result;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use super::column::{Entries, Levels, damaged};
use super::levels::Repetitions;
use super::spelling::Value;
use super::thrift;
use crate::files::complaint::flaw;

const MAX_PAGE_BYTES: u64 = 256 << 20;
/// The most that the library holds for an entry of a dictionary, beside its bytes.
const DICTIONARY_ENTRY_BYTES: u64 = 32;
/// About what a column's decompressor and buffers take.
const DECODER_BYTES: u64 = 128 << 10;
const BATCH_ENTRIES: usize = 1024;

// Where these are among the fields of a page's header.
const UNPACKED_SIZE: &[i64] = &[2];
const STORED_SIZE: &[i64] = &[3];
const DICTIONARY_ENTRIES: &[i64] = &[7, 1];

/// A column's pages, which are within the limit.
pub(super) struct Pages {
    file: Arc<File>,
    pub(super) about: ColumnChunkMetaData,
    /// About how much memory it takes to read them.
    pub(super) memory: u64,
}

impl Pages {
    /// Reads the header of each page.
    pub(super) fn survey(file: &Arc<File>, about: &ColumnChunkMetaData) -> Result<Self> {
        // Some writers put 0 for a dictionary that is not there.
        let dictionary = about.dictionary_page_offset().filter(|&offset| offset > 0);
        let about = about.clone().into_builder().set_dictionary_page_offset(dictionary);
        let about = about.build().map_err(damaged)?;
        let (start, mut left) = about.byte_range();
        let mut reader = BufReader::new(&**file);
        reader.seek(SeekFrom::Start(start)).map_err(damaged)?;
        let mut dictionary_bytes = 0;
        let mut page_bytes = 0;
        while left > 0 {
            let [mut unpacked, mut stored, mut entries] = [0; 3];
            let visit = |field: thrift::Field<'_>| match field.path {
                UNPACKED_SIZE => unpacked = u64::from(field.number as u32),
                STORED_SIZE => stored = u64::from(field.number as u32),
                DICTIONARY_ENTRIES => entries = u64::from(field.number as u32),
                _ => {}
            };
            let header = thrift::walk(&mut reader, visit).map_err(damaged)?;
            let bytes = unpacked.max(stored) + entries * DICTIONARY_ENTRY_BYTES;
            if bytes > MAX_PAGE_BYTES {
                return Err(too_large(&about));
            }
            let largest = if entries > 0 { &mut dictionary_bytes } else { &mut page_bytes };
            *largest = bytes.max(*largest);
            reader.seek_relative(stored.cast_signed()).map_err(damaged)?;
            left = left.saturating_sub(header + stored);
        }
        let memory = DECODER_BYTES + dictionary_bytes + page_bytes;
        Ok(Self { file: Arc::clone(file), about, memory })
    }

    pub(super) fn open(&self) -> Result<Box<dyn Entries>> {
        use parquet::basic::Type;
        match self.about.column_type() {
            Type::BOOLEAN => self.typed::<BoolType>(|it| Value::Bool(*it)),
            Type::INT32 => self.typed::<Int32Type>(|it| Value::Int32(*it)),
            Type::INT64 => self.typed::<Int64Type>(|it| Value::Int64(*it)),
            Type::INT96 => {
                self.typed::<Int96Type>(|it| Value::Int96([0, 1, 2].map(|at| it.data()[at])))
            }
            Type::FLOAT => self.typed::<FloatType>(|it| Value::Float(*it)),
            Type::DOUBLE => self.typed::<DoubleType>(|it| Value::Double(*it)),
            Type::BYTE_ARRAY => self.typed::<ByteArrayType>(|it| Value::Bytes(it.data())),
            Type::FIXED_LEN_BYTE_ARRAY => {
                self.typed::<FixedLenByteArrayType>(|it| Value::Bytes(it.data()))
            }
        }
    }

    fn typed<T: DataType>(&self, view: fn(&T::T) -> Value<'_>) -> Result<Box<dyn Entries>> {
        let column = self.about.column_descr();
        let path = column.path().clone();
        let flat = ColumnDescriptor::new(column.self_type_ptr(), column.max_def_level(), 0, path);
        let (feed, fed) = mpsc::channel();
        let pages = SerializedPageReader::new(Arc::clone(&self.file), &self.about, 0, None);
        Ok(Box::new(Decoder::<T> {
            about: self.about.clone(),
            pages: pages.map_err(damaged)?,
            feed,
            reader: ColumnReaderImpl::new(Arc::new(flat), Box::new(Fed(fed))),
            repetitions: None,
            left_in_page: 0,
            at_once: 0,
            values: Vec::new(),
            view,
        }))
    }
}

fn too_large(about: &ColumnChunkMetaData) -> es_pipe_core::Error {
    let limit = MAX_PAGE_BYTES >> 20;
    flaw(format!("a page of the column {} unpacks to over {limit} MiB", about.column_path()))
}

struct Decoder<T: DataType> {
    about: ColumnChunkMetaData,
    pages: SerializedPageReader<File>,
    /// Gives `reader` each page without its repetition levels, so that it can stop within a row.
    feed: mpsc::Sender<Page>,
    reader: ColumnReaderImpl<T>,
    repetitions: Option<Repetitions>,
    left_in_page: usize,
    at_once: usize,
    values: Vec<T::T>,
    view: fn(&T::T) -> Value<'_>,
}

impl<T: DataType> Decoder<T> {
    fn start_page(&mut self, mut page: Page) -> Result<()> {
        if page.is_data_page() {
            self.left_in_page = page.num_values() as usize;
            if self.left_in_page == 0 {
                return Ok(());
            }
            // Each value of this encoding is a copy, and may be as long as the page.
            let is_copied = page.encoding() == Encoding::DELTA_BYTE_ARRAY;
            let fitting =
                if is_copied { (4 << 20) / page.buffer().len().max(1) } else { usize::MAX };
            self.at_once = fitting.clamp(1, BATCH_ENTRIES);
            // For these two, the lengths of all values are decoded at once.
            if (is_copied || page.encoding() == Encoding::DELTA_LENGTH_BYTE_ARRAY)
                && u64::from(page.num_values()) * 8 > MAX_PAGE_BYTES
            {
                return Err(too_large(&self.about));
            }
            if let most @ 1.. = self.about.column_descr().max_rep_level() {
                self.repetitions = Some(Repetitions::take(&mut page, most)?);
            }
        }
        self.feed.send(page).map_err(damaged)
    }
}

impl<T: DataType> Entries for Decoder<T> {
    fn read(&mut self, levels: &mut Levels) -> Result<usize> {
        self.values.clear();
        let unreadable = |about: &ColumnChunkMetaData, cause| {
            damaged(format!("in the column {}, {cause}", about.column_path()))
        };
        while self.left_in_page == 0 {
            match self.pages.get_next_page().map_err(|cause| unreadable(&self.about, cause))? {
                Some(page) => self.start_page(page)?,
                None => return Ok(0),
            }
        }
        let wanted = self.left_in_page.min(self.at_once);
        let read =
            self.reader.read_records(wanted, Some(&mut levels.definitions), None, &mut self.values);
        let (count, ..) = read.map_err(|cause| unreadable(&self.about, cause))?;
        self.left_in_page -= count;
        if let Some(repetitions) = &mut self.repetitions {
            repetitions.read(count, &mut levels.repetitions)?;
        }
        Ok(count)
    }

    fn get(&self, index: usize) -> Option<Value<'_>> {
        self.values.get(index).map(self.view)
    }
}

/// The pages that a [`Decoder`] has fed so far.
struct Fed(mpsc::Receiver<Page>);

impl Iterator for Fed {
    type Item = parquet::errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for Fed {
    fn get_next_page(&mut self) -> parquet::errors::Result<Option<Page>> {
        self.next().transpose()
    }

    /// A page is fed only when it is needed, so there is none to look ahead to.
    fn peek_next_page(&mut self) -> parquet::errors::Result<Option<PageMetadata>> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> parquet::errors::Result<()> {
        self.get_next_page().map(drop)
    }
}
