//! A hold on a job that lasts as long as a session with the server.
//!
//! The server ends the session when the process dies. If the machine vanishes or the process
//! freezes instead, the heartbeat stops and the server's idle limit ends it.
//!
//! On PostgreSQL the lock belongs to an open transaction, which writes nothing. A pooler keeps that
//! on one session, where it would hand a session's lock to whichever client came next.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::address::{Address, within_deadline};
use super::session::{Session, Value};
use crate::checkpoint::lock::{self, CLAIM_GRACE};
use crate::checkpoint::open::Database;
use crate::{Claim, JobKey, Result};

/// A sixth of the idle limit that `take` sets.
const HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) async fn claim(address: &Address, job: &JobKey) -> Result<Claim> {
    let number = lock::number(&address.scope, job).cast_signed();
    match within_deadline(address, take(address, number)).await? {
        Some(session) => {
            Ok(Claim::new(Holder(crate::plumbing::spawn(hold(address.clone(), number, session)))))
        }
        None => Err(lock::held(job, &address.name)),
    }
}

struct Holder(JoinHandle<()>);

impl Drop for Holder {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A session that holds the lock, unless another does.
async fn take(address: &Address, number: i64) -> sqlx::Result<Option<Session>> {
    let (limit_idling, try_lock) = match address.database {
        Database::Postgres => (
            // `transaction_timeout` exists from version 17.
            "BEGIN ISOLATION LEVEL READ COMMITTED; \
             SET LOCAL idle_in_transaction_session_timeout = '30s'; \
             SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'",
            "SELECT '', pg_try_advisory_xact_lock(? # hashtext(concat(current_schema())))::int::bigint",
        ),
        _ => ("SET wait_timeout = 30", "SELECT '', GET_LOCK(CONCAT('es-pipe ', ?), 0)"),
    };
    let mut session = address.connect().await?;
    session.run(limit_idling).await?;
    let start = Instant::now();
    loop {
        if matches!(session.select_within(try_lock, &[Value::Number(number)]).await?[..], [(_, 1)])
        {
            return Ok(Some(session));
        }
        if start.elapsed() >= CLAIM_GRACE {
            return Ok(None);
        }
        sleep(CLAIM_GRACE / 20).await;
    }
}

/// Keeps the session alive, and takes the lock again if it ends. Should another process get in
/// between, generations stop one of the two.
async fn hold(address: Address, number: i64, session: Session) {
    let mut held = Some(session);
    loop {
        sleep(HEARTBEAT).await;
        if let Some(session) = &mut held
            && within_deadline(&address, session.run("SELECT 1")).await.is_ok()
        {
            continue;
        }
        drop(held);
        held = within_deadline(&address, take(&address, number)).await.ok().flatten();
    }
}
