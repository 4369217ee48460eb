//! Zip and tar files.

use super::*;

const ONE: &[u8] = br#"{"n":1}"#;

fn tarred(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, *content).unwrap();
    }
    tar.into_inner().unwrap()
}

#[test]
fn each_member_is_read_as_the_file_that_it_is() {
    let packed = gzip("n\n2\n");
    let inner = zipped(&[("c.log", b"three")]);
    let members: [(&str, &[u8]); 5] = [
        ("in/a.json", ONE),
        ("__MACOSX/in/._a.json", b"\0"),
        ("b.csv.gz", &packed),
        ("bad.yml", b"- 1"),
        ("inner.zip", &inner),
    ];
    for (name, content) in [("a.zip", zipped(&members)), ("a.tar.gz", gzip(tarred(&members)))] {
        let lines = [r#"{"n":1}"#, r#"{"n":"2"}"#, r#"{"message":"three"}"#];
        read(name, content).gives(&lines, &[&format!("{name}/bad.yml: the YAML is not a map")]);
    }
}

#[test]
fn an_archive_that_is_cut_off_anywhere_is_no_success() {
    let members = [("a.json", ONE), ("b.json", ONE)];
    let tar = tarred(&members);
    let zip = zipped(&members);
    let packed = gzip(&tar);
    for (name, content) in [
        ("a.tar", &tar[..515]),
        ("a.tar", &tar[..1024]),
        ("a.tgz", &packed[..packed.len() - 4]),
        ("a.zip", &zip[..zip.len() - 30]),
    ] {
        let last = read(name, content).complaints.pop().unwrap();
        assert!(last.starts_with("cannot read") && last.contains("cut off"), "{last}");
    }
    read("a.tar", tar.repeat(2)).gives(&[r#"{"n":1}"#; 2], &["goes on after its end"]);
}

#[test]
fn nesting_and_unpacked_size_have_limits() {
    let nest = |inner: Vec<u8>, _| zipped(&[("a.zip", &inner)]);
    read("a.zip", (0..2).fold(zipped(&[("a.json", ONE)]), nest)).gives(&[r#"{"n":1}"#], &[]);
    read("a.zip", (0..3).fold(zipped(&[("a.json", ONE)]), nest)).gives(&[], &["nested 3 deep"]);

    let stored = std::sync::atomic::AtomicU64::new(0);
    let allowance = archive::Allowance::new(&stored);
    let error =
        std::io::copy(&mut allowance.limit(Box::new(std::io::repeat(0))), &mut std::io::sink());
    assert!(error.unwrap_err().to_string().contains("1000 times its size"));
}

#[tokio::test]
async fn members_of_one_name_keep_apart() {
    let file = tempfile::Builder::new().suffix(".tar").tempfile().unwrap();
    std::fs::write(&file, tarred(&[("a.json", ONE), ("./a.json", ONE)])).unwrap();
    let sink = MemorySink::new();
    Pipeline::new(FileSource::new(file.path()).unwrap(), sink.clone()).run().await.unwrap();
    assert_ne!(sink.records()[0].id().unwrap(), sink.records()[1].id().unwrap());
}

#[test]
fn a_tar_members_name_and_header_have_limits() {
    let named = |length| read("a.tar", tarred(&[(&format!("{}.json", "n".repeat(length)), ONE)]));
    named(4000).gives(&[r#"{"n":1}"#], &[]);
    named(5000).gives(&[], &["name is over 4096 bytes"]);

    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    let endless = std::io::Read::chain(&header.as_bytes()[..], std::io::repeat(b'n'));
    let error = archive::tar_members(Box::new(endless), &mut |_, _, _| Ok(())).unwrap_err();
    assert!(error.to_string().contains("header is over 16 MiB"), "{error}");

    // What is passed over of a member is no part of the next one's header.
    let large = tarred(&[(".hidden", &vec![0; 17 << 20]), ("a.json", ONE)]);
    read("a.tar", large).gives(&[r#"{"n":1}"#], &[]);
}
