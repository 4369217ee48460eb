//! What a restore would write to, so that it reverts no index that is in use.

use std::collections::BTreeMap;
use std::fmt;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, Shard};
use es_pipe_sinks::IndexName;

use crate::stored::StoredIndices;

/// A restore's targets by name, as they were before it began. It prints as a line for each.
#[derive(Debug, Clone)]
pub struct RestorePlan {
    store: String,
    targets: BTreeMap<String, Target>,
    /// Whether the counts of documents are exact, and not upper bounds.
    is_exact: bool,
    /// Other processes restore other shares into the same targets.
    is_shared_out: bool,
    overwrite: bool,
}

#[derive(Debug, Clone, Default)]
struct Target {
    /// The indices and streams of the backup that go there, and their documents in all.
    sources: Vec<String>,
    documents: u64,
    state: State,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Missing,
    Holds(u64),
    /// The login may not look.
    Unknown,
}

impl RestorePlan {
    /// Counts what each target holds. A name that depends on the documents stands for every index
    /// that it could give.
    pub async fn new(
        stored: &StoredIndices,
        to: &Cluster,
        names: &IndexName,
        overwrite: bool,
    ) -> Result<Self> {
        let mut targets = BTreeMap::<_, Target>::new();
        for (index, name) in stored.picked() {
            let target = names.for_index(name).unwrap_or_else(|| names.wildcard());
            let target = targets.entry(target).or_default();
            target.documents += stored.documents(index);
            if !target.sources.contains(name) {
                target.sources.push(name.clone());
            }
        }
        for (name, target) in &mut targets {
            target.state = match State::of(to, name).await {
                Err(error) if error.kind() == ErrorKind::Denied => State::Unknown,
                state => state?,
            };
        }
        Ok(Self {
            store: stored.store().to_string(),
            is_exact: stored.has_exact_counts(),
            is_shared_out: false,
            targets,
            overwrite,
        })
    }

    /// The same for one shard of a job.
    #[must_use]
    pub fn of_shard(self, shard: Shard) -> Self {
        Self { is_shared_out: !shard.is_whole(), ..self }
    }

    /// Fails if documents would go to a target that may hold some, unless that is asked for.
    pub fn check(&self) -> Result<()> {
        if self.is_shared_out && !self.overwrite {
            let error = Error::usage(
                "a shard of a restore cannot tell live documents from those of the other shards. \
                 Make sure that its targets are not in use, and say so",
            );
            return Err(error.with_remedy(Remedy::Set("overwrite")));
        }
        let (taken, free): (Vec<_>, Vec<_>) =
            self.targets.iter().partition(|(_, target)| target.is_taken());
        let Some((name, first)) = taken.first().filter(|_| !self.overwrite) else { return Ok(()) };
        let mut message = format!("cannot restore into {name}, which {}", first.state);
        if taken.len() > 1 {
            message += &format!(", nor into {} more of the targets", taken.len() - 1);
        }
        message += ". Restore under a new name";
        let lost = free.iter().find(|(_, target)| target.documents > 0);
        if let Some(source) = lost.and_then(|(_, target)| target.sources.first()) {
            message += &format!(", or only what is missing, as in {}{source}", self.store);
        }
        message += ", or else say that live documents may be replaced";
        Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("overwrite")))
    }
}

impl Target {
    fn is_taken(&self) -> bool {
        self.documents > 0 && !matches!(self.state, State::Missing | State::Holds(0))
    }
}

impl State {
    async fn of(to: &Cluster, name: &str) -> Result<Self> {
        if to.open_indices(name).await?.is_empty() {
            return Ok(Self::Missing);
        }
        to.refresh_if_allowed(name).await?;
        to.count(name).await.map(Self::Holds)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("is new"),
            Self::Holds(0) => f.write_str("is empty"),
            Self::Holds(documents) => write!(f, "holds {}", counted(*documents)),
            Self::Unknown => f.write_str("this login may not search for documents"),
        }
    }
}

impl fmt::Display for RestorePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, target) in &self.targets {
            let Target { sources, documents, state } = target;
            let bound = if self.is_exact { "" } else { "up to " };
            let documents = counted(*documents);
            let sources = sources.join(", ");
            let mark = match (target.is_taken(), self.overwrite) {
                (false, _) => "",
                (true, false) => "  [refused]",
                (true, true) => "  [destructive]",
            };
            writeln!(
                f,
                "restore {bound}{documents} of {sources} into {name}, which {state}{mark}"
            )?;
        }
        Ok(())
    }
}

fn counted(documents: u64) -> String {
    format!("{documents} document{}", if documents == 1 { "" } else { "s" })
}
