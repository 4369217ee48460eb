//! A backup replaces no fuller one, and a restore no documents, unless they are told to.

use es_pipe_testkit::{Fault, Proxy, Server, unique_name};
use serde_json::json;

use super::{contents, in_ten_parts};
use crate::support::{Sandbox, numbered, until};

fn folders(sandbox: &Sandbox) -> usize {
    let entries = std::fs::read_dir(sandbox.path("nightly")).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
}

#[tokio::test]
async fn a_much_smaller_backup_leaves_the_folder_as_it_was() {
    let sandbox = in_ten_parts().await;
    let before = contents(&sandbox.path("nightly"));
    let back_up = |documents| sandbox.command(["-", "nightly/"]).stdin(numbered(documents));
    back_up(0).run().await.exits(1).says("the new backup has none").says("--max-shrink");
    back_up(499).run().await.exits(1).says("from 1000 documents to 499").says("--max-shrink");
    back_up(899).args(["--max-shrink", "10%"]).run().await.exits(1).says("more than 10%");
    assert_eq!(contents(&sandbox.path("nightly")), before);
    back_up(500).run().await.exits(0);
    back_up(0).args(["--max-shrink", "100%"]).run().await.exits(0);
}

#[tokio::test]
async fn an_index_that_is_closed_emptied_or_gone_keeps_its_backup() {
    let (sandbox, server, name) = (Sandbox::new(), Server::shared(), unique_name("backup"));
    let [large, small] = ["large", "small"].map(|end| server.adopt(&format!("{name}-{end}")));
    large.load(numbered(20).lines()).await;
    small.load(numbered(2).lines()).await;
    let all = format!("{}/{name}-*", server.url());
    let back_up = || sandbox.command([&all, "nightly/", "--verify"]);
    back_up().run().await.exits(0);
    let before = contents(&sandbox.path("nightly"));
    let is_refused = async || {
        back_up().run().await.exits(1).says(&format!("2 documents of {}", small.name()));
        assert_eq!(contents(&sandbox.path("nightly")), before);
    };

    server.ok("POST", &format!("{}/_close", small.name()), None).await;
    is_refused().await;
    server.ok("DELETE", small.name(), None).await;
    is_refused().await;
    small.create(json!({})).await;
    is_refused().await;
    back_up().args(["--max-shrink", "10%"]).run().await.exits(0).says("20 of 20");
}

#[tokio::test]
async fn each_run_removes_what_killed_ones_left_and_nothing_of_a_live_one() {
    let sandbox = in_ten_parts().await;
    let start = async || {
        let known = contents(&sandbox.path("nightly"));
        let mut running = sandbox.command(["-", "nightly/", "--part-size", "1"]).spawn();
        running.feed(numbered(600)).await;
        let has_new_part = async || {
            let mut entries = walkdir::WalkDir::new(sandbox.path("nightly")).into_iter().flatten();
            entries.any(|it| {
                it.path().extension().is_some_and(|end| end == "gz")
                    && !known.contains_key(it.path())
            })
        };
        until("a part", has_new_part).await;
        running
    };
    for _ in 0..3 {
        start().await.kill().await;
        assert_eq!(folders(&sandbox), 2);
    }
    assert_eq!(sandbox.run(["nightly/", "-"]).await.exits(0).stdout, numbered(1000));

    let mut live = start().await;
    sandbox.command(["-", "nightly/"]).stdin("not JSON").run().await.exits(1);
    live.close_stdin();
    live.wait().await.exits(0);
    assert_eq!(sandbox.run(["nightly/", "-"]).await.exits(0).stdout, numbered(600));
    assert_eq!(folders(&sandbox), 2);
}

#[tokio::test]
async fn a_restore_refuses_a_target_that_holds_documents_before_it_writes() {
    let (sandbox, server, name) = (Sandbox::new(), Server::shared(), unique_name("restore"));
    let [lost, used] = ["lost", "used"].map(|end| server.adopt(&format!("{name}-{end}")));
    for index in [&lost, &used] {
        index.load_with_ids([(1, r#"{"v":"old"}"#)]).await;
    }
    sandbox.run([&format!("{}/{name}-*", server.url()), "nightly/"]).await.exits(0);
    server.ok("DELETE", lost.name(), None).await;
    used.load_with_ids([(1, r#"{"v":"new"}"#)]).await;

    let same_names = format!("{}/{{_index}}", server.url());
    let restore = || sandbox.command(["nightly/", &same_names]);
    let only_lost = format!("nightly/{}", lost.name());
    for flags in [
        &[][..],
        &["--no-definitions"],
        &["--checkpoint", "jobs.json"],
        &["--checkpoint", "jobs.json"],
    ] {
        let ran = restore().args(flags).run().await;
        ran.exits(1).says(&format!("into {}", used.name())).says(&only_lost).says("--overwrite");
    }
    let plan = restore().args(["--dry-run"]).run().await.exits(1).stdout;
    let expected = format!(
        "restore 1 document of {0} into {0}, which is new\n\
         restore 1 document of {1} into {1}, which holds 1 document  [refused]\n",
        lost.name(),
        used.name()
    );
    assert!(plan.starts_with(&expected) && !lost.exists().await, "{plan}");

    sandbox.run([&only_lost, &same_names]).await.exits(0);
    assert_eq!(
        [lost.sources().await, used.sources().await],
        [[r#"{"v":"old"}"#], [r#"{"v":"new"}"#]]
    );
    restore().args(["--overwrite"]).run().await.exits(0);
    assert_eq!(used.sources().await, [r#"{"v":"old"}"#]);
}

#[tokio::test]
async fn a_restore_that_failed_goes_on_into_its_own_documents() {
    let (sandbox, index) = (in_ten_parts().await, Server::shared().index("restored"));
    let proxy = Proxy::start(index.server().url(), |request| match request.bulk_number() {
        Some(1) => Fault::status(401),
        _ => Fault::Pass,
    });
    let flags = ["--checkpoint", "jobs.json", "--batch-size", "300", "--max-requests", "1"];
    let restore = || sandbox.command(["nightly/", &proxy.url_of(&index)]).args(flags);
    restore().run().await.exits(1);
    assert!((1..1000).contains(&index.count().await));
    for _ in 0..2 {
        restore().run().await.exits(0);
        assert_eq!(index.count().await, 1000);
    }
    restore().args(["--start-over"]).run().await.exits(1).says("holds 1000 documents");
}
