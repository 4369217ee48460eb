//! Files into an index, through a proxy that injects faults.

use std::time::Duration;

use es_pipe_testkit::{Fault, Proxy, Reply, Request, Server, TestIndex};
use serde_json::json;

use crate::support::{Ran, Sandbox, Signal, numbered, sorted_lines};

async fn load(
    text: &str,
    flags: &[&str],
    mut fault: impl FnMut(usize, &Request) -> Fault + Send + 'static,
) -> (Ran, Sandbox, TestIndex) {
    let (sandbox, index) = (Sandbox::new(), Server::shared().index("faults"));
    index.create(json!({})).await;
    let proxy = Proxy::start(index.server().url(), move |request| {
        request.bulk_number().map_or(Fault::Pass, |number| fault(number, request))
    });
    sandbox.write("a.ndjson", text);
    let ran = sandbox
        .command(["a.ndjson", &proxy.url_of(&index), "--report", "report.json"])
        .args(flags)
        .run()
        .await;
    (ran, sandbox, index)
}

fn with_ids(count: usize, ids: usize) -> String {
    (0..count).map(|n| format!("{{\"_id\":{},\"n\":{n}}}\n", n % ids)).collect()
}

#[tokio::test]
async fn passing_faults_of_every_kind_lose_nothing() {
    let fault = |number, _: &Request| match number {
        0 => Fault::status(429),
        2 => Fault::reply(502, "<html>Bad Gateway</html>"),
        4 => Fault::status(503),
        6 => Fault::status(504),
        8 => Fault::DropBefore,
        10 => Fault::DropAfter,
        12 => Fault::StallMidway,
        14 => Fault::CutMidway,
        16 => Fault::fail_items([0, 3], 429),
        _ => Fault::Pass,
    };
    let (ran, sandbox, index) =
        load(&with_ids(200, 200), &["--batch-size", "10", "--timeout", "3s"], fault).await;
    ran.exits(0);
    assert_eq!(
        (&sandbox.report()["written"], &sandbox.report()["maybe_duplicated"]),
        (&json!(200), &json!(0))
    );
    assert_eq!(index.sources().await, sorted_lines(&numbered(200)));
}

#[tokio::test]
async fn only_what_failed_is_resent_and_possible_duplicates_are_counted() {
    let fault = |number, _: &Request| match number {
        0 => Fault::fail_items([1, 2], 429),
        1 => Fault::DropAfter,
        _ => Fault::Pass,
    };
    let (ran, sandbox, index) = load(&numbered(10), &["--generate-id", "false"], fault).await;
    ran.exits(1).says("2 maybe stored twice");
    assert_eq!((index.count().await, &sandbox.report()["maybe_duplicated"]), (12, &json!(2)));
}

#[tokio::test]
async fn the_last_of_one_id_wins_under_delays_and_retries() {
    for action in ["index", "upsert"] {
        let mut random = fastrand::Rng::with_seed(7);
        let fault = move |_, request: &Request| match random.u8(..8) {
            0 => Fault::DelayBefore(Duration::from_millis(150)),
            1 => Fault::fail_items([random.usize(..request.bulk_items().len())], 429),
            _ => Fault::Pass,
        };
        let (ran, _, index) =
            load(&with_ids(150, 13), &["--batch-size", "20", "--action", action], fault).await;
        ran.exits(0);
        assert_eq!(
            index.sources().await,
            sorted_lines(&numbered(150)[numbered(137).len()..]),
            "{action}"
        );
    }
}

#[tokio::test]
async fn upserts_of_one_id_share_requests_and_end_as_they_would_one_by_one() {
    let line = |n: usize| match n % 700 {
        600 => json!({ "_id": 1, "n": n, "parts": null }).to_string() + "\n",
        _ => {
            json!({ "_id": 1, "n": n, "parts": { format!("p{}", n / 150): n } }).to_string() + "\n"
        }
    };
    let (sender, requests) = std::sync::mpsc::channel();
    let fault = move |number, request: &Request| {
        sender.send(()).unwrap();
        let last = request.bulk_items().len() - 1;
        if number % 2 == 0 { Fault::fail_items([last * 9 / 10], 429) } else { Fault::Pass }
    };
    let text: String = (0..2000).map(line).collect();
    let flags = ["--action", "upsert", "--batch-size", "700", "--timeout", "4m"];
    let (ran, _, index) = load(&text, &flags, fault).await;
    ran.exits(0);
    let parts =
        json!({ "p8": 1349, "p9": 1499, "p10": 1649, "p11": 1799, "p12": 1949, "p13": 1999 });
    assert_eq!(index.documents().await[0].json(), json!({ "n": 1999, "parts": parts }));
    assert!(requests.try_iter().count() <= 20);
}

