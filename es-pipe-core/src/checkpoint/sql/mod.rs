//! A checkpoint store in SQLite, PostgreSQL or MySQL. Its table is a stored format.

mod address;
mod claim;
mod session;

use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;

use async_trait::async_trait;

use self::address::{Address, within_deadline};
use self::session::Value::{self, Number, Text};
use self::session::{Missing, Session, is_missing};
use super::open::Database;
use super::{Checkpoint, Claim, JobKey, Saved, lock};
use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 255;

const CREATE: &str = "CREATE TABLE IF NOT EXISTS es_pipe_checkpoints (\
    job TEXT NOT NULL, shard BIGINT NOT NULL, generation BIGINT NOT NULL, \
    state TEXT NOT NULL, PRIMARY KEY (job, shard))";
const CREATE_IN_MYSQL: &str = "CREATE TABLE IF NOT EXISTS es_pipe_checkpoints (\
    job VARBINARY(255) NOT NULL, shard BIGINT NOT NULL, generation BIGINT NOT NULL, \
    state LONGTEXT CHARACTER SET utf8mb4 NOT NULL, PRIMARY KEY (job, shard)) ENGINE = InnoDB";
const INSERT: &str =
    "INSERT INTO es_pipe_checkpoints (state, job, shard, generation) VALUES (?, ?, ?, ? + 1)";
const UPDATE: &str = "UPDATE es_pipe_checkpoints SET state = ?, generation = generation + 1 \
    WHERE job = ? AND shard = ? AND generation = ?";
const LOAD: &str = "SELECT state, generation FROM es_pipe_checkpoints WHERE job = ? AND shard = ?";
const LIST: &str = "SELECT job, shard FROM es_pipe_checkpoints";
const ES2LOKI: &str = "SELECT state.timestamp, state.transferred FROM state WHERE name = ?";

/// Keeps any number of jobs and shards in the table `es_pipe_checkpoints`, which the first save
/// creates. Each database needs its feature: `sqlite`, `postgres` or `mysql`.
///
/// It connects when first used and again after a fault, on a Tokio runtime with I/O and timers
/// enabled. Each call ends within 15 seconds. On a server, a claim is a lock held by a connection
/// of its own, which on PostgreSQL holds through a pooler in transaction mode too. `{}` prints
/// the URL without its secrets.
///
/// As for `psql`, the `PG*` variables and `~/.pgpass` fill in what a PostgreSQL URL leaves out.
pub struct SqlCheckpoint {
    address: Address,
    /// Taken out for each call, so that one which fails or is cancelled is never used again.
    idle: Mutex<Option<Session>>,
    /// Jobs whose last save may or may not have been carried out.
    in_doubt: Mutex<HashSet<JobKey>>,
}

impl SqlCheckpoint {
    /// The store at `sqlite://PATH`, `postgres://USER:PASSWORD@HOST:PORT/DATABASE` or the like with
    /// `mysql://`. Nothing is touched yet.
    ///
    /// # Errors
    /// If the URL is malformed, or its database's feature is off.
    pub fn new(url: &str) -> Result<Self> {
        let address = Address::parse(url)?;
        Ok(Self { address, idle: Mutex::default(), in_doubt: Mutex::default() })
    }

    /// The time of the position that es2loki saved in this database for `index`, if it saved one.
    /// Nothing is changed.
    ///
    /// # Errors
    /// If the database cannot be read.
    pub async fn es2loki_position(&self, index: &str) -> Result<Option<String>> {
        // A table called `state` may well be some other program's.
        let absent = [Missing::Table, Missing::Column];
        Ok(self.select(ES2LOKI, &[Text(index)], &absent).await?.pop().map(|(time, _)| time))
    }

    /// The rows of a query, or none if the database or anything `absent` is not there.
    async fn select(
        &self,
        sql: &'static str,
        values: &[Value<'_>],
        absent: &[Missing],
    ) -> Result<Vec<(String, i64)>> {
        if self.address.file().is_some_and(|file| !file.exists()) {
            return Ok(Vec::new());
        }
        within_deadline(&self.address, async {
            let mut session = self.session().await?;
            let rows = match session.select(sql, values).await {
                Err(error) if absent.iter().any(|&what| is_missing(&error, what)) => Vec::new(),
                rows => rows?,
            };
            *crate::lock(&self.idle) = Some(session);
            Ok(rows)
        })
        .await
    }

    /// `false` if the stored generation is not `replaces`.
    async fn replace(&self, job: &JobKey, replaces: u64, state: &str) -> sqlx::Result<bool> {
        let sql = if replaces == 0 { INSERT } else { UPDATE };
        let name = Text(job.name());
        let shard = Number(job.shard().into());
        let values = [Text(state), name, shard, Number(replaces.cast_signed())];
        let lacks_table = |result: &sqlx::Result<u64>| {
            result.as_ref().is_err_and(|error| is_missing(error, Missing::Table))
        };

        let mut session = self.session().await?;
        let mut changed = session.change(sql, &values).await;
        // Only now, so that a user who may not create tables can use one that is there.
        if lacks_table(&changed) {
            let is_mysql = self.address.database == Database::Mysql;
            let created = session.run(if is_mysql { CREATE_IN_MYSQL } else { CREATE }).await;
            changed = session.change(sql, &values).await;
            // Creating it also fails when another shard does so at the same moment.
            if lacks_table(&changed) {
                created?;
            }
        }
        let changed = match changed {
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => 0,
            changed => changed?,
        };
        *crate::lock(&self.idle) = Some(session);
        Ok(changed == 1)
    }

    async fn session(&self) -> sqlx::Result<Session> {
        let idle = crate::lock(&self.idle).take();
        match idle {
            Some(session) => Ok(session),
            None => self.address.connect().await,
        }
    }
}

#[async_trait]
impl Checkpoint for SqlCheckpoint {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        let key = [Text(job.name()), Number(job.shard().into())];
        let row = self.select(LOAD, &key, &[Missing::Table]).await?.pop();
        Ok(row.map(|(state, generation)| Saved::new(generation.cast_unsigned(), state)))
    }

    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
        if job.name().len() > MAX_NAME_BYTES {
            let message = format!("a job's name in a database has at most {MAX_NAME_BYTES} bytes");
            return Err(Error::usage(message));
        }
        let is_repeat = !crate::lock(&self.in_doubt).insert(job.clone());
        let mut saved = within_deadline(&self.address, self.replace(job, replaces, state)).await?;
        if !saved && is_repeat {
            // The save in the way may be this very one, whose reply was lost.
            saved = self.load(job).await? == Some(Saved::new(replaces.saturating_add(1), state));
        }
        crate::lock(&self.in_doubt).remove(job);
        if saved { Ok(()) } else { Err(lock::overtaken(job, self)) }
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        let rows = self.select(LIST, &[], &[Missing::Table]).await?.into_iter();
        Ok(rows
            .filter_map(|(name, shard)| Some(JobKey::new(name, shard.try_into().ok()?)))
            .collect())
    }

    async fn claim(&self, job: &JobKey) -> Result<Claim> {
        match self.address.file() {
            Some(file) => lock::claim_beside(file, job).await,
            None => claim::claim(&self.address, job).await,
        }
    }
}

impl fmt::Display for SqlCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address.name)
    }
}

impl fmt::Debug for SqlCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqlCheckpoint").field(&self.address.name).finish()
    }
}
