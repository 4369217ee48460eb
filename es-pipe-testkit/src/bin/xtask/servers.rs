//! Starting the servers that the environment does not already name.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use es_pipe_testkit::launch::{self, Cache, Running, SearchServer};
use es_pipe_testkit::variables;

/// The servers behind one variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Kind {
    /// OpenSearch 3
    Search,
    /// OpenSearch 2, and Elasticsearch 7, 8 and 9
    Others,
    /// Elasticsearch 6.8
    Legacy,
    /// OpenSearch 2 with its security plugin
    Secured,
    /// Elasticsearch 8 with security
    SecuredEs,
    Postgres,
    Mysql,
    /// SeaweedFS
    S3,
}

type Start = Box<dyn FnOnce(&Cache) -> Result<Running> + Send>;

impl Kind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Search,
        Self::Others,
        Self::Legacy,
        Self::Secured,
        Self::SecuredEs,
        Self::Postgres,
        Self::Mysql,
        Self::S3,
    ];

    fn variable(self) -> &'static str {
        match self {
            Self::Search => variables::SEARCH,
            Self::Others => variables::OTHER_SEARCH,
            Self::Legacy => variables::LEGACY,
            Self::Secured => variables::SECURED,
            Self::SecuredEs => variables::SECURED_ELASTICSEARCH,
            Self::Postgres => variables::POSTGRES,
            Self::Mysql => variables::MYSQL,
            Self::S3 => variables::S3,
        }
    }

    fn starts(self) -> Vec<Start> {
        let search = |server: SearchServer| -> Start { Box::new(|cache| server.start(cache)) };
        match self {
            Self::Search => vec![search(SearchServer::main())],
            Self::Others => SearchServer::others().into_iter().map(search).collect(),
            Self::Legacy => vec![search(SearchServer::legacy())],
            Self::Secured => vec![search(SearchServer::secured())],
            Self::SecuredEs => vec![search(SearchServer::secured_elasticsearch())],
            Self::Postgres => vec![Box::new(launch::postgres)],
            Self::Mysql => vec![Box::new(launch::mysql)],
            Self::S3 => vec![Box::new(launch::s3)],
        }
    }
}

/// The servers that we started. They stop on drop.
pub(crate) struct Servers(BTreeMap<Kind, Vec<Running>>);

impl Servers {
    /// Installs and starts them all at once.
    pub(crate) fn start(kinds: &[Kind]) -> Result<Self> {
        let mut threads = Vec::new();
        for &kind in kinds {
            if std::env::var_os(kind.variable()).is_some() {
                eprintln!("Using {} as it is set", kind.variable());
                continue;
            }
            for start in kind.starts() {
                let cache = Cache::open()?;
                threads.push((kind, thread::spawn(move || start(&cache))));
            }
        }
        let mut servers = BTreeMap::<_, Vec<_>>::new();
        for (kind, thread) in threads {
            let running = thread.join().map_err(|_| anyhow!("starting a server panicked"))??;
            servers.entry(kind).or_default().push(running);
        }
        Ok(Self(servers))
    }

    /// Starts them while `build` runs. If one cannot be had, the build is not waited for.
    pub(crate) fn start_during(mut build: Command, kinds: &[Kind]) -> Result<Self> {
        let mut build = build.spawn().context("cannot run cargo")?;
        let servers = Self::start(kinds);
        if servers.is_err() {
            build.kill()?;
        }
        let built = build.wait()?.success();
        let servers = servers?;
        ensure!(built, "the build failed");
        Ok(servers)
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().map(|(kind, servers)| {
            (kind.variable(), servers.iter().map(Running::url).collect::<Vec<_>>().join(","))
        })
    }
}
