//! A search's reply, read without parsing the documents in it.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Location, Record, Rejection, Result};
use memchr::{memchr, memchr2, memmem};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Reply;
use crate::cluster::ShardCounts;

const SOURCE_KEY: &[u8] = b"\"_source\":";
/// The error for a point in time or a scroll that the server no longer has.
const CONTEXT_MISSING: &str = "search_context_missing_exception";

/// One reply to a search.
#[derive(Debug)]
pub struct Page {
    pub hits: Vec<Hit>,
    /// The number of matches, if the server counted them all.
    pub total: Option<u64>,
    /// The newest id of the point in time or scroll.
    pub context: Option<String>,
    pub shards: ShardCounts,
    clusters: Option<Clusters>,
    timed_out: bool,
    pub aggregations: Value,
    /// The length of the reply.
    pub bytes: usize,
}

/// What tells a document from the others of its index.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub id: String,
    pub routing: Option<String>,
}

impl Key {
    pub fn of(record: &Record) -> Self {
        Self {
            id: record.id().unwrap_or_default().into(),
            routing: record.routing().map(Into::into),
        }
    }
}

/// A document that a search found. It has the optional parts that the search asked for.
#[derive(Debug, Clone, Default)]
pub struct Hit {
    pub index: String,
    pub key: Key,
    pub seq_no: Option<u64>,
    pub primary_term: Option<u64>,
    pub version: Option<u64>,
    /// The bytes as they are stored, which need not be valid JSON.
    pub source: Option<Bytes>,
    /// The JSON text of its sort values, since parsing would round them.
    pub sort: Option<Bytes>,
    pub fields: BTreeMap<String, Vec<Value>>,
}

#[derive(Debug, Deserialize)]
struct Clusters {
    total: u32,
    successful: u32,
}

/// A search's reply if it succeeded, and otherwise an error whose kind says what may help.
pub fn search_success(reply: Reply) -> Result<Reply> {
    if reply.is_success() {
        return Ok(reply);
    }
    let error = reply.to_error();
    Err(match error.kind() {
        _ if reply.is_error(CONTEXT_MISSING) => error.with_kind(ErrorKind::SnapshotLost),
        // A shard that is failing over can give any 5xx.
        ErrorKind::Other if reply.status() >= 500 => error.with_kind(ErrorKind::Unavailable),
        // A 413 means that the request is too large, so a smaller page would not help.
        ErrorKind::Other | ErrorKind::TooLarge => error.with_kind(ErrorKind::Input),
        _ => error,
    })
}

/// A reply in which each `_source` has been replaced by its place among the reply's sources.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(alias = "_scroll_id")]
    pit_id: Option<String>,
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: ShardCounts,
    _clusters: Option<Clusters>,
    #[serde(default)]
    aggregations: Value,
    #[serde(borrow)]
    hits: OutlineHits<'a>,
}

#[derive(Deserialize)]
struct OutlineHits<'a> {
    total: Option<Total>,
    #[serde(borrow, default)]
    hits: Vec<OutlineHit<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Total {
    Described {
        value: u64,
        relation: String,
    },
    /// From Elasticsearch 6, where -1 means that they were not counted.
    Bare(i64),
}

impl Total {
    fn exact(self) -> Option<u64> {
        match self {
            Self::Described { value, relation } => (relation == "eq").then_some(value),
            Self::Bare(value) => value.try_into().ok(),
        }
    }
}

#[derive(Deserialize)]
struct OutlineHit<'a> {
    _index: String,
    _id: String,
    _routing: Option<String>,
    _source: Option<usize>,
    #[serde(borrow)]
    sort: Option<&'a RawValue>,
    /// These two are negative where a document has none.
    _version: Option<i64>,
    _seq_no: Option<i64>,
    _primary_term: Option<i64>,
    #[serde(default)]
    fields: BTreeMap<String, Vec<Value>>,
}

