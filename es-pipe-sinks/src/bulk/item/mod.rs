//! One item of a reply, and what it means for its record. No I/O.

use es_pipe_client::ServerError;
use es_pipe_core::{Action, ErrorKind, Outcome, Record};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::OnConflict;
use super::operation::needs_right_to_replace;

/// Failures between nodes. They come as 500, like a document that an ingest pipeline fails.
const NODE_FAULTS: [&str; 7] = [
    "connect_transport_exception",
    "file_system_exception",
    "node_closed_exception",
    "node_disconnected_exception",
    "node_not_connected_exception",
    "receive_timeout_transport_exception",
    "translog_exception",
];

/// Faults of the index that come as 400 with a general type: words of the reason, and the advice.
const INDEX_FAULTS: [(&str, &str); 3] = [
    ("no write index is defined", "make one of the alias's indices its write index"),
    ("pipeline with id [", "create the ingest pipeline first"),
    ("this action would add [", "delete some indices, or raise the cluster's limit on shards"),
];

const UNHEARD_OF: &str = "no cluster says that; check any proxy";

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Item {
    status: u16,
    result: Option<Word>,
    failure_store: Option<Word>,
    /// Asked for only with replays.
    #[serde(rename = "_index")]
    index: Option<String>,
    #[serde(default, deserialize_with = "failure")]
    error: Option<Box<Failure>>,
}

#[derive(Debug, Clone, PartialEq)]
struct Failure {
    error: ServerError,
    /// The index's uuid and the shard's number.
    shard: Option<(String, String)>,
}

/// The values that matter, read without an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Word {
    Noop,
    NotFound,
    Used,
    #[serde(other)]
    Other,
}

fn failure<'de, D: Deserializer<'de>>(reader: D) -> Result<Option<Box<Failure>>, D::Error> {
    let Some(error) = Option::<Value>::deserialize(reader)? else { return Ok(None) };
    let text = |member: &str| error[member].as_str().map(str::to_owned);
    let shard = text("index_uuid").zip(text("shard"));
    // An error of an unknown shape is still an error.
    let known = ServerError::from_json(&error);
    let error = known.or_else(|| ServerError::from_json(&error.to_string().into()));
    Ok(error.map(|error| Box::new(Failure { error, shard })))
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Record(Outcome),
    /// The destination is a data stream, so the record must go again as `create`.
    NeedsCreate,
    /// The login may not replace a document, but perhaps it may `create` one.
    MayNotReplace,
    /// A replay found its id taken, and only the stored document tells by whom.
    MayBeOwnCopy,
    /// No record can be stored until someone follows this advice.
    Outage(ErrorKind, &'static str),
}

/// What the verdict depends on, besides the record.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) on_conflict: OnConflict,
    /// All records go to one index, so its absence is no record's fault.
    pub(super) one_index: bool,
}

impl Item {
    pub(super) fn is_success(&self) -> bool {
        self.error.is_none() && matches!(self.status, 200 | 201)
    }

    /// The server's explanation.
    pub(super) fn reason(&self) -> String {
        self.server_error().map_or_else(|| format!("status {}", self.status), ToString::to_string)
    }

    /// The concrete index that took or refused the record.
    pub(super) fn index(&self) -> Option<&str> {
        self.index.as_deref()
    }

    /// The uuid of the index, and the number of the shard, that refused the record.
    pub(super) fn failed_shard(&self) -> Option<(&str, &str)> {
        self.error.as_ref()?.shard.as_ref().map(|(uuid, shard)| (uuid.as_str(), shard.as_str()))
    }

    pub(super) fn is_created(&self) -> bool {
        self.status == 201
    }

