//! The Helm chart on a real control plane, with its pods run as local processes.

mod kubelet;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use es_pipe_testkit::launch::{Cache, ControlPlane, run_quietly};
use es_pipe_testkit::{Server, TestIndex, logs, variables};
use serde_json::{Value, json};

use self::kubelet::Kubelet;
use crate::lint::{CHART, chart_variants, helm};
use crate::servers::{Kind, Servers};
use crate::workspace::{binary, cargo};

const DOCUMENTS: usize = 9000;
const DEADLINE: Duration = Duration::from_secs(240);

pub(crate) fn run() -> Result<()> {
    let servers = Servers::start_during(
        cargo(["build", "--bin", "es-pipe"]),
        &[Kind::Search, Kind::Postgres],
    )?;
    let url = |name| {
        servers
            .variables()
            .find(|&(variable, _)| variable == name)
            .map_or_else(|| std::env::var(name), |(_, url)| Ok(url))
    };
    let (server, database) = (Server::at(&url(variables::SEARCH)?), url(variables::POSTGRES)?);
    let cache = Cache::open()?;
    let cluster =
        Cluster { plane: ControlPlane::start(&cache)?, cache, folder: tempfile::tempdir()? };

    // The API server refuses any pod here that could run as root.
    let labels =
        json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": "restricted" } } });
    cluster.plane.call("PATCH", "api/v1/namespaces/default", Some(labels))?;
    cluster.plane.call(
        "POST",
        "api/v1/namespaces",
        Some(json!({ "metadata": { "name": "variants" } })),
    )?;
    for (number, values) in chart_variants().iter().enumerate() {
        cluster.install(&format!("variant-{number}"), "variants", values)?;
    }
    println!("The API server takes every variant of the chart.");

    cluster.survive_a_kill(&server.index("kubernetes"), &database)?;
    cluster.fail_without_retry(&server.index("kubernetes"))
}

struct Cluster {
    plane: ControlPlane,
    cache: Cache,
    folder: tempfile::TempDir,
}

impl Cluster {
    fn install(&self, release: &str, namespace: &str, values: &Value) -> Result<()> {
        let file = self.write(&format!("{release}.json"), &values.to_string())?;
        let mut helm = helm(&self.cache)?;
        helm.args(["install", release, CHART, "--namespace", namespace, "--values", &file]);
        run_quietly(helm.arg("--kubeconfig").arg(self.plane.kubeconfig()))
    }

    fn write(&self, name: &str, content: &str) -> Result<String> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content)?;
        Ok(path.display().to_string())
    }

    /// Runs the release's pods until its Job has ended. Gives that condition, and the exit codes.
    fn run_job(
        &self,
        release: &str,
        mut meanwhile: impl FnMut(&mut Kubelet<'_>) -> Result<()>,
    ) -> Result<(String, Vec<i32>)> {
        let mut kubelet =
            Kubelet::new(&self.plane, release, binary("debug", "es-pipe")?, self.folder.path());
        let began = Instant::now();
        loop {
            kubelet.sync()?;
            meanwhile(&mut kubelet)?;
            let jobs = self.plane.call(
                "GET",
                &format!("apis/batch/v1/namespaces/default/jobs?{}", kubelet.selector()),
                None,
            )?;
            let conditions =
                jobs["items"][0]["status"]["conditions"].as_array().into_iter().flatten();
            if let Some(end) = conditions
                .filter_map(|it| it["type"].as_str())
                .find(|it| ["Complete", "Failed"].contains(it))
            {
                return Ok((end.into(), kubelet.exit_codes()));
            }
            ensure!(began.elapsed() < DEADLINE, "the Job has not ended: {jobs}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn survive_a_kill(&self, index: &TestIndex, database: &str) -> Result<()> {
        let (runtime, mut lines) = (tokio::runtime::Runtime::new()?, logs(DOCUMENTS, 1));
        let secret = json!({ "metadata": { "name": "state" }, "stringData": { "url": database } });
        self.plane.call("POST", "api/v1/namespaces/default/secrets", Some(secret))?;
        let input = self.write("logs.ndjson", &lines.join("\n"))?;
        let values = json!({
            "command": "pipe",
            "shards": 3,
            "args": [input, "$(OUTPUT)", "--rate=500", "--job", index.name()],
            "env": { "OUTPUT": index.url() },
            "secretEnv": { "ES_PIPE_CHECKPOINT": { "name": "state", "key": "url" } },
        });
        self.install("sharded", "default", &values)?;
        let mut has_killed = false;
        let (end, codes) = self.run_job("sharded", |kubelet| {
            if !has_killed && runtime.block_on(index.count()) > DOCUMENTS as u64 / 4 {
                has_killed = kubelet.kill_one()?;
            }
            Ok(())
        })?;
        ensure!(
            end == "Complete" && codes == [0, 0, 0, 137],
            "the Job ended as {end}, with exit codes {codes:?}"
        );
        lines.sort();
        ensure!(
            runtime.block_on(index.sources()) == lines,
            "the index does not hold each document once"
        );
        println!(
            "Three shards, one of them killed and replaced, stored each of {DOCUMENTS} documents once."
        );
        Ok(())
    }

    fn fail_without_retry(&self, index: &TestIndex) -> Result<()> {
        let input = self.write("bad.ndjson", "{}\nnot JSON\n")?;
        for (release, flag, code) in [("rejects", "--quiet", 3), ("usage", "--no-such-flag", 2)] {
            self.install(
                release,
                "default",
                &json!({ "command": "pipe", "args": [input, index.url(), flag] }),
            )?;
            let (end, codes) = self.run_job(release, |_| Ok(()))?;
            ensure!(
                end == "Failed" && codes == [code],
                "the Job ended as {end}, with exit codes {codes:?}"
            );
            println!("Exit code {code} failed its Job without a retry.");
        }
        Ok(())
    }
}
