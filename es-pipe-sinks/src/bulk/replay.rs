//! Records that may be stored already: finding their earlier copies, so that a rollover doubles
//! none unseen and a real conflict does not pass for one.

use std::collections::{BTreeMap, HashMap};

use es_pipe_core::{Action, Outcome, Record, Result};

use super::baseline::{self, IndexState, Written};
use super::item::Item;
use super::lookup::{self, Held};
use super::{BulkSink, OnConflict, operation};

/// With more indices than this to search, replays are counted instead.
const MOST_INDICES_SEARCHED: usize = 50;

/// What a search for a record's earlier copy, behind an alias or in a data stream, has found.
#[derive(Clone, PartialEq)]
pub(super) enum EarlierCopy {
    Absent,
    /// The record is there, and counts so without being sent.
    Present(Outcome),
    NotRuledOut,
}

/// A document with a record's id.
#[derive(Clone, Copy)]
struct Namesake {
    written: Written,
    has_same_text: bool,
}

impl Namesake {
    /// A generated id names one place in the input, whatever an ingest pipeline made of the text.
    fn is_copy_of(self, record: &Record) -> bool {
        match self.written {
            Written::BeforeRun => false,
            Written::SinceRunStarted => self.has_same_text || record.has_generated_id(),
            Written::Unknown => self.has_same_text,
        }
    }
}

impl BulkSink {
    /// Each index has its own ids, so after a rollover a replay would be stored beside its copy.
    pub(super) async fn earlier_copies(
        &self,
        records: &[Record],
        actions: &[Action],
    ) -> Result<Vec<EarlierCopy>> {
        let mut by_destination = BTreeMap::<_, Vec<_>>::new();
        let mut uses = HashMap::new();
        for (at, record) in records.iter().enumerate() {
            *uses.entry(record.id()).or_insert(0) += 1;
            let may_add = !matches!(actions[at], Action::Delete | Action::Update);
            if record.is_replayed() && record.id().is_some() && may_add {
                let destination = operation::destination(record, &self.index)?;
                by_destination.entry(destination).or_default().push(at);
            }
        }
        let mut copies = vec![EarlierCopy::NotRuledOut; records.len()];
        for (destination, places) in by_destination {
            let Some(indices) = self.indices_to_search(&destination).await? else { continue };
            let replays: Vec<_> = places.iter().map(|&at| &records[at]).collect();
            for (at, found) in places.into_iter().zip(self.search(&indices, &replays).await?) {
                let record = &records[at];
                let action = actions[at];
                // Leaving out one of several records of an id could let an earlier one win.
                let is_whole =
                    matches!(action, Action::Index | Action::Create) && uses[&record.id()] == 1;
                copies[at] = match found.as_deref() {
                    Some([]) => EarlierCopy::Absent,
                    Some(_) if record.has_derived_id() => EarlierCopy::Present(Outcome::Stored),
                    Some([only])
                        if is_whole && action == Action::Create && only.is_copy_of(record) =>
                    {
                        EarlierCopy::Present(Outcome::InDoubt)
                    }
                    Some([only]) if is_whole && only.has_same_text && only.is_copy_of(record) => {
                        EarlierCopy::Present(Outcome::Overwritten)
                    }
                    _ => EarlierCopy::NotRuledOut,
                };
            }
        }
        Ok(copies)
    }

    /// `None` for a plain index, which needs no search, and where a search cannot be made.
    async fn indices_to_search(&self, destination: &str) -> Result<Option<Vec<IndexState>>> {
        let Some(mut indices) = baseline::indices(&self.client, destination).await? else {
            return Ok(None);
        };
        if indices.iter().any(|index| index.name == destination) {
            return Ok(None);
        }
        indices.retain(|index| !self.baseline.as_ref().is_some_and(|it| it.is_untouched(index)));
        Ok(Some(indices).filter(|indices| indices.len() <= MOST_INDICES_SEARCHED))
    }

    /// The namesakes of each record, or `None` if any index would not say.
    async fn search(
        &self,
        indices: &[IndexState],
        records: &[&Record],
    ) -> Result<Vec<Option<Vec<Namesake>>>> {
        let mut all = vec![Some(Vec::new()); records.len()];
        for index in indices {
            let held = lookup::held(&self.client, &index.name, records).await?;
            for (found, held) in all.iter_mut().zip(held) {
                match (found, held) {
                    (found, Held::Unknown) => *found = None,
                    (Some(found), held) => {
                        found.extend(self.namesake(held, Some(&index.uuid), None))
                    }
                    (None, _) => {}
                }
            }
        }
        Ok(all)
    }

    fn namesake(&self, held: Held, uuid: Option<&str>, shard: Option<&str>) -> Option<Namesake> {
        let Held::Document { seq_no, has_same_text, .. } = held else { return None };
        let written = match (&self.baseline, uuid, seq_no) {
            (Some(baseline), Some(uuid), Some(seq_no)) => baseline.written(uuid, shard, seq_no),
            _ => Written::Unknown,
        };
        Some(Namesake { written, has_same_text })
    }

    /// Gives the outcomes of the replays at `places`, whose `create` found their ids taken.
    pub(super) async fn judge_taken_ids(
        &self,
        places: Vec<usize>,
        records: &[Record],
        items: &[Item],
        outcomes: &mut [Outcome],
    ) -> Result<()> {
        let mut by_index = BTreeMap::<_, Vec<_>>::new();
        for at in places {
            let index = match items[at].index() {
                Some(index) => index.into(),
                None => operation::destination(&records[at], &self.index)?,
            };
            by_index.entry(index).or_default().push(at);
        }
        for (index, places) in by_index {
            let replays: Vec<_> = places.iter().map(|&at| &records[at]).collect();
            let held = lookup::held(&self.client, &index, &replays).await;
            for (nth, at) in places.into_iter().enumerate() {
                outcomes[at] = match &held {
                    Ok(held) => self.judge_taken_id(&records[at], &items[at], held[nth]),
                    Err(error) => Outcome::retry(format!("{error:#}")),
                };
            }
        }
        Ok(())
    }

    fn judge_taken_id(&self, record: &Record, item: &Item, held: Held) -> Outcome {
        let (uuid, shard) = item.failed_shard().unzip();
        let doubt = match (self.namesake(held, uuid, shard), self.on_conflict) {
            (Some(found), _) if found.is_copy_of(record) => return Outcome::InDoubt,
            (None, OnConflict::Skip) => return Outcome::InDoubt,
            (Some(_), OnConflict::Skip) => return Outcome::Skipped,
            (Some(Namesake { written: Written::BeforeRun, .. }), _) => "",
            (Some(_), _) => "; its text is not this record's, unless an ingest pipeline changed it",
            (None, _) => "; it may be this record from before an interruption, but cannot be read",
        };
        Outcome::Rejected(item.reason() + doubt)
    }
}
