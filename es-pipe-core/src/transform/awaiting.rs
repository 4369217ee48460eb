//! The trait for a transform that awaits.

use async_trait::async_trait;

use crate::{Record, Result};

/// Like a [`Transform`](crate::Transform), for work that awaits, such as a lookup or a call to a
/// model. Add one with [`Pipeline::transform_async`](crate::Pipeline::transform_async), or a closure
/// with [`Pipeline::map_async`](crate::Pipeline::map_async).
///
/// ```
/// use es_pipe_core::{AsyncTransform, Record, Result, async_trait};
///
/// struct OnlyKnownUsers(tokio::sync::RwLock<Vec<String>>);
///
/// #[async_trait]
/// impl AsyncTransform for OnlyKnownUsers {
///     async fn apply(&self, visit: Record) -> Result<Vec<Record>> {
///         let user = visit.text("user").unwrap_or_default().into_owned();
///         Ok(if self.0.read().await.contains(&user) { vec![visit] } else { vec![] })
///     }
/// }
/// ```
#[async_trait]
pub trait AsyncTransform: Send + Sync {
    /// Makes one attempt, and gives what `record` becomes. Giving nothing filters it. Calls overlap,
    /// and start and end in any order.
    ///
    /// # Errors
    /// After a [transient](crate::ErrorKind::is_transient) kind, the runner calls again by its retry
    /// policy. If that is spent, or the kind is [`Denied`](crate::ErrorKind::Denied) or
    /// [`Connection`](crate::ErrorKind::Connection), the run ends with the checkpoint behind the
    /// record. Any other error rejects the record.
    ///
    /// # Cancellation
    /// The future is dropped when the run ends early, and at the
    /// [deadline](crate::Pipeline::write_deadline), which counts as a transient error.
    async fn apply(&self, record: Record) -> Result<Vec<Record>>;

    /// As for [`Transform::identity`](crate::Transform::identity).
    fn identity(&self) -> String {
        String::new()
    }

    /// As for [`Transform::takes_deletes`](crate::Transform::takes_deletes).
    fn takes_deletes(&self) -> bool {
        false
    }
}

/// A closure that changes each record.
pub(crate) struct MapAsync<C>(pub(crate) C);

#[async_trait]
impl<C, F> AsyncTransform for MapAsync<C>
where
    C: Fn(Record) -> F + Send + Sync,
    F: Future<Output = Result<Record>> + Send,
{
    async fn apply(&self, record: Record) -> Result<Vec<Record>> {
        Ok(vec![self.0(record).await?])
    }
}
