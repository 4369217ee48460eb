//! From the flags of each kind of input and output to a job.

use es_pipe::{Job, Result};

use super::answers::AnswerArgs;
use super::backup_output::BackupOutputArgs;
use super::file_output::FileOutputArgs;
use super::index_output::IndexOutputArgs;
use crate::connection::{ConnectionArgs, InputConnectionArgs};
use crate::file_input::FileInputArgs;
use crate::index_input::IndexInputArgs;
use crate::invocation::Given;
use crate::loki::LokiArgs;
use crate::query_input::{Language, LokiInputArgs};
use crate::run::Session;
use crate::units;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct EndpointArgs {
    /// Write only these fields, which are also the columns of a .csv or .tsv output [default: all]
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    fields: Vec<String>,

    /// Field for --since and --until, and for the time of a line in Loki [default: @timestamp]
    #[arg(long, value_name = "PATH")]
    time_field: Option<String>,

    /// Largest share of its documents that a backup or a mirror's target may lose [default: 50%]
    #[arg(long, value_name = "PERCENT", value_parser = units::share)]
    max_shrink: Option<f64>,

    /// Read this restore point of a backup, or this snapshot: its name, or the latest at a time (UTC, or with an offset)
    #[arg(long, value_name = "TIME|NAME")]
    at: Option<String>,

    #[command(flatten)]
    pub(super) file_input: FileInputArgs,

    #[command(flatten)]
    index_input: IndexInputArgs,

    #[command(flatten)]
    loki_input: LokiInputArgs,

    #[command(flatten)]
    index_output: IndexOutputArgs,

    #[command(flatten)]
    answers: AnswerArgs,

    #[command(flatten)]
    pub(super) file_output: FileOutputArgs,

    #[command(flatten)]
    backup_output: BackupOutputArgs,

    #[command(flatten)]
    loki: LokiArgs,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    input_connection: InputConnectionArgs,
}

impl EndpointArgs {
    /// Every group's flags go to the job, which refuses those that its endpoints do not take.
    pub(super) fn apply(
        &self,
        mut job: Job,
        language: Language,
        given: &Given,
        session: &Session,
    ) -> Result<Job> {
        let input_connection = self.input_connection.clone();
        job = job
            .connection(|_| self.connection.options())
            .input_connection(move |options| input_connection.apply(options))
            .fields(self.fields.iter().map(|field| field.trim()));
        if let Some(time_field) = &self.time_field {
            job = job.time_field(time_field);
        }
        if let Some(point) = &self.at {
            job = job.at(point.as_str());
        }
        if let Some(share) = self.max_shrink {
            job = job.max_shrink(share);
        }
        job = given.option::<FileInputArgs, _, _>(job, self.file_input.change(session));
        let derives_ids = self.file_input.derives_ids(session);
        job = job.tune(move |pipeline| pipeline.derive_ids(derives_ids));
        session.add_inputs(self.index_input.query_file())?;
        job = language.apply(job, (&self.index_input, &self.loki_input), given)?;
        job = given.option::<FileOutputArgs, _, _>(job, self.file_output.change(session));
        job = given.option::<BackupOutputArgs, _, _>(job, self.backup_output.change());
        job = self.index_output.apply(job, given)?;
        job = self.answers.apply(job, session)?;
        self.loki.apply(job, given, None)
    }
}
