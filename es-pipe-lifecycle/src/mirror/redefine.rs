//! Gives a target that the mirror has created the changes to its source's settings and mappings.

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Map, Value};

use super::config::MirrorConfig;
use super::plan::Move;
use super::target::{Mark, Target};
use crate::compare::answers::{accepting, mapping_differences};
use crate::definitions::backing::{Backing, fields_of};
use crate::definitions::mappings::add_missing;
use crate::definitions::{FINAL_PIPELINE, PlannedTarget};

const IS_CLOSED: &str = "index.verified_before_close";

/// How much of its source's mappings a target is given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Take {
    All,
    /// It keeps the rest as it has it, which must mean the same.
    NewFields,
}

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
        let followed = follow_mappings(config, wanted, target, mark, Take::All).await;
        match followed.map_err(|error| refused("mappings", error)) {
            // An old index may not take its own mappings as another server spells them.
            Err(error)
                if config.course.returning.is_some() && error.kind() == ErrorKind::Output =>
            {
                let added = follow_mappings(config, wanted, target, mark, Take::NewFields).await;
                added.map_err(|error| refused("mappings", error))?;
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

/// What `index` of `target` is to be sent of `mappings`. On the way back, it keeps its own for those
/// that the new side was given.
async fn mappings_for(
    config: &MirrorConfig,
    target: &str,
    index: &str,
    mut mappings: Map<String, Value>,
    take: Take,
) -> Result<Map<String, Value>> {
    let returning = config.course.returning.as_ref();
    let Some(returning) = returning.filter(|it| it.given.has_mappings() || take != Take::All)
    else {
        return Ok(mappings);
    };
    let to = &config.to;
    let found = to.found::<Map<String, Value>>(to.get([index, "_mapping"])).await?;
    for index in found.unwrap_or_default().values() {
        returning.given.leave_out(&mut mappings, &index["mappings"]);
        if take == Take::NewFields {
            mappings = with_new_fields(config, target, &index["mappings"], &mappings)?;
        }
    }
    Ok(mappings)
}

/// The fields of `own`, and those that only `wanted` has. It fails if `wanted` differs in more, unless
/// the user accepts that.
fn with_new_fields(
    config: &MirrorConfig,
    target: &str,
    own: &Value,
    wanted: &Map<String, Value>,
) -> Result<Map<String, Value>> {
    let mut merged = own.as_object().cloned().unwrap_or_default();
    add_missing(&mut merged, wanted);
    let mut differences = mapping_differences(wanted, &merged);
    differences.retain(|name| !config.answers.accepts(target, name));
    if !differences.is_empty() {
        let message = format!("it has another mapping for {differences:?}, and would keep that");
        let error = Error::new(ErrorKind::Output, message);
        return Err(error.with_remedy(accepting(differences.iter().map(String::as_str))));
    }
    merged.retain(|member, _| member == "properties");
    merged.extend(wanted.get("_meta").map(|meta| ("_meta".to_owned(), meta.clone())));
    Ok(merged)
}

async fn follow_mappings(
    config: &MirrorConfig,
    wanted: &PlannedTarget,
    target: &mut Target,
    mark: &Mark,
    take: Take,
) -> Result<()> {
    let to = &config.to;
    let name = &wanted.name;
    if wanted.backing.is_empty() {
        let mappings =
            mappings_for(config, name, name, wanted.definition.mappings.clone(), take).await?;
        return target.put_mappings(to, mappings, mark.clone()).await;
    }
    for backing in wanted.backing.iter().filter(|backing| !backing.has_mappings) {
        if let Some(copy) = &backing.copy {
            let mappings =
                mappings_for(config, name, copy, fields_of(&backing.definition.mappings), take)
                    .await?;
            target.look_again(to).await?;
            to.change(to.put([copy, "_mapping"]).json(&mappings)).await?;
        }
    }
    Ok(())
}
