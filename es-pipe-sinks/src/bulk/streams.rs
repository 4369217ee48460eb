//! Which destinations are data streams, and so take only `create`.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_core::{ErrorKind, Result, RetryPolicy};
use serde::Deserialize;

/// The answer only saves a resend, so it is not worth a long wait.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

/// The names known to be data streams.
///
/// The cluster is asked at the start. It cannot list an alias of one, or one that the first write
/// will create from a template, so those are learnt from that write's refusal.
#[derive(Debug, Default)]
pub(super) struct DataStreams(Mutex<HashSet<String>>);

#[derive(Deserialize)]
struct Listing {
    data_streams: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
}

impl DataStreams {
    pub(super) fn names(&self) -> MutexGuard<'_, HashSet<String>> {
        crate::lock(&self.0)
    }

    /// Asks for those that match `pattern`. It fails only if no write could succeed either.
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
            Ok(Ok(reply)) if reply.status() == 401 => Err(reply.to_error()),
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
