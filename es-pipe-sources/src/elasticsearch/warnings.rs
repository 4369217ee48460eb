//! What a read leaves out without any sign in its replies.

use std::collections::BTreeMap;

use es_pipe_core::Result;
use serde_json::{Value, json};

use super::order::Unit;
use super::scope::Scope;
use super::search::no_source;

/// The first few of `items`, and how many more there are.
pub(super) fn some_of(items: &[impl AsRef<str>], separator: &str) -> String {
    const NAMED: usize = 5;
    let mut words: Vec<_> = items.iter().take(NAMED).map(|item| item.as_ref().to_owned()).collect();
    words.extend((items.len() > NAMED).then(|| format!("and {} more", items.len() - NAMED)));
    words.join(separator)
}

pub(super) async fn about_the_input(scope: &Scope) -> Result<()> {
    let (name, survey) = (scope.options.name(), &scope.survey);
    let closed: Vec<_> = survey.settings.keys().filter(|index| !survey.has_index(index)).collect();
    if !closed.is_empty() {
        tracing::warn!("{name} leaves out closed indices: {}", some_of(&closed, ", "));
    }
    tokio::try_join!(about_sources(scope), about_the_login(scope)).map(drop)
}

pub(super) fn about_the_sort(scope: &Scope) {
    let (name, order) = (scope.options.name(), &scope.order);
    match order.position_field() {
        Some(field) if order.first_unit() == Unit::Unmapped => {
            tracing::warn!("{name} has no field {field:?} to sort by; check its spelling");
        }
        None if scope.context.is_checkpointed() => tracing::warn!(
            "without a sort on a time or number field, an interrupted job continues only while the \
             server keeps its snapshot, and otherwise reads the unfinished {} again",
            if order.is_empty() { "index" } else { "input" }
        ),
        _ => {}
    }
}

/// A user who may not see the mappings learns of a missing `_source` from the first page.
async fn about_sources(scope: &Scope) -> Result<()> {
    let request = scope.options.client.get([&scope.options.indices, "_mapping"]);
    // Elasticsearch 6 has the name of a type in between.
    let request = request.query("filter_path", "*.mappings._source,*.mappings.*._source");
    let Some(reply) = scope.surveyor().if_allowed(request).await? else { return Ok(()) };
    let mappings: BTreeMap<String, Value> = reply.json()?;
    let mut partial = Vec::new();
    for (index, mapping) in mappings.iter().filter(|(index, _)| scope.survey.has_index(index)) {
        let mapping = &mapping["mappings"];
        let mut types = mapping.as_object().into_iter().flat_map(|types| types.values());
        let source = mapping.get("_source").or_else(|| types.find_map(|one| one.get("_source")));
        let Some(source) = source else { continue };
        if source["enabled"] == false || source["mode"] == "disabled" {
            return Err(no_source(index));
        }
        let is_set = |list: &str| source[list].as_array().is_some_and(|list| !list.is_empty());
        if is_set("excludes") || is_set("includes") {
            partial.push((index, source));
        }
    }
    if let [(index, source), others @ ..] = &partial[..] {
        let others = match others.len() {
            0 => String::new(),
            count => format!(", as do {count} more indices"),
        };
        tracing::warn!(
            "{index} leaves fields out of _source ({source}){others}; those cannot be read back"
        );
    }
    Ok(())
}

/// Both products refuse to profile a search under document-level security, and say why.
async fn about_the_login(scope: &Scope) -> Result<()> {
    let body = json!({"size": 0, "query": {"match_none": {}}, "profile": true});
    let request = scope.options.client.post([&scope.options.indices, "_search"]);
    let reply = request.query("filter_path", "error").json(&body).send().await;
    let refusal = reply.ok().and_then(|reply| reply.error()).map(|error| error.to_string());
    if refusal.is_some_and(|why| why.contains("DLS") || why.contains("document level security")) {
        tracing::warn!(
            "document-level security limits this login, so it reads only the documents of {} that \
             its roles show",
            scope.options.name()
        );
    }
    Ok(())
}
