//! Files and stdout as the output, and the stock transforms on the way.

use std::io::Read;

use es_pipe_testkit::logs_ndjson;

use crate::support::{BINARY, Sandbox, numbered};

#[tokio::test]
async fn compressed_outputs_hold_the_lines_as_they_were() {
    let (sandbox, text) = (Sandbox::new(), logs_ndjson(3000, 1) + "{ \"n\": 1.10, \"_id\": 7 }\n");
    for output in ["out.ndjson.gz", "out.ndjson.zst"] {
        sandbox.command(["-", output]).stdin(&*text).run().await.exits(0);
    }
    let (mut gunzipped, open) =
        (String::new(), |name| std::fs::File::open(sandbox.path(name)).unwrap());
    flate2::read::MultiGzDecoder::new(open("out.ndjson.gz"))
        .read_to_string(&mut gunzipped)
        .unwrap();
    assert!(
        gunzipped == text && zstd::decode_all(open("out.ndjson.zst")).unwrap() == text.as_bytes()
    );
}

#[tokio::test]
async fn an_existing_file_is_replaced_only_by_a_whole_run() {
    let sandbox = Sandbox::new();
    sandbox.write("out.ndjson", "old\n");
    sandbox.write("cut.json", "[{\"n\":1},");
    std::os::unix::fs::symlink("out.ndjson", sandbox.path("link.ndjson")).unwrap();
    sandbox.run(["cut.json", "out.ndjson"]).await.exits(1).says("cut off");
    sandbox.run(["missing.json", "out.ndjson"]).await.exits(1).says("missing.json");
    sandbox.run(["link.ndjson", "out.ndjson"]).await.exits(2);
    assert_eq!((sandbox.read("out.ndjson"), sandbox.files().len()), ("old\n".into(), 3));
}

#[tokio::test]
async fn a_full_disk_is_a_failure() {
    Sandbox::new()
        .command(["-", "/dev/full"])
        .stdin(numbered(5))
        .run()
        .await
        .exits(1)
        .says("No space left");
}

#[tokio::test]
async fn a_reader_that_goes_away_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("big.ndjson", numbered(200_000));
    let ran = sandbox
        .program("bash", ["-o", "pipefail", "-c", "\"$0\" big.ndjson - | head -1", BINARY])
        .run()
        .await
        .exits(141);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("{\"n\":0}\n", ""));
}

#[tokio::test]
async fn cells_that_a_spreadsheet_would_run_stay_text() {
    let sandbox = Sandbox::new();
    let text = r#"{"_id":"a","x":"=1+1","y":{"n":-1.10},"z":"a,\"b\""}"#;
    sandbox
        .command(["-", "out.csv", "--fields", "_id,x,y.n,z,none"])
        .stdin(text)
        .run()
        .await
        .exits(0);
    assert_eq!(
        sandbox.read("out.csv").lines().collect::<Vec<_>>(),
        ["_id,x,y.n,z,none", r#"a,'=1+1,-1.10,"a,""b""","#]
    );
}

#[tokio::test]
async fn transforms_edit_only_what_they_name() {
    let text = "{\"user\":{\"id\":7,\"pw\":\"x\"},\"a.b\":1.10,\"big\":123456789012345678901234567890}\n{\"user\":{\"id\":\"\"}}";
    let flags = [
        "--id-field",
        "user.id",
        "--rename",
        "a.b=price",
        "--drop",
        "user.pw",
        "--set",
        "env=prod",
    ];
    let ran = Sandbox::new()
        .command(["-", "-"])
        .args(flags)
        .stdin(text)
        .run()
        .await
        .exits(3)
        .says("line 2");
    assert_eq!(
        ran.stdout,
        "{\"_id\":\"7\",\"user\":{\"id\":7},\"big\":123456789012345678901234567890,\"price\":1.10,\"env\":\"prod\"}\n"
    );
}

#[tokio::test]
async fn an_export_with_no_record_empties_a_file_only_when_told_to() {
    let sandbox = Sandbox::new();
    sandbox.write("in.ndjson", "{\"n\":1}\n");
    for output in ["a.ndjson", "a.ndjson.gz", "a.csv", "b.csv --fields n", "a.parquet"] {
        let name = output.split(' ').next().unwrap();
        let run = async |flags: &str| {
            sandbox.run(format!("in.ndjson {output} {flags}").split_whitespace()).await
        };
        let bytes = || std::fs::read(sandbox.path(name)).unwrap();
        run("").await.exits(0);
        let before = bytes();
        run("--where false").await.exits(1).says("pass --overwrite");
        assert_eq!(bytes(), before, "{output}");
        run("--where false --overwrite").await.exits(0);
        assert_ne!(bytes(), before, "{output}");
        run("--where false").await.exits(0);
    }
}
