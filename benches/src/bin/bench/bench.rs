//! What all rows share: the program under test, a working folder, servers and the report.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use es_pipe_benches::{Shape, Workload};
use es_pipe_testkit::launch::{Cache, SearchServer};
use es_pipe_testkit::{Server, unique_name, variables};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::cluster::Cluster;
use crate::meter::{self, Sample};
use crate::report::Report;

/// A name, and a way to run once and check the result.
pub(crate) type Entrant<'a> = (&'a str, &'a dyn Fn() -> Result<Sample>);

pub(crate) struct Bench {
    pub(crate) cache: Cache,
    pub(crate) http: reqwest::Client,
    pub(crate) report: Report,
    pub(crate) runtime: Runtime,
    pub(crate) binary: PathBuf,
    scale: f64,
    runs: u32,
    folder: TempDir,
    opensearch: OnceCell<Cluster>,
    elasticsearch: OnceCell<Cluster>,
}

impl Bench {
    pub(crate) fn new(binary: PathBuf, scale: f64, runs: u32) -> Result<Self> {
        let version = Command::new(&binary).arg("--version").output();
        let version = version.with_context(|| format!("cannot run {}", binary.display()))?;
        ensure!(version.status.success(), "{} --version failed", binary.display());
        let report = Report::default();
        let version = String::from_utf8_lossy(&version.stdout);
        report.note(format!("{} on {}. Medians of {runs} runs.", version.trim(), machine()));
        if scale != 1.0 || cfg!(debug_assertions) {
            report.note("**A trial**: the targets are for full sizes and release builds.".into());
        }
        Ok(Self {
            cache: Cache::open()?,
            http: reqwest::Client::builder().no_proxy().no_gzip().tls_certs_only([]).build()?,
            report,
            runtime: Runtime::new()?,
            binary,
            scale,
            runs,
            // Loaders skip what is under a hidden folder, as `.tmp…` would be.
            folder: tempfile::Builder::new().prefix("es-pipe-bench-").tempdir()?,
            opensearch: OnceCell::new(),
            elasticsearch: OnceCell::new(),
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn scaled(&self, documents: usize) -> usize {
        (documents as f64 * self.scale).round().max(1.0) as usize
    }

    pub(crate) fn workload(&self, shape: Shape, documents: usize) -> Result<Workload> {
        Workload::make(shape, self.scaled(documents), self.folder())
    }

    /// A command for [`meter::measure`] that runs in the working folder.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = meter::command(program)?;
        command.current_dir(self.folder()).env("HOME", self.folder());
        Ok(command)
    }

    pub(crate) fn es_pipe(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.command(&self.binary)?;
        command.args(arguments);
        Ok(command)
    }

    /// es-pipe with its stdout appended to `file`.
    pub(crate) fn es_pipe_appending_to(&self, file: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = self.command("/bin/sh")?;
        command.args(["-c", r#"exec "$@" >> "$0""#, file]).arg(&self.binary).args(arguments);
        Ok(command)
    }

    /// es-pipe with a new checkpoint file.
    pub(crate) fn es_pipe_with_checkpoint(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = self.es_pipe(arguments)?;
        command.args(["--checkpoint", &format!("{}.json", unique_name("checkpoint"))]);
        Ok(command)
    }

    /// Runs the entrants in turn, several times over, and reports each one's medians.
    pub(crate) fn race<const N: usize>(
        &self,
        work: &str,
        entrants: [Entrant<'_>; N],
    ) -> Result<[Sample; N]> {
        let mut samples = entrants.map(|_| Vec::new());
        for round in 0..self.runs as usize {
            // Another one goes first each time, in case the place in the order matters.
            for place in (0..N).map(|place| (place + round) % N) {
                let (name, run) = entrants[place];
                let sample = run().with_context(|| format!("{work}, {name}"))?;
                let Sample { wall_seconds, cpu_seconds, .. } = sample;
                eprintln!("  {work}, {name}: {wall_seconds:.2} s, {cpu_seconds:.2} s of CPU");
                samples[place].push(sample);
            }
        }
        let medians = samples.map(|samples| Sample::median(&samples));
        for ((name, _), median) in entrants.iter().zip(medians) {
            self.report.measurement(work, name, median);
        }
        Ok(medians)
    }

    /// The server that loads are measured on.
    pub(crate) fn opensearch(&self) -> Result<&Cluster> {
        self.cluster(&self.opensearch, || match env::var(variables::SEARCH) {
            Ok(url) => Ok(Cluster::already_running(self, Server::at(&url))),
            Err(_) => Cluster::start(self, SearchServer::main()),
        })
    }

    /// The server that migrations read, since es2loki's client refuses any other product.
    pub(crate) fn elasticsearch(&self) -> Result<&Cluster> {
        self.cluster(&self.elasticsearch, || {
            let named = env::var_os(variables::OTHER_SEARCH).map(|_| Server::others());
            let version = |server: &Server| self.runtime.block_on(server.version());
            match named.into_iter().flatten().find(|s| version(s).starts_with("elasticsearch 8")) {
                Some(server) => Ok(Cluster::already_running(self, server)),
                None => Cluster::start(self, SearchServer::elasticsearch_8()),
            }
        })
    }

    fn cluster<'a>(
        &self,
        cell: &'a OnceCell<Cluster>,
        start: impl FnOnce() -> Result<Cluster>,
    ) -> Result<&'a Cluster> {
        if let Some(cluster) = cell.get() {
            return Ok(cluster);
        }
        let cluster = start()?;
        Ok(cell.get_or_init(|| cluster))
    }
}

fn machine() -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(env::consts::ARCH, |(_, model)| model);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{}, with {cores} cores ({model})", env::consts::OS)
}
