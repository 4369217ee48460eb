//! Creates a copy's targets like its sources.

use std::collections::BTreeMap;

use es_pipe_client::Reply;
use es_pipe_client::cluster::ALREADY_EXISTS;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde::Deserialize;

use super::IndexCopy;
use super::portable::Definition;

impl IndexCopy {
    /// Creates each target that does not exist, with its source's mappings, settings and aliases.
    /// A setting that the target's cluster does not know is left out, with a warning.
    ///
    /// # Errors
    /// If sources with different mappings share a target, a target's name depends on the
    /// documents, or a cluster refuses.
    pub async fn create_targets(&self) -> Result<()> {
        self.create_all(self.definitions().await?).await
    }

    /// Each target's name, with its first source's name and definition.
    pub(super) async fn definitions(&self) -> Result<BTreeMap<String, (&str, Definition)>> {
        let mut targets = BTreeMap::<String, (&str, Definition)>::new();
        for source in &self.sources {
            let by_documents = || {
                Error::usage("definitions need an output named in full, or by {_index} alone")
                    .with_remedy(Remedy::Unset("with_definitions"))
            };
            let target = self.target_of(source).ok_or_else(by_documents)?;
            let definition =
                self.definition_of(source).await?.for_copy(&target, self.is_one_cluster);
            let (first, chosen) =
                targets.entry(target.clone()).or_insert((source, definition.clone()));
            if chosen.mappings != definition.mappings {
                return Err(Error::usage(format!(
                    "{first} and {source} have different mappings, and both go to {target}; create \
                     it yourself, or put {{_index}} in the output's name"
                )));
            }
        }
        Ok(targets)
    }

    async fn definition_of(&self, index: &str) -> Result<Definition> {
        let request = self.from.get([index]).query("flat_settings", true);
        let mut reply = self.from.send(request.clone()).await?.success()?;
        let read = |reply: &Reply| {
            let found = reply.json::<serde_json::Value>()?;
            Definition::deserialize(&found[index]).map_err(|flaw| reply.unexpected(flaw))
        };
        if read(&reply)?.may_have_a_type() {
            // A server that does not know this has dropped the type itself.
            let typeless = self.from.send(request.query("include_type_name", false)).await?;
            if !typeless.error().is_some_and(|e| e.reason().contains("unrecognized parameter")) {
                reply = typeless.success()?;
            }
        }
        read(&reply)
    }

    pub(super) async fn create_all(
        &self,
        targets: BTreeMap<String, (&str, Definition)>,
    ) -> Result<()> {
        for (target, (source, definition)) in targets {
            let created = self.create(&target, definition).await;
            created
                .map_err(|error| error.context(format!("cannot create {target} like {source}")))?;
        }
        Ok(())
    }

    async fn create(&self, target: &str, mut definition: Definition) -> Result<()> {
        let existing = self.to.visible_indices(target).await?;
        let is_kept = || tracing::info!("{target} exists, so it keeps its own definitions");
        if existing.is_some_and(|indices| !indices.is_empty()) {
            is_kept();
            return Ok(());
        }
        loop {
            let request = self.to.put([target]).json(&definition);
            let (reply, was_resent) = self.to.send_counting(request).await?;
            if reply.is_error(ALREADY_EXISTS) && !was_resent {
                is_kept();
                return Ok(());
            } else if reply.is_success() || reply.is_error(ALREADY_EXISTS) {
                break;
            }
            let refusal = reply.error();
            let Some(dropped) = refusal.and_then(|error| definition.drop_refused(error.reason()))
            else {
                let error = reply.to_error();
                return Err(match error.kind() {
                    ErrorKind::Other => error.with_kind(ErrorKind::Output),
                    _ => error,
                });
            };
            tracing::warn!(
                "{target} is created without {dropped}, which its cluster does not take"
            );
        }
        for alias in definition.aliases.keys().filter(|_| self.is_one_cluster) {
            tracing::warn!("the alias {alias} now covers {target} as well as its source");
        }
        Ok(())
    }
}
