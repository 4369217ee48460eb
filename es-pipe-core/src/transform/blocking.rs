//! The trait for a transform that does not await.

use std::any::Any;

use crate::{Record, Result};

/// Turns a record into none, one or several. Only [`apply`](Self::apply) is required, and a closure
/// with its signature is a transform.
///
/// Transforms see records in input order, on a blocking thread, unless they [fork](Self::fork). For
/// a job to resume exactly, the same record must give the same result in every run.
/// [`Pipeline::map`](crate::Pipeline::map) and [`Pipeline::filter`](crate::Pipeline::filter) cover
/// the simple cases.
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

    /// A copy that can work on other records at the same time. Give one if a record's result does
    /// not depend on those before it: the runner then uses all cores, and keeps the order.
    ///
    /// ```
    /// # use es_pipe_core::{Record, Result, Transform};
    /// #[derive(Clone)]
    /// struct OnlyErrors;
    ///
    /// impl Transform for OnlyErrors {
    ///     fn apply(&mut self, log: Record, out: &mut Vec<Record>) -> Result<()> {
    ///         out.extend(Some(log).filter(|log| log.get("error").is_some()));
    ///         Ok(())
    ///     }
    ///
    ///     fn fork(&self) -> Option<Box<dyn Transform>> {
    ///         Some(Box::new(self.clone()))
    ///     }
    /// }
    /// ```
    fn fork(&self) -> Option<Box<dyn Transform>> {
        None
    }

    /// Whether [`apply`](Self::apply) gets [deletes](Record::delete) too. By default they pass it
    /// unseen, and the runner sees to it that they [find their documents](crate::SourceInfo::with_deletes).
    ///
    /// Say `true` to change ids, routing or indices, or to split documents, in a job with deletes.
    /// Each delete must then become the deletes of all that was made of its document, and a
    /// [change](Record::is_change) that is dropped must [become one](Record::into_delete).
    fn takes_deletes(&self) -> bool {
        false
    }

    /// Rejects a delete that must not pass unseen.
    #[doc(hidden)]
    fn check_delete(&self, _delete: &Record) -> Result<()> {
        Ok(())
    }

    /// Lets the runner recognise the stock transforms, to run them in one pass.
    #[doc(hidden)]
    fn as_stock(&self) -> Option<&dyn Any> {
        None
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

    fn fork(&self) -> Option<Box<dyn Transform>> {
        (**self).fork()
    }

    fn takes_deletes(&self) -> bool {
        (**self).takes_deletes()
    }

    fn check_delete(&self, delete: &Record) -> Result<()> {
        (**self).check_delete(delete)
    }

    fn as_stock(&self) -> Option<&dyn Any> {
        (**self).as_stock()
    }
}
