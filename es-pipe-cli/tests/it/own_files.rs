//! A job writes over no file that it reads or keeps, nor over an input that a glob put last.

use crate::support::{Sandbox, numbered};

#[tokio::test]
async fn no_two_of_a_jobs_paths_may_be_one_file_under_any_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", numbered(2));
    sandbox.write("kept.json", "mine");
    std::fs::hard_link(sandbox.path("kept.json"), sandbox.path("link.json")).unwrap();
    std::os::unix::fs::symlink(".", sandbox.path("here")).unwrap();
    let before = sandbox.files();
    let options = ["--report", "--differences", "--rejects", "--checkpoint"];
    for (nth, option) in options.into_iter().enumerate() {
        let mut cases = vec![vec![option, "here/a.ndjson"], vec![option, "here/out.ndjson"]];
        for &other in &options[..nth] {
            cases.push(vec![option, "kept.json", other, "link.json"]);
            cases.push(vec![option, "new.json", other, "here/new.json"]);
        }
        for flags in cases {
            let ran =
                sandbox.command(["a.ndjson", "out.ndjson", "--verify"]).args(&flags).run().await;
            ran.exits(2).says("ANOTHER-FILE");
            let now = (sandbox.files(), sandbox.read("a.ndjson"), sandbox.read("kept.json"));
            assert_eq!(now, (before.clone(), numbered(2), "mine".into()), "{flags:?}");
        }
    }
    let discarded = ["--report", "/dev/null", "--rejects", "/dev/null"];
    sandbox.command(["a.ndjson", "/dev/null"]).args(discarded).run().await.exits(0);
}

#[tokio::test]
async fn a_glob_with_no_output_after_it_replaces_nothing() {
    for names in [
        &["a.ndjson", "b.ndjson"][..],
        &["a.csv", "b.csv", "c.csv"],
        &["x/a.ndjson", "y/a.ndjson", "z/a.ndjson"],
    ] {
        let sandbox = Sandbox::new();
        let text = if names[0].ends_with("csv") { "n\n1\n" } else { "{\"n\":1}\n" };
        for name in names {
            sandbox.write(name, text.repeat(2));
        }
        let last = names[names.len() - 1];
        sandbox.write(last, text);
        for flags in [&[][..], &["--checkpoint", "jobs.json"], &["--output-format", "csv"]] {
            let ran = sandbox.command(names).args(flags).run().await;
            ran.exits(2).says("looks like one more input").says("pass --overwrite");
            assert_eq!(sandbox.read(last), text);
        }
        sandbox.command(names).args(["--overwrite"]).run().await.exits(0);
        assert_ne!(sandbox.read(last), text);
    }
}

#[tokio::test]
async fn the_same_command_replaces_its_own_output() {
    let sandbox = Sandbox::new();
    for count in 1..=2 {
        sandbox.write("in.ndjson", numbered(count));
        sandbox.run(["in.ndjson", "out.ndjson"]).await.exits(0);
        assert_eq!(sandbox.read("out.ndjson"), numbered(count));
    }
    for _ in 0..2 {
        sandbox.run(["in.ndjson", "out.ndjson", "sum.ndjson"]).await.exits(0);
        assert_eq!(sandbox.read("sum.ndjson").lines().count(), 4);
    }
    // It is an output, but of other inputs.
    sandbox.write("new.ndjson", numbered(1));
    sandbox.run(["in.ndjson", "new.ndjson", "out.ndjson", "sum.ndjson"]).await.exits(2);
}

#[tokio::test]
async fn a_slip_of_the_shell_or_a_flag_replaces_no_data() {
    let sandbox = Sandbox::new();
    let line = "{\"n\":1}\n";
    let files = ["all/a.ndjson", "all/b.json", "all/c.jsonl", "d1/x.ndjson", "d2/y.ndjson"];
    for file in files {
        sandbox.write(file, line);
    }
    sandbox.run(["d1/x.ndjson", "backup/"]).await.exits(0);
    for (arguments, why) in [
        (&["all/a.ndjson", "all/b.json", "all/c.jsonl"][..], "one more input"),
        (&["d1/x.ndjson", "d2/y.ndjson"], "one more input"),
        (&["--report", "all/a.ndjson", "all/b.json", "-"], "something else than a report"),
        (&["d1/x.ndjson", "backup/es-pipe-manifest.json"], "part of a backup"),
        (&["backup/es-pipe-manifest.json", "-"], "part of a backup"),
    ] {
        sandbox.command(arguments).run().await.exits(2).says(why);
    }
    for file in files {
        assert_eq!(sandbox.read(file), line);
    }
}

#[tokio::test]
async fn an_index_among_several_inputs_is_refused_and_its_query_file_is_kept() {
    let sandbox = Sandbox::new();
    let index = es_pipe_testkit::Server::shared().index("among");
    index.load(["{}"]).await;
    sandbox.write("query.json", r#"{"match_all":{}}"#);
    for other in [&index.url(), "query.json"] {
        sandbox.run([other, &index.url(), "-"]).await.exits(2).says("must be the only input");
    }
    sandbox.run([&index.url(), "query.json", "--query", "@query.json"]).await.exits(2);
    assert_eq!(sandbox.read("query.json"), r#"{"match_all":{}}"#);
}
