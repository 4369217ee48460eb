//! `impl Table` for a query.

use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_core::{Result, RetryPolicy, Source};

use super::reading::{SqlOptions, connect, find_numbers};
use super::session::{Declared, explain};
use super::source::SqlSource;
use crate::table::{Schema, Table};

pub(super) struct QueryTable(pub(super) Arc<SqlOptions>);

#[async_trait]
impl Table for QueryTable {
    fn rows(&self) -> Box<dyn Source> {
        Box::new(SqlSource::of(Arc::clone(&self.0)))
    }

    async fn schema(&self, retry: &RetryPolicy) -> Result<Schema> {
        let options = &*self.0;
        let mut session = retry.run(|| connect(options, false)).await?;
        let columns = session.columns(&options.query).await;
        let columns = columns.map_err(|cause| explain(&options.name, cause))?;
        let numbers = find_numbers(&mut *session, options, &columns).await?;
        let mut schema = Schema { is_complete: true, ..Schema::default() };
        for mut column in columns {
            column.read_as_number_if_in(&numbers);
            let declared = session.dialect().declared(&column);
            schema.is_complete &= matches!(declared, Declared::Always(_));
            if let Declared::Always(cell_type) | Declared::Usually(cell_type) = declared {
                schema.types.insert(column.name, cell_type);
            }
        }
        Ok(schema)
    }
}
