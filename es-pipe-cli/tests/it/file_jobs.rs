//! What people really bring as files, and what a job leaves in the files that it writes.

use std::io::{Read, Write};

use es_pipe_testkit::Server;
use serde_json::json;

use crate::support::{Sandbox, Signal, documents, numbered, until, with_kills};

#[tokio::test]
async fn the_last_file_named_wins_but_under_espipes_name() {
    let sandbox = Sandbox::new();
    sandbox.write("snapshot.ndjson", r#"{"_id":"a","n":1}"#);
    sandbox.write("changes.ndjson", r#"{"_id":"a","n":2}"#);
    for (name, n) in [("es-pipe", 2), ("espipe", 1)] {
        let index = Server::shared().index("file-order");
        let command = sandbox.command(["snapshot.ndjson", "changes.ndjson", &index.url()]);
        command.named(name).run().await.exits(0);
        assert_eq!(index.documents().await[0].json()["n"], n);
    }
}

#[tokio::test]
async fn other_tools_files_load_with_their_ids_and_stay_as_they_are_for_espipe() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("brought"));
    sandbox.write("in/mongo.json", r#"{"_id":{"$oid":"5f"},"at":{"$date":{"$numberLong":"0"}}}"#);
    sandbox.write("in/reply.json", r#"{"took":1,"hits":{"hits":[{"_id":"h","_source":{"n":1}}]}}"#);
    sandbox.write("in/access.log", "one\ntwo\n");
    sandbox.run(["in", &index.url()]).await.exits(0).says("Piped 4 of 4");
    let stored = index.documents().await;
    let source = |id: &str| stored.iter().find(|document| document.id == id).unwrap().json();
    assert_eq!(
        [source("5f"), source("h")],
        [json!({"at": "1970-01-01T00:00:00Z"}), json!({"n": 1})]
    );

    let kept = sandbox.command(["in/*", "-"]).named("espipe").run().await.exits(0).documents();
    assert_eq!((&kept[0]["content"]["body"], &kept[2]["took"]), (&json!("one\ntwo\n"), &json!(1)));
    let by_hand =
        sandbox.run(["in/mongo.json", "-", "--id-field", "_id.$oid", "--keep", "none"]).await;
    assert_eq!(by_hand.exits(0).documents(), [json!({"_id": "5f"})]);
}

#[tokio::test]
async fn a_skipped_file_and_a_rejected_row_name_their_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "1,Ada\n2,Bo\n");
    sandbox.write("in/b.csv", b"name\n\xe9\n");
    let ran = sandbox.run(["in", "-"]).await.exits(3);
    ran.says("pass --columns NAME,NAME,…, or pass --header-row 1").says("pass --encoding");
}

#[tokio::test]
async fn a_number_typed_as_text_in_a_sheet_is_pointed_out() {
    let sheet = crate::support::repository().join("es-pipe-cli/tests/fixtures/mixed.xlsx");
    let sandbox = Sandbox::new();
    let command = || sandbox.command([sheet.to_str().unwrap(), "-"]);
    let ran = command().run().await.exits(0).says("pass --types qty=float");
    assert_eq!(ran.documents(), [json!({ "qty": 7 }), json!({ "qty": "1 250" })]);
    let ran = command().args(["--types", "qty=float"]).run().await.exits(0).never_says("warning");
    assert_eq!(ran.documents()[1], json!({ "qty": 1250 }));
    let ran = command().named("espipe").run().await.exits(0);
    assert!(ran.documents()[0]["content"]["body"].is_string());
}

#[tokio::test]
async fn a_password_that_runs_into_the_path_is_shown_nowhere() {
    // Each reads as this machine, in a spelling that could as well be a user's name.
    for login in ["2130706433:1/SECRET", "2130706433:1/SECRET?x", "ada:x/SECRET", "u:a@0:1/SECRET"]
    {
        let sandbox = Sandbox::new();
        let url = format!("http://{login}@localhost:1/a.csv");
        let flags = ["--retry-for", "0", "--report", "report.json", "--checkpoint", "jobs.json"];
        let ran = sandbox.command([&url, "out.ndjson"]).args(flags).run().await;
        assert_ne!(ran.never_says("SECRET").code, 0);
        assert!(sandbox.files().iter().all(|name| !sandbox.read(name).contains("SECRET")));
    }
}

#[tokio::test]
async fn a_run_that_rejects_everything_leaves_the_output_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.ndjson", "oops\n");
    for (output, fields) in [("a.ndjson.gz", "n"), ("b.csv", "n"), ("c.csv", "")] {
        sandbox.write(output, "old");
        let fields = ["--fields", fields].into_iter().filter(|_| !fields.is_empty());
        let command = || sandbox.command(["bad.ndjson", output]).args(fields.clone());
        command().run().await.exits(3).says("is left as it was");
        for code in [3, 0] {
            command().args(["--checkpoint", "jobs.json", "--job", output]).run().await.exits(code);
        }
        assert_eq!(sandbox.read(output), "old");
    }
    sandbox.command(["-", "c.csv", "--overwrite"]).stdin("").run().await.exits(0);
    assert_eq!(sandbox.read("c.csv"), "");
}

