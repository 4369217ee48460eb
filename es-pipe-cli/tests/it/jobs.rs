//! Whole jobs through the library, and `--verify` between a file and an index.

use es_pipe::{ErrorKind, Job, Labels, Query, Record, Remedy};
use es_pipe_testkit::{Server, TestLoki};
use serde_json::json;

use crate::support::logs::{MILLI, assert_each_once, index_of, minutes_ago, timed};
use crate::support::{BINARY, Sandbox, gzip, numbered};

#[tokio::test]
async fn a_job_copies_with_definitions_and_verifies_on_another_task() {
    let (index, copy) = (Server::shared().index("job"), Server::shared().index("job"));
    let mappings = json!({ "properties": { "n": { "type": "short" } } });
    index.create(json!({ "mappings": mappings })).await;
    index.load(numbered(30).lines()).await;
    let job = Job::new(index.url(), copy.url())
        .read_index(|index| index.query(Query::string("n:>=10")))
        .filter(|record| record.text("n").as_deref() != Some("29"))
        .with_definitions();
    let report = tokio::spawn(job.verify().run()).await.unwrap().unwrap();
    assert_eq!(
        report.to_string(),
        "20 read, 19 written, 1 filtered; 19 of 19 documents are the same on both sides"
    );
    assert_eq!(copy.server().ok("GET", copy.name(), None).await[copy.name()]["mappings"], mappings);
}

#[tokio::test]
async fn a_job_migrates_with_its_own_labels_and_resumes() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let logs = timed(minutes_ago(10), MILLI, 20, 2);
    let index = index_of(&logs).await;
    for written in [20, 0] {
        let tenant = loki.tenant().to_owned();
        let job = Job::new(index.url(), format!("loki+{}", loki.url()))
            .labels(|log: &Record| Some(Labels::new().with_field("app", log.get("app"))))
            .write_loki(|loki| loki.tenant(tenant))
            .checkpoint(sandbox.path("jobs.json").to_str().unwrap());
        assert_eq!(job.verify().run().await.unwrap().written(), written);
    }
    assert_each_once(&loki, &logs).await;
    assert_eq!(loki.lines_of(r#"{app="a1"}"#).await.len(), 10);
}

#[tokio::test]
async fn an_option_that_no_endpoint_takes_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let input = sandbox.write("a.ndjson", numbered(1));
    let job = || Job::new(&input, sandbox.path("b.ndjson"));
    for (job, option) in [
        (job().read_index(|index| index.limit(1)), "read_index"),
        (job().labels(|_: &Record| None), "labels"),
        (job().with_definitions(), "with_definitions"),
        (Job::new(&input, "-").verify(), "verify"),
    ] {
        let error = job.run().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert_eq!(error.error().remedies(), [Remedy::Unset(option)]);
    }
    assert_eq!(sandbox.files(), ["a.ndjson"]);
}

#[tokio::test]
async fn a_file_is_verified_against_its_index_in_both_directions() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("verify"));
    let own_ids = "{\"_id\":\"a\",\"n\":-1}\n{\"_id\":\"b\",\"n\":-2}\n{\"_id\":\"a\",\"n\":-3}\n";
    sandbox.write("in.ndjson", numbered(2000) + own_ids + "{\"n\":0}\n");
    let same = "2003 of 2003 documents are the same";
    sandbox.run(["in.ndjson", &index.url(), "--verify"]).await.exits(0).says(same);
    sandbox.run([&index.url(), "out.ndjson.gz", "--verify"]).await.exits(0).says(same);
    sandbox.run([&index.url(), "bare.ndjson", "--meta=none", "--verify"]).await.exits(0).says(same);

    let change = async |method, id, body| {
        index.server().ok(method, &format!("{}/_doc/{id}?refresh", index.name()), body).await
    };
    change("PUT", "a", Some(json!({ "n": -1 }))).await;
    change("DELETE", "b", None).await;
    change("PUT", "c", Some(json!({ "n": -4 }))).await;
    for (input, output, missing) in
        [("in.ndjson", &*index.url(), "\"b\""), (&index.url(), "out.ndjson.gz", "\"c\"")]
    {
        let ran = sandbox.run([input, output, "--verify-only", "--report", "report.json"]).await;
        ran.exits(1)
            .says(&format!("1 missing from the output: {missing}"))
            .says("different: \"a\"");
        assert_eq!(sandbox.report()["verify"], json!({ "missing": 1, "different": 1, "extra": 1 }));
    }
}

