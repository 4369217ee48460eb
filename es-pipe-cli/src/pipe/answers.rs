//! The flags for comparing what two indices answer.

use std::path::PathBuf;

use es_pipe::lifecycle::Searches;
use es_pipe::{Job, Result};

use crate::run::Session;
use crate::units;

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing indices, with --verify or --cut-over", about = None, long_about = None)]
pub(super) struct AnswerArgs {
    /// Run these searches, written as for _msearch, on both sides, and fail if the answers differ
    #[arg(long, value_name = "FILE")]
    searches: Option<PathBuf>,

    /// Least share of each search's top hits that both sides must give [default: 0%]
    #[arg(long, value_name = "PERCENT", requires = "searches", value_parser = units::share)]
    min_overlap: Option<f64>,

    /// Fields, settings or searches that may answer differently; * stands for any text
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    accept_difference: Vec<String>,
}

impl AnswerArgs {
    pub(super) fn apply(&self, mut job: Job, session: &Session) -> Result<Job> {
        if let Some(path) = &self.searches {
            session.add_inputs([path])?;
            let floor = self.min_overlap.unwrap_or_default();
            job = job.searches(Searches::from_file(path)?.min_overlap(floor));
        }
        for name in &self.accept_difference {
            job = job.accept_difference(name.trim());
        }
        Ok(job)
    }
}
