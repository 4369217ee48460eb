//! The documents that the options choose, and counting them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::{Page, PageSizer};
use es_pipe_core::{Error, ErrorKind, Remedy, Result, SourceContext};
use serde::Deserialize;
use serde_json::{Value, json};

use super::options::Options;
use super::order::{Order, SortValues, Unit};
use super::query::{all_of, follows_the_clock, millis_bound, time_bound};
use super::survey::{DEFAULT_TIME_FIELD, Survey};

/// A lane has a page in flight while the last one is read, and ties may be kept back.
const PAGES_HELD: usize = 3;

/// What one run reads: the options, fitted to the indices that the survey found.
#[derive(Debug)]
pub(super) struct ReadScope {
    pub(super) cluster: Cluster,
    pub(super) options: Arc<Options>,
    pub(super) context: SourceContext,
    pub(super) survey: Survey,
    pub(super) order: Arc<Order>,
    /// The user's `search_after`.
    pub(super) start: SortValues,
    pub(super) time_field: String,
    pub(super) sizer: Arc<Mutex<PageSizer>>,
}

/// The documents of one index that match a query.
#[derive(Debug, Deserialize)]
pub(super) struct Matches {
    #[serde(rename = "key")]
    pub(super) index: String,
    #[serde(rename = "doc_count")]
    pub(super) count: u64,
    /// The inner aggregations, by name.
    #[serde(flatten)]
    pub(super) inner: BTreeMap<String, Value>,
}

impl ReadScope {
    pub(super) async fn survey(options: Arc<Options>, context: &SourceContext) -> Result<Self> {
        let cluster = Cluster::new(options.client.clone(), context.retry_policy().clone());
        let survey = Survey::take(&cluster, &options).await?;
        let order = Arc::new(Order::new(&options.sort, |field| survey.types_of(field)));
        let sorted_by = order.position_field().filter(|_| order.first_unit().is_time());
        let time_field = options.time_field.as_deref().or(sorted_by).unwrap_or(DEFAULT_TIME_FIELD);

        let limit = options.limit.filter(|_| options.search_after.is_empty());
        let limit = limit.and_then(|limit| usize::try_from(limit.max(1)).ok());
        let mut most = options.page_size.min(limit.unwrap_or(usize::MAX));
        if context.is_checkpointed() {
            most = most.min(context.batch_records());
        }
        let scope = Self {
            context: context.clone(),
            start: order.start(&options.search_after),
            time_field: time_field.to_owned(),
            sizer: Arc::new(Mutex::new(PageSizer::new(most))),
            cluster,
            options,
            survey,
            order,
        };
        tokio::try_join!(scope.check_sort(), scope.check_time_field())?;
        Ok(scope)
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.context.read_ahead_bytes() / PAGES_HELD
    }

    /// Fails if the server refuses the sort, as it does for a text field.
    async fn check_sort(&self) -> Result<()> {
        if !self.order.is_empty() {
            let body = json!({"size": 0, "query": {"match_all": {}}, "sort": self.order.dsl()});
            self.search(&self.options.indices, None, body).await?;
        }
        Ok(())
    }

