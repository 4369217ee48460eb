use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{Action, Record, seeded};

/// The line that `transform` makes of `line`, or the reason for rejecting it.
fn after(mut transform: impl Transform, line: &str) -> String {
    let mut out = Vec::new();
    let mut text = Vec::new();
    match transform.apply(Record::parse(line.to_owned()).unwrap(), &mut out) {
        Ok(()) => out.iter().for_each(|record| record.write_line(&mut text)),
        Err(error) => return error.to_string(),
    }
    String::from_utf8(text).unwrap()
}

fn rename(spec: &str, line: &str) -> String {
    after(spec.parse::<Rename>().unwrap(), line)
}

fn set(spec: &str, line: &str) -> String {
    after(spec.parse::<SetField>().unwrap(), line)
}

#[test]
fn an_id_comes_from_a_string_or_a_number_as_written() {
    let id = |line| after(IdField::new("a.b"), line);
    assert_eq!(id(r#"{"a":{"b":"x\"y"}}"#), r#"{"_id":"x\"y","a":{"b":"x\"y"}}"#);
    assert_eq!(id(r#"{"_id":"old","a.b":1.10}"#), r#"{"_id":"1.10","a.b":1.10}"#);
    assert_eq!(id("{}"), "its id field a.b is missing");
    assert_eq!(id(r#"{"a.b":null}"#), "its id field a.b is null");
    assert_eq!(id(r#"{"a.b":""}"#), "its id field a.b is empty");
    assert_eq!(id(r#"{"a.b":[1]}"#), "its id field a.b is neither a string nor a number");
}

/// The expected ids are from `printf %s TEXT | sha256sum`.
#[test]
fn hashed_ids_never_change() {
    let id = |hash, line| after(hash, line)[8..40].to_owned();
    let whole = r#"{"_id":"old", "a": "x \" y", "b": [1.10, 2]}"#;
    assert_eq!(id(IdHash::of_document(), whole), "1ba97e910b20fbec7b2d1b3b9a7e6fc0");
    assert_eq!(id(IdHash::of_fields(["b", "_id"]), whole), "737147f282187bdd5e8220c8d071716c");
}

#[test]
fn a_hash_needs_its_fields() {
    let id = |line| after(IdHash::of_fields(["a", "b"]), line);
    assert_eq!(id(r#"{"a":1}"#), "its id field b is missing");
    assert_eq!(id(r#"{"a":"","b":""}"#), "its id fields are empty: a, b");
    assert_ne!(id(r#"{"a":"x","b":"yz"}"#)[..40], id(r#"{"a":"xy","b":"z"}"#)[..40]);
}

#[test]
fn a_renamed_field_keeps_its_text_and_where_it_can_its_place() {
    for (spec, line, expected) in [
        ("a=z", r#"{"a" : 1.10, "b":"\u00e9"}"#, r#"{"z" : 1.10, "b":"\u00e9"}"#),
        ("a.b=a.c", r#"{"a":{"b":1,"d":2}}"#, r#"{"a":{"c":1,"d":2}}"#),
        ("a.b=a.c", r#"{"a.b":1,"d":2}"#, r#"{"a.c":1,"d":2}"#),
        ("a=z", r#"{"a.b":1,"a.c":2,"ab":3}"#, r#"{"z.b":1,"z.c":2,"ab":3}"#),
        ("a=x.y", r#"{"a":1,"x":{"k":2}}"#, r#"{"x":{"k":2,"y":1}}"#),
        ("a=a.b", r#"{"a":1}"#, r#"{"a":{"b":1}}"#),
        ("a=b", r#"{"a":1,"b":null}"#, r#"{"b":1}"#),
        ("gone=b", r#"{"b":1, "_id":7}"#, r#"{"b":1, "_id":7}"#),
        ("_id=old", r#"{"_id":"x","a":1}"#, r#"{"a":1,"old":"x"}"#),
        ("key=_id", r#"{"_id":"x","key":"k","a":1}"#, r#"{"_id":"k","a":1}"#),
    ] {
        assert_eq!(rename(spec, line), expected, "{spec} on {line}");
    }
}

#[test]
fn a_rename_never_loses_a_value() {
    assert_eq!(rename("a=b", r#"{"a":1,"b":2}"#), "cannot rename a, because b already has a value");
    assert_eq!(rename("a=b.c", r#"{"a":1,"b":2}"#), "cannot write b.c, because b is not an object");
}

#[test]
fn a_set_value_is_json_if_it_can_be() {
    for (spec, line, expected) in [
        ("a=1.10", "{ }", r#"{"a":1.10 }"#),
        ("a=007", "{}", r#"{"a":"007"}"#),
        ("a=", "{}", r#"{"a":""}"#),
        (r#"a=x="y""#, "{}", r#"{"a":"x=\"y\""}"#),
        ("a.b=true", r#"{"a.b":0,"c":1E3}"#, r#"{"a.b":true,"c":1E3}"#),
        ("a.b.c=[1,\n2]", r#"{"a":null}"#, r#"{"a":{"b":{"c":[1,2]}}}"#),
        ("a=1", r#"{"a.b":0,"c":2}"#, r#"{"c":2,"a":1}"#),
        ("_routing=r", r#"{"_id":"x","_routing":"q"}"#, r#"{"_id":"x","_routing":"r"}"#),
        ("a.b=1", r#"{"a":[]}"#, "cannot write a.b, because a is not an object"),
    ] {
        assert_eq!(set(spec, line), expected, "{spec} on {line}");
    }
}

#[test]
fn drop_and_keep_reach_nested_and_flat_keys_and_arrays() {
    let line = r#"{"_id":"x","a":{"b":1.10,"c":2},"a.b":3,"l":[{"b":4,"c":5},6],"ab":7}"#;
    let drop = |paths: &str| after(DropFields::new(paths.split(',')), line);
    let keep = |paths: &str| after(KeepFields::new(paths.split(',')), line);
    assert_eq!(drop("a.b,l.b"), r#"{"_id":"x","a":{"c":2},"l":[{"c":5},6],"ab":7}"#);
    assert_eq!(drop("a,l,_id"), r#"{"ab":7}"#);
    assert_eq!(drop("*"), r#"{"_id":"x"}"#);
    assert_eq!(drop("nothing"), line);
    assert_eq!(keep("*.b"), r#"{"_id":"x","a":{"b":1.10},"a.b":3,"l":[{"b":4}]}"#);
    assert_eq!(keep("ab,a.z"), r#"{"_id":"x","ab":7}"#);
}

#[test]
fn a_star_matches_any_text_of_a_path() {
    let line = r#"{"ab":{"cd":1,"e":2},"ab.x.d":3,"abd":4,"d":5}"#;
    for (pattern, left) in [
        ("a*d", r#"{"ab":{"e":2},"d":5}"#),
        ("*.*d", r#"{"ab":{"e":2},"abd":4,"d":5}"#),
        ("ab.*", r#"{"ab":{},"abd":4,"d":5}"#),
        ("*b", r#"{"abd":4,"d":5}"#),
        ("a*x*", r#"{"ab":{"cd":1,"e":2},"abd":4,"d":5}"#),
        ("d*d", line),
    ] {
        assert_eq!(after(DropFields::new([pattern]), line), left, "{pattern}");
    }
}

#[test]
fn an_edit_cannot_nest_a_record_past_the_limit() {
    for depth in [1001, 100_000] {
        let deep = SetField::new(vec!["a"; depth].join("."), 1);
        assert_eq!(after(deep, "{}"), "nested more than 1000 deep");
    }
    let value = format!("a.b={}{}", "[".repeat(999), "]".repeat(999));
    assert_eq!(set(&value, "{}"), "nested more than 1000 deep");
}

#[test]
fn a_mistyped_assignment_is_refused() {
    for spec in ["a", "=b", "a=", "a..b=c", "a=b.*"] {
        assert!(spec.parse::<Rename>().is_err(), "{spec}");
    }
    assert!("a.=1".parse::<SetField>().is_err());
}

#[test]
fn an_update_request_is_not_edited_as_if_it_were_a_document() {
    let mut request = Record::parse(r#"{"doc":{"secret":1}}"#).unwrap();
    request.set_action(Some(Action::RawUpdate));
    assert!(DropFields::new(["secret"]).apply(request, &mut Vec::new()).is_err());
}

/// Saved jobs resume only while these stay as they are.
#[test]
fn identities_are_stable() {
    assert_eq!(IdField::new("a").identity(), r#"["id-field","a"]"#);
    assert_eq!(IdHash::of_fields(["a"]).identity(), r#"["id-hash",["a"]]"#);
    assert_eq!(Rename::new("a", "b").identity(), r#"["rename","a","b"]"#);
    assert_eq!(DropFields::new(["a"]).identity(), r#"["drop",["a"]]"#);
    assert_eq!(KeepFields::new(["a"]).identity(), r#"["keep",["a"]]"#);
    assert_eq!(SetField::new("a", 1).identity(), r#"["set","a","1"]"#);
}

const PATH: &str = r"[ab](\.[ab]){0,2}";

fn documents() -> impl Strategy<Value = Value> {
    let object = |values| prop::collection::vec((PATH, values), 0..4).prop_map(Value::from_iter);
    let leaf =
        prop_oneof![(0..99).prop_map(Value::from), r#"[,:{}"\\]{0,3}"#.prop_map(Value::from)];
    object(leaf.prop_recursive(3, 20, 4, object).boxed())
}

/// Each value that is not an object, with its dotted path, sorted.
fn leaves(text: &str) -> Vec<(String, String)> {
    fn walk(path: &str, value: &Value, found: &mut Vec<(String, String)>) {
        match value.as_object() {
            Some(members) => {
                members.iter().for_each(|(k, v)| walk(&format!("{path}{k}."), v, found))
            }
            None => found.push((path.to_owned(), value.to_string())),
        }
    }
    let mut found = Vec::new();
    walk("", &serde_json::from_str(text).expect(text), &mut found);
    found.sort();
    found
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn edits_in_one_pass_do_what_they_do_one_by_one(
        document in documents(),
        edits in prop::collection::vec((0..4u8, r"[ab](\.[ab]){0,2}|_id", PATH, r"[ab.*]{1,4}"), 1..5),
    ) {
        let edit = |(kind, path, other, pattern): &(u8, String, String, String)| -> Box<dyn Transform> {
            match kind {
                0 => Box::new(Rename::new(path, other)),
                1 => Box::new(SetField::new(path, json!({ "b": other }))),
                2 => Box::new(DropFields::new([pattern, path])),
                _ => Box::new(KeepFields::new([pattern, other])),
            }
        };
        let through = |transforms: Vec<Box<dyn Transform>>| {
            let first = format!(r#"{{"_id":"x","a":{document}}}"#);
            transforms.into_iter().fold(first, |line, it| if line.starts_with('{') { after(it, &line) } else { line })
        };
        let one_by_one = || edits.iter().map(edit).collect();
        prop_assert_eq!(through(in_one_pass(one_by_one())), through(one_by_one()));
    }

    #[test]
    fn edits_touch_exactly_the_values_under_their_path(document in documents(), path in PATH) {
        let line = format!("{document:#}");
        let prefix = format!("{path}.");
        let (under, rest): (Vec<_>, Vec<_>) =
            leaves(&line).into_iter().partition(|(leaf, _)| leaf.starts_with(&prefix));
        prop_assert_eq!(&leaves(&after(KeepFields::new([&path]), &line)), &under);
        prop_assert_eq!(&leaves(&after(DropFields::new([&path]), &line)), &rest);

        let renamed = after(Rename::new(&path, "z"), &line);
        if !renamed.contains("is there twice") {
            let moved = under.iter().map(|(leaf, v)| (leaf.replacen(&prefix, "z.", 1), v.clone()));
            let mut expected: Vec<_> = rest.iter().cloned().chain(moved).collect();
            expected.sort();
            prop_assert_eq!(leaves(&renamed), expected);
        }
        let set = after(SetField::new(&path, json!(true)), &line);
        if !set.contains("is not an object") {
            let mut expected = [rest, vec![(prefix, "true".to_owned())]].concat();
            expected.sort();
            prop_assert_eq!(leaves(&set), expected);
        }
    }
}
