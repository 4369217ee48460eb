//! Carries out a plan's steps. Each can be repeated, so a rerun converges from any point.

mod alias;
mod enrich;
mod index;
mod transform;

use std::collections::VecDeque;
use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::json;

use super::data::{self, Data, unless_stopped};
use super::options::Options;
use super::step::{Destination, Op};
use super::{LoadError, LoadErrorKind, LoadReport, Plan, Step, generation};
use crate::api::Api;

/// How long a failed run spends on removing its own generation.
const CLEAN_UP: Duration = Duration::from_secs(10);

pub(super) struct Applier {
    api: Api,
    options: Options,
    data: Data,
    min_docs: u64,
    report: LoadReport,
    steps: VecDeque<Step>,
    /// The mark of this run's generation.
    mark: String,
    /// The generation that this run has created and not yet tried to publish.
    unpublished: Option<String>,
    expected_documents: u64,
    /// Set if the data was loaded to its end with rejections.
    rejected: Option<Error>,
}

impl Applier {
    pub(super) fn new(plan: Plan) -> Self {
        let Plan { api, options, data, min_docs, mut report } = plan;
        Self {
            steps: std::mem::take(&mut report.left).into(),
            mark: generation::new_mark(&options.index),
            unpublished: None,
            expected_documents: 0,
            rejected: None,
            api,
            options,
            data,
            min_docs,
            report,
        }
    }

    pub(super) async fn run(mut self) -> Result<LoadReport, LoadError> {
        let failure = self.take_steps().await.err();
        self.report.left.extend(self.steps.drain(..));
        self.discard_generation().await;
        let rejected = self.rejected.map(|error| LoadError::new(LoadErrorKind::BulkFailure, error));
        match failure.or(rejected) {
            Some(error) => Err(error.with_report(self.report)),
            None => Ok(self.report),
        }
    }

