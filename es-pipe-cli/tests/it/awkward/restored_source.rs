//! A snapshot is restored over the source between two runs, and new writes follow.
//!
//! The index keeps its uuid, and the new writes take sequence numbers that the job has passed.

use es_pipe_testkit::Server;
use serde_json::json;

use crate::support::Sandbox;

#[tokio::test]
async fn every_job_with_a_checkpoint_notices_a_restored_source() {
    let sandbox = Sandbox::new();
    let server = Server::secured_elasticsearch();
    let from = server.index("restored");
    let write = async |ids: std::ops::Range<u32>| {
        from.load_with_ids(ids.map(|n| (n, json!({ "n": n })))).await;
    };
    let [copy, mirror] = ["copy", "mirror"].map(|hint| Server::shared().index(hint));
    let jobs = [
        ("export", "export.ndjson".into(), &[][..]),
        ("sorted", "sorted.ndjson".into(), &["--sort", "n"]),
        ("backup", "nightly/".into(), &[]),
        ("copy", copy.url(), &[]),
        ("mirror", mirror.url(), &["--mirror"]),
    ];
    let run = async |(name, output, flags): &(&str, String, &[&str])| {
        let command =
            sandbox.command([&from.url(), output, "--checkpoint", &format!("{name}.json")]);
        command.args(*flags).run().await
    };

    from.create(json!({})).await;
    write(0..2).await;
    let repository = format!("_snapshot/{}", from.name());
    let folder = json!({ "type": "fs", "settings": { "location": from.name() } });
    server.ok("PUT", &repository, Some(folder)).await;
    let only_it = json!({ "indices": from.name(), "include_global_state": false });
    let take = format!("{repository}/early?wait_for_completion=true");
    server.ok("PUT", &take, Some(only_it.clone())).await;
    write(2..5).await;
    for job in &jobs {
        run(job).await.exits(0);
    }

    server.ok("POST", &format!("{}/_close", from.name()), None).await;
    let restore = format!("{repository}/early/_restore?wait_for_completion=true");
    server.ok("POST", &restore, Some(only_it)).await;
    server.ok("DELETE", &repository, None).await;
    write(5..10).await;
    let mut faults = Vec::new();
    for job in &jobs {
        let ran = run(job).await;
        // A backup keeps its earlier points, so it loses nothing by going on.
        let (code, words) =
            if job.0 == "backup" { (0, "stored in full") } else { (1, "--start-over") };
        if ran.code != code || !ran.stderr.contains(words) {
            faults.push(format!("the {} exits {}:\n{}", job.0, ran.code, ran.stderr));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
