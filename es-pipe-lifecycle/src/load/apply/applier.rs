//! A run's state, and the steps that read or change it.

use std::collections::VecDeque;
use std::time::Duration;

use es_pipe_client::cluster::{Cluster, write_block};
use es_pipe_core::{Error, ErrorKind, Report, Result};

use super::lock::{self, Lock};
use super::trial::{self, Traces};
use super::writes::{self, LastWrites};
use super::{alias, index};
use crate::definitions::final_pipeline::PausedPipelines;
use crate::load::data::{self, Data};
use crate::load::error::refused;
use crate::load::options::Options;
use crate::load::report::LoadReport;
use crate::load::size::SizeLimits;
use crate::load::state::{Index, Kind};
use crate::load::step::{AliasMove, Destination, Op, Step};
use crate::load::{generation, observe};

/// How long the end of a run spends on each thing that it has to take back.
const CLEAN_UP: Duration = Duration::from_secs(30);

pub(in crate::load) struct Applier {
    pub(super) cluster: Cluster,
    pub(super) options: Options,
    pub(super) data: Data,
    pub(super) size: SizeLimits,
    pub(super) report: LoadReport,
    pub(super) steps: VecDeque<Step>,
    pub(super) lock: Lock,
    pub(super) trial: Traces,
    /// The mark of this run's generation.
    pub(super) mark: String,
    /// The generation that this run has created and not yet tried to publish.
    pub(super) unpublished: Option<String>,
    /// The clone of the index that this run replaces. It has the mark until the alias moves.
    kept_generation: Option<String>,
    paused: PausedPipelines,
    /// The index whose writes this run has blocked.
    blocked: Option<String>,
    /// The source of a reindex, as it was before it was read.
    pub(super) last_writes: LastWrites,
    /// The id of the index that is loaded in place.
    loaded_uuid: Option<String>,
    expected_documents: u64,
    /// Set if the data was loaded to its end with rejections.
    pub(super) rejected: Option<Error>,
}

impl Applier {
    pub(in crate::load) fn new(
        cluster: Cluster,
        options: Options,
        data: Data,
        size: SizeLimits,
        mut report: LoadReport,
    ) -> Self {
        Self {
            steps: std::mem::take(&mut report.left).into(),
            lock: Lock::of(&cluster, &options.index),
            mark: generation::new_mark(&options.index),
            trial: Traces::default(),
            unpublished: None,
            kept_generation: None,
            paused: PausedPipelines::default(),
            blocked: None,
            last_writes: LastWrites::default(),
            loaded_uuid: None,
            expected_documents: 0,
            rejected: None,
            cluster,
            options,
            data,
            size,
            report,
        }
    }

    pub(super) fn warn_of(&mut self, warning: Option<String>) {
        warning.into_iter().for_each(|warning| self.report.warn(warning));
    }

    pub(super) async fn count_old(&mut self, indices: &str, is_source: bool) -> Result<()> {
        let cluster = &self.cluster;
        if is_source {
            self.last_writes = LastWrites::settled(cluster, indices).await?;
        }
        let counting = async {
            cluster.refresh(indices).await?;
            cluster.count(indices).await
        };
        self.size.replaces(counting.await)
    }

    pub(super) async fn read_data(&mut self) -> Result<()> {
        let (report, documents) = self.data.check(&self.cluster, &self.options, true).await?;
        let shrinks = self.size.check(documents, report.rejected())?;
        self.warn_of(shrinks);
        Ok(())
    }

    pub(super) async fn load(&mut self, to: &Destination) -> Result<()> {
        self.report.write_index = Some(to.index.clone());
        if self.unpublished.is_none() {
            let stop = self.data.stop.clone();
            stop.unless_stopped(self.note_write_index(to)).await?;
        }
        if let Some(pipeline) = &to.past_final_pipeline {
            self.paused.pause(&self.cluster, &to.index, pipeline).await?;
        }
        let stored = tokio::select! {
            stored = self.data.store(&self.cluster, &self.options, to) => stored?,
            never = alias::show_life(&self.cluster, self.unpublished.as_deref()) => match never {},
        };
        self.paused.resume(&self.cluster).await?;
        self.expected_documents = stored.at_least;
        let report = self.report.documents.insert(stored.report);
        self.rejected = match stored.error {
            Some(error) if error.kind() != ErrorKind::Rejected => return Err(error),
            rejected => rejected,
        };
        let Err(too_many) = data::check_rejects(report, &self.options, None) else {
            // A generation has the data for good only once it is live.
            self.trial.is_only_copy &= self.unpublished.is_some();
            return Ok(());
        };
        if self.unpublished.is_some() {
            return Err(too_many);
        }
        self.skip_prunes("old generations are kept, since documents were rejected", |_| true);
        Ok(())
    }

    async fn note_write_index(&mut self, to: &Destination) -> Result<()> {
        self.lock.watch().await?;
        let named = observe::named(&self.cluster, &to.index).await?;
        let Some(index) = named.write_index() else { return Err(lock::overtaken()) };
        // No load replaces a data stream, and its own lifecycle may well delete that index.
        self.loaded_uuid = index.uuid().filter(|_| named.kind != Kind::DataStream).map(Into::into);
        Ok(())
    }

