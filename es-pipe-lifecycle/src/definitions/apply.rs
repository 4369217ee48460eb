//! Carries out a plan for definitions. Each step can be repeated.

use es_pipe_client::Reply;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::dependencies::{Dependency, Kind};
use super::dialect::Notes;
use super::mappings;
use super::plan::{Creation, DefinitionPlan, PlannedTarget};

impl Notes {
    /// Fails, and names them all, if there are things that cannot be carried.
    pub(crate) fn check(&self, advice: &str) -> Result<()> {
        if self.obstacles.is_empty() {
            return Ok(());
        }
        let message = format!("cannot carry {}. {advice}", self.obstacles.join("; "));
        Err(Error::new(ErrorKind::Output, message))
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let rewrites = self.rewrites.iter().map(|note| format!("rewritten: {note}"));
        rewrites.chain(self.left_behind.iter().map(|note| format!("left behind: {note}")))
    }
}

impl DefinitionPlan {
    /// Creates the targets and what they depend on. Gives a warning for all that is not carried as
    /// the source has it.
    pub(crate) async fn apply(&self, to: &Cluster) -> Result<Vec<String>> {
        let mut warnings = Vec::from_iter(self.notes.warnings());
        let of_kind = |creation| self.targets.iter().filter(move |it| it.creation == creation);
        // Indices come before templates, which would add to their definitions. Streams need theirs.
        for target in of_kind(Creation::Index) {
            let definition = &target.definition;
            let body = json!({
                "settings": definition.settings,
                "mappings": definition.mappings,
                "aliases": definition.aliases,
            });
            warnings.extend(put(to, &[&target.name], body, "/settings").await?);
        }
        for target in of_kind(Creation::ByTemplate) {
            tracing::info!("{} takes its definitions from a template", target.name);
            // If that is refused, the first write creates it.
            if makes_streams_only(&to.send(to.put([&target.name])).await?) {
                to.send(to.put(["_data_stream", &target.name])).await?;
            }
        }
        for dependency in &self.dependencies {
            warnings.extend(dependency.create(to).await?);
        }
        for target in of_kind(Creation::Stream) {
            warnings.extend(create_stream(to, target).await?);
        }
        Ok(warnings)
    }
}

impl Dependency {
    /// Gives a warning for each setting that was left out.
    pub(crate) async fn create(&self, to: &Cluster) -> Result<Vec<String>> {
        let path = [self.kind.path(), &[&self.name]].concat();
        let settings =
            if self.kind == Kind::LegacyTemplate { "/settings" } else { "/template/settings" };
        let created = put(to, &path, self.body.clone(), settings).await;
        let warnings =
            created.map_err(|error| error.context(format!("cannot bring {self} along")))?;
        tracing::info!("Created {self}");
        Ok(warnings)
    }
}

/// The stream starts with its template's mappings, and gets those that its source has beyond them.
async fn create_stream(to: &Cluster, target: &PlannedTarget) -> Result<Vec<String>> {
    let name = &target.name;
    let reply = to.send(to.put(["_data_stream", name])).await?;
    if !reply.is_success() && !reply.is_error(ALREADY_EXISTS) {
        return Err(refused(reply.to_error(), &format!("the data stream {name}")));
    }
    let found = to.json(to.get([name, "_mapping"])).await?;
    let own = found.as_object().and_then(|indices| indices.values().next_back());
    let mut all = own.and_then(|index| index["mappings"].as_object()).cloned().unwrap_or_default();
    let conflicts = mappings::add_missing(&mut all, &target.definition.mappings);
    all.remove("_data_stream_timestamp");
    let added = to.change(to.put([name, "_mapping"]).json(&all)).await;
    added.map_err(|error| refused(error, &format!("the mappings of {name}")))?;
    let warning = |field| format!("{field} of {name} has the type that its template gives it");
    Ok(conflicts.into_iter().map(warning).collect())
}

/// Creates something, less any of its settings that the cluster does not know, and gives a warning
/// for each of those. `settings` points to them in `body`.
async fn put(to: &Cluster, path: &[&str], mut body: Value, settings: &str) -> Result<Vec<String>> {
    let name = path.last().unwrap_or(&"");
    let mut warnings = Vec::new();
    loop {
        let reply = to.send(to.put(path).json(&body)).await?;
        let words = reply.error().map(|error| error.to_string()).unwrap_or_default();
        // A login that may not look learns only now that the name is taken, or has a template.
        if reply.is_success()
            || reply.is_error(ALREADY_EXISTS)
            || words.contains("already exists as")
            || makes_streams_only(&reply)
        {
            return Ok(warnings);
        }
        let starts = ["unknown setting [", "private index setting [", "Settings ["];
        let rest = starts.iter().find_map(|start| Some(words.split_once(start)?.1));
        let setting = rest.and_then(|rest| rest.split([']', ',']).next()).unwrap_or_default();
        if body.pointer_mut(settings).and_then(|all| all.as_object_mut()?.remove(setting)).is_none()
        {
            return Err(refused(reply.to_error(), name));
        }
        if setting == "index.mode" {
            mappings::drop_time_series_parameters(&mut body);
        }
        warnings
            .push(format!("{name} is created without {setting}, which its cluster does not take"));
    }
}

/// Whether a create was refused because a template keeps the name for a data stream.
pub(crate) fn makes_streams_only(reply: &Reply) -> bool {
    reply.error().is_some_and(|error| error.reason().contains("creates data streams only"))
}

fn refused(cause: Error, what: &str) -> Error {
    let kind = if cause.kind() == ErrorKind::Other { ErrorKind::Output } else { cause.kind() };
    let message = format!("cannot create {what} as the source has it, so create it yourself first");
    cause.context(message).with_kind(kind)
}
