//! Tries a plan's definitions on the target's cluster.
//!
//! It only simulates. Nothing is created, so nothing can be left behind, whenever the job is killed.

mod pieces;
mod room;

use std::collections::BTreeMap;

use es_pipe_client::Request;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::{Value, json};

pub(super) use self::room::told;
use super::backing::PRIORITY;
use super::dependencies::{Dependency, body_of, parts_of};
use super::index::{CREATION_DATE, IndexDefinition};
use super::kind::Kind;
use super::mappings::overlay;
use super::overrides::Overrides;
use super::plan::{Creation, DefinitionPlan, PlannedTarget};
use super::policies::ORIGINATION_DATE;
use super::refusal::give_way;

/// The name of the template that is simulated, and of the index that it would make.
const NAME: &str = "es-pipe-trial";
/// Settings that differ between like indices, and OpenSearch's partition size, which it simulates
/// with one shard.
const NOT_TRIED: [&str; 5] = [
    "index.time_series.start_time",
    "index.time_series.end_time",
    "index.lifecycle.rollover_alias",
    "index.lifecycle.indexing_complete",
    "index.routing_partition_size",
];
/// A simulation wraps its cause in these words.
const WRAPPING: &str = "template after composition is invalid: ";

/// What the cluster says of a definition.
enum Answer {
    Taken,
    Refused(String),
    /// The login may not ask, or the server cannot be asked.
    Unknown,
}

#[derive(Default)]
struct Findings {
    /// The changes that the cluster insists on.
    changes: Vec<String>,
    problems: Vec<String>,
    is_untried: bool,
}

impl DefinitionPlan {
    /// Notes all that the cluster would refuse. It asks nothing if there is nothing to create, and
    /// asks once for targets that are alike.
    pub(crate) async fn try_on(&mut self, to: &Cluster) -> Result<()> {
        let mut alike = BTreeMap::<String, (Value, Vec<&str>)>::new();
        for target in &self.targets {
            for template in self.templates_to_try(target) {
                let (_, names) =
                    alike.entry(template.to_string()).or_insert((template, Vec::new()));
                names.push(&target.name);
                names.dedup();
            }
        }
        let mut all = Vec::new();
        for (template, names) in alike.into_values() {
            all.push((listed(&names), try_template(to, NAME, template, &self.overrides).await?));
        }

        let has_scripts = self.dependencies.iter().any(|it| it.kind == Kind::Script);
        let languages = if has_scripts { script_languages(to).await? } else { None };
        for dependency in std::mem::take(&mut self.dependencies) {
            let findings = self.try_dependency(to, &dependency, languages.as_deref()).await?;
            match findings.problems.first().filter(|_| dependency.is_optional) {
                Some(problem) => {
                    self.notes.left_behind.push(format!("{dependency}: {problem}"));
                    self.carried.entry(dependency.kind).or_default().remove(&dependency.name);
                }
                None => {
                    all.push((dependency.to_string(), findings));
                    self.dependencies.push(dependency);
                }
            }
        }

        for (subject, Findings { changes, problems, is_untried }) in all {
            let named = |note| format!("{subject}: {note}");
            self.adapted.extend(changes.into_iter().map(named));
            self.notes.obstacles.extend(problems.into_iter().map(named));
            self.is_untried |= is_untried;
        }
        self.notes.obstacles.extend(room::lack_of_shards(to, &self.targets).await?);
        for notes in [&mut self.adapted, &mut self.notes.obstacles] {
            notes.sort();
            notes.dedup();
        }
        Ok(())
    }

    /// For each index that the plan creates for `target`, a template that would make the same.
    fn templates_to_try(&self, target: &PlannedTarget) -> Vec<Value> {
        if !target.missing_backing().is_empty() {
            let templates = target.missing_backing().iter().map(|it| target.template_for(it));
            let parts = |it: Value| IndexDefinition::of_parts(vec![&it["template"]]);
            return templates.map(|it| on_trial(parts(it), &target.stream_options)).collect();
        }
        let own = match target.creation {
            Creation::ByTemplate if !self.overrides.is_empty() => &self.given(),
            Creation::Index => &target.definition,
            _ => return Vec::new(),
        };
        vec![on_trial(own.over(&target.templated), &Value::Null)]
    }

