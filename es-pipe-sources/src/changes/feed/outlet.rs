//! Where a feed's batches go.

use es_pipe_core::{Batch, Result, SourceContext, plumbing};
use tokio::sync::{mpsc, oneshot};

pub(super) struct Outlet {
    pub(super) batches: mpsc::Sender<Batch>,
    pub(super) context: SourceContext,
}

impl Outlet {
    /// Returns once the next batch is asked for.
    pub(super) async fn send(&self, batch: Batch) -> Result<()> {
        self.batches.send(batch).await.map_err(|_| plumbing::stopped())?;
        self.batches.reserve().await.map(drop).map_err(|_| plumbing::stopped())
    }

    /// Says whether the batch, and so everything before it, was delivered.
    pub(super) async fn deliver(&self, batch: Batch) -> Result<bool> {
        let (delivered, is_delivered) = oneshot::channel();
        let notify = |_: &[_]| {
            let _ = delivered.send(());
        };
        self.send(batch.on_delivered(notify)).await?;
        Ok(is_delivered.await.is_ok())
    }
}
