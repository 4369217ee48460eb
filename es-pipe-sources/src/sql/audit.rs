//! Finds the rows that have come or changed behind a job's position, and takes them or fails.

use std::collections::HashSet;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use futures::StreamExt;

use super::cell::Cell;
use super::position::{Change, Position};
use super::reading::RowReader;
use super::session::{Column, Session, explain};
use super::sketch::{Sketch, row_hash};

impl RowReader<'_> {
    /// Brings `position` up to date with the rows behind it, before any past it is read.
    pub(super) async fn audit(
        &mut self,
        session: &mut dyn Session,
        sort: &Column,
        position: &mut Position,
    ) -> Result<()> {
        let has_begun = position.nulls.is_some();
        let saved = position.sketch.take();
        let id_column = self.statements.columns.iter().position(|column| column.name == "_id");
        let id_column =
            id_column.filter(|_| self.context.is_checkpointed() && !self.options.allow_missing);
        if !has_begun && id_column.is_none() {
            return Ok(());
        }
        let counts = self.count(session, sort, position).await?;
        let all = counts.iter().sum();
        let ahead = if has_begun { counts.last().copied().unwrap_or_default() } else { all };
        self.context.expect_work(ahead);
        position.sketch = id_column.map(|_| Sketch::for_rows(all));
        if !has_begun {
            return Ok(());
        }

        let Change { gained, lost } = position.recount(&counts);
        if lost > 0 {
            tracing::info!(
                "{lost} rows that the job took are deleted, or have a new {}",
                sort.name
            );
        }
        let had_sketch = saved.is_some();
        if let Some(id_column) = id_column {
            if self.take_changed(session, sort, id_column, position, saved).await? {
                return Ok(());
            }
            if had_sketch {
                return Err(rows_may_be_missed(format!(
                    "so many rows of {} have changed or gone behind the job's position that it \
                     cannot tell which are new, and its output would keep a row twice",
                    self.options.name
                )));
            }
        }
        if gained == 0 {
            return Ok(());
        }
        let message = format!(
            "{} has gained {gained} rows whose {} is null or not past the job's position",
            self.options.name, sort.name
        );
        if self.options.allow_missing {
            tracing::warn!("{message}; going on without them");
            return Ok(());
        }
        Err(rows_may_be_missed(message))
    }

    /// The rows with no sort value, those of each stretch, and those past the position.
    async fn count(
        &mut self,
        session: &mut dyn Session,
        sort: &Column,
        position: &Position,
    ) -> Result<Vec<u64>> {
        let name = &self.options.name;
        let mut counts = vec![0; position.stretches.len() + 2];
        let mut rows = session.rows(self.statements.counts(sort, &position.stretches)?, &[]);
        while let Some(row) = rows.next().await {
            let row = row.map_err(|cause| explain(name, cause))?;
            let number = |index: usize| row.get(index)?.as_count();
            let slot = number(0).and_then(|part| counts.get_mut(usize::try_from(part).ok()?));
            let odd = || Error::new(ErrorKind::Input, format!("{name} gave a count that is none"));
            *slot.ok_or_else(odd)? = number(1).ok_or_else(odd)?;
        }
        Ok(counts)
    }

    /// Takes each row behind the position that `saved` lacks, or else all of them if that does no
    /// harm. It says whether it did either, and fills the position's own sketch.
    async fn take_changed(
        &mut self,
        session: &mut dyn Session,
        sort: &Column,
        id_column: usize,
        position: &mut Position,
        mut saved: Option<Sketch>,
    ) -> Result<bool> {
        let options = self.options;
        let mut all_have_ids = true;
        let mut json = Vec::new();
        let statement = self.statements.up_to(sort, position.last())?;
        let mut rows = session.rows(statement, self.statements.columns);
        while let Some(row) = rows.next().await {
            let row = row.map_err(|cause| explain(&options.name, cause))?;
            all_have_ids &= row.get(id_column) != Some(&Cell::Null);
            self.write_row(&row, &mut json);
            let hash = row_hash(&json);
            if let Some(sketch) = &mut position.sketch {
                sketch.add(hash);
            }
            if let Some(saved) = &mut saved {
                saved.remove(hash);
            }
        }
        drop(rows);

        let in_order = self.statements.sorted_up_to(sort, position.last())?;
        if let Some(new) = saved.and_then(Sketch::into_unknown_rows)
            && (new.is_empty() || self.take_those(session, &in_order, id_column, new).await?)
        {
            return Ok(true);
        }
        if !(all_have_ids && self.context.sink_stores_by_id()) {
            return Ok(false);
        }
        tracing::info!(
            "the job cannot tell which rows of {} have changed, so it takes all of them again",
            options.name
        );
        self.take_all(session, in_order, None).await?;
        Ok(true)
    }

    /// Takes the rows that have these hashes, and says whether it found them all. It does not if
    /// the query gives other values each time.
    async fn take_those(
        &mut self,
        session: &mut dyn Session,
        statement: &str,
        id_column: usize,
        mut hashes: HashSet<u64>,
    ) -> Result<bool> {
        let mut taken_ids = HashSet::new();
        let mut json = Vec::new();
        let mut rows = session.rows(statement.into(), self.statements.columns);
        while let Some(row) = rows.next().await {
            let row = row.map_err(|cause| explain(&self.options.name, cause))?;
            let id = row.get(id_column).filter(|id| **id != Cell::Null);
            self.write_row(&row, &mut json);
            // Of several rows with one id, the last must be the last to be stored.
            if hashes.remove(&row_hash(&json)) || id.is_some_and(|id| taken_ids.contains(id)) {
                taken_ids.extend(id.cloned());
                self.take(&row, None).await?;
            }
        }
        Ok(hashes.is_empty())
    }
}

fn rows_may_be_missed(message: String) -> Error {
    Error::new(ErrorKind::JobChanged, message)
        .with_remedy(Remedy::StartOver)
        .with_remedy(Remedy::Set("allow_missing"))
}
