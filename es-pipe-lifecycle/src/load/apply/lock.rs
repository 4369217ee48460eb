//! Keeps two loads from replacing one index at once.
//!
//! The lock is the one document of a hidden index, `INDEX-es_pipe_lock`. Its holder rewrites it
//! every second, and another run takes it over once that stops. Each write names the version that
//! it replaces, so a holder that was only slow finds out, and fails.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use es_pipe_client::Reply;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::index;
use crate::definitions::makes_streams_only;
use crate::load::polling::Polling;

const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);

/// One run's part in an index's lock. Clones share it.
#[derive(Clone)]
pub(super) struct Lock {
    cluster: Cluster,
    index: String,
    /// The name that it has instead, where a template keeps the usual one for a data stream.
    other_index: Arc<OnceLock<String>>,
    guarded: String,
    run: String,
    role: Arc<Mutex<Role>>,
}

#[derive(Clone)]
enum Role {
    None,
    Holder,
    /// A load that only adds may run beside others that do, but not beside a holder. It knows the
    /// lock as it first saw it, which may be a dead run's.
    Watcher(Option<Claim>),
}

#[derive(Clone, PartialEq, Deserialize)]
struct Claim {
    #[serde(rename = "_seq_no")]
    version: i64,
    #[serde(rename = "_primary_term")]
    term: i64,
    #[serde(rename = "_source")]
    holder: Holder,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Holder {
    run: String,
}

pub(super) fn overtaken() -> Error {
    let message = "another load is replacing it, or has just done so; run one at a time";
    Error::new(ErrorKind::JobTaken, message)
}

impl Lock {
    pub(super) fn of(cluster: &Cluster, index: &str) -> Self {
        Self {
            cluster: cluster.clone(),
            index: format!("{index}-es_pipe_lock"),
            other_index: Arc::default(),
            guarded: index.into(),
            run: format!("{:016x}", fastrand::u64(..)),
            role: Arc::new(Mutex::new(Role::None)),
        }
    }

    fn index(&self) -> &str {
        self.other_index.get().unwrap_or(&self.index)
    }

    fn role(&self) -> std::sync::MutexGuard<'_, Role> {
        self.role.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Takes the lock until [`release`](Self::release). Where the login or the cluster allows none,
    /// the error is of kind `Denied`.
    pub(super) async fn take(&self) -> Result<()> {
        let settings = json!({
            "hidden": true,
            "number_of_shards": 1,
            "number_of_replicas": 0,
            // So that no search finds the document.
            "refresh_interval": -1,
        });
        let body = json!({ "settings": settings, "mappings": { "dynamic": false } });
        let create = |body: &Value| self.cluster.send(self.cluster.put([self.index()]).json(body));
        let mut created = create(&body).await?;
        if makes_streams_only(&created) {
            self.other_index.get_or_init(|| format!("es_pipe_lock-{}", self.guarded));
            created = create(&body).await?;
        }
        if created.status() == 400 && !created.is_error(ALREADY_EXISTS) {
            // An old or a serverless cluster lacks some of those settings.
            created = create(&json!({})).await?;
        }
        if !created.is_error(ALREADY_EXISTS) {
            if matches!(created.status(), 400 | 403) {
                return Err(created.to_error().with_kind(ErrorKind::Denied));
            }
            index::started(created)?;
        }
        self.claim().await
    }

    async fn claim(&self) -> Result<()> {
        let found = self.read().await?;
        if found.is_some() {
            tracing::info!("{} is taken; waiting to see if its run is alive", self.index());
            let polling = Polling::for_up_to(SILENCE);
            while polling.again().await {
                if self.read().await? != found {
                    return Err(overtaken());
                }
            }
        }
        // A conflict may be with our own request, sent twice.
        self.write(found.as_ref()).await?;
        self.own_claim().await?;
        *self.role() = Role::Holder;
        Ok(())
    }

    /// From now on, [`confirm`](Self::confirm) fails if any run has used the lock.
    pub(super) async fn watch(&self) -> Result<()> {
        if matches!(*self.role(), Role::None) {
            match self.read().await {
                Ok(found) => *self.role() = Role::Watcher(found),
                Err(error) if error.kind() == ErrorKind::Denied => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Fails if another run has the lock, or has had it.
    pub(super) async fn confirm(&self) -> Result<()> {
        let role = self.role().clone();
        match role {
            Role::Holder => self.own_claim().await.map(drop),
            Role::Watcher(first) if self.read().await? != first => Err(overtaken()),
            _ => Ok(()),
        }
    }

    /// Shows life for as long as it is polled, and ends only if another run gets in the way.
    pub(super) async fn lost(&self) -> Error {
        loop {
            sleep(HEARTBEAT).await;
            let is_holder = matches!(*self.role(), Role::Holder);
            let beat = if is_holder { self.renew().await } else { self.confirm().await };
            // Any other fault is the step's to meet, with a better message.
            if let Err(error) = beat
                && error.kind() == ErrorKind::JobTaken
            {
                return error;
            }
        }
    }

    /// Must not run while [`lost`](Self::lost) is polled, whose write would make the index again.
    pub(super) async fn release(&self) -> Result<()> {
        if !matches!(std::mem::replace(&mut *self.role(), Role::None), Role::Holder) {
            return Ok(());
        }
        match self.renew().await {
            Ok(()) => index::delete(&self.cluster, self.index()).await,
            Err(error) if error.kind() == ErrorKind::JobTaken => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn renew(&self) -> Result<()> {
        self.write(Some(&self.own_claim().await?)).await.map(drop)
    }

    async fn own_claim(&self) -> Result<Claim> {
        self.read().await?.filter(|claim| claim.holder.run == self.run).ok_or_else(overtaken)
    }

    async fn read(&self) -> Result<Option<Claim>> {
        let request = self.cluster.get([self.index(), "_doc", "lock"]).query("routing", 0);
        let reply = self.cluster.send(request).await?.success_or(&[404])?;
        reply.is_success().then(|| reply.json()).transpose()
    }

    async fn write(&self, replaces: Option<&Claim>) -> Result<Reply> {
        let request = self.cluster.put([self.index(), "_doc", "lock"]).query("routing", 0);
        let request = request.query("pipeline", "_none").json(&json!({ "run": self.run }));
        let request = match replaces {
            Some(it) => request.query("if_seq_no", it.version).query("if_primary_term", it.term),
            None => request.query("op_type", "create"),
        };
        self.cluster.send(request).await?.success_or(&[409])
    }
}
