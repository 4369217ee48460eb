//! Records as rows that are safe to open in a spreadsheet.

use std::borrow::Cow;
use std::io;

use es_pipe_core::plumbing::needs_apostrophe;
use es_pipe_core::{Field, Record};

pub(super) fn write_header(columns: &[String], delimiter: u8, out: &mut Vec<u8>) -> io::Result<()> {
    let mut writer = writer(delimiter, out);
    writer.write_record(columns.iter().map(|name| as_text(name.into())))?;
    writer.flush()
}

pub(super) fn write_rows(
    records: &[Record],
    columns: &[String],
    delimiter: u8,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    let mut writer = writer(delimiter, out);
    for record in records {
        writer.write_record(columns.iter().map(|column| cell(record, column)))?;
    }
    writer.flush()
}

fn writer(delimiter: u8, out: &mut Vec<u8>) -> csv::Writer<&mut Vec<u8>> {
    csv::WriterBuilder::new().delimiter(delimiter).from_writer(out)
}

fn cell<'a>(record: &'a Record, column: &str) -> Cow<'a, [u8]> {
    let metadata = column.starts_with('_').then(|| record.metadata_value(column.parse().ok()?));
    if let Some(value) = metadata.flatten() {
        return as_text(value.into());
    }
    match record.get(column) {
        Some(value) => as_cell(value),
        None if column.contains('.') => {
            let mut values = Vec::new();
            find_through_arrays(record.root(), column, &mut values);
            if values.is_empty() {
                return Cow::default();
            }
            [b"[", &*values.join(&b','), b"]"].concat().into()
        }
        None => Cow::default(),
    }
}

pub(super) fn as_cell(value: Field<'_>) -> Cow<'_, [u8]> {
    if value.is_null() {
        Cow::default()
    } else {
        value.as_str().map_or(value.json().into(), as_text)
    }
}

/// Collects the values of `items.price` in `{"items":[{"price":1},{"price":2}]}`.
fn find_through_arrays<'a>(value: Field<'a>, path: &str, found: &mut Vec<&'a [u8]>) {
    for element in value.elements() {
        find_through_arrays(element, path, found);
    }
    for (key, member) in value.members() {
        match path.strip_prefix(&*key) {
            Some("") => found.push(member.json()),
            Some(rest) if rest.starts_with('.') => find_through_arrays(member, &rest[1..], found),
            _ => {}
        }
    }
}

/// Puts an apostrophe before text that a spreadsheet would run.
pub(super) fn as_text(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    if needs_apostrophe(&text) {
        return [b"'", text.as_bytes()].concat().into();
    }
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(document: &'static str, columns: &str) -> String {
        let columns: Vec<_> = columns.split(',').map(String::from).collect();
        let mut out = Vec::new();
        write_rows(&[Record::parse(document).unwrap()], &columns, b',', &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        let document = r#"{"_id":"=x","a":"=1+1","b":"+1","c":"-2+3","d":"@x","e":" =1","f":"\t1",
            "g":-1.10,"h":"-7.5","i":"a=b","j":"\u003d1"}"#;
        let expected = "'=x,'=1+1,'+1,'-2+3,'@x,' =1,'\t1,-1.10,-7.5,a=b,'=1\n";
        assert_eq!(row(document, "_id,a,b,c,d,e,f,g,h,i,j"), expected);
    }

    #[test]
    fn a_header_that_would_run_stays_text() {
        let mut out = Vec::new();
        write_header(&["=cmd()".into(), "a;b".into()], b';', &mut out).unwrap();
        assert_eq!(out, b"'=cmd();\"a;b\"\n");
    }

    #[test]
    fn any_value_makes_one_cell() {
        let document = r#"{"s":"a,\"b\"\nc","n":null,"o":{"k":[1,true]},"x.y":2}"#;
        let expected = "\"a,\"\"b\"\"\nc\",,,\"{\"\"k\"\":[1,true]}\",\"[1,true]\",2\n";
        assert_eq!(row(document, "s,n,missing.key,o,o.k,x.y"), expected);
    }

    #[test]
    fn a_path_through_an_array_lists_its_values() {
        assert_eq!(row(r#"{"a":[{"p":1.10},{},{"p":2}]}"#, "a.p"), "\"[1.10,2]\"\n");
    }

    #[test]
    fn a_lone_empty_cell_is_still_a_row() {
        assert_eq!(row("{}", "a"), "\"\"\n");
    }
}
