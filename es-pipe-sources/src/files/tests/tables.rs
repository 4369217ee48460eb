//! CSV and TSV.

use proptest::prelude::*;

use super::*;

#[test]
fn tables_as_people_save_them_give_the_clean_documents() {
    for (name, content) in [
        ("a.csv", "sku,note\n00123,\"a,\nb\"\n7,\n".into()),
        ("a.CSV", "\u{feff}sku;note\r\n;\r\n00123;\"a,\nb\"\r\n\r\n7;".into()),
        ("a.csv", "sep=|\nsku|note\n00123|\"a,\nb\"\n7\n".into()),
        ("a.csv", "Stock report,\n,\nsku,note\n00123,\"a,\nb\"\n7,\n".into()),
        ("a.csv", "Stock, as of today\n\nsku;note;\n00123;\"a,\nb\";\n7;;\n".into()),
        ("a.csv", "sku; \"note\"\n00123;\"a,\nb\"\n7; \"\"\n".into()),
        ("a.csv", "sku, note\r00123,\"a,\nb\"\r7,\r".into()),
        ("a.tsv", utf16("Stock\r\nsku\tnote\r\n00123\t\"a,\nb\"\r\n7\t\r\n")),
    ] {
        read(name, content)
            .gives(&[r#"{"sku":"00123","note":"a,\nb"}"#, r#"{"sku":"7","note":""}"#], &[]);
    }
}

#[test]
fn a_table_that_is_ambiguous_says_why() {
    read("a.csv", "a,b,a\n1,2,3\n").gives(&[], &["\"a\" is used twice"]);
    read("a.csv", "a,b\n1,2\n\n1,2,3\n")
        .gives(&[r#"{"a":"1","b":"2"}"#], &["4: the row has more cells"]);
    read("a.csv", "a,b;c\n1,2;3\n").gives(&[], &["set `delimiter`"]);
    read("a.csv", "name\nSmith, Jo\nDoe, Al\n").gives(&[], &["more cells", "more cells"]);
    read("a.csv", b"a\n\xe9\n").gives(&[], &["set `encoding`"]);
    read_with("a.csv", b"a\n\xe9\n", |builder| builder.encoding("latin1"))
        .gives(&[r#"{"a":"é"}"#], &[]);
    read_with("a.csv", "x,y\na,b\n1,2\n", |builder| builder.header_row(2))
        .gives(&[r#"{"a":"1","b":"2"}"#], &[]);
}

#[test]
fn cells_take_types_and_shapes_when_asked() {
    let text = "a.n;when;a.x;b.c\n007;25.03.2024;1,5;\nmany;;;\n";
    let options = |builder: FileSourceBuilder| {
        let typed = builder.column_type("A.N", CellType::Int).column_type("a.x", CellType::Float);
        typed.column_type("when", CellType::Date).expand_dots(true).empty_cells(EmptyCells::Omit)
    };
    let complaint = "3: \"many\" in column \"a.n\" is not a whole number";
    read_with("a.csv", text, options)
        .gives(&[r#"{"a":{"n":7,"x":1.5},"when":"2024-03-25"}"#], &[complaint]);
}

#[test]
fn a_stray_quote_never_swallows_rows() {
    let rows = [r#"{"n":"1","s":"\"Hi"}"#, r#"{"n":"2","s":"x"}"#, r#"{"n":"3","s":"\"a\" b"}"#];
    read("a.tsv", "n\ts\n1\t\"Hi\n2\tx\n3\t\"a\" b\n").gives(&rows, &[]);
    read("a.tsv", "n\ts\r\n1\t\"Hi\r\n2\tx").gives(&rows[..2], &[]);
    read("a.csv", "n,s\n1,\"Hi\n2,x\n3,\"a\" b\n")
        .gives(&rows[1..], &["2: a cell opens with a quote"]);
    read("a.csv", "n,s\n1,\"Hi\nshort\n3,a \"b\n2,x\n")
        .gives(&rows[1..2], &["2: a quote in these lines"]);

    // Here the second stray quote closes the first, as a real one would.
    let text = "n,s\n1,\"Hi\n3,5\"\n2,x\n";
    read("a.csv", text).gives(&rows[1..2], &["set `quoting` to on, or set `quoting` to off"]);
    let with = |quoting| read_with("a.csv", text, |builder| builder.quoting(quoting));
    with(false).gives(&[rows[0], r#"{"n":"3","s":"5\""}"#, rows[1]], &[]);
    with(true).gives(&[r#"{"n":"1","s":"Hi\n3,5"}"#, rows[1]], &[]);
    read("a.csv", "n,s\n1,\"Hi\nyou, there\"\n").gives(&[r#"{"n":"1","s":"Hi\nyou, there"}"#], &[]);
}

#[test]
fn a_first_row_of_data_is_not_taken_for_names() {
    for text in
        ["1,Ada\n2,Bo\n", "Ada,a@b.org\nBo,c@d.org\n", "2025-03-01,up\n2025-03-02,up\n", "1,Ada"]
    {
        read("a.csv", text)
            .gives(&[], &["line 1 looks like data, and not like a header; set `columns`"]);
    }
    for text in
        ["land,2024,2025\nFr,1.5,2\n", "0,1\n5,6\n", "size,10\n1,2\n", "at,2025-03-01\nx,4\n"]
    {
        assert_eq!(read("a.csv", text).values().len(), 1, "{text}");
    }
    let rows = [r#"{"n":"1","s":"Ada"}"#];
    for text in ["1;Ada\n", "N,S\n1,Ada\n"] {
        read_with("a.csv", text, |builder| builder.columns(["n", "s"])).gives(&rows, &[]);
    }
    read_with("a.csv", "x,x\n1,Ada\n", |builder| builder.columns(["n", "s"]).header_row(1))
        .gives(&rows, &[]);
    read_with("a.csv", "1,Ada\n2,Bo\n", |builder| builder.header_row(1))
        .gives(&[r#"{"1":"2","Ada":"Bo"}"#], &[]);
}

#[test]
fn kibanas_dates_are_dates() {
    read_with("a.csv", "at\n\"Nov 12, 2025 @ 23:01:02.500\"\n", |it| {
        it.column_type("at", CellType::Date)
    })
    .gives(&[r#"{"at":"2025-11-12T23:01:02.5"}"#], &[]);
}

proptest! {
    #![proptest_config(es_pipe_testkit::seeded(40))]

    #[test]
    fn any_cells_come_back_under_any_delimiter(
        rows in prop::collection::vec(("x[a\",;\t|é\r\n ]{0,300}", "[a\",;\t|\n]{0,9}"), 1..40),
        delimiter in prop::sample::select(&b",;\t|"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(["a", "b"]).unwrap();
        rows.iter().for_each(|(a, b)| writer.write_record([a, b]).unwrap());
        let expected: Vec<_> = rows.iter().map(|(a, b)| json!({"a": a, "b": b})).collect();
        prop_assert_eq!(read_with("a.csv", writer.into_inner().unwrap(), |builder| builder.quoting(true)).values(), expected);
    }
}