impl Page {
    /// Reads the reply to a search. The page may not be [complete](Self::complete).
    pub async fn read(reply: Reply) -> Result<Self> {
        let reply = search_success(reply)?;
        let parse = move || {
            let page = Self::parse(reply.body());
            page.map_err(|flaw| reply.unexpected(flaw).with_kind(ErrorKind::Input))
        };
        es_pipe_core::plumbing::spawn_blocking(parse).await?
    }

    /// The sources are cut out first and checked later, one by one. That is quicker, and a server
    /// echoes comments and bad UTF-8 that it once accepted, which would spoil the whole reply.
    pub(super) fn parse(body: &Bytes) -> serde_json::Result<Self> {
        let (text, sources) = cut_out_sources(body);
        let text = Bytes::from(text);
        let outline: Outline<'_> = serde_json::from_slice(&text)?;
        let hit = |hit: OutlineHit<'_>| Hit {
            index: hit._index,
            key: Key { id: hit._id, routing: hit._routing },
            seq_no: hit._seq_no.and_then(|seq_no| seq_no.try_into().ok()),
            primary_term: hit._primary_term.and_then(|term| term.try_into().ok()),
            version: hit._version.and_then(|version| version.try_into().ok()),
            source: hit._source.and_then(|nth| Some(body.slice(sources.get(nth)?.clone()))),
            sort: hit.sort.map(|sort| text.slice_ref(sort.get().as_bytes())),
            fields: hit.fields,
        };
        Ok(Self {
            hits: outline.hits.hits.into_iter().map(hit).collect(),
            total: outline.hits.total.and_then(Total::exact),
            context: outline.pit_id,
            shards: outline.shards,
            clusters: outline._clusters,
            timed_out: outline.timed_out,
            aggregations: outline.aggregations,
            bytes: body.len(),
        })
    }

    /// The page, if every cluster and shard answered in time.
    pub fn complete(self) -> Result<Self> {
        let Some(flaw) = self.flaw() else { return Ok(self) };
        let kind = match self.shards.has_failure(CONTEXT_MISSING) {
            true => ErrorKind::SnapshotLost,
            false => ErrorKind::Unavailable,
        };
        Err(Error::new(kind, format!("a search's answer is incomplete: {flaw}")))
    }

    fn flaw(&self) -> Option<String> {
        match self.clusters {
            Some(Clusters { total, successful }) if successful < total => {
                Some(format!("{} of {total} clusters were left out", total - successful))
            }
            _ if self.timed_out => Some("the search timed out".into()),
            _ => self.shards.flaw(),
        }
    }
}

impl Hit {
    /// The document with its id, routing and index, or a rejection if its source is not JSON.
    pub fn into_record(self, location: Location) -> Result<Record, Rejection> {
        let mut text = self.source.unwrap_or_default();
        if let Some(after_mark) = text.strip_prefix("\u{feff}".as_bytes()) {
            text = text.slice_ref(after_mark);
        }
        match Record::from_document(text.clone()) {
            Ok(mut record) => {
                record.set_id(Some(self.key.id));
                record.set_index(Some(self.index));
                record.set_routing(self.key.routing);
                Ok(record.at(location))
            }
            Err(flaw) => {
                let reason = format!(
                    "the _source of {:?} in {} is {}",
                    self.key.id,
                    self.index,
                    flaw.reason()
                );
                Err(Rejection::of_text(text, reason).at(location))
            }
        }
    }
}

/// The text of the [`Outline`], and where each `_source` is in `body`. Searching for the key is
/// safe: inside a string, its quotes would be escaped.
fn cut_out_sources(body: &[u8]) -> (Vec<u8>, Vec<Range<usize>>) {
    let finder = memmem::Finder::new(SOURCE_KEY);
    let mut outline = Vec::with_capacity(body.len() / 4);
    let mut sources = Vec::new();
    let mut at = 0;
    while let Some(found) = finder.find(&body[at..]) {
        let start = at + found + SOURCE_KEY.len();
        outline.extend_from_slice(&body[at..start]);
        // Writing a number to a vector cannot fail.
        let _ = serde_json::to_writer(&mut outline, &sources.len());
        at = value_end(body, start);
        sources.push(start..at);
    }
    outline.extend_from_slice(&body[at..]);
    (outline, sources)
}

