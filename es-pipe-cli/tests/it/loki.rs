//! Logs into Loki, when nothing goes wrong with the servers.

use es_pipe_testkit::{Fault, LokiSetup, Proxy, Server, TestLoki};
use serde_json::{Value, json};

use crate::support::logs::{
    MILLI, MINUTE, assert_each_once, index_of, iso, migrate, minutes_ago, timed,
};
use crate::support::{Sandbox, gzip, sorted};

fn ndjson(logs: &[Value]) -> String {
    logs.iter().map(|log| format!("{log}\n")).collect()
}

fn backfill(sandbox: &Sandbox, input: &str, loki: &TestLoki) -> crate::support::Command {
    sandbox.command([input, &format!("loki+{}", loki.url()), "--loki-tenant-id", loki.tenant()])
}

#[tokio::test]
async fn ties_and_twins_all_arrive_from_every_server() {
    let (sandbox, time) = (Sandbox::new(), minutes_ago(20));
    let tie = |n: i64| {
        if n % 2 == 0 {
            json!({ "@timestamp": iso(time), "n": n })
        } else {
            json!({ "@timestamp": iso(time), "log": { "offset": n } })
        }
    };
    let logs: Vec<_> =
        (0..300).map(tie).chain(vec![json!({ "@timestamp": iso(time + MILLI) }); 40]).collect();
    for server in Server::all() {
        let (index, loki) = (server.index("ties"), TestLoki::start());
        index.load(&logs).await;
        migrate(&sandbox, &index, &loki)
            .named("es-pipe")
            .env("ELASTIC_BATCH_SIZE", "50")
            .args(["--verify"])
            .run()
            .await
            .exits(0);
        assert_each_once(&loki, &logs).await;
        let times: Vec<_> = loki.lines().await.iter().map(|line| line.time).collect();
        assert_eq!(times, [vec![time; 300], (0..40).map(|n| time + MILLI + n).collect()].concat());
    }
}

#[tokio::test]
async fn every_spelling_of_a_time_gives_the_exact_instant_in_any_zone() {
    let (sandbox, loki, start) = (Sandbox::new(), TestLoki::start(), minutes_ago(20));
    let times = [start + 123_456_789, start + MINUTE, start + 2 * MINUTE + 5 * MILLI];
    let in_india = jiff::Timestamp::from_nanosecond(times[1].into())
        .unwrap()
        .display_with_offset(jiff::tz::Offset::from_seconds(19_800).unwrap());
    let logs = [
        json!({ "@timestamp": iso(times[0]) }),
        json!({ "@timestamp": in_india.to_string() }),
        json!({ "@timestamp": times[2] / MILLI }),
    ];
    migrate(&sandbox, &index_of(&logs).await, &loki)
        .env("TZ", "America/New_York")
        .run()
        .await
        .exits(0);
    backfill(&sandbox, "-", &loki)
        .stdin(json!({ "@timestamp": start + 3 * MINUTE + 7 }).to_string())
        .run()
        .await
        .exits(0);
    assert_eq!(
        loki.lines().await.iter().map(|line| line.time).collect::<Vec<_>>(),
        [&times[..], &[start + 3 * MINUTE + 7]].concat()
    );
}

#[tokio::test]
async fn labels_stay_text_in_every_push_mode() {
    let odd = "a\"}, b=\"c\\ \n\té\u{0}\u{fffd}";
    let logs = [
        json!({ "@timestamp": iso(minutes_ago(5)), "svc": { "name": odd }, "trace.id": "t1", "message": "hello" }),
    ];
    let (sandbox, index) = (Sandbox::new(), index_of(&logs).await);
    let flags = [
        "--label",
        "svc.name=svc.name",
        "--label",
        "gone=no.such",
        "--static-label",
        "job=a=b",
        "--metadata",
        "trace.id=trace.id",
        "--line-field",
        "message",
    ];
    for mode in ["pb", "gzip", "json"] {
        let loki = TestLoki::start();
        migrate(&sandbox, &index, &loki)
            .env("LOKI_PUSH_MODE", mode)
            .args(flags)
            .args(["--verify"])
            .run()
            .await
            .exits(0);
        let line = loki.lines().await.remove(0);
        assert_eq!(
            (&*line.text, &*line.metadata["trace_id"], &*line.labels["job"]),
            ("hello", "t1", "a=b")
        );
        assert_eq!(
            (&line.labels["svc_name"], line.labels.get("gone")),
            (&odd.replace('\u{fffd}', "?"), None)
        );
        assert_eq!(line.labels["import_month"], iso(line.time)[..7].replace('-', ""));
    }
}

