//! Gives each line its place in its stream, in input order. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use es_pipe_core::Record;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::builder::Options;
use super::entry::{Entry, Line, StreamName};
use super::state::SavedStream;
use super::twins::Twins;
use super::{Labels, instant};

/// The metadata that sets a line apart when its twins, if it has any, are forgotten.
const MARKER: &str = "import_record";

#[derive(Default)]
pub(super) struct Intake {
    streams: HashMap<u64, Arrivals>,
    twins: Twins,
}

#[derive(Default)]
struct Arrivals {
    name: Option<Arc<StreamName>>,
    newest: i64,
    /// What `newest` was when the twins last aged, and the time before.
    newest_at_ageing: i64,
    forgotten_up_to: i64,
    /// So many more lines from before this time were pushed by an earlier run.
    pushed: u64,
    pushed_before: i64,
}

impl Intake {
    pub(super) fn resuming(saved: impl Iterator<Item = (u64, SavedStream)>) -> Self {
        let arrivals = |SavedStream(newest, pushed, pushed_before)| Arrivals {
            name: None,
            newest,
            newest_at_ageing: newest,
            forgotten_up_to: newest,
            pushed,
            pushed_before,
        };
        Self {
            streams: saved.map(|(key, saved)| (key, arrivals(saved))).collect(),
            twins: Twins::default(),
        }
    }

    /// `Err` is the reason to reject the record.
    pub(super) fn admit(
        &mut self,
        record: &Record,
        labels: Labels,
        mut line: Line,
        options: &Options,
    ) -> Result<Entry, String> {
        if self.twins.age() {
            for stream in self.streams.values_mut() {
                stream.forgotten_up_to =
                    std::mem::replace(&mut stream.newest_at_ageing, stream.newest);
            }
        }
        let key = labels.key(0);
        let stream = self.streams.entry(key).or_default();
        if line.time < stream.newest - options.limits.window {
            let (time, newest) = (instant(line.time), instant(stream.newest));
            return Err(format!(
                "it is out of order: its time, {time}, is too far behind {newest}, the newest in its \
                 stream, for Loki to take; sort the input by time"
            ));
        }
        if line.time <= stream.forgotten_up_to {
            line.metadata.set(MARKER, marker(record));
        }
        let time = self.twins.place(key, &line);
        stream.newest = stream.newest.max(time);
        let was_pushed = stream.pushed > 0 && line.time < stream.pushed_before;
        stream.pushed -= u64::from(was_pushed);
        let name = stream.name.get_or_insert_with(|| {
            Arc::new(StreamName { key, labels, is_pinned: options.pin_shard })
        });
        Ok(Entry { stream: Arc::clone(name), line, time, was_pushed })
    }
}

/// A word that only this record has, and that it has in every run.
fn marker(record: &Record) -> String {
    let place = record.location();
    let texts = [place.input(), record.index(), record.id()].map(Option::unwrap_or_default);
    let seed = place.line().or(record.id().map(|_| 0)).unwrap_or(record.sequence());
    format!(
        "{:016x}",
        texts.iter().fold(seed, |seed, text| xxh3_64_with_seed(text.as_bytes(), seed))
    )
}
