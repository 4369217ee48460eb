//! Creates a copy's targets like its sources.

use std::collections::BTreeMap;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::IndexCopy;
use crate::api::ALREADY_EXISTS;
use crate::definition::Object;

/// Settings that belong to one index in one cluster, or that would stop the copy.
const NOT_COPIED: [&str; 16] = [
    "uuid",
    "provided_name",
    "creation_date",
    "version",
    "resize",
    "shrink",
    "history.uuid",
    "verified_before_close",
    "verified_read_only",
    "blocks",
    "routing.allocation",
    "lifecycle",
    "plugins.index_state_management",
    "remote_store",
    "store.snapshot",
    "downsample",
];

impl IndexCopy {
    /// Creates each target that does not exist, with its source's mappings, settings and aliases.
    /// A setting that the target's cluster does not know is left out, with a warning.
    ///
    /// # Errors
    /// If sources with different mappings share a target, a target's name depends on the
    /// documents, or a cluster refuses.
    pub async fn create_targets(&self) -> Result<()> {
        let mut targets = BTreeMap::<String, (&str, Value)>::new();
        for source in &self.sources {
            let by_documents = || {
                Error::usage(
                    "--with-definitions needs an output named in full, or by {_index} alone",
                )
            };
            let target = self.target_of(source).ok_or_else(by_documents)?;
            let mut found =
                self.from.json(self.from.get([source]).query("flat_settings", true)).await?;
            let body =
                self.body(found.get_mut(source).map(Value::take).unwrap_or_default(), &target);
            let (first, chosen) = targets.entry(target.clone()).or_insert((source, body.clone()));
            if chosen["mappings"] != body["mappings"] {
                return Err(Error::usage(format!(
                    "{first} and {source} have different mappings, and both go to {target}; create \
                     it yourself, or put {{_index}} in the output's name"
                )));
            }
        }
        for (target, (source, body)) in targets {
            let created = self.create(&target, body).await;
            created
                .map_err(|error| error.context(format!("cannot create {target} like {source}")))?;
        }
        Ok(())
    }

    fn body(&self, mut source: Value, target: &str) -> Value {
        let mut part =
            |name: &str| source.get_mut(name).and_then(Value::as_object_mut).map(std::mem::take);
        let [mut settings, mut mappings, mut aliases]: [Object; 3] =
            ["settings", "mappings", "aliases"].map(|name| part(name).unwrap_or_default());
        settings.retain(|key, _| {
            let key = key.trim_start_matches("index.");
            !NOT_COPIED.iter().any(|start| {
                key.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        });
        // The copy of a data stream's backing index is an ordinary index.
        if mappings.remove("_data_stream_timestamp").is_some() {
            settings.remove("index.hidden");
        }
        aliases.remove(target);
        if self.is_one_cluster {
            aliases
                .values_mut()
                .filter_map(Value::as_object_mut)
                .for_each(|alias| drop(alias.remove("is_write_index")));
        }
        json!({ "settings": settings, "mappings": mappings, "aliases": aliases })
    }

    async fn create(&self, target: &str, mut body: Value) -> Result<()> {
        if !super::concrete_indices(&self.to, target).await?.is_empty() {
            tracing::info!("{target} exists, so it keeps its own definitions");
            return Ok(());
        }
        loop {
            let reply = self.to.send(self.to.put([target]).json(&body)).await?;
            if reply.is_success() || reply.is_error(ALREADY_EXISTS) {
                break;
            }
            let reason = reply.error().map(|error| error.reason().to_owned()).unwrap_or_default();
            let is_foreign = ["unknown setting [", "private index setting [", "Settings ["]
                .iter()
                .any(|start| reason.starts_with(start));
            let setting =
                reason.split(['[', ']', ',']).nth(1).filter(|_| is_foreign).unwrap_or_default();
            if body["settings"]
                .as_object_mut()
                .and_then(|settings| settings.remove(setting))
                .is_none()
            {
                let error = reply.to_error();
                return Err(if error.kind() == ErrorKind::Other {
                    error.with_kind(ErrorKind::Output)
                } else {
                    error
                });
            }
            tracing::warn!(
                "{target} is created without {setting}, which its cluster does not take"
            );
        }
        for alias in body["aliases"]
            .as_object()
            .into_iter()
            .flat_map(Object::keys)
            .filter(|_| self.is_one_cluster)
        {
            tracing::warn!("the alias {alias} now covers {target} as well as its source");
        }
        Ok(())
    }
}