    async fn try_dependency(
        &self,
        to: &Cluster,
        dependency: &Dependency,
        languages: Option<&[String]>,
    ) -> Result<Findings> {
        let Dependency { kind, name, body, .. } = dependency;
        let given = Overrides::default();
        let whole = || IndexDefinition::of_parts(parts_of(&self.bodies, body));
        let answer = match kind {
            // Under its own name and patterns, it meets the templates that it would clash with.
            Kind::Template => {
                let mut template = on_trial(whole(), &body["data_stream"]);
                template["index_patterns"] = body["index_patterns"].clone();
                template["priority"] = body["priority"].as_u64().unwrap_or_default().into();
                return try_template(to, name, template, &given).await;
            }
            Kind::LegacyTemplate => {
                return try_template(to, NAME, on_trial(whole(), &Value::Null), &given).await;
            }
            Kind::Pipeline => {
                let mut pipeline = body.clone();
                self.write_scripts_out(&mut pipeline);
                let body = json!({ "pipeline": pipeline, "docs": [{ "_source": {} }] });
                ask(to, to.post(["_ingest", "pipeline", "_simulate"]).json(&body)).await?
            }
            Kind::SearchPipeline => {
                let request = to.post([&format!("{NAME}*"), "_search"]);
                // Some processors fail on a search of no index, after they have been accepted.
                match ask(to, request.json(&json!({ "search_pipeline": body }))).await? {
                    Answer::Refused(words) if !words.contains("processor type") => Answer::Taken,
                    answer => answer,
                }
            }
            Kind::Script => match (body["script"]["lang"].as_str(), languages) {
                (Some(language), Some(all)) if !all.iter().any(|it| it == language) => {
                    Answer::Refused(format!("the target's cluster lacks the language {language}"))
                }
                (_, Some(_)) => Answer::Taken,
                (_, None) => Answer::Unknown,
            },
            // A component is tried as a part of its template. No server simulates a policy.
            Kind::Component | Kind::IlmPolicy | Kind::IsmPolicy => Answer::Taken,
        };
        Ok(match answer {
            Answer::Refused(words) => Findings { problems: vec![words], ..Findings::default() },
            answer => {
                Findings { is_untried: matches!(answer, Answer::Unknown), ..Findings::default() }
            }
        })
    }

    /// Puts the text of each stored script in place of its id, as the cluster may not have it yet.
    fn write_scripts_out(&self, value: &mut Value) {
        let id = value["script"]["id"].as_str();
        if let Some(stored) = id.and_then(|id| body_of(&self.bodies, Kind::Script, id))
            && let Some(processor) = value["script"].as_object_mut()
        {
            processor.remove("id");
            processor
                .extend(["lang", "source"].map(|it| (it.into(), stored["script"][it].clone())));
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.write_scripts_out(it)),
            Value::Object(members) => {
                members.values_mut().for_each(|it| self.write_scripts_out(it))
            }
            _ => {}
        }
    }
}

impl IndexDefinition {
    /// What an index comes to that is created with these definitions, where a template matches.
    pub(super) fn over(&self, templated: &Self) -> Self {
        let mut whole = Self { aliases: self.aliases.clone(), ..templated.clone() };
        whole.settings.extend(self.settings.clone());
        overlay(&mut whole.mappings, &self.mappings);
        whole
    }
}

/// A template with these definitions, less whatever only tells one index from its likes.
fn on_trial(mut definition: IndexDefinition, stream_options: &Value) -> Value {
    definition.settings.retain(|name, _| !NOT_TRIED.contains(&name.as_str()));
    for age in [CREATION_DATE, ORIGINATION_DATE] {
        definition.settings.entry(age).and_modify(|time| *time = "1".into());
    }
    definition.mappings.remove("_meta");
    let filters = definition.aliases.values().filter_map(|alias| alias.get("filter"));
    let alias =
        |(nth, filter): (usize, &Value)| (format!("{NAME}-{nth}"), json!({ "filter": filter }));
    definition.aliases = filters.enumerate().map(alias).collect();
    let mut template =
        json!({ "index_patterns": [NAME], "priority": PRIORITY, "template": definition.body() });
    if !stream_options.is_null() {
        template["data_stream"] = stream_options.clone();
    }
    template
}

async fn try_template(
    to: &Cluster,
    name: &str,
    mut template: Value,
    given: &Overrides,
) -> Result<Findings> {
    let mut findings = Findings::default();
    loop {
        match simulate(to, name, &template).await? {
            Answer::Taken => {}
            Answer::Unknown => findings.is_untried = true,
            Answer::Refused(words) => {
                if let Some(change) = give_way(&mut template, "/template/settings", &words, given) {
                    findings.changes.push(change);
                    continue;
                }
                findings.problems = pieces::all_problems(to, &template["template"], words).await?;
            }
        }
        return Ok(findings);
    }
}

async fn simulate(to: &Cluster, name: &str, template: &Value) -> Result<Answer> {
    ask(to, to.post(["_index_template", "_simulate", name]).json(template)).await
}

async fn ask(to: &Cluster, request: Request) -> Result<Answer> {
    let reply = to.send(request).await?;
    let is_about_body = match reply.status() {
        400 => !reply.is_error("invalid_index_name_exception"),
        // As for a script that is not there.
        404 => reply.is_error("resource_not_found_exception"),
        _ => false,
    };
    Ok(match reply.error().filter(|error| is_about_body && error.error_type().is_some()) {
        Some(error) => {
            let words = error.to_string();
            Answer::Refused(words.rsplit(WRAPPING).next().unwrap_or_default().into())
        }
        None if reply.is_success() => Answer::Taken,
        None => Answer::Unknown,
    })
}

async fn script_languages(to: &Cluster) -> Result<Option<Vec<String>>> {
    let request = to.get(["_script_language"]).query("filter_path", "language_contexts.language");
    let Some(reply) = to.if_allowed(request).await? else { return Ok(None) };
    let found: Value = reply.json()?;
    let contexts = found["language_contexts"].as_array().into_iter().flatten();
    Ok(Some(contexts.filter_map(|it| it["language"].as_str()).map(Into::into).collect()))
}

/// A few names, and the number of the others.
fn listed(names: &[&str]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
