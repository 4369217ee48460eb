//! Usage, mistakes, and what a run says about itself.

use es_pipe_testkit::{Fault, Proxy, Server};

use crate::support::{Sandbox, documents, numbered, until};

#[tokio::test]
async fn bad_usage_exits_2_and_touches_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ndjson", numbered(1));
    for (arguments, advice) in [
        ("a.ndjson", "an input and an output"),
        ("migrat", "did you mean `es-pipe migrate`"),
        ("mirror a b", "write `es-pipe OLD/INDEX NEW/INDEX --mirror`"),
        ("--input=a.ndjson --output=b", "write `es-pipe INPUT OUTPUT`"),
        ("a.ndjson - --where .n=='a'", "double quotes"),
        ("a.ndjson out.ndjson --mirror", "leave out --mirror"),
        ("a.ndjson nightly --with-definitions", "ends in /"),
        ("a.ndjson http://127.0.0.1:9", "9/{_index}"),
        ("-q load -", "a command comes before any flag"),
        ("a.ndjson out.ndjson --batch-size 0", "--batch-size"),
        ("a.ndjson out.ndjson --template _okf", "applies only to an index"),
        ("a.ndjson out.ndjson --query x", "applies only to an index as the input"),
        ("a.ndjson out.ndjson --types n=int", "applies only to CSV"),
        ("a.ndjson out.parquet.gz", "name it .parquet"),
        ("a.ndjson a.ndjson", "input"),
        ("a.ndjson out.ndjson --checkpoint out.ndjson", "names the output"),
        ("a.ndjson out.ndjson --shard 0/2", "{shard}"),
        ("a.ndjson - --shard 2/2", "numbered from 0"),
        ("- out.ndjson --checkpoint state.json", "stdin cannot resume"),
        ("- - --shard 0/2", "cannot be split"),
        ("a.ndjson http://127.0.0.1:9/Logs", "lowercase"),
        ("a.ndjson htp://127.0.0.1:9/logs", "htp:// is not known"),
        ("es+http://127.0.0.1:9/logs - --since yesterday", "is not a time"),
    ] {
        sandbox.run(arguments.split(' ')).await.exits(2).says(advice);
        assert_eq!(
            (sandbox.files(), sandbox.read("a.ndjson")),
            (vec!["a.ndjson".into()], numbered(1)),
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn a_run_that_stands_still_says_why() {
    let (sandbox, down) = (
        Sandbox::new(),
        Proxy::start(Server::shared().url(), |_| Fault::reply(503, "down for repair")),
    );
    let command = sandbox.command(["-", &format!("loki+{}", down.url()), "--retry-for", "1s"]);
    command.stdin("{\"@timestamp\":1740830400}\n").run().await.exits(1).says("trying again: POST");
}

#[tokio::test]
async fn json_logs_are_one_object_a_line() {
    let ran = Sandbox::new()
        .command(["-", "-", "--log-format", "json"])
        .stdin("{}\noops\n")
        .run()
        .await
        .exits(3);
    let lines = documents(&ran.stderr);
    assert_eq!((&lines[0]["event"], &lines[0]["line"]), (&"rejected".into(), &2.into()));
    assert!(lines.iter().any(|line| line["event"] == "summary" && line["written"] == 1));
}

#[tokio::test]
async fn a_long_run_serves_metrics_and_prints_progress() {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("metrics"));
    let address = format!("127.0.0.1:{}", es_pipe_testkit::launch::free_port().unwrap());
    let mut running = sandbox.command(["-", &index.url(), "--metrics", &address]).spawn();
    running.feed(numbered(7)).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let scrape = async || {
        client.get(format!("http://{address}/metrics")).send().await.ok()?.text().await.ok()
    };
    until("the counter", async || {
        scrape().await.is_some_and(|text| {
            text.lines().any(|line| line.contains("written") && line.ends_with(" 7"))
        })
    })
    .await;
    assert!(scrape().await.unwrap().contains("_seconds_bucket{le=\"+Inf\"} 1"));
    running.wait_for_stderr("7").await;
    running.close_stdin();
    running.wait().await.exits(0);
}

#[tokio::test]
async fn completions_and_the_man_page_cover_every_command() {
    for arguments in [&["--completions", "bash"][..], &["--completions", "zsh"], &["--man"]] {
        let text = Sandbox::new().run(arguments).await.exits(0).stdout.replace("\\-", "-");
        assert!(
            ["--batch-size", "--keep-last", "--loki-url", "--json"]
                .iter()
                .all(|flag| text.contains(flag)),
            "{arguments:?}"
        );
    }
}

#[tokio::test]
async fn short_help_fits_a_screen_and_opens_with_examples() {
    for (arguments, most_lines, example) in [
        ("-h", 40, "es-pipe logs.ndjson http://localhost:9200/logs"),
        ("help", 40, "es-pipe logs.ndjson"),
        ("help load", 60, "es-pipe load -url http://localhost:9200"),
        ("migrate -h", 60, "es-pipe migrate --elastic-index"),
    ] {
        let help = Sandbox::new().run(arguments.split(' ')).await.exits(0).stdout;
        let opening: String = help.lines().take(6).collect();
        assert!(help.lines().count() <= most_lines && opening.contains(example), "{help}");
    }
}

#[tokio::test]
async fn the_version_names_es_pipe_under_any_name_and_a_file_called_help_is_piped() {
    let sandbox = Sandbox::new();
    for (name, argument) in [("es-pipe", "version"), ("espipe", "--version"), ("es2loki", "-V")] {
        let ran = sandbox.command([argument]).named(name).run().await.exits(0);
        assert_eq!(ran.stdout, format!("es-pipe {}\n", env!("CARGO_PKG_VERSION")));
    }
    sandbox.write("help", numbered(2));
    assert_eq!(sandbox.run(["help", "-", "--format=ndjson"]).await.exits(0).stdout, numbered(2));
}
