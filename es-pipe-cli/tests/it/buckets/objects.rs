//! Objects as inputs and as the output.

use es_pipe_testkit::{Fault, Request};

use super::Cloud;
use crate::support::{gzip, numbered};

/// Lines of 10 KB, so that 900 fill a part.
fn large(count: usize) -> String {
    (0..count).map(|n| format!("{{\"n\":{n},\"pad\":\"{}\"}}\n", "x".repeat(10_000))).collect()
}

fn is_part(request: &Request) -> bool {
    request.param("partNumber").is_some()
}

#[tokio::test]
async fn a_name_a_glob_and_a_folder_find_what_they_would_on_a_disk() {
    let cloud = Cloud::new();
    let odd = "in/a b+é%20#?[1].ndjson";
    cloud.bucket.put(odd, "{\"n\":1}\n").await;
    cloud.bucket.put("in/deep/b.ndjson.gz", gzip("{\"n\":2}\n")).await;
    cloud.bucket.put("in/deep/c.csv", "n\n3\n").await;
    cloud.bucket.put("in/.hidden.ndjson", "{\"n\":4}\n").await;
    cloud.bucket.put("inner.ndjson", "{\"n\":5}\n").await;
    cloud.sandbox.write("local.ndjson", "{\"n\":6}\n");
    let cases: [(&[&str], &[u64]); 6] = [
        (&[&format!("@{odd}")], &[1]),
        (&["@in/*.ndjson"], &[1]),
        (&["@**/*.ndjson*"], &[1, 2, 5]),
        (&["@in/"], &[1, 2, 3]),
        (&["@in"], &[1, 2, 3]),
        (&["local.ndjson", "@in/deep/c.csv", "@in/deep/"], &[6, 3, 2]),
    ];
    for (inputs, expected) in cases {
        let found =
            cloud.command(inputs.iter().copied().chain(["-"])).run().await.exits(0).documents();
        let number =
            |it: &serde_json::Value| it["n"].to_string().trim_matches('"').parse::<u64>().unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(number)), expected, "{inputs:?}");
    }
}

#[tokio::test]
async fn a_finished_job_fetches_only_new_objects() {
    let cloud = Cloud::new();
    let job = "@in/*.ndjson - --checkpoint @in/jobs";
    cloud.bucket.put("in/a.ndjson", numbered(2)).await;
    assert_eq!(cloud.run(job).await.exits(0).stdout, numbered(2));
    cloud.bucket.put("in/b.ndjson", numbered(1)).await;
    let not_again = |request: &Request| match request.path.ends_with("/a.ndjson") {
        true => Fault::status(403),
        false => Fault::Pass,
    };
    assert_eq!(cloud.run_with(job, not_again).await.exits(0).stdout, numbered(1));
    cloud.bucket.put("in/b.ndjson", "{\"n\":9}\n").await;
    cloud.run(job).await.says("has changed").says("--start-over");
}

#[tokio::test]
async fn a_cut_reply_is_asked_for_again_and_an_object_that_changes_fails_the_job() {
    let (cloud, text) = (Cloud::new(), large(500));
    cloud.bucket.put("a.ndjson", text.clone()).await;
    let mut ranges = 0;
    let cut_the_first = move |request: &Request| {
        ranges += usize::from(request.header("range").is_some());
        if ranges == 1 { Fault::CutMidway } else { Fault::Pass }
    };
    assert!(cloud.run_with("@a.ndjson -", cut_the_first).await.exits(0).stdout == text);

    let an_older_version = |request: &Request| match &*request.method {
        "HEAD" => Fault::rewrite(|reply| {
            reply
                .headers
                .iter_mut()
                .filter(|(name, _)| name == "etag")
                .for_each(|(_, tag)| *tag = "\"0\"".into());
        }),
        _ => Fault::Pass,
    };
    cloud
        .run_with("@a.ndjson -", an_older_version)
        .await
        .exits(1)
        .says("changed while it was read");
}

#[tokio::test]
async fn an_object_holds_what_a_file_would() {
    let cloud = Cloud::new();
    cloud.sandbox.write("a.ndjson", numbered(3));
    cloud.sandbox.write("empty.ndjson", "");
    cloud.sandbox.write("bad.ndjson", "not JSON\n");
    cloud
        .command(["a.ndjson", "@o u t/é+%20#?.ndjson", "--verify"])
        .run()
        .await
        .exits(0)
        .says("3 of 3");
    assert_eq!(cloud.text("o u t/é+%20#?.ndjson").await, numbered(3));
    cloud.run("a.ndjson @b.csv --fields n").await.exits(0);
    cloud.run("bad.ndjson @b.csv --fields n").await.exits(3).says("is left as it was");
    assert_eq!(cloud.text("b.csv").await, "n\n0\n1\n2\n");
    for (input, expected) in [("a.ndjson", numbered(3)), ("empty.ndjson", String::new())] {
        cloud.run(&format!("{input} @c.ndjson.gz --overwrite")).await.exits(0);
        let unpack = cloud
            .sandbox
            .program("zcat", [""; 0])
            .stdin(cloud.bucket.get("c.ndjson.gz").await.unwrap());
        assert_eq!(unpack.run().await.exits(0).stdout, expected);
    }
    cloud.run("a.ndjson @c.ndjson.gz --verify-only").await.exits(1).says("3 missing");
}

