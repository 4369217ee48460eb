//! Starting the servers that the environment does not already name.

use std::collections::BTreeMap;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use es_pipe_testkit::launch::{self, Cache, Running, SearchServer};
use es_pipe_testkit::variables;

/// The servers behind one variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Kind {
    /// OpenSearch 3
    Search,
    /// OpenSearch 2, and Elasticsearch 7, 8 and 9
    Others,
    Postgres,
    Mysql,
}

type Start = Box<dyn FnOnce(&Cache) -> Result<Running> + Send>;

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Search, Self::Others, Self::Postgres, Self::Mysql];

    fn variable(self) -> &'static str {
        match self {
            Self::Search => variables::SEARCH,
            Self::Others => variables::OTHER_SEARCH,
            Self::Postgres => variables::POSTGRES,
            Self::Mysql => variables::MYSQL,
        }
    }

    fn starts(self) -> Vec<Start> {
        let search = |server: SearchServer| -> Start { Box::new(|cache| server.start(cache)) };
        match self {
            Self::Search => vec![search(SearchServer::main())],
            Self::Others => SearchServer::others().into_iter().map(search).collect(),
            Self::Postgres => vec![Box::new(launch::postgres)],
            Self::Mysql => vec![Box::new(launch::mysql)],
        }
    }
}

/// Servers that are being installed and started in the background.
pub(crate) struct Starting(Vec<(Kind, JoinHandle<Result<Running>>)>);

impl Starting {
    pub(crate) fn begin(kinds: &[Kind]) -> Result<Self> {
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
        Ok(Self(threads))
    }

    pub(crate) fn finish(self) -> Result<Servers> {
        let mut servers = BTreeMap::<_, Vec<_>>::new();
        for (kind, thread) in self.0 {
            let running = thread.join().map_err(|_| anyhow!("starting a server panicked"))??;
            servers.entry(kind).or_default().push(running);
        }
        Ok(Servers(servers))
    }
}

/// The servers that we started. They stop on drop.
pub(crate) struct Servers(BTreeMap<Kind, Vec<Running>>);

impl Servers {
    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.0.iter().map(|(kind, servers)| {
            (kind.variable(), servers.iter().map(Running::url).collect::<Vec<_>>().join(","))
        })
    }
}
