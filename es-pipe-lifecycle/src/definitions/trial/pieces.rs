//! Finds every problem of a definition. A cluster names only the first that it meets.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::Value;

use super::{Answer, NAME, on_trial, simulate};
use crate::definitions::index::IndexDefinition;

/// The search for more ends here, since each costs a few requests.
const MOST_PROBLEMS: usize = 20;
const ANALYSIS: &str = "index.analysis.";
/// Settings that name fields, or that fields need, and so cannot be tried with only some of them.
const OF_ALL_FIELDS: [&str; 2] = ["index.mode", "index.routing_path"];

/// A filter, a tokenizer, an analyser or a field.
struct Piece {
    name: String,
    definition: IndexDefinition,
}

/// `part` has the settings and mappings that the cluster refused in these `words`. This adds one
/// piece after another to its plain settings, and halves each run of pieces that is refused.
pub(super) async fn all_problems(to: &Cluster, part: &Value, words: String) -> Result<Vec<String>> {
    let (mut taken, pieces) = split(IndexDefinition::of_parts(vec![part]));
    let mut problems = vec![words];
    if refusal(to, &taken).await?.is_some() {
        taken.settings.clear();
    }
    let mut refused = Vec::<String>::new();
    let mut runs = vec![&pieces[..]];
    while let Some(run) = runs.pop().filter(|_| problems.len() < MOST_PROBLEMS) {
        let with_run = run.iter().fold(taken.clone(), |all, piece| piece.definition.over(&all));
        match (refusal(to, &with_run).await?, run) {
            (None, _) => taken = with_run,
            (Some(_), []) => {}
            (Some(words), [piece]) => {
                // What uses a refused piece fails for the lack of it, which is no further problem.
                let is_own = !refused.iter().any(|name| words.contains(name));
                if is_own && !problems.contains(&words) {
                    problems.push(words);
                }
                refused.push(format!("[{}]", piece.name));
            }
            (Some(_), _) => {
                let (first, second) = run.split_at(run.len() / 2);
                runs.extend([second, first]);
            }
        }
    }
    Ok(problems)
}

async fn refusal(to: &Cluster, definition: &IndexDefinition) -> Result<Option<String>> {
    Ok(match simulate(to, NAME, &on_trial(definition.clone(), &Value::Null)).await? {
        Answer::Refused(words) => Some(words),
        _ => None,
    })
}

/// The plain settings, and the pieces in an order in which each comes after those that it names.
fn split(whole: IndexDefinition) -> (IndexDefinition, Vec<Piece>) {
    let mut plain = IndexDefinition::default();
    let mut analysis = BTreeMap::<_, IndexDefinition>::new();
    for (setting, value) in whole.settings {
        let mut path = setting.strip_prefix(ANALYSIS).unwrap_or_default().split('.');
        let piece = match path.next().zip(path.next()) {
            Some((group, name)) => {
                let is_composed = matches!(group, "analyzer" | "normalizer");
                analysis.entry((is_composed, group.to_owned(), name.to_owned())).or_default()
            }
            None if OF_ALL_FIELDS.contains(&setting.as_str()) => continue,
            None => &mut plain,
        };
        piece.settings.insert(setting, value);
    }
    let analysis = analysis.into_iter().map(|((.., name), definition)| Piece { name, definition });
    let mut pieces = Vec::from_iter(analysis);
    let fields = whole.mappings.get("properties").and_then(Value::as_object);
    for (name, field) in fields.into_iter().flatten() {
        // Such a field is refused without the one that it leads to.
        if !field.to_string().contains(r#""type":"alias""#) {
            let mut definition = IndexDefinition::default();
            definition.mappings.insert("properties".into(), serde_json::json!({ name: field }));
            pieces.push(Piece { name: name.clone(), definition });
        }
    }
    (plain, pieces)
}
