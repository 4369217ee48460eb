//! Each row of `docs/rights.md`, on a server with real security.

use es_pipe_testkit::{Server, TestIndex, TestLoki, User, logs};
use futures::future::join_all;
use serde_json::json;

use crate::load::{files, load};
use crate::support::{Ran, repository};

/// The cells of each row of the page's first table.
fn rows() -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(repository().join("docs/rights.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let cells =
        |line: &str| line.split('|').skip(1).map(|cell| cell.trim().replace('`', "")).collect();
    table.take_while(|line| line.starts_with('|')).map(cells).collect()
}

async fn user_of(row: &[String], index: &TestIndex) -> User {
    let [cluster, rights] =
        [&row[1], &row[2]].map(|cell| cell.split_terminator(", ").collect::<Vec<_>>());
    let siblings = format!("{}-*", index.name());
    let mut grants = vec![(index.name(), &rights[..])];
    grants.extend((row[3] == "Yes").then_some((&*siblings, &rights[..])));
    User::with_rights(&cluster, &grants).await
}

/// Runs the row's job as its user, and gives the documents that should and do result.
async fn run_job(row: &[String]) -> (Ran, u64, u64) {
    let (sandbox, admin) = (files(), Server::secured());
    let (index, other) = (admin.index("rights"), admin.index("rights-other"));
    let user = user_of(row, &index).await;
    let (own_url, other_url) = (user.url_of(&index), other.url());
    let as_admin =
        async |flags| load(&sandbox, admin.url(), index.name(), flags).run().await.exits(0);
    let as_user =
        async |flags: &str| load(&sandbox, user.server().url(), index.name(), flags).run().await;
    let job = row[0].as_str();
    let is_aliased = job.contains("-alias") || job.contains("reindex");
    if is_aliased {
        as_admin("-alias -delete -data old.json").await;
    } else if job.starts_with("load -") && job != "load -add" {
        as_admin("-add -data old.json").await;
    }
    let (ran, expected) = match job {
        "Write to an index" => (sandbox.run(["new.json", &own_url]).await, 5),
        "Export an index" => {
            index.load(logs(4, 1)).await;
            let ran = sandbox.run([&own_url, "-"]).await;
            let exported = ran.documents().len() as u64;
            return (ran, 4, exported);
        }
        "Migrate an index to Loki" => {
            index.load(logs(4, 1)).await;
            let loki = TestLoki::for_backfills();
            let places = [
                "--elastic-hosts",
                user.server().url(),
                "--elastic-index",
                index.name(),
                "--loki-url",
                loki.url(),
            ];
            let command = sandbox.command([
                "migrate",
                "--label",
                "job=rights",
                "--loki-tenant-id",
                loki.tenant(),
            ]);
            let command = command.args(["--report", "report.json"]).args(places);
            let ran = command.run().await;
            return (ran, 4, sandbox.report()["written"].as_u64().unwrap());
        }
        "The source of a copy with definitions" => {
            index.load(logs(4, 1)).await;
            return (
                sandbox.run([&own_url, &other_url, "--with-definitions"]).await,
                4,
                other.count().await,
            );
        }
        "The target of a verified copy with definitions" => {
            other.load(logs(4, 1)).await;
            (sandbox.run([&other_url, &own_url, "--with-definitions", "--verify"]).await, 4)
        }
        "load -add" => (as_user("-add -data new.json").await, 5),
        "load -flush" => (as_user("-flush -data new.json").await, 5),
        "load -delete" => (as_user("-delete -data new.json -mappings mappings.json").await, 5),
        "load -alias -delete -keep-last" => {
            (as_user("-alias -delete -data new.json -keep-last 1").await, 5)
        }
        "load -alias -rollback" => {
            as_admin("-alias -delete -data new.json").await;
            (as_user("-alias -rollback").await, 3)
        }
        "A reindex with load" => (as_user(&format!("-alias -delete -data {own_url}")).await, 3),
        "load -sync-managed, for pipelines" => {
            sandbox
                .write("pipelines.json", json!({ index.name(): { "processors": [] } }).to_string());
            let ran = as_user("-sync-managed -pipelines pipelines.json").await;
            let deleted =
                admin.request("DELETE", &format!("_ingest/pipeline/{}", index.name()), None).await;
            return (ran, 1, (deleted.0 == 200).into());
        }
        _ => panic!("no test for the row {job:?}"),
    };
    let found = index.count().await;
    if is_aliased {
        as_admin("-alias -nuke").await;
    }
    (ran, expected, found)
}

#[tokio::test]
async fn each_job_runs_with_the_rights_that_the_manual_gives_it() {
    let rows = rows();
    assert!(rows.len() > 10);
    let results = join_all(rows.iter().map(|row| run_job(row))).await;
    let fault = |(row, (ran, expected, found)): (&Vec<String>, (Ran, u64, u64))| {
        let is_fine = ran.code == 0 && found == expected && !ran.stderr.contains("403 Forbidden");
        (!is_fine).then(|| format!("{}: {found} of {expected}\n{}", row[0], ran.stderr))
    };
    let faults: Vec<_> = rows.iter().zip(results).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn a_403_names_the_right_and_leaves_the_old_data() {
    let (sandbox, index) = (files(), Server::secured().index("denied"));
    index.load(["{}"]).await;
    let rights = ["crud", "create_index", "indices:admin/get", "indices:admin/refresh*"];
    let user = User::with_rights(&["indices:data/write/bulk"], &[(index.name(), &rights)]).await;
    load(&sandbox, user.server().url(), index.name(), "-delete -data new.json")
        .run()
        .await
        .exits(1)
        .says("there is no lock")
        .says("the login lacks the right indices:admin/create");
    assert_eq!(index.count().await, 1);
}