    pub(super) async fn check_alone(&mut self, name: &str) -> Result<()> {
        if let Some(loaded) = &self.loaded_uuid {
            let named = observe::named(&self.cluster, name).await?;
            if !named.indices.iter().filter_map(Index::uuid).any(|uuid| uuid == loaded) {
                return Err(lock::overtaken());
            }
        }
        self.lock.confirm().await
    }

    pub(super) async fn count(&mut self, index: &str, exact: bool) -> Result<()> {
        let found = self.cluster.count(index).await?;
        let expected = self.expected_documents;
        if exact && found < expected {
            return refused(format!(
                "it holds {found} documents, but {expected} were stored; see whether a pipeline \
                 sends some elsewhere, or something else changed the index"
            ));
        }
        let rejected = self.report.documents.as_ref().map_or(0, Report::rejected);
        if let Some(shrinks) = self.size.check(found, rejected)? {
            self.report.warn(shrinks);
            self.skip_prunes("the generation that was live is kept, for a rollback", |was_live| {
                was_live
            });
        }
        Ok(())
    }

    /// Drops the prunes that `chosen` picks by whether their generation was live.
    fn skip_prunes(&mut self, why: &str, chosen: fn(bool) -> bool) {
        let is_skipped =
            |step: &Step| matches!(step.0, Op::Prune { was_live, .. } if chosen(was_live));
        if self.steps.iter().any(is_skipped) {
            self.report.warn(why.into());
            self.report.left.extend(self.steps.iter().filter(|step| is_skipped(step)).cloned());
            self.steps.retain(|step| !is_skipped(step));
        }
    }

    pub(super) async fn block_writes(&mut self, index: &str) -> Result<()> {
        if writes::are_blocked(&self.cluster, index).await? {
            return Ok(());
        }
        self.blocked = Some(index.into());
        write_block::put(&self.cluster, &[index.into()]).await
    }

    /// Only an index whose writes are blocked can be cloned.
    pub(super) async fn keep_as_generation(&mut self, index: &str, generation: &str) -> Result<()> {
        let lost = match self.block_writes(index).await {
            Err(error) if error.kind() == ErrorKind::Denied => {
                self.blocked = None;
                Some(error)
            }
            blocked => {
                blocked?;
                alias::keep_as_generation(&self.cluster, index, generation, &self.mark).await?
            }
        };
        match lost {
            Some(cause) => {
                self.report.warn(format!("there will be no rollback to {index} as it was: {cause}"))
            }
            None => self.kept_generation = Some(generation.into()),
        }
        Ok(())
    }

    pub(super) async fn move_alias(&mut self, the_move: &AliasMove) -> Result<()> {
        // From here on it may be live, whatever the server answers, unless another run came first.
        let unpublished = self.unpublished.take();
        let moved =
            alias::point(&self.cluster, the_move, &self.mark, self.kept_generation.as_deref())
                .await;
        match &moved {
            Ok(()) => {
                self.blocked = None;
                self.trial.is_only_copy = false;
            }
            Err(error) if error.kind() == ErrorKind::JobTaken => self.unpublished = unpublished,
            Err(_) => {}
        }
        moved
    }

    /// Takes back what only this run needed. What stays does no harm to the next one.
    pub(super) async fn clean_up(&mut self) {
        let cluster = self.cluster.clone();
        if !succeeds(self.paused.resume(&cluster)).await {
            let index = &self.options.index;
            self.report.warn(format!(
                "the final pipeline of {index} may still be off; run the load again"
            ));
        }
        if let Some(name) = self.blocked.take()
            && !succeeds(write_block::lift(&cluster, std::slice::from_ref(&name))).await
        {
            self.report.warn(format!(
                "writes to {name} may still be blocked; unset its index.blocks.write"
            ));
        }
        if let Some(name) = self.unpublished.take() {
            if succeeds(index::delete(&cluster, &name)).await {
                tracing::info!("deleted the unfinished generation {name}");
                self.report.created_index = None;
            } else {
                self.report.warn(format!(
                    "the unfinished generation {name} stays until a later run prunes it"
                ));
            }
        }
        self.clean_up_trial().await;
        if !succeeds(self.lock.release()).await {
            self.report.warn("the lock stays, until the next load takes it over".into());
        }
    }

    async fn clean_up_trial(&mut self) {
        let cluster = self.cluster.clone();
        if !succeeds(self.delete_trial_pipelines()).await {
            let names = self.trial.pipelines.join(", ");
            self.report.warn(format!("the trial's pipelines stay: {names}"));
        }
        let has_replaced = self.report.left.is_empty()
            && self.report.done.iter().any(|step| matches!(step.0, Op::Lock { .. }));
        match self.trial.index.take() {
            Some(name) if self.trial.is_only_copy => {
                self.report.warn(format!(
                    "the hidden index {name} keeps the new data until the next load"
                ));
            }
            Some(name) => {
                let is_deleted = succeeds(index::delete(&cluster, &name)).await;
                if !is_deleted {
                    self.report.warn(format!("the hidden index {name} stays until the next load"));
                }
            }
            // A killed run may have left one, although this run needed none.
            None if has_replaced => {
                for name in trial::names(&self.options.index) {
                    succeeds(index::delete(&cluster, &name)).await;
                }
            }
            None => {}
        }
    }
}

async fn succeeds(request: impl Future<Output = Result<()>>) -> bool {
    matches!(tokio::time::timeout(CLEAN_UP, request).await, Ok(Ok(())))
}
