//! Compares a target's definitions with its source's, and decides which fields to probe. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::IndexSettings;
use serde_json::Value;

use super::fields::{Fields, Kind, Mapped, normal};
use super::findings::{Finding, contrast};
use super::options::DEFINITIONS;
use super::{AnswerCheck, AnswerOptions, IndexPair, Named, TargetDefinitions};
use crate::definitions::mappings::below;
use crate::definitions::{Crossing, IndexDefinition, Object, Origin};

/// The members of the mappings that say what becomes of a later document.
const MEMBERS: [&str; 5] =
    ["_routing", "date_detection", "dynamic", "dynamic_date_formats", "numeric_detection"];
/// The settings that change what a search finds, as the starts of their names.
const SETTINGS: [&str; 3] = ["index.analysis.", "index.similarity.", "index.query.default_field"];

/// One pair: what was found so far, and what there is to ask.
#[derive(Debug)]
pub(super) struct Comparison {
    pub(super) pair: IndexPair,
    pub(super) sides: [Side; 2],
    pub(super) probes: Vec<Probe>,
    pub(super) findings: Vec<Finding>,
    /// How many documents the target holds, once a sample has told.
    pub(super) documents: u64,
    /// No transform but a rename touches the documents.
    pub(super) keeps_values: bool,
    /// The target lacks a field that its source may have mapped just now.
    pub(super) lacks_fields: bool,
}

#[derive(Debug, Default)]
pub(super) struct Side {
    /// The names to search, with commas between them.
    pub(super) expression: String,
    /// The indices behind those, the newest first, if the login may see them.
    pub(super) indices: Vec<String>,
    /// The streams that those belong to.
    pub(super) streams: BTreeSet<String>,
    /// Those of the newest index.
    pub(super) settings: IndexSettings,
}

/// A field that both sides are asked about.
#[derive(Debug)]
pub(super) struct Probe {
    pub(super) kind: Kind,
    pub(super) paths: [String; 2],
    pub(super) mapped: [Mapped; 2],
    /// For each path in `_source` that it indexes, the path on both sides.
    pub(super) inputs: Vec<[String; 2]>,
    /// The job moves each of its values as it is, so the totals must be equal.
    pub(super) is_untouched: bool,
    /// Its analysers are meant to be the source's.
    pub(super) has_same_analysis: bool,
    pub(super) state: State,
    /// Some of its values, for the analysers.
    pub(super) texts: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct State {
    /// Both sides gave the same totals.
    pub(super) has_same_totals: bool,
    /// A document with the same value on both sides was compared.
    pub(super) is_sampled: bool,
    /// A sample had a document with a value, whether or not that could be compared.
    pub(super) is_in_use: bool,
    pub(super) has_failed: bool,
}

impl Probe {
    /// What messages call it.
    pub(super) fn name(&self) -> &str {
        &self.paths[1]
    }

    pub(super) fn is_decided(&self) -> bool {
        self.state.has_same_totals || self.state.is_sampled || self.state.has_failed
    }

