//! Changing records on their way: the [`Transform`] trait, and stock transforms.
//!
//! The stock transforms take dotted paths, which reach nested and flat keys alike: `a.b` is in both
//! `{"a":{"b":1}}` and `{"a.b":1}`. What they do not edit keeps its text.
//!
//! ```
//! use es_pipe_core::transform::{DropFields, IdField, Rename};
//! use es_pipe_core::{MemorySink, Pipeline, StreamSource};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
//! let user = serde_json::json!({ "mail": "ada@example.com", "password": "secret" });
//! let sink = MemorySink::new();
//! Pipeline::new(StreamSource::from_values([user]), sink.clone())
//!     .transform(IdField::new("mail"))
//!     .transform(Rename::new("mail", "user.email"))
//!     .transform(DropFields::new(["pass*"]))
//!     .run()
//!     .await?;
//! assert_eq!(sink.lines(), [r#"{"_id":"ada@example.com","user":{"email":"ada@example.com"}}"#]);
//! # Ok(()) }
//! ```

mod awaiting;
mod blocking;
mod edit;
mod id;
#[cfg(feature = "jq")]
mod jq;
mod one_pass;
mod path;
mod pattern;
mod rename;
mod select;
mod set;
#[cfg(test)]
mod tests;
mod tree;

pub use awaiting::AsyncTransform;
pub(crate) use awaiting::MapAsync;
pub use blocking::Transform;
pub use id::{IdField, IdHash};
#[cfg(feature = "jq")]
pub use jq::{Jq, Where};
pub(crate) use one_pass::in_one_pass;
pub use rename::Rename;
pub use select::{DropFields, KeepFields};
pub use set::SetField;
