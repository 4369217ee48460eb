use serde_json::{Value, json};

use super::{Crossing, Notes, Rewrite};

const TO_ELASTICSEARCH: Crossing = Crossing::ToElasticsearch { indexes_vectors: true };

fn rewritten(crossing: Crossing, mappings: Value, settings: Value) -> (Value, Value, Notes) {
    let [mappings, settings] = [mappings, settings].map(|part| part.as_object().cloned().unwrap());
    let mut rewrite = Rewrite::new(crossing);
    (rewrite.mappings(mappings).into(), rewrite.settings(settings).into(), rewrite.notes)
}

#[test]
fn types_with_one_meaning_go_there_and_back_at_any_depth() {
    let vector =
        json!({ "type": "dense_vector", "dims": 3, "index": true, "similarity": "l2_norm" });
    let elastic = json!({
        "dynamic_templates": [{ "labels": { "match": "l_*", "mapping": { "type": "flattened" } } }],
        "properties": { "type": { "properties": { "tags": { "type": "flattened" }, "v": vector } } },
    });
    let (open, settings, notes) = rewritten(Crossing::ToOpenSearch, elastic.clone(), json!({}));
    let method = json!({ "name": "hnsw", "engine": "lucene", "space_type": "l2" });
    assert_eq!(
        open["properties"]["type"]["properties"],
        json!({ "tags": { "type": "flat_object" }, "v": { "type": "knn_vector", "dimension": 3, "method": method } })
    );
    assert_eq!(settings, json!({ "index.knn": "true" }));
    assert!(notes.rewrites.contains(&"type.tags goes from flattened to flat_object".into()));
    assert_eq!((notes.rewrites.len(), notes.left_behind, notes.obstacles), (3, vec![], vec![]));

    let (back, settings, _) = rewritten(TO_ELASTICSEARCH, open, settings);
    assert_eq!((back, settings), (elastic, json!({})));
}

#[test]
fn what_has_no_equal_is_named() {
    let mappings = json!({
        "runtime": { "day": { "type": "keyword" } },
        "properties": {
            "bits": { "type": "dense_vector", "dims": 8, "element_type": "bit" },
            "latency": { "type": "histogram" },
            "tags": { "type": "flattened", "depth_limit": 5 },
        },
    });
    let settings = json!({ "index.lifecycle.name": "monthly", "index.mode": "logsdb", "index.codec": "best_compression" });
    let (_, settings, notes) = rewritten(Crossing::ToOpenSearch, mappings, settings);
    assert_eq!(settings, json!({ "index.codec": "best_compression" }));
    assert_eq!(Vec::from_iter(notes.obstacles.iter().map(|note| &note[..4])), ["bits", "late"]);
    let left = [
        "the mappings' \"runtime\"",
        "the option depth_limit of tags",
        "the lifecycle policy monthly",
        "the setting index.mode",
    ];
    assert_eq!(notes.left_behind, left);
}

#[test]
fn what_makes_a_follower_or_a_mounted_snapshot_stays_behind() {
    let settings = json!({
        "index.xpack.ccr.following_index": "true",
        "index.frozen": "true",
        "index.store.type": "snapshot",
        "index.codec": "best_compression",
    });
    let (_, settings, _) = rewritten(Crossing::None, json!({}), settings);
    assert_eq!(settings, json!({ "index.codec": "best_compression" }));
}

#[test]
fn a_mapping_type_is_dropped_and_a_lone_member_is_not_taken_for_one() {
    let fields = json!({ "properties": { "n": { "type": "long" } } });
    let typed =
        json!({ "doc": { "_all": { "enabled": false }, "properties": fields["properties"] } });
    assert_eq!(rewritten(Crossing::None, typed, json!({})).0, fields);
    for untyped in
        [fields, json!({ "_routing": { "required": true } }), json!({ "dynamic": "strict" })]
    {
        assert_eq!(rewritten(Crossing::None, untyped.clone(), json!({})).0, untyped);
    }
}

#[test]
fn the_copy_of_a_mounted_snapshot_is_an_ordinary_index() {
    let mounted = json!({
        "index.store.type": "snapshot",
        "index.store.snapshot.repository_name": "found-snapshots",
        "index.recovery.type": "snapshot_prewarm",
        "index.allocation.existing_shards_allocator": "searchable_snapshot_allocator",
        "index.blocks.write": "true",
        "index.codec": "best_compression",
    });
    let (_, settings, _) = rewritten(Crossing::None, json!({}), mounted);
    assert_eq!(settings, json!({ "index.codec": "best_compression" }));
}
