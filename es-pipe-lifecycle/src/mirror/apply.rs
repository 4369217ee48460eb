//! Carries out a plan, so that each target exists, is marked, and has its source's definitions.

use std::sync::Arc;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::json;

use super::config::MirrorConfig;
use super::plan::{MirrorPlan, Move};
use super::redefine;
use super::safety::Step;
use super::target::{Mark, Target};
use super::together::{CHANGES_AT_ONCE, QUESTIONS_AT_ONCE, in_waves};
use crate::definitions::followed::Followed;
use crate::definitions::late_fields::{LateFields, Start};
use crate::definitions::strict::StrictTarget;
use crate::definitions::{Creation, PlannedTarget};

/// A target that is ready for documents.
pub(super) struct Prepared {
    pub(super) planned: Move,
    pub(super) target: Target,
    /// Set if it has just taken strict mappings from its source.
    pub(super) strict: Option<StrictTarget>,
    /// Set if it has just taken mappings from its source.
    pub(super) late_fields: Option<Arc<LateFields>>,
    /// Its final pipeline has come on since the last round, as a rollover does it.
    pub(super) has_run_pipeline: bool,
}

pub(super) async fn apply(
    config: &MirrorConfig,
    plan: MirrorPlan,
    with_aliases: bool,
) -> Result<Vec<Prepared>> {
    plan.check()?;
    let definitions: Vec<_> =
        plan.moves.iter().map(|it| plan.definition_of(&it.name).cloned()).collect();
    let MirrorPlan { moves, definitions: mut creations, .. } = plan;
    // A target comes into being with its mark, in one step. Its aliases come later.
    for target in creations.targets.iter_mut().filter(|it| it.creation != Creation::None) {
        if let Some(planned) = moves.iter().find(|planned| planned.name == target.name) {
            let mark = first_mark(config, planned, Some(target));
            mark.stamp(&mut target.definition.mappings);
            target.backing.iter_mut().for_each(|it| mark.stamp(&mut it.definition.mappings));
            target.definition.aliases.clear();
        }
    }
    for warning in creations.apply(&config.to).await? {
        config.warn_once(warning);
    }
    let moves = moves.into_iter().zip(&definitions);
    let work =
        moves.map(|(planned, definition)| prepare(config, planned, definition.as_ref())).collect();
    let mut prepared = in_waves(CHANGES_AT_ONCE, work).await?;
    if with_aliases {
        align_aliases(config, &mut prepared, &definitions).await?;
    }
    Ok(prepared)
}

/// The mark of a target that has had none.
fn first_mark(config: &MirrorConfig, planned: &Move, wanted: Option<&PlannedTarget>) -> Mark {
    let overrides = &config.field_changes.overrides;
    Mark {
        followed: wanted.map(|it| Followed::new(&it.definition.settings, overrides)),
        ..Mark::new(&planned.source_index, &planned.name, planned.step == Step::Create)
    }
}

async fn prepare(
    config: &MirrorConfig,
    mut planned: Move,
    wanted: Option<&PlannedTarget>,
) -> Result<Prepared> {
    let to = &config.to;
    let is_created = planned.step == Step::Create;
    let mut mark = first_mark(config, &planned, wanted);
    let mut target = match planned.target.take() {
        Some(target) if wanted.is_none_or(|it| it.missing_backing().is_empty()) => target,
        Some(rolled_over) => rolled_over.look_again(to).await?,
        None => just_created(config, &planned.name, &mark).await?,
    };
    if let Some(old) = target.mark.clone().filter(|old| old.target == planned.name) {
        mark.held = old.held;
        mark.aliases = old.aliases;
        mark.is_created |= old.is_created && planned.step == Step::Continue;
        mark.followed = mark.followed.or(old.followed.filter(|_| planned.step == Step::Continue));
    }
    if let Some(wanted) = wanted.filter(|_| !is_created) {
        redefine::follow(config, &planned, wanted, &mut target, &mut mark).await?;
    }
    target.remark(to, |old| *old = mark).await?;
    let has_run_pipeline = match target.note_final_pipeline(to).await? {
        Some(pipeline) => {
            target.look_again(to).await?;
            config.paused.pause(to, &target.name, &pipeline).await?
        }
        None => false,
    };
    if is_created {
        target.hold_for_speed(to).await?;
    }
    // A field that a transform adds must be refused, and not be stored unmapped.
    let strict = wanted
        .filter(|_| !config.field_changes.has_others)
        .and_then(|it| StrictTarget::new(&target.name, &it.definition.mappings));
    let late_fields = wanted.map(|wanted| {
        let start = Start::With(&wanted.definition.mappings);
        let sources = vec![planned.source_index.name.clone()];
        Arc::new(LateFields::new(&config.from, sources, &target.name, start, &config.field_changes))
    });
    Ok(Prepared { planned, target, strict, late_fields, has_run_pipeline })
}

/// The target that the plan has created, unless something else was quicker.
async fn just_created(config: &MirrorConfig, name: &str, mark: &Mark) -> Result<Target> {
    let created = Target::look(&config.to, name).await?;
    // A stream cannot be marked as it is made, so only its emptiness shows that it is new.
    let is_ours = match &created {
        Some(stream) if stream.is_stream => {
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
async fn align_aliases(
    config: &MirrorConfig,
    prepared: &mut [Prepared],
    wanted: &[Option<PlannedTarget>],
) -> Result<()> {
    let to = &config.to;
    let mut changing = Vec::new();
    let mut actions = Vec::new();
    for (Prepared { target, .. }, wanted) in prepared.iter_mut().zip(wanted) {
        let Some(wanted) = wanted.as_ref().filter(|_| !target.is_stream) else { continue };
        let aliases = &wanted.definition.aliases;
        target.remark(to, |mark| mark.aliases.extend(aliases.keys().cloned())).await?;
        let before = actions.len();
        let ours = target.mark.iter().flat_map(|mark| &mark.aliases);
        for alias in ours.filter(|&it| target.aliases.contains_key(it) && !aliases.contains_key(it))
        {
            actions.push(json!({ "remove": { "index": target.name, "alias": alias } }));
        }
        for (alias, options) in
            aliases.iter().filter(|&(it, options)| target.aliases.get(it) != Some(options))
        {
            let mut action = options.as_object().cloned().unwrap_or_default();
            action.insert("index".into(), target.name.as_str().into());
            action.insert("alias".into(), alias.as_str().into());
            actions.push(json!({ "add": action }));
        }
        if actions.len() > before {
            changing.push(&*target);
        }
    }
    let fences = changing.iter().map(|target| target.look_again(to)).collect();
    in_waves(QUESTIONS_AT_ONCE, fences).await?;
    if actions.is_empty() {
        return Ok(());
    }
    let changed = to.change(to.post(["_aliases"]).json(&json!({ "actions": actions }))).await;
    changed.map_err(|error| error.context("cannot give the targets their sources' aliases"))
}
