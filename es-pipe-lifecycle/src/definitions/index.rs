//! What describes an index, and bringing that to another cluster.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::{Crossing, Notes, Object, Rewrite};

const ALREADY_EXISTS: &str = "resource_already_exists_exception";

/// An index's definitions, with each setting under its whole name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) settings: Object,
    pub(crate) mappings: Object,
    pub(crate) aliases: Object,
    /// The stream that it is a backing index of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data_stream: Option<String>,
    #[serde(skip)]
    pub(crate) notes: Notes,
}

impl Definition {
    /// Those of the open indices that `expression` names, as the cluster gives them.
    pub(crate) async fn all(from: &Cluster, expression: &str) -> Result<BTreeMap<String, Self>> {
        let request = from.get([expression]).query("flat_settings", true);
        Ok(from.found(request).await?.unwrap_or_default())
    }

    /// That of one index, as the target's cluster takes it.
    pub(crate) async fn fetch(from: &Cluster, index: &str, crossing: Crossing) -> Result<Self> {
        let found = Self::all(from, index).await?.remove(index).ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("the cluster does not describe {index}"))
        })?;
        Ok(found.portable(index, crossing))
    }

    /// The definitions of `index` as the target's cluster takes them.
    pub(crate) fn portable(self, index: &str, crossing: Crossing) -> Self {
        let mut rewrite = Rewrite::new(crossing);
        let mappings = rewrite.mappings(self.mappings);
        let mut settings = rewrite.settings(self.settings);
        // The copy of a data stream's backing index is an ordinary index.
        if index.starts_with(".ds-") || self.data_stream.is_some() {
            settings.remove("index.hidden");
        }
        Self { settings, mappings, notes: rewrite.notes, ..self }
    }

    /// Makes the index. Gives a warning for each setting that was left out.
    pub(crate) async fn create_index(&self, to: &Cluster, name: &str) -> Result<Vec<String>> {
        let body = json!({ "settings": self.settings, "mappings": self.mappings, "aliases": self.aliases });
        put(to, &[name], body, "/settings").await
    }
}

/// A data stream takes its definitions from the template that matches its name.
pub(crate) async fn create_stream(to: &Cluster, name: &str) -> Result<()> {
    let reply = to.send(to.put(["_data_stream", name])).await?;
    match reply.is_success() || reply.is_error(ALREADY_EXISTS) {
        true => Ok(()),
        false => Err(refused(reply.to_error(), &format!("the data stream {name}"))),
    }
}

/// Creates something on the target's cluster, less any of its settings that the cluster does not
/// know, and gives a warning for each of those.
/// `settings` points to them in `body`.
pub(super) async fn put(
    to: &Cluster,
    path: &[&str],
    mut body: Value,
    settings: &str,
) -> Result<Vec<String>> {
    let (name, mut warnings) = (path.last().unwrap_or(&""), Vec::new());
    loop {
        let reply = to.send(to.put(path).json(&body)).await?;
        if reply.is_success() || reply.is_error(ALREADY_EXISTS) {
            return Ok(warnings);
        }
        let words = reply.error().map(|error| error.to_string()).unwrap_or_default();
        let starts = ["unknown setting [", "private index setting [", "Settings ["];
        let rest = starts.iter().find_map(|start| Some(words.split_once(start)?.1));
        let setting = rest.and_then(|rest| rest.split([']', ',']).next()).unwrap_or_default();
        if body.pointer_mut(settings).and_then(|all| all.as_object_mut()?.remove(setting)).is_none()
        {
            return Err(refused(reply.to_error(), name));
        }
        warnings
            .push(format!("{name} is created without {setting}, which its cluster does not take"));
    }
}

fn refused(cause: Error, what: &str) -> Error {
    let kind = if cause.kind() == ErrorKind::Other { ErrorKind::Output } else { cause.kind() };
    let message = format!("cannot create {what} as the source has it; create it yourself first");
    cause.context(message).with_kind(kind)
}
