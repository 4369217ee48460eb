//! Carries out a plan for definitions. Each step can be repeated.

use std::collections::BTreeSet;

use es_pipe_client::Reply;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::dependencies::Dependency;
use super::dialect::Notes;
use super::index::IndexDefinition;
use super::kind::Kind;
use super::overrides::Overrides;
use super::plan::{Creation, DefinitionPlan, PlannedTarget};
use super::refusal::give_way;
use super::{backing, mappings};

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
            warnings.extend(self.create_index(to, &target.name, &target.definition).await?);
        }
        for target in of_kind(Creation::ByTemplate) {
            tracing::info!("{} takes its definitions from a template", target.name);
            if !self.overrides.is_empty() {
                warnings.extend(self.create_index(to, &target.name, &self.given()).await?);
            // If that is refused, the first write creates it.
            } else if makes_streams_only(&to.send(to.put([&target.name])).await?) {
                to.send(to.put(["_data_stream", &target.name])).await?;
            }
        }
        warnings.extend(self.create_dependencies(to).await?);
        for name in &self.leftovers {
            backing::remove_template(to, name).await?;
        }
        for target in &self.targets {
            warnings.extend(self.create_stream(to, target).await?);
        }
        let mut said = BTreeSet::new();
        warnings.retain(|warning| said.insert(warning.clone()));
        Ok(warnings)
    }

    /// The definitions that the user has given, and no others.
    pub(super) fn given(&self) -> IndexDefinition {
        let mut given = IndexDefinition::default();
        self.overrides.apply(&mut given);
        given
    }

    async fn create_index(
        &self,
        to: &Cluster,
        name: &str,
        definition: &IndexDefinition,
    ) -> Result<Vec<String>> {
        let changes = put(to, &[name], definition.body(), "/settings", &self.overrides).await?;
        Ok(changes.into_iter().map(|change| format!("{name}: {change}")).collect())
    }

    async fn create_dependencies(&self, to: &Cluster) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let mut denied = BTreeSet::new();
        for dependency in self.dependencies.iter().filter(|it| it.kind != Kind::IsmPolicy) {
            if !dependency.is_optional || !denied.contains(&dependency.kind) {
                match dependency.create(to).await {
                    Err(error) if dependency.is_optional && error.kind() == ErrorKind::Denied => {
                        denied.insert(dependency.kind);
                    }
                    Err(error) if dependency.is_optional && error.kind() == ErrorKind::Output => {
                        warnings.push(format!("left behind: {error:#}"));
                        continue;
                    }
                    created => {
                        warnings.extend(created?);
                        continue;
                    }
                }
            }
            warnings.push(format!("left behind: {dependency}, which this login may not create"));
        }
        Ok(warnings)
    }

    /// Creates a stream, or adds the backing indices that it lacks.
    async fn create_stream(&self, to: &Cluster, target: &PlannedTarget) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if !target.missing_backing().is_empty() {
            if let Some(warnings) = target.create_backing(to, &self.overrides).await? {
                return Ok(warnings);
            }
            let name = &target.name;
            if target.creation == Creation::None {
                let message = format!(
                    "cannot roll {name} over as its source has: this login may not write a template"
                );
                return Err(Error::new(ErrorKind::Denied, message));
            }
            warnings.push(format!(
                "left behind: the backing indices of {name}, as this login may not write a \
                 template. Their documents go to its write index"
            ));
        }
        if target.creation == Creation::Stream {
            if !self.overrides.is_empty() {
                let message =
                    format!("only its template can change the definitions of {}", target.name);
                return Err(Error::new(ErrorKind::Output, message));
            }
            warnings.extend(create_from_template(to, target).await?);
        }
        Ok(warnings)
    }
}

impl IndexDefinition {
    /// As a request to create an index has it, and as a template does.
    pub(super) fn body(&self) -> Value {
        json!({ "settings": self.settings, "mappings": self.mappings, "aliases": self.aliases })
    }
}

impl Dependency {
    /// Gives a warning for each setting that was changed or left out.
    pub(crate) async fn create(&self, to: &Cluster) -> Result<Vec<String>> {
        let path = [self.kind.path(), &[&self.name]].concat();
        let settings =
            if self.kind == Kind::LegacyTemplate { "/settings" } else { "/template/settings" };
        let created = put(to, &path, self.body.clone(), settings, &Overrides::default()).await;
        let changes =
            created.map_err(|error| error.context(format!("cannot bring {self} along")))?;
        tracing::info!("Brought {self} along");
        Ok(changes.into_iter().map(|change| format!("{self}: {change}")).collect())
    }
}

/// The stream starts with its template's mappings, and gets those that its source has beyond them.
async fn create_from_template(to: &Cluster, target: &PlannedTarget) -> Result<Vec<String>> {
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

/// Creates something, with those changes to its settings that the cluster insists on, and says
/// what they were. `settings` points to them in `body`.
pub(super) async fn put(
    to: &Cluster,
    path: &[&str],
    mut body: Value,
    settings: &str,
    given: &Overrides,
) -> Result<Vec<String>> {
    let name = path.last().unwrap_or(&"");
    let mut changes = Vec::new();
    loop {
        let reply = to.send(to.put(path).json(&body)).await?;
        let words = reply.error().map(|error| error.to_string()).unwrap_or_default();
        // A login that may not look learns only now that the name is taken, or has a template.
        if reply.is_success()
            || reply.is_error(ALREADY_EXISTS)
            || words.contains("already exists as")
            || makes_streams_only(&reply)
        {
            return Ok(changes);
        }
        let change = give_way(&mut body, settings, &words, given);
        changes.push(change.ok_or_else(|| refused(reply.to_error(), name))?);
    }
}

/// Whether a create was refused because a template keeps the name for a data stream.
pub(crate) fn makes_streams_only(reply: &Reply) -> bool {
    reply.error().is_some_and(|error| error.reason().contains("creates data streams only"))
}

pub(super) fn refused(cause: Error, what: &str) -> Error {
    let kind = if cause.kind() == ErrorKind::Other { ErrorKind::Output } else { cause.kind() };
    let message = format!("cannot create {what} as the source has it, so create it yourself first");
    cause.context(message).with_kind(kind)
}
