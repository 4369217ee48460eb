//! Carries out a plan's steps. Each can be repeated, so a rerun converges from any point.

mod alias;
mod applier;
mod enrich;
mod index;
mod lock;
mod transform;
mod trial;
mod writes;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::json;

pub(super) use self::applier::Applier;
use super::error::{LoadError, LoadErrorKind};
use super::report::LoadReport;
use super::step::{Op, Step};

impl Applier {
    pub(super) async fn run(mut self) -> Result<LoadReport, LoadError> {
        let failure = self.take_steps().await.err();
        self.report.left.extend(self.steps.drain(..));
        self.clean_up().await;
        let rejected = self.rejected.map(|error| LoadError::new(LoadErrorKind::BulkFailure, error));
        match failure.or(rejected) {
            Some(error) => Err(error.with_report(self.report)),
            None => Ok(self.report),
        }
    }

    async fn take_steps(&mut self) -> Result<(), LoadError> {
        if self.options.action.is_some() {
            let probed = self.data.stop.clone().unless_stopped(self.data.probe()).await;
            probed.map_err(|error| LoadError::new(LoadErrorKind::BulkFailure, error))?;
        }
        let executes = |step: &Step| matches!(step.0, Op::ExecutePolicy { .. });
        let mut failure = None;
        let lock = self.lock.clone();
        let mut lock_lost = std::pin::pin!(lock.lost());
        while let Some(mut step) = self.steps.pop_front() {
            let taking = async {
                match &step.0 {
                    // These drain when they are stopped.
                    Op::ReadData | Op::TryData(_) | Op::Load(_) => self.take(&mut step).await,
                    _ => self.data.stop.clone().unless_stopped(self.take(&mut step)).await,
                }
            };
            let result = tokio::select! {
                result = taking => result,
                error = &mut lock_lost => Err(error),
            };
            let Err(error) = result else {
                tracing::info!("done: {step}");
                self.report.done.push(step);
                if failure.is_some() && !self.steps.front().is_some_and(executes) {
                    break;
                }
                continue;
            };
            let goes_on = executes(&step)
                && !matches!(error.kind(), ErrorKind::Stopped | ErrorKind::JobTaken)
                && self.steps.front().is_some_and(executes);
            let error = failed(&step, error);
            self.report.left.push(step);
            if let Some(earlier) = failure.replace(error) {
                self.report.warn(format!("{earlier:#}"));
            }
            if !goes_on {
                break;
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn take(&mut self, step: &mut Step) -> Result<()> {
        let cluster = &self.cluster.clone();
        let alias = &self.options.index.clone();
        match &step.0.clone() {
            Op::ReadData => self.read_data().await?,
            Op::TryData(trial) => self.try_data(trial).await?,
            Op::Load(destination) => self.load(destination).await?,
            Op::Lock { .. } => match self.lock.take().await {
                Err(error) if error.kind() != ErrorKind::Denied => return Err(error),
                Err(error) if !self.options.in_place => {
                    return Err(error.with_remedy(Remedy::Set("in_place")));
                }
                Err(error) => self.report.warn(format!(
                    "there is no lock, so make sure that no other load runs at the same time: {error:#}"
                )),
                Ok(()) => {}
            },
            Op::CountOld { indices, is_source } => self.count_old(indices, *is_source).await?,
            Op::CheckAlone { index } => self.check_alone(index).await?,
            Op::BlockWrites { index } => self.block_writes(index).await?,
            Op::CheckUnwritten { indices } => self.last_writes.check(cluster, indices).await?,
            Op::CheckIndex { index, body } => trial::check_index(cluster, index, body).await?,
            Op::CheckAliases { index, aliases } => alias::put_all(cluster, index, aliases).await?,
            Op::CheckPipeline { body, .. } => {
                let trial = json!({ "pipeline": body, "docs": [{ "_source": {} }] });
                cluster
                    .json(cluster.post(["_ingest", "pipeline", "_simulate"]).json(&trial))
                    .await?;
            }
            Op::CheckTransform { id, body, deferred } => {
                transform::try_out(cluster, id, body, *deferred).await?;
            }
            Op::DeleteIndex { name } => index::delete(cluster, name).await?,
            Op::ClearSetting(it) => {
                let cleared = json!({ format!("index.{}", it.setting): null });
                cluster
                    .change_if_found(cluster.put([&it.index, "_settings"]).json(&cleared))
                    .await?;
            }
            Op::DeletePipeline { name } => {
                cluster.change_if_found(cluster.delete(["_ingest", "pipeline", name])).await?;
            }
            Op::DeletePolicy { name } => enrich::delete(cluster, name).await?,
            Op::DeleteTransform { id } => transform::delete(cluster, id).await?,
            Op::Flush { index } => index::flush(cluster, index).await?,
            Op::PutPipeline { name, body } => {
                cluster.change(cluster.put(["_ingest", "pipeline", name]).json(body)).await?;
            }
            Op::CreateDependency(dependency) => drop(dependency.create(cluster).await?),
            Op::KeepAsGeneration { index, generation } => self.keep_as_generation(index, generation).await?,
Op::CreateIndex { name, body, or_stream } => {
                index::create(cluster, name, body, *or_stream).await?;
                self.report.created_index = Some(name.clone());
            }
            Op::CreateGeneration { name, body } => {
                let actual =
                    alias::create_generation(cluster, alias, name, &self.mark, body).await?;
                for step in self.steps.iter_mut().chain([step]) {
                    step.rename_generation(name, &actual);
                }
                self.report.created_index = Some(actual.clone());
                self.unpublished = Some(actual);
            }
            Op::CreatePolicy { name, body } => enrich::create(cluster, name, body).await?,
            Op::ExecutePolicy { name } => {
                let result = enrich::execute(cluster, name).await;
                let LoadReport { enrich_succeeded, enrich_failed, .. } = &mut self.report;
                let names = if result.is_ok() { enrich_succeeded } else { enrich_failed };
                if !names.contains(name) {
                    names.push(name.clone());
                }
                result?;
            }
            Op::Refresh { index } => cluster.refresh(index).await?,
            Op::Count { index, exact } => self.count(index, *exact).await?,
            Op::MoveAlias(the_move) => self.move_alias(the_move).await?,
            Op::Prune { generation, was_live } => {
                let kept = alias::prune(cluster, alias, generation, *was_live).await?;
                self.warn_of(kept);
            }
            Op::PruneUnfinished { generation, mark } => {
                let kept = alias::prune_unfinished(cluster, alias, generation, mark).await?;
                self.warn_of(kept);
            }
            Op::CollectPolicy { name } => {
                if let Err(error) = enrich::delete(cluster, name).await {
                    self.report.warn(format!("the unused enrich policy {name} stays: {error:#}"));
                }
            }
            Op::StopTransform { id } => transform::stop(cluster, id).await?,
            Op::PutTransform { id, body, replaces } => {
                transform::put(cluster, id, body, *replaces).await?
            }
            Op::StartTransform { id } => transform::start(cluster, id).await?,
            Op::AwaitTransforms { ids, timeout } => transform::wait(cluster, ids, *timeout).await?,
        }
        Ok(())
    }
}

fn failed(step: &Step, error: Error) -> LoadError {
    let error = error.context(format!("cannot {step}"));
    match error.kind() {
        ErrorKind::Stopped => LoadError::new(LoadErrorKind::Run, error),
        // That kind promises that nothing was touched.
        ErrorKind::Usage if step.0 != Op::ReadData => {
            LoadError::new(LoadErrorKind::of(step), error.with_kind(ErrorKind::Other))
        }
        _ => LoadError::new(LoadErrorKind::of(step), error),
    }
}
