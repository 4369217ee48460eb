//! Telling whether `-data` names an index, as against a file or a download.

use std::path::Path;

use es_pipe_client::{Client, ConnectionOptions, Target};
use es_pipe_core::{Result, RetryPolicy};
use es_pipe_sources::{Format, IndexSource};

/// The index that `data` names, if it does. Only the load's own `cluster` is shown its login.
pub(super) async fn source(
    data: &str,
    cluster: &Target,
    own_client: &Client,
    retry: &RetryPolicy,
    allow_missing: bool,
) -> Result<Option<IndexSource>> {
    if !Target::is_target(data) || Path::new(data).exists() {
        return Ok(None);
    }
    let may_be_download = ["http:", "https:"].iter().any(|it| data.to_lowercase().starts_with(it));
    let text = data.to_owned();
    // A context may run a command for its secret.
    let target = match tokio::task::spawn_blocking(move || Target::resolve(&text)).await? {
        Err(_) if may_be_download => return Ok(None),
        target => target?,
    };
    let client = match target.has_same_hosts(cluster) {
        true => own_client.clone(),
        false => {
            Client::new(&target, &ConnectionOptions::default().with_timeout(own_client.timeout()))?
        }
    };
    if may_be_download && !answers_as_index(&client, target.index(), retry).await? {
        return Ok(None);
    }
    IndexSource::builder(client, target.require_index()?)
        .allow_missing(allow_missing)
        .build()
        .map(Some)
}

/// A download of an index gives its definition, so a doubt must not end as "no".
async fn answers_as_index(
    client: &Client,
    name: Option<&str>,
    retry: &RetryPolicy,
) -> Result<bool> {
    let Some(name) = name else { return Ok(false) };
    let ask = || client.answers_as_index(name);
    let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
    if extension.is_some_and(|end| end.parse::<Format>().is_ok() || matches!(end, "gz" | "zst")) {
        return Ok(ask().await.unwrap_or(false));
    }
    client.first_contact(retry, ask).await
}
