//! Times that name their zone, or whose zone is given.

use super::*;

fn in_zone(builder: FileSourceBuilder, zone: &str) -> FileSourceBuilder {
    if zone.is_empty() { builder } else { builder.time_zone(zone) }
}

fn log(pattern: &str, zone: &str, line: &str) -> Read {
    read_with("a.log", line, |builder| in_zone(builder.time_pattern(pattern), zone))
}

#[test]
fn a_logs_time_is_in_the_zone_that_it_names_or_else_the_given_one() {
    for (pattern, zone, line) in [
        ("iso8601", "", "2025-07-01 09:00:00 CEST up"),
        ("iso8601", "", "[2025-07-01 09:00:00.000 CEST] up"),
        ("iso8601", "", "2025-07-01T09:00:00[Europe/Berlin] up"),
        ("iso8601", "", "2025-07-01 09:00:00 GMT+2 up"),
        ("iso8601", "", "2025-07-01 09:00:00 +02:00: up"),
        ("iso8601", "", "2025-07-01 04:00:00 -03 [7] up"),
        ("iso8601", "", "2025-07-01 04:00:00 PM JST up"),
        ("iso8601", "", "2025-07-01 09:00:00\u{a0}CEST up"),
        ("iso8601", "", "2025-07-01 07:00:00 GET /"),
        ("iso8601", "", "2025-07-01 07:00:00 ESTABLISHED"),
        ("iso8601", "Europe/Berlin", "2025-07-01 09:00:00 INFO up"),
        ("iso8601", "Europe/Berlin", "2025-07-01 07:00:00 UTC up"),
        ("iso8601", "Europe/Berlin", "2025-07-01 09:00:00 Central European Summer Time"),
        ("iso8601", "-05:00", "2025-07-01 02:00:00 up"),
        ("iso8601", "Asia/Shanghai", "2025-07-01 15:00:00 CST up"),
        ("iso8601", "+08:00", "2025-07-01 15:00:00 CST up"),
        ("iso8601", "America/Chicago", "2025-07-01 01:00:00 CST up"),
        ("%Y-%m-%d %H:%M:%S", "", "2025-07-01 09:00:00,000 CEST up"),
        ("%Y-%m-%d %H:%M:%S", "", "2025-07-01 09:00:00+0200 up"),
        ("%Y-%m-%dT%H:%M:%SZ", "Asia/Tokyo", "2025-07-01T07:00:00Z up"),
        ("%a %b %e %H:%M:%S %Z %Y", "", "Tue Jul  1 09:00:00 CEST 2025 up"),
        ("%a %b %e %H:%M:%S CEST %Y", "", "Tue Jul  1 09:00:00 CEST 2025 up"),
        ("%Y-%m-%d %H:%M %Q", "", "2025-07-01 09:00 Europe/Berlin up"),
        ("%s", "Asia/Tokyo", "1751353200 up"),
    ] {
        let found = log(pattern, zone, line).values();
        assert_eq!(found[0]["@timestamp"], "2025-07-01T07:00:00Z", "{line}");
    }
}

#[test]
fn a_time_with_several_meanings_is_rejected_with_its_cause() {
    for (zone, line, cause) in [
        ("", "2025-07-01 09:00:00 CST", "may stand for several"),
        ("Europe/Berlin", "2025-07-01 09:00:00 IST", "may stand for several"),
        ("", "2025-07-01 09:00:00 Pacific Daylight Time", "may stand for several"),
        ("", "2025-07-01 09:00:00 Europe/Atlantis", "database lacks"),
        ("Europe/Berlin", "2025-10-26 02:30:00", "came twice"),
        ("Europe/Berlin", "2025-03-30 02:30:00", "never came"),
    ] {
        log("iso8601", zone, line).gives(&[], &[cause]);
    }
    let repeated = "2025-10-26 02:30:00 CEST\n2025-10-26 02:30:00 CET";
    let times = log("iso8601", "Europe/Berlin", repeated).values();
    assert_eq!(times[0]["@timestamp"], "2025-10-26T00:30:00Z");
    assert_eq!(times[1]["@timestamp"], "2025-10-26T01:30:00Z");
    for zone in ["CET", "Berlin", "+25:00"] {
        assert!(FileSource::builder(["-"]).time_zone(zone).build().is_err(), "{zone}");
    }
}

#[tokio::test]
async fn a_job_of_version_2_keeps_the_times_that_it_began_with() {
    use es_pipe_core::{Source, SourceContext};

    let file = tempfile::Builder::new().suffix(".log").tempfile().unwrap();
    std::fs::write(&file, "2025-07-01 09:00:00 CST\n2025-07-01 11:00:00 +0200\n").unwrap();
    let saved = [("other.log".to_owned(), json!({ "version": 2, "frames": 0, "hash": "" }))];
    let mut source = FileSource::builder([file.path()]).time_pattern("iso8601").build().unwrap();
    source.open(&SourceContext::default().with_positions(saved)).await.unwrap();
    let batch = source.read().await.unwrap().unwrap();
    let times: Vec<_> = batch.records().map(|it| it.text("@timestamp").unwrap()).collect();
    assert_eq!(times, ["2025-07-01T09:00:00Z"; 2]);
}

#[test]
fn a_tables_times_get_their_offsets() {
    let table = |kind: &str, zone: &str, cell: &str| {
        read_with("a.csv", format!("n,at\n1,{cell}\n"), |builder| match kind {
            "" => in_zone(builder, zone),
            _ => in_zone(builder.column_type("at", kind.parse().unwrap()), zone),
        })
    };
    for (kind, zone, cell, expected) in [
        ("date", "", "2025-07-01 09:00:00 CEST", "2025-07-01T09:00:00+02:00"),
        ("date", "", "2025-07-01T09:00[Asia/Tokyo]", "2025-07-01T09:00:00+09:00"),
        ("date", "", "2025-07-01 09:00", "2025-07-01T09:00:00"),
        ("date", "Europe/Berlin", "25.01.2025 09:00", "2025-01-25T09:00:00+01:00"),
        ("date", "Europe/Berlin", "2025-07-01", "2025-07-01T00:00:00+02:00"),
        ("date", "Europe/Berlin", "2025-07-01T09:00:00Z", "2025-07-01T09:00:00Z"),
        ("date:%d/%m/%Y %H:%M %Z", "", "01/07/2025 09:00 EDT", "2025-07-01T09:00:00-04:00"),
        ("date:%d/%m/%Y %H:%M EDT", "", "01/07/2025 09:00 EDT", "2025-07-01T09:00:00-04:00"),
        ("", "Asia/Kolkata", "2025-07-01 09:00:00", "2025-07-01T09:00:00+05:30"),
        ("", "Asia/Kolkata", "2025-07-01 09:00:00 IST", "2025-07-01T09:00:00+05:30"),
        ("", "Asia/Kolkata", "2025-0701", "2025-0701"),
        ("string", "Asia/Kolkata", "2025-07-01", "2025-07-01"),
    ] {
        assert_eq!(table(kind, zone, cell).values()[0]["at"], expected, "{cell}");
    }
    table("date", "", "2025-07-01 09:00 IST").gives(&[], &["time_zone"]);
}