#[tokio::test]
async fn what_could_not_be_read_on_either_side_is_not_verified() {
    let sandbox = Sandbox::new();
    sandbox.write("clean.ndjson", numbered(2));
    sandbox.write("damaged.ndjson", numbered(2) + "{oops\n");
    let verify = async |input, output| sandbox.run([input, output, "--verify-only"]).await;
    verify("damaged.ndjson", "clean.ndjson").await.exits(3).says("not compared");
    verify("clean.ndjson", "damaged.ndjson").await.exits(1).says("cannot read the output back");
    verify("clean.ndjson", "none.ndjson").await.exits(1).says("cannot read the output back");
}

#[tokio::test]
async fn a_failed_run_gives_no_total() {
    let (sandbox, whole) = (Sandbox::new(), gzip(numbered(300_000)));
    sandbox.write("cut.ndjson.gz", &whole[..whole.len() - 100]);
    let ran =
        sandbox.run(["cut.ndjson.gz", "out.ndjson"]).await.exits(1).says("but the run failed");
    assert!(!ran.stderr.lines().any(|line| line.starts_with("Piped") && line.contains(" of ")));
}

#[tokio::test]
async fn a_terminal_is_asked_before_the_last_of_a_glob_is_replaced() {
    for (answer, code, left) in [("\n", 2, "{\"b\":1}\n"), ("y\n", 0, "{\"a\":1}\n")] {
        let sandbox = Sandbox::new();
        sandbox.write("a.ndjson", "{\"a\":1}\n");
        sandbox.write("b.ndjson", "{\"b\":1}\n");
        let terminal = nix::pty::openpty(None, None).unwrap();
        nix::unistd::write(&terminal.master, answer.as_bytes()).unwrap();
        let status = tokio::process::Command::new(BINARY)
            .args(["a.ndjson", "b.ndjson"])
            .current_dir(sandbox.dir())
            .env_clear()
            .stdin(terminal.slave.try_clone().unwrap())
            .stderr(terminal.slave)
            .status();
        assert_eq!((status.await.unwrap().code(), &*sandbox.read("b.ndjson")), (Some(code), left));
    }
}

#[tokio::test]
async fn an_option_reaches_both_sides_that_take_it() {
    use es_pipe::{Endpoint, EndpointOptions, Input, Options, Output, Result, Scope, async_trait};

    struct Seen(std::sync::Arc<std::sync::Mutex<Vec<u8>>>);
    struct Depth(u8);
    impl EndpointOptions for Depth {
        const SCOPE: Scope = Scope::Either("a well");
    }
    #[async_trait]
    impl Endpoint for Seen {
        async fn input(&self, _: &[String], given: &mut Options) -> Result<Option<Box<dyn Input>>> {
            self.0.lock().unwrap().push(given.take()(Depth(0)).0);
            Ok(None)
        }

        async fn output(&self, _: &str, given: &mut Options) -> Result<Option<Box<dyn Output>>> {
            self.0.lock().unwrap().push(given.take()(Depth(0)).0);
            Ok(None)
        }
    }

    let (sandbox, seen) = (Sandbox::new(), std::sync::Arc::default());
    let (from, to) = (sandbox.write("a.ndjson", "{}"), sandbox.path("b.ndjson"));
    let job = || Job::new(&from, &to).option("depth", |Depth(depth)| Depth(depth + 7));
    assert_eq!(job().run().await.unwrap_err().remedies(), [es_pipe::Remedy::Unset("depth")]);
    job().endpoint(Seen(std::sync::Arc::clone(&seen))).run().await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [7, 7]);
}

#[tokio::test]
async fn a_reject_that_is_kept_nowhere_is_named_and_holds_the_checkpoint_back() {
    let sandbox = Sandbox::new();
    let index = Server::shared().index("unkept");
    index.create(json!({ "mappings": { "properties": { "n": { "type": "long" } } } })).await;
    let input = sandbox.write("a.ndjson", numbered(3) + "{\"_id\":\"bad\",\"n\":\"x\"}\n");
    let job = || Job::new(&input, index.url());
    let saved = || job().checkpoint(sandbox.path("jobs.json").to_str().unwrap());
    for (job, kind) in [
        (job(), ErrorKind::Rejected),
        (saved(), ErrorKind::TooManyRejects),
        (saved(), ErrorKind::TooManyRejects),
    ] {
        let error = job.run().await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains("line 4, _id \"bad\": mapper_parsing"), "{error}");
    }
    let error = saved().rejects(sandbox.path("bad.ndjson")).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Rejected);
    assert!(sandbox.read("bad.ndjson").contains(r#""document":{"_id":"bad","n":"x"}"#));
    assert_eq!(saved().run().await.unwrap().written(), 0);
    // Once from the plain run, and once from the saved job.
    assert_eq!(index.count().await, 6);
}
