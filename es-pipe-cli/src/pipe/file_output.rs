//! A file or stdout as the output.

use es_pipe::endpoints::FileOutputOptions;
use es_pipe::{MetadataField, Result};

use crate::invocation::Change;
use crate::run::Session;

#[derive(clap::Args)]
#[command(next_help_heading = "Output to a file or stdout")]
pub(super) struct FileOutputArgs {
    /// Which of _id, _routing and _index to write, separated by commas, or none
    /// [default: _id,_routing in NDJSON; none in a table]. Parquet, and a table without --fields,
    /// have the same default as NDJSON
    #[arg(long, value_name = "FIELDS", value_parser = metadata)]
    meta: Option<Metadata>,

    /// Form of the output [default: by the file's name, or else ndjson]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    output_format: Option<Format>,
}

#[derive(Clone)]
struct Metadata(Vec<MetadataField>);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Ndjson,
    Csv,
    Tsv,
    Parquet,
}

impl FileOutputArgs {
    pub(super) fn has_format(&self) -> bool {
        self.output_format.is_some()
    }

    pub(super) fn change(&self, session: &Session) -> impl Change<FileOutputOptions> + use<> {
        let format = self.output_format.map(|format| match format {
            Format::Ndjson => es_pipe::Format::Ndjson,
            Format::Csv => es_pipe::Format::Csv,
            Format::Tsv => es_pipe::Format::Tsv,
            Format::Parquet => es_pipe::Format::Parquet,
        });
        let metadata = self.meta.clone().map(|Metadata(fields)| fields);
        let kept = session.args().transforms.kept().to_vec();
        move |options: FileOutputOptions| {
            let mut options = options.columns(kept);
            if let Some(format) = format {
                options = options.format(format);
            }
            if let Some(metadata) = metadata {
                options = options.metadata(metadata);
            }
            options
        }
    }
}

fn metadata(text: &str) -> Result<Metadata> {
    let names = text.split(',').map(str::trim).filter(|name| !["", "none"].contains(name));
    let fields = names.map(|name| format!("_{}", name.trim_start_matches('_')).parse());
    fields.collect::<Result<_>>().map(Metadata)
}
