//! The loop that follows logs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use es_pipe_core::{Batch, Error, ErrorKind, Result, SourceContext};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;

use super::listing::{Listed, Listing};
use super::log::{Absence, GRACE, Holder, Log};
use super::position::{Beginning, FileId, Likeness, LogPosition};
use super::tail::{Activity, Tail};
use crate::files::complaint::flaw;
use crate::files::convert::Converter;
use crate::files::format::Format;
use crate::files::input::Input;
use crate::files::options::{Argument, Options};
use crate::files::packer::{Packer, closed};
use crate::files::position::{Stamp, VERSION};
use crate::files::{discover, guess};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A rotated file that has just appeared may be a copy that has too little in it to tell.
const COPY_TIME: Duration = Duration::from_secs(1);
const MOST_KEPT_OPEN: usize = 256;
const WHOLE_JOB: &str = "";

struct Follower {
    arguments: Vec<Argument>,
    options: Arc<Options>,
    context: SourceContext,
    working_folder: PathBuf,
    batches: mpsc::Sender<Result<Batch>>,
    /// Oldest first.
    logs: Vec<Log>,
    history_until: Option<(u64, u32)>,
    /// Files that hold no log: when each was first seen, and its stamp when it was ruled out.
    others: HashMap<FileId, (Instant, Option<Stamp>)>,
    /// Each complaint is made once.
    complaints: HashSet<String>,
    is_first_look: bool,
}

/// The batches never end. The thread does once they are dropped.
pub(in crate::files) fn start(
    arguments: Vec<Argument>,
    options: Arc<Options>,
    context: &SourceContext,
) -> Result<mpsc::Receiver<Result<Batch>>> {
    let mut logs = Vec::new();
    for partition in context.partitions().filter(|&name| name != WHOLE_JOB) {
        logs.extend(context.position(partition)?.map(|saved| Log::new(partition.into(), saved)));
    }
    let (batches, receiver) = mpsc::channel(2);
    let mut follower = Follower {
        arguments,
        options,
        context: context.clone(),
        working_folder: std::env::current_dir()?,
        batches,
        logs,
        history_until: context.position(WHOLE_JOB)?.map(|saved: Beginning| saved.history_until),
        others: HashMap::new(),
        complaints: HashSet::new(),
        is_first_look: true,
    };
    std::thread::Builder::new().name("es-pipe-follower".into()).spawn(move || {
        while !follower.batches.is_closed() {
            match follower.look() {
                Ok(()) => std::thread::sleep(LOOK_EVERY),
                Err(error) => return drop(follower.batches.blocking_send(Err(error))),
            }
        }
    })?;
    Ok(receiver)
}

/// `head` is the log's first bytes.
pub(super) fn format_of(input: &Input, options: &Options, head: &[u8]) -> Result<Format> {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    match input.format(options) {
        Some(Format::Text | Format::Lines) if options.format.is_none() => Ok(guess::of_log(head)),
        Some(Format::Json | Format::Ndjson) => Ok(Format::Ndjson),
        Some(Format::Lines) => Ok(Format::Lines),
        _ => Err(flaw("only plain lines and NDJSON can be followed")),
    }
}

impl Follower {
    fn look(&mut self) -> Result<()> {
        let found = discover::find(&self.arguments, &self.options)?;
        for (name, reason) in &found.unreadable {
            self.complain(name.as_ref(), &flaw(reason))?;
        }
        let known = self.logs.iter().map(|log| &*log.position.path);
        let listing = Listing::take(&found, known, &found.excluded)?;
        self.logs.iter_mut().try_for_each(|log| log.update(&listing))?;
        self.place_logs(&listing)?;
        for index in 0..self.logs.len() {
            let Err(error) = self.read(index, &listing) else { continue };
            let Some(holder) = &mut self.logs[index].holder else { continue };
            match error.kind() {
                ErrorKind::Stopped => return Err(error),
                // It was truncated just now.
                ErrorKind::JobChanged => self.logs[index].lose_holder(),
                // It may still be being compressed.
                _ if !holder.is_at_rest() => {}
                _ => {
                    let path = holder.path.clone();
                    self.complain(&path, &error)?;
                }
            }
        }
        self.is_first_look = false;
        self.end_absent_logs()
    }

    fn send(&self, batch: Batch) -> Result<()> {
        self.batches.blocking_send(Ok(batch)).map_err(|_| closed())
    }

    fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.working_folder).unwrap_or(path)
    }

    fn complain(&mut self, path: &Path, error: &Error) -> Result<()> {
        let name = self.shown(path).display().to_string();
        if !self.complaints.insert(format!("{name}: {error:#}")) {
            return Ok(());
        }
        let mut batch = Batch::new();
        batch.reject_input_with(name, error);
        self.send(batch.at(self.beginning()))
    }

    fn beginning(&self) -> serde_json::Value {
        json!(self.history_until.map(|history_until| Beginning { version: VERSION, history_until }))
    }

    /// Finds a file for each log that has none, and a log for each wanted file that has none.
    fn place_logs(&mut self, listing: &Listing) -> Result<()> {
        let held: HashSet<_> = self.logs.iter().filter_map(Log::held_in).collect();
        let mut free: Vec<_> =
            listing.files.values().filter(|file| !held.contains(&file.id)).collect();
        free.sort_by_key(|file| (file.stamp.modified, &file.path));
        for log in self.logs.iter_mut().filter(|log| log.holder.is_none()) {
            log.find_holder(&mut free);
        }
        if self.history_until.is_none() {
            let history = free
                .iter()
                .filter(|file| !file.is_asked_for && listing.rotated_from(file).is_some());
            self.history_until =
                Some(history.map(|file| file.stamp.modified).max().unwrap_or_default());
            self.send(Batch::new().at(self.beginning()))?;
        }

        let before = std::mem::take(&mut self.others);
        for file in free {
            let (seen, mut ruled_out) =
                before.get(&file.id).copied().unwrap_or((Instant::now(), None));
            if ruled_out != Some(file.stamp) || (file.is_asked_for && seen.elapsed() < GRACE) {
                ruled_out = match self.consider(file, listing, seen) {
                    Ok(is_settled) => is_settled.then_some(file.stamp),
                    Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                    Err(_) if seen.elapsed() < GRACE || ruled_out.is_some() => None,
                    Err(error) if error.kind() == ErrorKind::JobChanged => None,
                    Err(error) => self.complain(&file.path, &error).map(|()| None)?,
                };
            }
            if self.logs.last().and_then(Log::held_in) != Some(file.id) {
                self.others.insert(file.id, (seen, ruled_out));
            }
        }
        Ok(())
    }

    /// Takes the file for a new log if it is one. `false` if it is too early to tell.
    fn consider(&mut self, file: &Listed, listing: &Listing, seen: Instant) -> Result<bool> {
        let rotated_from = listing.rotated_from(file);
        let was_missed = rotated_from.is_some() && Some(file.stamp.modified) > self.history_until;
        if file.stamp.length == 0 || !(file.is_asked_for || was_missed) {
            return Ok(file.stamp.length == 0 || file.is_asked_for || seen.elapsed() >= GRACE);
        }
        if rotated_from.is_some() && !self.is_first_look && seen.elapsed() < COPY_TIME {
            return Ok(false);
        }
        let Some(open) = file.open()? else { return Ok(false) };
        let head = open.head()?;
        if head.is_empty() || self.logs.iter().any(|log| log.is_copied_in(file, &head)) {
            return Ok(true);
        }
        let path = rotated_from.map_or_else(|| file.path.to_string_lossy().into(), String::from);
        // Its name must never come again, and sorts it after the logs before it.
        let partition =
            format!("{:020}.{} {path}", Timestamp::now().as_nanosecond(), self.logs.len());
        let holder = Some(Holder::new(file, &path));
        let mut log =
            Log { holder, ..Log::new(partition, LogPosition::start(path, file.id, &head)) };
        let mut batch = Batch::new().in_partition(&log.partition).at(json!(log.position));
        if self.context.is_checkpointed() {
            let unsaved = Arc::new(());
            log.unsaved = Arc::downgrade(&unsaved);
            batch = batch.on_delivered(move |_| drop(unsaved));
        }
        self.logs.push(log);
        self.send(batch).map(|()| true)
    }

    fn read(&mut self, index: usize, listing: &Listing) -> Result<()> {
        let keeps_open = index + MOST_KEPT_OPEN >= self.logs.len();
        let log = &mut self.logs[index];
        let Some(holder) = log.holder.as_mut().filter(|_| log.unsaved.strong_count() == 0) else {
            return Ok(());
        };
        let Some(activity) = holder.due() else { return Ok(()) };
        if holder.open.is_none() {
            holder.open = listing.files.get(&log.position.file).map_or(Ok(None), Listed::open)?;
        }
        let Some(open) = &holder.open else { return Ok(()) };
        let head = open.head()?;
        let has_more = match log.position.compare(open, &head)? {
            Likeness::Same(rest) => {
                log.position.set_head(&head);
                let live = Path::new(&log.position.path);
                let folder = &self.working_folder;
                let input = Input::stamped(
                    live.strip_prefix(folder).unwrap_or(live),
                    live,
                    Some(holder.stamp),
                );
                let format = format_of(&input, &self.options, &head)?;
                let expected = holder.stamp.length.saturating_sub(log.position.offset);
                let mut tail = Tail {
                    position: &mut log.position,
                    converter: &Converter::new(
                        &input,
                        log.partition.clone(),
                        format,
                        None,
                        folder,
                        &self.options,
                    ),
                    activity,
                    batch_records: self.context.batch_records(),
                    batch_bytes: Packer::chunk_bytes(&self.context),
                    send: &|batch| self.batches.blocking_send(Ok(batch)).map_err(|_| closed()),
                };
                tail.read(rest, expected)?
            }
            Likeness::Shorter if holder.path.to_string_lossy() != log.position.path => false,
            _ => return Err(Error::new(ErrorKind::JobChanged, "it holds another text")),
        };
        holder.has_more = has_more;
        holder.read_as = Some(if has_more { activity } else { Activity::Closed });
        holder.open.take_if(|_| !keeps_open);
        Ok(())
    }

    fn end_absent_logs(&mut self) -> Result<()> {
        let is_gone = |log: &mut Log| log.holder.is_none() && log.absence.1.elapsed() >= GRACE;
        for log in self.logs.extract_if(.., is_gone).collect::<Vec<_>>() {
            let path = Path::new(&log.position.path);
            let line = log.position.line;
            let gone = "was truncated or removed, and no rotated copy is beside it";
            match log.absence.0 {
                Absence::Harmless => {}
                Absence::Doubtful => tracing::warn!(
                    "{} {gone}; if it had a line {line} or more, those are lost",
                    self.shown(path).display()
                ),
                Absence::Loss => self.complain(
                    path,
                    &flaw(format!("it {gone}, so its text from line {line} on is lost")),
                )?,
            }
            self.send(Batch::new().in_partition(log.partition).retiring())?;
        }
        Ok(())
    }
}
