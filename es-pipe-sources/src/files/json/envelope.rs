//! Recognises JSON that only wraps its records: a search reply, or a collection of GeoJSON features.

use bytes::Bytes;
use es_pipe_core::{Record, Remedy, Result};

use super::scan::{Scan, Step};
use super::split::{EVERY_CHILD, split};
use crate::files::complaint::{flaw, set_to};
use crate::files::exports::has_only_hit_keys;
use crate::files::frame::{Emit, Frame, Kind};
use crate::files::window::Window;

/// Clients and Kibana keep a reply under these.
const WRAPPERS: [&str; 6] = ["hits", "docs", "response", "responses", "rawResponse", "body"];
/// What may stand before the records. With any other key, the object is someone's own data.
const REMARKS: &str = "took timed_out terminated_early num_reduce_phases _shards _clusters \
    _scroll_id pit_id total max_score aggregations suggest id is_partial is_running isPartial \
    isRunning isRestored loaded start_time_in_millis expiration_time_in_millis \
    completion_time_in_millis statusCode type name crs bbox";
const MAX_STEPS: usize = 6;

#[derive(Default)]
pub(in crate::files) struct Envelope {
    /// The length of the comments above it.
    start: usize,
    pointer: Vec<String>,
    holds_features: bool,
    has_only_aggregations: bool,
}

/// Takes nothing from the window, and reads no further than the first key that rules one out.
pub(in crate::files) fn find(window: &mut Window) -> Result<Option<Envelope>> {
    let mut probe = Probe { window, at: 0, envelope: Envelope::default() };
    while matches!(probe.token()?, Some(b'#' | b'/')) {
        let Some(end) = probe.window.line_end(probe.at)? else { return Ok(None) };
        probe.at = end;
    }
    probe.envelope.start = probe.at;
    Ok(probe.leads_to_records()?.then_some(probe.envelope))
}

impl Envelope {
    pub(in crate::files) fn contents(&self) -> &'static str {
        if self.holds_features { "features" } else { "hits" }
    }

    pub(in crate::files) fn open(self, window: &mut Window, emit: Emit<'_>) -> Result<()> {
        if self.has_only_aggregations {
            let error = flaw("it is a search reply with aggregations, and no hits");
            return Err(error
                .with_remedy(Remedy::Set("split"))
                .with_remedy(set_to("format", "json")));
        }
        window.take(self.start);
        let emit = &mut |frame: Frame| match frame.is_json() && !self.holds_features {
            true => emit(Frame { kind: Kind::Hit, ..frame }),
            false => emit(frame),
        };
        split(window, &self.pointer, emit)
    }
}

struct Probe<'a, 'b> {
    window: &'a mut Window<'b>,
    at: usize,
    envelope: Envelope,
}

impl Probe<'_, '_> {
    fn token(&mut self) -> Result<Option<u8>> {
        while self.window.byte(self.at)?.is_some_and(|byte| byte.is_ascii_whitespace()) {
            self.at += 1;
            if self.at > Record::MAX_BYTES {
                return Ok(None);
            }
        }
        self.window.byte(self.at)
    }

    fn eat(&mut self, wanted: u8) -> Result<bool> {
        let is_there = self.token()? == Some(wanted);
        self.at += usize::from(is_there);
        Ok(is_there)
    }

    fn value(&mut self) -> Result<Option<Bytes>> {
        self.token()?;
        let Step::Ends(end) = Scan::top_level().measure_from(self.window, self.at)? else {
            return Ok(None);
        };
        let start = std::mem::replace(&mut self.at, end);
        Ok(Some(Bytes::copy_from_slice(&self.window.data()[start..end])))
    }

    fn key(&mut self) -> Result<Option<String>> {
        let key = self.value()?.and_then(|text| serde_json::from_slice(&text).ok());
        Ok(if key.is_some() && self.eat(b':')? { key } else { None })
    }

    fn leads_to_records(&mut self) -> Result<bool> {
        let last_step = self.envelope.pointer.last().cloned();
        if self.envelope.pointer.len() > MAX_STEPS {
            return Ok(false);
        }
        if self.eat(b'[')? {
            if matches!(last_step.as_deref(), Some("hits" | "docs")) {
                return self.holds_hits();
            }
            self.envelope.pointer.push(EVERY_CHILD.into());
            return Ok(matches!(last_step.as_deref(), None | Some("responses"))
                && self.leads_to_records()?);
        }
        if !self.eat(b'{')? {
            return Ok(false);
        }
        let mut is_collection = false;
        let mut is_first = true;
        while let Some(key) = self.key()? {
            if key == "features" && last_step.is_none() && (is_collection || is_first) {
                self.envelope.pointer.push(key);
                self.envelope.holds_features = true;
                return self.holds_features(is_collection);
            }
            if WRAPPERS.contains(&&*key) && !is_collection {
                self.envelope.pointer.push(key);
                return self.leads_to_records();
            }
            if !is_collection && !REMARKS.split(' ').any(|known| known == key) {
                break;
            }
            let Some(value) = self.value()? else { break };
            is_collection |= key == "type" && value == "\"FeatureCollection\"";
            is_first &= key == "bbox" || key == "crs";
            self.envelope.has_only_aggregations |= key == "aggregations";
            self.eat(b',')?;
        }
        Ok(false)
    }

    fn first_element(&mut self) -> Result<Option<Record>> {
        Ok(self.value()?.and_then(|text| Record::from_document(text).ok()))
    }

    fn holds_features(&mut self, is_collection: bool) -> Result<bool> {
        let is_feature = |first: Record| first.text("type").as_deref() == Some("Feature");
        Ok(self.eat(b'[')? && (is_collection || self.first_element()?.is_some_and(is_feature)))
    }

    fn holds_hits(&mut self) -> Result<bool> {
        if !self.eat(b']')? {
            self.envelope.has_only_aggregations = false;
            return Ok(self.first_element()?.is_some_and(|first| has_only_hit_keys(&first)));
        }
        let has_aggregations = self.eat(b'}')?
            && self.eat(b',')?
            && self.key()?.is_some_and(|key| key == "aggregations");
        self.envelope.has_only_aggregations |= has_aggregations;
        Ok(self.envelope.pointer.ends_with(&["hits".into(), "hits".into()]))
    }
}