    /// Fails unless the time field is a date. A range on another type would silently match nothing,
    /// or compare text.
    async fn check_time_field(&self) -> Result<()> {
        let Options { since, until, indices, .. } = &*self.options;
        let field = &self.time_field;
        let types = self.survey.types_of(field);
        let is_wrong = match Unit::of(&types) {
            _ if since.is_none() && until.is_none() => false,
            Unit::Unmapped => self.count(Vec::new()).await? > 0,
            unit => !unit.is_time(),
        };
        if !is_wrong {
            return Ok(());
        }
        let found = match Vec::from_iter(types).join(" and ") {
            none if none.is_empty() => format!("{indices} has no field {field:?}"),
            types => format!("{field:?} in {indices} is of type {types}, not a date"),
        };
        let message = format!("{found}, so the start and end times have nothing to go by");
        Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("time_field")))
    }

    /// The filters of the options but for the end time.
    pub(super) fn filters_without_end(&self) -> Vec<Value> {
        let Options { query, since, .. } = &*self.options;
        let since = since.iter().map(|time| time_bound(&self.time_field, "gte", time));
        query.iter().map(|query| query.0.clone()).chain(since).collect()
    }

    /// The filters of the options. `until` is the millisecond that a moving end stands for.
    pub(super) fn filters(&self, until: Option<i64>) -> Vec<Value> {
        let mut filters = self.filters_without_end();
        filters.extend(match until {
            Some(millis) => Some(self.time_range("lt", millis)),
            None => self.options.until.as_ref().map(|end| time_bound(&self.time_field, "lt", end)),
        });
        filters
    }

    pub(super) fn time_range(&self, operator: &str, millis: i64) -> Value {
        millis_bound(&self.time_field, operator, millis.into())
    }

    /// Whether no document can come to match the query without being written.
    pub(super) fn is_steady(&self) -> bool {
        !self.options.query.iter().any(|query| follows_the_clock(&query.0))
    }

    /// The millisecond that an end such as `now-5m` stands for at present, by the server's clock.
    pub(super) async fn moving_end(&self) -> Result<Option<i64>> {
        let until = self.options.until.as_deref().filter(|until| until.starts_with("now"));
        let Some(until) = until else { return Ok(None) };
        // A field that no index has, so that no mapping bears on the answer.
        let range = json!({"field": "es_pipe_now", "ranges": [{"to": until}]});
        let aggs = json!({"end": {"date_range": range}});
        let body = json!({"size": 0, "query": {"match_none": {}}, "aggs": aggs});
        let page = self.search(&self.options.indices, None, body).await?;
        let millis = page.aggregations["end"]["buckets"][0]["to"].as_f64();
        Ok(Some(millis.ok_or_else(|| self.unusable("the time that it ends at"))? as i64))
    }

    pub(super) async fn count(&self, filters: Vec<Value>) -> Result<u64> {
        let body = json!({"size": 0, "track_total_hits": true, "query": all_of(filters)});
        let page = self.search(&self.options.indices, None, body).await?;
        page.total.ok_or_else(|| self.unusable("its total"))
    }

    /// The shards that a search looks at.
    pub(super) async fn shards_searched(&self, indices: &str, shard: Option<u32>) -> Result<u32> {
        let body = json!({"size": 0, "query": {"match_none": {}}});
        Ok(self.search(indices, shard, body).await?.shards.total)
    }

    /// The matches in all shards, or in those with one number. Indices with none are left out.
    pub(super) async fn count_by_index(
        &self,
        shard: Option<u32>,
        filters: Vec<Value>,
        inner: Value,
    ) -> Result<Vec<Matches>> {
        // One more than are known, so that a new index shows.
        let terms = json!({"field": "_index", "size": self.survey.indices.len() + 1});
        let aggs = json!({"indices": {"terms": terms, "aggs": inner}});
        let body =
            json!({"size": 0, "track_total_hits": true, "query": all_of(filters), "aggs": aggs});
        let page = self.search(&self.options.indices, shard, body).await?;
        // An alias may route to no shard with this number, and then there is no aggregation.
        if page.total == Some(0) {
            return Ok(Vec::new());
        }
        let unusable = || self.unusable("the count of each index");
        let matches = Vec::<Matches>::deserialize(&page.aggregations["indices"]["buckets"]);
        let matches = matches.map_err(|_| unusable())?;
        if let Some(Matches { index, .. }) =
            matches.iter().find(|m| !self.survey.has_index(&m.index))
        {
            let message = format!("{index} has joined {} just now", self.options.name());
            return Err(Error::new(ErrorKind::SnapshotLost, message));
        }
        let counted: u64 = matches.iter().map(|matches| matches.count).sum();
        if page.total.is_none_or(|total| counted < total) { Err(unusable()) } else { Ok(matches) }
    }

    /// A page with no hits, whose shards all answered.
    async fn search(&self, indices: &str, shard: Option<u32>, body: Value) -> Result<Page> {
        let request = self.survey.searches.search(indices, shard).json(&body);
        let attempt = || async { Page::read(request.send().await?).await?.complete() };
        self.cluster.with_retries(attempt).await
    }

    fn unusable(&self, what: &str) -> Error {
        let name = self.options.name();
        let message = format!("a search of {name} did not give {what}; check any proxy on the way");
        Error::new(ErrorKind::Input, message)
    }
}
