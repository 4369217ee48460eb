//! Lines with bytes that are no text, and logs in xz and bzip2.

use super::*;

#[test]
fn a_stray_byte_is_replaced_on_request_and_the_rest_stays_as_it_is() {
    let replaced = "caf\u{e9} \u{fffd}";
    for (name, content) in [
        ("a.log", &b"caf\xc3\xa9 \xff\n"[..]),
        ("a.log", b"caf\xc3\xa9 \0\n"),
        ("a.ndjson", b"{\"message\":\"caf\xc3\xa9 \xff\"}\n"),
        ("a.csv", b"message,n\ncaf\xc3\xa9 \xff,1\n"),
    ] {
        read(name, content).gives(&[], &["replace_bad_bytes"]);
        let found = read_with(name, content, |builder| builder.replace_bad_bytes(true)).values();
        assert_eq!(found[0]["message"], replaced, "{name}");
    }
    assert!(!read("a.log", b"caf\xc3\xa9 \xff\n").complaints[0].contains("encoding"));
}

#[test]
fn the_hole_that_a_truncation_leaves_is_no_part_of_a_line() {
    for text in ["a\n", "{\"message\":\"a\"}\n"] {
        read("a.log", "\0".repeat(100) + text).gives(&[r#"{"message":"a"}"#], &[]);
    }
}

#[test]
fn xz_and_bzip2_are_read_whole_or_said_to_be_cut_off() {
    let lines = [r#"{"message":"a"}"#, r#"{"message":"b"}"#];
    for (name, packed) in [("a.log.xz", XZ), ("a.log.bz2", BZIP2)] {
        read(name, packed.repeat(2)).gives(&lines.repeat(2), &[]);
        let cut = read(name, &packed[..packed.len() - 5]);
        assert!(cut.complaints[0].contains("cut off"), "{cut:?}");
    }
    read("a.log", "BZh9 up").gives(&[r#"{"message":"BZh9 up"}"#], &[]);
}
