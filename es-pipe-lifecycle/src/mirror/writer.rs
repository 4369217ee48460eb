//! The sink of a mirror: it compares with the target, writes to it, or both.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use es_pipe_client::cluster::search::{Hit, IDS_AT_ONCE, Key, Scope};
use es_pipe_core::{
    Error, ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
    async_trait,
};
use es_pipe_sinks::{BackingWriter, BulkSink, IfUnchanged, OnConflict};
use serde_json::json;

use super::config::MirrorConfig;
use super::report::Progress;
use super::target::Target;
use super::{joint_write, safety, versions};
use crate::compare::{
    Difference, DifferenceFile, DifferenceKind, Differences, DocumentName, Lookup, difference_from,
};
use crate::replace::check_shrink;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Writes every document.
    Write,
    /// Writes those that the target lacks, or has otherwise.
    Mend,
    /// Only notes those.
    Check,
    /// Takes deletes, and removes those of their documents that the target holds.
    Remove,
}

/// Our operations on a target, resends included. Each that is applied takes a sequence number.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sent {
    pub(super) applied: u64,
    /// Those that may or may not have taken one.
    pub(super) in_doubt: u64,
}

impl Sent {
    /// What a request of this many `operations` came to.
    fn of(operations: u64, result: &Result<Vec<Outcome>>) -> Self {
        let mut sent = Self::default();
        match result {
            Ok(outcomes) => {
                for outcome in outcomes {
                    match outcome {
                        Outcome::Stored | Outcome::Overwritten | Outcome::MaybeDuplicated => {
                            sent.applied += 1;
                        }
                        Outcome::Retry(_) | Outcome::Skipped | Outcome::InDoubt => {}
                        // A document that Lucene itself rejects has taken a number too.
                        _ => sent.in_doubt += 1,
                    }
                }
            }
            Err(error) if error.kind().stored_nothing() => {}
            Err(_) => sent.in_doubt = operations,
        }
        sent
    }
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) sent: Sent,
    pub(super) deleted: u64,
    pub(super) has_unshown_deletes: bool,
    /// The target's mark may hold a setting that the pair does not know of.
    pub(super) has_held_a_setting: bool,
    /// A joint request has not stored all that it had for this target, whose writes now go alone.
    writes_alone: bool,
    /// What [`Mode::Check`] has found.
    pub(super) differences: Option<Differences>,
}

/// Clones share the findings.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedFindings(Arc<Mutex<Findings>>);

impl SharedFindings {
    pub(super) fn get(&self) -> MutexGuard<'_, Findings> {
        crate::lock(&self.0)
    }
}

/// What keeps deletes from emptying a target whose source has lost much by accident.
pub(super) struct LossGuard {
    pub(super) source: Scope,
    /// The target's count, from which its loss is measured.
    pub(super) peak_count: u64,
    pub(super) may_be_empty: bool,
    pub(super) max_shrink: Option<f64>,
}

impl LossGuard {
    async fn check(&self, target: &str) -> Result<()> {
        let left = self.source.count().await?;
        check_shrink(target, self.peak_count, left, self.max_shrink)?;
        if left == 0 && !self.may_be_empty && self.max_shrink != Some(1.0) {
            return Err(safety::emptied(&self.source.index, target));
        }
        Ok(())
    }
}

/// A record that the target lacks, or has otherwise.
struct Differing<'a> {
    /// Its place in the batch.
    place: usize,
    record: &'a Record,
    /// The target's documents with its key.
    copies: &'a [Hit],
}

pub(super) struct Writer {
    mode: Mode,
    target: Target,
    scope: Scope,
    /// Set on opening, in the modes that compare.
    lookup: Option<Lookup>,
    documents: BulkSink,
    /// Overwrites in the backing index of a data stream that each record names.
    overwrites: BulkSink,
    /// Adds to the backing indices that are older than the write index.
    history: BackingWriter,
    /// Takes deletes, and the writes that go together with those to other targets.
    any_index: BulkSink,
    guard: LossGuard,
    /// Each record has the key that it was read with attached.
    guards_keys: bool,
    findings: SharedFindings,
    differences: Option<DifferenceFile>,
    progress: Progress,
}

