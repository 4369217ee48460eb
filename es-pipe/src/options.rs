//! A job's options as its endpoints see them.

use std::any::Any;
use std::fmt;

use std::sync::Arc;

use es_pipe_client::store::Access;
use es_pipe_client::{Client, ConnectionOptions, Target};
use es_pipe_core::{Error, Remedy, Result, RetryPolicy, Shard};
use es_pipe_lifecycle::copy::FieldChanges;
use es_pipe_sinks::JobFiles;

use crate::endpoint::Ledger;

/// The options of one kind of input or output, which [`Job::option`](crate::Job::option) changes.
pub trait EndpointOptions: 'static {
    /// Where they apply, for the message that refuses them anywhere else.
    const SCOPE: Scope;
}

/// A side of a job, and words that end "an option applies only to …".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Such as "a queue as the input".
    Input(&'static str),
    /// Such as "a queue as the output".
    Output(&'static str),
    /// Such as "a queue", for options that hold on whichever side it is.
    Either(&'static str),
}

/// `true` after [`Job::with_definitions`](crate::Job::with_definitions), and `false` after
/// [`Job::no_definitions`](crate::Job::no_definitions).
pub(crate) struct WithDefinitions(pub(crate) Option<bool>);

impl EndpointOptions for WithDefinitions {
    const SCOPE: Scope = Scope::Output("an index as the output, or a backup, whose name ends in /");
}

/// `true` after [`Job::allow_missing`](crate::Job::allow_missing).
pub(crate) struct AllowMissing(pub(crate) bool);

impl EndpointOptions for AllowMissing {
    const SCOPE: Scope =
        Scope::Input("an index as the input (es+http:// forces that) or the output, or a snapshot");
}

impl AllowMissing {
    pub(crate) fn take(options: &mut Options) -> bool {
        options.take()(Self(false)).0
    }
}

pub(crate) type Change<T> = Arc<dyn Fn(T) -> T + Send + Sync>;

/// A job may read its input twice, so each use gets a clone of the closure.
pub(crate) fn reusable<T>(
    change: impl FnOnce(T) -> T + Clone + Send + Sync + 'static,
) -> Change<T> {
    Arc::new(move |value| change.clone()(value))
}

/// What a job tells an [`Endpoint`](crate::Endpoint).
#[derive(Default)]
pub struct Options {
    changes: Vec<Pending>,
    pub(crate) retry: RetryPolicy,
    pub(crate) shard: Shard,
    pub(crate) fields: Vec<String>,
    pub(crate) time_field: Option<String>,
    pub(crate) max_shrink: Option<f64>,
    pub(crate) overwrite: bool,
    pub(crate) is_dry_run: bool,
    /// What the job's transforms do to the fields, which a new target's mappings must follow.
    pub(crate) field_changes: FieldChanges,
    pub(crate) files: JobFiles,
    pub(crate) ledger: Ledger,
    pub(crate) connection: ConnectionOptions,
    pub(crate) buckets: Access,
    pub(crate) input_connection: Vec<Change<ConnectionOptions>>,
    /// An output that names only a cluster means an index for each of the input's.
    pub(crate) keeps_index_names: bool,
    /// The next two are known once the output is.
    pub(crate) time_order: Option<String>,
    pub(crate) output_site: Site,
}

/// Where the output is, which decides whether its login is meant for the input too.
#[derive(Default)]
pub(crate) enum Site {
    Local,
    Cluster(Box<Target>),
    /// The cluster of a load, whose login only its client knows.
    Load(Client),
    #[default]
    Elsewhere,
}

/// A change that an endpoint is to take.
struct Pending {
    /// A `Change<T>`.
    change: Box<dyn Any + Send + Sync>,
    /// `None` once it is taken, and for a preset, which nobody need take.
    name: Option<&'static str>,
    scope: Scope,
}

impl Options {
    /// Takes the job's changes to a `T`, as one function. Both sides may take them. Call it only
    /// once the address is known to be yours: a named option that no endpoint takes is refused.
    pub fn take<T: EndpointOptions>(&mut self) -> impl Fn(T) -> T + Send + Sync + use<T> {
        let mut changes = Vec::<Change<T>>::new();
        for pending in &mut self.changes {
            if let Some(change) = pending.change.downcast_ref() {
                changes.push(Arc::clone(change));
                pending.name = None;
            }
        }
        move |options| changes.iter().fold(options, |options, change| change(options))
    }

    /// Whether the job has a named option of type `T` that is yet to be taken.
    pub(crate) fn asks_for<T: EndpointOptions>(&self) -> bool {
        self.changes.iter().any(|it| it.name.is_some() && it.change.is::<Change<T>>())
    }

    /// The job's changes to a `T`, which stay for whoever takes them.
    pub(crate) fn peek<T: EndpointOptions>(&self, options: T) -> T {
        let ours = self.changes.iter().filter_map(|it| it.change.downcast_ref::<Change<T>>());
        ours.fold(options, |options, change| change(options))
    }

    /// How the user wants passing faults retried.
    pub fn retry_policy(&self) -> &RetryPolicy {
        &self.retry
    }

    /// The field that holds each record's time, if the user named one.
    pub fn time_field(&self) -> Option<&str> {
        self.time_field.as_deref()
    }

    /// For an input: the time field whose ascending order the output needs. One that can read in
    /// that order should, and [say so](crate::Input::sort).
    pub fn time_order(&self) -> Option<&str> {
        self.time_order.as_deref()
    }

    pub(crate) fn push<T: EndpointOptions>(
        &mut self,
        name: Option<&'static str>,
        change: Change<T>,
    ) {
        self.changes.push(Pending { change: Box::new(change), name, scope: T::SCOPE });
    }

    /// A usage error if a named option of this side was not taken.
    pub(crate) fn refuse_leftovers(&self, is_of_side: impl Fn(Scope) -> bool) -> Result<()> {
        let mut left = self.changes.iter().filter(|pending| is_of_side(pending.scope));
        match left.find_map(|pending| Some((pending.name?, pending.scope))) {
            Some((name, Scope::Input(scope) | Scope::Output(scope) | Scope::Either(scope))) => {
                Err(Error::usage(format!("an option applies only to {scope}"))
                    .with_remedy(Remedy::Unset(name)))
            }
            None => Ok(()),
        }
    }

    /// The client for an input on `cluster`.
    pub(crate) fn input_client(&self, cluster: &Target, login: Login) -> Result<Client> {
        match &self.output_site {
            Site::Load(own) if own.has_hosts_of(cluster) && self.input_connection.is_empty() => {
                Ok(own.clone())
            }
            _ => Client::new(cluster, &self.input_connection(Some(cluster), login)),
        }
    }

    /// For an input on `cluster`, or on a server of files if that is `None`.
    ///
    /// The output's settings hold too if it is local or on the same hosts. Otherwise only its
    /// timeout does, so that no login reaches the wrong server.
    pub(crate) fn input_connection(
        &self,
        cluster: Option<&Target>,
        login: Login,
    ) -> ConnectionOptions {
        let is_shared = match &self.output_site {
            Site::Local => true,
            Site::Cluster(output) => cluster.is_some_and(|input| output.has_same_hosts(input)),
            Site::Load(_) | Site::Elsewhere => false,
        };
        let shared = match (is_shared, login) {
            (true, Login::Shared) => self.connection.clone(),
            (true, Login::Withheld) => self.connection.clone().without_credentials(),
            (false, _) => ConnectionOptions::default().with_timeout(self.connection.timeout()),
        };
        self.input_connection.iter().fold(shared, |options, change| change(options))
    }
}

/// Whether the login that the job has for both sides may go to the input.
#[derive(Clone, Copy)]
pub(crate) enum Login {
    Shared,
    Withheld,
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named: Vec<_> = self.changes.iter().filter_map(|pending| pending.name).collect();
        f.debug_struct("Options").field("not_taken", &named).finish_non_exhaustive()
    }
}
