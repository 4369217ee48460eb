//! A point of an index stores what has changed, and gives back the whole index.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_testkit::{Fault, Proxy, Request, Server, TestIndex, User, log_lines, unique_name};
use serde_json::json;

use super::{Documents, bytes_in, fill, numbered_index, parts, point_names, restored};
use crate::mirror::{contents, delete, put, routed, try_to_write, write};
use crate::support::{Ran, Sandbox, sorted};

/// A folder, with what each of its points must give.
struct Nights {
    sandbox: Sandbox,
    expected: Vec<Documents>,
}

impl Nights {
    fn new() -> Self {
        Self { sandbox: Sandbox::new(), expected: Vec::new() }
    }

    async fn try_to_back_up(&self, input: &str, flags: &str) -> Ran {
        let command = self.sandbox.command([input, "nightly/", "--report", "report.json"]);
        command.args(flags.split_whitespace()).run().await
    }

    async fn back_up(&mut self, index: &TestIndex, flags: &str) -> Ran {
        let ran = self.try_to_back_up(&index.url(), flags).await.exits(0);
        self.expected.push(contents(index).await);
        ran
    }

    /// The documents and deletes that the last run read.
    fn read(&self) -> u64 {
        self.sandbox.report()["read"].as_u64().unwrap()
    }

    async fn latest(&self) -> Documents {
        restored(self.sandbox.command(["nightly/", "-"])).await
    }

    async fn assert_each_is_exact(&self) {
        let mut found = Vec::new();
        for name in point_names(self.sandbox.command(["status", "nightly/"])).await {
            found.push(restored(self.sandbox.command(["nightly/", "-", "--at", &name])).await);
        }
        assert_eq!(found, self.expected);
    }
}

fn is_page(request: &Request) -> bool {
    request.path.ends_with("_search") && request.json()["size"].as_u64() > Some(0)
}

#[tokio::test]
async fn every_server_gives_exact_points_from_its_changes_alone() {
    for server in Server::all().into_iter().chain([Server::legacy()]) {
        let mut nights = Nights::new();
        let index = numbered_index(&server, 60).await;
        nights.back_up(&index, "--verify").await.says("60 of 60");
        server.ok("DELETE", &format!("{}/_doc/7", index.name()), None).await;
        for path in ["8", "new", "new-too?routing=r"] {
            let path = format!("{}/_doc/{path}", index.name());
            server.ok("PUT", &path, Some(json!({ "n": -1 }))).await;
        }
        nights.back_up(&index, "--verify").await.says("61 of 61");
        assert_eq!(nights.read(), 4, "{}", server.version().await);
        nights.back_up(&index, "").await;
        assert_eq!(nights.read(), 0);
        nights.assert_each_is_exact().await;
    }
}

#[tokio::test]
async fn half_a_percent_of_changes_costs_under_three_percent_of_the_bytes() {
    const LOGS: usize = 20_000;
    let (nights, index) = (Nights::new(), Server::shared().index("history"));
    index.create(json!({})).await;
    index.load_with_ids(log_lines(1).take(LOGS).enumerate()).await;
    let replied = Arc::new(AtomicUsize::new(0));
    let tally = Arc::clone(&replied);
    let proxy = Proxy::start(index.server().url(), move |_| {
        let tally = Arc::clone(&tally);
        Fault::rewrite(move |reply| {
            tally.fetch_add(reply.body.len(), Ordering::Relaxed);
        })
    });
    let bytes_so_far = async || {
        nights.try_to_back_up(&proxy.url_of(&index), "").await.exits(0);
        [replied.load(Ordering::Relaxed), bytes_in(&nights.sandbox.path("nightly"))]
    };
    let first = bytes_so_far().await;
    let change = |(nth, log): (usize, String)| match nth % 3 {
        0 => put(LOGS + nth, serde_json::from_str(&log).unwrap()),
        1 => put(nth * 200, serde_json::from_str(&log).unwrap()),
        _ => delete(nth * 200),
    };
    write(&index, log_lines(2).take(LOGS / 200).enumerate().map(change)).await;
    let both = bytes_so_far().await;
    for (first, both) in first.into_iter().zip(both) {
        assert!((both - first) * 100 < first * 3, "{first} bytes, and then {}", both - first);
    }
}

#[tokio::test]
async fn a_recreated_or_restarted_index_gets_a_new_base() {
    let (mut nights, server) = (Nights::new(), Server::shared());
    let index = numbered_index(&server, 30).await;
    nights.back_up(&index, "").await;
    server.ok("DELETE", index.name(), None).await;
    fill(&index, 30).await;
    write(&index, [put(1, json!({ "n": "1" })), delete(2)]).await;
    nights.back_up(&index, "").await.says("it was recreated");
    for step in ["_close", "_open"] {
        server.ok("POST", &format!("{}/{step}", index.name()), None).await;
    }
    nights.back_up(&index, "").await.says("failed over or restarted");
    nights.back_up(&index, "--full").await;
    assert_eq!(nights.read(), 29);
    nights.assert_each_is_exact().await;
}