#[tokio::test]
async fn a_table_finds_its_columns_in_all_the_records() {
    let text = "{\"a\":1}\n{}\n{\"_id\":\"x\",\"b\":{\"c\":\"=1\",\"d\":[1]},\"b.c\":null,\"a\":\"p\\nq\"}\n";
    let expected = "a,_id,b.c,b.d,b.c (2)\n1,,,,\n,,,,\n\"p\nq\",x,'=1,[1],\n";
    let sandbox = Sandbox::new();
    sandbox.command(["-", "out.csv"]).stdin(text).run().await.exits(0);
    let printed = sandbox.command(["-", "-", "--output-format", "csv"]).stdin(text).run().await;
    assert_eq!([sandbox.read("out.csv"), printed.exits(0).stdout], [expected; 2]);
    assert_eq!(sandbox.files(), ["out.csv"]);
}

#[tokio::test]
async fn such_a_table_resumes_after_kills_and_gains_columns_later() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", numbered(1500));
    let checkpoint = sandbox.path("jobs.json").display().to_string();
    let command = || sandbox.command(["in.ndjson", "out.csv.gz", "--rate", "500"]);
    with_kills(command, &checkpoint, 2, 1).await.exits(0);
    sandbox.write("in.ndjson", numbered(1500) + "{\"late\":true}\n");
    with_kills(command, &checkpoint, 0, 1).await.exits(0);

    let (mut table, file) = (String::new(), std::fs::File::open(sandbox.path("out.csv.gz")));
    flate2::read::MultiGzDecoder::new(file.unwrap()).read_to_string(&mut table).unwrap();
    let rows: String = (0..1500).map(|n| format!("{n},\n")).collect();
    assert!(table == format!("n,late\n{rows},true\n"));

    sandbox.write("out.csv.gz", crate::support::gzip("n\n7\n"));
    with_kills(command, &checkpoint, 0, 1).await.exits(1).says("--start-over");
}

#[tokio::test]
async fn a_resume_repeats_no_reject_after_another_job_has_added_to_the_file() {
    use es_pipe_core::{Record, Sink, SinkContext};

    let sandbox = Sandbox::new();
    for name in ["bad.ndjson", "bad.ndjson.gz"] {
        let open = async |token: &str, state| {
            let mut sink = es_pipe_sinks::RejectsFile::at(sandbox.path(name));
            let context = SinkContext::default().with_job_token(token).with_saved_state(state);
            sink.open(&context).await.map(|()| sink).unwrap()
        };
        let entry = |n: u32| Record::from_value(&json!({ "n": n })).unwrap();
        let killed = open("a", None).await;
        killed.write(&[entry(0)]).await.unwrap();
        let saved = killed.flush().await.unwrap();
        killed.write(&[entry(1)]).await.unwrap();
        drop(killed);
        for (token, state, entries) in [("b", None, vec![2]), ("a", saved, vec![1, 0, 2])] {
            let sink = open(token, state).await;
            sink.write(&entries.into_iter().map(entry).collect::<Vec<_>>()).await.unwrap();
            sink.flush().await.unwrap();
            sink.finish().await.unwrap();
        }
        let kept = sandbox.run([name, "-"]).await.exits(0).stdout;
        assert_eq!(documents(&kept), [0, 1, 2, 0, 2].map(|n| json!({ "n": n })));
    }
    assert_eq!(sandbox.files(), ["bad.ndjson", "bad.ndjson.gz"]);
}

#[tokio::test]
async fn a_followed_log_reaches_an_index_once_through_kills_and_rotations() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("follow"));
    index.create(json!({})).await;
    let command =
        || sandbox.command(["app.log", &index.url(), "--follow", "--checkpoint", "jobs.json"]);
    let mut written = 0;
    let mut write = |count| {
        let log = std::fs::File::options().create(true).append(true).open(sandbox.path("app.log"));
        let lines: String = (written..written + count).map(|n| format!("line {n}\n")).collect();
        log.unwrap().write_all(lines.as_bytes()).unwrap();
        written += count;
        written
    };
    for round in 0..4 {
        let (running, count) = (command().spawn(), write(50));
        until("the lines", async || index.count().await >= count).await;
        write(20);
        running.kill().await;
        write(5);
        let (log, rotated) = (sandbox.path("app.log"), sandbox.path(format!("app.log.{round}")));
        match round % 2 {
            0 => std::fs::rename(log, rotated).unwrap(),
            _ => std::fs::copy(&log, rotated).and_then(|_| std::fs::write(log, "")).unwrap(),
        }
    }
    let (running, count) = (command().spawn(), write(1));
    until("the lines", async || index.count().await >= count).await;
    running.signal(Signal::SIGTERM);
    running.wait().await.exits(143);
    let expected = (0..count).map(|n| format!(r#"{{"message":"line {n}"}}"#));
    assert_eq!(crate::support::sorted(index.sources().await), crate::support::sorted(expected));

    sandbox.run(["app.log", "out.ndjson", "--follow"]).await.exits(2).says("write to stdout");
    sandbox.run([&index.url(), "-", "--follow"]).await.exits(2).says("add --changes");
}