impl Writer {
    pub(super) fn new(
        config: &MirrorConfig,
        target: &Target,
        mode: Mode,
        guard: LossGuard,
        findings: SharedFindings,
    ) -> Result<Self> {
        let bulk = |name: &str| {
            let sink = BulkSink::new(config.to.client.clone(), name)?.without_deletion_check();
            // Each source has a target of its own, so no ids need be remembered.
            let sink = sink.with_gzip(config.gzip).with_pipeline("_none").with_merge(true);
            Result::<_>::Ok(sink.with_on_conflict(OnConflict::Skip))
        };
        let name = target.name.replace('{', "{{").replace('}', "}}");
        let documents = bulk(&name)?;
        Ok(Self {
            // A data stream overwrites only in a backing index, so each document must be looked up.
            mode: if mode == Mode::Write && target.is_stream { Mode::Mend } else { mode },
            target: target.clone(),
            scope: target.scope(&config.to),
            lookup: None,
            documents,
            overwrites: bulk("{_index}")?,
            history: BackingWriter::new(config.to.client.clone(), config.gzip)?,
            any_index: bulk("{_index}")?,
            guard,
            guards_keys: mode != Mode::Remove && config.transform.is_some(),
            findings,
            differences: config.differences.clone(),
            progress: config.progress.clone(),
        })
    }

