//! Spreadsheets as rows.

use super::*;

/// An xlsx file. In a sheet's text, `|` parts the cells, and a cell is text unless it starts with
/// `#` (a number), `@` (a count of days), `?` (a boolean), `!` (an error) or `=` (a formula).
/// One that starts with `$` is the shared string of that index. A last line `+A1:B1 C1:C2` merges cells.
pub(super) fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    workbook_with_strings(sheets, "<sst></sst>")
}

pub(super) fn workbook_with_strings(sheets: &[(&str, &str)], shared_strings: &str) -> Vec<u8> {
    let cell = |row: usize, (column, text): (char, &str)| {
        let inside = match text.split_at_checked(1) {
            None => return String::new(),
            Some(("#", number)) => format!("><v>{number}</v>"),
            Some(("@", days)) => format!(r#"s="1"><v>{days}</v>"#),
            Some(("$", index)) => format!(r#"t="s"><v>{index}</v>"#),
            Some(("?", truth)) => format!(r#"t="b"><v>{truth}</v>"#),
            Some(("!", error)) => format!(r#"t="e"><v>{error}</v>"#),
            Some(("=", formula)) => format!("><f>{formula}</f>"),
            _ => format!(r#"t="inlineStr"><is><t>{text}</t></is>"#),
        };
        format!(r#"<c r="{column}{row}" {inside}</c>"#)
    };
    let row = |(row, text): (usize, &str)| {
        let cells: String = ('A'..).zip(text.split('|')).map(|each| cell(row, each)).collect();
        format!(r#"<row r="{row}">{cells}</row>"#)
    };
    let mut names = String::new();
    let mut links = String::new();
    let mut parts = Vec::new();
    for (n, (name, text)) in (1..).zip(sheets) {
        names += &format!(r#"<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>"#);
        links +=
            &format!(r#"<Relationship Id="r{n}" Type="x/worksheet" Target="worksheets/{n}.xml"/>"#);
        let (text, merges) = text.split_once("\n+").unwrap_or((text, ""));
        let merges: String =
            merges.split_whitespace().map(|it| format!(r#"<mergeCell ref="{it}"/>"#)).collect();
        let rows: String = (1..).zip(text.lines()).map(row).collect();
        parts.push((
            format!("xl/worksheets/{n}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData><mergeCells>{merges}</mergeCells></worksheet>"),
        ));
    }
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    let root = r#"<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/></Relationships>"#;
    parts.extend([
        ("_rels/.rels".into(), root.into()),
        ("xl/workbook.xml".into(), format!("<workbook><sheets>{names}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
        ("xl/sharedStrings.xml".into(), shared_strings.into()),
    ]);
    zipped(&parts.iter().map(|(name, text)| (&**name, text.as_bytes())).collect::<Vec<_>>())
}

fn rows(sheets: &[(&str, &str)]) -> Read {
    read_with("a.xlsx", workbook(sheets), |builder| builder.format(Format::Sheet))
}

#[test]
fn cells_keep_their_types_under_a_title() {
    let text = "Stock\n\n|sku|qty|at|ok\n|007|#12|@45717|?1\n\n|8|#0.1|@45717.5";
    let expected = [
        r#"{"sku":"007","qty":12,"at":"2025-03-01","ok":true}"#,
        r#"{"sku":"8","qty":0.1,"at":"2025-03-01T12:00:00","ok":null}"#,
    ];
    rows(&[("Empty", ""), ("Stock", text)]).gives(&expected, &[]);
}

#[test]
fn a_cell_with_no_value_rejects_its_row() {
    let complaints = ["2: \"#N/A\" in column \"n\" has no value", "3: \"a formula\""];
    rows(&[("S", "n\n!#N/A\n=1+1\n#3")]).gives(&[r#"{"n":3}"#], &complaints);
    rows(&[("S", "#1|a\n#2|b")]).gives(&[], &["looks like data"]);
}

#[test]
fn one_of_several_sheets_must_be_chosen() {
    let sheets = [("One", "n\n#1"), ("Two", "n\n#2")];
    rows(&sheets).gives(&[], &[r#"several sheets: ["One", "Two"]; set `sheet`"#]);
    let pick = |name: &str| read_with("a.xlsx", workbook(&sheets), |builder| builder.sheet(name));
    ["two", "2"].into_iter().for_each(|name| pick(name).gives(&[r#"{"n":2}"#], &[]));
    pick("3").gives(&[], &["no sheet \"3\""]);
}

#[tokio::test]
async fn a_sheet_keeps_the_source_contract() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text: String = (0..300).map(|n| format!("\n#{n}|the name of number {n}")).collect();
    std::fs::write(&file, workbook(&[("S", &format!("n|name{text}"))])).unwrap();
    let source = || FileSource::builder([file.path()]).format(Format::Sheet).build().unwrap();
    assert_eq!(contract::check_source(source).await.unwrap(), 300);
}

#[test]
fn a_point_in_a_number_typed_as_text_may_be_for_thousands() {
    let typed = |it: FileSourceBuilder| it.format(Format::Sheet).column_type("n", CellType::Float);
    read_with("a.xlsx", workbook(&[("S", "n\n#1.125\n1.250")]), typed)
        .gives(&[r#"{"n":1.125}"#], &["is ambiguous"]);
}

#[test]
fn merged_cells_give_their_value_to_the_rows_and_named_columns_that_they_cover() {
    let text = "Stock\nshop|note||a|b\nNorth|new||#1\n|||#2|#3\nSouth|||#4\n+A1:E1 B2:C2 A3:A4 B3:C4 D3:E3 A5:A9";
    let expected = [
        r#"{"shop":"North","note":"new","a":1,"b":1}"#,
        r#"{"shop":"North","note":"new","a":2,"b":3}"#,
        r#"{"shop":"South","note":null,"a":4,"b":null}"#,
    ];
    read("a.xlsx", workbook(&[("S", text)])).gives(&expected, &[]);

    let two_rows_of_names = workbook(&[("S", "id|size\n|w|h\n|#2|#3\n+A1:A3 B1:C1")]);
    read_with("a.xlsx", two_rows_of_names, |builder| builder.header_row(2))
        .gives(&[r#"{"id":null,"w":2,"h":3}"#], &[]);
    let no_names = workbook(&[("S", "a|#1\n|#2\n+A1:A2")]);
    read_with("a.xlsx", no_names, |builder| builder.columns(["k", "n"]))
        .gives(&[r#"{"k":"a","n":1}"#, r#"{"k":"a","n":2}"#], &[]);
}
