//! The unit that moves: one JSON object and what is known about it.

mod action;
mod change;
mod document;
mod location;
mod parse;
mod rejection;
mod transit;
mod write;

pub use action::Action;
pub(crate) use document::DerivedId;
pub use document::Record;
pub use location::Location;
pub use rejection::Rejection;
pub use write::MetadataField;
