//! JSON, and other tools' files.

use proptest::prelude::*;

use super::*;

#[test]
fn json_in_any_layout_gives_the_same_documents() {
    for (name, content) in [
        ("a.ndjson", "\u{feff}{\"a\":\"é\"}\r\n\r\n  \n{\"b\":1.10}".into()),
        ("a [1] 100%.JSONL", utf16("{\"a\":\"é\"}\r\n{\"b\":1.10}\r\n")),
        ("a.NDJSON.GZ", [gzip("{\"a\":\"é\"}\n{\"b\""), gzip(":1.10}\n")].concat()),
        ("a.json.zst", zstd::encode_all("[{\"a\":\"é\"},\n{\"b\":1.10}]".as_bytes(), 1).unwrap()),
        ("a.json", "{\"a\":\"é\"}{\"b\":1.10}".into()),
        ("a.json", "{\"a\":\"é\"}\n{\n\"b\":1.10\n}".into()),
        ("a.ndjson", "{\r\n\"a\":\"é\"\r\n}\r\n{\"b\":1.10}".into()),
        ("a.ndjson", "[\n{\"a\":\"é\"},\n{\"b\":1.10}\n]\n".into()),
    ] {
        read(name, content).gives(&[r#"{"a":"é"}"#, r#"{"b":1.10}"#], &[]);
    }
}

#[test]
fn a_bad_line_costs_only_itself() {
    for name in ["a.ndjson", "a.json"] {
        let text =
            b"{\"a\":\n{\"n\":1}\n[1]\n\n{\"a\":\"open\n{\"a\":\"\xe9\"}\n{\"n\":2}\n{\"a\":1";
        let complaints = [
            "1: not valid JSON",
            "3: not a JSON object",
            "5: not valid JSON",
            "set `encoding`",
            "8: not valid",
        ];
        read(name, text).gives(&[r#"{"n":1}"#, r#"{"n":2}"#], &complaints);
    }
}

#[test]
fn a_cut_off_file_is_named_with_its_cause() {
    read("a.json", "[{\"n\":1},\n{\"n\"").gives(&[r#"{"n":1}"#], &["a.json: it is cut off"]);
    read("a.json", "[{\"n\":1}").gives(&[r#"{"n":1}"#], &["a.json: it is cut off"]);
    let packed = gzip("{\"n\":1}\n");
    let cut = read("a.ndjson.gz", &packed[..packed.len() - 4]);
    assert!(cut.complaints[0].contains("a.ndjson.gz: its gzip data is cut off"), "{cut:?}");
    read("a.csv", "a,b\n1,\"open\nand cut").gives(&[], &["line 2 is cut off"]);
}

#[test]
fn split_takes_an_array_or_a_map() {
    let text = r#"{"skip":["]"],"a/b":[0,{"k1":{"n":1},"k2":{"id":2},"k3":3}],"tail":{}}"#;
    let split = |text, pointer: &str| read_with("a.json", text, |builder| builder.split(pointer));
    split(text, "/a~1b/1/")
        .gives(&[r#"{"n":1,"id":"k1"}"#], &["has an id field", "not a JSON object"]);
    split(text, "/a~1b/01").gives(&[], &["no array or map at"]);
    split(r#"{"a":[{}],"b":"#, "/a").gives(&["{}"], &["cut off"]);
}

#[test]
fn exports_are_recognised_only_when_they_fit_exactly() {
    let bulk = "{\"index\":{\"_index\":\"i\",\"_id\":\"a\",\"routing\":\"r\"}}\n{\"n\":1}\n{\"delete\":{\"_id\":\"b\"}}\n";
    read("a.json", bulk)
        .gives(&[r#"{"_id":"a","_routing":"r","n":1}"#], &["3: a bulk delete is carried out only"]);
    let plain = read_with("a.json", bulk, |builder| builder.format(Format::Ndjson));
    plain.gives(&bulk.lines().collect::<Vec<_>>(), &[]);
    let hit = r#"{"_index":"i","_id":"a","_score":1,"_source":{"n":1.10}}"#;
    read("a.json", hit).gives(&[r#"{"_id":"a","n":1.10}"#], &[]);
    for lookalike in
        [r#"{"index":{"page":1}}"#, r#"{"index":{}}"#, r#"{"_id":"a","_source":{},"mine":1}"#]
    {
        read("a.json", lookalike).gives(&[lookalike], &[]);
    }
}

#[test]
fn json_under_another_name_or_with_other_line_ends_gives_its_records() {
    for name in ["events.log.1", "a.ndjson.2025-03-01", "a.txt", "dump", "a.dat", "a.json"] {
        for text in ["{\"n\":1}\n{\"n\":2}\n", "{\"n\":1}\r{\"n\":2}\r"] {
            read(name, text).gives(&[r#"{"n":1}"#, r#"{"n":2}"#], &[]);
        }
    }
    read("a.out", "[\n {\"n\":1}\n]").gives(&[r#"{"n":1}"#], &[]);
    let as_named =
        read_with("events.log.1", "{\"n\":1}\n", |builder| builder.inspect_contents(false));
    assert_eq!(as_named.values()[0]["content"]["body"], "{\"n\":1}\n");
}

#[test]
fn saved_hits_in_any_shape_give_their_documents_and_ids() {
    let hit = r#"{"_index":"i","_id":"a","_source":{"n":1.10},"highlight":{}}"#;
    let reply =
        format!(r#"{{"took":1,"_shards":{{"failed":0}},"hits":{{"total":1,"hits":[{hit}]}}}}"#);
    let empty = r#"{"_scroll_id":"s","hits":{"hits":[]}}"#;
    for text in [
        reply.clone(),
        format!("#! a warning from the console\n{reply}\n{empty}"),
        format!("[{reply},{empty}]"),
        format!(r#"{{"took":2,"responses":[{empty},{reply}]}}"#),
        format!(r#"{{"id":"x","is_partial":false,"response":{reply}}}"#),
        format!(r#"{{"docs":[{hit}]}}"#),
        format!(r#"{{"total":1,"hits":[{hit}]}}"#),
        format!("[{hit}]"),
    ] {
        read("a.json", &text).gives(&[r#"{"_id":"a","n":1.10}"#], &[]);
    }
    read("a.json", format!(r#"{{"responses":[{reply},{{"error":{{}}}}]}}"#))
        .gives(&[r#"{"_id":"a","n":1.10}"#], &["no array or map at /responses/*/hits/hits"]);
    read("a.json", r#"{"hits":{"hits":[]},"aggregations":{}}"#).gives(&[], &["set `split`"]);
    read("a.json", r#"{"hits":{"hits":[{"_index":"i","fields":{}}]}}"#).gives(&[], &["no _source"]);
    for own in [r#"{"id":1,"hits":[]}"#, r#"{"hits":[{"n":1}]}"#, r#"{"features":["a"]}"#] {
        read("a.json", own).gives(&[own], &[]);
    }
}

#[test]
fn a_feature_collection_gives_its_features() {
    let feature = r#"{"type":"Feature","geometry":null,"properties":{"n":1}}"#;
    let usual = format!(r#"{{"type":"FeatureCollection","by":"me","features":[{feature}]}}"#);
    read("a.geojson", usual).gives(&[feature], &[]);
    read("a.json", format!(r#"{{"features":[{feature}],"type":"FeatureCollection"}}"#))
        .gives(&[feature], &[]);
}

#[test]
fn a_mongo_export_gives_ids_and_plain_values() {
    let text = r#"{"_id":{"$oid":"5f"},"at":{"$date":"2025-03-01T00:00:00Z"},"n":[{"$numberLong":"9007199254740993"}]}
        {"_id":{"k":{"$numberInt":"1"}},"at":{"$date":{"$numberLong":"-1000"}},"x":{"$numberDouble":"NaN"},"$y":"$z"}"#;
    let expected = [
        r#"{"_id":"5f","at":"2025-03-01T00:00:00Z","n":[9007199254740993]}"#,
        r#"{"_id":"{\"k\":1}","at":"1969-12-31T23:59:59Z","x":"NaN","$y":"$z"}"#,
    ];
    read("a.json", text).gives(&expected, &[]);
}

#[test]
fn an_old_parent_becomes_the_routing() {
    for text in [
        r#"{"_id":"a","_parent":"p","_source":{}}"#,
        r#"{"_id":"a","_source":{},"fields":{"_parent":"p"}}"#,
        "{\"index\":{\"_id\":\"a\",\"_parent\":\"p\"}}\n{}",
    ] {
        read("a.json", text).gives(&[r#"{"_id":"a","_routing":"p"}"#], &[]);
    }
}

#[test]
fn a_bulk_action_never_becomes_a_document() {
    let action = r#"{"index":{"_id":"a"}}"#;
    let document = r#"{"_id":"a","n":1}"#;
    for top in ["# by hand", "// by hand\nPOST i/_bulk"] {
        read("a.json", format!("{top}\n{action}\n# its document\n{{\"n\":1}}\n"))
            .gives(&[document], &[]);
    }
    read("a.json", format!("My data\n{action}\n{{\"n\":1}}\n"))
        .gives(&[document], &["1: a bulk action line must"]);
    read("a.json", format!("{{}}\n{action}\n")).gives(&["{}"], &["set `format` to bulk"]);
    read("a.json", "{\"index\":{\"_id\":1,\"new\":2}}\n{}")
        .gives(&["{}"], &["set `format` to bulk"]);
}

proptest! {
    #![proptest_config(es_pipe_testkit::seeded(40))]

    #[test]
    fn any_objects_come_back_from_any_layout_and_no_cut_array_passes(
        texts in prop::collection::vec(r#"[a"\\{}\[\],:é\n ]{0,400}"#, 1..30), cut: prop::sample::Index,
    ) {
        let objects: Vec<_> = texts.iter().map(|text| json!({"k": [text, {text: {}}]})).collect();
        let joined = |with: &str, pretty| {
            objects.iter().map(|o| if pretty { format!("{o:#}") } else { o.to_string() }).collect::<Vec<_>>().join(with)
        };
        let array = format!("[{}]", joined(" ,\n", true));
        for text in [joined("\n", false), joined("", false), joined("\r\n", true), array.clone()] {
            prop_assert_eq!(&read("a.json", text).values(), &objects);
        }
        let nested = json!({"x": objects, "y": [objects]}).to_string();
        prop_assert_eq!(&read_with("a.json", nested, |builder| builder.split("/y/0")).values(), &objects);
        prop_assert!(!read("a.json", &array.as_bytes()[..=cut.index(array.len() - 1)]).complaints.is_empty());

        let bulk: String = objects.iter().map(|object| format!("{{\"create\":{{}}}}\n{object}\n")).collect();
        prop_assert_eq!(&read("a.ndjson", bulk).values(), &objects);
    }
}
