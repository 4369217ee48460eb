//! Walks a range of time, in runs of lines that each end between two nanoseconds.

use std::ops::Range;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use super::api::Api;
use super::line::Line;
use super::moment::instant;
use super::{DAY, HOUR, filter};

/// Well within stock Loki's `max_query_length` of 30 days.
const WIDEST_QUERY: i64 = 4 * DAY;
/// One nanosecond's lines are held together, to put them in order.
const MOST_CROWDED_BYTES: usize = 256 << 20;
const LINE_OVERHEAD: usize = 256;
const MOST_FILTER_BYTES: usize = 64 << 10;

pub(super) struct Pages {
    pub(super) left: Range<i64>,
    /// Loki reads all that a query spans, so it is wide only where lines are few.
    width: i64,
}

impl Pages {
    pub(super) fn new(range: Range<i64>) -> Self {
        Self { left: range, width: HOUR }
    }

    /// All lines from the old start of what is left to the new one, in order. `None` at the end.
    pub(super) async fn next(&mut self, api: &mut Api) -> Result<Option<Vec<Line>>> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let start = self.left.start;
        let end = self.left.end.min(start.saturating_add(self.width));
        let mut page = api.page(start..end, "").await?;
        let Some(last) = page.lines.last().map(|line| line.time).filter(|_| page.is_full) else {
            self.left.start = end;
            self.width = WIDEST_QUERY.min(self.width * 2);
            return Ok(Some(page.lines));
        };
        self.width = (last - start).saturating_mul(2).clamp(HOUR, WIDEST_QUERY);
        if last == start && !page.will_grow {
            let lines = crowded(api, start).await?;
            self.left.start = start + 1;
            return Ok(Some(lines));
        }
        page.lines.retain(|line| line.time < last);
        self.left.start = last;
        Ok(Some(page.lines))
    }
}

/// Every line of one nanosecond, which may have more than fit a page.
async fn crowded(api: &mut Api, time: i64) -> Result<Vec<Line>> {
    let too_many = |why: &str| {
        let message = format!("cannot read all the lines at {}: {why}", instant(time));
        Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("query"))
    };
    let mut lines = Vec::new();
    let mut bytes = 0;
    let mut parts = vec![String::new()];
    while let Some(filters) = parts.pop() {
        let page = api.page(time..time + 1, &filters).await?;
        if page.is_full {
            let halves = filter::halves(&page.lines).filter(|_| filters.len() < MOST_FILTER_BYTES);
            let halves = halves.ok_or_else(|| too_many("no filter parts them into pages"))?;
            parts.extend(halves.map(|half| format!("{filters} {half}")));
            continue;
        }
        bytes += page.lines.iter().map(|line| line.text.len() + LINE_OVERHEAD).sum::<usize>();
        if bytes > MOST_CROWDED_BYTES {
            return Err(too_many(&format!("they take over {} MiB", MOST_CROWDED_BYTES >> 20)));
        }
        lines.extend(page.lines);
    }
    lines.sort_unstable();
    Ok(lines)
}
