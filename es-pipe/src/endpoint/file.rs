//! Files, folders, globs, stdin and stdout, and files to download.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use es_pipe_client::store::is_bucket;
use es_pipe_client::store::local_path;
use es_pipe_client::store::scheme;
use es_pipe_core::plumbing::name_for_shard;
use es_pipe_core::{
    Error, MetadataField, Record, Remedy, Result, Shard, Sink, Source, async_trait,
};
use es_pipe_sinks::{FileSink, OutputFormat, StdoutSink};
use es_pipe_sources::bucket::find_files;
use es_pipe_sources::table::Table;
use es_pipe_sources::{FileSource, FileSourceBuilder, Format};

use super::parquet;
use crate::address::Endpoint;
use crate::input::Input;
use crate::job::Job;
use crate::lock;
use crate::options::{EndpointOptions, Login, Options, Scope};
use crate::output::{Output, cannot_verify};
use crate::verification::Verifier;
use crate::verify::ReadBack;

impl Job {
    /// Changes how files are found and read.
    pub fn read_files(
        self,
        change: impl FnOnce(FileSourceBuilder) -> FileSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_files", change)
    }

    /// Changes how a file or stdout is written.
    pub fn write_file(
        self,
        change: impl FnOnce(FileOutputOptions) -> FileOutputOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("write_file", change)
    }
}

impl EndpointOptions for FileSourceBuilder {
    const SCOPE: Scope = Scope::Input("files, stdin and URLs");
}

/// How a [`Job`] writes a file or stdout. See [`Job::write_file`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct FileOutputOptions {
    format: Option<Format>,
    columns: Vec<String>,
    metadata: Option<Vec<MetadataField>>,
}

impl EndpointOptions for FileOutputOptions {
    const SCOPE: Scope = Scope::Output("a file or stdout as the output");
}

impl FileOutputOptions {
    /// NDJSON, CSV, TSV or Parquet. The default goes by the file's name, and is otherwise NDJSON.
    pub fn format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// A table's columns, unless the job has [`fields`](Job::fields). By default they are found in
    /// the records.
    pub fn columns(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = paths.into_iter().map(Into::into).collect();
        self
    }

    /// [Leads each line or row](OutputFormat::with_metadata) with these pieces of metadata.
    pub fn metadata(mut self, fields: impl IntoIterator<Item = MetadataField>) -> Self {
        self.metadata = Some(fields.into_iter().collect());
        self
    }
}

pub(super) struct Files;

#[async_trait]
impl Endpoint for Files {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let is_ours = |address: &String| {
            is_bucket(address)
                || scheme(address)
                    .is_none_or(|scheme| matches!(&*scheme, "file" | "http" | "https"))
        };
        if !addresses.iter().all(is_ours) {
            return Ok(None);
        }
        let builder = FileSource::builder(addresses);
        let builder = builder.connection(options.input_connection(None, Login::Withheld));
        let own_files = options.files.side_files();
        let builder = own_files.iter().fold(builder, FileSourceBuilder::exclude);
        let mut builder = options.take()(builder);
        let mut objects = Vec::new();
        for address in addresses.iter().filter(|address| is_bucket(address)) {
            let files = find_files(address, &own_files, &options.buckets).await?;
            objects.extend(files.iter().map(|file| file.address()));
            builder = builder.remote(address, files);
        }
        options.files.add_inputs(&objects);
        let found = es_pipe_core::plumbing::spawn_blocking(|| builder.build()).await??;
        Ok(Some(Box::new(FileInput { objects, ..FileInput::from(found) })))
    }

    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        if scheme(address).is_some_and(|scheme| scheme != "file") {
            return Ok(None);
        }
        let path = PathBuf::from(local_path(address));
        if parquet::is_asked_for(&path, options.peek(FileOutputOptions::default()).format)? {
            let metadata = options.take()(FileOutputOptions::default()).metadata;
            return parquet::output(path, metadata).map(Some);
        }
        let layout = Layout::take(&path, options)?;
        let shard = options.shard;
        Ok(Some(Box::new(FileOutput { path, layout, shard })))
    }
}

/// How records are written as a file's lines.
pub(super) struct Layout {
    pub(super) format: OutputFormat,
    metadata: Option<Vec<MetadataField>>,
    has_columns: bool,
}

impl Layout {
    /// Whether the file's first bytes are known only at its end.
    pub(super) fn is_made_last(path: &Path, options: &Options) -> Result<bool> {
        let FileOutputOptions { format, columns, .. } = options.peek(FileOutputOptions::default());
        let is_table = match format {
            None => OutputFormat::for_path(path, [""; 0])?.is_table(),
            Some(format) => matches!(format, Format::Csv | Format::Tsv),
        };
        let has_columns = !columns.is_empty() || !options.fields.is_empty();
        Ok(parquet::is_asked_for(path, format)? || (is_table && !has_columns))
    }