    async fn take_steps(&mut self) -> Result<(), LoadError> {
        if self.options.action.is_some() {
            let probed = unless_stopped(self.data.stop.clone(), self.data.probe()).await;
            probed.map_err(|error| LoadError::new(LoadErrorKind::BulkFailure, error))?;
        }
        let executes = |step: &Step| matches!(step.0, Op::ExecutePolicy { .. });
        let mut failure = None;
        while let Some(mut step) = self.steps.pop_front() {
            let result = match &step.0 {
                // These drain when they are stopped.
                Op::ReadData => self.read_data().await,
                Op::Load(destination) => self.load(destination).await,
                _ => unless_stopped(self.data.stop.clone(), self.take(&mut step)).await,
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
                && error.kind() != ErrorKind::Stopped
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
        let (api, alias) = (&self.api.clone(), &self.options.index.clone());
        match &step.0.clone() {
            Op::ReadData => self.read_data().await?,
            Op::Load(destination) => self.load(destination).await?,
            Op::CheckIndex { trial, body } => index::try_out(api, trial, body).await?,
            Op::CheckPipeline { body, .. } => {
                let trial = json!({ "pipeline": body, "docs": [{ "_source": {} }] });
                api.json(api.post(["_ingest", "pipeline", "_simulate"]).json(&trial)).await?;
            }
            Op::CheckTransform { id, body, deferred } => {
                transform::try_out(api, id, body, *deferred).await?;
            }
            Op::DeleteIndex { name } => index::delete(api, name).await?,
            Op::ClearSetting(it) => {
                let cleared = json!({ format!("index.{}", it.setting): null });
                api.found(api.put([&it.index, "_settings"]).json(&cleared)).await?;
            }
            Op::DeletePipeline { name } => {
                api.found(api.delete(["_ingest", "pipeline", name])).await?;
            }
            Op::DeletePolicy { name } => enrich::delete(api, name).await?,
            Op::DeleteTransform { id } => transform::delete(api, id).await?,
            Op::Flush { index } => index::flush(api, index).await?,
            Op::PutPipeline { name, body } => {
                api.json(api.put(["_ingest", "pipeline", name]).json(body)).await?;
            }
            Op::CreateIndex { name, body } => {
                index::create(api, name, body).await?;
                self.report.created_index = Some(name.clone());
            }
            Op::CreateGeneration { name, body } => {
                let actual = alias::create_generation(api, alias, name, &self.mark, body).await?;
                for step in self.steps.iter_mut().chain([step]) {
                    step.rename_generation(name, &actual);
                }
                self.report.created_index = Some(actual.clone());
                self.unpublished = Some(actual);
            }
            Op::CreatePolicy { name, body } => enrich::create(api, name, body).await?,
            Op::ExecutePolicy { name } => {
                let result = enrich::execute(api, name).await;
                let LoadReport { enrich_succeeded, enrich_failed, .. } = &mut self.report;
                let names = if result.is_ok() { enrich_succeeded } else { enrich_failed };
                if !names.contains(name) {
                    names.push(name.clone());
                }
                result?;
            }
            Op::Refresh { index } => index::refresh(api, index).await?,
            Op::Count { index, exact } => self.count(index, *exact).await?,
            Op::MoveAlias { alias, to, replaces_index } => {
                // From here on it may be live, whatever the server answers.
                self.unpublished = None;
                alias::point(api, alias, to, &self.mark, *replaces_index).await?;
            }
            Op::Prune { generation, was_live } => {
                let kept = alias::prune(api, alias, generation, *was_live).await?;
                kept.into_iter().for_each(|warning| self.report.warn(warning));
            }
            Op::PruneUnfinished { generation, mark } => {
                let kept = alias::prune_unfinished(api, alias, generation, mark).await?;
                kept.into_iter().for_each(|warning| self.report.warn(warning));
            }
            Op::CollectPolicy { name } => {
                if let Err(error) = enrich::delete(api, name).await {
                    self.report.warn(format!("the unused enrich policy {name} stays: {error:#}"));
                }
            }
            Op::StopTransform { id } => transform::stop(api, id).await?,
            Op::PutTransform { id, body, replaces } => {
                transform::put(api, id, body, *replaces).await?
            }
            Op::StartTransform { id } => transform::start(api, id).await?,
            Op::AwaitTransforms { ids, timeout } => transform::wait(api, ids, *timeout).await?,
        }
        Ok(())
    }

    async fn read_data(&mut self) -> Result<()> {
        self.data.check(&self.api, &self.options, self.min_docs, true).await.map(drop)
    }

    async fn load(&mut self, to: &Destination) -> Result<()> {
        self.report.write_index = Some(to.index.clone());
        let stored = tokio::select! {
            stored = self.data.store(&self.api, &self.options, to) => stored?,
            never = alias::show_life(&self.api, self.unpublished.as_deref()) => match never {},
        };
        self.expected_documents = stored.at_least;
        let report = self.report.documents.insert(stored.report);
        self.rejected = match stored.error {
            Some(error) if error.kind() != ErrorKind::Rejected => return Err(error),
            rejected => rejected,
        };
        let Err(too_many) = data::check_rejects(report, &self.options, None) else { return Ok(()) };
        if self.unpublished.is_some() {
            return Err(too_many);
        }
        let prunes = |step: &Step| matches!(step.0, Op::Prune { .. });
        if self.steps.iter().any(prunes) {
            self.report.warn("old generations are kept, since documents were rejected".into());
            self.report.left.extend(self.steps.iter().filter(|step| prunes(step)).cloned());
            self.steps.retain(|step| !prunes(step));
        }
        Ok(())
    }

    async fn count(&mut self, index: &str, exact: bool) -> Result<()> {
        let (found, expected) = (index::count(&self.api, index).await?, self.expected_documents);
        if exact && found < expected {
            let message = format!(
                "it holds {found} documents, but {expected} were stored; see whether a pipeline \
                 sends some elsewhere, or something else changed the index"
            );
            return Err(Error::new(ErrorKind::Output, message));
        }
        data::check_enough(found, self.min_docs)
    }

    /// If this fails, the mark still keeps the generation from counting.
    async fn discard_generation(&mut self) {
        let Some(name) = self.unpublished.take() else { return };
        match tokio::time::timeout(CLEAN_UP, index::delete(&self.api, &name)).await {
            Ok(Ok(())) => {
                tracing::info!("deleted the unfinished generation {name}; the alias is unchanged");
                self.report.created_index = None;
            }
            _ => self.report.warn(format!(
                "the unfinished generation {name} stays until a run with -keep-last deletes it"
            )),
        }
    }
}

fn failed(step: &Step, error: Error) -> LoadError {
    let error = error.context(format!("cannot {step}"));
    match error.kind() {
        ErrorKind::Stopped => LoadError::new(LoadErrorKind::Run, error),
        // That kind promises that nothing was touched.
        ErrorKind::Usage if step.0 != Op::ReadData => {
            LoadError::new(step.error_kind(), error.with_kind(ErrorKind::Other))
        }
        _ => LoadError::new(step.error_kind(), error),
    }
}

fn refused<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Output, message))
}