#[tokio::test]
async fn a_failover_during_a_run_makes_it_read_the_index_again() {
    let (nights, index) = (Nights::new(), numbered_index(&Server::shared(), 30).await);
    let mut has_read = false;
    let proxy = Proxy::start(index.server().url(), move |request| {
        has_read |= is_page(request);
        if !has_read || !request.path.starts_with("/_cluster/state/metadata/t-") {
            return Fault::Pass;
        }
        Fault::rewrite_json(|state| {
            for index in state["metadata"]["indices"].as_object_mut().unwrap().values_mut() {
                index["primary_terms"]["0"] = 9.into();
            }
        })
    });
    nights.try_to_back_up(&proxy.url_of(&index), "").await.exits(0).says("failed over");
    assert_eq!((nights.read(), nights.latest().await), (60, contents(&index).await));
}

#[tokio::test]
async fn a_stream_rolls_over_and_loses_an_index_without_being_read_again() {
    let (mut nights, server) = (Nights::new(), Server::shared());
    let stream = server.adopt(&unique_name("stream"));
    let (name, template) = (stream.name(), format!("_index_template/{}", stream.name()));
    let settings = json!({ "settings": { "number_of_replicas": 0 } });
    let body = json!({ "index_patterns": [name], "data_stream": {}, "template": settings });
    server.ok("PUT", &template, Some(body)).await;
    let add = async |ids: std::ops::Range<u32>| {
        for id in ids {
            let event = json!({ "@timestamp": "2025-01-01", "n": id });
            server.ok("POST", &format!("{name}/_create/{id}?refresh=true"), Some(event)).await;
        }
    };
    add(0..4).await;
    nights.back_up(&stream, "--verify").await;
    let rolled = server.ok("POST", &format!("{name}/_rollover"), None).await;
    let oldest = rolled["old_index"].as_str().unwrap();
    add(4..9).await;
    server.ok("DELETE", &format!("{oldest}/_doc/0"), None).await;
    nights.back_up(&stream, "--verify").await;
    assert_eq!(nights.read(), 6);
    server.ok("DELETE", oldest, None).await;
    nights.back_up(&stream, "--verify").await;
    assert_eq!(nights.read(), 0);
    nights.assert_each_is_exact().await;
    let named = nights.sandbox.run([&format!("nightly/{name}"), "-"]).await.exits(0);
    assert_eq!(named.documents().len(), 5);
    drop(stream);
    server.request("DELETE", &template, None).await;
}

#[tokio::test]
async fn a_part_of_an_index_or_a_changed_one_gets_exact_points_too() {
    let server = Server::shared();
    let index = numbered_index(&server, 10).await;
    let (whole, filtered) = (unique_name("whole"), unique_name("filtered"));
    let below_5 = json!({ "filter": { "range": { "n": { "lt": 5 } } } });
    server.ok("PUT", &format!("{}/_alias/{whole}", index.name()), Some(json!({}))).await;
    server.ok("PUT", &format!("{}/_alias/{filtered}", index.name()), Some(below_5)).await;
    // The name, the flags, and then the second point's documents and what its run read.
    let jobs = [
        (&*whole, "", 9, 2),
        (&*filtered, "", 3, 3),
        (index.name(), "--query n:<5", 3, 3),
        (index.name(), "--query n:<5 --checkpoint jobs.json", 3, 3),
        (index.name(), "--where .n<5", 3, 9),
        (index.name(), "--checkpoint jobs.json", 9, 2),
    ]
    .map(|job| (Nights::new(), job));
    for (nights, (name, flags, ..)) in &jobs {
        nights.try_to_back_up(&format!("{}/{name}", server.url()), flags).await.exits(0);
    }
    write(&index, [delete(1), put(2, json!({ "n": 20 }))]).await;
    for (nights, (name, flags, documents, read)) in &jobs {
        let flags = format!("{flags} --verify");
        nights.try_to_back_up(&format!("{}/{name}", server.url()), &flags).await.exits(0);
        assert_eq!((nights.latest().await.len(), nights.read()), (*documents, *read), "{flags}");
    }
}

#[tokio::test]
async fn the_rights_that_the_manual_names_give_points_of_changes() {
    let index = numbered_index(&Server::secured(), 10).await;
    let scroll = "indices:data/read/scroll*";
    let least = ["read", "indices:admin/get"];
    let more = ["read", "indices:admin/get", "indices:admin/refresh*", "indices:monitor/stats"];
    let users = [
        User::with_rights(&[scroll], &[(index.name(), &least)]).await,
        User::with_rights(&[scroll, "cluster:monitor/state"], &[(index.name(), &more)]).await,
    ];
    let other = numbered_index(&Server::secured_elasticsearch(), 10).await;
    let privileges = ["read", "view_index_metadata", "maintenance", "monitor"];
    let grant = json!({ "names": [other.name()], "privileges": privileges });
    let user = User::of_elasticsearch(json!({ "cluster": ["monitor"], "indices": [grant] })).await;
    for (url, read) in
        [(users[0].url_of(&index), 10), (users[1].url_of(&index), 0), (user.url_of(&other), 0)]
    {
        let nights = Nights::new();
        for _ in 0..2 {
            nights.try_to_back_up(&url, "--verify").await.exits(0).says("10 of 10");
        }
        assert_eq!(nights.read(), read);
    }
}

