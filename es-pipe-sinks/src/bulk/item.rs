//! One item of a reply, and what it means for its record. No I/O.

use es_pipe_client::ServerError;
use es_pipe_core::{Action, ErrorKind, Outcome, Record};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::OnConflict;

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

#[derive(Debug, Deserialize)]
pub(super) struct Item {
    status: u16,
    result: Option<Word>,
    failure_store: Option<Word>,
    #[serde(default, deserialize_with = "server_error")]
    error: Option<Box<ServerError>>,
}

/// The values that matter, read without an allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Word {
    Noop,
    Used,
    #[serde(other)]
    Other,
}

fn server_error<'de, D: Deserializer<'de>>(
    reader: D,
) -> Result<Option<Box<ServerError>>, D::Error> {
    let Some(error) = Option::<Value>::deserialize(reader)? else { return Ok(None) };
    // An error of an unknown shape is still an error.
    let known = ServerError::from_json(&error);
    Ok(known.or_else(|| ServerError::from_json(&error.to_string().into())).map(Box::new))
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Record(Outcome),
    /// The destination is a data stream, so the record must go again as `create`.
    NeedsCreate,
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
        self.error.as_ref().map_or_else(|| format!("status {}", self.status), ToString::to_string)
    }

    pub(super) fn verdict(&self, record: &Record, action: Action, rules: Rules) -> Verdict {
        if self.is_success() {
            return Verdict::Record(self.success(record, action));
        }
        let no_index = self.is("index_not_found_exception");
        Verdict::Record(match self.status {
            // The document is gone, as was asked.
            404 if action == Action::Delete && (self.error.is_none() || no_index) => {
                Outcome::Stored
            }
            409 => self.conflict(record, action, rules.on_conflict),
            400 if action == Action::Index && self.says("op_type of create") => {
                return Verdict::NeedsCreate;
            }
            // A 503 block is a cluster without a master, which passes.
            ..500 if self.is("cluster_block_exception") => {
                let advice = "lift the block, or free disk space if that is its cause";
                return Verdict::Outage(ErrorKind::Output, advice);
            }
            401 | 403 => return Verdict::Outage(ErrorKind::Denied, "check the user's privileges"),
            408 | 429 | 502..=504 => Outcome::Retry(self.reason()),
            500 if self.is_node_fault() => Outcome::Retry(self.reason()),
            400.. => match self.index_fault(no_index && rules.one_index) {
                Some(advice) => return Verdict::Outage(ErrorKind::Output, advice),
                None => Outcome::Rejected(self.reason()),
            },
            _ => {
                return Verdict::Outage(ErrorKind::Output, "no cluster says that; check any proxy");
            }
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
        } else if self.status == 201 || action == Action::Delete || record.has_derived_id() {
            Outcome::Stored
        } else {
            Outcome::Overwritten
        }
    }

    fn conflict(&self, record: &Record, action: Action, on_conflict: OnConflict) -> Outcome {
        match (action, on_conflict) {
            (Action::Create, _) if record.has_derived_id() => Outcome::Stored,
            (Action::Create, _) if record.is_replayed() => Outcome::InDoubt,
            (_, OnConflict::Skip) => Outcome::Skipped,
            (_, OnConflict::Reject) => Outcome::Rejected(self.reason()),
        }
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
        self.error.as_ref().is_some_and(|error| error.has_type(error_type))
    }

    /// A mapping error quotes the document, whose words must decide nothing.
    fn says(&self, words: &str) -> bool {
        let error = self.error.as_ref().filter(|_| !self.is_mapping_error());
        error.is_some_and(|error| error.reason().contains(words))
    }

    fn is_mapping_error(&self) -> bool {
        let error_type =
            self.error.as_ref().and_then(|error| error.error_type()).unwrap_or_default();
        ["mapper_", "document_", "strict_"].iter().any(|start| error_type.starts_with(start))
    }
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
mod tests {
    use serde_json::json;

    use super::*;

    const RULES: Rules = Rules { on_conflict: OnConflict::Reject, one_index: true };

    fn verdict(item: Value, action: Action, rules: Rules) -> Verdict {
        Item::deserialize(item).unwrap().verdict(&Record::parse("{}").unwrap(), action, rules)
    }

    fn failure(status: u16, error_type: &str, reason: &str) -> Value {
        json!({"status": status, "error": {"type": error_type, "reason": reason}})
    }

    #[test]
    fn a_success_tells_new_from_overwritten_and_dropped() {
        for (item, action, outcome) in [
            (json!({"status": 201, "result": "created"}), Action::Index, Outcome::Stored),
            (json!({"status": 200, "result": "updated"}), Action::Index, Outcome::Overwritten),
            (json!({"status": 200, "result": "noop"}), Action::Index, Outcome::Skipped),
            (json!({"status": 200, "result": "noop"}), Action::Update, Outcome::Overwritten),
            (json!({"status": 200, "result": "deleted"}), Action::Delete, Outcome::Stored),
            (json!({"status": 404, "result": "not_found"}), Action::Delete, Outcome::Stored),
        ] {
            assert_eq!(verdict(item, action, RULES), Verdict::Record(outcome));
        }
    }

    #[test]
    fn only_a_documents_own_fault_rejects_it() {
        let fate = |item| match verdict(item, Action::Index, RULES) {
            Verdict::Record(Outcome::Rejected(_)) => "rejected",
            Verdict::Record(Outcome::Retry(_)) => "retried",
            Verdict::Outage(..) => "outage",
            other => panic!("{other:?}"),
        };
        for (item, expected) in [
            (failure(400, "mapper_parsing_exception", "value: 'pipeline with id [x'"), "rejected"),
            (failure(500, "fail_processor_exception", "no"), "rejected"),
            (json!({"status": 201, "failure_store": "used"}), "rejected"),
            (failure(429, "circuit_breaking_exception", ""), "retried"),
            (failure(503, "cluster_block_exception", "no master"), "retried"),
            (failure(500, "node_disconnected_exception", ""), "retried"),
            (failure(429, "cluster_block_exception", "flood-stage"), "outage"),
            (failure(403, "security_exception", ""), "outage"),
            (failure(404, "index_not_found_exception", ""), "outage"),
            (failure(400, "validation_exception", "1: this action would add [2] shards"), "outage"),
            (json!({"status": 200, "error": [1]}), "outage"),
            (json!({"status": 0}), "outage"),
        ] {
            assert_eq!(fate(item.clone()), expected, "{item}");
        }
    }

    #[test]
    fn a_missing_index_that_the_record_named_costs_only_that_record() {
        let item = failure(404, "index_not_found_exception", "no such index");
        let verdict = verdict(item, Action::Index, Rules { one_index: false, ..RULES });
        assert!(matches!(verdict, Verdict::Record(Outcome::Rejected(_))), "{verdict:?}");
    }
}
