//! Every job, with no flags, over every index of the [`collection`].
//!
//! The server judges the result, and never es-pipe's own verifier.

mod collection;
mod definitions;
mod index;
mod restored_source;

use es_pipe_testkit::Server;
use futures::StreamExt;
use serde_json::json;

use self::index::{Answers, Awkward, compare, remove};
use crate::load::load;
use crate::support::{Ran, Sandbox};

/// The fewest flags that make a mirror and cut over to it.
pub(crate) const CUT_OVER: [&str; 4] = ["--mirror", "--cut-over", "--checkpoint", "move.json"];

#[derive(Clone, Copy, PartialEq)]
enum Job {
    ExportAndLoad,
    CopyOnOneCluster,
    CopyToAnotherCluster,
    BackupAndRestore,
    FromSnapshot,
    Reindex,
    CutOver,
}

/// A second cluster that has every feature which the collection uses.
async fn other_cluster() -> Server {
    for server in Server::others() {
        if server.version().await.starts_with("opensearch") {
            return server;
        }
    }
    panic!("this test needs a second OpenSearch among the other servers");
}

impl Job {
    /// Where the documents of the index `name` end up.
    fn target(self, name: &str, other: &Server) -> (Server, String) {
        match self {
            Self::ExportAndLoad | Self::CopyOnOneCluster => {
                (Server::shared(), format!("{name}-copy"))
            }
            Self::Reindex => (Server::shared(), name.into()),
            _ => (other.clone(), name.into()),
        }
    }

    /// Runs its commands until one fails. The one that reads the index gets `flags`.
    async fn run(self, name: &str, to: &str, flags: &[&str]) -> Ran {
        let sandbox = Sandbox::new();
        let server = Server::shared();
        let from = format!("{}/{name}", server.url());
        let by_way_of = match self {
            Self::ExportAndLoad => Some("export.ndjson"),
            Self::BackupAndRestore => Some("nightly/"),
            _ => None,
        };
        let mut repository = None;
        let command = match self {
            Self::FromSnapshot => {
                let repository = repository.insert(server.repository(json!({})).await);
                repository.take_with("only", json!({ "indices": name })).await;
                sandbox.command([&repository.address(name), to])
            }
            Self::Reindex => {
                load(&sandbox, server.url(), name, "-alias -delete -data").args([&from])
            }
            Self::CutOver => sandbox.command([&from, to]).args(CUT_OVER),
            _ => sandbox.command([&from, by_way_of.unwrap_or(to)]),
        };
        let ran = command.args(flags).run().await;
        match by_way_of {
            Some(path) if ran.code == 0 => sandbox.run([path, to]).await,
            _ => ran,
        }
    }
}

/// What the source says before any job has run.
struct Expected {
    documents: Answers,
    searches: Answers,
    aliases: Answers,
}

impl Expected {
    async fn of(awkward: &Awkward, name: &str) -> Self {
        let server = Server::shared();
        // Searching takes a refresh, so an index that must stay without one has a twin searched.
        let twin = if awkward.is_unrefreshed { Some(awkward.build().await) } else { None };
        let name = twin.as_deref().unwrap_or(name);
        let expected = Self {
            documents: awkward.documents(&server, name).await,
            searches: awkward.search_results(&server, name).await,
            aliases: awkward.alias_results(name).await,
        };
        for (question, answer) in expected.documents.iter().chain(&expected.searches) {
            let found = answer.get("hits").unwrap_or(answer);
            let is_empty = found.as_array().is_some_and(Vec::is_empty);
            assert!(
                !is_empty && answer.get("error").is_none(),
                "{name}: {question} gives {answer}"
            );
        }
        if let Some(twin) = twin {
            remove(&server, &twin).await;
        }
        expected
    }

    async fn check_all(
        &self,
        side: &str,
        awkward: &Awkward,
        server: &Server,
        name: &str,
    ) -> Result<(), String> {
        compare(side, &self.documents, &awkward.documents(server, name).await)?;
        compare(side, &self.searches, &awkward.search_results(server, name).await)
    }
}

fn check_exit(ran: &Ran, is_right: bool) -> Result<(), String> {
    if is_right { Ok(()) } else { Err(format!("wrong exit {}, after:\n{}", ran.code, ran.stderr)) }
}

async fn check(job: Job, awkward: &Awkward, name: &str, other: &Server) -> Result<(), String> {
    let source = Server::shared();
    let expected = Expected::of(awkward, name).await;
    let (server, target) = job.target(name, other);
    let to = format!("{}/{target}", server.url());
    let ran = job.run(name, &to, &[]).await;

    if job == Job::Reindex && awkward.refuses_reindex {
        check_exit(&ran, matches!(ran.code, 1 | 2))?;
        return expected.check_all("the source", awkward, &source, name).await;
    }
    if job != Job::ExportAndLoad && awkward.is_partly_unreadable {
        check_exit(&ran, ran.code == 1 && ran.stderr.contains("-allow-missing"))?;
        expected.check_all("the source", awkward, &source, name).await?;
        let ran = job.run(name, &to, &["--allow-missing"]).await;
        check_exit(&ran, ran.code == 0)?;
        return compare(
            "the target",
            &expected.documents,
            &awkward.documents(&server, &target).await,
        );
    }

    check_exit(&ran, ran.code == 0)?;
    if job != Job::Reindex {
        expected.check_all("the source", awkward, &source, name).await?;
    }
    if job == Job::ExportAndLoad {
        // A file holds no definitions, so only the documents can be the same.
        return compare(
            "the target",
            &expected.documents,
            &awkward.documents(&server, &target).await,
        );
    }
    expected.check_all("the target", awkward, &server, &target).await?;
    compare("the source", &expected.aliases, &awkward.alias_results(name).await)?;
    awkward.check_later_write(&server, &target).await
}

/// Fails with every index that the job gets wrong.
async fn run_over_the_collection(job: Job) {
    let other = other_cluster().await;
    let fault_of = async |awkward: Awkward| {
        let name = awkward.build().await;
        let result = check(job, &awkward, &name, &other).await;
        remove(&Server::shared(), &name).await;
        remove(&other, &name).await;
        result.err().map(|fault| format!("== {}: {}", awkward.kind, fault.trim_end()))
    };
    let results = futures::stream::iter(collection::all()).map(fault_of);
    let results: Vec<_> = results.buffered(4).collect().await;
    let faults: Vec<_> = results.into_iter().flatten().collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn an_export_that_is_loaded_again_has_every_document() {
    run_over_the_collection(Job::ExportAndLoad).await;
}

#[tokio::test]
async fn a_copy_on_one_cluster_answers_as_its_source_does() {
    run_over_the_collection(Job::CopyOnOneCluster).await;
}

#[tokio::test]
async fn a_copy_to_another_cluster_answers_as_its_source_does() {
    run_over_the_collection(Job::CopyToAnotherCluster).await;
}

#[tokio::test]
async fn a_restored_backup_answers_as_its_source_does() {
    run_over_the_collection(Job::BackupAndRestore).await;
}

#[tokio::test]
async fn an_index_from_a_snapshot_answers_as_its_source_does() {
    run_over_the_collection(Job::FromSnapshot).await;
}

#[tokio::test]
async fn a_reindexed_index_answers_as_it_did() {
    run_over_the_collection(Job::Reindex).await;
}

#[tokio::test]
async fn a_mirror_that_was_cut_over_to_answers_as_its_source_does() {
    run_over_the_collection(Job::CutOver).await;
}