#[tokio::test]
async fn what_is_made_only_at_the_end_goes_up_then() {
    let cloud = Cloud::new();
    cloud.sandbox.write("a.ndjson", numbered(2));
    cloud.sandbox.write("bad.ndjson", "not JSON\n");
    for output in ["@b.csv", "@b.parquet", "@by/n={n}/x.ndjson"] {
        cloud.command(["a.ndjson", output]).run().await.exits(0).says(&cloud.bucket.address(""));
        cloud.command(["bad.ndjson", output]).run().await.exits(3).says("is left as it was");
    }
    let names = ["b.csv", "b.parquet", "by/n=0/x.ndjson", "by/n=1/x.ndjson"];
    assert_eq!(cloud.bucket.names().await, names);
    assert_eq!(cloud.text("b.csv").await, "n\n0\n1\n");
    assert_eq!(cloud.text("by/n=1/x.ndjson").await, "{\"n\":1}\n");
    assert_eq!(cloud.run("@b.parquet -").await.exits(0).stdout, numbered(2));
    cloud.run("@by/ @by/n={n}/x.ndjson").await.exits(2).says("also an input");
}

#[tokio::test]
async fn the_run_after_a_killed_one_aborts_its_upload() {
    let cloud = Cloud::new();
    cloud.bucket.put("b.ndjson", numbered(1)).await;
    cloud.sandbox.write("a.ndjson", large(900));
    cloud.kill_at("a.ndjson @b.ndjson", 1, is_part).await;
    assert_eq!(cloud.bucket.uploads().await, ["b.ndjson"]);
    assert_eq!(cloud.text("b.ndjson").await, numbered(1));

    cloud.run("a.ndjson @b.ndjson").await.exits(0);
    assert!(cloud.text("b.ndjson").await == large(900));
    assert_eq!(
        (cloud.bucket.uploads().await, cloud.bucket.names().await),
        (vec![], vec!["b.ndjson".into()])
    );
}

#[tokio::test]
async fn a_killed_upload_resumes_exactly_and_a_finished_one_grows() {
    let cloud = Cloud::new();
    let job = "a.ndjson @b.ndjson --checkpoint jobs.json --rate 400 --batch-size 50";
    cloud.sandbox.write("a.ndjson", large(1000));
    cloud.kill_at(job, 3, |request| request.method == "PUT").await;
    cloud.kill_at(job, 1, is_part).await;
    assert!(
        crate::support::job_counts(&cloud.sandbox.path("jobs.json").display().to_string())
            .await
            .written()
            > 0
    );
    cloud
        .kill_at(job, 1, |request| request.method == "POST" && request.param("uploadId").is_some())
        .await;
    for count in [1000, 1000, 1010] {
        cloud.sandbox.write("a.ndjson", large(count));
        cloud.run(job).await.exits(0);
        assert!(cloud.text("b.ndjson").await == large(count));
        assert_eq!(
            (cloud.bucket.uploads().await, cloud.bucket.names().await),
            (vec![], vec!["b.ndjson".into()])
        );
    }
    cloud.bucket.put("b.ndjson", large(1010).replacen('x', "y", 1)).await;
    cloud.run(job).await.says("has been changed or deleted").says("--start-over");
    assert!(cloud.bucket.uploads().await.is_empty());
}

#[tokio::test]
async fn an_export_with_no_record_empties_an_object_only_when_told_to() {
    let cloud = Cloud::new();
    cloud.sandbox.write("in.ndjson", numbered(2));
    for object in ["@a.ndjson.gz", "@a.parquet"] {
        let run = async |flags: &str| cloud.run(&format!("in.ndjson {object} {flags}")).await;
        run("-q").await.exits(0);
        run("--where false").await.exits(1).says("pass --overwrite");
        assert_eq!(cloud.run(&format!("{object} -")).await.exits(0).documents().len(), 2);
        run("--where false --overwrite").await.exits(0);
        run("--where false").await.exits(0);
    }
}
