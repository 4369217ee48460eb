//! Mirrors of inputs that are no index.

mod guards;
mod model;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use es_pipe::{Input, Job, Mirror, Record, Result, Source, StreamSource, async_trait};
use es_pipe_testkit::{Fault, Proxy, Server, TestIndex};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::sql_input::Table;
use crate::support::{Command, Sandbox, sorted, until};

const INPUT: &str = "in.ndjson";
const CHECKPOINT: [&str; 2] = ["--checkpoint", "m.json"];
const MIRROR: [&str; 3] = ["--mirror", "--report", "report.json"];
const READS_TARGET: &str = "to see what it holds";

/// A file, and the name of a target that does not exist yet.
struct Sides {
    sandbox: Sandbox,
    to: TestIndex,
}

impl Sides {
    fn new() -> Self {
        Self::on(&Server::shared())
    }

    fn on(server: &Server) -> Self {
        Self { sandbox: Sandbox::new(), to: server.index("synced") }
    }

    /// Gives the file these documents, each with its number as its id.
    fn fill(&self, documents: impl IntoIterator<Item = (usize, i64)>) {
        let line = |(id, n)| format!("{}\n", json!({ "_id": format!("{id}"), "n": n }));
        self.sandbox.write(INPUT, String::from_iter(documents.into_iter().map(line)));
    }

    fn add_line(&self, line: &str) {
        self.sandbox.write(INPUT, format!("{}{line}\n", self.sandbox.read(INPUT)));
    }

    fn mirror(&self) -> Command {
        self.through(&self.to.url())
    }

    fn through(&self, url: &str) -> Command {
        self.sandbox.command([INPUT, url]).args(MIRROR)
    }

    async fn held(&self) -> BTreeMap<usize, i64> {
        let documents = self.to.documents().await.into_iter();
        documents.map(|it| (it.id.parse().unwrap(), it.json()["n"].as_i64().unwrap())).collect()
    }
}

fn ones(ids: std::ops::Range<usize>) -> BTreeMap<usize, i64> {
    ids.map(|id| (id, 1)).collect()
}

/// The documents that the last run wrote, deleted and found the same.
fn moved(sandbox: &Sandbox) -> [u64; 3] {
    let report = sandbox.report();
    ["written", "deleted", "compared"].map(|name| report["mirror"][name].as_u64().unwrap())
}

#[tokio::test]
async fn a_query_is_mirrored_with_its_types_and_only_what_differs_is_written() {
    let each = async |table: Table| {
        table.run("create table TBL (id int, total decimal(9,2))").await;
        table.run("insert into TBL values (1, 10), (2, 0.75), (3, 3), (4, 4)").await;
        let index = Server::shared().index("orders");
        let mirror = || table.read("select id as _id, total from TBL", &index.url()).args(MIRROR);
        mirror().run().await.exits(0);
        assert_eq!(crate::tables::types(&index).await, "total:double");

        table.run("delete from TBL where id = 3; update TBL set total = 1 where id = 4").await;
        table.run("insert into TBL values (5, 5)").await;
        let plan = mirror().args(["--dry-run"]).run().await.exits(0).stdout;
        assert!(plan.contains("1 new, 1 changed, 1 to delete, 2 the same"), "{plan}");
        mirror().args(["--verify"]).run().await.exits(0).says("Verified");
        assert_eq!(moved(&table.sandbox), [2, 1, 2]);
        assert_eq!(crate::tables::metric(&index, "sum", "total").await, 16.75);

        let other = table.read("select id as _id from TBL", &index.url()).args(MIRROR);
        other.run().await.exits(1).says("another query").says("--take-over");
        table.run("drop table TBL").await;
    };
    futures::future::join_all(Table::in_each().map(each)).await;
}