    async fn send(&self, sink: &BulkSink, records: &[Record]) -> Result<Vec<Outcome>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        self.target.look_again(&self.scope.cluster).await?;
        // In doubt from here on, as this future may be dropped.
        let operations = records.len() as u64;
        self.findings.get().sent.in_doubt += operations;
        let to = &self.scope.cluster;
        let mut joint = None;
        if !self.target.is_stream && !self.findings.get().writes_alone {
            joint = joint_write::write(to, &self.any_index, &self.target.name, records).await;
        }
        let is_joint = joint.is_some();
        let mut result = match joint {
            Some(result) => result,
            None => sink.write(records).await,
        };
        let Sent { applied, in_doubt } = Sent::of(operations, &result);
        let mut findings = self.findings.get();
        findings.sent.applied += applied;
        findings.sent.in_doubt = (findings.sent.in_doubt + in_doubt).saturating_sub(operations);
        if is_joint && applied < operations {
            // Alone, a fault of the whole index is told from that of a document.
            findings.writes_alone = true;
            for outcome in result.iter_mut().flatten() {
                if let Outcome::Rejected(why) = outcome {
                    *outcome = Outcome::retry(&*why);
                }
            }
        }
        result
    }

    async fn remove(&self, deletes: &[Record]) -> Result<Vec<Outcome>> {
        // A delete goes by id within a shard, so it could hit the same id under another routing.
        let keys: Vec<_> = deletes.iter().map(Key::of).collect();
        let mut held = self.scope.find(&keys, &json!({ "_source": false })).await?;
        let places: HashMap<_, _> = keys.iter().zip(0..).collect();
        held.retain(|hit| places.contains_key(&hit.key));
        let mut outcomes = vec![Outcome::Stored; deletes.len()];
        if held.is_empty() {
            return Ok(outcomes);
        }
        self.guard.check(&self.target.name).await?;
        self.findings.get().has_unshown_deletes = true;
        let records: Vec<_> = held.iter().map(|hit| delete_of(&hit.key, &hit.index)).collect();
        let sent = self.send(&self.any_index, &records).await?;
        self.findings.get().deleted += stored(&sent);
        self.progress.update(|report| report.deleted += stored(&sent));
        for (hit, outcome) in held.iter().zip(sent).filter(|(_, outcome)| !is_stored(outcome)) {
            outcomes[places[&hit.key]] = outcome;
        }
        Ok(outcomes)
    }

    async fn store(&self, sink: &BulkSink, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut outcomes = self.send(sink, records).await?;
        if !self.target.is_stream && outcomes.contains(&Outcome::Skipped) {
            Box::pin(self.lower_versions(records, &mut outcomes)).await?;
        }
        // The stream holds a copy that the lookup could not see yet.
        let is_taken = |outcome: &Outcome| matches!(outcome, Outcome::Skipped | Outcome::InDoubt);
        if self.target.is_stream && outcomes.iter().any(is_taken) {
            self.scope.cluster.refresh(&self.target.name).await?;
            let taken = outcomes.iter_mut().filter(|outcome| is_taken(outcome));
            taken.for_each(|outcome| *outcome = Outcome::retry("its id is taken"));
        }
        self.progress.update(|report| report.written += stored(&outcomes));
        Ok(outcomes)
    }

    /// Writes again each record that was skipped, since the target has a higher version of it.
    async fn lower_versions(&self, records: &[Record], outcomes: &mut [Outcome]) -> Result<()> {
        self.findings.get().has_held_a_setting = true;
        versions::forget_deletes(&self.target, &self.scope.cluster).await?;
        let skipped = records.iter().zip(outcomes).filter(|(_, it)| **it == Outcome::Skipped);
        let (records, outcomes): (Vec<_>, Vec<_>) =
            skipped.map(|(record, outcome)| (record.clone(), outcome)).unzip();
        let delete = |record| delete_of(&Key::of(record), &self.target.name);
        let deletes: Vec<_> = records.iter().map(delete).collect();
        self.send(&self.any_index, &deletes).await?;
        for (outcome, now) in outcomes.into_iter().zip(self.send(&self.documents, &records).await?)
        {
            *outcome = match now {
                Outcome::Skipped => Outcome::retry("the target has a higher version of it"),
                now => now,
            };
        }
        Ok(())
    }

    async fn compare(&self, lookup: &Lookup, records: &[Record]) -> Result<Vec<Outcome>> {
        let copies = lookup.copies_of(records).await?;
        let mut differing = Vec::new();
        for (nth, record) in records.iter().enumerate() {
            if let Some(difference) = self.difference(record, &copies[nth]) {
                differing.push(Differing { place: nth, record, copies: &copies[nth] });
                self.note(&difference);
            }
        }

        let same = (records.len() - differing.len()) as u64;
        let mut outcomes = vec![Outcome::Stored; records.len()];
        if self.mode == Mode::Mend {
            self.mend(differing, &mut outcomes).await?;
        }
        self.progress.update(|report| report.compared += same);
        Ok(outcomes)
    }

    /// Writes the records, and gives each its outcome.
    async fn mend(&self, differing: Vec<Differing<'_>>, outcomes: &mut [Outcome]) -> Result<()> {
        let (held, new): (Vec<_>, Vec<_>) = differing
            .into_iter()
            .partition(|each| self.target.is_stream && !each.copies.is_empty());
        let place = |record| BackingWriter::place_of(record, &self.target.older_copies);
        let (older, new): (Vec<_>, Vec<_>) =
            new.into_iter().partition(|each| place(each.record).is_some());
        let records: Vec<_> = new.iter().map(|each| each.record.clone()).collect();
        let mut written = self.store(&self.documents, &records).await?;
        let records = older.iter().filter_map(|each| Some((place(each.record)?, each.record)));
        written.extend(self.add_to_history(&Vec::from_iter(records)).await?);
        written.extend(self.overwrite_in_stream(&held).await?);
        for (each, outcome) in new.iter().chain(&older).chain(&held).zip(written) {
            outcomes[each.place] = outcome;
        }
        Ok(())
    }

    /// Stores each record in the older backing index beside it.
    async fn add_to_history(&self, records: &[(&str, &Record)]) -> Result<Vec<Outcome>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        self.target.look_again(&self.scope.cluster).await?;
        // Each may take two operations. They stay in doubt unless all goes well.
        let operations = 2 * records.len() as u64;
        self.findings.get().sent.in_doubt += operations;
        let (outcomes, applied) = self.history.write(records).await?;
        let mut findings = self.findings.get();
        let unstored = records.len() as u64 - stored(&outcomes);
        findings.sent.applied += applied;
        findings.sent.in_doubt = (findings.sent.in_doubt + unstored).saturating_sub(operations);
        self.progress.update(|report| report.written += stored(&outcomes));
        Ok(outcomes)
    }

    /// Stores each record over the first of its copies, so that one which is rejected costs none.
    /// Only then are any further copies deleted.
    async fn overwrite_in_stream(&self, held: &[Differing<'_>]) -> Result<Vec<Outcome>> {
        let mut records = Vec::new();
        for Differing { record, copies, .. } in held {
            records.push(over(record, &copies[0])?);
        }
        let mut outcomes = self.store(&self.overwrites, &records).await?;
        let mut owners = Vec::new();
        let mut deletes = Vec::new();
        for (nth, Differing { copies, .. }) in held.iter().enumerate() {
            for copy in copies[1..].iter().filter(|_| is_stored(&outcomes[nth])) {
                owners.push(nth);
                deletes.push(delete_of(&copy.key, &copy.index));
            }
        }
        for (nth, outcome) in owners.into_iter().zip(self.send(&self.any_index, &deletes).await?) {
            if !is_stored(&outcome) {
                outcomes[nth] = outcome;
            }
        }
        Ok(outcomes)
    }

    /// A second copy, which a data stream may hold in another backing index, is a difference too.
    fn difference(&self, record: &Record, copies: &[Hit]) -> Option<Difference> {
        let index = &self.target.name;
        let extra =
            || Difference::new(DifferenceKind::Extra, DocumentName::of(record, Some(index)));
        difference_from(record, copies, index).or_else(|| (copies.len() > 1).then(extra))
    }

    fn note(&self, difference: &Difference) {
        if self.mode == Mode::Check {
            let first = || Differences::new(self.differences.clone());
            self.findings.get().differences.get_or_insert_with(first).add(difference);
        }
    }
}

