//! Joins the entries of the input to those of the target, and notes what differs. It all blocks.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use es_pipe_sources::external_sort::{ExternalSort, Sorted};

use super::SORT_MEMORY;
use super::entry::Entry;

/// Gives one side's entries in their [order](Entry::order), and then `None`.
pub(super) type Entries = Box<dyn FnMut() -> io::Result<Option<Entry>> + Send>;

/// How many documents are of each kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Totals {
    /// The target has them all now.
    pub(super) held: u64,
    pub(super) same: u64,
    pub(super) new: u64,
    pub(super) changed: u64,
    /// Of the changed, those that the target has under another routing.
    pub(super) rerouted: u64,
    pub(super) gone: u64,
}

impl Totals {
    /// The documents of the input.
    pub(super) fn wanted(self) -> u64 {
        self.same + self.new + self.changed
    }
}

pub(super) struct Diff {
    pub(super) totals: Totals,
    /// The records to write, in the input's order.
    pub(super) writes: Sorted,
    /// What follows once all of those are stored.
    pub(super) deletes: Sorted,
    /// The target's entries after both.
    pub(super) ledger: File,
    /// Two different records of the input that have one id, if there are any.
    pub(super) repeated: Option<[Entry; 2]>,
}

/// Of the input's records with one id, the last counts.
pub(super) fn diff(input: Entries, target: Entries) -> io::Result<Diff> {
    let mut input = Side::new(input)?;
    let mut target = Side::new(target)?;
    let mut notes = Notes {
        totals: Totals::default(),
        writes: ExternalSort::new(SORT_MEMORY)?,
        deletes: ExternalSort::new(SORT_MEMORY)?,
        ledger: BufWriter::with_capacity(1 << 16, tempfile::tempfile()?),
        buffer: Vec::new(),
    };
    let mut repeated = None;
    // Each holds the entries of one hash, which is nearly always that of a single id.
    let mut wanted = Vec::<Entry>::new();
    let mut held = Vec::new();
    while let Some(order) = input.order().into_iter().chain(target.order()).min() {
        while let Some(entry) = input.next_of(order)? {
            match wanted.iter_mut().find(|earlier| earlier.key.id == entry.key.id) {
                // A document that has moved to another routing is deleted from its old one.
                Some(earlier) if entry.content.is_none() && earlier.key != entry.key => {}
                Some(earlier) => {
                    let differs = earlier.content != entry.content || earlier.key != entry.key;
                    if differs && !entry.is_change {
                        repeated.get_or_insert_with(|| [earlier.clone(), entry.clone()]);
                    }
                    *earlier = entry;
                }
                None => wanted.push(entry),
            }
        }
        while let Some(entry) = target.next_of(order)? {
            notes.totals.held += 1;
            held.push(entry);
        }
        for entry in wanted.drain(..).filter(|entry| entry.content.is_some()) {
            notes.keep(&entry, &mut held)?;
        }
        for entry in held.drain(..) {
            notes.totals.gone += 1;
            notes.delete(entry)?;
        }
    }
    Ok(Diff {
        totals: notes.totals,
        writes: notes.writes.finish()?,
        deletes: notes.deletes.finish()?,
        ledger: notes.ledger.into_inner()?,
        repeated,
    })
}

struct Side {
    entries: Entries,
    next: Option<(i64, Entry)>,
}

impl Side {
    fn new(mut entries: Entries) -> io::Result<Self> {
        let next = entries()?.map(|entry| (entry.order(), entry));
        Ok(Self { entries, next })
    }

    fn order(&self) -> Option<i64> {
        self.next.as_ref().map(|(order, _)| *order)
    }

    fn next_of(&mut self, order: i64) -> io::Result<Option<Entry>> {
        let Some((_, entry)) = self.next.take_if(|(next, _)| *next == order) else {
            return Ok(None);
        };
        self.next = (self.entries)()?.map(|entry| (entry.order(), entry));
        Ok(Some(entry))
    }
}

struct Notes {
    totals: Totals,
    writes: ExternalSort,
    deletes: ExternalSort,
    ledger: BufWriter<File>,
    buffer: Vec<u8>,
}

impl Notes {
    /// Notes a document of the input, and takes those with its id out of `held`.
    fn keep(&mut self, entry: &Entry, held: &mut Vec<Entry>) -> io::Result<()> {
        self.buffer.clear();
        entry.write(&mut self.buffer);
        self.ledger.write_all(&self.buffer)?;

        let mut stored = None;
        let mut is_rerouted = false;
        for copy in held.extract_if(.., |copy| copy.key.id == entry.key.id) {
            if copy.key == entry.key {
                stored = Some(copy.content);
            } else {
                is_rerouted = true;
                self.delete(copy)?;
            }
        }
        if is_rerouted {
            // Both routings may lead to one shard, where the delete takes the new document.
            entry.add_to(&mut self.deletes, 0)?;
            self.totals.rerouted += 1;
            self.totals.changed += 1;
        } else if stored == Some(entry.content) {
            self.totals.same += 1;
            return Ok(());
        } else if stored.is_some() {
            self.totals.changed += 1;
        } else {
            self.totals.new += 1;
        }
        entry.add_to(&mut self.writes, entry.offset.cast_signed())
    }

    fn delete(&mut self, entry: Entry) -> io::Result<()> {
        Entry { content: None, ..entry }.add_to(&mut self.deletes, 0)
    }
}
