//! The awkward indices. When a fault shows on some kind of index, add that kind here.
//!
//! `$NAME` stands for the index's unique name. Start the name of anything else with it too.

use serde_json::{Value, json};

use super::index::Awkward;

pub(super) fn all() -> Vec<Awkward> {
    vec![
        unrefreshed(),
        search_pipeline(),
        double(),
        ingest_pipelines(),
        older_than_strict(),
        nested(),
        join(),
        routed(),
        analyser(),
        indexed_unlike_stored(),
        barely_searchable(),
        aliases(),
        rolled_over_stream(),
        source_excludes(),
    ]
}

fn fields(properties: Value) -> Value {
    json!({ "mappings": { "properties": properties } })
}

fn term(field: &str, value: &str) -> Value {
    json!({ "query": { "term": { field: value } } })
}

fn sum(field: &str) -> Value {
    json!({ "aggs": { "total": { "sum": { "field": field } } } })
}

/// The interval is so long that no refresh comes to the job's aid on a slow machine.
fn unrefreshed() -> Awkward {
    Awkward::new("unrefreshed")
        .create(json!({ "settings": { "refresh_interval": "1h" } }))
        .put("a", json!({ "n": 1 }))
        .put("b", json!({ "n": 2 }))
        .search(sum("n"))
        .left_unrefreshed()
}

fn search_pipeline() -> Awkward {
    let only_shown = json!({ "filter_query": term("state", "shown") });
    Awkward::new("search-pipeline")
        .request("PUT _search/pipeline/$NAME", json!({ "request_processors": [only_shown] }))
        .create(json!({ "settings": { "index.search.default_pipeline": "$NAME" } }))
        .put("a", json!({ "state": "shown" }))
        .put("b", json!({ "state": "hidden" }))
        .search(term("state", "hidden"))
}

/// A target that guesses its mapping takes this for a `long`.
fn double() -> Awkward {
    Awkward::new("double")
        .create(fields(json!({ "price": { "type": "double" } })))
        .put("a", json!({ "price": 1 }))
        .put("b", json!({ "price": 1.75 }))
        .search(sum("price"))
        .search(json!({ "sort": [{ "price": "desc" }] }))
}

/// Each pipeline leaves a mark every time that it runs.
pub(super) fn ingest_pipelines() -> Awkward {
    let mark = |mark| json!({ "append": { "field": "marks", "value": [mark] } });
    let call = json!({ "pipeline": { "name": "$NAME-inner" } });
    let settings = json!({ "default_pipeline": "$NAME-default", "final_pipeline": "$NAME-final" });
    Awkward::new("ingest-pipelines")
        .request("PUT _ingest/pipeline/$NAME-inner", json!({ "processors": [mark("inner")] }))
        .request(
            "PUT _ingest/pipeline/$NAME-default",
            json!({ "processors": [mark("default"), call] }),
        )
        .request("PUT _ingest/pipeline/$NAME-final", json!({ "processors": [mark("final")] }))
        .create(json!({ "settings": settings }))
        .put("a", json!({ "n": 1 }))
        .later_write(json!({}), Some(json!({ "marks": ["default", "inner", "final"] })))
}

fn older_than_strict() -> Awkward {
    Awkward::new("older-than-strict")
        .create(
            json!({ "mappings": { "dynamic": false, "properties": { "n": { "type": "long" } } } }),
        )
        .put("old", json!({ "n": 1, "unmapped": true }))
        .request("PUT $NAME/_mapping", json!({ "dynamic": "strict" }))
        .put("new", json!({ "n": 2 }))
        .search(sum("n"))
        .later_write(json!({ "unmapped": true }), None)
}

fn nested() -> Awkward {
    let both = [json!({ "term": { "parts.size": 1 } }), json!({ "term": { "parts.count": 9 } })];
    let in_one_part = json!({ "path": "parts", "query": { "bool": { "filter": both } } });
    Awkward::new("nested")
        .create(fields(json!({ "parts": { "type": "nested" } })))
        .put("a", json!({ "parts": [{ "size": 1, "count": 9 }, { "size": 2, "count": 3 }] }))
        .put("b", json!({ "parts": [{ "size": 1, "count": 3 }, { "size": 2, "count": 9 }] }))
        .search(json!({ "query": { "nested": in_one_part } }))
}

fn join() -> Awkward {
    let link = json!({ "type": "join", "relations": { "order": "item" } });
    let has_item = json!({ "type": "item", "query": { "match_all": {} } });
    Awkward::new("join")
        .create(json!({
            "settings": { "number_of_shards": 2 },
            "mappings": { "properties": { "link": link } },
        }))
        .put("full", json!({ "link": { "name": "order" } }))
        .put("empty", json!({ "link": { "name": "order" } }))
        .put_routed("bolt", "full", json!({ "link": { "name": "item", "parent": "full" } }))
        .search(json!({ "query": { "has_child": has_item } }))
}

