//! Makes every acknowledged write searchable before an index is read.

use std::time::Duration;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use tokio::time::sleep;

use super::scope::ReadScope;
use super::seq_nos;

/// An index with the stock settings shows a write within this time.
pub(super) const STOCK_REFRESH: Duration = Duration::from_millis(1500);
/// A longer refresh interval is not waited for.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// Refreshes the indices. A login that may not do that waits for them to refresh themselves.
pub(super) async fn show_latest_writes(scope: &ReadScope) -> Result<()> {
    if if_allowed(scope).await? {
        return Ok(());
    }
    let name = scope.options.name();
    let Some(intervals) = refresh_intervals(scope) else {
        tracing::warn!(
            "this login can neither refresh {name} nor see its settings; if its refresh interval \
             is over a second, the latest writes may be missed"
        );
        sleep(STOCK_REFRESH).await;
        return Ok(());
    };
    let longest = intervals.into_iter().map(|each| each.unwrap_or(Duration::MAX)).max();
    let longest = longest.unwrap_or_default();
    if longest < STOCK_REFRESH {
        sleep(STOCK_REFRESH).await;
        return Ok(());
    }
    match seq_nos::are_latest_writes_searchable(scope).await? {
        Some(true) => {}
        _ if longest <= LONGEST_INTERVAL => {
            tracing::info!(
                "Waiting {longest:?} for {name} to refresh, as this login may not ask it to"
            );
            sleep(longest + STOCK_REFRESH).await;
        }
        // With a checkpoint, a later run takes those writes.
        Some(false) if !scope.options.allow_missing && !scope.context.is_checkpointed() => {
            let message = format!(
                "no search of {name} shows its latest write, and this login may not refresh it; \
                 have it refreshed, or give the login that right"
            );
            return Err(
                Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("allow_missing"))
            );
        }
        _ => tracing::warn!(
            "this login may not refresh {name}, which refreshes itself rarely or never, so writes \
             since its last refresh are not read"
        ),
    }
    Ok(())
}

/// Refreshes what the login may, and says whether that was all the indices.
pub(super) async fn if_allowed(scope: &ReadScope) -> Result<bool> {
    let indices = &scope.survey.indices;
    let local: Vec<_> = indices.iter().filter(|index| !index.contains(':')).collect();
    if local.len() == indices.len() {
        return scope.cluster.refresh_if_allowed(&scope.options.indices).await;
    }
    // A cluster passes searches on to a remote one, but not refreshes.
    for names in expression::lists(local) {
        scope.cluster.refresh_if_allowed(&names).await?;
    }
    Ok(false)
}

/// The interval of each index, if the settings of all can be seen.
fn refresh_intervals(scope: &ReadScope) -> Option<Vec<Option<Duration>>> {
    let survey = &scope.survey;
    // A serverless service refreshes at its own pace, whatever the settings say.
    let settings = Some(&survey.settings).filter(|_| survey.can_name_shards)?;
    survey.indices.iter().map(|index| Some(settings.get(index)?.refresh_interval())).collect()
}
