//! `--where` and `--jq`, on every command.

use es_pipe_testkit::{Server, TestLoki};
use serde_json::json;

use crate::load::load;
use crate::support::logs::{MILLI, index_of, migrate, minutes_ago, timed};
use crate::support::{Sandbox, documents, job_counts, numbered, sorted, with_kills};

#[tokio::test]
async fn a_test_keeps_the_bytes_of_what_passes_and_an_error_rejects_one_record() {
    let sandbox = Sandbox::new();
    let kept = r#"{"level" : "ERROR", "n":1.10,"_id":"a"}"#;
    let lines = [kept, r#"{"level":"INFO","n":2}"#, r#"{"level":"ERROR","n":"two"}"#, "{}"];
    sandbox.write("in.ndjson", lines.join("\n"));
    sandbox.write("test.jq", "\u{feff}# Only errors\r\n.level == \"ERROR\"\r\n");
    let flags = ["--where", "@test.jq", "--where", "-.n < 0", "--rejects", "bad.ndjson"];
    let command = sandbox.command(["in.ndjson", "-", "--report", "report.json"]);
    assert_eq!(command.args(flags).run().await.exits(3).stdout.trim(), kept);
    let report = sandbox.report();
    assert_eq!(["written", "filtered", "rejected"].map(|count| &report[count]), [1, 2, 1]);
    assert_eq!(documents(&sandbox.read("bad.ndjson"))[0]["document"]["n"], "two");

    let anywhere = ["in.ndjson", "-", "--where", r#"@json | contains("INFO")"#];
    assert_eq!(sandbox.run(anywhere).await.exits(0).stdout.trim(), lines[1]);
}

#[tokio::test]
async fn a_bad_program_is_refused_before_anything_is_touched() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", numbered(1));
    for (flag, program, why) in [
        ("--jq", "{a: .n", "not valid"),
        ("--jq", "@absent.jq", "cannot read the file absent.jq"),
        ("--where", ".level == ERROR", r#"and text "ERROR""#),
        ("--where", ".n > 0 and .n = 1", "compare with =="),
        ("--where", ".n = 1", "compare with =="),
    ] {
        sandbox.run(["in.ndjson", "out.ndjson", flag, program]).await.exits(2).says(why);
        assert_eq!(sandbox.files(), ["in.ndjson"]);
    }
    sandbox.write("in.ndjson", numbered(200));
    let endless = sandbox.run(["in.ndjson", "out.ndjson", "--jq", "def f: [f]; f"]).await;
    endless.exits(1).says("one record after another meets a limit");
}

#[tokio::test]
async fn text_that_is_no_number_rejects_its_record_and_words_keep_their_accents() {
    let sandbox = Sandbox::new();
    let lines = ["", "2025-03", "1.50"].map(|p| json!({ "p": p, "s": "Müller café" }).to_string());
    sandbox.write("in.ndjson", lines.join("\n"));
    let program = r#".p |= tonumber | .s |= gsub("\\W"; "")"#;
    let ran = sandbox.run(["in.ndjson", "-", "--jq", program, "--rejects", "bad.ndjson"]).await;
    assert_eq!(ran.exits(3).stdout.trim(), r#"{"p":1.50,"s":"Müllercafé"}"#);
    assert_eq!(documents(&sandbox.read("bad.ndjson")).len(), 2);
}

#[tokio::test]
async fn a_record_that_is_too_deep_or_too_large_for_its_program_costs_only_itself() {
    let sandbox = Sandbox::new();
    let unfinished = json!({ "m": "[".repeat(10_000) }).to_string();
    let deep = json!({ "m": "[".repeat(9000) + &"]".repeat(9000) }).to_string();
    let lines = [&unfinished, &deep, r#"{"times":90000000}"#, r#"{"m":"[1]"}"#];
    sandbox.write("in.ndjson", lines.join("\n"));
    let program = r#"if .times then "x" * .times | explode else .m |= (fromjson? // .) end"#;
    let ran = sandbox.run(["in.ndjson", "-", "--jq", program, "--rejects", "bad.ndjson"]).await;
    assert_eq!(ran.exits(3).stdout.lines().collect::<Vec<_>>(), [&unfinished, r#"{"m":[1]}"#]);
    assert_eq!(documents(&sandbox.read("bad.ndjson")).len(), 2);
}

#[tokio::test]
async fn a_program_chooses_the_id_the_routing_and_the_index() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let (from, even, odd) = (server.index("jq"), server.index("even"), server.index("odd"));
    from.load_with_ids((0..4).map(|n| (n, format!(r#"{{"n":{n},"price":1.10}}"#)))).await;
    let program = format!(
        r#"._routing = "r" + ._id | ._id = "v2-" + ._id | ._index = ({}[.n % 2] | ltrimstr("t-"))"#,
        json!([even.name(), odd.name()])
    );
    let to = format!("{}/t-{{_index}}", server.url());
    sandbox.run([&from.url(), &to, "--where", ".n > 0", "--jq", &program]).await.exits(0);
    let held = odd.documents().await.into_iter();
    let expected =
        |n| (format!("v2-{n}"), Some(format!("r{n}")), format!(r#"{{"n":{n},"price":1.10}}"#));
    assert_eq!(sorted(held.map(|it| (it.id, it.routing, it.source))), [1, 3].map(expected));
    assert_eq!(even.count().await, 1);
}

#[tokio::test]
async fn none_one_or_several_results_arrive_exactly_once_across_kills() {
    const PROGRAM: &str =
        r#"if .n % 100 == 7 then error("seven") else {n, copy: range(.n % 3)} end"#;
    let results = (0..1500).filter(|n| n % 5 != 0 && n % 100 != 7);
    let results =
        results.flat_map(|n| (0..n % 3).map(move |k| format!(r#"{{"n":{n},"copy":{k}}}"#)));
    let results: Vec<_> = results.collect();
    let job = async |sandbox: &Sandbox, output: &str, seed| {
        sandbox.write("in.ndjson", numbered(1500));
        let command = |program| {
            let flags = ["--where", ".n % 5 != 0", "--rate", "300", "--rejects", "bad.ndjson"];
            sandbox.command(["in.ndjson", output, "--jq", program]).args(flags)
        };
        let state = sandbox.path("state.json").display().to_string();
        with_kills(|| command(PROGRAM), &state, 3, seed).await;
        let counts = job_counts(&state).await;
        assert_eq!((counts.read(), counts.written()), (1500, results.len() as u64));
        assert_eq!(documents(&sandbox.read("bad.ndjson")).len(), 15);

        let name = format!("job-{seed}-{}", std::process::id());
        let changed = command("{n}").args(["--checkpoint", &state, "--job", &name]);
        changed.run().await.exits(1).says("transforms");
    };
    let (first, second, index) = (Sandbox::new(), Sandbox::new(), Server::shared().index("jq"));
    let url = index.url();
    tokio::join!(job(&first, "out.ndjson", 1), job(&second, &url, 2));
    assert_eq!(first.read("out.ndjson").lines().collect::<Vec<_>>(), results);
    assert_eq!(index.sources().await, sorted(results));
}

#[tokio::test]
async fn a_load_and_a_migration_take_programs() {
    let (sandbox, server, loki) = (Sandbox::new(), Server::shared(), TestLoki::start());
    let index = server.index("jq");
    sandbox.write("data.json", numbered(4));
    let flags = "-add -data data.json -where .n>1 -jq {m:(.n,-.n)} -id m";
    load(&sandbox, server.url(), index.name(), flags).run().await.exits(0);
    let ids = index.documents().await.into_iter().map(|document| document.id);
    assert_eq!(sorted(ids), ["-2", "-3", "2", "3"]);

    let logs = index_of(&timed(minutes_ago(5), MILLI, 4, 2)).await;
    let flags = ["--where", r#".app == "a1""#, "--jq", "{n}", "--verify"];
    migrate(&sandbox, &logs, &loki).args(flags).run().await.exits(0);
    let lines: Vec<_> = loki.lines().await.into_iter().map(|line| line.text).collect();
    assert_eq!(lines, [r#"{"n":1}"#, r#"{"n":3}"#]);
}

#[tokio::test]
async fn a_mirror_takes_a_program_only_if_it_keeps_each_document_under_its_id() {
    let (sandbox, server) = (Sandbox::new(), Server::shared());
    let from = server.index("jq");
    from.load_with_ids((0..3).map(|n| (n, json!({ "n": n })))).await;
    for (program, is_refused) in [
        (".n += 1", false),
        (r#"._id += "x""#, true),
        (r#"._routing = "r""#, true),
        ("select(.n > 0)", true),
        ("., .", true),
    ] {
        let to = server.index("jq-mirror");
        let ran = sandbox.run([&from.url(), &to.url(), "--mirror", "--jq", program]).await;
        if is_refused {
            ran.exits(2).says("a mirror takes no transform that changes an id");
        } else {
            ran.exits(0);
            assert_eq!(to.sources().await, [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
        }
    }
}
