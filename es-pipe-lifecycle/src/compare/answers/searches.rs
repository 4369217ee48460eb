//! Runs the user's searches on both sides.
//!
//! A source that takes writes may rightly answer otherwise. So a search whose answers differ is run
//! again over only such documents as are the same on both sides.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::Result;
use serde_json::{Value, json};

use super::definitions::Comparison;
use super::multi_search::{self, Reply, Search, hits, ids};
use super::search_file::GivenSearch;
use super::{AnswerOptions, Sides, pages, replies};

/// Of a search with more matches, this many are looked for on the other side.
const MOST_MATCHES: usize = 10_000;
/// A search is run again over this many of its matches on each side.
const MATCHES_RUN_AGAIN: usize = 200;
const ATTEMPTS: usize = 3;
const SEARCHES_AT_ONCE: usize = 25;
/// Parts of a search that finds what is near, and so not the same on any two servers.
const APPROXIMATE: [&str; 4] = ["knn", "neural", "hybrid", "retriever"];
/// Parts whose answer depends on other documents than those that match.
const FAR_SIGHTED: [&str; 10] = [
    "children",
    "global",
    "has_child",
    "has_parent",
    "min_score",
    "more_like_this",
    "parent",
    "rescore",
    "significant_terms",
    "significant_text",
];

