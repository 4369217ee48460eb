//! The signal that asks a job to stop.

use std::fmt;

use es_pipe_core::{Result, plumbing};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

/// Clones share the signal. The default one never comes.
#[derive(Clone)]
pub struct Stop(Shared<BoxFuture<'static, ()>>);

impl Stop {
    pub fn when(signal: impl Future + Send + 'static) -> Self {
        Self(signal.map(drop).boxed().shared())
    }

    /// Completes once the signal has come.
    pub fn signal(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.clone()
    }

    /// Runs `work`, and drops it at the signal. This is for steps that have nothing to drain.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        plumbing::unless_stopped(self.signal(), work).await
    }
}

impl Default for Stop {
    fn default() -> Self {
        Self::when(std::future::pending::<()>())
    }
}

impl fmt::Debug for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stop").finish_non_exhaustive()
    }
}
