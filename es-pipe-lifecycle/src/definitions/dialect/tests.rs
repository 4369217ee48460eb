use es_pipe_client::{Flavor, Version};
use serde_json::{Value, json};

use super::{Crossing, Notes, Object, Rewrite, joda, keep_stored};

fn to_elasticsearch(from: Flavor, major: u32, minor: u32) -> Crossing {
    Crossing::new(from, Flavor::Elasticsearch, Some(Version::new(major, minor)))
}

fn to_opensearch(major: u32) -> Crossing {
    Crossing::new(Flavor::Elasticsearch, Flavor::OpenSearch, Some(Version::new(major, 0)))
}

fn rewritten(crossing: Crossing, mappings: Value, settings: Value) -> (Value, Value, Notes) {
    let [mappings, settings] = [mappings, settings].map(|part| part.as_object().cloned().unwrap());
    let mut rewrite = Rewrite::of_index(crossing, &settings);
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
    let (open, settings, notes) = rewritten(to_opensearch(2), elastic.clone(), json!({}));
    let method = json!({ "name": "hnsw", "engine": "lucene", "space_type": "l2" });
    assert_eq!(
        open["properties"]["type"]["properties"],
        json!({ "tags": { "type": "flat_object" }, "v": { "type": "knn_vector", "dimension": 3, "method": method } })
    );
    assert_eq!(settings, json!({ "index.knn": "true" }));
    assert!(notes.rewrites.contains(&"type.tags goes from flattened to flat_object".into()));
    assert_eq!((notes.rewrites.len(), notes.left_behind, notes.obstacles), (3, vec![], vec![]));

    let (back, settings, _) =
        rewritten(to_elasticsearch(Flavor::OpenSearch, 8, 19), open, settings);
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
    let (_, settings, notes) = rewritten(to_opensearch(2), mappings, settings);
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
    let (_, settings, _) = rewritten(Crossing::default(), json!({}), settings);
    assert_eq!(settings, json!({ "index.codec": "best_compression" }));
}

#[test]
fn a_mapping_type_is_dropped_and_a_lone_member_is_not_taken_for_one() {
    let fields = json!({ "properties": { "n": { "type": "long" } } });
    let typed =
        json!({ "doc": { "_all": { "enabled": false }, "properties": fields["properties"] } });
    assert_eq!(rewritten(Crossing::default(), typed, json!({})).0, fields);
    for untyped in
        [fields, json!({ "_routing": { "required": true } }), json!({ "dynamic": "strict" })]
    {
        assert_eq!(rewritten(Crossing::default(), untyped.clone(), json!({})).0, untyped);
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
    let (_, settings, _) = rewritten(Crossing::default(), json!({}), mounted);
    assert_eq!(settings, json!({ "index.codec": "best_compression" }));
}

#[test]
fn a_joda_format_keeps_its_meaning_or_is_refused() {
    for (old, new) in [
        ("YYYY-MM-dd||epoch_millis", "yyyy-MM-dd||yyyy-M-d||epoch_millis"),
        ("YYYYMMdd", "yyyyMMdd"),
        ("'Y'YYYY[DDD]", "'Y'yyyy'['DDD']'"),
        ("HH:mm.SSZZ", "HH:mm.SSxxx||H:m.[SS][S][XXX][X]"),
        ("strictDateOptionalTime||basicTTime", "strict_date_optional_time||basic_t_time"),
        ("8uuuu-MM-dd", "uuuu-MM-dd"),
    ] {
        assert_eq!(joda::rewrite(old).unwrap(), new);
    }
    for old in ["dd.MM.yy", "xxxx-ww", "yyyy-MM-dd hh:mm"] {
        assert!(joda::rewrite(old).is_err(), "{old}");
    }
}

#[test]
fn only_an_index_from_before_seven_has_joda_formats() {
    let mappings = json!({ "properties": { "day": { "type": "date", "format": "YYYY" } } });
    for (created, format) in [("6082399", "yyyy"), ("7172899", "YYYY"), ("136407927", "YYYY")] {
        let settings = json!({ "index.version.created": created });
        let (mappings, ..) = rewritten(Crossing::default(), mappings.clone(), settings);
        assert_eq!(mappings["properties"]["day"]["format"], format, "{created}");
    }
}

#[test]
fn a_new_index_keeps_its_vectors_in_its_source() {
    const DERIVED: &str = "index.knn.derived_source.enabled";
    const EXCLUDED: &str = "index.mapping.exclude_source_vectors";
    let vector = json!({ "type": "dense_vector", "dims": 3, "index": true });
    let settings = |crossing, settings| {
        rewritten(crossing, json!({ "properties": { "v": vector } }), settings).1
    };
    assert_eq!(settings(to_opensearch(3), json!({}))[DERIVED], "false");
    assert_eq!(settings(to_opensearch(2), json!({})), json!({ "index.knn": "true" }));

    let to = |minor| to_elasticsearch(Flavor::Elasticsearch, 9, minor);
    assert_eq!(settings(to(2), json!({})), json!({ EXCLUDED: "false" }));
    assert_eq!(settings(to(1), json!({})), json!({}));
    assert_eq!(settings(to(2), json!({ "index.version.created": "9039001" })), json!({}));
}

#[test]
fn a_stream_of_logs_stores_its_source_unless_the_old_one_did_not() {
    let is_kept = |major, stream, settings: Value| {
        let crossing = to_elasticsearch(Flavor::Elasticsearch, major, 0);
        let mut settings = settings.as_object().cloned().unwrap();
        keep_stored(crossing, Some(stream), &Object::new(), &mut settings);
        settings.get("index.mapping.source.mode").is_some_and(|mode| mode == "stored")
    };
    assert!(is_kept(9, "logs-shop-prod", json!({})));
    assert!(!is_kept(8, "logs-shop-prod", json!({})));
    assert!(!is_kept(9, "orders", json!({})));
    assert!(!is_kept(9, "logs-shop-prod", json!({ "index.mode": "logsdb" })));
}
