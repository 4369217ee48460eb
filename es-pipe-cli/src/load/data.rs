//! The flags for reading `-data`, which are those of the pipe's input.

use es_pipe::endpoints::FileInput;
use es_pipe::sources::FileSourceBuilder;
use es_pipe::{Format, Load, LoadData, Result};

use super::failure;
use crate::connection::InputConnectionArgs;
use crate::file_input::FileInputArgs;
use crate::index_input::IndexInputArgs;
use crate::invocation::Given;
use crate::query_input::{Language, LokiInputArgs};
use crate::run::Session;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct DataArgs {
    /// Field for -since and -until [default: @timestamp]
    #[arg(long, value_name = "PATH")]
    time_field: Option<String>,

    /// Read this restore point of a backup, or this snapshot: its name, or the latest at a time (UTC, or with an offset)
    #[arg(long, value_name = "TIME|NAME")]
    at: Option<String>,

    #[command(flatten)]
    pub(super) files: FileInputArgs,

    #[command(flatten)]
    index: IndexInputArgs,

    #[command(flatten)]
    loki: LokiInputArgs,

    #[command(flatten)]
    connection: InputConnectionArgs,
}

impl DataArgs {
    /// Gives `load` the data at `address`.
    pub(super) async fn add_to(
        &self,
        load: Load,
        address: &str,
        given: &Given,
        session: &Session,
    ) -> Result<Load> {
        let finding = self.describe(address, given, session)?.find(&load);
        let input = session.unless_stopped(finding).await.map_err(failure::of_data)?;
        session.add_inputs(input.paths())?;
        if let Some(input) = FileInput::of(&*input) {
            self.files.check(&input.files(), given)?;
        }
        LoadData::new(input).add_to(load).await
    }

    fn describe(&self, address: &str, given: &Given, session: &Session) -> Result<LoadData> {
        // es-bulk-loader reads its file as JSON, whatever the name.
        let is_text = address.to_lowercase().ends_with(".txt") && !address.contains('*');
        let mut data = LoadData::new(address).retry(session.retry_policy()).preset(
            move |files: FileSourceBuilder| match is_text {
                true => files.format(Format::Json),
                false => files.default_format(Format::Json),
            },
        );
        data = given.option::<FileInputArgs, _, _>(data, self.files.change(session));
        if let Some(point) = &self.at {
            data = data.at(point.as_str());
        }
        if let Some(path) = &self.time_field {
            data = data.time_field(path);
        }
        if given.flags_of::<InputConnectionArgs>().next().is_some() {
            let connection = self.connection.clone();
            data = data.connection(move |options| connection.apply(options));
        }
        Language::of(&[address.into()]).apply(data, (&self.index, &self.loki), given)
    }
}
