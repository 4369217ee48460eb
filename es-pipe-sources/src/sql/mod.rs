//! The rows of a query to PostgreSQL, MySQL or SQLite.
//!
//! Each database is a `session` that gives rows of `cell`s, and knows its own spelling of SQL. One
//! `reading` works through any of them, within one snapshot.

mod address;
mod audit;
mod cell;
#[cfg(feature = "mysql")]
mod mysql;
mod position;
#[cfg(feature = "postgres")]
mod postgres;
mod reading;
mod schema;
mod session;
mod sketch;
mod source;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statements;

pub use source::{SqlSource, SqlSourceBuilder};
