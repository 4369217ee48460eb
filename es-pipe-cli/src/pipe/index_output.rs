//! An index as the output.

use std::path::{Path, PathBuf};

use es_pipe::endpoints::IndexOutputOptions;
use es_pipe::lifecycle::{IngestPipeline, Template};
use es_pipe::sinks::OnConflict;
use es_pipe::{Action, Definition, Error, Job, Result};

use crate::invocation::Given;

const NO_PIPELINE: &str = "_none";

#[derive(clap::Args)]
#[command(next_help_heading = "Output to an index")]
pub(super) struct IndexOutputArgs {
    /// What to do with each document; update and upsert need its id
    #[arg(long, value_name = "ACTION", ignore_case = true, default_value = "index")]
    action: BulkAction,

    /// What a conflict (409) makes of a document; skip counts it as filtered
    #[arg(long, value_name = "HOW", ignore_case = true, default_value = "reject")]
    on_conflict: Conflict,

    /// Let a document replace one with its id from another index of the input, or from another folder
    #[arg(long)]
    merge: bool,

    /// Do not gzip requests
    #[arg(short = 'z', long)]
    uncompressed: bool,

    /// Give a new output the input's aliases, templates, scripts and policies too, and its mappings even where a template matches
    #[arg(long)]
    with_definitions: bool,

    /// Do not give a new output the mappings and settings of an index or a backup, or mappings for a table's rows
    #[arg(long, conflicts_with = "with_definitions")]
    no_definitions: bool,

    /// Change these settings (JSON) in each index that a copy, restore or mirror creates; it inherits the rest
    #[arg(long, value_name = "FILE", conflicts_with_all = ["no_definitions", "template"])]
    settings: Option<PathBuf>,

    /// Change these mappings (JSON) likewise; a field that they name is replaced whole
    #[arg(long, value_name = "FILE", conflicts_with_all = ["no_definitions", "template"])]
    mappings: Option<PathBuf>,

    /// Install this ingest pipeline (JSON or YAML), and send the documents through it
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,

    /// That pipeline's name [default: its file's stem]; _none alone skips the index's default pipeline
    #[arg(long, value_name = "NAME")]
    pipeline_name: Option<String>,

    /// Install this index template (JSON, JSONC, JSON5 or YAML), or _okf for the bundled one
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,

    /// That template's name [default: its file's stem]
    #[arg(long, value_name = "NAME", requires = "template")]
    template_name: Option<String>,

    /// Whether an existing template may be changed [default: true]
    #[arg(long, value_name = "true|false", requires = "template", hide_possible_values = true)]
    template_overwrite: Option<bool>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BulkAction {
    Create,
    Index,
    Update,
    Upsert,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Conflict {
    #[value(alias = "fail")]
    Reject,
    Skip,
}

impl IndexOutputArgs {
    pub(super) fn apply(&self, mut job: Job, given: &Given) -> Result<Job> {
        let action = match self.action {
            BulkAction::Create => Action::Create,
            BulkAction::Index => Action::Index,
            BulkAction::Update => Action::Update,
            BulkAction::Upsert => Action::Upsert,
        };
        let on_conflict = match self.on_conflict {
            Conflict::Reject => OnConflict::Reject,
            Conflict::Skip => OnConflict::Skip,
        };
        let gzip = !self.uncompressed;
        let skips = self.pipeline_name.as_deref() == Some(NO_PIPELINE);
        // Presets, since espipe takes the first two with any output.
        job = job.preset(move |options: IndexOutputOptions| {
            options.action(action).gzip(gzip).on_conflict(on_conflict).skip_default_pipeline(skips)
        });
        let is_harmless = |flag: &&str| {
            matches!(*flag, "uncompressed" | "action" | "with-definitions" | "no-definitions")
        };
        if let Some(flag) = given.flags_of::<Self>().find(|flag| !is_harmless(flag)) {
            let pipeline = self.pipeline()?;
            let template = self.template.as_deref().map(|file| self.template(file)).transpose()?;
            let settings = self.settings.clone().map(Definition::file);
            let mappings = self.mappings.clone().map(Definition::file);
            job = job.option(flag, move |mut options: IndexOutputOptions| {
                if let Some(settings) = settings {
                    options = options.settings(settings);
                }
                if let Some(mappings) = mappings {
                    options = options.mappings(mappings);
                }
                if let Some(pipeline) = pipeline {
                    options = options.pipeline(pipeline);
                }
                if let Some(template) = template {
                    options = options.template(template);
                }
                options
            });
        }
        if self.merge {
            job = job.merge();
        }
        Ok(match (self.with_definitions, self.no_definitions) {
            (true, _) => job.with_definitions(),
            (_, true) => job.no_definitions(),
            _ => job,
        })
    }

    fn pipeline(&self) -> Result<Option<IngestPipeline>> {
        match (&self.pipeline, self.pipeline_name.as_deref()) {
            (Some(file), name) => IngestPipeline::from_file(file, name).map(Some),
            (None, None) => Ok(None),
            (None, Some(NO_PIPELINE)) if self.template.is_none() => Ok(None),
            (None, Some(NO_PIPELINE)) => {
                Err(Error::usage("--pipeline-name _none cannot go with --template"))
            }
            (None, Some(_)) => {
                Err(Error::usage("--pipeline-name needs --pipeline, unless it is _none"))
            }
        }
    }

    fn template(&self, path: &Path) -> Result<Template> {
        let file = path.to_string_lossy();
        let template = match &*file {
            "_okf" => Template::open_knowledge_format(),
            _ if file.starts_with('_') => {
                return Err(Error::usage(format!(
                    "the only bundled template is _okf; write a file as ./{file}"
                )));
            }
            _ => Template::from_file(path)?,
        };
        let template = match &self.template_name {
            Some(name) => template.with_name(name),
            None => template,
        };
        Ok(template.with_overwrite(self.template_overwrite.unwrap_or(true)))
    }
}
