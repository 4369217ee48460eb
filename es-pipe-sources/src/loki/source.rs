//! `impl Source` for Loki.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_client::loki::Pager;
use es_pipe_core::{Batch, Error, Location, Result, Source, SourceContext, SourceInfo};
use serde_json::json;

use super::late_lines;
use super::overflow::next_lines;
use super::position::Position;
use super::query::LogQuery;
use super::record::to_record;

/// Reads the lines of a log query, in order of time, each as
/// `{"@timestamp":…,"message":…,"labels":{…},"metadata":{…}}`.
///
/// Each has a [generated id](es_pipe_core::Record::set_generated_id) that is a hash of all those fields.
///
/// ```no_run
/// use es_pipe_client::{ConnectionOptions, Http};
/// use es_pipe_sources::LokiSource;
///
/// let http = Http::new("http://localhost:3100", &ConnectionOptions::default())?;
/// let source = LokiSource::builder(http).query(r#"{app="shop"}"#).since("now-1h").build()?;
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
///
/// # Resuming
///
/// A job continues at the nanosecond that it had reached. It first counts the lines before that,
/// and fails if Loki now has more than it read.
pub struct LokiSource {
    options: Arc<LokiOptions>,
    reader: Option<Reader>,
}

pub(super) struct LokiOptions {
    pub(super) name: String,
    pub(super) identity: String,
    pub(super) query: LogQuery,
    pub(super) range: Range<i64>,
    pub(super) allow_missing: bool,
}

struct Reader {
    pager: Pager,
    position: Position,
    location: Location,
    /// The batch that `open` read ahead.
    first: Option<Batch>,
}

impl LokiSource {
    pub(super) fn new(options: LokiOptions) -> Self {
        Self { options: Arc::new(options), reader: None }
    }
}

/// A clone reads the same range of time, and has not been opened.
impl Clone for LokiSource {
    fn clone(&self) -> Self {
        Self { options: Arc::clone(&self.options), reader: None }
    }
}

impl std::fmt::Debug for LokiSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LokiSource").field("name", &self.options.name).finish_non_exhaustive()
    }
}

#[async_trait]
impl Source for LokiSource {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(&self.options.name).with_identity(&self.options.identity).resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        let LokiOptions { name, query, range, allow_missing, .. } = &*self.options;
        let retry = context.retry_policy();
        let mut position = Position::of(context, range.start)?;
        late_lines::check(query, &mut position, *allow_missing, retry).await?;
        let pager = query.pager(position.next..range.end, retry).separate_metadata();
        let location = Location::new(&**name, 0);
        let mut reader = Reader { pager, position, location, first: None };
        // Read one batch now, so that a refused query fails before the output is touched.
        let first = reader.next().await?;
        reader.first = first.or_else(|| Some(Batch::new().at(json!(reader.position))));
        self.reader = Some(reader);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let unopened = || Error::usage("a Loki source must be opened before it is read");
        let reader = self.reader.as_mut().ok_or_else(unopened)?;
        match reader.first.take() {
            Some(first) => Ok(Some(first)),
            None => reader.next().await,
        }
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Batch>> {
        let Some(lines) = next_lines(&mut self.pager).await? else { return Ok(None) };
        self.position.advance(&lines, self.pager.position());
        let mut batch = Batch::new();
        for equal in lines.chunk_by(PartialEq::eq) {
            for (line, duplicates) in equal.iter().zip(0..) {
                match to_record(line, duplicates) {
                    Ok(record) => batch.push(record.at(self.location.clone())),
                    Err(rejection) => batch.reject(rejection.at(self.location.clone())),
                }
            }
        }
        Ok(Some(batch.at(json!(self.position))))
    }
}
