//! Where each record stands in a checkpointed job: its number, its derived id, and whether it is a
//! replay.

use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::job::{ClaimedJob, random_token};
use crate::checkpoint::state::{Partition, remember_retired, saved_position};
use crate::ledger::PartitionMark;
use crate::record::DerivedId;
use crate::{Batch, Error, ErrorKind, Record, Result};

pub(super) struct Numbering {
    /// The job's token, if the sink wants ids derived from it.
    token: Option<Arc<str>>,
    read_in: HashMap<Arc<str>, u64>,
    retired: VecDeque<Arc<str>>,
    read: u64,
    send_limit: u64,
    /// The last batch's partition, if it gave a position that is not provisional.
    firm_in: Option<Arc<str>>,
}

/// The place of one batch.
pub(super) struct BatchPlace {
    pub(super) mark: Option<PartitionMark>,
    /// The batch starts a stretch that may have to be undone, so what precedes it is saved first.
    pub(super) needs_save_before: bool,
    /// How many of its first items an earlier run may have sent.
    replays: u64,
    token: Option<Arc<str>>,
    partition: Arc<str>,
    was_retired: bool,
    first: u64,
    ids: OnceCell<Ids>,
}

impl Numbering {
    pub(super) fn new(job: &ClaimedJob, derives_ids: bool) -> Self {
        let progress = job.progress();
        let partitions = progress.partitions.iter();
        Self {
            token: derives_ids.then(|| job.token().into()),
            read_in: partitions.map(|(name, saved)| (Arc::clone(name), saved.read)).collect(),
            retired: progress.retired.clone(),
            read: progress.counts.read,
            send_limit: job.send_limit(),
            firm_in: None,
        }
    }

    pub(super) fn place(&mut self, batch: &Batch) -> BatchPlace {
        let (partition, first) = match self.read_in.remove_entry(batch.partition()) {
            Some(known) => known,
            None => (batch.partition().into(), 0),
        };
        let name = Arc::clone(&partition);
        let read = first + batch.len() as u64;
        let was_retired = self.retired.contains(&name);
        let mark = if batch.is_retiring() {
            remember_retired(&mut self.retired, Arc::clone(&name));
            Some(PartitionMark::Retired(name))
        } else {
            self.read_in.insert(Arc::clone(&name), read);
            match &batch.position {
                Some(at) => {
                    let position = saved_position(&at.value);
                    let provisional = at.provisional;
                    Some(PartitionMark::At(name, Partition { position, read, provisional }))
                }
                None => (!batch.is_empty()).then_some(PartitionMark::Unpositioned(name)),
            }
        };
        let replays = self.send_limit.saturating_sub(self.read);
        self.read += batch.len() as u64;
        BatchPlace {
            mark,
            needs_save_before: self.follows_last_firm_position(batch, &partition),
            replays,
            token: self.token.clone(),
            partition,
            was_retired,
            first,
            ids: OnceCell::new(),
        }
    }

    fn follows_last_firm_position(&mut self, batch: &Batch, partition: &Arc<str>) -> bool {
        let is_provisional = match batch.is_retiring() {
            true => Some(false),
            false => batch.position.as_ref().map(|position| position.provisional),
        };
        let firm_in = (is_provisional == Some(false)).then(|| Arc::clone(partition));
        let before = std::mem::replace(&mut self.firm_in, firm_in);
        before.is_some_and(|before| is_provisional.unwrap_or(before != *partition))
    }
}

impl BatchPlace {
    /// For the `copy`th record that the transforms made of item `number` of the batch.
    #[inline]
    pub(super) fn stamp(&self, record: &mut Record, number: u64, copy: usize) -> Result<()> {
        if let Some(token) = self.token.as_ref().filter(|_| record.id().is_none()) {
            if self.was_retired {
                return Err(self.reused());
            }
            let ids = self.ids.get_or_init(|| Ids::new(token, &self.partition, self.first));
            record.set_derived_id(ids.derive(number), copy);
        }
        if number < self.replays {
            record.mark_replayed();
        }
        Ok(())
    }

    fn reused(&self) -> Error {
        let message = format!(
            "the source retired the partition {:?} and now uses its name again, so new records \
             would overwrite old ones; give each partition a name of its own, or each record an id",
            self.partition
        );
        Error::new(ErrorKind::Input, message)
    }
}

/// The ids of one batch, or of a whole run without a checkpoint. They are stored in users' indices,
/// so the recipe can never change.
pub(super) struct Ids {
    /// Its first twelve characters are set.
    template: DerivedId,
    first: u64,
}

impl Ids {
    /// Ids that no other run has, so that a second run adds its records as the store's own ids would.
    pub(super) fn of_one_run() -> Self {
        Self::new(&random_token(), "", 0)
    }

    fn new(token: &str, partition: &str, first: u64) -> Self {
        let hash = Sha256::digest(format!("{token}\0{partition}"));
        let mut template = DerivedId::default();
        let _ = URL_SAFE_NO_PAD.encode_slice(&hash[..9], &mut template);
        Self { template, first }
    }

    /// A shared prefix and a rising number are what Lucene looks up fastest.
    pub(super) fn derive(&self, number: u64) -> DerivedId {
        let mut id = self.template;
        let _ =
            URL_SAFE_NO_PAD.encode_slice(&(self.first + number).to_be_bytes()[2..], &mut id[12..]);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_ids_keep_their_recipe() {
        let ids = Ids::new("0123456789abcdef", "a.ndjson", 60);
        let id = |copy| {
            let mut record = Record::parse("{}").unwrap();
            record.set_derived_id(ids.derive(4), copy);
            record.id().filter(|_| record.has_derived_id()).unwrap().to_owned()
        };
        assert_eq!([id(0), id(2)], ["mf3HfhzkXl-BAAAAAABA", "mf3HfhzkXl-BAAAAAABA.2"]);
    }
}
