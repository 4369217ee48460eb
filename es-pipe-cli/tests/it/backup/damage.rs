//! A damaged backup is never taken for a whole one, and a failed one harms no other.

use std::fs;

use es_pipe_testkit::{Proxy, Reply, Server};
use serde_json::{Value, json};

use super::{MANIFEST, contents, in_ten_parts, manifest, parts};
use crate::support::{Sandbox, gzip, numbered, until};

#[tokio::test]
async fn a_missing_or_cut_part_is_noticed_before_anything_is_written() {
    let (sandbox, index) = (in_ten_parts().await, Server::shared().index("restored"));
    let last = parts(&sandbox, "nightly").pop().unwrap();
    fs::write(&last, &fs::read(&last).unwrap()[..20]).unwrap();
    sandbox.run(["nightly/", &index.url()]).await.exits(1).says("is damaged: it has 20 bytes");
    fs::remove_file(&last).unwrap();
    sandbox.run(["nightly/", &index.url()]).await.exits(1).says(".ndjson.gz is missing");
    assert!(!index.exists().await);
}

#[tokio::test]
async fn no_record_of_a_changed_part_is_used() {
    let sandbox = in_ten_parts().await;
    let third = &parts(&sandbox, "nightly")[2];
    let mut bytes = fs::read(third).unwrap();
    // gzip's own checksum does not cover the time in its header.
    bytes[4] ^= 1;
    fs::write(third, bytes).unwrap();
    let ran = sandbox.run(["nightly/", "-"]).await.exits(1).says("its SHA-256 is not");
    assert_eq!(ran.stdout, numbered(200));
    sandbox.run(["a.ndjson", "nightly/", "--verify-only"]).await.exits(1).says("SHA-256");
    sandbox.run(["nightly/", "-", "--dry-run"]).await.exits(1).says("SHA-256");
}

#[tokio::test]
async fn a_manifest_that_is_wrong_or_gone_fails_the_job() {
    let sandbox = in_ten_parts().await;
    let whole = manifest(&sandbox, "nightly");
    let first = "/indices/documents/parts/0";
    let outside = format!("{}/../../a.ndjson", whole["id"].as_str().unwrap());
    let cases: [(&[(String, Value)], &str); 6] = [
        (&[("/version".into(), json!(3))], "from a newer es-pipe"),
        (&[("/indices".into(), json!({}))], "do not add up"),
        (&[(format!("{first}/sha256"), json!(null))], "is damaged"),
        (&[(format!("{first}/file"), json!(outside))], "outside the backup"),
        (&[(format!("{first}/documents"), json!(99)), ("/documents".into(), json!(999))], "more"),
        (
            &[(format!("{first}/documents"), json!(101)), ("/documents".into(), json!(1001))],
            "fewer",
        ),
    ];
    for (changes, says) in cases {
        let mut changed = whole.clone();
        changes.iter().for_each(|(at, value)| *changed.pointer_mut(at).unwrap() = value.clone());
        sandbox.write(format!("nightly/{MANIFEST}"), changed.to_string());
        sandbox.run(["nightly/", "-"]).await.exits(1).says(says);
    }
    fs::remove_file(sandbox.path("nightly").join(MANIFEST)).unwrap();
    sandbox.run(["nightly/", "-"]).await.exits(1).says("never finished");
}

#[tokio::test]
async fn a_backup_that_fails_leaves_the_previous_one_whole() {
    let sandbox = in_ten_parts().await;
    let before = contents(&sandbox.path("nightly"));
    let is_unharmed = async || {
        let now = contents(&sandbox.path("nightly"));
        assert!(before.iter().all(|(path, bytes)| now.get(path) == Some(bytes)));
        assert_eq!(sandbox.run(["nightly/", "-"]).await.exits(0).stdout, numbered(1000));
    };

    let whole = gzip(numbered(50_000));
    sandbox.write("cut.ndjson.gz", &whole[..whole.len() - 100]);
    sandbox.run(["cut.ndjson.gz", "nightly/", "--part-size", "100"]).await.exits(1);
    is_unharmed().await;

    sandbox.write("bad.ndjson", numbered(5) + "not JSON\n");
    for _ in 0..2 {
        let ran = sandbox.run(["bad.ndjson", "nightly/", "--checkpoint", "jobs.json"]).await;
        ran.exits(1).says("nightly/ is left as it was");
        is_unharmed().await;
    }

    let mut downloads = 0;
    let changing = Proxy::answering(move |request| {
        downloads += usize::from(request.path.ends_with(".ndjson"));
        Reply::new(200, numbered(downloads))
    });
    let url = format!("{}/a.ndjson", changing.url());
    sandbox
        .run([&url, "nightly/", "--verify", "--max-shrink", "100%"])
        .await
        .exits(1)
        .says("not verified");
    is_unharmed().await;
}

#[tokio::test]
async fn of_two_backups_at_once_the_later_fails_and_the_other_is_whole() {
    let sandbox = Sandbox::new();
    let mut slow = sandbox.command(["-", "nightly/", "--part-size", "1"]).spawn();
    slow.feed(numbered(5)).await;
    let has_a_part = || {
        let mut entries = walkdir::WalkDir::new(sandbox.dir()).into_iter().flatten();
        entries.any(|entry| entry.path().extension().is_some_and(|end| end == "gz"))
    };
    until("a part", async || has_a_part()).await;
    sandbox.command(["-", "nightly/"]).stdin(numbered(7)).run().await.exits(0);
    slow.close_stdin();
    slow.wait().await.exits(1).says("cannot complete the backup");
    assert_eq!(sandbox.run(["nightly/", "-"]).await.exits(0).stdout, numbered(7));
}