/// One of the user's searches, as each side gets it.
#[derive(Debug, Clone)]
pub(super) struct Case {
    /// Its place among them, from 0.
    pub(super) place: usize,
    /// The targets that it reads.
    pub(super) targets: Vec<String>,
    searches: [Search; 2],
    /// The most hits that its indices give.
    window: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Outcome {
    /// With the overlap of the top hits, if they have an order.
    Same(Option<f64>),
    Different(String),
    /// No write to the source can explain it.
    Failed(String),
}

#[derive(Debug, Clone)]
pub(super) struct Searched {
    pub(super) case: Case,
    pub(super) outcome: Outcome,
    /// After a difference, the outcome over documents that are the same, if that could be had.
    pub(super) among_same: Option<Outcome>,
}

pub(super) fn name_of(place: usize) -> String {
    format!("search-{}", place + 1)
}

pub(super) async fn run(
    sides: Sides<'_>,
    input: &str,
    comparisons: &[Comparison],
    options: &AnswerOptions,
) -> Result<Vec<Searched>> {
    let Some(searches) = &options.searches else { return Ok(Vec::new()) };
    let mut routes = BTreeMap::new();
    let mut all = Vec::new();
    let mut cases = Vec::new();
    for (place, given) in searches.all.iter().enumerate() {
        if options.accepts("", &name_of(place)) {
            continue;
        }
        let index = given.index().unwrap_or_else(|| input.into());
        if !routes.contains_key(&index) {
            routes.insert(index.clone(), route(sides, &index, input, comparisons).await?);
        }
        match prepare(sides, place, given, &routes[&index]).await? {
            (case, None) => cases.push(case),
            (case, Some(why)) => {
                all.push(Searched { case, outcome: Outcome::Failed(why), among_same: None })
            }
        }
    }
    for cases in cases.chunks(SEARCHES_AT_ONCE) {
        let mut searched = run_again(sides, cases.to_vec(), options).await?;
        for _ in 0..ATTEMPTS {
            run_among_same(sides, &mut searched, searches.min_overlap).await?;
        }
        all.extend(searched);
    }
    Ok(all)
}

/// Runs the cases over all documents.
pub(super) async fn run_again(
    sides: Sides<'_>,
    cases: Vec<Case>,
    options: &AnswerOptions,
) -> Result<Vec<Searched>> {
    let floor = options.searches.as_ref().map_or(0.0, |searches| searches.min_overlap);
    let outcomes = compare(sides, &cases, floor).await?;
    let searched = |(case, outcome)| Searched { case, outcome, among_same: None };
    Ok(cases.into_iter().zip(outcomes).map(searched).collect())
}

/// Where a search goes on each side.
struct Route {
    indices: [String; 2],
    targets: Vec<String>,
    window: usize,
    obstacle: Option<String>,
}

/// The names of sources become those of their targets. An alias must lead to them by itself.
async fn route(sides: Sides<'_>, index: &str, input: &str, all: &[Comparison]) -> Result<Route> {
    let read = sides[0].open_indices(index).await?;
    let is_behind = |comparison: &Comparison, side: usize, name: &String| {
        let side = &comparison.sides[side];
        side.indices.contains(name) || expression::names(&side.expression, name)
    };
    let pairs: Vec<_> =
        all.iter().filter(|it| read.iter().any(|name| is_behind(it, 0, name))).collect();
    let targets: Vec<_> = pairs.iter().map(|it| it.pair.target.clone()).collect();
    let is_named = |pair: &&Comparison| {
        let source = &pair.sides[0];
        let mut names = pair.pair.sources.iter().chain(&source.streams);
        names.any(|name| expression::covers(index, name))
    };
    let sides_of_pairs = pairs.iter().flat_map(|pair| &pair.sides);
    let windows = sides_of_pairs.map(|side| side.limit("index.max_result_window", MOST_MATCHES));
    let mut route = Route {
        indices: [index.into(), targets.join(",")],
        window: windows.fold(MOST_MATCHES, usize::min),
        targets,
        obstacle: None,
    };
    let stray = read.iter().find(|name| !pairs.iter().any(|pair| is_behind(pair, 0, name)));
    if stray.is_some() || read.is_empty() {
        let stray = stray.map_or(index, String::as_str);
        route.obstacle = Some(format!("reads {stray}, which is not among the job's indices"));
    } else if !pairs.iter().all(is_named) {
        let behind = sides[1].open_indices(index).await?;
        let is_target = |name: &String| all.iter().any(|pair| is_behind(pair, 1, name));
        if !behind.is_empty() && behind.iter().all(is_target) {
            route.indices[1] = index.into();
        } else if index != input {
            route.obstacle =
                Some(format!("reads the alias {index}, which does not lead to the output"));
        }
    }
    Ok(route)
}

/// The case, and why it cannot run, if it cannot.
async fn prepare(
    sides: Sides<'_>,
    place: usize,
    given: &GivenSearch,
    route: &Route,
) -> Result<(Case, Option<String>)> {
    let mut obstacle = route.obstacle.clone();
    let mut searches = route.indices.each_ref().map(|index| {
        let mut header = given.header.clone();
        header.remove("type");
        header.insert("index".into(), index.as_str().into());
        Search { header: header.into(), body: given.body.clone().into(), is_as_given: true }
    });
    for (side, search) in searches.iter_mut().enumerate().filter(|_| given.is_template()) {
        match render(sides[side], &search.body).await? {
            Ok(body) => search.body = body,
            Err(why) => obstacle = obstacle.or(Some(failure(side, &why))),
        }
    }
    Ok((Case { place, targets: route.targets.clone(), searches, window: route.window }, obstacle))
}

/// Each side fills a template in by itself, as it would for the application.
async fn render(cluster: &Cluster, template: &Value) -> Result<Reply> {
    let reply = cluster.send(cluster.post(["_render", "template"]).json(template)).await?;
    if !reply.is_success() {
        return Ok(Err(reply.to_error().to_string()));
    }
    let body =
        reply.json::<Value>()?.get("template_output").filter(|body| body.is_object()).cloned();
    Ok(body.ok_or_else(|| "its template gives no search".into()))
}

fn failure(side: usize, why: &str) -> String {
    format!("fails in the {}: {why}", ["input", "output"][side])
}

fn both(replies: [Reply; 2]) -> Result<[Value; 2], Outcome> {
    match replies {
        [Ok(ours), Ok(theirs)] => Ok([ours, theirs]),
        [Err(why), _] => Err(Outcome::Failed(failure(0, &why))),
        [_, Err(why)] => Err(Outcome::Failed(failure(1, &why))),
    }
}

impl Case {
    fn has_any(&self, parts: &[&str]) -> bool {
        let text = self.searches[0].body.to_string();
        parts.iter().any(|part| text.contains(&format!("\"{part}\":")))
    }