/// Stands in front of the index, and writes to it before every search for documents.
fn with_a_writer(index: &TestIndex, documents: usize) -> Proxy {
    let index = Arc::new((index.server().clone(), index.name().to_owned()));
    let mut count = 0;
    let server = index.0.clone();
    Proxy::start(server.url(), move |request| {
        if is_page(request) || request.path.ends_with("/scroll") {
            count += 1;
            let writes = [
                put(documents - count % documents - 1, json!({ "n": count })),
                routed(put(format!("new-{count}"), json!({})), "r"),
                routed(delete(format!("new-{}", count - 1)), "r"),
            ];
            let index = Arc::clone(&index);
            let writing = std::thread::spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.unwrap().block_on(async {
                    let server = Server::at(index.0.url());
                    assert!(try_to_write(&server, &index.1, writes).await);
                    server.ok("POST", &format!("{}/_refresh", index.1), None).await;
                });
            });
            writing.join().unwrap();
        }
        Fault::Pass
    })
}

#[tokio::test]
async fn a_point_verifies_under_a_live_writer_and_lacks_no_document_that_moved() {
    for flags in ["", "--query *"] {
        let (nights, index) = (Nights::new(), numbered_index(&Server::shared(), 300).await);
        let proxy = with_a_writer(&index, 300);
        for _ in 0..2 {
            let flags = format!("{flags} --verify --page-size 50");
            let ran = nights.try_to_back_up(&proxy.url_of(&index), &flags).await;
            ran.exits(0).says("written or deleted since they were read");
            let ids = nights.latest().await.into_iter().filter_map(|(id, ..)| id.parse().ok());
            assert_eq!(sorted::<usize>(ids), Vec::from_iter(0..300));
        }
        nights.try_to_back_up(&index.url(), flags).await.exits(0);
        assert_eq!(nights.latest().await, contents(&index).await);
    }
}

#[tokio::test]
async fn a_difference_that_no_write_explains_fails_the_verification() {
    for flags in ["--verify", "--verify --query *"] {
        let (nights, index) = (Nights::new(), numbered_index(&Server::shared(), 30).await);
        let sightings = Arc::new(AtomicUsize::new(0));
        let proxy = Proxy::start(index.server().url(), move |_| {
            let sightings = Arc::clone(&sightings);
            Fault::rewrite(move |reply| {
                let text = String::from_utf8(reply.body.to_vec()).unwrap();
                if text.contains(r#"{"n":7}"#) && sightings.fetch_add(1, Ordering::Relaxed) == 0 {
                    reply.body = text.replace(r#"{"n":7}"#, r#"{"n":8}"#).into();
                }
            })
        });
        nights.try_to_back_up(&proxy.url_of(&index), flags).await.exits(1).says("1 different");
        nights.sandbox.run(["nightly/", "-"]).await.exits(1).says("never finished");
    }
}

#[tokio::test]
async fn no_point_is_built_on_a_part_that_is_known_to_be_damaged() {
    let (nights, index) = (Nights::new(), numbered_index(&Server::shared(), 30).await);
    let url = index.url();
    nights.try_to_back_up(&url, "").await.exits(0);
    std::fs::remove_file(&parts(&nights.sandbox, "nightly")[0]).unwrap();
    nights.try_to_back_up(&url, "").await.exits(0).says("is stored in full").says("is missing");
    assert_eq!(nights.latest().await, contents(&index).await);

    let part = &parts(&nights.sandbox, "nightly")[0];
    let mut bytes = std::fs::read(part).unwrap();
    bytes[4] ^= 1;
    std::fs::write(part, bytes).unwrap();
    nights.try_to_back_up(&url, "--verify").await.exits(1).says("SHA-256").says("pass --full");
    nights.try_to_back_up(&url, "--verify --full").await.exits(0);
}

#[tokio::test]
async fn runs_at_once_leave_only_exact_points() {
    let (mut nights, index) = (Nights::new(), numbered_index(&Server::shared(), 300).await);
    nights.back_up(&index, "").await;
    for night in 0..4 {
        write(&index, (0..120).map(|id| put(id + 50 * night, json!({ "night": night })))).await;
        let start =
            |_| nights.sandbox.command([&index.url(), "nightly/", "--keep-last", "2"]).spawn();
        let mut added = 0;
        for running in [0; 3].map(start) {
            let ran = running.wait().await;
            assert!(ran.code <= 1, "{ran:?}");
            added += usize::from(ran.code == 0);
        }
        assert!(added > 0);
        nights.expected.extend(vec![contents(&index).await; added]);
        nights.expected.drain(..nights.expected.len() - 2);
        nights.assert_each_is_exact().await;
    }
}
