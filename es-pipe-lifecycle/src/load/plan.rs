//! A load that is ready to be carried out.

use std::fmt;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Report, Result};

use super::apply::Applier;
use super::data::Data;
use super::error::LoadError;
use super::error::LoadErrorKind::{BulkFailure, InvalidOptions, Run};
use super::options::{DataAction, Options};
use super::report::LoadReport;
use super::schedule::{created_index, schedule};
use super::size::SizeLimits;
use super::step::{Op, Step};
use super::{inherited, kept, observe, table};
use crate::backup::RestorePlan;
use crate::declared::{Definitions, Variables};

/// What a [`Load`](crate::Load) will do to the cluster as it was just observed.
///
/// It prints as one numbered line a step, with the destructive ones marked.
///
/// ```no_run
/// # async fn careful(load: es_pipe_lifecycle::Load) -> es_pipe_core::Result<()> {
/// let plan = load.plan().await?;
/// print!("{plan}");
/// if !plan.steps().iter().any(|step| step.is_destructive()) {
///     plan.apply().await?;
/// }
/// # Ok(()) }
/// ```
#[must_use = "a plan does nothing until it is applied"]
pub struct Plan {
    cluster: Cluster,
    options: Options,
    data: Data,
    size: SizeLimits,
    /// With every step left.
    report: LoadReport,
}

impl Plan {
    pub(super) async fn of(
        cluster: Cluster,
        mut options: Options,
        definitions: Definitions,
        variables: Variables,
        mut data: Data,
    ) -> Result<Self, LoadError> {
        let invalid = |error| LoadError::new(InvalidOptions, error);
        let warnings = options.settle(&definitions, data.input.is_some()).map_err(invalid)?;
        let index = options.index.clone();
        let read =
            es_pipe_core::plumbing::spawn_blocking(move || definitions.read(&index, &variables))
                .await;
        let declared = read.map_err(Into::into).and_then(|read| read).map_err(invalid)?;

        let alias = options.alias.then(|| options.index.clone());
        let mut report = LoadReport { alias, ..LoadReport::default() };
        warnings.into_iter().for_each(|warning| report.warn(warning));

        let source = data.index();
        let origin = data.origin(&cluster).filter(|_| options.action.is_some());
        let stop = data.stop.clone();
        let observing = async {
            let mut state = observe::state(&cluster, &options, &declared, source.as_ref()).await?;
            let appends = options.action == Some(DataAction::Add) && !options.nuke;
            if let Some(stored) = data.stored.as_ref().filter(|_| appends) {
                let names = options.index.parse()?;
                RestorePlan::new(stored, &cluster, &names, options.overwrite).await?.check()?;
            }
            if let Some(origin) = &origin {
                let created = created_index(&options, &declared, &state);

                let changes = &options.field_changes;
                state.inherited = inherited::plan(
                    &cluster,
                    origin,
                    &state,
                    created.as_deref(),
                    &declared,
                    changes,
                )
                .await?;
            } else if let Some(created) = created_index(&options, &declared, &state) {
                state.inherited = match kept::plan(&cluster, &state, &created, &options, &declared)
                    .await?
                {
                    None => table::plan(&cluster, &mut data, &created, &options, &declared).await?,
                    kept => kept,
                };
            }
            Ok(state)
        };
        let state = stop.unless_stopped(observing).await;
        let schedule = state
            .map_err(|error| LoadError::new(Run, error))
            .and_then(|state| schedule(&options, &declared, &state))
            .map_err(|error| error.with_report(report.clone()))?;
        schedule.warnings.into_iter().for_each(|warning| report.warn(warning));
        report.left = schedule.steps;
        report.enrich_selected = schedule.enrich_selected;
        report.enrich_missing = schedule.enrich_missing;
        Ok(Self { cluster, options, data, size: schedule.size, report })
    }

    /// The steps, in order.
    pub fn steps(&self) -> &[Step] {
        &self.report.left
    }

    /// What the user should know before going ahead.
    pub fn warnings(&self) -> &[String] {
        &self.report.warnings
    }

    /// Carries out the steps, and logs each once it is done.
    ///
    /// # Errors
    /// At the first step that fails, or at the end if documents were rejected. Policies that are
    /// executed together all get their turn first.
    ///
    /// # Cancellation
    /// Dropping the future abandons the run as a crash would. The same load then converges.
    pub async fn apply(self) -> Result<LoadReport, LoadError> {
        let applier = Applier::new(self.cluster, self.options, self.data, self.size, self.report);
        Box::pin(applier.run()).await
    }

    /// Reads the data through in place of applying the plan, and sends nothing. Gives its counts,
    /// or `None` without a data action.
    ///
    /// # Errors
    /// If the data is damaged or too little, or has more rejected records than are allowed.
    pub async fn check_data(mut self) -> Result<Option<Report>, LoadError> {
        if self.options.action.is_none() {
            return Ok(None);
        }
        let checked = self.count_and_read().await;
        checked
            .map(Some)
            .map_err(|error| LoadError::new(BulkFailure, error).with_report(self.report))
    }

    async fn count_and_read(&mut self) -> Result<Report> {
        for step in &self.report.left {
            if let Op::CountOld { indices, .. } = &step.0 {
                let counting = self.cluster.count(indices);
                let counted = self.data.stop.clone().unless_stopped(counting).await;
                self.size.replaces(counted)?;
            }
        }
        let (report, documents) = self.data.check(&self.cluster, &self.options, false).await?;
        let shrinks = self.size.check(documents, report.rejected())?;
        shrinks.inspect(|warning| tracing::warn!("{warning}"));
        Ok(report)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, step) in (1..).zip(self.steps()) {
            let mark = if step.is_destructive() { "  [destructive]" } else { "" };
            writeln!(f, "{number:>2}. {step}{mark}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("steps", &self.steps()).finish_non_exhaustive()
    }
}
