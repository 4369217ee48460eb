//! The sink of a mirror: it compares with the target, writes to it, or both.

use std::sync::{Arc, Mutex, MutexGuard};

use es_pipe_client::cluster::search::{Hit, IDS_AT_ONCE, Key, Scope};
use es_pipe_core::{
    Action, Error, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo, async_trait,
};
use es_pipe_sinks::{BulkSink, OnConflict};

use super::config::MirrorConfig;
use super::report::Progress;
use super::target::Target;
use crate::compare::{
    Difference, DifferenceFile, DifferenceKind, Differences, DocumentName, Lookup, difference_from,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Writes every document.
    Write,
    /// Writes those that the target lacks, or has otherwise.
    Mend,
    /// Only notes those.
    Check,
    /// Deletes each record's document from the index that the record names.
    Remove,
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Operations that may have reached the target, resends included.
    pub(super) sent: u64,
    pub(super) has_unshown_deletes: bool,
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

pub(super) struct Writer {
    mode: Mode,
    target: Scope,
    is_stream: bool,
    /// Set on opening, in the modes that compare.
    lookup: Option<Lookup>,
    documents: BulkSink,
    deletes: BulkSink,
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
        findings: SharedFindings,
    ) -> Result<Self> {
        let bulk = |name: &str| {
            let sink = BulkSink::new(config.to.client.clone(), name)?;
            Result::<_>::Ok(sink.with_gzip(config.gzip).with_pipeline("_none"))
        };
        let mut documents = bulk(&target.name.replace('{', "{{").replace('}', "}}"))?;
        if target.is_stream {
            documents = documents.with_on_conflict(OnConflict::Skip);
        }
        Ok(Self {
            // A data stream cannot overwrite, so what it holds must be looked up and deleted first.
            mode: if mode == Mode::Write && target.is_stream { Mode::Mend } else { mode },
            target: target.scope(&config.to),
            is_stream: target.is_stream,
            lookup: None,
            documents,
            deletes: bulk("{_index}")?.with_action(Action::Delete),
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
        self.findings.get().sent += records.len() as u64;
        sink.write(records).await
    }

    async fn store(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut outcomes = self.send(&self.documents, records).await?;
        // The stream holds a copy that the lookup could not see yet.
        let is_taken = |outcome: &Outcome| matches!(outcome, Outcome::Skipped | Outcome::InDoubt);
        if self.is_stream && outcomes.iter().any(is_taken) {
            self.target.cluster.refresh(&self.target.index).await?;
            let taken = outcomes.iter_mut().filter(|outcome| is_taken(outcome));
            taken.for_each(|outcome| *outcome = Outcome::retry("its id is taken"));
        }
        self.progress.update(|report| report.written += stored(&outcomes));
        Ok(outcomes)
    }

    async fn compare(&self, lookup: &Lookup, records: &[Record]) -> Result<Vec<Outcome>> {
        let copies = lookup.copies_of(records).await?;
        let mut differing = Vec::new();
        for (nth, record) in records.iter().enumerate() {
            if let Some(difference) = self.difference(record, &copies[nth]) {
                differing.push(nth);
                self.note(&difference);
            }
        }

        let mut outcomes = vec![Outcome::Stored; records.len()];
        if self.mode == Mode::Mend {
            let in_the_way =
                differing.iter().flat_map(|&nth| &copies[nth]).filter(|_| self.is_stream);
            let deletes = in_the_way.map(deletion).collect::<Result<Vec<_>>>()?;
            let deleted = self.send(&self.deletes, &deletes).await?;
            if let Some(failed) = deleted.into_iter().find(|outcome| *outcome != Outcome::Stored) {
                differing.iter().for_each(|&nth| outcomes[nth] = failed.clone());
                return Ok(outcomes);
            }
            let chosen: Vec<_> = differing.iter().map(|&nth| records[nth].clone()).collect();
            for (&nth, outcome) in differing.iter().zip(self.store(&chosen).await?) {
                outcomes[nth] = outcome;
            }
        }
        self.progress.update(|report| report.compared += (records.len() - differing.len()) as u64);
        Ok(outcomes)
    }

    /// A second copy, which a data stream may hold in another backing index, is a difference too.
    fn difference(&self, record: &Record, copies: &[Hit]) -> Option<Difference> {
        let index = &self.target.index;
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

fn stored(outcomes: &[Outcome]) -> u64 {
    let is_stored = |outcome: &&Outcome| matches!(outcome, Outcome::Stored | Outcome::Overwritten);
    outcomes.iter().filter(is_stored).count() as u64
}

/// The record that deletes a document that was found in the target.
pub(super) fn deletion(hit: &Hit) -> Result<Record> {
    let mut record = Record::parse("{}")?.with_id(&hit.key.id);
    record.set_routing(hit.key.routing.clone());
    record.set_index(Some(hit.index.clone()));
    Ok(record)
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
        let name = format!("{}/{}", self.target.cluster.client, self.target.index);
        let info = SinkInfo::new(name).with_resend(Resend::Safe);
        match self.mode {
            Mode::Write | Mode::Remove => info.with_order(Order::PerKey),
            Mode::Mend | Mode::Check => {
                info.with_order(Order::PerKeyDistinct).with_max_records(IDS_AT_ONCE)
            }
        }
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        if matches!(self.mode, Mode::Mend | Mode::Check) {
            self.lookup = Some(Lookup::new(self.target.clone()).await?);
        }
        if matches!(self.mode, Mode::Write | Mode::Mend) {
            self.documents.open(context).await?;
        }
        if self.mode == Mode::Remove || (self.mode == Mode::Mend && self.is_stream) {
            self.deletes.open(context).await?;
        }
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        match self.mode {
            Mode::Remove => self.deletes.prepare(record),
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
            let outcomes = self.send(&self.deletes, records).await?;
            self.progress.update(|report| report.deleted += stored(&outcomes));
            return Ok(outcomes);
        }
        match &self.lookup {
            Some(lookup) => self.compare(lookup, records).await,
            None => self.store(records).await,
        }
    }
}
