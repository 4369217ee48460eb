//! Each row of `docs/rights.md`, on servers with real security.

use es_pipe_testkit::{Server, TestIndex, TestLoki, User, logs};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::awkward::CUT_OVER;
use crate::load::{files, load};
use crate::support::{Ran, repository};

#[derive(Clone, Copy, PartialEq)]
enum Vendor {
    OpenSearch,
    Elasticsearch,
}

impl Vendor {
    fn admin(self) -> Server {
        match self {
            Self::OpenSearch => Server::secured(),
            Self::Elasticsearch => Server::secured_elasticsearch(),
        }
    }

    /// The cells of each row of the table under the vendor's heading.
    fn rows(self) -> Vec<Vec<String>> {
        let heading = match self {
            Self::OpenSearch => "## OpenSearch",
            Self::Elasticsearch => "## Elasticsearch",
        };
        let page = std::fs::read_to_string(repository().join("docs/rights.md")).unwrap();
        let (_, section) = page.split_once(heading).unwrap();
        let table = section.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
        let cells =
            |line: &str| line.split('|').skip(1).map(|cell| cell.trim().replace('`', "")).collect();
        table.take_while(|line| line.starts_with('|')).map(cells).collect()
    }

    /// A user with these rights, who sees only the documents that match `query`, if there is one.
    async fn user(
        self,
        cluster: &[&str],
        patterns: &[String],
        rights: &[&str],
        query: Option<Value>,
    ) -> User {
        match self {
            Self::OpenSearch => {
                let mut grant = json!({ "index_patterns": patterns, "allowed_actions": rights });
                if let Some(query) = query {
                    grant["dls"] = query.to_string().into();
                }
                User::with_role(
                    json!({ "cluster_permissions": cluster, "index_permissions": [grant] }),
                )
                .await
            }
            Self::Elasticsearch => {
                let mut grant = json!({ "names": patterns, "privileges": rights });
                if let Some(query) = query {
                    grant["query"] = query.to_string().into();
                }
                User::of_elasticsearch(json!({ "cluster": cluster, "indices": [grant] })).await
            }
        }
    }

    async fn user_of(self, row: &[String], index: &TestIndex, query: Option<Value>) -> User {
        let [cluster, rights] =
            [&row[1], &row[2]].map(|cell| cell.split_terminator(", ").collect::<Vec<_>>());
        let mut patterns = vec![index.name().to_owned()];
        if row[3] == "Yes" {
            patterns.push(format!("{}-*", index.name()));
        }
        self.user(&cluster, &patterns, &rights, query).await
    }
}

/// Runs the row's job as its user, and gives the documents that should and do result.
async fn run_job(vendor: Vendor, row: &[String]) -> (Ran, u64, u64) {
    let sandbox = files();
    let admin = vendor.admin();
    let (index, other) = (admin.index("rights"), admin.index("rights-other"));
    let user = vendor.user_of(row, &index, None).await;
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
        "Back up an index" => {
            index.load(logs(4, 1)).await;
            let ran = sandbox.run([&own_url, "nightly/", "--with-definitions"]).await;
            let saved = sandbox.run(["nightly/", "-"]).await.documents().len() as u64;
            return (ran, 4, saved);
        }
        "The source of a mirror and its cut-over" => {
            index.load(logs(4, 1)).await;
            let ran = sandbox.command([&own_url, &other_url]).args(CUT_OVER).run().await;
            return (ran, 4, other.count().await);
        }
        "The target of a mirror and its cut-over" => {
            other.load(logs(4, 1)).await;
            (sandbox.command([&other_url, &own_url]).args(CUT_OVER).run().await, 4)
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

async fn run_every_row(vendor: Vendor) {
    let rows = vendor.rows();
    assert!(rows.len() > 10);
    let results = join_all(rows.iter().map(|row| run_job(vendor, row))).await;
    let fault = |(row, (ran, expected, found)): (&Vec<String>, (Ran, u64, u64))| {
        let is_fine = ran.code == 0 && found == expected && !ran.stderr.contains("403 Forbidden");
        (!is_fine).then(|| format!("{}: {found} of {expected}\n{}", row[0], ran.stderr))
    };
    let faults: Vec<_> = rows.iter().zip(results).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn each_job_runs_on_opensearch_with_the_rights_that_the_manual_gives_it() {
    run_every_row(Vendor::OpenSearch).await;
}

#[tokio::test]
async fn each_job_runs_on_elasticsearch_with_the_rights_that_the_manual_gives_it() {
    run_every_row(Vendor::Elasticsearch).await;
}

/// Runs the row's job under a role that hides 3 of 5 documents, and says what is wrong.
async fn run_with_hidden_documents(vendor: Vendor, row: &[String]) -> Result<(), String> {
    let sandbox = files();
    let admin = vendor.admin();
    let index = admin.index("hidden");
    let copy = admin.index("hidden-copy");
    let as_admin = async |flags| load(&sandbox, admin.url(), index.name(), flags).run().await;
    as_admin("-alias -delete -data new.json").await.exits(0);
    let job = row[0].as_str();
    let mut row = row.to_vec();
    // The alias leads to a generation, which the role must cover too.
    row[3] = "Yes".into();
    let user = vendor.user_of(&row, &index, Some(json!({ "range": { "n": { "lt": 2 } } }))).await;
    let from = user.url_of(&index);
    let command = || match job {
        "The source of a copy with definitions" => sandbox.command([&from, &copy.url()]),
        "Back up an index" => sandbox.command([&from, "nightly/"]),
        "A reindex with load" => {
            load(&sandbox, user.server().url(), index.name(), "-alias -delete -data").args([&from])
        }
        _ => sandbox.command([&from, &copy.url()]).args(CUT_OVER),
    };

    let stopped = command().run().await;
    let left = index.count().await;
    let allowed = command().args(["--allow-missing"]).run().await;
    as_admin("-alias -nuke").await.exits(0);
    if stopped.code != 1 || !stopped.stderr.contains("-allow-missing") || left != 5 {
        return Err(format!("{job} exits {} and leaves {left}:\n{}", stopped.code, stopped.stderr));
    }
    // Elasticsearch lets no login with such a role move an alias.
    let is_impossible = vendor == Vendor::Elasticsearch && job == "A reindex with load";
    if allowed.code != i32::from(is_impossible) {
        return Err(format!("{job} exits {} when allowed:\n{}", allowed.code, allowed.stderr));
    }
    Ok(())
}

async fn hide_documents_from_each_job(vendor: Vendor) {
    let jobs = [
        "The source of a copy with definitions",
        "Back up an index",
        "A reindex with load",
        "The source of a mirror and its cut-over",
    ];
    let rows = vendor.rows();
    let rows = jobs.map(|job| rows.iter().find(|row| row[0] == job).unwrap());
    let results = join_all(rows.map(|row| run_with_hidden_documents(vendor, row))).await;
    let faults: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn document_level_security_on_opensearch_stops_a_job_that_must_move_everything() {
    hide_documents_from_each_job(Vendor::OpenSearch).await;
}

#[tokio::test]
async fn document_level_security_on_elasticsearch_stops_a_job_that_must_move_everything() {
    hide_documents_from_each_job(Vendor::Elasticsearch).await;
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
        .says("cannot lock")
        .says("pass -in-place")
        .says("the login lacks the right indices:admin/create");
    assert_eq!(index.count().await, 1);
}