fn routed() -> Awkward {
    Awkward::new("routed")
        .create(json!({
            "settings": { "number_of_shards": 3 },
            "mappings": { "_routing": { "required": true } },
        }))
        .put_routed("a", "north", json!({ "n": 1 }))
        .put_routed("b", "south", json!({ "n": 2 }))
        .put_routed("c", "east", json!({ "n": 3 }))
        .search(term("_routing", "south"))
}

fn analyser() -> Awkward {
    let analysis = json!({
        "filter": { "starts": { "type": "edge_ngram", "min_gram": 2, "max_gram": 4 } },
        "analyzer": { "typed": { "tokenizer": "standard", "filter": ["lowercase", "starts"] } },
    });
    Awkward::new("analyser")
        .create(json!({
            "settings": { "analysis": analysis },
            "mappings": { "properties": { "name": { "type": "text", "analyzer": "typed" } } },
        }))
        .put("a", json!({ "name": "Washer" }))
        .put("b", json!({ "name": "Bolt" }))
        .search(term("name", "was"))
}

/// What these fields index is not what `_source` shows.
fn indexed_unlike_stored() -> Awkward {
    let code =
        json!({ "type": "keyword", "null_value": "none", "ignore_above": 4, "copy_to": "all" });
    let tags = json!({ "path_match": "tags.*", "mapping": { "type": "keyword" } });
    let mut body = fields(json!({
        "day": { "type": "date", "format": "dd.MM.yyyy", "ignore_malformed": true },
        "price": { "type": "scaled_float", "scaling_factor": 10 },
        "cost": { "type": "alias", "path": "price" },
        "code": code,
        "all": { "type": "text" },
    }));
    body["mappings"]["dynamic_templates"] = json!([{ "tags": tags }]);
    Awkward::new("indexed-unlike-stored")
        .create(body)
        .put("a", json!({ "day": "05.03.2025", "price": "1.26", "code": null, "tags.size": 1 }))
        .put("b", json!({ "day": "soon", "price": 2, "code": ["too long", "ok"] }))
        .search(sum("day"))
        .search(sum("cost"))
        .search(term("code", "none"))
        .search(term("all", "long"))
}

/// Most questions about these fields are errors, and so is a search for much at once.
fn barely_searchable() -> Awkward {
    let mut body = fields(json!({
        "stored": { "type": "keyword", "index": false, "doc_values": false },
        "raw": { "type": "object", "enabled": false },
        "line": { "type": "text", "norms": false },
        "labels": { "type": "flat_object" },
        "place": { "type": "geo_point" },
        "span": { "type": "integer_range" },
    }));
    body["settings"] = json!({ "max_docvalue_fields_search": 1 });
    let ranges = json!({ "place": [8.5, 47.4], "span": { "gte": 1, "lte": 3 }, "n": 1, "m": 2 });
    Awkward::new("barely-searchable")
        .create(body)
        .put(
            "a",
            json!({ "stored": "x", "raw": { "n": [1] }, "line": "Hi", "labels": { "a": "b" } }),
        )
        .put("b", ranges)
        .search(term("line", "hi"))
        .search(term("span", "2"))
}

pub(super) fn aliases() -> Awkward {
    let small = json!({ "filter": { "range": { "n": { "lt": 2 } } } });
    Awkward::new("aliases")
        .create(json!({
            "mappings": { "properties": { "n": { "type": "long" } } },
            "aliases": { "$NAME-all": { "is_write_index": true }, "$NAME-small": small },
        }))
        .put("a", json!({ "n": 1 }))
        .put("b", json!({ "n": 2 }))
        .read_through("$NAME-all")
        .read_through("$NAME-small")
}

/// The stream has a mapping that its template lacks, and each backing index has a field of its own.
pub(super) fn rolled_over_stream() -> Awkward {
    let template = json!({
        "index_patterns": ["$NAME"],
        "data_stream": {},
        "template": { "settings": { "number_of_replicas": 0 } },
    });
    let price = json!({ "properties": { "price": { "type": "double" } } });
    Awkward::new("stream")
        .request("PUT _index_template/$NAME", template)
        .request("PUT _data_stream/$NAME", Value::Null)
        .request("PUT $NAME/_mapping", price.clone())
        .put("a", json!({ "@timestamp": "2025-03-01T09:00:00Z", "price": 1, "early": 1 }))
        .request("POST $NAME/_rollover", Value::Null)
        .request("PUT $NAME/_mapping", price)
        .put("b", json!({ "@timestamp": "2025-03-02T09:00:00Z", "price": 1.75, "late": 1 }))
        .search(sum("price"))
        .search(sum("early"))
        .search(sum("late"))
        .search(json!({ "sort": [{ "@timestamp": "desc" }] }))
        .cannot_be_reindexed()
}

fn source_excludes() -> Awkward {
    Awkward::new("source-excludes")
        .create(json!({ "mappings": { "_source": { "excludes": ["code"] } } }))
        .put("a", json!({ "n": 1, "code": "x" }))
        .search(term("code", "x"))
        .cannot_be_read_whole()
}