    /// Whether a search can tell anything about it.
    pub(super) fn is_searchable(&self) -> bool {
        self.mapped.iter().all(Mapped::shows_presence)
    }
}

impl Side {
    fn new(names: &[String], indices: &[Named<'_>]) -> Self {
        let settings = indices.first().map(|(_, newest)| newest.settings.clone());
        Self {
            expression: names.join(","),
            indices: indices.iter().map(|(name, _)| (*name).clone()).collect(),
            streams: indices.iter().filter_map(|(_, index)| index.data_stream.clone()).collect(),
            settings: IndexSettings(settings.unwrap_or_default()),
        }
    }

    /// A setting that limits a search, or else its stock value.
    pub(super) fn limit(&self, setting: &str, stock: usize) -> usize {
        self.settings.text(setting).and_then(|limit| limit.parse().ok()).unwrap_or(stock).max(1)
    }
}

impl Comparison {
    /// `sources` and `targets` are `None` if the login may not see them.
    pub(super) fn new(
        check: &AnswerCheck<'_>,
        pair: &IndexPair,
        crossing: Crossing,
        sources: Option<Vec<Named<'_>>>,
        mut targets: Option<Vec<Named<'_>>>,
    ) -> Self {
        let unread = match (&sources, &targets) {
            (None, _) => Some("input"),
            (_, None) => Some("output"),
            _ => None,
        };
        let mut sources = sources.unwrap_or_default();
        let newest_first = |(_, index): &Named<'_>| Reverse(index.created());
        sources.sort_by_key(newest_first);
        if let Some(targets) = &mut targets {
            targets.sort_by_key(newest_first);
        }
        let mut comparison = Self {
            sides: [
                Side::new(&pair.sources, &sources),
                Side::new(std::slice::from_ref(&pair.target), targets.as_deref().unwrap_or(&[])),
            ],
            pair: pair.clone(),
            probes: Vec::new(),
            findings: Vec::new(),
            documents: 0,
            keeps_values: !check.changes.has_others,
            lacks_fields: false,
        };
        if pair.definitions == TargetDefinitions::Unrelated {
            return comparison;
        }
        if let Some(side) = unread {
            let what = format!("cannot be compared, since the login may not read the {side}'s");
            comparison.leave_unproved(check.options, DEFINITIONS, what);
        }
        let carried = |(_, index): &Named<'_>| (*index).clone().carried(crossing, check.changes);
        let expected: Vec<_> = sources.iter().map(carried).collect();
        let found: Vec<_> = match &targets {
            Some(targets) => targets.iter().map(|(_, index)| (*index).clone()).collect(),
            None => expected.clone(),
        };
        let (Some(wanted), Some(own)) = (expected.first(), found.first()) else {
            return comparison;
        };
        if check.brings_aliases && pair.definitions == TargetDefinitions::Carried {
            comparison.compare_aliases(check, wanted, own);
        }
        let is_given = |name: &String| name.starts_with(SETTINGS[0]);
        let has_same_analysis = comparison.compare_the_rest(check, wanted, own)
            && !check.changes.overrides.settings.keys().any(is_given);
        let original = Fields::of(sources.iter().map(|(_, index)| without_type(&index.mappings)));
        let [expected, found] =
            [&expected, &found].map(|all| Fields::of(all.iter().map(|index| &index.mappings)));
        let mut comparable = comparison.compare_fields(check, &expected, &found);
        // A field that the user has mapped anew is meant to answer otherwise.
        let given = Fields::of([&check.changes.overrides.mappings]);
        comparable.retain(|path, _| !given.0.contains_key(*path));
        comparison.add_probes(check, &original, &comparable, has_same_analysis);
        // Such a source indexes values that no copy of it has.
        if sources.iter().any(|(_, index)| without_type(&index.mappings).contains_key("_source")) {
            comparison.probes.iter_mut().for_each(|probe| probe.is_untouched = false);
        }
        comparison
    }

    pub(super) fn fail(&mut self, name: &str, what: String) {
        self.findings.push(Finding::new(&self.pair.target, name, what));
    }

    /// What cannot be compared is a fault too, unless the user goes without it.
    pub(super) fn leave_unproved(&mut self, options: &AnswerOptions, name: &str, what: String) {
        if !options.accepts(&self.pair.target, name) {
            self.findings.push(Finding::new(&self.pair.target, name, what).unproved());
        }
    }

    /// The job sets each alias's options itself, but leaves one behind whose name is taken.
    fn compare_aliases(
        &mut self,
        check: &AnswerCheck<'_>,
        wanted: &IndexDefinition,
        own: &IndexDefinition,
    ) {
        for alias in wanted.aliases.keys().filter(|alias| !own.aliases.contains_key(*alias)) {
            // A name that the job reads by, or writes to, is an index on the other side.
            if !check.pairs.iter().any(|it| it.target == *alias || it.sources.contains(alias)) {
                let what = "is an alias only in the input; on the output's cluster, its name may \
                    be another index's";
                self.differ(check, alias, what.into());
            }
        }
    }

    /// A difference in the definitions of a target that has its own is told, and no fault.
    fn differ(&mut self, check: &AnswerCheck<'_>, name: &str, what: String) {
        if check.options.accepts(&self.pair.target, name) {
            return;
        }
        let is_meant = self.pair.definitions == TargetDefinitions::Own;
        let finding = Finding::new(&self.pair.target, name, what);
        self.findings.push(if is_meant { finding.meant() } else { finding });
    }

    /// Compares all but the fields, and says whether the analysis settings are the same.
    fn compare_the_rest(
        &mut self,
        check: &AnswerCheck<'_>,
        wanted: &IndexDefinition,
        own: &IndexDefinition,
    ) -> bool {
        let own_parts = parts(own);
        let mut has_same_analysis = true;
        for (name, value) in parts(wanted) {
            let own_value = own_parts.get(&name).unwrap_or(&Value::Null);
            if value != *own_value {
                has_same_analysis &= !name.starts_with(SETTINGS[0]);
                self.differ(check, &name, contrast("is", &value, own_value));
            }
        }
        has_same_analysis
    }

