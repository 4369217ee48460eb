//! `--mirror`, and the flags that go with it.

use std::path::PathBuf;
use std::time::Duration;

use es_pipe::endpoints::FileInput;
use es_pipe::{Error, Job, Mirror, Result};

use crate::file_input::FileInputArgs;
use crate::index_input::IndexInputArgs;
use crate::invocation::Given;
use crate::run::{self, Session};
use crate::units;

const HEADING: &str = "Mirroring";
/// Flags of other groups that the mirror of an index cannot honour, by their ids.
const REFUSED: [&str; 10] = [
    "action",
    "id_field",
    "id_hash",
    "on_conflict",
    "pipeline",
    "pipeline_name",
    "template",
    "template_name",
    "template_overwrite",
    "where",
];

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct MirrorArgs {
    /// Make an index equal to the input, deletes included: a live index, a query, files or a backup
    #[arg(long, help_heading = HEADING)]
    mirror: bool,

    /// Block writes to the input, finish the mirror, and prove that both sides are equal
    #[arg(long, requires = "mirror", help_heading = HEADING)]
    cut_over: bool,

    /// Mirror to an index that exists already, and delete from it what the input lacks
    #[arg(long, requires = "mirror", help_heading = HEADING)]
    take_over: bool,

    /// Fail where documents cannot keep the versions that they have in the input
    #[arg(long, requires = "mirror", help_heading = HEADING)]
    keep_versions: bool,

    /// With --follow, how often to read an input that is no index [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = HEADING)]
    #[arg(requires = "mirror", requires = "follow")]
    interval: Option<Duration>,

    /// Take the first copy from this snapshot repository (see --at), and only the changes from the input
    #[cfg(feature = "snapshots")]
    #[arg(long, value_name = "FOLDER", requires = "mirror", help_heading = HEADING)]
    seed: Option<String>,

    /// Folder for the ids that make deletes quick to find [default: beside a checkpoint file, or TMPDIR]
    #[arg(long, value_name = "FOLDER", requires = "tracks_changes", help_heading = HEADING)]
    pub(super) ledger: Option<PathBuf>,
}

impl MirrorArgs {
    pub(super) fn is_asked_for(&self) -> bool {
        self.mirror
    }

    /// Keeps the report and the ledger out of the seed or input. The job sees to its other files.
    #[cfg(feature = "snapshots")]
    pub(super) async fn keep_out_of_repositories(
        &self,
        inputs: &[String],
        session: &Session,
    ) -> Result<()> {
        if session.args().report.is_none() && self.ledger.is_none() {
            return Ok(());
        }
        let folder = match (&self.seed, inputs) {
            (Some(seed), _) => Some(seed.clone()),
            (None, [input]) => es_pipe::local_repository(input).await?,
            (None, _) => None,
        };
        folder.map_or(Ok(()), |folder| session.add_repository(&folder, self.ledger.as_deref()))
    }

    pub(super) async fn run(
        &self,
        mut job: Job,
        follow: bool,
        files: &FileInputArgs,
        given: &Given,
        session: &Session,
    ) -> Result<()> {
        // A database and Loki take it as an option of their own, and here it is for the target too.
        if given.has("allow_missing") {
            job = job.allow_missing();
        }
        let rejects = session.clone();
        let mut mirror = Mirror::new(job.tune(move |pipeline| rejects.keep_rejects(pipeline)))
            .take_over(self.take_over)
            .keep_versions(self.keep_versions);
        #[cfg(feature = "snapshots")]
        if let Some(repository) = &self.seed {
            mirror = mirror.seed(repository);
        }
        if let Some(ledger) = &self.ledger {
            mirror = mirror.ledger(ledger);
        }
        if let Some(interval) = self.interval {
            mirror = mirror.interval(interval);
        }
        let mirror = mirror.resolved().await?;
        match mirror.compared_input() {
            Some(input) => {
                session.add_inputs(input.paths())?;
                if let Some(input) = FileInput::of(input) {
                    files.check(&input.files(), given)?;
                }
            }
            None => refuse_flags_for_indices(given)?,
        }
        if session.is_dry_run() {
            let plan = mirror.plan().await?;
            run::print(run::printable(&plan.to_string()))?;
            return plan.check();
        }
        let work = async |mirror: Mirror| match (follow, self.cut_over) {
            (true, _) => mirror.follow().await.map(|never| match never {}),
            (_, true) => mirror.cut_over().await,
            _ => mirror.run().await,
        };
        session.run_mirror(mirror, &super::way_back::flags(given), work).await
    }
}

fn refuse_flags_for_indices(given: &Given) -> Result<()> {
    let refused = REFUSED.into_iter().filter(|id| given.has(id));
    let reading = given.flags_of::<IndexInputArgs>().filter(|&flag| flag != "allow-missing");
    if let Some(flag) = refused.chain(reading).next() {
        return Err(Error::usage(format!(
            "--{} does not go with --mirror, which takes whole indices and keeps their ids",
            flag.replace('_', "-")
        )));
    }
    Ok(())
}
