//! Compares indices with the input that was written to them.
//!
//! A record counts only in its target: the index, alias or data stream that the output's name gives
//! it. The documents of an index all have ids, so they are looked up. Any other input is compared
//! by reading the targets back.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::IDS_AT_ONCE;
use es_pipe_core::{
    Order, Outcome, Record, Resend, Result, RetryPolicy, Sink, SinkInfo, async_trait,
};
use es_pipe_lifecycle::compare::{DifferenceKind, Differences, Lookup, Targets, difference_from};
use es_pipe_sinks::IndexName;
use es_pipe_sources::IndexSource;

use super::IndexOutput;
use crate::endpoint::stored_indices;
use crate::input::Input;
use crate::lock;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};
use crate::verify::Spool;

pub(super) async fn verifier(output: &IndexOutput, input: &dyn Input) -> Result<Box<dyn Verifier>> {
    let source = (input as &dyn Any).downcast_ref::<IndexSource>();
    let sources = match (source, stored_indices(input)) {
        (Some(source), _) => open_indices(source, &output.retry).await?,
        (_, Some(stored)) => stored.names_with_documents().map(String::from).collect(),
        _ => BTreeSet::new(),
    };
    let to = Cluster::new(output.client.clone(), output.retry.clone());
    let targets = Arc::new(Targets::new(to, output.index(), &sources));
    targets.check_rights().await?;
    let by_reading = ByReading { index: output.index().clone(), targets };
    let documents: Box<dyn Verifier> = match source {
        Some(source) => {
            Box::new(ById { source: source.clone(), sources: sources.clone(), by_reading })
        }
        None => Box::new(by_reading),
    };
    super::answers::after(documents, output, input, &sources)
}

async fn open_indices(source: &IndexSource, retry: &RetryPolicy) -> Result<BTreeSet<String>> {
    Cluster::new(source.client().clone(), retry.clone()).open_indices(source.indices()).await
}

struct ByReading {
    index: IndexName,
    targets: Arc<Targets>,
}

impl ByReading {
    async fn read_both_sides<'a>(&self, input: &'a SecondReading) -> Result<Spool<'a>> {
        let spool = Spool::new(input)?;
        let index = self.index.clone();
        let targets = Arc::clone(&self.targets);
        let with_target = move |record: Record| {
            let target = index.for_record(&record)?.into_owned();
            targets.add(&target);
            Ok((record, Some(target)))
        };
        spool.add_input(with_target).await?;
        for target in self.targets.all().await? {
            let written = IndexSource::builder(target.cluster.client, &target.index).build()?;
            spool.add_output(&written, Some(target.index)).await?;
        }
        Ok(spool)
    }
}

#[async_trait]
impl Verifier for ByReading {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let found = self.read_both_sides(input).await?.compare().await?;
        Ok(Verification::of(&found))
    }
}

struct ById {
    source: IndexSource,
    /// Its indices before anything was written.
    sources: BTreeSet<String>,
    /// Names the documents that only the output has, if a count shows that there are any.
    by_reading: ByReading,
}

#[async_trait]
impl Verifier for ById {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let ByReading { index, targets } = &self.by_reading;
        // The input's pattern may match the targets too by now.
        let new_sources = &open_indices(&self.source, input.retry_policy()).await? - &self.sources;
        let input = input.without_indices(&new_sources & &targets.open_indices().await?);

        let found = Arc::new(Mutex::new(Differences::new(input.differences.clone())));
        let sink = LookupSink {
            index: index.clone(),
            targets: Arc::clone(targets),
            lookups: Default::default(),
            found: Arc::clone(&found),
        };
        input.read_into(sink).await?;
        let mut found = std::mem::take(&mut *lock(&found));
        if self.source.is_filtered() || !input.shard().is_whole() {
            return Ok(Verification::of(&found));
        }

        let mut held = 0;
        for target in targets.all().await? {
            held += target.count().await?;
        }
        let looked_up = found.same() + found.count(DifferenceKind::Different);
        if held != looked_up {
            found = self.by_reading.read_both_sides(&input).await?.add_extras_to(found).await?;
            let named = found.count(DifferenceKind::Extra);
            found.add_unnamed(DifferenceKind::Extra, held.saturating_sub(looked_up + named));
        }
        Ok(Verification::of(&found))
    }
}

/// A sink that looks each record up in its target, and stores nothing.
struct LookupSink {
    index: IndexName,
    targets: Arc<Targets>,
    /// By the name of the target, with `None` for one that does not exist.
    lookups: tokio::sync::Mutex<BTreeMap<String, Option<Arc<Lookup>>>>,
    found: Arc<Mutex<Differences>>,
}

impl LookupSink {
    async fn lookup_in(&self, target: &str) -> Result<Option<Arc<Lookup>>> {
        let mut lookups = self.lookups.lock().await;
        if !lookups.contains_key(target) {
            self.targets.add(target);
            let lookup = match self.targets.find(target).await? {
                Some(scope) => Some(Arc::new(Lookup::new(scope).await?)),
                None => None,
            };
            lookups.insert(target.into(), lookup);
        }
        Ok(lookups[target].clone())
    }
}

#[async_trait]
impl Sink for LookupSink {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("the comparison")
            .with_order(Order::Any)
            .with_resend(Resend::Safe)
            .with_max_records(IDS_AT_ONCE)
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.index.for_record(record).err().map(|error| Outcome::rejected(error.to_string()))
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut by_target = BTreeMap::<_, Vec<Record>>::new();
        for record in records {
            by_target.entry(self.index.for_record(record)?).or_default().push(record.clone());
        }
        // Nothing is counted until every search is answered, since the runner may send it all again.
        let mut differences = Vec::new();
        for (target, records) in &by_target {
            let copies = match self.lookup_in(target).await? {
                Some(lookup) => lookup.copies_of(records).await?,
                None => vec![Vec::new(); records.len()],
            };
            for (record, copies) in records.iter().zip(copies) {
                differences.extend(difference_from(record, &copies, target));
            }
        }
        let mut found = lock(&self.found);
        found.add_same((records.len() - differences.len()) as u64);
        for difference in &differences {
            found.add(difference);
        }
        Ok(vec![Outcome::Skipped; records.len()])
    }
}