    fn page_size(&self) -> usize {
        let size = &self.searches[0].body["size"];
        let size = size.as_u64().or_else(|| size.as_str()?.parse().ok());
        size.map_or(10, |size| usize::try_from(size).unwrap_or(usize::MAX))
    }

    /// The search with an exact total, and one more hit that shows a tie at the end of the page.
    fn as_asked(&self, side: usize) -> Search {
        let mut search = self.searches[side].clone();
        let size = self.page_size();
        if (1..self.window).contains(&size) && search.body.get("from").is_none_or(|from| from == 0)
        {
            search.body["size"] = (size + 1).into();
        }
        search.body["track_total_hits"] = true.into();
        search
    }

    /// The search for the ids alone of its first `size` matches, `among` these if that is given.
    fn matches(&self, side: usize, size: usize, among: Option<Vec<&str>>) -> Search {
        let mut search = self.searches[side].clone();
        if let Some(body) = search.body.as_object_mut() {
            let kept = [
                "query",
                "post_filter",
                "min_score",
                "runtime_mappings",
                "derived",
                "search_pipeline",
            ];
            body.retain(|name, _| kept.contains(&name.as_str()));
        }
        search.body["size"] = size.min(self.window).into();
        search.body["_source"] = false.into();
        if let Some(ids) = among {
            narrow(&mut search.body["post_filter"], &ids);
        }
        search
    }

