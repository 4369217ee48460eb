//! Searching, for every job.
//!
//! A [`SearchBuilder`] makes each request, [`Page`] reads each reply, and a [`PageSizer`] says how
//! many hits to ask for. A [`Scope`] joins these for counts and for lookups by id.

mod joint;
mod page_sizer;
mod reply;
mod request;
mod scope;

pub use page_sizer::{MAX_PAGE, PageSizer};
pub use reply::{Hit, Key, Page, search_success};
pub use request::SearchBuilder;
pub use scope::{Answer, IDS_AT_ONCE, Scope, seq_no_range};
