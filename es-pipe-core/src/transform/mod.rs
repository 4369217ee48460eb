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

mod id;
mod path;
mod pattern;
mod rename;
mod select;
mod set;
mod splice;
#[cfg(test)]
mod tests;

pub use id::{IdField, IdHash};
pub use rename::Rename;
pub use select::{DropFields, KeepFields};
pub use set::SetField;

use crate::{Record, Result};

/// Turns a record into none, one or several. Only [`apply`](Self::apply) is required, and a closure
/// with its signature is a transform.
///
/// Transforms see records in input order, on a blocking thread. For a job to resume exactly, the
/// same record must give the same result in every run. [`Pipeline::map`](crate::Pipeline::map) and
/// [`Pipeline::filter`](crate::Pipeline::filter) cover the simple cases.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, Record, Result, StreamSource};
///
/// fn one_per_item(order: Record, out: &mut Vec<Record>) -> Result<()> {
///     for item in order.get("items").into_iter().flat_map(|items| items.elements()) {
///         out.push(Record::parse(item.json().to_vec())?);
///     }
///     Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let orders = StreamSource::from_values([serde_json::json!({ "items": [{}, {}] })]);
/// let report = Pipeline::new(orders, MemorySink::new()).transform(one_per_item).run().await?;
/// assert_eq!((report.read(), report.written()), (1, 2));
/// # Ok(()) }
/// ```
pub trait Transform: Send {
    /// Pushes what `record` becomes onto `out`, which starts empty. Pushing nothing filters it.
    ///
    /// # Errors
    /// An error rejects the record, with the error's text as the reason, and discards what was
    /// pushed. The run goes on.
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()>;

    /// Text that says what the transform does. A job resumes only if it is unchanged, so keep it
    /// stable across your releases. Only its hash is saved.
    fn identity(&self) -> String {
        String::new()
    }
}

impl<F> Transform for F
where
    F: FnMut(Record, &mut Vec<Record>) -> Result<()> + Send,
{
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        self(record, out)
    }
}

impl Transform for Box<dyn Transform> {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        (**self).apply(record, out)
    }

    fn identity(&self) -> String {
        (**self).identity()
    }
}