#[tokio::test]
async fn a_409_that_is_no_version_conflict_is_neither_skipped_nor_taken_for_stored() {
    let fault = |_, _: &Request| Fault::FailItems {
        positions: vec![1],
        status: 409,
        error: json!({ "type": "status_exception", "reason": "the model is not deployed" }),
    };
    let flags = ["--action", "create", "--on-conflict", "skip", "--checkpoint", "state.json"];
    load(&numbered(3), &flags, fault).await.0.exits(1).says("not deployed");
}

#[tokio::test]
async fn a_request_that_is_too_large_is_halved_down_to_the_culprit() {
    let text =
        format!("{}{}\n{}", numbered(300), json!({ "big": "x".repeat(3000) }), numbered(300));
    let fault = |_, request: &Request| {
        if request.body.len() > 2000 { Fault::reply(413, "") } else { Fault::Pass }
    };
    let (ran, _, index) = load(&text, &[], fault).await;
    ran.exits(3).says("line 301").says("413");
    assert_eq!(index.count().await, 600);
}

#[tokio::test]
async fn an_outage_or_a_reply_that_does_not_add_up_is_a_failure_and_rejects_nothing() {
    type MakeFault = fn() -> Fault;
    let faults: [(MakeFault, &str); 7] = [
        (|| Fault::status(503), "gave up after"),
        (|| Fault::status(401), "401"),
        (|| Fault::status(403), "403"),
        (|| Fault::status(500), "500"),
        (|| Reply::new(301, "").header("location", "/elsewhere").into(), "redirect"),
        (|| Fault::reply(200, "<html>Please log in</html>"), "Please log in"),
        (
            || Fault::rewrite_json(|reply| drop(reply["items"].as_array_mut().unwrap().pop())),
            "4 items for 5",
        ),
    ];
    for (fault, cause) in faults {
        let (ran, sandbox, _) =
            load(&numbered(5), &["--retry-for", "300ms"], move |_, _| fault()).await;
        ran.exits(1).says(cause);
        assert_eq!(
            (&sandbox.report()["unfinished"], sandbox.files().len()),
            (&json!(5), 2),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn a_write_block_ends_the_run_on_every_server() {
    for server in Server::all() {
        let (sandbox, index) = (Sandbox::new(), server.index("blocked"));
        index.create(json!({ "settings": { "index.blocks.write": true } })).await;
        sandbox.command(["-", &index.url()]).stdin(numbered(5)).run().await.exits(1).says("block");
        assert_eq!(sandbox.files(), [""; 0]);
    }
}

#[tokio::test]
async fn max_rejects_ends_the_run_and_the_named_file_has_them() {
    let flags = ["--max-rejects", "2", "--rejects", "bad.ndjson", "--batch-size", "5"];
    let (ran, sandbox, _) = load(&"oops\n".repeat(5000), &flags, |_, _| Fault::Pass).await;
    ran.exits(1).says("more than 2 records were rejected");
    assert_eq!(sandbox.report()["rejected"], sandbox.read("bad.ndjson").lines().count());
    assert!(sandbox.report()["read"].as_u64() < Some(100));
}

#[tokio::test]
async fn a_signal_drains_what_is_in_flight_and_reports_true_counts() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let (sandbox, index) = (Sandbox::new(), Server::shared().index("signal"));
        let proxy =
            Proxy::start(index.server().url(), |_| Fault::DelayAfter(Duration::from_millis(300)));
        sandbox.write("a.ndjson", numbered(100_000));
        let running = sandbox
            .command([
                "a.ndjson",
                &proxy.url_of(&index),
                "--batch-size",
                "50",
                "--report",
                "report.json",
            ])
            .spawn();
        proxy.wait_for(Request::is_bulk).await;
        running.signal(signal);
        running.wait().await.exits(code);
        assert_eq!(sandbox.report()["written"], index.count().await);
        assert_ne!(sandbox.report()["written"], 0);
    }
}

#[tokio::test]
async fn a_second_signal_does_not_wait_for_a_stalled_server() {
    let sandbox = Sandbox::new();
    let proxy = Proxy::start(Server::shared().url(), |request| {
        if request.is_bulk() { Fault::Stall } else { Fault::Pass }
    });
    let running = sandbox
        .command(["-", &format!("{}/stalled", proxy.url()), "--report", "report.json"])
        .stdin(numbered(5))
        .spawn();
    proxy.wait_for(Request::is_bulk).await;
    running.signal(Signal::SIGINT);
    running.wait_for_stderr("a second signal").await;
    running.signal(Signal::SIGINT);
    running.wait().await.exits(130).says("without waiting");
    assert_eq!(sandbox.report()["written"], 0);
}
