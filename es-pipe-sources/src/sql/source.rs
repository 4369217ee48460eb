//! `impl Source` for a query, and its options.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_core::sql_tls::TlsFiles;
use es_pipe_core::{Batch, Error, Remedy, Result, Source, SourceContext, SourceInfo};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::address::Address;
use super::reading::{self, Message, SqlOptions};
use super::schema::QueryTable;
use crate::table::Table;

/// Streams the rows of a query as objects, from one snapshot, on a connection that cannot write.
/// Each database needs its feature: `postgres`, `mysql` or `sqlite`.
///
/// ```no_run
/// use es_pipe_sources::SqlSource;
///
/// let orders = SqlSource::builder("postgres://ada@localhost/shop");
/// let source = orders.query("select * from orders").sort("id").build()?;
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
///
/// # Resuming
///
/// With a [`sort`](SqlSourceBuilder::sort), a job continues past the last value that it finished.
/// If the query has a column `_id`, it first reads the rows up to there, and takes those that are new
/// or have changed. Otherwise it counts them, and fails if there are more than it took.
pub struct SqlSource {
    options: Arc<SqlOptions>,
    running: Option<Running>,
}

struct Running {
    first: Option<Batch>,
    messages: mpsc::Receiver<Message>,
    /// Dropping it ends the task, and with that the connection.
    _task: JoinSet<()>,
}

/// The options of a [`SqlSource`], from [`SqlSource::builder`].
#[derive(Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct SqlSourceBuilder {
    url: String,
    tls: TlsFiles,
    query: String,
    sort: Option<String>,
    allow_missing: bool,
}

impl SqlSource {
    /// The options for reading `sqlite://PATH`, `postgres://USER:PASSWORD@HOST:PORT/DATABASE` or the
    /// like with `mysql://`. A [`query`](SqlSourceBuilder::query) is required.
    pub fn builder(url: impl Into<String>) -> SqlSourceBuilder {
        SqlSourceBuilder {
            url: url.into(),
            tls: TlsFiles::default(),
            query: String::new(),
            sort: None,
            allow_missing: false,
        }
    }

    pub(super) fn of(options: Arc<SqlOptions>) -> Self {
        Self { options, running: None }
    }

    /// Its rows and the types of their columns.
    #[doc(hidden)]
    pub fn table(&self) -> Arc<dyn Table> {
        Arc::new(QueryTable(Arc::clone(&self.options)))
    }

    /// The database's file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        self.options.address.file()
    }

    /// The column that it [sorts](SqlSourceBuilder::sort) by.
    pub fn sort_column(&self) -> Option<&str> {
        self.options.sort.as_deref()
    }
}

impl SqlSourceBuilder {
    /// One `SELECT`, in the database's own SQL. Its columns are the records' fields.
    pub fn query(mut self, query: impl Into<String>) -> Self {
        self.query = query.into();
        self
    }

    /// Yields rows by ascending values of this column of the query, after those that have none.
    pub fn sort(mut self, column: impl Into<String>) -> Self {
        self.sort = Some(column.into());
        self
    }

    /// Lets a saved job go on, with a warning, although rows have come behind its position. It then
    /// only counts the rows up to there, even if they have ids.
    pub fn allow_missing(mut self, allow: bool) -> Self {
        self.allow_missing = allow;
        self
    }

    /// Demands TLS, and checks the server's certificate against the CA in this PEM file.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tls.ca = Some(path.into());
        self
    }

    /// Demands TLS, and presents this certificate. Both are PEM files, and may be the same one.
    pub fn client_certificate(
        mut self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.tls.client = Some((certificate.into(), key.into()));
        self
    }

    /// The source. Nothing is touched yet.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage), if the URL is malformed, its database's
    /// feature is off, or there is no query.
    pub fn build(self) -> Result<SqlSource> {
        let Self { url, tls, query, sort, allow_missing } = self;
        let address = Address::parse(&url, &tls)?;
        let query = query.trim().trim_end_matches(|c: char| c == ';' || c.is_whitespace());
        if query.is_empty() {
            let error = Error::usage("a database needs a query");
            return Err(error.with_remedy(Remedy::SetTo("query", "'select * from TABLE'".into())));
        }
        let name = address.name().into();
        let query = query.into();
        let is_zone = |parameter: &str| {
            parameter.starts_with("timezone=") || parameter.starts_with("time-zone=")
        };
        let names_zone = url.split(['?', '&']).skip(1).any(is_zone);
        let options = SqlOptions { address, name, query, sort, allow_missing, names_zone };
        Ok(SqlSource::of(Arc::new(options)))
    }
}

/// A clone has the same query, and has not been opened.
impl Clone for SqlSource {
    fn clone(&self) -> Self {
        Self::of(Arc::clone(&self.options))
    }
}

impl fmt::Debug for SqlSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlSource").field("name", &self.options.name).finish_non_exhaustive()
    }
}

/// Without the URL, which may hold a password.
impl fmt::Debug for SqlSourceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqlSourceBuilder").field("sort", &self.sort).finish_non_exhaustive()
    }
}

#[async_trait]
impl Source for SqlSource {
    fn info(&self) -> SourceInfo {
        let SqlOptions { name, query, sort, .. } = &*self.options;
        // Saved jobs depend on this text, so a new option may appear in it only when it is set.
        let identity = json!([name, query, sort]).to_string();
        SourceInfo::new(&**name).with_identity(identity).resumable(sort.is_some())
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        let (sender, messages) = mpsc::channel(2);
        let mut task = JoinSet::new();
        task.spawn(
            reading::run(Arc::clone(&self.options), context.clone(), sender).in_current_span(),
        );
        let mut running = Running { first: None, messages, _task: task };
        // A query that fails must show before the output is touched.
        running.first = running.next().await?;
        self.running = Some(running);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let unopened = || Error::usage("a SQL source must be opened before it is read");
        self.running.as_mut().ok_or_else(unopened)?.next().await
    }

    async fn close(&mut self) {
        self.running = None;
    }
}

impl Running {
    async fn next(&mut self) -> Result<Option<Batch>> {
        if let Some(first) = self.first.take() {
            return Ok(Some(first));
        }
        let died = || Err(Error::other("the task that reads the database died"));
        self.messages.recv().await.unwrap_or_else(died)
    }
}
