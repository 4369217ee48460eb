//! The transforms, grouped into stages by how they run.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::awaiting::AwaitingStage;
use super::blocking::BlockingStage;
use super::settings::RunSettings;
use super::trip::Trip;
use crate::transform::Rename;
use crate::{AsyncTransform, Result, Transform};

/// A transform as it was added.
pub(crate) enum Step {
    Blocking(Box<dyn Transform>),
    Awaiting { transform: Arc<dyn AsyncTransform>, concurrency: usize },
}

impl Step {
    pub(crate) fn rename(&self) -> Option<(String, String)> {
        let Self::Blocking(transform) = self else { return None };
        transform.as_stock()?.downcast_ref().map(Rename::paths)
    }

    pub(crate) fn identity(&self) -> String {
        match self {
            Self::Blocking(transform) => transform.identity(),
            Self::Awaiting { transform, .. } => transform.identity(),
        }
    }
}

enum Stage {
    Blocking(BlockingStage),
    Awaiting(Arc<AwaitingStage>),
}

pub(super) struct Stages(Vec<Stage>);

impl Stages {
    pub(super) fn new(steps: Vec<Step>, settings: &Arc<RunSettings>) -> Self {
        let mut stages = Vec::new();
        let mut neighbours = Vec::new();
        let guard = Arc::default();
        let grouped =
            |neighbours| BlockingStage::group(neighbours, &guard).into_iter().map(Stage::Blocking);
        for step in steps {
            match step {
                Step::Blocking(transform) => neighbours.push(transform),
                Step::Awaiting { transform, concurrency } => {
                    stages.extend(grouped(std::mem::take(&mut neighbours)));
                    let stage = AwaitingStage::new(
                        transform,
                        concurrency,
                        Arc::clone(settings),
                        Arc::clone(&guard),
                    );
                    stages.push(Stage::Awaiting(Arc::new(stage)));
                }
            }
        }
        stages.extend(grouped(neighbours));
        Self(stages)
    }

    /// The trips, transformed, in their order.
    pub(super) fn apply_to<'a>(
        &'a self,
        trips: BoxStream<'a, Result<Trip>>,
    ) -> BoxStream<'a, Result<Trip>> {
        self.0.iter().fold(trips, |trips, stage| match stage {
            Stage::Blocking(stage) => trips.and_then(|trip| stage.apply(trip)).boxed(),
            Stage::Awaiting(stage) => stage.apply_to(trips).boxed(),
        })
    }
}
