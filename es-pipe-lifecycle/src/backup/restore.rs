//! A sink that first creates a backup's indices, with what they use.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{
    Error, ErrorKind, Outcome, Record, Remedy, Result, Sink, SinkContext, SinkInfo, async_trait,
};
use es_pipe_sinks::IndexName;
use serde_json::{Value, json};

use super::contents::Backup;
use super::definitions::Definitions;
use crate::definitions::{Belonging, Belongings, Crossing, Definition, Notes, create_stream};

const FINAL_PIPELINE: &str = "index.final_pipeline";
const NONE: &str = "_none";

pub struct Restore<S> {
    sink: S,
    to: Cluster,
    targets: BTreeMap<String, Target>,
    belongings: Vec<Belonging>,
    /// Indices, and the final pipeline that each gets back at the end.
    paused: Vec<(String, String)>,
}

struct Target {
    source: String,
    definition: Definition,
    is_stream: bool,
    exists: bool,
}

impl<S> Restore<S> {
    /// Looks at the cluster, and changes nothing.
    pub async fn plan(sink: S, backup: &Backup, to: Cluster, names: &IndexName) -> Result<Self> {
        let refuse = |why: &str| Error::usage(why).with_remedy(Remedy::Unset("with_definitions"));
        let saved = Definitions::of(backup).await?;
        let saved = saved.ok_or_else(|| refuse("the backup holds no definitions"))?;
        let crossing = Crossing::between(saved.flavor(), to.connect(&to.retry).await?);
        // Of a stream's backing indices, the newest stays.
        let by_name = saved.indices.into_iter().map(|(index, definition)| {
            (backup.picked[&index].clone(), definition.portable(&index, crossing))
        });
        let by_name: BTreeMap<_, _> = by_name.collect();
        if let Some(name) = backup.names_with_documents().find(|&name| !by_name.contains_key(name))
        {
            return Err(refuse(&format!("the backup holds no definitions for {name}")));
        }

        let mut used = Belongings::from(saved.uses);
        let mut targets = BTreeMap::<String, Target>::new();
        for (source, definition) in by_name {
            let name = names.for_index(&source).ok_or_else(|| {
                refuse("definitions need an output named in full, or by {_index} alone")
            })?;
            used.add_pipelines(&definition.settings);
            if name == source {
                used.add_templates(&name);
            }
            match targets.get(&name) {
                Some(first) if first.exists || first.definition.mappings == definition.mappings => {
                }
                Some(Target { source: first, .. }) => {
                    return Err(Error::usage(format!(
                        "{first} and {source} have different mappings, and both go to {name}; \
                         create it yourself, or put {{_index}} in the output's name"
                    )));
                }
                None => {
                    let is_stream = definition.data_stream.as_ref() == Some(&name);
                    let exists = !final_pipelines(&to, &name).await?.is_empty();
                    targets.insert(name, Target { source, definition, is_stream, exists });
                }
            }
        }

        let (belongings, mut notes) = used.lacking(&to, crossing).await?;
        let ours = BTreeSet::from_iter(targets.keys().cloned());
        for target in targets.values_mut().filter(|target| !target.exists) {
            let mut own = std::mem::take(&mut target.definition.notes);
            leave_taken_aliases(&to, &mut target.definition, &ours, &mut own).await?;
            notes.add(&target.source, own);
        }
        if !notes.obstacles.is_empty() {
            let all = notes.obstacles.join("; ");
            let message = format!("cannot restore {all}. Create the target yourself first");
            return Err(Error::new(ErrorKind::Output, message));
        }
        notes.rewrites.iter().for_each(|note| tracing::warn!("rewritten: {note}"));
        notes.left_behind.iter().for_each(|note| tracing::warn!("left behind: {note}"));
        Ok(Self { sink, to, targets, belongings, paused: Vec::new() })
    }

    /// Indices come before templates, which would add to their definitions. Streams need theirs.
    async fn create(&mut self) -> Result<()> {
        let (to, targets) = (&self.to, std::mem::take(&mut self.targets));
        let warn = |warnings: Vec<String>| warnings.iter().for_each(|it| tracing::warn!("{it}"));
        for (name, target) in &targets {
            if target.exists {
                tracing::info!("{name} exists, so it keeps its own definitions");
            } else if !target.is_stream {
                warn(target.definition.create_index(to, name).await?);
            }
        }
        for belonging in std::mem::take(&mut self.belongings) {
            warn(belonging.create(to).await?);
            tracing::info!("Created {belonging}");
        }
        for (name, target) in &targets {
            if target.is_stream && !target.exists {
                create_stream(to, name).await?;
            }
            // The documents have been through it, and no request can skip it. A killed run has
            // left it at `_none`.
            let saved = target.definition.settings.get(FINAL_PIPELINE).and_then(Value::as_str);
            let Some(pipeline) = saved.filter(|&pipeline| pipeline != NONE) else { continue };
            for (index, own) in final_pipelines(to, name).await? {
                if own == pipeline || own == NONE {
                    set_final_pipeline(to, &index, NONE).await?;
                    tracing::info!("{index} runs its final pipeline again once it is restored");
                    self.paused.push((index, pipeline.into()));
                }
            }
        }
        Ok(())
    }
}

/// An alias that leads to another index would show its documents twice.
async fn leave_taken_aliases(
    to: &Cluster,
    definition: &mut Definition,
    targets: &BTreeSet<String>,
    notes: &mut Notes,
) -> Result<()> {
    for (alias, options) in std::mem::take(&mut definition.aliases) {
        if targets.contains(&alias) {
            continue;
        }
        match final_pipelines(to, &alias).await?.into_keys().find(|it| !targets.contains(it)) {
            Some(other) => notes.left_behind.push(format!("the alias {alias}, which is {other}'s")),
            None => drop(definition.aliases.insert(alias, options)),
        }
    }
    Ok(())
}

/// Each index behind a name, with its final pipeline or null.
async fn final_pipelines(to: &Cluster, name: &str) -> Result<BTreeMap<String, Value>> {
    let request = to.get([name, "_settings"]).query("flat_settings", true);
    let mut found: BTreeMap<String, Value> = to.found(request).await?.unwrap_or_default();
    found.values_mut().for_each(|index| *index = index["settings"][FINAL_PIPELINE].clone());
    Ok(found)
}

async fn set_final_pipeline(to: &Cluster, index: &str, pipeline: &str) -> Result<()> {
    let set =
        to.change(to.put([index, "_settings"]).json(&json!({ FINAL_PIPELINE: pipeline }))).await;
    set.map_err(|error| {
        error.context(format!("cannot set {FINAL_PIPELINE} of {index} to {pipeline}"))
    })
}

#[async_trait]
impl<S: Sink> Sink for Restore<S> {
    fn info(&self) -> SinkInfo {
        self.sink.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.create().await?;
        self.sink.open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.sink.prepare(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.sink.write(records).await
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.sink.flush().await
    }

    async fn finish(&self) -> Result<()> {
        self.sink.finish().await?;
        for (index, pipeline) in &self.paused {
            set_final_pipeline(&self.to, index, pipeline).await?;
        }
        Ok(())
    }
}
