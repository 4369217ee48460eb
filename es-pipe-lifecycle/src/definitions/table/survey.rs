//! The pass over a table's rows that finds their mapping.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use es_pipe_core::{
    ErrorKind, Outcome, Pipeline, Record, Result, RetryPolicy, Shard, Sink, async_trait,
};
use es_pipe_sources::table::Table;

use super::field::{Caveat, Field};
use crate::copy::FieldChanges;
use crate::definitions::IndexDefinition;
use crate::definitions::dialect::Object;

/// What all the rows of a table show.
pub(crate) struct Rows {
    pub(super) root: Field,
    /// `1.250` may be a whole number.
    pub(super) may_group: bool,
    /// A time without an offset is not in UTC.
    pub(super) has_time_zone: bool,
    pub(super) has_untyped_text: bool,
    /// It is kept, so that its warnings are given once.
    definition: OnceLock<IndexDefinition>,
}

/// Goes through the rows of `table`, once `shape` has given them the job's transforms, which make
/// these `changes`. The rows are not read if their types are all declared.
pub(crate) async fn survey(
    table: &dyn Table,
    changes: &FieldChanges,
    retry: &RetryPolicy,
    shape: impl FnOnce(Pipeline) -> Result<Pipeline>,
) -> Result<Rows> {
    let schema = table.schema(retry).await?;
    let mut root = Field::default();
    if !schema.is_complete || changes.has_others {
        let found = Arc::<Mutex<Field>>::default();
        let sink = Surveyor { root: Arc::clone(&found), is_untyped: schema.has_untyped_text };
        let pipeline = shape(Pipeline::new(table.rows(), sink).retry(retry.clone()))?;
        // Any shard may be the one that creates the index. Rejections are the next pass's to report.
        match pipeline.shard(Shard::default()).max_rejects(u64::MAX).run().await {
            Err(error) if error.kind() != ErrorKind::Rejected => return Err(error.into()),
            _ => root = std::mem::take(&mut *found.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }
    let is_query = !schema.has_untyped_text;
    for (column, declared) in &schema.types {
        let mut name = column;
        for (from, to) in &changes.renames {
            name = if name == from { to } else { name };
        }
        match root.find(name).filter(|found| !is_query || found == name) {
            Some(found) => root.declare(&found, declared, is_query),
            None if !changes.has_others => root.declare(name, declared, is_query),
            None => {}
        }
    }
    Ok(Rows {
        root,
        may_group: table.may_group_with_points(),
        has_time_zone: schema.has_time_zone,
        has_untyped_text: schema.has_untyped_text,
        definition: OnceLock::new(),
    })
}

impl Rows {
    /// The definition of an index that takes them all.
    pub(crate) fn definition(&self) -> IndexDefinition {
        self.definition.get_or_init(|| self.definition_without(&Object::new())).clone()
    }

    /// That of the columns which are not among the `mapped` properties.
    pub(super) fn definition_without(&self, mapped: &Object) -> IndexDefinition {
        let (definition, caveats) = self.root.definition(self, mapped);
        warn_of(caveats, !self.has_untyped_text);
        definition
    }
}

fn warn_of(caveats: Vec<Caveat>, is_query: bool) {
    for caveat in caveats {
        match caveat {
            Caveat::NeedsType(column, likely) if !is_query => tracing::warn!(
                set = %"column_type",
                to = %format!("{column}={likely}"),
                "the column {column:?} is mapped as text, since a server cannot tell what its cells mean"
            ),
            Caveat::NeedsType(..) => {}
            Caveat::NotIndexed(field) => tracing::warn!(
                "{field:?} is stored but not indexed: it holds both objects and other values, or \
                 more fields than an index takes"
            ),
        }
    }
}

struct Surveyor {
    root: Arc<Mutex<Field>>,
    is_untyped: bool,
}

#[async_trait]
impl Sink for Surveyor {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut root = self.root.lock().unwrap_or_else(PoisonError::into_inner);
        records.iter().for_each(|record| root.add_row(record.root(), self.is_untyped));
        Ok(vec![Outcome::Stored; records.len()])
    }
}
