//! Gives a target that the mirror has created the changes to its source's settings and mappings.

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Map, Value};

use super::config::MirrorConfig;
use super::plan::Move;
use super::target::{Mark, Target};
use crate::definitions::backing::{Backing, fields_of};
use crate::definitions::{FINAL_PIPELINE, PlannedTarget};

const IS_CLOSED: &str = "index.verified_before_close";

/// `mark` is the one that the target is about to get. The settings come first, since a new field may
/// need a new analyser, or a higher limit.
pub(super) async fn follow(
    config: &MirrorConfig,
    planned: &Move,
    wanted: &PlannedTarget,
    target: &mut Target,
    mark: &mut Mark,
) -> Result<()> {
    let earlier = target.mark.as_ref().and_then(|mark| mark.followed.clone());
    let mut has_mappings = planned.has_mappings;
    let name = &planned.name;
    let refused = |what, error: Error| {
        let kind = if error.kind() == ErrorKind::Other { ErrorKind::Output } else { error.kind() };
        let source = &planned.source_index.name;
        let message = format!(
            "{name} does not take the newest {what} of {source}. Mend that, or delete {name} to \
             have it copied anew"
        );
        if kind == ErrorKind::Output { error.context(message).with_kind(kind) } else { error }
    };
    if let Some((earlier, now)) = earlier.zip(mark.followed.clone()) {
        has_mappings &= !now.has_other_mappings_than(&earlier);
        let changes = now.changes_since(&earlier, &wanted.definition.settings);
        if !changes.is_empty() {
            let followed = follow_settings(config, wanted, changes, target, mark).await;
            followed.map_err(|error| refused("settings", error))?;
        }
    }
    if !has_mappings {
        let returning = config.course.returning.as_ref();
        let may_keep_own = returning.is_some_and(|it| !it.given.has_mappings());
        let followed = follow_mappings(config, wanted, target, mark).await;
        match followed.map_err(|error| refused("mappings", error)) {
            // An old index may not take its own mappings as another server spells them. The proof
            // of the next cut-over finds any difference that matters.
            Err(error) if may_keep_own && error.kind() == ErrorKind::Output => {
                config.warn_once(format!(
                    "{name} keeps its own mappings, as it refuses its source's"
                ));
            }
            followed => followed?,
        }
    }
    Ok(())
}

async fn follow_settings(
    config: &MirrorConfig,
    wanted: &PlannedTarget,
    mut changes: Map<String, Value>,
    target: &mut Target,
    mark: &mut Mark,
) -> Result<()> {
    let to = &config.to;
    if changes.contains_key(FINAL_PIPELINE) {
        // The caller turns the new one off.
        config.paused.resume_in(to, &target.name).await?;
        mark.held.retain(|(setting, _)| setting != FINAL_PIPELINE);
        *target = target.look_again(to).await?;
    }
    for (setting, held) in &mut mark.held {
        if let Some(value) = changes.remove(setting) {
            *held = value;
        }
    }
    for (index, own) in target.indices.clone() {
        // A backing index takes only what its own source has too.
        let is_copy = |backing: &&Backing| backing.copy.as_ref() == Some(&index);
        let source = wanted.backing.iter().find(is_copy).map(|it| &it.definition.settings);
        let value_in = |settings: &Map<_, _>, name: &String| {
            settings.get(name).cloned().unwrap_or(Value::Null)
        };
        let mut due = changes.clone();
        due.retain(|name, value| {
            let is_wanted = match source {
                Some(source) if name != FINAL_PIPELINE => value_in(source, name) == *value,
                _ => true,
            };
            is_wanted && value_in(&own.0, name) != *value
        });
        let mut is_closed = own.is_on(IS_CLOSED);
        let given = &config.field_changes.overrides;
        let mut put = target.put_settings(to, &index, due.clone(), given).await;
        if put.as_ref().is_err_and(|error| error.to_string().contains("non dynamic settings")) {
            to.change(to.post([&index, "_close"])).await?;
            is_closed = true;
            put = target.put_settings(to, &index, due, given).await;
        }
        // After a kill, the next run comes here too, since the mark is still as it was.
        if is_closed {
            let open = to.post([&index, "_open"]).query("wait_for_active_shards", 1);
            to.unstoppable().change(open).await?;
        }
        for change in put? {
            config.warn_once(format!("{}: {change}", target.name));
        }
    }
    *target = target.look_again(to).await?;
    Ok(())
}

/// On the way back, the old side's `name` keeps its own for the mappings that the new side was given.
async fn without_given(
    config: &MirrorConfig,
    name: &str,
    mut mappings: Map<String, Value>,
) -> Result<Map<String, Value>> {
    let Some(returning) = config.course.returning.as_ref().filter(|it| it.given.has_mappings())
    else {
        return Ok(mappings);
    };
    let to = &config.to;
    let found = to.found::<Map<String, Value>>(to.get([name, "_mapping"])).await?;
    for index in found.unwrap_or_default().values() {
        returning.given.leave_out(&mut mappings, &index["mappings"]);
    }
    Ok(mappings)
}

async fn follow_mappings(
    config: &MirrorConfig,
    wanted: &PlannedTarget,
    target: &mut Target,
    mark: &Mark,
) -> Result<()> {
    let to = &config.to;
    if wanted.backing.is_empty() {
        let mappings =
            without_given(config, &target.name, wanted.definition.mappings.clone()).await?;
        return target.put_mappings(to, mappings, mark.clone()).await;
    }
    for backing in wanted.backing.iter().filter(|backing| !backing.has_mappings) {
        if let Some(copy) = &backing.copy {
            let mappings =
                without_given(config, copy, fields_of(&backing.definition.mappings)).await?;
            target.look_again(to).await?;
            to.change(to.put([copy, "_mapping"]).json(&mappings)).await?;
        }
    }
    Ok(())
}
