//! What a mirror must do before documents can move. Making the plan changes nothing.

use std::fmt;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Result};

use super::config::MirrorConfig;
use super::safety::{self, Consent, Step};
use super::state::State;
use super::survey::Original;
use super::target::Target;
use crate::definitions::{Belonging, Belongings, Definition, Notes};

/// What a mirror would do. It prints as a list: the indices with their sizes,
/// what comes along, what is rewritten, and what is left behind.
#[derive(Debug, Default)]
pub struct MirrorPlan {
    pub(super) moves: Vec<Move>,
    pub(super) belongings: Vec<Belonging>,
    pub(super) notes: Notes,
}

/// One source, and what is to be done about its target.
#[derive(Debug)]
pub(super) struct Move {
    pub(super) original: Original,
    pub(super) name: String,
    pub(super) target: Option<Target>,
    pub(super) step: Step,
    /// The source's definitions, if the target is to take them.
    pub(super) definition: Option<Definition>,
    /// Counted only for a dry run.
    pub(super) documents: u64,
}

/// What this run knows of an original so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Acquaintance {
    New,
    /// Its mappings or aliases may have changed.
    Redefined,
    Known,
}

impl MirrorPlan {
    /// Refuses any target that must not be touched.
    pub(super) async fn make(
        config: &MirrorConfig,
        state: &State,
        originals: Vec<(Original, Acquaintance)>,
    ) -> Result<Self> {
        let mut plan = Self::default();
        let mut belongings = None;
        for (original, acquaintance) in originals {
            let is_new = acquaintance == Acquaintance::New;
            // What the user allowed is what they could see, and not what happens later in the run.
            let consent = Consent {
                take_over: config.take_over && is_new,
                start_over: config.start_over && is_new,
                unfinished_cut_over: state.unfinished_cut_over(),
            };
            let name = config.target_of(&original.name)?;
            let target = Target::look(&config.to, &name).await?;
            let step =
                safety::step(&original, target.as_ref(), state.pairs.get(&original.name), consent)?;
            let mut definition = None;
            if step == Step::Create || acquaintance != Acquaintance::Known {
                // A stream's definitions are its newest index's.
                let newest = original.indices.keys().last().unwrap_or(&original.name);
                let mut found = Definition::fetch(&config.from, newest, config.crossing).await?;
                refuse_partial_alias(config, &original, &found)?;
                let mark = target.as_ref().and_then(|target| target.mark.as_ref());
                if step == Step::Create
                    || (step == Step::Continue && mark.is_some_and(|mark| mark.is_created))
                {
                    plan.review(config, &original.name, &name, &mut found);
                    if is_new && !config.is_one_cluster {
                        let used = match &mut belongings {
                            Some(used) => used,
                            none => none.insert(Belongings::fetch(&config.from).await?),
                        };
                        used.add_pipelines(&found.settings);
                        if name == original.name {
                            used.add_templates(&name);
                        }
                    }
                    definition = Some(found);
                }
            }
            plan.moves.push(Move { original, name, target, step, definition, documents: 0 });
        }
        if let Some(used) = belongings {
            let (lacking, notes) = used.lacking(&config.to, config.crossing).await?;
            plan.belongings = lacking;
            plan.notes.append(notes);
        }
        Ok(plan)
    }

    fn review(
        &mut self,
        config: &MirrorConfig,
        source: &str,
        target: &str,
        definition: &mut Definition,
    ) {
        let mut notes = std::mem::take(&mut definition.notes);
        definition.aliases.remove(target);
        if config.is_one_cluster {
            let aliases = std::mem::take(&mut definition.aliases).into_iter();
            let both = |(alias, _)| format!("the alias {alias}, which would cover both sides");
            notes.left_behind.extend(aliases.map(both));
        }
        if definition.settings.get("index.final_pipeline").is_some_and(|name| name != "_none") {
            let note = "its final pipeline is off until the cut-over, as the documents have been through it";
            notes.rewrites.push(note.into());
        }
        self.notes.add(source, notes);
    }

    /// Whether it can be carried out.
    ///
    /// # Errors
    /// One that names everything that cannot be carried, and that the documents need.
    pub fn check(&self) -> Result<()> {
        match self.notes.obstacles.join("; ") {
            none if none.is_empty() => Ok(()),
            all => {
                let advice =
                    "Create the target as you want it and take it over, or leave that index out";
                Err(Error::new(ErrorKind::Output, format!("cannot carry {all}. {advice}")))
            }
        }
    }
}

/// A mirror takes whole indices, which is more than such an alias shows.
fn refuse_partial_alias(
    config: &MirrorConfig,
    original: &Original,
    definition: &Definition,
) -> Result<()> {
    let is_partial = |alias: &serde_json::Value| {
        !alias["filter"].is_null() || !alias["search_routing"].is_null()
    };
    let mut named =
        definition.aliases.iter().filter(|(name, _)| expression::covers(&config.indices, name));
    match named.find(|(_, alias)| is_partial(alias)) {
        Some((alias, _)) if !expression::covers(&config.indices, &original.name) => {
            let index = &original.name;
            Err(Error::usage(format!(
                "the alias {alias} shows only a part of {index}; mirror {index} itself"
            )))
        }
        _ => Ok(()),
    }
}

impl fmt::Display for MirrorPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut comes_along: Vec<_> = self.belongings.iter().map(ToString::to_string).collect();
        for Move { original, name, step, definition, documents, target } in &self.moves {
            let verb = match step {
                Step::Create => "Create",
                Step::TakeOver => "Take over",
                Step::Continue => "Catch up",
            };
            let kind = if original.is_stream { "the data stream " } else { "" };
            write!(f, "{verb} {name} from {kind}{}: {documents} documents", original.name)?;
            if !original.shards.is_empty() {
                let bytes: u64 = original.shards.iter().map(|shard| shard.bytes).sum();
                write!(f, ", {:.1} MiB", bytes as f64 / f64::from(1 << 20))?;
            }
            writeln!(f)?;
            let aliases = definition.iter().flat_map(|definition| definition.aliases.keys());
            let new = aliases
                .filter(|&alias| target.iter().all(|target| !target.aliases.contains(alias)));
            comes_along.extend(new.map(|alias| format!("the alias {alias} of {name}")));
        }
        let sections = [
            ("Comes along", &comes_along),
            ("Rewritten", &self.notes.rewrites),
            ("Left behind", &self.notes.left_behind),
            ("Cannot be carried", &self.notes.obstacles),
        ];
        for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}