    fn documents(&self, side: usize, ids: &BTreeSet<&str>) -> Search {
        let header = json!({ "index": self.searches[side].index() });
        let body = json!({ "query": { "ids": { "values": ids } }, "size": self.window.min(2 * ids.len()), "version": true });
        Search { header, body, is_as_given: false }
    }
}

/// Makes a query match only these ids, with the same scores.
fn narrow(query: &mut Value, ids: &[&str]) {
    let must = if query.is_null() { json!({ "match_all": {} }) } else { query.take() };
    *query = json!({ "bool": { "must": must, "filter": { "ids": { "values": ids } } } });
}

async fn compare(sides: Sides<'_>, cases: &[Case], floor: f64) -> Result<Vec<Outcome>> {
    let asked = cases.iter().map(|case| [0, 1].map(|side| case.as_asked(side))).collect();
    let replies = multi_search::on_both(sides, asked).await?;
    let judge = |(case, replies): (&Case, [Reply; 2])| {
        let replies = both(replies)?;
        let overlap = replies::overlap(replies.each_ref(), case.page_size());
        let too_low = overlap.filter(|&share| share < floor).map(|share| {
            format!(
                "has top hits that overlap by {:.0}%, less than {:.0}%",
                share * 100.0,
                floor * 100.0
            )
        });
        let body = &case.searches[0].body;
        let difference = replies::difference(replies.each_ref())
            .or_else(|| pages::difference(body, replies.each_ref(), case.page_size()))
            .filter(|_| !case.has_any(&APPROXIMATE));
        Ok(difference.or(too_low).map_or(Outcome::Same(overlap), Outcome::Different))
    };
    let mut outcomes: Vec<Outcome> = cases
        .iter()
        .zip(replies)
        .map(judge)
        .map(|outcome| outcome.unwrap_or_else(|failed| failed))
        .collect();

    // The totals are equal, so the matches are the same if the output has all of the input's.
    let is_due =
        |&at: &usize| matches!(outcomes[at], Outcome::Same(_)) && !cases[at].has_any(&APPROXIMATE);
    let due: Vec<_> = (0..cases.len()).filter(is_due).collect();
    let searches: Vec<_> = due.iter().map(|&at| cases[at].matches(0, MOST_MATCHES, None)).collect();
    let ours = multi_search::send(sides[0], &searches).await?;
    let look_for = |(&at, ours): (&usize, &Reply)| {
        cases[at].matches(1, MOST_MATCHES, Some(ours.as_ref().map(ids).unwrap_or_default()))
    };
    let searches: Vec<_> = due.iter().zip(&ours).map(look_for).collect();
    let theirs = multi_search::send(sides[1], &searches).await?;
    for ((at, ours), theirs) in due.into_iter().zip(ours).zip(theirs) {
        match both([ours, theirs]) {
            Err(failed) => outcomes[at] = failed,
            Ok([ours, theirs]) => {
                let found = BTreeSet::from_iter(ids(&theirs));
                // With one id in several indices, the output may have more than a page holds.
                let is_complete = multi_search::total(&theirs) == Some(hits(&theirs).len() as u64);
                if let Some(id) =
                    ids(&ours).into_iter().find(|id| is_complete && !found.contains(id))
                {
                    outcomes[at] =
                        Outcome::Different(format!("finds document {id:?} only in the input"));
                }
            }
        }
    }
    Ok(outcomes)
}

/// One attempt for each search that differs. It is void if a document changes meanwhile.
async fn run_among_same(sides: Sides<'_>, all: &mut [Searched], floor: f64) -> Result<()> {
    let is_due = |searched: &&mut Searched| {
        matches!(searched.outcome, Outcome::Different(_))
            && searched.among_same.is_none()
            && !searched.case.has_any(&APPROXIMATE)
            && !searched.case.has_any(&FAR_SIGHTED)
    };
    for searched in all.iter_mut().filter(is_due) {
        searched.among_same = among_same(sides, &searched.case, floor).await?;
    }
    Ok(())
}

async fn among_same(sides: Sides<'_>, case: &Case, floor: f64) -> Result<Option<Outcome>> {
    let Some(matches) =
        ask_both(sides, [0, 1].map(|side| case.matches(side, MATCHES_RUN_AGAIN, None))).await?
    else {
        return Ok(None);
    };
    let matched: BTreeSet<_> = matches.iter().flat_map(ids).collect();
    let documents = [0, 1].map(|side| case.documents(side, &matched));
    let Some(before) = ask_both(sides, documents.clone()).await? else { return Ok(None) };
    let [ours, theirs] = before.each_ref().map(|reply| by_id(reply, "_source"));
    let same: Vec<_> = ours.keys().copied().filter(|id| theirs.get(id) == ours.get(id)).collect();
    if same.is_empty() && !matched.is_empty() {
        return Ok(None);
    }
    let mut narrowed = case.clone();
    for search in &mut narrowed.searches {
        narrow(&mut search.body["query"], &same);
    }
    let outcome = compare(sides, &[narrowed], floor).await?.pop();
    if matches!(outcome, Some(Outcome::Same(_))) {
        return Ok(outcome);
    }
    let Some(after) = ask_both(sides, documents).await? else { return Ok(None) };
    let [then, now] = [&before[0], &after[0]].map(|reply| by_id(reply, "_version"));
    Ok(outcome.filter(|_| same.iter().all(|id| then.get(id) == now.get(id))))
}

/// `None` if either side fails.
async fn ask_both(sides: Sides<'_>, searches: [Search; 2]) -> Result<Option<[Value; 2]>> {
    let mut replies = multi_search::on_both(sides, vec![searches]).await?;
    Ok(replies.pop().and_then(|replies| both(replies).ok()))
}

/// One member of each hit.
fn by_id<'a>(reply: &'a Value, member: &str) -> BTreeMap<&'a str, Vec<&'a Value>> {
    let mut by_id = BTreeMap::<_, Vec<_>>::new();
    for hit in hits(reply) {
        by_id.entry(hit["_id"].as_str().unwrap_or_default()).or_default().push(&hit[member]);
    }
    by_id
}
