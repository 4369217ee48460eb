//! Joins the input to each kind of output.

use std::path::Path;

use es_pipe_client::Target;
use es_pipe_core::transform::KeepFields;
use es_pipe_core::{DryRun, Error, Pipeline, Report, Result, Sink, Source};
use es_pipe_lifecycle::IndexCopy;
use es_pipe_sources::{SortKey, SortedByTime};

use super::endpoint::Endpoint;
use super::file_output::{self, FileOutputArgs};
use super::index_output::IndexOutputArgs;
use super::input::Input;
use crate::connection::{self, ConnectionArgs, InputConnectionArgs};
use crate::file_input::FileInputArgs;
use crate::index_input::IndexInputArgs;
use crate::invocation::{Given, Program};
use crate::loki::{self, Backfill, LokiArgs};
use crate::run::{Mode, Session};

/// Fewer documents a request than usual, since each may be a whole file.
const BATCH_FOR_SEVERAL_FILES: usize = 500;

/// The flags of each kind of input and output.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Parts {
    /// Write only these fields, which are also the columns of a .csv or .tsv output
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    fields: Vec<String>,

    /// Field for --since and --until, and for the time of a line in Loki [default: @timestamp]
    #[arg(long, value_name = "PATH")]
    pub(super) time_field: Option<String>,

    #[command(flatten)]
    pub(super) file_input: FileInputArgs,

    #[command(flatten)]
    pub(super) index_input: IndexInputArgs,

    #[command(flatten)]
    index_output: IndexOutputArgs,

    #[command(flatten)]
    file_output: FileOutputArgs,

    #[command(flatten)]
    loki: LokiArgs,

    #[command(flatten)]
    pub(super) connection: ConnectionArgs,

    #[command(flatten)]
    pub(super) input_connection: InputConnectionArgs,
}

pub(super) struct Job<'a> {
    pub(super) session: &'a Session,
    pub(super) parts: &'a Parts,
    pub(super) given: &'a Given,
    pub(super) inputs: &'a [String],
    pub(super) output: &'a str,
    pub(super) mode: Mode,
}

