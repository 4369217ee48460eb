//! Reads all the lines of a timestamp that has more than fit a page.

use es_pipe_client::loki::{Chunk, Line, Pager};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use super::filter;
use super::time::instant;

/// The lines of one timestamp are held in memory together, to sort them.
const MAX_HELD_BYTES: usize = 256 << 20;
const LINE_OVERHEAD: usize = 256;
const MAX_FILTER_BYTES: usize = 64 << 10;

/// Moves the pager on, and gives every line that it passed, sorted. `None` at the end.
pub(super) async fn next_lines(pager: &mut Pager) -> Result<Option<Vec<Line>>> {
    match pager.next().await? {
        Some(Chunk::Complete(lines)) => Ok(Some(lines)),
        Some(Chunk::Overflow { time, .. }) => all_lines_at(pager, time).await.map(Some),
        None => Ok(None),
    }
}

/// Splits the lines at `time` in two with a pair of filters, again and again, until each part fits
/// a page.
async fn all_lines_at(pager: &mut Pager, time: i64) -> Result<Vec<Line>> {
    let too_many = |why: &str| {
        let message = format!("cannot read all the lines at {}: {why}", instant(time));
        Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("query"))
    };
    let mut lines = Vec::new();
    let mut bytes = 0;
    let mut parts = vec![String::new()];
    while let Some(filters) = parts.pop() {
        let page = pager.page(time..time + 1, &filters).await?;
        if page.is_full {
            let halves = filter::halves(&page.lines).filter(|_| filters.len() < MAX_FILTER_BYTES);
            let Some(halves) = halves else {
                return Err(too_many("they do not fit a page, and no filter tells them apart"));
            };
            parts.extend(halves.map(|half| format!("{filters} {half}")));
            continue;
        }
        bytes += page.lines.iter().map(|line| line.text.len() + LINE_OVERHEAD).sum::<usize>();
        if bytes > MAX_HELD_BYTES {
            return Err(too_many(&format!("they take over {} MiB", MAX_HELD_BYTES >> 20)));
        }
        lines.extend(page.lines);
    }
    lines.sort_unstable();
    Ok(lines)
}