    /// Gives the target's fields that should answer as the source's do.
    fn compare_fields<'a>(
        &mut self,
        check: &AnswerCheck<'_>,
        expected: &Fields,
        found: &'a Fields,
    ) -> BTreeMap<&'a str, &'a Mapped> {
        let can_probe = matches!(check.from, Origin::Indices { .. });
        let is_own = self.pair.definitions == TargetDefinitions::Own;
        let mut comparable = BTreeMap::new();
        for (path, wanted) in &expected.0 {
            if wanted.is_mixed || check.options.accepts(&self.pair.target, path) {
                continue;
            }
            let Some((path, own)) = found.0.get_key_value(path) else {
                let parent = wanted.parent.as_ref().and_then(|parent| found.0.get(parent));
                let finding = Finding::new(&self.pair.target, path, "is not mapped in the output");
                self.findings.push(match parent {
                    Some(parent) if parent.is_like_a_guess => finding,
                    _ if is_own => finding.meant(),
                    _ => {
                        self.lacks_fields = true;
                        finding.if_still()
                    }
                });
                continue;
            };
            let options = wanted.differences_from(own);
            let Some(option) = options.first() else {
                comparable.insert(path.as_str(), own);
                continue;
            };
            let what =
                contrast(&format!("has the {option}"), &wanted.option(option), &own.option(option));
            // Nobody chooses a guess, and another format is not meant to give other dates.
            let is_unmeant = own.is_like_a_guess || options == ["format"];
            if !is_own || !is_unmeant {
                self.differ(check, path, what);
            } else if can_probe && own.kind().is_some() && own.kind() == wanted.kind() {
                comparable.insert(path.as_str(), own);
            } else {
                self.fail(path, what);
            }
        }
        comparable
    }

    fn add_probes(
        &mut self,
        check: &AnswerCheck<'_>,
        original: &Fields,
        comparable: &BTreeMap<&str, &Mapped>,
        has_same_analysis: bool,
    ) {
        let renames = &check.changes.renames;
        let is_renamed = |path: &String| {
            renames.iter().any(|(from, to)| below(path, from).or(below(path, to)).is_some())
        };
        for (path, inputs) in original.inputs() {
            let target_path = renamed(path, renames);
            let mapped = &original.0[path];
            let Some(&own) = comparable.get(target_path.as_str()) else { continue };
            let is_nested_alike = mapped.nested_in.is_some() == own.nested_in.is_some();
            let kind = mapped.kind().filter(|&kind| own.kind() == Some(kind) && is_nested_alike);
            let Some(kind) = kind else { continue };
            self.probes.push(Probe {
                kind,
                paths: [path.into(), target_path],
                mapped: [mapped.clone(), own.clone()],
                is_untouched: self.keeps_values && !inputs.iter().any(is_renamed),
                inputs: inputs.iter().map(|path| [path.clone(), renamed(path, renames)]).collect(),
                has_same_analysis,
                state: State::default(),
                texts: Vec::new(),
            });
        }
    }
}

/// The names of the fields and members that the mappings `own` lack, or have so that it matters.
pub(crate) fn mapping_differences(wanted: &Object, own: &Object) -> Vec<String> {
    let [wanted_parts, own_parts] = [wanted, own]
        .map(|it| parts(&IndexDefinition { mappings: it.clone(), ..IndexDefinition::default() }));
    let parts = wanted_parts.into_iter().filter(|(name, value)| own_parts.get(name) != Some(value));
    let own = Fields::of([own]);
    let fields = Fields::of([wanted]).0.into_iter().filter(|(path, wanted)| {
        own.0.get(path).is_none_or(|own| !wanted.differences_from(own).is_empty())
    });
    parts.map(|(name, _)| name).chain(fields.map(|(path, _)| path)).collect()
}

/// The members of the mappings, the dynamic templates and the settings that count, by name.
fn parts(index: &IndexDefinition) -> BTreeMap<String, Value> {
    let members = index.mappings.iter().filter(|(name, _)| MEMBERS.contains(&name.as_str()));
    let is_compared = |name: &str| SETTINGS.iter().any(|start| name.starts_with(start));
    let settings = index.settings.iter().filter(|(name, _)| is_compared(name));
    let mut parts: BTreeMap<_, _> =
        members.chain(settings).map(|(name, value)| (name.clone(), normal(value))).collect();
    let templates = index.mappings.get("dynamic_templates").and_then(Value::as_array);
    for (name, template) in templates.into_iter().flatten().filter_map(Value::as_object).flatten() {
        let mut template = normal(template);
        // Some versions spell the defaults out, and others leave them out.
        if let Some(conditions) = template.as_object_mut() {
            conditions.retain(|key, value| match key.as_str() {
                "match_mapping_type" => value != "*",
                "match_pattern" => value != "simple",
                _ => true,
            });
        }
        parts.insert(format!("dynamic_templates.{name}"), template);
    }
    parts
}

/// The mappings inside Elasticsearch 6.8's one type.
fn without_type(mappings: &Object) -> &Object {
    let types = mappings.iter().filter(|(name, _)| *name != "_default_" && *name != "properties");
    let mut inner = types.filter_map(|(_, inner)| inner.as_object());
    let typed = inner.find(|inner| inner.contains_key("properties"));
    typed.filter(|_| !mappings.contains_key("properties")).unwrap_or(mappings)
}

fn renamed(path: &str, renames: &[(String, String)]) -> String {
    let mut path = path.to_owned();
    for (from, to) in renames {
        if let Some(rest) = below(&path, from) {
            path = format!("{to}{rest}");
        }
    }
    path
}
