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
        Verdict::Record(Outcome::Unconfirmed(_)) => "replayed",
        Verdict::Outage(..) => "outage",
        other => panic!("{other:?}"),
    };
    for (item, expected) in [
        (failure(400, "mapper_parsing_exception", "value: 'pipeline with id [x'"), "rejected"),
        (failure(500, "fail_processor_exception", "no"), "rejected"),
        (json!({"status": 201, "failure_store": "used"}), "rejected"),
        (failure(429, "circuit_breaking_exception", ""), "retried"),
        (failure(503, "cluster_block_exception", "no master"), "retried"),
        (failure(500, "node_disconnected_exception", ""), "replayed"),
        (failure(409, "version_conflict_engine_exception", ""), "rejected"),
        (failure(409, "status_exception", "model is not deployed"), "outage"),
        (json!({"status": 200}), "outage"),
        (json!({"status": 404}), "outage"),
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
