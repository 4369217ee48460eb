//! `impl Table` for files.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use es_pipe_core::{Result, RetryPolicy, Source};

use crate::files::discover::Found;
use crate::files::options::Options;
use crate::files::{FileSource, Format};
use crate::table::{Schema, Table};

pub(in crate::files) struct FileTable {
    found: Arc<Found>,
    options: Arc<Options>,
}

impl FileTable {
    pub(in crate::files) fn new(found: Arc<Found>, options: Arc<Options>) -> Self {
        Self { found, options }
    }

    fn source(&self) -> FileSource {
        FileSource::from_parts(Arc::clone(&self.found), Arc::clone(&self.options))
    }
}

#[async_trait]
impl Table for FileTable {
    fn rows(&self) -> Box<dyn Source> {
        Box::new(self.source())
    }

    /// A Parquet file's types show in its values: even a whole `DOUBLE` has a decimal point.
    async fn schema(&self, _: &RetryPolicy) -> Result<Schema> {
        let is_untyped = |format| matches!(format, Some(Format::Csv | Format::Tsv | Format::Sheet));
        let has_untyped_text = self.source().formats().any(is_untyped);
        Ok(Schema {
            types: self.options.table.types.clone(),
            is_complete: false,
            has_untyped_text,
            has_time_zone: self.options.table.time_zone.is_some(),
        })
    }

    fn may_group_with_points(&self) -> bool {
        self.options.table.may_group_with_points.load(Ordering::Relaxed)
    }
}
