//! The kinds of workbook, which of them give rows unasked, and their limits.

use super::jobs::read_from;
use super::sheets::{workbook, workbook_with_strings};
use super::*;
use crate::files::workbook::check_size_as_document;

/// An ods file with a sheet for each text of rows.
fn ods(sheets: &[&str]) -> Vec<u8> {
    let table = |(n, rows)| format!(r#"<table:table table:name="S{n}">{rows}</table:table>"#);
    let tables: String = sheets.iter().enumerate().map(table).collect();
    let space =
        |name| format!(r#" xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0""#);
    let spaces = ["office", "table", "text"].map(space).concat();
    let content = format!(
        "<office:document-content{spaces}><office:body><office:spreadsheet>{tables}\
         </office:spreadsheet></office:body></office:document-content>"
    );
    zipped(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest/>"),
        ("content.xml", content.as_bytes()),
    ])
}

fn row(repeats: u32, cells: &[&str]) -> String {
    let cells = cells.concat();
    format!(r#"<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>"#)
}

fn text(attributes: &str, text: &str) -> String {
    format!(
        r#"<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>"#
    )
}

fn typed(kind: &str, attribute: &str, value: &str) -> String {
    format!(r#"<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>"#)
}

/// One column, named `a`, with a row for each cell.
fn column(cells: &[&str]) -> String {
    row(1, &[&text("", "a")]) + &cells.iter().map(|cell| row(1, &[cell])).collect::<String>()
}

#[test]
fn a_lone_workbook_gives_rows_if_it_is_one_table() {
    let table = column(&[&text("", "x")]);
    let is_document =
        |read: Read| matches!(&read.values()[..], [it] if it["content"]["body"].is_string());
    read("a.ods", ods(&[&table, ""])).gives(&[r#"{"a":"x"}"#], &[]);
    assert!(is_document(read("a.ods", ods(&[&table, &table]))));
    assert!(is_document(read("a.ods", ods(&[&column(&[])]))));
    assert!(is_document(read("a.zip", zipped(&[("a.ods", &ods(&[&table]))]))));
    assert!(is_document(read_with("a.ods", ods(&[&table]), |it| it.inspect_contents(false))));
    assert!(is_document(read_with("a.ods", ods(&[&table]), |it| it.format(Format::Office))));

    let number = typed("float", "value", "1");
    assert!(is_document(read("a.ods", ods(&[&row(3, &[&number, &number])]))));
    // An option for tables says what the file is.
    read_with("a.ods", ods(&[&table, &table]), |it| it.header_row(1))
        .gives(&[], &["several sheets"]);
}

#[tokio::test]
async fn a_job_of_version_2_reads_a_workbook_as_it_did() {
    let file = tempfile::Builder::new().suffix(".ods").tempfile().unwrap();
    std::fs::write(&file, ods(&[&column(&[&typed("time", "time-value", "PT09H30M00S")])])).unwrap();
    let saved = json!({ "version": 2, "frames": 0, "hash": "0000000000000000" });
    let saved = || vec![(file.path().display().to_string(), saved.clone())];
    let builder = || FileSource::builder([file.path()]);
    let (records, positions) = read_from(builder(), saved()).await;
    assert!(records[0].0.contains(r#""body":"#) && positions.values().all(|it| it["version"] == 2));
    let (records, _) = read_from(builder().format(Format::Sheet), saved()).await;
    assert_eq!(records[0].0, r#"{"a":"PT09H30M00S"}"#);
}

#[test]
fn the_cells_of_an_ods_file_give_their_values() {
    let comment = "<office:annotation><text:p>not this</text:p></office:annotation>";
    for (cell, value) in [
        (typed("time", "time-value", "PT09H30M00S"), json!("09:30:00")),
        (typed("time", "time-value", "PT09H29M59.999999999S"), json!("09:30:00")),
        (typed("time", "time-value", "-P1DT12H0.25S"), json!("-36:00:00.250")),
        (typed("date", "date-value", "1899-12-30T09:30:00"), json!("09:30:00")),
        (typed("date", "date-value", "2025-03-01"), json!("2025-03-01")),
        (typed("currency", "value", "0.75"), json!(0.75)),
        (typed("boolean", "boolean-value", "true"), json!(true)),
        (
            text("", r#"a<text:s text:c="2"/>&amp;<text:tab/>&#233;<text:line-break/>b"#),
            json!("a  &\té\nb"),
        ),
        (text("", &format!("a</text:p>{comment}<text:p><text:span>b</text:span>")), json!("a\nb")),
    ] {
        assert_eq!(read("a.ods", ods(&[&column(&[&cell])])).values(), [json!({ "a": value })]);
    }
    let error = text(r#"calcext:value-type="error""#, "#DIV/0!");
    let uncalculated = r#"<table:table-cell table:formula="of:=1+1"/>"#;
    read("a.ods", ods(&[&column(&[&error, uncalculated])])).gives(&[], &["#DIV/0!", "a formula"]);

    let rows = [
        row(1, &[&text("", "a"), &text("", "b")]),
        row(1, &[&text(r#"table:number-rows-spanned="3""#, "x"), &text("", "y")]),
        row(2, &["<table:covered-table-cell/>", &text("", "z")]),
    ];
    let merged = [r#"{"a":"x","b":"y"}"#, r#"{"a":"x","b":"z"}"#, r#"{"a":"x","b":"z"}"#];
    read("a.ods", ods(&[&rows.concat()])).gives(&merged, &[]);
}

#[test]
fn the_empty_cells_of_an_ods_file_cost_nothing_and_its_repeats_have_a_limit() {
    let wide = |cell: &str| cell.replacen(' ', r#" table:number-columns-repeated="1000" "#, 1);
    let x = text("", "x");
    let names: Vec<_> = (0..100).map(|n| text("", &format!("c{n}"))).collect();
    let far_down = [
        row(1, &[&names.concat()]),
        row(1_000_000, &[&wide("<table:table-cell />")]),
        row(1, &[&x]),
    ];
    let far_down = ods(&[&far_down.concat()]);
    read_with("a.ods", &far_down, |it| it.empty_cells(EmptyCells::Omit))
        .gives(&[r#"{"c0":"x"}"#], &[]);
    read_with("a.ods", &far_down, |it| it.format(Format::Office))
        .gives(&[], &["may span 2000000 cells"]);

    let alone =
        [row(1_000_000, &["<table:table-cell/>"]), row(1, &[&wide("<table:table-cell />"), &x])];
    read("a.ods", ods(&[&alone.concat()])).gives(&[], &["may span 2000000 cells"]);

    read("a.ods", ods(&[&row(1_000_000, &[&wide(&x)])])).gives(&[], &["over 100000000 cells"]);
    let spaces = text("", r#"<text:s text:c="4000000000"/>"#);
    read("a.ods", ods(&[&column(&[&spaces])])).gives(&[], &["a text of over 16 MiB"]);
}

#[test]
fn an_xlsx_file_cannot_claim_or_repeat_its_way_out_of_memory() {
    let claiming = |count: u64| {
        let strings = format!(r#"<sst uniqueCount="{count}"><si><t>x</t></si></sst>"#);
        read("a.xlsx", workbook_with_strings(&[("S", "a\n$0")], &strings))
    };
    claiming(9).gives(&[r#"{"a":"x"}"#], &[]);
    claiming(4_000_000_000).gives(&[], &["claims 10000000 or more shared strings"]);

    let strings = format!("<sst><si><t>{}</t></si></sst>", "x".repeat(2 << 20));
    let rows = format!("a|b\n{}\n#1|#2", ["$0"; 20].join("|"));
    let as_rows = workbook_with_strings(&[("S", &rows)], &strings);
    read_with("a.xlsx", as_rows, |it| it.sheet("S"))
        .gives(&[r#"{"a":1,"b":2}"#], &["2: row 2 is over 32 MiB"]);
    let refusal = check_size_as_document(&workbook_with_strings(&[("S", &rows)], &strings));
    assert!(refusal.unwrap_err().to_string().contains("32 MiB of text"));
    assert!(check_size_as_document(&workbook(&[("S", "a\nb")])).is_ok());
}

fn record(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&kind.to_le_bytes(), &(body.len() as u16).to_le_bytes(), &body[..]].concat()
}

/// The records from a `BOF` to an `EOF`.
fn substream(kind: u8, records: &[Vec<u8>]) -> Vec<u8> {
    [record(0x0809, &[&[0, 6, kind, 0], &[0; 12]]), records.concat(), record(0x000a, &[])].concat()
}

/// A cell with the shared string of this index.
fn label(row: u16, column: u8, string: u8) -> Vec<u8> {
    record(0x00fd, &[&row.to_le_bytes(), &[column, 0, 0, 0, string, 0, 0, 0]])
}

/// An xls file with one sheet. It names a code page, though its text has none. Its shared strings
/// are `År`, `b`, and 8,000 times `c` in two records.
fn xls(sheet: &[Vec<u8>]) -> Vec<u8> {
    let globals = |start: u32| {
        let strings: [&[u8]; 4] =
            [&[0; 8], b"\x02\0\0\xc5r\x01\0\0b", &8000_u16.to_le_bytes(), b"\0c"];
        substream(
            0x05,
            &[
                record(0x0042, &[&1252_u16.to_le_bytes()]),
                record(0x0085, &[&start.to_le_bytes(), b"\0\0\x01\0S"]),
                record(0x00fc, &strings),
                record(0x003c, &[&[0], &[b'c'; 7999]]),
            ],
        )
    };
    let stream = [globals(globals(0).len() as u32), substream(0x10, sheet)].concat();
    let mut file = cfb::CompoundFile::create(std::io::Cursor::new(Vec::new())).unwrap();
    file.create_stream("Workbook").unwrap().write_all(&stream).unwrap();
    file.into_inner().into_inner()
}

#[test]
fn an_xls_file_is_read_without_its_charts_its_code_page_or_the_size_that_it_claims() {
    let claim = record(0x0200, &[&[0; 4], &[0xff, 0xff, 0xff, 0x7f], &[0, 0, 0, 1, 0, 0]]);
    let chart = substream(0x20, &[record(0x0203, &[&[0; 6], &1.5_f64.to_le_bytes()])]);
    let merge = record(0x00e5, &[&[1, 0], &[1, 0, 2, 0, 0, 0, 0, 0]]);
    let sheet =
        [claim, label(0, 0, 0), label(0, 1, 1), label(1, 0, 1), label(2, 1, 0), chart, merge];
    read("a.xls", xls(&sheet)).gives(&[r#"{"År":"b","b":null}"#, r#"{"År":"b","b":"År"}"#], &[]);

    let far_apart = [label(0, 0, 0), label(65_535, 255, 0)];
    let repeating: Vec<_> = (0..17_000).map(|row| label(row, 0, 2)).collect();
    for sheet in [&far_apart[..], &repeating] {
        read("a.xls", xls(sheet)).gives(&[], &["may span 10000000 cells and hold 128 MiB"]);
    }
}