    pub(super) fn verdict(&self, record: &Record, action: Action, rules: Rules) -> Verdict {
        // Only the result tells a stored document from one that an ingest pipeline dropped.
        if self.is_success() && (self.is_created() || self.result.is_some()) {
            return Verdict::Record(self.success(record, action));
        }
        let no_index = self.is("index_not_found_exception");
        let no_document = self.error.is_none() && self.result == Some(Word::NotFound);
        Verdict::Record(match self.status {
            // The document is gone, as was asked.
            404 if action == Action::Delete && (no_document || no_index) => Outcome::Stored,
            409 if self.is("version_conflict_engine_exception") => {
                return self.conflict(record, action, rules.on_conflict);
            }
            // Such as a model that is not deployed, which every document would meet.
            409 => return Verdict::Outage(ErrorKind::Output, "mend that on the cluster first"),
            404 if self.error.is_none() => return Verdict::Outage(ErrorKind::Output, UNHEARD_OF),
            400 if action == Action::Index && self.says("op_type of create") => {
                return Verdict::NeedsCreate;
            }
            // A 503 block is a cluster without a master, which passes.
            ..500 if self.is("cluster_block_exception") => {
                let advice = "lift the block, or free disk space if that is its cause";
                return Verdict::Outage(ErrorKind::Output, advice);
            }
            403 if needs_right_to_replace(record, action) => return Verdict::MayNotReplace,
            401 | 403 => return Verdict::Outage(ErrorKind::Denied, "check the user's privileges"),
            429 => Outcome::Retry(self.reason()),
            503 if self.is("cluster_block_exception") => Outcome::Retry(self.reason()),
            // The primary may have stored it before its answer was lost.
            408 | 502..=504 => Outcome::Unconfirmed(self.reason()),
            500 if self.is_node_fault() => Outcome::Unconfirmed(self.reason()),
            400.. => match self.index_fault(no_index && rules.one_index) {
                Some(advice) => return Verdict::Outage(ErrorKind::Output, advice),
                None => Outcome::Rejected(self.reason()),
            },
            _ => return Verdict::Outage(ErrorKind::Output, UNHEARD_OF),
        })
    }

    fn success(&self, record: &Record, action: Action) -> Outcome {
        let adds = matches!(action, Action::Index | Action::Create);
        if self.failure_store == Some(Word::Used) {
            Outcome::rejected("the data stream put it in its failure store, which has the reason")
        } else if adds && self.result == Some(Word::Noop) {
            // An ingest pipeline dropped it.
            Outcome::Skipped
        } else if action == Action::RawUpdate && record.is_replayed() {
            // A script may have run twice.
            Outcome::MaybeDuplicated
        } else if self.is_created() || action == Action::Delete || is_resent_with_derived_id(record)
        {
            Outcome::Stored
        } else {
            Outcome::Overwritten
        }
    }

    fn conflict(&self, record: &Record, action: Action, on_conflict: OnConflict) -> Verdict {
        Verdict::Record(match (action, on_conflict) {
            (Action::Create, _) if is_resent_with_derived_id(record) => Outcome::Stored,
            // Something on the way has sent the request twice.
            (Action::Create, _)
                if record.has_derived_id() && record.id().is_some_and(|id| self.says(id)) =>
            {
                Outcome::Stored
            }
            (Action::Create, _) if record.is_replayed() && record.id().is_some() => {
                return Verdict::MayBeOwnCopy;
            }
            (_, OnConflict::Skip) => Outcome::Skipped,
            (_, OnConflict::Reject) => Outcome::Rejected(self.reason()),
        })
    }

    fn server_error(&self) -> Option<&ServerError> {
        self.error.as_ref().map(|failure| &failure.error)
    }

    fn index_fault(&self, missing: bool) -> Option<&'static str> {
        if missing {
            Some("create the index first")
        } else if self.is("index_closed_exception") {
            Some("open the index first")
        } else {
            INDEX_FAULTS.iter().find(|(words, _)| self.says(words)).map(|&(_, advice)| advice)
        }
    }

    fn is_node_fault(&self) -> bool {
        NODE_FAULTS.iter().any(|fault| self.is(fault)) || self.says("No space left on device")
    }

    fn is(&self, error_type: &str) -> bool {
        self.server_error().is_some_and(|error| error.has_type(error_type))
    }

    /// A mapping error quotes the document, whose words must decide nothing.
    fn says(&self, words: &str) -> bool {
        let error = self.server_error().filter(|_| !self.is_mapping_error());
        error.is_some_and(|error| error.reason().contains(words))
    }

    fn is_mapping_error(&self) -> bool {
        let error_type =
            self.server_error().and_then(|error| error.error_type()).unwrap_or_default();
        ["mapper_", "document_", "strict_"].iter().any(|start| error_type.starts_with(start))
    }
}

/// Such a record can meet its own copy. On its first way, it meets another document only if an
/// ingest pipeline has given it that one's id.
fn is_resent_with_derived_id(record: &Record) -> bool {
    record.has_derived_id() && record.is_replayed()
}

/// Whether one document failed them all. With an ingest pipeline, OpenSearch gives every item the
/// error of the one that it cannot parse, and stores nothing.
pub(super) fn spoiled_by_one(items: &[Item]) -> bool {
    let [first, rest @ ..] = items else { return false };
    let unparsed = ["json_parse_exception", "x_content_parse_exception", "parse_exception"];
    first.status == 400
        && !rest.is_empty()
        && !first.is_mapping_error()
        && (unparsed.iter().any(|error_type| first.is(error_type))
            || first.is("stream_constraints_exception"))
        && rest.iter().all(|item| item.error == first.error)
}

#[cfg(test)]
mod tests;
