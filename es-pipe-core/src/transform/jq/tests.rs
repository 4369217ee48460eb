use serde_json::json;

use super::comparison::Comparison;
use super::parse::parse;
use super::reads::Needs;
use super::{Jq, Where};
use crate::{Action, ErrorKind, MemorySink, Pipeline, Record, StreamSource, Transform};

fn lines(mut transform: impl Transform, record: Record) -> String {
    let mut out = Vec::new();
    let mut text = Vec::new();
    if let Err(error) = transform.apply(record, &mut out) {
        return error.to_string();
    }
    out.iter().for_each(|record| record.write_line(&mut text));
    String::from_utf8(text).unwrap()
}

fn jq(program: &str, line: &str) -> String {
    lines(Jq::new(program).unwrap(), Record::parse(line.to_owned()).unwrap())
}

fn needs(program: &str) -> Needs {
    Needs::of(&parse(program).unwrap().main)
}

fn is_plain_comparison(test: &str) -> bool {
    Comparison::of(&parse(test).unwrap().main).is_some()
}

#[test]
fn programs_give_the_answers_that_jq_gives() {
    let cases: Vec<_> =
        include_str!("answers.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(cases.len() > 100);
    for case in cases {
        let (program, expected) = case.split_once(" => ").unwrap();
        let all = format!("{{all: [try ({program}) catch {{error: .}}] | tojson}}");
        assert_eq!(jq(&all, "{}"), json!({ "all": expected }).to_string(), "{program}");
    }
}

#[test]
fn what_would_not_mean_what_it_means_in_jq_is_refused_at_the_start() {
    for (program, flaw) in [
        ("input", "jq's input is not supported"),
        ("halt", "jq's halt is not supported"),
        (". as [$a] ?// $a | $a", "?// are not supported"),
        ("isnumber", "no such filter"),
        ("@base32", "no such format"),
        ("1 < 2 < 3", "parentheses"),
        (r#"test("\\h")"#, r"this use of \h"),
        (r#"test("(?P<a>.)")"#, "(?<name>...)"),
        (r#"sub("(a"; "")"#, "unmatched parenthesis"),
        (r#"test("(?<=a+)b")"#, "whose length varies"),
        (r#"test("a"; "l")"#, "flag l"),
        (r#"test("(a{1000}){1000}")"#, "this large"),
        (r#"strftime("%S.%f")"#, "cannot have %f"),
        (r#"strptime("%G")"#, "cannot have %G"),
        (&"[".repeat(100_000), "nested too deeply"),
        (&".a".repeat(100_000), "nested too deeply"),
    ] {
        let error = Jq::new(program).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(flaw), "{error}");
    }
}

#[test]
fn a_pattern_from_a_record_that_is_not_supported_cannot_be_caught() {
    let program = r#".p as $p | {is: (try ("h" | test($p)) catch "invalid")}"#;
    assert_eq!(jq(program, r#"{"p":"("}"#), r#"{"is":"invalid"}"#);
    assert!(jq(program, r#"{"p":"\\h"}"#).contains("cannot have"));
}

/// jq steps into the middle of the character here, and then repeats a match or loses text.
#[test]
fn after_an_empty_match_the_search_goes_on_at_the_next_character() {
    assert_eq!(jq(r#".s |= gsub(""; "-")"#, r#"{"s":"né"}"#), r#"{"s":"-n-é-"}"#);
}

#[test]
fn long_loops_and_long_texts_cost_no_more_than_they_need() {
    let line = json!({ "s": "a".repeat(50_000), "n": Vec::from_iter(0..20_000) }).to_string();
    for (program, expected) in [
        ("0 | until(. == 50000; . + 1)", "50000"),
        ("def f($n): if $n < 50000 then f($n + 1) else $n end; f(0)", "50000"),
        (r#"reduce .n[] as $n ({}; .["k\($n)"] += 1) | length"#, "20000"),
        ("reduce .n[] as $n ({all: []}; .all += [$n]) | .all | length", "20000"),
        (".n - .n[1:]", "[0]"),
        (r#".s | test("(a+)+b|.*c")"#, "false"),
    ] {
        assert_eq!(
            jq(&format!("{{r: ({program})}}"), &line),
            format!(r#"{{"r":{expected}}}"#),
            "{program}"
        );
    }
}

#[test]
fn what_a_program_does_not_compute_keeps_its_text_and_its_order() {
    let rest = r#""z":1.10,"big":123456789012345678901234567890,"e":[1E3,-0,1e400],"s":"é\"\n""#;
    for (program, expected) in [
        ("del(.gone)", format!("{{{rest}}}")),
        ("del(.gone, .no.such) | .new.field = 6 / 2", format!(r#"{{{rest},"new":{{"field":3}}}}"#)),
        ("with_entries(select(.key != \"gone\"))", format!("{{{rest}}}")),
        (
            "{n: (.e | length), t: (.s | test(\"^é\")), h: has(\"z\")}",
            r#"{"n":3,"t":true,"h":true}"#.into(),
        ),
        ("{e} | .e[1:] |= map(tojson) | .e[0] += 0.5", r#"{"e":[1000.5,"-0","1E+400"]}"#.into()),
        ("{a: (try (.e[] |= error(\"x\")) catch .)}", r#"{"a":"x"}"#.into()),
        ("empty", String::new()),
    ] {
        assert_eq!(jq(program, &format!(r#"{{"gone":0,{rest}}}"#)), expected, "{program}");
    }
}

#[test]
fn removing_several_elements_and_joining_give_what_jq_gives() {
    for (program, expected) in [
        ("del(.a[0, 1])", r#"{"a":[null,7],"z":0}"#),
        ("del (.a[-1, -2, 0, 9, -9], .z, .no[0])", r#"{"a":[1]}"#),
        (".a |= del(nth(0), nth(1))", r#"{"a":[null,7],"z":0}"#),
        (r#"delpaths([["a", 0], ["a", 1], ["no"]])"#, r#"{"a":[null,7],"z":0}"#),
        (r#"{s: (.a | join("-")), in: (.z | IN(2, 0))}"#, r#"{"s":"3-1--7","in":true}"#),
    ] {
        assert_eq!(jq(program, r#"{"a":[3,1,null,7],"z":0}"#), expected, "{program}");
    }
}

#[test]
fn metadata_passes_unless_the_program_names_it_and_no_two_results_share_an_inherited_id() {
    let line = r#"{"_id":"x","_routing":"r","user_id":7}"#;
    for (program, expected) in [
        ("{user_id}", line),
        ("{old: ._id}", r#"{"_routing":"r","old":"x"}"#),
        ("del(._routing) | ._id = .user_id", r#"{"_id":"7","user_id":7}"#),
        ("{_index: \"i\"}", r#"{"_id":"x","_routing":"r","_index":"i"}"#),
        ("{n: (1, 2), _routing: null}", r#"{"_id":"x","n":1}{"_id":"x.1","n":2}"#),
    ] {
        assert_eq!(jq(program, line), expected, "{program}");
    }
    let mut record = Record::parse("{}").unwrap();
    let mut out = Vec::new();
    record.set_generated_id("g".into());
    Jq::new("., .").unwrap().apply(record, &mut out).unwrap();
    assert!(out[1].has_generated_id() && out[1].id() == Some("g.1"));
}

#[test]
fn a_delete_is_never_filtered_for_lack_of_a_document() {
    let mut delete = Record::parse(r#"{"_id":"x"}"#).unwrap();
    delete.set_action(Some(Action::Delete));
    assert_eq!(lines(Where::new(".a == 1").unwrap(), delete.clone()), r#"{"_id":"x"}"#);
    assert!(lines(Jq::new("._id += \"y\"").unwrap(), delete).starts_with("a delete has no"));
}

#[test]
fn a_bad_program_and_a_bad_result_say_what_is_wrong() {
    for (program, flaw) in
        [(".a |", "at its end"), ("(.a", "closing parenthesis"), ("nope", "nope"), ("", "term")]
    {
        let error = Jq::new(program).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(flaw), "{error}");
    }
    for (program, flaw) in [
        (".a", "not an object: 1"),
        (".a.b", "Cannot index number"),
        ("., error(\"no\")", "failed: no"),
        ("{(1): 2}", "as object key"),
    ] {
        assert!(
            jq(program, r#"{"a":1}"#).contains(flaw),
            "{program}: {}",
            jq(program, r#"{"a":1}"#)
        );
    }
}

#[test]
fn a_program_without_end_meets_a_limit_that_it_cannot_catch() {
    for (program, limit) in [
        ("try (def f: f; f) catch {}", "steps"),
        ("last(range(infinite))", "steps"),
        ("def f: 1 + f; f", "stack"),
        ("repeat({})", "results"),
        ("until(false; [.])", "nesting"),
        ("\"ab\" * 1000000000000", "one value"),
        ("\"x\" * 90000000 | explode", "one value"),
        (".a[100000000] = 1", "one value"),
        ("until(false; [., 0])", "nesting"),
        ("\"[\" * 5000 + \"]\" * 5000 | fromjson?", "nesting"),
        ("reduce range(99) as $n (0; [., .]) | . == .", "steps"),
        ("reduce range(99) as $n (0; [., .]) | tojson", "steps"),
        ("def f(g): f([g]); f(.)", "stack"),
        (r#""a" * 50 | test("(a*)*b")"#, "steps"),
    ] {
        assert!(jq(program, "{}").contains(limit), "{program}: {}", jq(program, "{}"));
    }
    let large = json!({ "s": "x".repeat(1 << 20) }).to_string();
    assert!(jq("[.s * range(50; 90)]", &large).contains("512 MiB of memory"));
    let deepest = format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000));
    assert_eq!(jq(".", &deepest), deepest);
}

#[tokio::test]
async fn a_limit_costs_one_record_but_a_program_that_always_meets_it_ends_the_run() {
    for (program, kind) in [
        ("if .n % 2 == 0 then def f: [f]; f end", ErrorKind::Rejected),
        ("def f: [f]; f", ErrorKind::Other),
    ] {
        let source = StreamSource::from_values((0..20).map(|n| json!({ "n": n })));
        let pipeline =
            Pipeline::new(source, MemorySink::new()).transform(Jq::new(program).unwrap());
        assert_eq!(pipeline.run().await.unwrap_err().kind(), kind);
    }
}

#[test]
fn a_test_parses_only_what_it_reads_and_keeps_the_bytes() {
    let line = r#"{"_id":"x", "a" : {"b":[1.10, 2]},"k":"b","\u0063":"\u00e9","d.e":null}"#;
    for (test, read, matches) in [
        (r#".c == "é""#, Some("c"), true),
        (".a[.k] | length > 1", Some("k a"), true),
        (r#".a.b[] == 2 and (.nope | not)"#, Some("a nope"), true),
        (r#"has("d.e") and ."d.e" != null"#, Some("d.e d.e"), false),
        (r#"._id == "x" and "\(.k)" == "b""#, Some("_id k"), true),
        ("length == 4", None, true),
        (r#".["\("k")"] == "b""#, None, true),
        (".k as $k | . | .a | has($k)", None, true),
        ("if .nope then false end | .k", None, true),
    ] {
        let keys = if let Needs::Only(keys) = needs(test) { Some(keys.join(" ")) } else { None };
        assert_eq!(keys.as_deref(), read, "{test}");
        let kept = lines(Where::new(test).unwrap(), Record::parse(line).unwrap());
        assert_eq!(kept, if matches { line } else { "" }, "{test}");
    }
}

#[test]
fn a_program_that_skips_members_gives_what_it_would_with_all_of_them() {
    let lines = [
        r#"{"_id":"x","u":[1.10],"a":{"b":[1,2]},"v":{"w":null},"x":"y","k":"b","z":0}"#,
        r#"{"a":1,"k":2}"#,
        r#"{"u":1}"#,
        "{}",
    ];
    for program in [
        r#".n = .a | del(.a, .z) | .k = "prod""#,
        ".a.b[] += 1 | .k |= [., length] | .n //= .k",
        "select(.k) | del(.a.b[]? | select(. > 1)) | ., {k, m: .a}",
        "if .z == 0 then ._id = .k elif .a then empty end",
        ".k as $k | .a[$k] = {$k}",
        "(.a, .n) = (1, 2) | .a | {n: .}",
        r#"{"k", (.k | tostring): .a}"#,
        "{(1): .k}",
    ] {
        assert_ne!(needs(program), Needs::All, "{program}");
        for line in lines {
            assert_eq!(
                jq(program, line),
                jq(&format!("def f: .; f | {program}"), line),
                "{program}"
            );
        }
    }
    for program in [".n = .", ".n = length", "del(.[])", ". += {}", ".n = 1 | keys", ".[.k] = 1"] {
        assert_eq!(needs(program), Needs::All, "{program}");
    }
    assert_eq!(needs(r#"{"\(.k)"}"#), Needs::All);
    assert_eq!(needs(". as $all | .n = $all"), Needs::All);
}

#[test]
fn a_plain_comparison_answers_as_the_interpreter_does() {
    let values = [r#""1""#, r#""\u0031""#, r#""11""#, "1", "null", r#"["1"]"#, "{}"];
    let shapes = [
        r#"{"a" : V}"#,
        r#"{"\u0061":{"b":V}}"#,
        r#"{"a.b":V}"#,
        r#"{"a":{"b":"1","b":V}}"#,
        r#"{"a":{"b":V},"a":{},"_id":"1"}"#,
    ];
    let paths = [".a", ".a.b", ".a.b?", r#"."a.b""#, r#".["a"].b"#, "._id"];
    for test in paths.iter().flat_map(|path| ["==", "!="].map(|is| format!(r#"{path} {is} "1""#))) {
        assert!(is_plain_comparison(&test), "{test}");
        let [plain, interpreted] =
            [&test, &format!(". | {test}")].map(|it| Where::new(it).unwrap());
        for line in shapes.iter().flat_map(|shape| values.map(|value| shape.replace('V', value))) {
            let run = |test: &Where| lines(test.clone(), Record::parse(line.clone()).unwrap());
            assert_eq!(run(&plain), run(&interpreted), "{test} on {line}");
        }
    }
    for other in [r#".a[] == "1""#, r#".a < "1""#, ".a == 1", r#"(.a | first).b == "1""#] {
        assert!(!is_plain_comparison(other), "{other}");
    }
}
