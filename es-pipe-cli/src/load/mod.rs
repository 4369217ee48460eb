//! `es-pipe load`: an index's lifecycle, with es-bulk-loader's flags, config file and environment.

mod args;
mod config;
mod data;
mod failure;
mod setting;
mod syntax;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use es_pipe_client::{Client, Target};
use es_pipe_core::{Error, Pipeline, Result};
use es_pipe_lifecycle::copy::FieldChanges;
use es_pipe_lifecycle::{Definition, Load, LoadError, LoadReport, Pass, Step};
use es_pipe_sources::FileSource;

pub(crate) use self::args::command;
use self::args::{Cli, LoadArgs};
use crate::invocation::{Given, Invocation, Program};
use crate::run::{self, Session};

pub(crate) fn main(invocation: &Invocation) -> ExitCode {
    let command = command();
    let arguments = match syntax::gather(&command, invocation.args()) {
        Ok(arguments) => arguments,
        Err(error) => return run::refuse(error),
    };
    let command = crate::help::LOAD.if_asked(command, invocation.name(), invocation.args());
    let (Cli { args, mut run }, given) = match invocation.parse_with(command, arguments) {
        Ok(parsed) => parsed,
        Err(code) => return code,
    };
    if let Err(error) = args.settle(&mut run, &given) {
        return run::refuse(error);
    }
    run::main(invocation, run, async |session| load(&args, &given, session).await)
}

async fn load(args: &LoadArgs, given: &Given, session: &Session) -> Result<()> {
    if args.dry_run {
        session.set_dry_run();
    }
    let files = [
        &args.config,
        &args.settings,
        &args.mappings,
        &args.pipelines,
        &args.policies,
        &args.transforms,
    ];
    let data = args.data.iter().map(Path::new);
    session.add_inputs(files.into_iter().flatten().map(PathBuf::as_path).chain(data))?;
    let index = args.index.as_deref().ok_or_else(|| Error::usage("name the index with -index"))?;
    let client = Client::new(&Target::cluster(&args.url)?, &args.connection()?)?;
    session.set_index_target(format!("{client}/{index}"));
    let mut load = describe(Load::new(client, index), args, session)?;
    if let Some(address) = &args.data {
        load = match args.action()? {
            Some(_) => {
                let load = args.data_input.add_to(load, address, given, session).await?;
                with_passes(load, args.data_input.files.derives_ids(session), session.clone())
            }
            // Only so that the plan can say that it is ignored.
            None => load.data_with(|| FileSource::new("-")),
        };
    }

    let plan = load.plan().await.map_err(failure::refusal)?;
    if args.dry_run {
        run::print(&plan)?;
        return plan.check_data().await.map(drop).map_err(failure::refusal);
    }
    tracing::info!("{} steps to take", plan.steps().len());
    let result = plan.apply().await;
    record(result.as_ref().unwrap_or_else(LoadError::report), session);
    result.map(drop).map_err(failure::with_steps)
}

fn describe(mut load: Load, args: &LoadArgs, session: &Session) -> Result<Load> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    load = load.environment(variables).alias(args.alias).sync(args.sync_managed).nuke(args.nuke);
    load = load
        .in_place(args.in_place)
        .rollback(args.rollback)
        .merge(args.merge)
        .overwrite(args.overwrite)
        .create_alias(session.program() == Program::EsBulkLoader)
        .enrich(args.enrich())
        .keep_last(args.keep_last)
        .retry(args.retry_policy(session.args()));
    let files = [&args.settings, &args.mappings, &args.pipelines, &args.policies, &args.transforms];
    let setters: [fn(Load, Definition) -> Load; 5] =
        [Load::settings, Load::mappings, Load::pipelines, Load::policies, Load::transforms];

    for (file, set) in files.into_iter().zip(setters) {
        if let Some(file) = file {
            load = set(load, Definition::file(file));
        }
    }
    if let Some(action) = args.action()? {
        load = load.action(action);
    }
    if let Ok(replicas) = u32::try_from(args.replicas) {
        load = load.replicas(replicas);
    }
    if let Some(documents) = args.min_docs {
        load = load.min_docs(documents);
    }
    if let Some(share) = args.max_shrink {
        load = load.max_shrink(share);
    }
    if let Some(limit) = session.args().max_rejects {
        load = load.max_rejects(limit);
    }
    if args.wait_transforms {
        load = load.wait_for_transforms(args.wait_transforms_timeout);
    }
    Ok(load.stop_when(session.stopped()))
}

fn with_passes(load: Load, derives_ids: bool, session: Session) -> Load {
    let load = load.field_changes(FieldChanges::of(|pipeline| session.reread(pipeline)));
    load.configure(move |pipeline, pass| match pass {
        Pass::Store => session.configure(pipeline.derive_ids(derives_ids)),
        Pass::Survey => Ok(session.reread(pipeline)),
        _ if session.is_dry_run() => session.configure(pipeline),
        // Rejections that are allowed come again when the data is stored.
        _ if session.args().max_rejects > Some(0) => Ok(check(&session, pipeline, pass)),
        _ => Ok(session.show_rejects(check(&session, pipeline, pass))),
    })
}

/// A pass that shows no progress. A trial sends the data, and so keeps the pace that was asked for.
fn check(session: &Session, pipeline: Pipeline, pass: Pass) -> Pipeline {
    let pipeline = session.reread(pipeline);
    if pass == Pass::Trial { session.pace(pipeline) } else { pipeline }
}

fn record(report: &LoadReport, session: &Session) {
    let names = |steps: &[Step]| steps.iter().map(Step::to_string).collect::<Vec<_>>();
    session.add_to_report("write_index", report.write_index());
    session.add_to_report("steps_done", names(report.steps_done()));
    session.add_to_report("steps_left", names(report.steps_left()));
    session.add_to_report("warnings", report.warnings());
}