impl Job<'_> {
    pub(super) async fn run(&self) -> Result<()> {
        self.session.add_inputs(self.inputs)?;
        self.session.keep_own_files_off(file_output::path_of(Path::new(self.output)))?;
        let kind = Endpoint::of(self.output);
        if kind != Endpoint::Loki {
            self.given.refuse::<LokiArgs>("Loki as the output")?;
        }
        if !matches!(kind, Endpoint::Standard | Endpoint::File) {
            self.given.refuse::<FileOutputArgs>("a file or stdout as the output")?;
        }
        if !matches!(kind, Endpoint::Http | Endpoint::Cluster) {
            // espipe takes these with any output.
            let is_harmless =
                |flag: &String| matches!(flag.as_str(), "--uncompressed" | "--action");
            if let Some(flag) =
                self.given.flags_of::<IndexOutputArgs>().iter().find(|flag| !is_harmless(flag))
            {
                return Err(Error::usage(format!(
                    "{flag} applies only to an index as the output; leave it out"
                )));
            }
        }
        match kind {
            Endpoint::Standard | Endpoint::File => self.write_file().await,
            Endpoint::Http | Endpoint::Cluster => self.write_index().await,
            Endpoint::Loki => self.write_loki().await,
        }
    }

    async fn find_input(&self, output: Option<&Target>, usual_sort: &[SortKey]) -> Result<Input> {
        let input = self.session.unless_stopped(self.input(output, usual_sort)).await?;
        self.session.add_inputs(input.paths())?;
        Ok(input)
    }

    fn fields(&self) -> Vec<String> {
        self.parts.fields.iter().map(|field| field.trim().into()).collect()
    }

    fn keep_fields(&self, pipeline: Pipeline) -> Pipeline {
        if self.parts.fields.is_empty() {
            pipeline
        } else {
            pipeline.transform(KeepFields::new(self.fields()))
        }
    }

    async fn pipe(&self, input: &Input, sink: impl Sink + 'static) -> Result<Report> {
        let sink: Box<dyn Sink> =
            if self.mode == Mode::DryRun { Box::new(DryRun::new(sink)) } else { Box::new(sink) };
        let mut pipeline = Pipeline::new(input.source(), sink);
        if input.paths().len() > 1 {
            pipeline = pipeline.batch_size(BATCH_FOR_SEVERAL_FILES);
        }
        self.session.run_as_it_is(self.keep_fields(self.session.configure(pipeline)?)).await
    }

    async fn write_file(&self) -> Result<()> {
        if self.mode.verifies() {
            return Err(Error::usage("--verify needs an index or Loki as the output"));
        }
        let input = self.find_input(None, &[]).await?;
        let columns = Some(self.fields()).filter(|fields| !fields.is_empty());
        let columns = columns.unwrap_or_else(|| self.session.args().transforms.kept().to_vec());
        let sink = file_output::sink(
            Path::new(self.output),
            &self.parts.file_output,
            &columns,
            &input.paths(),
        )?;
        match self.output {
            "-" => self.session.set_data_on_stdout(),
            _ => self.session.set_target(sink.info().name()),
        }
        self.pipe(&input, sink).await.map(drop)
    }

    async fn write_index(&self) -> Result<()> {
        let (session, args) = (self.session, &self.parts.index_output);
        let target = session.unless_stopped(connection::resolve(self.output)).await?;
        let sink = args.sink(&target, &self.parts.connection.options())?;
        session.set_index_target(match session.program() {
            Program::Espipe => format!("{}:{}", target.host(), sink.index()),
            _ => sink.info().name().into(),
        });
        let input = self.find_input(Some(&target), &[]).await?;
        let Input::Index(source) = &input else {
            if args.with_definitions || self.mode.verifies() {
                return Err(Error::usage(
                    "--with-definitions and --verify need an index as the input too",
                ));
            }
            return self.pipe(&input, args.setup(sink)?).await.map(drop);
        };

        let copy =
            session.unless_stopped(IndexCopy::check(source, &sink, session.retry_policy())).await?;
        let mut setup = args.setup(sink)?;
        if args.with_definitions {
            setup = setup.with_definitions(copy.clone());
        }
        let verifying = async {
            let found = copy.verify(|pipeline| self.keep_fields(session.reread(pipeline))).await?;
            let details = serde_json::json!({ "missing": found.missing(), "different": found.different(), "extra": found.extra() });
            session.verified(found.is_same(), details, found)
        };
        self.mode.run(self.pipe(&input, setup), verifying).await
    }

    async fn write_loki(&self) -> Result<()> {
        if !self.parts.fields.is_empty() {
            return Err(Error::usage(
                "for Loki, choose fields with --keep, and keep the time field among them",
            ));
        }
        let time_field = self.parts.time_field.as_deref().unwrap_or("@timestamp");
        let by_time = [SortKey::ascending(time_field)];
        let input = self.find_input(None, &by_time).await?;
        let can_reread = input.source().info().is_resumable();
        if self.mode == Mode::MoveAndVerify && !can_reread {
            return Err(Error::usage(
                "--verify reads the input twice, so it cannot be stdin or a pipe",
            ));
        }
        let pipeline = |sink| match &input {
            Input::Files(files) if can_reread => {
                Pipeline::new(SortedByTime::new(files.clone(), time_field), sink)
            }
            Input::Index(index) => {
                loki::from_index(index, self.parts.index_input.sort_or(&by_time), time_field, sink)
            }
            _ => Pipeline::new(input.source(), sink),
        };
        let backfill = Backfill {
            args: &self.parts.loki,
            url: &self.output["loki+".len()..],
            connection: self.parts.connection.options(),
            time_field,
            extractor: None,
            pipeline: &pipeline,
        };
        backfill.run(self.session, self.mode).await
    }
}
