//! Carries out a plan, so that each target exists, is marked, and has its source's definitions.

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::config::MirrorConfig;
use super::plan::{MirrorPlan, Move};
use super::safety::Step;
use super::target::{Mark, Target};
use crate::definitions::{self, Definition};

/// Returns each move with its target.
pub(super) async fn apply(config: &MirrorConfig, plan: MirrorPlan) -> Result<Vec<(Move, Target)>> {
    plan.check()?;
    plan.notes.rewrites.iter().for_each(|note| config.warn_once(format!("rewritten: {note}")));
    plan.notes.left_behind.iter().for_each(|note| config.warn_once(format!("left behind: {note}")));

    // Indices come before templates, which would add to their definitions. Streams need theirs.
    let (streams, indices): (Vec<_>, _) =
        plan.moves.into_iter().partition(|each| each.original.is_stream);
    let mut done = Vec::new();
    for each in indices {
        done.push(prepare(config, each).await?);
    }
    for belonging in &plan.belongings {
        belonging.create(&config.to).await?.into_iter().for_each(|note| config.warn_once(note));
        tracing::info!("Created {belonging}");
    }
    for each in streams {
        done.push(prepare(config, each).await?);
    }
    Ok(done)
}

async fn prepare(config: &MirrorConfig, mut planned: Move) -> Result<(Move, Target)> {
    let (to, original, name) = (&config.to, &planned.original, &planned.name);
    let is_created = planned.step == Step::Create;
    let mut mark = Mark::new(original, name, is_created);
    let mut target = match planned.target.take() {
        Some(target) => target,
        None => create(config, &planned, &mark).await?,
    };
    if let Some(old) = target.mark.clone().filter(|old| old.target == *name) {
        (mark.held, mark.aliases) = (old.held, old.aliases);
        mark.is_created |= old.is_created && planned.step == Step::Continue;
    }
    let mappings = planned.definition.iter().filter(|_| !is_created || target.is_stream);
    if let Some(mappings) = mappings.map(|definition| definition.mappings.clone()).next() {
        match target.put_mappings(to, mappings, mark.clone()).await {
            Err(error) if error.kind() == ErrorKind::Other => {
                config.warn_once(format!(
                    "left behind: {}: its newest mappings: {error}",
                    original.name
                ));
            }
            other => other?,
        }
    }
    target.remark(to, |old| *old = mark).await?;
    target.hold_final_pipeline(to).await?;
    if is_created {
        target.hold_for_speed(to).await?;
    }
    Ok((planned, target))
}

async fn create(config: &MirrorConfig, planned: &Move, mark: &Mark) -> Result<Target> {
    let (name, is_stream) = (&planned.name, planned.original.is_stream);
    match planned.definition.as_ref().filter(|_| !is_stream) {
        Some(definition) => {
            // The index comes into being with its mark, in one step. Its aliases come later.
            let mut marked = Definition { aliases: Default::default(), ..definition.clone() };
            mark.stamp(&mut marked.mappings);
            let warnings = marked.create_index(&config.to, name).await?;
            warnings.into_iter().for_each(|note| config.warn_once(note));
        }
        None => definitions::create_stream(&config.to, name).await?,
    }
    let created = Target::look(&config.to, name).await?;
    // A stream cannot be marked as it is made, so only its emptiness shows that it is new.
    let is_ours = match &created {
        Some(stream) if is_stream => {
            config.to.refresh(name).await?;
            stream.scope(&config.to).count().await? == 0
        }
        index => index.as_ref().is_some_and(|index| index.mark.as_ref() == Some(mark)),
    };
    created.filter(|_| is_ours).ok_or_else(|| {
        Error::new(ErrorKind::Output, format!("something else created or deleted {name} just now"))
    })
}

/// Gives the targets their sources' aliases in one step, as a write index can only move so.
pub(super) async fn align_aliases(
    config: &MirrorConfig,
    moves: &mut [(Move, Target)],
) -> Result<()> {
    let mut actions = Vec::new();
    for (planned, target) in moves.iter_mut().filter(|(_, target)| !target.is_stream) {
        let Some(definition) = &planned.definition else { continue };
        target
            .remark(&config.to, |mark| mark.aliases.extend(definition.aliases.keys().cloned()))
            .await?;
        let ours = target.mark.iter().flat_map(|mark| mark.aliases.intersection(&target.aliases));
        for alias in ours.filter(|&alias| !definition.aliases.contains_key(alias)) {
            actions.push(json!({ "remove": { "index": target.name, "alias": alias } }));
        }
        for (alias, options) in &definition.aliases {
            let mut action = options.as_object().cloned().unwrap_or_default();
            action.extend(
                [("index", &target.name), ("alias", alias)]
                    .map(|(key, name)| (key.into(), Value::from(&**name))),
            );
            actions.push(json!({ "add": action }));
        }
    }
    if actions.is_empty() {
        return Ok(());
    }
    let changed =
        config.to.change(config.to.post(["_aliases"]).json(&json!({ "actions": actions }))).await;
    changed.map_err(|error| error.context("cannot give the targets their sources' aliases"))
}
