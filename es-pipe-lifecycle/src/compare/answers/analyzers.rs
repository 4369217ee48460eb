//! Compares how both sides split a text. Fields and indices with the same analyser share one trial.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::{Value, json};

use super::definitions::Comparison;
use super::fields::Kind;
use super::findings::contrast;
use super::options::ANALYZERS;
use super::{AnswerOptions, Sides};

/// Each trial has this besides the field's own values, so that an empty index gets one too.
const STOCK_TEXT: &str = "The Quick foxes' café is running wi-fi at 2.5 GHz";
/// An n-gram analyser makes many tokens of each character, and a server gives 10,000 at most.
const MOST_CHARACTERS: usize = 400;
const CHARACTERS_OF_A_VALUE: usize = 60;

/// For each side, an analyser's name, and the analysis settings of its index.
type Analyzers = [(String, String); 2];

#[derive(Default)]
struct Trial {
    indices: [String; 2],
    text: String,
    /// The fields that have these analysers, each with the place of its comparison.
    fields: Vec<(usize, String)>,
}

pub(super) async fn probe(
    sides: Sides<'_>,
    all: &mut [Comparison],
    options: &AnswerOptions,
) -> Result<()> {
    let mut denied = BTreeSet::new();
    for (analyzers, Trial { indices, text, fields }) in trials(all) {
        let split = |side: usize| tokens(sides[side], &indices[side], &analyzers[side].0, &text);
        let what = match tokio::try_join!(split(0), split(1))? {
            (Tokens::Denied, _) => {
                denied.extend(fields.iter().map(|(place, _)| (*place, "input")));
                continue;
            }
            (_, Tokens::Denied) => {
                denied.extend(fields.iter().map(|(place, _)| (*place, "output")));
                continue;
            }
            (Tokens::Failed(why), _) => {
                let what = format!("cannot be analysed in the input: {why}");
                for (place, name) in fields {
                    all[place].leave_unproved(options, &name, what.clone());
                }
                continue;
            }
            (_, Tokens::Failed(why)) => format!("cannot be analysed in the output: {why}"),
            (Tokens::Split(ours), Tokens::Split(theirs)) if ours == theirs => continue,
            (Tokens::Split(ours), Tokens::Split(theirs)) => {
                let same =
                    ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
                let [ours, theirs] = [ours, theirs].map(|tokens| {
                    Value::from_iter(tokens.into_iter().skip(same).take(4).map(|(_, token)| token))
                });
                contrast("is split into", &ours, &theirs)
            }
        };
        for (place, name) in fields {
            all[place].fail(&name, what.clone());
        }
    }
    for (place, side) in denied {
        let what = format!("cannot be tried, since the login may not use _analyze in the {side}");
        all[place].leave_unproved(options, ANALYZERS, what);
    }
    Ok(())
}

fn trials(all: &[Comparison]) -> BTreeMap<Analyzers, Trial> {
    let mut trials = BTreeMap::<Analyzers, Trial>::new();
    for (place, comparison) in all.iter().enumerate() {
        let sides = comparison.sides.each_ref();
        let settings = sides.map(|side| {
            let own =
                side.settings.0.iter().filter(|(name, _)| name.starts_with("index.analysis."));
            json!(BTreeMap::from_iter(own)).to_string()
        });
        let texts =
            comparison.probes.iter().filter(|it| it.kind == Kind::Text && it.has_same_analysis);
        for (probe, is_for_searches) in texts.flat_map(|probe| [(probe, false), (probe, true)]) {
            let analyzers = [0, 1].map(|side| {
                let mapped = &probe.mapped[side];
                let own = mapped.text("search_analyzer").filter(|_| is_for_searches);
                let has_default = sides[side]
                    .settings
                    .0
                    .keys()
                    .any(|it| it.starts_with("index.analysis.analyzer.default_search."));
                let default =
                    if is_for_searches && has_default { "default_search" } else { "default" };
                let name = own.or(mapped.text("analyzer")).unwrap_or(default);
                (name.to_owned(), settings[side].clone())
            });
            let trial = trials.entry(analyzers).or_insert_with(|| Trial {
                indices: sides.map(|side| side.indices.first().unwrap_or(&side.expression).clone()),
                text: STOCK_TEXT.into(),
                fields: Vec::new(),
            });
            let field = (place, probe.name().to_owned());
            if trial.fields.last() == Some(&field) {
                continue;
            }
            trial.fields.push(field);
            for text in &probe.texts {
                if trial.text.len() < MOST_CHARACTERS {
                    trial.text.push(' ');
                    trial.text.extend(text.chars().take(CHARACTERS_OF_A_VALUE));
                }
            }
        }
    }
    trials
}

enum Tokens {
    /// Each with its position, sorted.
    Split(Vec<(u64, String)>),
    Denied,
    Failed(String),
}

async fn tokens(cluster: &Cluster, index: &str, analyzer: &str, text: &str) -> Result<Tokens> {
    #[derive(serde::Deserialize)]
    struct Body {
        tokens: Vec<Token>,
    }
    #[derive(serde::Deserialize)]
    struct Token {
        position: u64,
        token: String,
    }
    let request = cluster.post([index, "_analyze"]);
    let reply = cluster.send(request.json(&json!({ "analyzer": analyzer, "text": text }))).await?;
    if matches!(reply.status(), 401 | 403 | 404 | 410) {
        return Ok(Tokens::Denied);
    } else if !reply.is_success() {
        return Ok(Tokens::Failed(reply.to_error().to_string()));
    }
    let tokens = reply.json::<Body>()?.tokens.into_iter();
    let mut tokens: Vec<_> = tokens.map(|it| (it.position, it.token)).collect();
    tokens.sort();
    Ok(Tokens::Split(tokens))
}