#[tokio::test]
async fn a_record_that_loki_cannot_take_costs_only_itself() {
    let (sandbox, time) = (Sandbox::new(), minutes_ago(5));
    let logs = [
        json!({ "@timestamp": iso(time), "n": 1 }),
        json!({ "@timestamp": iso(time + MILLI), "text": "é".repeat(140_000) }),
        json!({ "@timestamp": iso(time + 2 * MILLI), "n": 2 }),
        json!({ "@timestamp": iso(time + 600 * MINUTE) }),
        json!({ "n": 3 }),
    ];
    let index = index_of(&logs).await;
    for (flags, arrive) in
        [(&[][..], 2), (&["--max-line-bytes", "1MiB"], 2), (&["--truncate-lines"], 3)]
    {
        let loki = TestLoki::start();
        migrate(&sandbox, &index, &loki)
            .args(flags)
            .run()
            .await
            .exits(3)
            .says("it has no @timestamp")
            .says("in the future");
        assert_eq!(
            (loki.lines().await.len(), &sandbox.report()["rejected"]),
            (arrive, &json!(5 - arrive)),
            "{flags:?}"
        );
    }
}

#[tokio::test]
async fn history_that_is_too_old_stops_the_run_and_a_dry_run_warns_of_it() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let index = index_of(&timed(minutes_ago(9 * 1440), MILLI, 30, 3)).await;
    let proxy = Proxy::passing(loki.url());
    let command = || {
        migrate(&sandbox, &index, &loki).env("LOKI_URL", proxy.url()).args(["--label", "app=app"])
    };
    let preview = command().env("DRY_RUN", "1").run().await.exits(0).stdout;
    assert!(
        ["30 lines in 3 streams", "app: 3", "\"n\":0", "reject_old_samples"]
            .iter()
            .all(|part| preview.contains(part)),
        "{preview}"
    );
    let pushes = || proxy.requests().iter().filter(|request| request.method == "POST").count();
    assert_eq!(pushes(), 0);
    command().run().await.exits(1).says("reject_old_samples");
    assert!(pushes() <= 3 && sandbox.report()["rejected"] == 0);
}

#[tokio::test]
async fn a_file_in_any_order_is_sorted_and_a_stream_out_of_order_is_refused_in_part() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let mut logs =
        [timed(minutes_ago(140), MINUTE, 130, 1), timed(minutes_ago(140), MINUTE, 3, 1)].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut logs);
    sandbox.write("app.ndjson.gz", gzip(ndjson(&logs)));
    backfill(&sandbox, "app.ndjson.gz", &loki).args(["--verify"]).run().await.exits(0);
    assert_each_once(&loki, &logs).await;

    let loki = TestLoki::start();
    let logs = [5, 30, 100].map(|minutes| json!({ "@timestamp": iso(minutes_ago(minutes)) }));
    let ran = backfill(&sandbox, "-", &loki).stdin(ndjson(&logs)).run().await;
    // At the turn of a month, the oldest line is in a stream of its own.
    let is_one_stream = logs[0]["@timestamp"].as_str().unwrap()[..7]
        == logs[2]["@timestamp"].as_str().unwrap()[..7];
    assert!(
        !is_one_stream
            || ran.exits(3).says("line 3: it is out of order").stderr.contains("Piped 2 of 3")
    );
}

#[tokio::test]
async fn verify_tells_missing_lines_from_old_ones_that_do_not_show_yet() {
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let index = index_of(
        &[timed(minutes_ago(600), MILLI, 3, 1), timed(minutes_ago(5), MILLI, 3, 1)].concat(),
    )
    .await;
    migrate(&sandbox, &index, &loki)
        .args(["--verify-only"])
        .run()
        .await
        .exits(1)
        .says("1 differ")
        .says("1 are not yet visible");
    migrate(&sandbox, &index, &loki)
        .args(["--verify"])
        .run()
        .await
        .exits(0)
        .says("2 of 2 stream-hours match");
}

#[tokio::test]
async fn verify_counts_many_streams_in_a_few_queries_and_still_tells_each_apart() {
    let (sandbox, time) = (Sandbox::new(), iso(minutes_ago(5)));
    let apps = ["a.c", "abc", "x|y", "x", "(?i)[\"\\", "é\n{$^}+*"];
    let log = |n: usize| json!({ "@timestamp": time, "app": apps[n % 6], "pod": n / 12, "n": n });
    let mut logs: Vec<_> = (0..1800).map(log).collect();
    sandbox.write("logs.ndjson", ndjson(&logs));
    // The total stays the same.
    logs[0]["app"] = "abc".into();
    sandbox.write("other.ndjson", ndjson(&logs));
    let narrow = TestLoki::with(LokiSetup { series_in_a_query: 100, ..LokiSetup::default() });
    for (loki, most_queries) in [(TestLoki::start(), 4), (narrow, 30)] {
        let proxy = Proxy::passing(loki.url());
        let command = |input: &str| {
            let output = format!("loki+{}", proxy.url());
            let command = sandbox.command([input, &output, "--loki-tenant-id", loki.tenant()]);
            command.args(["--label", "app=app", "--label", "pod=pod"])
        };
        command("logs.ndjson").args(["--verify"]).run().await.exits(0).says("900 of 900");
        let queries = proxy.requests().iter().filter(|it| it.path.contains("/query")).count();
        assert!(queries <= most_queries, "{queries} queries");
        let ran = command("other.ndjson").args(["--verify-only"]).run().await;
        ran.exits(1).says("898 of 900").says("2, not 1").says("2, not 3");
    }
}

