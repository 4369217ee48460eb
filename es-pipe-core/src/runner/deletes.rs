//! What a run must hold to, so that each delete finds its document and reaches a sink that takes it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Batch, Error, ErrorKind, MetadataField, Outcome, Record, Rejection, Result};
use crate::{SinkInfo, SourceInfo};

/// Refuses a source of changes with a sink that cannot follow them.
pub(super) fn check_pairing(source: &SourceInfo, sink: &SinkInfo) -> Result<()> {
    match sink.why_no_changes().filter(|_| source.gives_deletes()) {
        Some(why) => Err(Error::usage(cannot_follow(source.name(), sink, why))),
        None => Ok(()),
    }
}

/// The same for a record of a source that has not declared them. `settled` is what the sink's
/// `prepare` has said, which may reject a lone delete.
#[inline]
pub(super) fn check_record(
    record: &Record,
    settled: Option<&Outcome>,
    sink: &SinkInfo,
) -> Result<()> {
    let Some(why) = sink.why_no_changes() else { return Ok(()) };
    let message = if record.is_change() {
        cannot_follow(record.location().input().unwrap_or("the input"), sink, why)
    } else if record.is_delete()
        && !sink.takes_deletes()
        && !matches!(settled, Some(Outcome::Rejected(_)))
    {
        let id = record.id().unwrap_or_default();
        format!("the input has a delete, of the _id {id:?}, but {} takes no deletes", sink.name())
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Output, message))
}

fn cannot_follow(source: &str, sink: &SinkInfo, why: &str) -> String {
    format!("{source} gives changes and deletes, which {} cannot follow: {why}", sink.name())
}

/// A batch of a source that gives deletes, with each record marked as a change.
pub(super) fn as_changes(mut batch: Batch) -> Batch {
    for item in &mut batch.items {
        match item {
            Ok(record) if record.id().is_some() => record.set_change(true),
            Ok(record) => {
                let reason = "it has no _id, so no later change or delete could find it";
                *item = Err(Rejection::of_record(record.clone(), reason));
            }
            Err(_) => {}
        }
    }
    batch
}

/// Stands around each transform of a run.
#[derive(Default)]
pub(super) struct DeleteGuard {
    /// A delete has passed a transform unseen.
    has_passed_delete: AtomicBool,
    /// Such a transform has given a document another id, routing or index.
    has_moved_document: AtomicBool,
}

/// What must be remembered of a record to judge what a transform makes of it.
pub(super) enum Before {
    Nothing,
    /// A change, in a transform that answers for its own deletes.
    TrustedChange,
    Change(Record),
    /// The address of a document that a delete may name.
    Address(u64),
}

impl Before {
    #[inline]
    pub(super) fn of(record: &Record, takes_deletes: bool) -> Self {
        match (record.is_change(), takes_deletes) {
            (true, true) => Self::TrustedChange,
            (true, false) => Self::Change(record.clone()),
            (false, false) if record.id().is_some() && !record.has_generated_id() => {
                Self::Address(address(record))
            }
            (false, _) => Self::Nothing,
        }
    }
}

impl DeleteGuard {
    /// Notes that a delete goes around a transform.
    pub(super) fn pass_delete(&self) -> Result<()> {
        self.has_passed_delete.store(true, SeqCst);
        self.check()
    }

    /// Judges and completes `made`, which a transform has made of one record.
    #[inline]
    pub(super) fn after(&self, before: Before, made: &mut Vec<Record>) -> Result<()> {
        match before {
            Before::Nothing => return Ok(()),
            Before::Address(old) => {
                let is_news = !self.has_moved_document.load(SeqCst);
                if is_news && made.iter().any(|new| address(new) != old) {
                    self.has_moved_document.store(true, SeqCst);
                    return self.check();
                }
                return Ok(());
            }
            Before::TrustedChange => {}
            // The output may hold an earlier state of the document, which did pass.
            Before::Change(old) if made.is_empty() => made.push(old.into_delete()),
            Before::Change(old) => check_same_document(&old, made)?,
        }
        made.iter_mut().for_each(|new| new.set_change(true));
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if self.has_passed_delete.load(SeqCst) && self.has_moved_document.load(SeqCst) {
            return Err(lost_deletes(
                "a transform changes the _id, _routing or _index of documents",
            ));
        }
        Ok(())
    }
}

fn check_same_document(old: &Record, made: &[Record]) -> Result<()> {
    let id = old.id().unwrap_or_default();
    let [new] = made else {
        return Err(lost_deletes(&format!("a transform splits the document {id:?}")));
    };
    let differs = |&field: &MetadataField| old.metadata_value(field) != new.metadata_value(field);
    match MetadataField::ALL.into_iter().find(differs).map(MetadataField::name) {
        Some(field) => {
            Err(lost_deletes(&format!("a transform changes the {field} of the document {id:?}")))
        }
        None => Ok(()),
    }
}

fn lost_deletes(cause: &str) -> Error {
    let effect = "so a delete from the input could not find what was written";
    Error::usage(format!("{cause}, {effect}; leave that transform out")).ending_the_run()
}

fn address(record: &Record) -> u64 {
    MetadataField::ALL.into_iter().fold(0, |seed, field| {
        xxh3_64_with_seed(record.metadata_value(field).unwrap_or_default().as_bytes(), seed)
    })
}
