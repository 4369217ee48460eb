//! Which destinations take only `create`: data streams, and those where the login may do no more.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_core::{ErrorKind, Result, RetryPolicy};
use serde::Deserialize;

/// The answer only saves a resend, so it is not worth a long wait.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// The names known to take only `create`.
///
/// The cluster is asked for its data streams at the start. An alias of one, one that the first
/// write will create from a template, and a login's rights are learnt from that write's refusal.
#[derive(Debug, Default)]
pub(super) struct CreateOnly(Mutex<HashSet<String>>);

#[derive(Deserialize)]
struct Listing {
    data_streams: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
}

impl CreateOnly {
    pub(super) fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        crate::lock(&self.0)
    }

    /// Asks for the data streams that match `pattern`. It fails only if no write could succeed either.
    pub(super) async fn ask(
        &self,
        client: &Client,
        pattern: &str,
        retry: &RetryPolicy,
    ) -> Result<()> {
        let request = client
            .get(["_data_stream", pattern])
            .query("filter_path", "data_streams.name")
            .max_reply_bytes(16 << 20)
            .timeout(2 * LONGEST_WAIT);
        let wait = LONGEST_WAIT.min(client.timeout());
        let attempt = async || match tokio::time::timeout(wait, request.send()).await {
            // Amazon's service also says this of a path that it does not offer.
            Ok(Ok(reply)) if reply.status() == 401 => client.info().await.map(|_| None),
            Ok(Ok(reply)) => Ok(reply.json::<Listing>().ok()),
            Ok(Err(error)) if error.kind() != ErrorKind::TooLarge => Err(error),
            _ => Ok(None),
        };
        if let Some(listing) = client.first_contact(retry, attempt).await? {
            self.names().extend(listing.data_streams.into_iter().map(|stream| stream.name));
        }
        Ok(())
    }
}