/// The offset of the `,` or `}` that follows the value at `at`, or the end.
fn value_end(text: &[u8], mut at: usize) -> usize {
    let mut depth = 0usize;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at = closing_quote(text, at + 1),
            b',' | b'}' if depth == 0 => return at,
            b'{' => depth += 1,
            b'}' => depth -= 1,
            b'/' => at = comment_end(text, at),
            _ => {}
        }
        at += 1;
    }
    text.len()
}

#[inline]
fn closing_quote(text: &[u8], mut at: usize) -> usize {
    while let Some(found) = text.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    text.len()
}

#[cold]
fn comment_end(text: &[u8], at: usize) -> usize {
    let length = match &text[at..] {
        [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map(|end| end + 3),
        [b'/', b'/', rest @ ..] => memchr(b'\n', rest).map(|end| end + 2),
        _ => Some(0),
    };
    length.map_or(text.len(), |length| at + length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn reply(sources: &[&[u8]]) -> Bytes {
        let hit = |source: &&[u8]| {
            [br#"{"_index":"i","_id":"\"_source\":","_source":"#, *source, br#","sort":[1.10]}"#]
                .concat()
        };
        let head = br#"{"timed_out":false,"_shards":{"total":1,"successful":1,"failed":0},"hits":{"hits":["#;
        let hits = sources.iter().map(hit).collect::<Vec<_>>().join(&b',');
        [head, &hits[..], b"]}}"].concat().into()
    }

    fn read(sources: &[&[u8]]) -> Vec<Result<Vec<u8>, String>> {
        let hits = Page::parse(&reply(sources)).unwrap().hits.into_iter();
        let records = hits.map(|hit| hit.into_record(Location::default()));
        records
            .map(|item| item.map(|r| r.json().to_vec()).map_err(|r| r.reason().to_owned()))
            .collect()
    }

    #[test]
    fn a_source_that_is_not_json_is_rejected_alone() {
        let good = br#"{"_source":{"n":1.10}}"#;
        let read = read(&[b"{/* } \" */}", good, b"{\"a\":\"\xc0\xaf\"}", b"{} // }\n", good]);
        assert_eq!(
            read.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [false, true, false, false, true]
        );
        assert_eq!(read[4], Ok(good.to_vec()));
        assert!(read[2].as_ref().unwrap_err().contains(" in i is not valid UTF-8"), "{read:?}");
    }

    #[test]
    fn a_byte_order_mark_and_line_breaks_are_removed() {
        assert_eq!(
            read(&["\u{feff}{\r\n\"a\":1E3\n}\n".as_bytes()]),
            [Ok(br#"{"a":1E3}"#.to_vec())]
        );
    }

    #[test]
    fn a_shard_that_did_not_answer_is_a_flaw_even_if_none_failed() {
        let shards = ShardCounts { total: 3, successful: 2, ..ShardCounts::default() };
        assert_eq!(shards.flaw().unwrap(), "1 of 3 shards failed");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(300) })]

        #[test]
        fn sources_come_back_whole_and_no_cut_reply_passes(
            texts in prop::collection::vec(r#"([a"\\{}\[\],:/*é\n]|"_source":){0,8}"#, 1..5),
            cut in any::<prop::sample::Index>(),
        ) {
            let document = |text: &String| json!({text: [text, {"_source": text}]}).to_string().into_bytes();
            let documents: Vec<_> = texts.iter().map(document).collect();
            let sources: Vec<&[u8]> = documents.iter().map(Vec::as_slice).collect();
            prop_assert_eq!(read(&sources), documents.iter().cloned().map(Ok).collect::<Vec<_>>());
            let whole = reply(&sources);
            prop_assert!(Page::parse(&whole.slice(..cut.index(whole.len()))).is_err());
        }
    }
}