#[tokio::test]
async fn es2lokis_variables_work_under_its_name() {
    let (sandbox, loki, start) = (Sandbox::new(), TestLoki::start(), minutes_ago(30));
    let index = Server::shared().index("variables");
    index.load((0..10).map(|n| json!({ "at": iso(start + n * MINUTE) }))).await;
    let (down, elastic) = (
        Proxy::start(index.server().url(), |_| Fault::DropBefore),
        Proxy::passing(index.server().url()),
    );
    let pushes = Proxy::passing(loki.url());
    let variables = [
        ("ELASTIC_HOSTS", format!("{},{}", down.url(), elastic.url())),
        ("ELASTIC_USER", "e".into()),
        ("ELASTIC_PASSWORD", "1".into()),
        ("ELASTIC_INDEX", index.name().into()),
        ("ELASTIC_TIMESTAMP_FIELD", "at".into()),
        ("ELASTIC_MAX_DATE", iso(start + 8 * MINUTE)),
        ("ELASTIC_TIMEOUT", "30".into()),
        ("LOKI_URL", pushes.url().into()),
        ("LOKI_USERNAME", "l".into()),
        ("LOKI_PASSWORD", "2".into()),
        ("LOKI_TENANT_ID", loki.tenant().into()),
        ("LOKI_BATCH_SIZE", "200".into()),
        ("LOKI_POOL_LOAD_FACTOR", "0".into()),
        ("LOKI_WAIT_TIMEOUT", "0.01".into()),
        ("STATE_MODE", "db".into()),
        ("STATE_DB_URL", "sqlite://state.db".into()),
        ("STATE_START_OVER", "0".into()),
        ("DRY_RUN", String::new()),
    ];
    let command = || {
        variables
            .iter()
            .fold(sandbox.command([""; 0]).named("es2loki"), |command, (name, value)| {
                command.env(name, value)
            })
    };
    command().run().await.exits(0).says("Piped 8 of 8");
    command().run().await.exits(0).says("Nothing new");
    let logins = |proxy: &Proxy| {
        sorted(
            proxy
                .requests()
                .iter()
                .map(|it| it.header("authorization").map(str::to_owned))
                .collect::<std::collections::BTreeSet<_>>(),
        )
    };
    assert_eq!(
        (logins(&elastic), logins(&pushes)),
        (vec![Some("Basic ZTox".into())], vec![Some("Basic bDoy".into())])
    );
    assert!(
        pushes.requests().len() >= 4
            && sandbox.run(["status", "sqlite://state.db"]).await.stdout.contains(index.name())
    );
    assert_eq!(pushes.requests()[0].header("x-scope-orgid"), Some(loki.tenant()));
    command().env("STATE_START_OVER", "1").run().await.exits(0).says("Piped 8 of 8");
    assert_eq!(loki.lines().await.len(), 8);
}

#[tokio::test]
async fn es2lokis_own_position_is_left_alone_with_a_warning() {
    use sqlx::{Connection, Executor};
    let (sandbox, loki) = (Sandbox::new(), TestLoki::start());
    let index = index_of(&timed(minutes_ago(5), MILLI, 3, 1)).await;
    let url = format!("sqlite://{}", sandbox.write("state.db", "").display());
    let mut database = sqlx::SqliteConnection::connect(&url).await.unwrap();
    database.execute("CREATE TABLE state (id INTEGER, name TEXT, transferred INT, timestamp TEXT, value JSON)").await.unwrap();
    let insert = sqlx::query("INSERT INTO state VALUES (1, ?, 2, '2022-12-03T10:00:00Z', '[1]')");
    insert.bind(index.name()).execute(&mut database).await.unwrap();
    let ran = migrate(&sandbox, &index, &loki)
        .env("STATE_MODE", "db")
        .env("STATE_DB_URL", &url)
        .run()
        .await;
    ran.exits(0).says("2022-12-03T10:00:00Z").says("--since").says("Piped 3 of 3");
    assert_eq!(
        database.fetch_all("SELECT * FROM state WHERE transferred = 2").await.unwrap().len(),
        1
    );
}
