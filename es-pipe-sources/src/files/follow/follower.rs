//! The loop that follows logs.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use es_pipe_core::{Batch, Error, ErrorKind, Result, SourceContext};
use serde_json::json;
use tokio::sync::mpsc;

use super::listing::{Listed, Listing};
use super::log::{Absence, GRACE, Log};
use super::placing::OtherFile;
use super::position::{Beginning, FileId, Likeness};
use super::tail::{Activity, Tail};
use crate::files::complaint::flaw;
use crate::files::convert::Converter;
use crate::files::format::Format;
use crate::files::input::Input;
use crate::files::options::{Argument, Options};
use crate::files::packer::{Packer, closed};
use crate::files::{discover, guess};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const MOST_KEPT_OPEN: usize = 256;
const WHOLE_JOB: &str = "";

pub(super) struct Follower {
    arguments: Vec<Argument>,
    pub(super) options: Arc<Options>,
    pub(super) context: SourceContext,
    working_folder: PathBuf,
    batches: mpsc::Sender<Result<Batch>>,
    /// Oldest first.
    pub(super) logs: Vec<Log>,
    pub(super) beginning: Option<Beginning>,
    pub(super) others: HashMap<FileId, OtherFile>,
    /// Each complaint is made once.
    complaints: HashSet<String>,
    pub(super) is_first_look: bool,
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
        beginning: context.position(WHOLE_JOB)?,
        others: HashMap::new(),
        complaints: HashSet::new(),
        is_first_look: true,
    };
    let span = tracing::Span::current();
    std::thread::Builder::new().name("es-pipe-follower".into()).spawn(move || {
        let _entered = span.enter();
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
        Some(format @ (Format::Lines | Format::Changes)) => Ok(format),
        _ => Err(flaw("only plain lines and NDJSON can be followed")),
    }
}

impl Follower {
    fn look(&mut self) -> Result<()> {
        let found = discover::find(&self.arguments, &self.options)?;
        for (name, reason) in &found.unreadable {
            self.complain(name.as_ref(), &flaw(reason))?;
        }
        let known = self.logs.iter().map(|log| &log.position);
        let listing = Listing::take(&found, known, &found.excluded)?;
        self.logs.iter_mut().try_for_each(|log| log.update(&listing))?;
        self.place_logs(&listing)?;
        let mut waiting = HashSet::new();
        for index in 0..self.logs.len() {
            // The logs of one path are read in their order, which Loki needs.
            let log = &self.logs[index];
            if log.unsaved.strong_count() > 0 || waiting.contains(&log.position.path) {
                waiting.insert(log.position.path.clone());
                continue;
            }
            let Err(error) = self.read(index, &listing, found.has_several) else { continue };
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

    pub(super) fn send(&self, batch: Batch) -> Result<()> {
        self.batches.blocking_send(Ok(batch)).map_err(|_| closed())
    }

    fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.working_folder).unwrap_or(path)
    }

    pub(super) fn complain(&mut self, path: &Path, error: &Error) -> Result<()> {
        let name = self.shown(path).display().to_string();
        if !self.complaints.insert(format!("{name}: {error:#}")) {
            return Ok(());
        }
        let mut batch = Batch::new();
        batch.reject_input_with(name, error);
        self.send(batch.at(json!(self.beginning)))
    }

    fn read(&mut self, index: usize, listing: &Listing, has_others: bool) -> Result<()> {
        let keeps_open = index + MOST_KEPT_OPEN >= self.logs.len();
        let log = &mut self.logs[index];
        let Some(holder) = &mut log.holder else {
            return Ok(());
        };
        let Some(activity) = holder.due() else { return Ok(()) };
        if holder.open.is_none() {
            holder.open = listing.files.get(&log.position.file).map_or(Ok(None), Listed::open)?;
        }
        let Some(open) = &holder.open else { return Ok(()) };
        let head = log.position.head_in(open)?;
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
                let partition = log.partition.clone();
                let mut converter =
                    Converter::new(&input, partition, format, None, folder, &self.options);
                converter.followed_log = has_others.then(|| log.position.path.as_str().into());
                let mut tail = Tail {
                    position: &mut log.position,
                    converter: &converter,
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
