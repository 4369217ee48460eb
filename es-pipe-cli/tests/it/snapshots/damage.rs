//! A damaged repository gives an error or the right documents, and never a panic.

use std::collections::BTreeMap;

use es_pipe_lucene::{Checksum, FOOTER_BYTES};
use es_pipe_testkit::Server;
use fastrand::Rng;
use futures::future::join_all;
use serde_json::json;

use super::formats::Churn;
use super::{numbered, read, server_of};
use crate::support::Sandbox;

const HEADER: [u8; 4] = [0x3f, 0xd7, 0x6c, 0x17];
const FOOTER: [u8; 4] = [0xc0, 0x28, 0x93, 0xe8];

fn copy_into(sandbox: &Sandbox, files: &BTreeMap<String, Vec<u8>>) -> String {
    for (name, bytes) in files {
        sandbox.write(format!("copy/{name}"), bytes);
    }
    sandbox.path("copy").display().to_string()
}

/// Each Lucene file in a blob, the inner ones first, as the range before its footer.
fn lucene_files(blob: &[u8]) -> Vec<std::ops::Range<usize>> {
    let mut starts = Vec::new();
    let mut files = Vec::new();
    for (at, window) in blob.windows(FOOTER_BYTES).enumerate() {
        if window.starts_with(&HEADER) {
            starts.push(at);
        } else if window.starts_with(&FOOTER) {
            files.extend(starts.pop().map(|start| start..at));
        }
    }
    files
}

/// Half of the changes get right checksums, so that the parsers meet them.
#[tokio::test(flavor = "multi_thread")]
async fn seeded_changes_to_real_files_never_pass_for_other_documents() {
    let on = async |(version, codec): (&str, &str)| {
        let server = server_of(version).await;
        let settings = json!({ "codec": codec, "soft_deletes.enabled": true });
        let mut churn = Churn::new(&server, settings).await;
        churn.write(40).await;
        churn.write(40).await;
        churn.merge().await;
        let repository = server.repository(json!({ "compress": false })).await;
        repository.take("only", churn.index.name()).await;
        let sandbox = Sandbox::new();
        let files = repository.files();
        let folder = copy_into(&sandbox, &files);
        let expected = churn.index.documents().await;

        let mut targets = Vec::new();
        for (name, blob) in &files {
            targets.extend(lucene_files(blob).into_iter().map(|range| (name, blob, range)));
        }
        let mut random = Rng::with_seed(3);
        let mut noticed = 0;
        for case in 0..150 {
            let (name, blob, range) = &targets[random.usize(..targets.len())];
            let mut changed = blob.to_vec();
            let at = random.usize(range.clone());
            changed[at] = [0, 0x7f, 0xff, changed[at] ^ 1][random.usize(..4)];
            let is_resealed = case % 2 == 0;
            for file in lucene_files(blob).into_iter().filter(|_| is_resealed) {
                let mut checksum = Checksum::default();
                checksum.add(&changed[file.clone()]);
                changed[file.end..][..FOOTER_BYTES].copy_from_slice(&checksum.footer());
            }
            sandbox.write(format!("copy/{name}"), changed);
            match read(&folder).await {
                Ok(found) => assert!(is_resealed || found == expected, "{version}: {name} at {at}"),
                Err(error) => {
                    assert!(!format!("{error:#}").contains("panic"), "{error:#}");
                    noticed += 1;
                }
            }
            sandbox.write(format!("copy/{name}"), blob);
        }
        assert!(noticed > 10, "{version}: {noticed}");
    };
    let kinds = [
        ("elasticsearch 6", "default"),
        ("elasticsearch 7", "best_compression"),
        ("elasticsearch 9", "best_compression"),
        ("opensearch 3", "default"),
    ];
    join_all(kinds.map(on)).await;
}

#[tokio::test]
async fn a_missing_short_or_changed_file_is_named_and_no_output_is_left() {
    let (_index, repository) = numbered(&Server::shared(), 300).await;
    let files = repository.files();
    let has_documents = |blob: &[u8]| blob.windows(12).position(|it| it == b"StoredFields");
    let blobs = files.iter().filter(|(name, _)| name.contains("/__"));
    let (name, blob) = blobs.max_by_key(|(_, blob)| blob.len()).unwrap();
    let start = has_documents(blob).unwrap();
    let stored = lucene_files(blob).into_iter().find(|file| file.contains(&start)).unwrap();
    let mut changed = blob.clone();
    changed[stored.end - 2] ^= 1;

    for (content, flaw) in [
        (None, "is missing"),
        (Some(&blob[1..]), "its length is wrong"),
        (Some(&changed[..]), "its checksum is wrong"),
    ] {
        let sandbox = Sandbox::new();
        copy_into(&sandbox, &files);
        match content {
            Some(content) => drop(sandbox.write(format!("copy/{name}"), content)),
            None => std::fs::remove_file(sandbox.path(format!("copy/{name}"))).unwrap(),
        }
        // A second run must not resume past the damage.
        for _ in 0..2 {
            let ran = sandbox.run(["copy/", "out.ndjson", "--checkpoint", "job.json"]).await;
            ran.exits(1).says(name).says(flaw);
        }
        sandbox.run(["copy/", "plain.ndjson"]).await.exits(1);
        assert!(!sandbox.path("plain.ndjson").exists());
    }
}

#[tokio::test]
async fn an_unknown_format_or_an_encrypted_catalogue_is_refused_before_any_output() {
    let (_index, repository) = numbered(&Server::shared(), 30).await;
    let mut files = repository.files();
    for blob in files.values_mut() {
        if let Some(at) = blob.windows(16).position(|it| it == b"StoredFieldsFast") {
            blob[at..][..16].copy_from_slice(b"StoredFieldsNext");
        }
    }
    let sandbox = Sandbox::new();
    copy_into(&sandbox, &files);
    let ran = sandbox.run(["copy/", "-"]).await.exits(1);
    assert_eq!(ran.says("Lucene90StoredFieldsNextData").says("whose codec is Lucene").stdout, "");

    sandbox.write("copy/index-7", [0x8c, 0x0d, 0x04, 0x09]);
    sandbox.run(["copy/", "-"]).await.exits(1).says("encrypted");
}

#[tokio::test]
async fn an_incomplete_copy_is_refused_by_what_it_lacks() {
    let (index, repository) = numbered(&Server::shared(), 3).await;
    let files = repository.files();
    let sandbox = Sandbox::new();
    copy_into(&sandbox, &files);
    let input = format!("copy/{}/", index.name());
    assert_eq!(sandbox.run([&input, "-"]).await.exits(0).documents().len(), 3);

    let named = |start: &str| files.keys().find(|name| name.starts_with(start)).unwrap();
    sandbox.write(format!("copy/{}", named("snap-")), "damaged");
    sandbox.run([&input, "-"]).await.exits(1).says("can still be read by name");
    sandbox.write("copy/index.latest", 9_u64.to_be_bytes());
    sandbox.run([&input, "-"]).await.exits(1).says("names index-9, which is missing");
    std::fs::remove_file(sandbox.path(format!("copy/{}", named("index-")))).unwrap();
    sandbox.run([&input, "-"]).await.exits(1).says("lacks its catalogue");
}
