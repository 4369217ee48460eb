//! The index that an input is mirrored to: whether it may be touched, and what it holds.

use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Error, ErrorKind, Pipeline, Remedy, Result, SourceInfo};
use es_pipe_sources::IndexSource;
use xxhash_rust::xxh3::xxh3_128;

use super::SyncConfig;
use super::diff::Entries;
use super::entry::Entry;
use super::ledger::Stamp;
use super::spool::{Keeps, Spool};
use crate::mirror::safety::{self, Consent, Step};
use crate::mirror::target::{MARK_VERSION, Mark, Target};

/// One input's dealings with its target.
#[derive(Clone)]
pub(super) struct SyncTarget {
    to: Cluster,
    name: String,
    input: String,
    /// A hash of the input's identity, which may hold a secret.
    input_hash: String,
    consent: Consent,
}

impl SyncTarget {
    pub(super) fn new(config: &SyncConfig, input: &SourceInfo) -> Self {
        let SyncConfig { take_over, start_over, .. } = *config;
        Self {
            to: config.to.clone(),
            name: config.index.clone(),
            input: input.name().into(),
            input_hash: format!("{:032x}", xxh3_128(input.identity().as_bytes())),
            consent: Consent { take_over, start_over, ..Consent::default() },
        }
    }

    /// The target if it exists, and what is to be done about it. One that must not be touched is
    /// refused.
    pub(super) async fn look(&self) -> Result<(Option<Target>, Step)> {
        let Some(target) = Target::look(&self.to, &self.name).await? else {
            return Ok((None, Step::Create));
        };
        if target.is_stream {
            return Err(self.stream_refusal());
        }
        safety::check_cut_over(&target, self.consent)?;
        let mark = target.mark.as_ref().filter(|mark| mark.target == self.name);
        let step = if self.is_ours(&target) {
            Step::Continue
        } else if self.consent.take_over || (mark.is_none() && self.is_unused(&target).await?) {
            Step::TakeOver
        } else {
            return Err(match mark.filter(|mark| mark.source == self.input) {
                Some(_) => {
                    let message = format!(
                        "{} is a mirror of {} with another query, path or way of reading. Making it \
                         this one's deletes every document in it that this one lacks",
                        self.name, self.input
                    );
                    Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("take_over"))
                }
                None => safety::not_its_mirror(&self.name, &self.input, mark),
            });
        };
        Ok((Some(target), step))
    }

    /// A document that the login cannot see would stay, whatever the input holds.
    pub(super) async fn refuse_hidden_documents(&self) -> Result<()> {
        if !self.to.has_document_level_security(&self.name).await? {
            return Ok(());
        }
        let message = format!(
            "document-level security shows this login only some of the documents of {}, so a \
             mirror would leave the others there. Use a login that sees them all, unless they may stay",
            self.name
        );
        Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("allow_missing")))
    }

    fn is_ours(&self, target: &Target) -> bool {
        target.mark.as_ref().is_some_and(|mark| {
            mark.target == self.name
                && mark.cut_over.is_none()
                && mark.sources.contains(&self.input_hash)
        })
    }

    /// Whether it has never held a document. A run that is killed before its mark leaves it so.
    async fn is_unused(&self, target: &Target) -> Result<bool> {
        Ok(target.writes(&self.to).await?.unwrap_or(0) == 0 && self.count(target).await? == 0)
    }

    /// Marks the target that a round has `seen`, or else the one that is created now.
    pub(super) async fn claim(self, seen: Option<Target>) -> Result<()> {
        let is_created = seen.is_none();
        let mut target = match seen {
            Some(seen) => seen.look_again(&self.to).await?,
            None => self.create().await?,
        };
        if self.is_ours(&target) {
            return Ok(());
        }
        // The mirror of an index may have left it without replicas.
        let earlier = target.mark.as_ref().filter(|mark| !is_created && mark.target == self.name);
        let ours = Mark {
            version: MARK_VERSION,
            source: self.input.clone(),
            sources: vec![self.input_hash.clone()],
            target: self.name.clone(),
            held: earlier.map(|mark| mark.held.clone()).unwrap_or_default(),
            ..Mark::default()
        };
        target.remark(&self.to, |mark| *mark = ours).await?;
        target.release_speed(&self.to).await
    }

    /// The job's sink has created it already if it has a mapping to give it.
    async fn create(&self) -> Result<Target> {
        let name = &self.name;
        let mut found = Target::look(&self.to, name).await?;
        if found.is_none() {
            let reply = self.to.send(self.to.put([name])).await?;
            if reply.error().is_some_and(|error| error.reason().contains("data streams only")) {
                return Err(self.stream_refusal());
            } else if !reply.is_success() && !reply.is_error(ALREADY_EXISTS) {
                return Err(reply.to_error().context(format!("cannot create {name}")));
            }
            found = Target::look(&self.to, name).await?;
        }
        match found {
            Some(target) if target.is_stream => Err(self.stream_refusal()),
            Some(target) if self.is_unused(&target).await? => Ok(target),
            _ => Err(self.changed_meanwhile()),
        }
    }

    /// The fence: it fails unless the target still has our mark, and is the one that was `seen`.
    pub(super) async fn look_again(&self, seen: Option<&Target>) -> Result<Target> {
        let name = &self.name;
        let is_same = |now: &Target| seen.is_none_or(|seen| now.shares_an_index_with(seen));
        match Target::look(&self.to, name).await?.filter(is_same) {
            Some(now) if self.is_ours(&now) => Ok(now),
            Some(_) => {
                let message =
                    format!("{name} was taken over during this run, which leaves it alone");
                Err(Error::new(ErrorKind::Output, message))
            }
            None => Err(self.changed_meanwhile()),
        }
    }

    /// `None` if the cluster withholds its statistics.
    pub(super) async fn stamp(&self, target: &Target) -> Result<Option<Stamp>> {
        let writes = target.writes(&self.to).await?;
        Ok(writes.map(|writes| Stamp { identity: target.identity(), writes }))
    }

    pub(super) async fn count(&self, target: &Target) -> Result<u64> {
        self.to.refresh(&self.name).await?;
        target.scope(&self.to).count().await
    }

    /// Reads every document.
    pub(super) async fn read(&self) -> Result<Entries> {
        let builder = IndexSource::builder(self.to.client.clone(), &self.name);
        // Where `_source` lacks fields, no document can be known to be the same.
        let keeps = match builder.clone().build()?.check_complete(&self.to.retry).await {
            Ok(()) => Keeps::Hashes,
            Err(error) if error.kind() == ErrorKind::Input => Keeps::Ids,
            Err(error) => return Err(error),
        };
        let spool = Spool::new(keeps)?;
        let pipeline = Pipeline::new(builder.build()?, spool.clone());
        let pipeline = pipeline.retry(self.to.retry.clone()).stop_when(self.to.stop.signal());
        if let Err(failure) = pipeline.run().await {
            let error = Error::from(failure).context(format!("cannot read {}", self.name));
            return Err(match error.kind() {
                ErrorKind::Rejected => error.with_kind(ErrorKind::Output),
                _ => error,
            });
        }
        let (mut entries, _) = spool.finish().await?;
        Ok(Box::new(move || Entry::pop(&mut entries)))
    }

    /// A mirror that follows tries again after this.
    pub(super) fn changed_meanwhile(&self) -> Error {
        let message = format!("something else changed {} during the run; run again", self.name);
        Error::new(ErrorKind::SnapshotLost, message)
    }

    fn stream_refusal(&self) -> Error {
        Error::usage(format!(
            "{} is the name of a data stream, which cannot replace a document by its id; mirror {} \
             to an index",
            self.name, self.input
        ))
    }
}
