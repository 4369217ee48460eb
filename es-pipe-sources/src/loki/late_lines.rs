//! Looks for lines that were pushed into a time range after a saved job had read it.

use es_pipe_core::{Error, ErrorKind, Remedy, Result, RetryPolicy};

use super::position::Position;
use super::query::LogQuery;
use super::time::instant;

/// Fails if Loki has more lines before the position than the job read. With `allow_missing` it
/// warns instead, and the position takes the new counts, so that the next run does not warn again.
///
/// Each day is counted on its own. Otherwise old lines that retention deletes could cancel out
/// late ones.
pub(super) async fn check(
    query: &LogQuery,
    position: &mut Position,
    allow_missing: bool,
    retry: &RetryPolicy,
) -> Result<()> {
    let mut late = 0;
    let mut earliest = None;
    for (day, range) in position.days() {
        let read = position.lines_by_day.get(&day).copied().unwrap_or_default();
        if query.max_count(range.clone(), retry).await?.is_some_and(|count| count <= read) {
            continue;
        }
        let count = query.count(range.clone(), retry).await?;
        if count > read {
            late += count - read;
            earliest.get_or_insert(instant(range.start));
            position.lines_by_day.insert(day, count);
        }
    }
    let Some(earliest) = earliest else { return Ok(()) };
    let message = format!(
        "Loki has {late} more lines from {earliest:.0} to {:.0} than when this job read that range",
        instant(position.next)
    );
    if allow_missing {
        tracing::warn!("{message}; going on without them");
        return Ok(());
    }
    Err(Error::new(ErrorKind::JobChanged, format!("{message}, so it would miss them"))
        .with_remedy(Remedy::StartOver)
        .with_remedy(Remedy::Set("allow_missing")))
}
