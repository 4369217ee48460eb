//! The one commit that may run at a time, beside the driver's loop.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::commit::{Commit, Committer};
use crate::Result;

#[derive(Default)]
pub(super) enum CommitSlot<'a> {
    Idle(Box<Committer<'a>>),
    Running {
        commit: BoxFuture<'a, (Box<Committer<'a>>, Result<()>)>,
        flushes: bool,
        frees_memory: usize,
    },
    /// The committer has been taken out.
    #[default]
    Vacant,
}

/// How a commit went.
pub(super) struct Committed {
    pub(super) result: Result<()>,
    pub(super) freed_memory: usize,
    pub(super) state_bytes: usize,
}

impl<'a> CommitSlot<'a> {
    pub(super) fn is_idle(&self) -> bool {
        matches!(self, Self::Idle(_))
    }

    pub(super) fn is_flushing(&self) -> bool {
        matches!(self, Self::Running { flushes: true, .. })
    }

    /// Starts the commit that `plan` gives, if the slot is idle.
    pub(super) fn start(&mut self, plan: impl FnOnce() -> Option<Commit>) {
        *self = match std::mem::take(self) {
            Self::Idle(mut committer) => match plan() {
                None => Self::Idle(committer),
                Some(commit) => Self::Running {
                    flushes: commit.flush,
                    frees_memory: commit.settled.memory,
                    commit: async move {
                        let result = committer.commit(commit).await;
                        (committer, result)
                    }
                    .boxed(),
                },
            },
            busy => busy,
        };
    }

    /// Waits for the running commit, if there is one. Dropping this future leaves it running.
    pub(super) async fn ended(&mut self) -> Option<Committed> {
        let Self::Running { commit, frees_memory, .. } = self else { return None };
        let (committer, result) = commit.await;
        let freed_memory = *frees_memory;
        let state_bytes = committer.saved_bytes();
        *self = Self::Idle(committer);
        Some(Committed { result, freed_memory, state_bytes })
    }
}
