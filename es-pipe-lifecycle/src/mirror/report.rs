//! What a mirror tells its caller, while it lasts and when it ends.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_client::cluster::{Cluster, write_block};
use es_pipe_core::Time;
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::AnswerReport;

/// What a mirror has done in this run, and how far behind its target is.
#[derive(Debug, Clone, Default)]
pub struct MirrorReport {
    pub(super) written: u64,
    pub(super) deleted: u64,
    pub(super) compared: u64,
    pub(super) lag: Lag,
    /// `None` while the mirror copies or follows.
    pub(super) phase: Option<MirrorPhase>,
    pub(super) block: Option<WriteBlock>,
    pub(super) answers: Option<AnswerReport>,
}

/// What a mirror is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MirrorPhase {
    /// The targets have never been complete.
    Copying,
    /// It keeps them up, with some [lag](MirrorReport::lag).
    Following,
    /// A cut-over compares both sides. The source still takes writes.
    Proving,
    /// A cut-over has blocked the source's writes, and is about to end.
    Blocked,
    /// The targets are ready for the writers.
    CutOver,
    /// It has stopped or failed, with no cut-over.
    Ended,
}

impl MirrorReport {
    /// What the mirror was doing at the time of this report.
    pub fn phase(&self) -> MirrorPhase {
        self.phase.unwrap_or(match self.lag.as_of {
            None => MirrorPhase::Copying,
            Some(_) => MirrorPhase::Following,
        })
    }

    /// Documents that were stored in a target.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Documents that were deleted from a target.
    pub fn deleted(&self) -> u64 {
        self.deleted
    }

    /// Documents that were looked up in a target, and found the same.
    pub fn compared(&self) -> u64 {
        self.compared
    }

    /// How far the targets are behind.
    pub fn lag(&self) -> Lag {
        self.lag
    }

    /// What both sides were found to answer the same, once they are verified or cut over.
    pub fn answers(&self) -> Option<&AnswerReport> {
        self.answers.as_ref()
    }

    /// The block on the source's writes, once a cut-over is done.
    pub fn block(&self) -> Option<&WriteBlock> {
        self.block.as_ref()
    }
}

/// It has the members of `mirror` in the command's report.
impl Serialize for MirrorReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = json!(self.lag());
        members["written"] = self.written().into();
        members["deleted"] = self.deleted().into();
        members["compared"] = self.compared().into();
        members["blocked_seconds"] = self.block().map(|block| block.took().as_secs_f64()).into();
        members["lift_command"] = self.block().and_then(WriteBlock::lift_command).into();
        let way_back = self.block().and_then(|block| block.way_back().ok());
        members["way_back"] = json!(way_back);
        members.serialize(serializer)
    }
}

impl fmt::Display for MirrorReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} written, {} deleted, {} compared", self.written, self.deleted, self.compared)
    }
}

/// How far a mirror's targets are behind its source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Lag {
    pub(super) documents: Option<u64>,
    pub(super) as_of: Option<Timestamp>,
}

impl Lag {
    /// The source's writes that were still to be read at the last survey, if it has sequence
    /// numbers. Each write counts, also if several are to one document.
    pub fn documents(&self) -> Option<u64> {
        self.documents
    }

    /// The targets have every change from before this time. It is `None` during the first copy.
    pub fn as_of(&self) -> Option<Time> {
        self.as_of.map(Into::into)
    }

    /// How long ago [`as_of`](Self::as_of) is now.
    pub fn time(&self) -> Option<Duration> {
        Some(Timestamp::now().duration_since(self.as_of?).try_into().unwrap_or_default())
    }
}

impl Serialize for Lag {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let members = json!({
            "lag_documents": self.documents(),
            "lag_seconds": self.time().map(|time| time.as_secs_f64()),
            "as_of": self.as_of().map(|time| time.to_string()),
        });
        members.serialize(serializer)
    }
}

/// The block that a cut-over leaves on its source, so that no write goes to the old side unseen.
#[derive(Debug, Clone)]
pub struct WriteBlock {
    pub(super) took: Duration,
    pub(super) lift_command: Option<String>,
    pub(super) is_from_earlier_run: bool,
    pub(super) source: Cluster,
    pub(super) indices: Vec<String>,
    pub(super) way_back: Result<WayBack, &'static str>,
}

/// The addresses of the mirror that undoes a cut-over. They hold no login.
///
/// With the checkpoint of the job that was cut over, and no transform, it gives the old indices every
/// change since that moment, under their old names. Its own cut-over returns the writers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct WayBack {
    pub(super) input: String,
    pub(super) output: String,
}

impl WayBack {
    /// The indices that were cut over to.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The cluster that was left.
    pub fn output(&self) -> &str {
        &self.output
    }
}

impl WriteBlock {
    /// How long writes had been blocked when the targets were ready for them.
    pub fn took(&self) -> Duration {
        self.took
    }

    /// Whether an earlier run gave the proof, so that the targets may have taken writes since.
    pub fn is_from_earlier_run(&self) -> bool {
        self.is_from_earlier_run
    }

    /// The shell command that lifts it, less any login. There is none if the source was blocked
    /// beforehand.
    pub fn lift_command(&self) -> Option<&str> {
        self.lift_command.as_deref()
    }

    /// Lifts it, so that the source takes writes again. Nothing carries those to the targets, and a
    /// block from before the cut-over stays.
    ///
    /// # Errors
    /// If the source cannot be reached, or refuses.
    pub async fn lift(&self) -> es_pipe_core::Result<()> {
        Box::pin(write_block::lift(&self.source, &self.indices)).await
    }

    /// The way back to the source.
    ///
    /// # Errors
    /// Why there is none, as words that can follow "since".
    pub fn way_back(&self) -> Result<&WayBack, &'static str> {
        self.way_back.as_ref().map_err(|why| *why)
    }
}

pub(super) type Watcher = Arc<dyn Fn(&MirrorReport) + Send + Sync>;

/// The report so far, and who is told of its changes. Clones share it.
#[derive(Clone, Default)]
pub struct Progress {
    report: Arc<Mutex<MirrorReport>>,
    pub watchers: Vec<Watcher>,
}

impl Progress {
    pub fn report(&self) -> MirrorReport {
        crate::lock(&self.report).clone()
    }

    /// Notes that the run is over, however that came.
    pub fn end(&self) {
        if self.report().block.is_none() {
            self.enter(Some(MirrorPhase::Ended));
        }
    }

    pub(super) fn enter(&self, phase: Option<MirrorPhase>) {
        self.update(|report| report.phase = phase);
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut MirrorReport)) -> MirrorReport {
        let mut report = crate::lock(&self.report);
        change(&mut report);
        self.watchers.iter().for_each(|watcher| watcher(&report));
        report.clone()
    }
}
