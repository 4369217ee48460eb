//! A search's reply, read without touching the documents in it. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use es_pipe_core::{Location, Record, Rejection, Time};
use memchr::{memchr, memchr2, memmem};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::order::{Order, SortValues};

const SOURCE_KEY: &[u8] = b"\"_source\":";

#[derive(Debug, Default)]
pub(super) struct Page {
    pub(super) hits: Vec<Hit>,
    /// The number of matches, if the server counted them all.
    pub(super) total: Option<u64>,
    /// The newest id of the point in time or scroll.
    pub(super) context: Option<String>,
    pub(super) last_sort: Option<String>,
    pub(super) shards: Shards,
    clusters: Option<Clusters>,
    timed_out: bool,
    pub(super) aggregations: Value,
    pub(super) bytes: usize,
}

#[derive(Debug)]
pub(super) struct Hit {
    pub(super) index: String,
    pub(super) id: String,
    pub(super) routing: Option<String>,
    pub(super) source: Option<Bytes>,
    pub(super) sort: SortValues,
    /// Only if the search asked for it.
    pub(super) write: Option<LastWrite>,
}

/// The write that left a document as it is.
#[derive(Debug, Clone, Copy)]
pub(super) struct LastWrite {
    /// The shard's number and the write's sequence number there.
    pub(super) number: Option<(u32, i64)>,
    pub(super) is_first: bool,
    /// The document's earliest time, if the job ends at a time that moves.
    pub(super) millis: Option<i64>,
}

#[derive(Debug, Deserialize)]
struct Clusters {
    total: u32,
    successful: u32,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Shards {
    pub(super) total: u32,
    successful: u32,
    failed: u32,
    #[serde(default)]
    pub(super) failures: Vec<Value>,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(alias = "_scroll_id")]
    pit_id: Option<String>,
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Shards,
    _clusters: Option<Clusters>,
    #[serde(default)]
    aggregations: Value,
    #[serde(borrow)]
    hits: OutlineHits<'a>,
}

#[derive(Deserialize)]
struct OutlineHits<'a> {
    total: Option<Total>,
    #[serde(borrow)]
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
    /// Which of the reply's sources it is.
    _source: Option<usize>,
    #[serde(borrow)]
    sort: Option<&'a RawValue>,
    _version: Option<i64>,
    _seq_no: Option<i64>,
    #[serde(default)]
    fields: BTreeMap<String, Vec<Value>>,
}

impl OutlineHit<'_> {
    fn last_write(&self, shard: Option<u32>) -> Option<LastWrite> {
        // A `date_nanos` has a fraction.
        let millis = |time: &Value| time.as_str()?.split('.').next()?.parse().ok();
        Some(LastWrite {
            is_first: self._version? == 1,
            number: shard.zip(self._seq_no),
            millis: self.fields.values().flatten().filter_map(millis).min(),
        })
    }
}

impl Page {
    /// The sources are cut out first and checked later, one by one. That is quicker, and a server
    /// echoes comments and bad UTF-8 that it once accepted, which would spoil the whole reply.
    ///
    /// `shard` is the only shard number that was searched.
    pub(super) fn parse(
        body: &Bytes,
        order: &Order,
        shard: Option<u32>,
    ) -> serde_json::Result<Self> {
        let (outline, sources) = cut_out_sources(body);
        let outline: Outline<'_> = serde_json::from_slice(&outline)?;
        let OutlineHits { total, hits } = outline.hits;
        let last_sort = hits.last().and_then(|hit| hit.sort).map(|sort| sort.get().to_owned());
        let mut page = Self {
            hits: Vec::with_capacity(hits.len()),
            total: total.and_then(Total::exact),
            context: outline.pit_id,
            last_sort,
            shards: outline.shards,
            clusters: outline._clusters,
            timed_out: outline.timed_out,
            aggregations: outline.aggregations,
            bytes: body.len(),
        };
        for hit in hits {
            let source = hit._source.and_then(|nth| sources.get(nth));
            page.hits.push(Hit {
                write: hit.last_write(shard),
                index: hit._index,
                id: hit._id,
                routing: hit._routing,
                source: source.map(|span| body.slice(span.clone())),
                sort: match order.is_empty() {
                    true => Vec::new(),
                    false => order.values(hit.sort.unwrap_or(RawValue::NULL))?,
                },
            });
        }
        Ok(page)
    }

    /// Why the page may lack documents, if it may.
    pub(super) fn flaw(&self) -> Option<String> {
        match self.clusters {
            Some(Clusters { total, successful }) if successful < total => {
                Some(format!("{} of {total} clusters were left out", total - successful))
            }
            _ if self.timed_out => Some("the search timed out".into()),
            _ => self.shards.flaw(),
        }
    }
}

impl Shards {
    pub(super) fn flaw(&self) -> Option<String> {
        let missing = self.failed.max(self.total.saturating_sub(self.successful));
        let reason = self.failures.first().and_then(|first| first["reason"]["reason"].as_str());
        let reason = reason.map(|reason| format!(" ({reason:?})")).unwrap_or_default();
        (missing > 0).then(|| format!("{missing} of {} shards failed{reason}", self.total))
    }
}

impl Hit {
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.index.len()
            + self.id.len()
            + self.source.as_ref().map_or(0, Bytes::len)
    }

    pub(super) fn into_record(
        self,
        time: Option<Time>,
        location: Location,
    ) -> Result<Record, Rejection> {
        let text = self.source.unwrap_or_default();
        let text = text
            .strip_prefix("\u{feff}".as_bytes())
            .map_or(text.clone(), |rest| text.slice_ref(rest));
        match Record::from_document(text.clone()) {
            Ok(mut record) => {
                record.set_id(Some(self.id));
                record.set_index(Some(self.index));
                record.set_routing(self.routing);
                record.set_time(time);
                Ok(record.at(location))
            }
            Err(flaw) => {
                let (id, index, flaw) = (self.id, self.index, flaw.reason());
                let reason = format!("the _source of {id:?} in {index} is {flaw}");
                Err(Rejection::of_text(text, reason).at(location))
            }
        }
    }
}

/// The reply with each `_source` replaced by its number, and where each stood. The key cannot occur
/// inside a string, where its quotes would be escaped.
fn cut_out_sources(body: &[u8]) -> (Vec<u8>, Vec<Range<usize>>) {
    let finder = memmem::Finder::new(SOURCE_KEY);
    let (mut outline, mut sources) = (Vec::with_capacity(body.len() / 4), Vec::new());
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
        let order = Order::default();
        let hits = Page::parse(&reply(sources), &order, None).unwrap().hits.into_iter();
        let records = hits.map(|hit| hit.into_record(None, Location::default()));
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
    fn a_mark_and_line_breaks_go() {
        assert_eq!(
            read(&["\u{feff}{\r\n\"a\":1E3\n}\n".as_bytes()]),
            [Ok(br#"{"a":1E3}"#.to_vec())]
        );
    }

    #[test]
    fn a_shard_that_did_not_answer_is_a_flaw_even_if_none_failed() {
        let shards = Shards { total: 3, successful: 2, ..Shards::default() };
        assert_eq!(shards.flaw().unwrap(), "1 of 3 shards failed");
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(300))]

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
            prop_assert!(Page::parse(&whole.slice(..cut.index(whole.len())), &Order::default(), None).is_err());
        }
    }
}
