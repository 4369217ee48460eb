//! How many documents to ask for, so that pages fit the memory budget.

/// The most that a stock index gives in one page.
pub const MAX_PAGE: usize = 10_000;
/// Room in a reply for what is not hits, such as the id of a point in time over many shards.
const ENVELOPE: usize = 1 << 20;
/// More than any one hit can take.
const ONE_HIT: usize = 256 << 20;

/// Learns the size of a hit from the replies so far. `page_bytes` is the budget for one page.
#[derive(Debug, Clone)]
pub struct PageSizer {
    most: usize,
    bytes_per_hit: usize,
    scroll_limit: usize,
}

impl PageSizer {
    pub fn new(most: usize) -> Self {
        Self { most, bytes_per_hit: 1024, scroll_limit: 32 << 20 }
    }

    pub fn most(&self) -> usize {
        self.most
    }

    pub fn size(&self, page_bytes: usize) -> usize {
        (page_bytes / self.bytes_per_hit).clamp(1, self.most)
    }

    /// Where to stop reading a reply that can be asked for again, in a smaller size.
    pub fn reply_limit(size: usize, page_bytes: usize) -> usize {
        if size == 1 { ONE_HIT } else { page_bytes.saturating_mul(2).saturating_add(ENVELOPE) }
    }

    /// The same for a scroll. Its size is fixed, so giving up on a page costs the whole scroll.
    pub fn scroll_reply_limit(&self, size: usize, page_bytes: usize) -> usize {
        Self::reply_limit(size, page_bytes).max(self.scroll_limit)
    }

    /// Takes note of a page that has arrived.
    pub fn saw(&mut self, hits: usize, bytes: usize) {
        if let Some(each) = bytes.checked_div(hits) {
            self.bytes_per_hit = each.max(1);
        }
    }

    /// A page of `size` hits passed its limit.
    pub fn overflowed(&mut self, size: usize, page_bytes: usize) {
        self.bytes_per_hit = (page_bytes / size).max(1).saturating_mul(4);
    }

    /// A scroll's page passed its limit. The limit rises as the size falls, so that one huge
    /// document does not leave every later page with a single hit.
    pub fn scroll_overflowed(&mut self, size: usize) {
        self.most = self.most.min(size / 8).max(1);
        self.scroll_limit = (self.scroll_limit * 2).min(ONE_HIT);
    }

    /// The index's `max_result_window` is less than `size`.
    pub fn refused(&mut self, size: usize) {
        self.most = self.most.min(size / 2).max(1);
    }
}
