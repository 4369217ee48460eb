use serde_json::{Value, json};

use super::{Searches, pages, replies};

#[test]
fn searches_are_read_as_people_save_them() {
    let clean =
        Searches::parse("{\"index\":\"a\"}\n{\"size\":1}\n{\"index\":\"a\"}\n{}\n").unwrap();
    for text in [
        "\u{feff}{\"index\":\"a\"}\r\n{\r\n  \"size\": 1\r\n}\r\n\r\n{\"index\":\"a\"}\r\n{}",
        "# the shop's\nGET /a/_msearch\n\n{\"size\":1}\n{}\n{}\n",
    ] {
        assert_eq!(Searches::parse(text).unwrap().all, clean.all, "{text}");
    }
    for (text, cause) in [
        ("", "no search"),
        ("{}\n{}\n{\"index\":\"a\"}", "search 2 has a header and no body"),
        ("{\"index\":\"a\"}\n{\"index\":\"b\"}\n{}", "search 1 has a header and no body"),
        ("{}\n{\"size\":}", "line 2"),
    ] {
        let error = format!("{:#}", Searches::parse(text).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn only_estimates_and_last_digits_may_differ_in_aggregations() {
    let reply = |sum: f64, distinct: u64, count: u64| {
        let bucket = json!({ "key": "a", "doc_count": count, "sum#s": { "value": sum } });
        let all =
            json!({ "sterms#t": { "buckets": [bucket] }, "cardinality#c": { "value": distinct } });
        json!({ "hits": { "total": 3 }, "aggregations": all })
    };
    let difference = |theirs: Value| replies::difference([&reply(0.3, 1000, 2), &theirs]);
    assert_eq!(difference(reply(0.1 + 0.2, 1010, 2)), None);
    assert!(difference(reply(0.31, 1000, 2)).unwrap().contains("t.buckets[0].s.value"));
    assert!(difference(reply(0.3, 1100, 2)).unwrap().contains("c.value"));
    assert!(difference(reply(0.3, 1000, 3)).unwrap().contains("doc_count"));
}

#[test]
fn hits_that_tie_with_the_first_one_off_the_page_do_not_count_for_the_overlap() {
    let reply = |hits: &[(&str, u8)]| {
        let hits = hits.iter().map(|(id, score)| json!({ "_id": id, "_score": score }));
        json!({ "hits": { "hits": Value::from_iter(hits) } })
    };
    let theirs = reply(&[("a", 9), ("x", 8), ("y", 7), ("b", 6)]);
    let overlap = |ours| replies::overlap([&reply(ours), &theirs], 3);
    assert_eq!(overlap(&[("a", 3), ("b", 2), ("c", 1), ("d", 1)]), Some(0.5));
    assert_eq!(overlap(&[("a", 1), ("b", 1), ("c", 1), ("d", 1)]), None);
}

#[test]
fn a_sorted_page_may_differ_only_in_ties_and_a_hit_gives_the_same_fields() {
    let reply = |hits: [(&str, u8, u8); 2]| {
        let hit = |(id, key, n): (&str, u8, u8)| json!({ "_id": id, "sort": [key], "fields": { "f": [n] } });
        json!({ "hits": { "hits": hits.map(hit) } })
    };
    let ours = reply([("a", 1, 7), ("b", 2, 8)]);
    let difference = |sort: Value, theirs| {
        pages::difference(&json!({ "sort": sort }), [&ours, &reply(theirs)], 2)
    };
    assert_eq!(difference(json!("n"), [("a", 1, 7), ("c", 2, 9)]), None);
    let swapped = [("b", 0, 8), ("a", 1, 7)];
    assert!(difference(json!([{ "n": "asc" }]), swapped).unwrap().contains("sorts hit 1"));
    assert_eq!(difference(json!(["_doc"]), swapped), None);
    assert_eq!(difference(json!({ "_score": "desc" }), swapped), None);
    let other = difference(json!("n"), [("a", 1, 7), ("b", 2, 9)]);
    assert!(other.unwrap().contains("f of document \"b\""));
}