#[tokio::test]
async fn with_a_checkpoint_the_target_is_read_only_after_something_else_has_changed_it() {
    let each = async |server: Server| {
        let sides = Sides::on(&server);
        let proxy = Proxy::passing(server.url());
        let mirror = || sides.through(&proxy.url_of(&sides.to)).args(CHECKPOINT).run();
        sides.fill(ones(0..20));
        mirror().await.exits(0);
        sides.fill(ones(1..22));
        mirror().await.exits(0).never_says(READS_TARGET);
        assert_eq!(moved(&sides.sandbox), [2, 1, 19]);

        let before = proxy.requests().len();
        mirror().await.exits(0);
        assert_eq!(moved(&sides.sandbox), [0, 0, 21]);
        for request in &proxy.requests()[before..] {
            // One search, which matches nothing, asks whether the login may see every document.
            let only_asks = request.method == "GET" && !request.path.contains("_search");
            assert!(only_asks || request.text().contains("match_none"), "{request:?}");
        }

        sides.to.load_with_ids([(5, r#"{"n":2}"#), (99, r#"{"n":1}"#)]).await;
        mirror().await.exits(0).says(READS_TARGET);
        assert_eq!(moved(&sides.sandbox), [1, 1, 20]);

        server.ok("DELETE", sides.to.name(), None).await;
        mirror().await.exits(0);
        assert_eq!(sides.held().await, ones(1..22));
    };
    futures::future::join_all(Server::all().into_iter().map(each)).await;
}

#[tokio::test]
async fn a_saved_job_and_its_ledger_of_version_1_are_read() {
    let sides = Sides::new();
    sides.fill([(7, 1)]);
    sides.mirror().run().await.exits(0);
    let settings = sides.to.server().ok("GET", sides.to.name(), None).await;
    let uuid = &settings[sides.to.name()]["settings"]["index"]["uuid"];

    let entries = [&CONTENT_OF_ONE.to_le_bytes()[..], b"\x01\0\0\x007\xff\xff\xff\xff"].concat();
    let target = json!({ "identity": uuid, "writes": 1 });
    let header = json!({ "version": 1, "target": target, "checksum": CHECKSUM });
    let ledger = "m.json.ledger/es-pipe-ledger-000000000000002a";
    let whole = [format!("{header}\n").as_bytes(), &entries].concat();
    let state =
        json!({ "output": sides.to.url(), "sync": { "version": 1, "token": 42, "changes": 1 } });
    let store = es_pipe::FileCheckpoint::new(sides.sandbox.path("m.json"));
    let job = es_pipe_core::JobKey::new("default", 0);
    es_pipe::Checkpoint::save(&store, &job, 0, &state.to_string()).await.unwrap();

    sides.sandbox.write(ledger, &whole);
    sides.mirror().args(CHECKPOINT).run().await.exits(0).never_says(READS_TARGET);
    assert_eq!(moved(&sides.sandbox), [0, 0, 1]);
    sides.sandbox.write(ledger, &whole[..whole.len() - entries.len()]);
    sides.mirror().args(CHECKPOINT).run().await.exits(0).says(READS_TARGET);
    assert!(sides.sandbox.run(["status", "m.json"]).await.exits(0).stdout.contains("(done)"));
}

/// The hash of `{"n":1}`, and that of a ledger which has it under the id 7.
const CONTENT_OF_ONE: u64 = 0x6be5_cfbb_d01a_083c;
const CHECKSUM: u64 = 0x97d3_fc81_6121_6034;

#[tokio::test]
async fn a_followed_folder_loses_what_is_removed_and_waits_out_an_outage() {
    let sides = Sides::new();
    let is_down = Arc::new(AtomicBool::new(false));
    let outage = Arc::clone(&is_down);
    let proxy =
        Proxy::start(sides.to.server().url(), move |_| match outage.load(Ordering::SeqCst) {
            true => Fault::status(503),
            false => Fault::Pass,
        });
    let holds = async |bodies: &[&str]| {
        let body = |source: &String| {
            serde_json::from_str::<Value>(source).unwrap()["content"]["body"].to_string()
        };
        let bodies = Vec::from_iter(bodies.iter().map(|body| json!(body).to_string()));
        until("the notes", async || {
            sides.to.exists().await && sorted(sides.to.sources().await.iter().map(body)) == bodies
        })
        .await;
    };
    sides.sandbox.write("notes/a.md", "one");
    sides.sandbox.write("notes/b.md", "two");
    let flags = ["--mirror", "--follow", "--interval", "100ms", "--retry-for", "0"];
    let running = sides.sandbox.command(["notes/", &proxy.url_of(&sides.to)]).args(flags).spawn();
    holds(&["one", "two"]).await;
    // Only a round that has ended shows that the addresses are right.
    sides.sandbox.write("notes/c.md", "three");
    holds(&["one", "three", "two"]).await;

    is_down.store(true, Ordering::SeqCst);
    running.wait_for_stderr("waiting for an outage to pass").await;
    std::fs::rename(sides.sandbox.path("notes/a.md"), sides.sandbox.path("a.md")).unwrap();
    sides.sandbox.write("notes/b.md", "edited");
    is_down.store(false, Ordering::SeqCst);
    holds(&["edited", "three"]).await;
    running.signal(Signal::SIGINT);
    running.wait().await.exits(130);
}

#[tokio::test]
async fn a_backup_takes_an_index_back_to_what_it_held() {
    let sides = Sides::new();
    sides.to.load_with_ids((0..5).map(|id| (id, r#"{"n":1}"#))).await;
    sides.sandbox.run([&sides.to.url(), "nightly/"]).await.exits(0);
    sides.to.load_with_ids([(0, r#"{"n":2}"#), (9, r#"{"n":1}"#)]).await;
    let restore = || sides.sandbox.command(["nightly/", &sides.to.url()]).args(MIRROR);
    restore().args(["--take-over"]).run().await.exits(0);
    assert_eq!(moved(&sides.sandbox), [1, 1, 4]);
    assert_eq!(sides.held().await, ones(0..5));

    sides.to.server().ok("DELETE", sides.to.name(), None).await;
    restore().run().await.exits(0);
    assert_eq!(sides.held().await, ones(0..5));
}

#[tokio::test]
async fn transforms_decide_the_ids_and_a_filtered_document_is_deleted() {
    let sides = Sides::new();
    let mirror = || sides.mirror().args(["--id-field", "k", "--where", ".n > 0"]).run();
    sides.sandbox.write(INPUT, "{\"k\":1,\"n\":1}\n{\"k\":2,\"n\":1}\n");
    mirror().await.exits(0);
    sides.sandbox.write(INPUT, "{\"n\":1, \"k\":1}\n{\"k\":2,\"n\":0}\n");
    mirror().await.exits(0);
    assert_eq!(moved(&sides.sandbox), [0, 1, 1]);
    assert_eq!(sides.held().await, ones(1..2));
}

#[tokio::test]
async fn a_document_whose_routing_changes_is_there_once() {
    let sides = Sides::new();
    sides.to.create(json!({ "settings": { "number_of_shards": 2 } })).await;
    for round in 0..2 {
        let line = |id| {
            format!("{}\n", json!({ "_id": format!("{id}"), "_routing": format!("{round}-{id}") }))
        };
        sides.sandbox.write(INPUT, String::from_iter((0..20).map(line)));
        sides.mirror().run().await.exits(0);
        let held = sides.to.documents().await;
        assert_eq!(held.len(), 20);
        assert!(held.iter().all(|it| it.routing == Some(format!("{round}-{}", it.id))));
    }
}

struct Numbers(std::ops::Range<usize>);

#[async_trait]
impl Input for Numbers {
    async fn source(&self) -> Result<Box<dyn Source>> {
        let record = |id: usize| Record::parse(r#"{"n":1}"#).unwrap().with_id(id.to_string());
        Ok(Box::new(StreamSource::from_records(futures::stream::iter(self.0.clone().map(record)))))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_programs_own_input_is_mirrored_in_a_task() {
    let sides = Sides::new();
    for (ids, expected) in [(0..4, [4, 0, 0]), (1..6, [2, 1, 3])] {
        let mirror = Mirror::new(Job::new(Numbers(ids.clone()), sides.to.url()));
        let report = tokio::spawn(mirror.run()).await.unwrap().unwrap();
        assert_eq!([report.written(), report.deleted(), report.compared()], expected);
        assert_eq!(sides.held().await, ones(ids));
    }
}
