//! Tables that are folders of parts.

use super::jobs::read_from;
use super::*;

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

#[tokio::test]
async fn folders_give_their_columns_and_markers_give_nothing() {
    let folder = folder(&[
        ("_SUCCESS", ""),
        ("._SUCCESS.crc", "crc"),
        ("_temporary/0/part-9.csv", "n\n9\n"),
        ("year=2025/shop=007/part-0.csv", "n\n1\n"),
        ("year=2025/shop=007/.part-0.csv.crc", "crc"),
        ("year=2025/shop=12/part-0.json", r#"{"year":"own"}"#),
        ("year=__HIVE_DEFAULT_PARTITION__/shop=a%2F%22b+c/part-0.csv", "n\n3\n"),
    ]);
    let builder = || FileSource::builder([folder.path()]).hidden(Policy::Include);
    let texts = async |saved| {
        Vec::from_iter(read_from(builder(), saved).await.0.into_iter().map(|it| it.0))
    };
    let expected = [
        r#"{"n":"1","year":2025,"shop":"007"}"#,
        r#"{"year":"own","shop":"12"}"#,
        r#"{"n":"3","year":null,"shop":"a/\"b+c"}"#,
    ];
    assert_eq!(texts(vec![]).await, expected);

    let old = json!({ "version": 2, "frames": 0, "hash": "0000000000000000" });
    assert_eq!(texts(vec![("/gone.csv".into(), old)]).await[0], r#"{"n":"1"}"#);
}

#[test]
fn so_it_is_in_an_archive() {
    let zip = zipped(&[("t/_SUCCESS", b""), ("t/shop=a/part-0.csv", b"n\n1\n")]);
    read("a.zip", zip).gives(&[r#"{"n":"1","shop":"a"}"#], &[]);
}

#[test]
fn a_delta_table_is_not_taken_for_its_files() {
    let folder = folder(&[("part-0.parquet", ""), ("_delta_log/0.json", "{}")]);
    assert!(FileSource::new(folder.path()).unwrap_err().to_string().contains("Delta table"));
    assert_eq!(FileSource::new(folder.path().join("**/*.parquet")).unwrap().paths().count(), 1);
}