fn is_stored(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Stored | Outcome::Overwritten)
}

fn stored(outcomes: &[Outcome]) -> u64 {
    outcomes.iter().filter(|outcome| is_stored(outcome)).count() as u64
}

/// The record that takes the place of `copy` in its backing index.
fn over(record: &Record, copy: &Hit) -> Result<Record> {
    let (Some(seq_no), Some(primary_term)) = (copy.seq_no, copy.primary_term) else {
        let Hit { index, key, .. } = copy;
        let message =
            format!("cannot update {:?} in {index}, which has no sequence numbers", key.id);
        return Err(Error::new(ErrorKind::Output, message));
    };
    let mut record = record.clone();
    record.set_index(Some(copy.index.clone()));
    record.attach(IfUnchanged { seq_no, primary_term });
    Ok(record)
}

pub(super) fn delete_of(key: &Key, index: &str) -> Record {
    let mut record = Record::delete(&key.id);
    record.set_routing(key.routing.clone());
    record.set_index(Some(index.into()));
    record
}

pub(super) fn changes_keys() -> Error {
    Error::usage(
        "a mirror takes no transform that changes an id or a routing, or that drops or adds \
         documents: it could not tell what to delete",
    )
}

#[async_trait]
impl Sink for Writer {
    fn info(&self) -> SinkInfo {
        let name = format!("{}/{}", self.scope.cluster.client, self.target.name);
        let info = SinkInfo::new(name).with_resend(Resend::Safe);
        match self.mode {
            Mode::Write => info.with_order(Order::PerKey),
            Mode::Remove => {
                info.with_order(Order::Any).with_deletes(true).with_max_records(IDS_AT_ONCE)
            }
            Mode::Mend | Mode::Check => {
                info.with_order(Order::PerKeyDistinct).with_max_records(IDS_AT_ONCE)
            }
        }
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        if matches!(self.mode, Mode::Mend | Mode::Check) {
            let lookup = Lookup::new(self.scope.clone()).await?;
            self.lookup = Some(if self.target.is_stream { lookup.with_seq_nos() } else { lookup });
        }
        // Opening asks which names are data streams, which hundreds of plain indices need not.
        if self.scope.cluster.is_gathering() && !self.target.is_stream {
            return Ok(());
        }
        if matches!(self.mode, Mode::Write | Mode::Mend) {
            self.documents.open(context).await?;
        }
        let mends_stream = self.mode == Mode::Mend && self.target.is_stream;
        if mends_stream {
            self.overwrites.open(context).await?;
        }
        if mends_stream || self.mode == Mode::Remove {
            self.any_index.open(context).await?;
        }
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        match self.mode {
            Mode::Remove => self.any_index.prepare(record),
            _ => self.documents.prepare(record),
        }
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let is_as_read = |record: &Record| {
            record.action().is_none() && record.attachment() == Some(&Key::of(record))
        };
        if self.guards_keys && !records.iter().all(is_as_read) {
            return Err(changes_keys());
        }
        if self.mode == Mode::Remove {
            return self.remove(records).await;
        }
        match &self.lookup {
            Some(lookup) => self.compare(lookup, records).await,
            None => self.store(&self.documents, records).await,
        }
    }
}
