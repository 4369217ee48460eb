//! The sink, and its options.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use es_pipe_client::{Client, ConnectionOptions, Target};
use es_pipe_core::{Action, Result, SinkContext};

use super::aliases::NoAliases;
use super::baseline::Baseline;
use super::bundles::Bundles;
use super::collisions::Collisions;
use super::create_only::CreateOnly;
use super::encode::Encoder;
use super::refused_ids::RefusedIds;
use super::reply::Refusals;
use super::written_to::{FirstSeen, WrittenTo};
use super::{IndexName, OnConflict};

/// Stores records in an index, an alias or a data stream.
///
/// A record's id and routing go on its action line, and its text goes byte for byte. Records with
/// one id are applied in input order. A document that the cluster refuses costs only itself, while
/// a fault of the index, such as a write block, ends the run. So does a record that would replace a
/// different document with its id, unless they are to [merge](Self::with_merge).
///
/// It takes [deletes](es_pipe_core::Record::delete). It cannot follow changes into a data stream,
/// an alias with several indices, or indices that are named by a field.
///
/// ```no_run
/// use es_pipe_client::{ConnectionOptions, Target};
/// use es_pipe_core::{Action, Pipeline, StreamSource};
/// use es_pipe_sinks::BulkSink;
/// use serde_json::json;
///
/// # async fn load() -> es_pipe_core::Result<()> {
/// let target = Target::parse("http://localhost:9200/orders-{country}")?;
/// let sink = BulkSink::for_target(&target, &ConnectionOptions::default())?;
/// let orders = StreamSource::from_values([json!({ "_id": 7, "country": "pt", "paid": true })]);
/// Pipeline::new(orders, sink.with_action(Action::Upsert)).run().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct BulkSink {
    pub(super) client: Client,
    pub(super) index: Arc<IndexName>,
    pub(super) action: Action,
    pub(super) on_conflict: OnConflict,
    pub(super) pipeline: Option<String>,
    /// The destinations whose default pipeline is skipped, unless `pipeline` is set.
    pub(super) without_pipeline: Mutex<Arc<HashSet<String>>>,
    pub(super) gzip: bool,
    pub(super) encoder: Encoder,
    pub(super) create_only: CreateOnly,
    pub(super) baseline: Option<Baseline>,
    pub(super) written_to: Mutex<WrittenTo>,
    pub(super) first_seen: Mutex<FirstSeen>,
    pub(super) notices_deletion: bool,
    pub(super) allows_missing: bool,
    pub(super) context: SinkContext,
    pub(super) refusals: Refusals,
    pub(super) refused_ids: RefusedIds,
    pub(super) merges: bool,
    pub(super) collisions: Collisions,
    pub(super) bundles: Bundles,
    pub(super) no_aliases: NoAliases,
}

impl BulkSink {
    /// A sink for `index`, which may take [parts of each record](IndexName). Nothing is sent yet.
    ///
    /// # Errors
    /// If `index` can never be a legal name.
    pub fn new(client: Client, index: &str) -> Result<Self> {
        Ok(Self::named(client, index.parse()?))
    }

    /// The same for a name that is parsed already.
    pub fn named(client: Client, index: IndexName) -> Self {
        Self {
            client,
            index: Arc::new(index),
            action: Action::Index,
            on_conflict: OnConflict::default(),
            pipeline: None,
            without_pipeline: Mutex::default(),
            gzip: true,
            encoder: Encoder::new(),
            create_only: CreateOnly::default(),
            baseline: None,
            written_to: Mutex::default(),
            first_seen: Mutex::default(),
            notices_deletion: true,
            allows_missing: false,
            context: SinkContext::default(),
            refusals: Refusals::default(),
            refused_ids: RefusedIds::default(),
            merges: false,
            collisions: Collisions::default(),
            bundles: Bundles::default(),
            no_aliases: NoAliases::default(),
        }
    }

    /// A sink for the index that `target` names, with a client of its own.
    ///
    /// # Errors
    /// As for [`new`](Self::new) and [`Client::new`], and if `target` names no index.
    pub fn for_target(target: &Target, options: &ConnectionOptions) -> Result<Self> {
        Self::new(Client::new(target, options)?, target.require_index()?)
    }

    /// Sets the action for records that have [none of their own](es_pipe_core::Record::action).
    ///
    /// The default is [`Action::Index`], which becomes [`Action::Create`] for a data stream, and
    /// for a login that may only create. Every other action rejects a record without an id.
    #[must_use]
    pub fn with_action(mut self, action: Action) -> Self {
        self.action = action;
        self
    }

    /// Says what a version conflict means for its record.
    #[must_use]
    pub fn with_on_conflict(mut self, on_conflict: OnConflict) -> Self {
        self.on_conflict = on_conflict;
        self
    }

    /// Whether a document may replace a different one that has its id: one from another
    /// [index](es_pipe_core::Record::index), or from the same path in another folder. By default the
    /// run ends before that happens.
    #[must_use]
    pub fn with_merge(mut self, merge: bool) -> Self {
        self.merges = merge;
        self
    }

    /// Whether a run or a job goes on, with a note, after an index that it wrote to was deleted.
    /// By default it fails, since the documents that it counts as written are gone.
    #[must_use]
    pub fn with_allow_missing(mut self, allow: bool) -> Self {
        self.allows_missing = allow;
        self
    }

    /// Saves two requests for each index, for a caller that watches its target's uuid itself.
    #[doc(hidden)]
    #[must_use]
    pub fn without_deletion_check(mut self) -> Self {
        self.notices_deletion = false;
        self
    }

    /// Sends the documents through this ingest pipeline. `_none` skips the index's default one.
    #[must_use]
    pub fn with_pipeline(mut self, name: impl Into<String>) -> Self {
        self.pipeline = Some(name.into());
        self
    }

    /// Skips the default pipeline of one destination from now on. The job's identity stays the same.
    #[doc(hidden)]
    pub fn skip_default_pipeline_of(&self, index: &str) {
        if self.pipeline.is_none() {
            Arc::make_mut(&mut crate::lock(&self.without_pipeline)).insert(index.into());
        }
    }

    /// Whether to gzip requests, which is the default.
    #[must_use]
    pub fn with_gzip(mut self, gzip: bool) -> Self {
        self.gzip = gzip;
        self
    }

    /// The cluster.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Where the records go.
    pub fn index(&self) -> &IndexName {
        &self.index
    }
}
