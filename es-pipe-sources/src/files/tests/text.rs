//! Documents and plain logs.

use super::*;

#[test]
fn documents_have_their_fields_under_content() {
    let content = |name, text| read(name, text).values().remove(0)["content"].take();
    let markdown = "\u{feff}---\r\ntags: [a]\r\nx: .nan\r\nn: 1\r\nn: 2\r\n---\r\n# Hi\n";
    assert_eq!(
        content("a.md", markdown),
        json!({"tags": ["a"], "x": ".nan", "n": 2, "body": "# Hi\n"})
    );
    assert_eq!(content("a.md", "---\nopen"), json!({"body": "---\nopen"}));
    assert_eq!(content("a.yml", "a:\n  1: !tag b"), json!({"a": {"1": "b"}}));
    assert_eq!(content("a.txt", "one\r\ntwo"), json!({"body": "one\ntwo"}));
    let kept = |name, text| read_with(name, text, |it| it.keep_whitespace(true)).values().remove(0);
    assert_eq!(kept("a.txt", "one\r\ntwo")["content"]["body"], "one\r\ntwo");
    assert_eq!(kept("a.csv", "a, b\n1, 2"), json!({"a": "1", " b": " 2"}));
    assert_eq!(
        content("a.RTF", r"{\rtf1\ansi Hello\par}")["body"].as_str().unwrap().trim(),
        "Hello"
    );
    read("a.md", "---\nbody: x\n---\n").gives(&[], &["set `content_field`"]);
    read("a.pdf", "not a PDF").gives(&[], &["cannot read"]);
    read("a.toon", "rows[2]{n}:\n  1\n  2\n---\nn: 3")
        .gives(&[r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#], &[]);
}

#[test]
fn a_document_that_cannot_be_read_names_the_cause() {
    read("a.yml", "a:\n\tb: 1\n").gives(&[], &["line 2 of the YAML is indented with a tab"]);
    read("a.dat", b"PAR1\0").gives(&[], &["it is Parquet"]);
    assert_eq!(
        read("a.md", "---\rn: 1\r---\rHi").values()[0]["content"],
        json!({"n": 1, "body": "Hi"})
    );
}

#[test]
fn records_under_the_name_of_a_text_are_not_made_one_document() {
    read("a.txt", "n\ts\n1\tx\n2\ty\n")
        .gives(&[], &["set `format` to csv, or set `format` to text"]);
    read("a.out", "10:00:01 up\n10:00:02 down\n  why\n10:00:03 up\n")
        .gives(&[], &["set `format` to lines"]);
    assert_eq!(read("a.txt", "Hi, you\nWell, yes\nSo, no\n").values().len(), 1);
}

#[test]
fn a_log_gives_its_lines() {
    let lines = [r#"{"message":"a \"b\" "}"#, r#"{"message":"\tc"}"#];
    for name in ["access.log", "error_log", "syslog.1", "a.LOG-20250301"] {
        read(name, "\u{feff}a \"b\" \r\n \r\n\tc").gives(&lines, &[]);
    }
    read("a.log.2.gz", gzip("a \"b\" \r\tc\r")).gives(&lines, &[]);
    read("a.log", b"\xe9\n\tc\n").gives(&lines[1..], &["set `encoding`"]);
}

#[test]
fn patterns_join_a_stack_trace_and_take_its_time() {
    let text = "  lost\n2025-03-01 10:00:00,250 failed\r\nError: no\r\n\r\n  at a\r\n\n2025-03-01 10:00:01 up";
    let expected = [
        r#"{"@timestamp":"2025-03-01T10:00:00.25Z","message":"2025-03-01 10:00:00,250 failed\nError: no\n\n  at a"}"#,
        r#"{"@timestamp":"2025-03-01T10:00:01Z","message":"2025-03-01 10:00:01 up"}"#,
    ];
    read_with("a.txt", text, |builder| builder.record_start(r"^\d").time_pattern("iso8601"))
        .gives(&expected, &["1: the line has no time"]);
}

#[test]
fn blank_lines_after_a_joined_record_are_no_part_of_it() {
    read_with("a.log", "a \n\n b \n  \r\n\nc\n ", |builder| builder.record_start(r"^\S"))
        .gives(&[r#"{"message":"a \n\n b "}"#, r#"{"message":"c"}"#], &[]);
}