    pub(super) fn take(path: &Path, options: &mut Options) -> Result<Self> {
        let FileOutputOptions { format, columns, metadata } =
            options.take()(FileOutputOptions::default());
        if parquet::is_asked_for(path, format)? {
            return Err(Error::usage("a Parquet file cannot take its name from the records"));
        }
        let columns = if options.fields.is_empty() { &columns } else { &options.fields };
        let mut format = match format {
            None => OutputFormat::for_path(path, columns)?,
            Some(Format::Ndjson) => OutputFormat::ndjson(),
            Some(Format::Csv) => OutputFormat::csv(columns)?,
            Some(Format::Tsv) => OutputFormat::tsv(columns)?,
            Some(other) => {
                let error = Error::usage(format!("{other:?} can be read, but not written"));
                return Err(error.with_remedy(Remedy::Unset("format")));
            }
        };

        if let Some(metadata) = metadata.clone() {
            format = format.with_metadata(metadata);
        }
        Ok(Self { format, metadata, has_columns: !columns.is_empty() })
    }

    /// What a record is once its line is read back.
    pub(super) fn as_stored(&self) -> Result<impl Fn(Record) -> Result<Record> + use<>> {
        if self.format.is_table() {
            return Err(cannot_verify("a table keeps neither types nor nesting; write NDJSON"));
        }
        let metadata = self.metadata.clone();
        Ok(move |record: Record| {
            let mut line = Vec::new();
            match &metadata {
                Some(fields) => record.write_line_with(fields, &mut line),
                None => record.write_line(&mut line),
            }
            let stored = Record::parse(line).map_err(|flaw| Error::other(flaw.reason()))?;
            Ok(stored.at(record.location().clone()))
        })
    }
}

/// Reads the lines that were written just as they are.
pub(super) fn read_back(files: FileSourceBuilder) -> Result<Box<dyn Source>> {
    let lines = files.format(Format::Ndjson).recognize_exports(false).generate_ids(false);
    Ok(Box::new(lines.build()?))
}

pub(super) fn refuse_endless(input: &dyn Input) -> Result<()> {
    if input.is_endless() {
        let message = "a file is put in place only when its input ends; write to stdout";
        return Err(Error::usage(message).with_remedy(Remedy::Unset("follow")));
    }
    Ok(())
}

/// Files as a job's [`Input`].
#[derive(Debug)]
pub struct FileInput {
    unopened: Mutex<FileSource>,
    paths: Vec<PathBuf>,
    /// The addresses of those in buckets.
    pub(super) objects: Vec<String>,
}

impl FileInput {
    /// `input` as files, if that is what it is.
    pub fn of(input: &dyn Input) -> Option<&Self> {
        (input as &dyn Any).downcast_ref()
    }

    /// The files that were found, as a source that has not been opened.
    pub fn files(&self) -> FileSource {
        lock(&self.unopened).clone()
    }
}

impl From<FileSource> for FileInput {
    fn from(source: FileSource) -> Self {
        let paths = source.paths().map(Into::into).collect();
        Self { paths, objects: Vec::new(), unopened: Mutex::new(source) }
    }
}

#[async_trait]
impl Input for FileInput {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.files()))
    }

    fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    fn is_endless(&self) -> bool {
        lock(&self.unopened).is_following()
    }

    fn table(&self) -> Option<Arc<dyn Table>> {
        lock(&self.unopened).table()
    }
}

struct FileOutput {
    path: PathBuf,
    layout: Layout,
    shard: Shard,
}

impl FileOutput {
    fn is_stdout(&self) -> bool {
        self.path == Path::new("-")
    }

    fn is_stream(&self) -> bool {
        self.is_stdout() || (self.path.exists() && !self.path.is_file())
    }
}

#[async_trait]
impl Output for FileOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        let format = self.layout.format.clone();
        let inputs = input.paths();
        if !self.is_stream() {
            refuse_endless(input)?;
        }
        if input.is_endless() && format.is_table() && !self.layout.has_columns {
            let message = "a table's columns can be found only when its input ends";
            return Err(Error::usage(message).with_remedy(Remedy::Set("fields")));
        }
        Ok(match self.is_stdout() {
            true => Box::new(StdoutSink::new().with_format(format).with_inputs(inputs)),
            false => Box::new(FileSink::new(&self.path).with_format(format).with_inputs(inputs)),
        })
    }

    async fn verifier(&self, _: &dyn Input) -> Result<Box<dyn Verifier>> {
        if self.is_stream() {
            return Err(cannot_verify("stdout, a pipe or a device cannot be read back"));
        }
        let path = self.path.to_string_lossy();
        let path = name_for_shard(&path, self.shard).unwrap_or_else(|| path.into());
        Ok(Box::new(ReadBack::new(WrittenLines(path)).expecting(self.layout.as_stored()?)))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// An output file, which may not exist until it is read back.
struct WrittenLines(String);

#[async_trait]
impl Input for WrittenLines {
    async fn source(&self) -> Result<Box<dyn Source>> {
        read_back(FileSource::builder([&self.0]))
    }
}
