//! Looks for lines that have come behind a saved job's position.

use std::ops::Range;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use super::api::Api;
use super::moment::instant;
use super::pages::Pages;
use super::position::Position;

/// Counts each day apart, so that the lines which retention takes hide none that came late.
pub(super) async fn check(api: &mut Api, position: &mut Position, allow: bool) -> Result<()> {
    let mut late = 0;
    let mut first = None;
    for (day, range) in position.days() {
        let taken = position.taken.get(&day).copied().unwrap_or_default();
        if api.count_or_more(range.clone()).await?.is_some_and(|count| count <= taken) {
            continue;
        }
        let shown = count(api, range.clone()).await?;
        if shown > taken {
            late += shown - taken;
            first = first.or(Some(instant(range.start)));
            position.taken.insert(day, shown);
        }
    }
    let Some(first) = first else { return Ok(()) };
    let message = format!(
        "Loki has {late} more lines from {first:.0} to {:.0} than the job read there",
        instant(position.next)
    );
    if allow {
        tracing::warn!("{message}; going on without them");
        return Ok(());
    }
    Err(Error::new(ErrorKind::JobChanged, message)
        .with_remedy(Remedy::StartOver)
        .with_remedy(Remedy::Set("allow_missing")))
}

async fn count(api: &mut Api, range: Range<i64>) -> Result<u64> {
    let mut pages = Pages::new(range);
    let mut count = 0;
    while let Some(lines) = pages.next(api).await? {
        count += lines.len() as u64;
    }
    Ok(count)
}
