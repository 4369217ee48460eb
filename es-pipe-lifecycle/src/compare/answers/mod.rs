//! Whether indices that hold the same documents also answer the same.
//!
//! [`AnswerCheck::run`] compares the `definitions`, and asks both sides about each field: in a
//! `sample` of documents, in `totals` over all of them, and of its `analyzers`. It then runs the
//! user's `searches`. Requests about many indices go together.
//!
//! A source may take writes meanwhile. So some [`Findings`] count only if it turns out to have stood
//! still, and the rest compare only values that both sides have in `_source`.

mod analyzers;
mod definitions;
mod fields;
mod findings;
mod multi_search;
mod options;
mod pages;
mod replies;
mod sample;
mod search_file;
mod searches;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Error, ErrorKind, Result};

use self::definitions::Comparison;
pub(crate) use self::definitions::mapping_differences;
pub(crate) use self::findings::accepting;
pub use self::findings::{AnswerReport, Findings};
pub use self::options::AnswerOptions;
pub use self::search_file::Searches;
use crate::copy::FieldChanges;
use crate::definitions::{Carry, Crossing, IndexDefinition, Origin, SourceDefinitions};

/// A target, and the indices or data streams whose documents it has.
#[derive(Debug, Clone)]
pub struct IndexPair {
    pub sources: Vec<String>,
    pub target: String,
    pub definitions: TargetDefinitions,
}

/// Where a target's mappings and settings come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetDefinitions {
    /// The job made them from the source's, so any difference is a fault.
    Carried,
    /// It had them before, so a difference may be meant.
    Own,
    /// The user has said that they are not the source's.
    Unrelated,
}

/// The two sides of a job whose documents were just found the same.
pub struct AnswerCheck<'a> {
    /// A backup has only definitions to compare.
    pub from: Origin,
    pub to: &'a Cluster,
    pub pairs: Vec<IndexPair>,
    /// The targets are to have every document of their sources, and no other.
    pub is_whole: bool,
    /// The targets whose definitions were carried are to have their sources' aliases too.
    pub brings_aliases: bool,
    pub changes: &'a FieldChanges,
    pub options: &'a AnswerOptions,
}

/// The source's cluster and the target's. Whatever comes in twos here is in this order.
type Sides<'a> = [&'a Cluster; 2];

impl AnswerCheck<'_> {
    /// Asks both sides, and changes neither.
    pub async fn run(&self) -> Result<Findings> {
        let mut comparisons = self.compare_definitions(&self.pairs).await?;
        let Origin::Indices { cluster, expression } = &self.from else {
            return Ok(Findings::new(&comparisons, Vec::new()));
        };
        let sides = [cluster, self.to];
        sample::probe(sides, &mut comparisons, 0).await?;
        if self.is_whole {
            totals::probe(sides, &mut comparisons, self.options).await?;
        }
        for round in 1..sample::ROUNDS {
            sample::probe(sides, &mut comparisons, round).await?;
        }
        analyzers::probe(sides, &mut comparisons, self.options).await?;
        let searches = searches::run(sides, expression, &comparisons, self.options);
        Ok(Findings::new(&comparisons, searches.await?))
    }

    /// Decides what writes to the source had left open, once those are blocked and the targets have
    /// caught up. It reads no index whole, and asks nothing if nothing is open.
    pub async fn finish(&self, earlier: Findings) -> Result<AnswerReport> {
        let Origin::Indices { cluster, .. } = &self.from else { return earlier.report() };
        let sides = [cluster, self.to];
        let is_open = |pair: &&IndexPair| earlier.has_open_fields(&pair.target);
        let open: Vec<_> = self.pairs.iter().filter(is_open).cloned().collect();
        let mut comparisons = self.compare_definitions(&open).await?;
        for comparison in &mut comparisons {
            let target = &comparison.pair.target;
            comparison.probes.retain(|probe| earlier.is_open(target, probe.name()));
        }
        for round in 0..sample::ROUNDS {
            sample::probe(sides, &mut comparisons, round).await?;
        }
        let searches = searches::run_again(sides, earlier.open_searches(), self.options);
        let later = Findings::new(&comparisons, searches.await?);
        earlier.settled_by(later)
    }

    async fn compare_definitions(&self, pairs: &[IndexPair]) -> Result<Vec<Comparison>> {
        let needs_definitions = self.options.searches.is_some()
            || pairs.iter().any(|pair| pair.definitions != TargetDefinitions::Unrelated);
        if pairs.is_empty() || !needs_definitions {
            return Ok(Vec::new());
        }
        let sources = match &self.from {
            Origin::Indices { cluster, .. } => {
                let names = pairs.iter().flat_map(|pair| &pair.sources);
                unless_denied(SourceDefinitions::fetch(cluster, expression::lists(names)).await)
            }
            stored => unless_denied(stored.definitions(Carry::MappingsAndSettings).await),
        }?;
        let names = expression::lists(pairs.iter().map(|pair| &pair.target));
        let targets = unless_denied(SourceDefinitions::fetch(self.to, names).await)?;
        let crossing = match &sources {
            Some(sources) => sources.crossing_to(self.to).await?,
            None => Crossing::default(),
        };
        let sources = sources.as_ref().map(by_name);
        let targets = targets.as_ref().map(by_name);
        let mut comparisons = Vec::new();
        for pair in pairs {
            let sources = match behind(sources.as_ref(), &pair.sources) {
                // A backup may hold records that came from no index.
                Err(_) if !matches!(self.from, Origin::Indices { .. }) => continue,
                sources => sources?,
            };
            let targets = behind(targets.as_ref(), std::slice::from_ref(&pair.target))?;
            comparisons.push(Comparison::new(self, pair, crossing, sources, targets));
        }
        Ok(comparisons)
    }
}

/// An index's name and definitions.
type Named<'a> = (&'a String, &'a IndexDefinition);

/// The indices behind the name of each index, data stream and alias.
fn by_name(all: &SourceDefinitions) -> BTreeMap<&str, Vec<Named<'_>>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (index, definition) in &all.indices {
        let names = definition.aliases.keys().chain(&definition.data_stream).chain([index]);
        for name in BTreeSet::from_iter(names) {
            by_name.entry(name.as_str()).or_default().push((index, definition));
        }
    }
    by_name
}

/// The indices behind `names`, if the login may see `all`.
fn behind<'a>(
    all: Option<&BTreeMap<&str, Vec<Named<'a>>>>,
    names: &[String],
) -> Result<Option<Vec<Named<'a>>>> {
    let Some(all) = all else { return Ok(None) };
    let mut indices = Vec::new();
    for name in names {
        indices.extend(all.get(name.as_str()).ok_or_else(|| {
            let message =
                format!("{name}, or an index beside it, has just been deleted; run again");
            Error::new(ErrorKind::Input, message)
        })?);
    }
    Ok(Some(indices))
}

fn unless_denied<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        result => result.map(Some),
    }
}
