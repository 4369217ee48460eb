//! A file or stdout as the output.

use std::path::{Path, PathBuf};

use es_pipe_core::{Error, MetadataField, Result, Sink};
use es_pipe_sinks::{FileSink, OutputFormat, StdoutSink};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Output to a file or stdout")]
pub(crate) struct FileOutputArgs {
    /// Which of _id, _routing and _index to write, separated by commas, or none
    /// [default: _id,_routing in NDJSON; none in a table]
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
}

/// The sink for `output`, which is `-`, a path or a `file:` URI.
///
/// `columns` are those of a table. `inputs` are the local files that the run reads, with `-` for
/// stdin.
pub(crate) fn sink(
    output: &Path,
    args: &FileOutputArgs,
    columns: &[String],
    inputs: &[PathBuf],
) -> Result<Box<dyn Sink>> {
    let path = path_of(output);
    let mut format = match args.output_format {
        None => OutputFormat::for_path(path, columns)?,
        Some(Format::Ndjson) => OutputFormat::ndjson(),
        Some(Format::Csv) => OutputFormat::csv(columns)?,
        Some(Format::Tsv) => OutputFormat::tsv(columns)?,
    };
    if let Some(Metadata(fields)) = &args.meta {
        format = format.with_metadata(fields.iter().copied());
    }
    if output == Path::new("-") {
        return Ok(Box::new(StdoutSink::new().with_format(format).with_inputs(inputs)));
    }
    if inputs.len() > 1 && args.output_format.is_none() {
        refuse_forgotten_output(path)?;
    }
    Ok(Box::new(FileSink::new(path).with_format(format).with_inputs(inputs)))
}

/// The path in `file:PATH` or `file://PATH`, or else `output` itself.
pub(crate) fn path_of(output: &Path) -> &Path {
    let uri = output.to_str().and_then(|text| text.strip_prefix("file:"));
    uri.map_or(output, |rest| Path::new(rest.strip_prefix("//").unwrap_or(rest)))
}

/// In `es-pipe *.md`, the last file is an input that would be taken for the output.
fn refuse_forgotten_output(path: &Path) -> Result<()> {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let is_output = [".ndjson", ".jsonl", ".csv", ".tsv"].iter().any(|end| name.ends_with(end));
    if is_output || !path.is_file() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} exists and looks like one more input; name the output last, \
         or pass --output-format ndjson to replace it",
        path.display()
    )))
}

fn metadata(text: &str) -> Result<Metadata> {
    let names = text.split(',').map(str::trim).filter(|name| !["", "none"].contains(name));
    let fields = names.map(|name| format!("_{}", name.trim_start_matches('_')).parse());
    fields.collect::<Result<_>>().map(Metadata)
}
