//! What describes an index, and bringing that to another cluster.

use std::collections::BTreeMap;

use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::{Notes, Object, Rewrite};
use super::setup::Setup;
use super::survey::Original;
use super::target::Mark;

const ALREADY_EXISTS: &str = "resource_already_exists_exception";

/// An index's definitions as the target's cluster takes them. A stream's are its newest index's.
#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Definition {
    pub(super) settings: Object,
    pub(super) mappings: Object,
    pub(super) aliases: Object,
    #[serde(skip)]
    pub(super) notes: Notes,
}

impl Definition {
    pub(super) async fn fetch(setup: &Setup, original: &Original) -> Result<Self> {
        let index = original.indices.keys().last().unwrap_or(&original.name);
        let request = setup.from.get([index]).query("flat_settings", true);
        let found = setup.from.json::<BTreeMap<String, Self>>(request).await?.remove(index);
        let Self { settings, mappings, aliases, .. } = found.ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("the cluster does not describe {index}"))
        })?;
        let mut rewrite = Rewrite::new(setup.crossing);
        let mappings = rewrite.mappings(mappings);
        let mut settings = rewrite.settings(settings);
        // The copy of a data stream's backing index is an ordinary index.
        if index.starts_with(".ds-") {
            settings.remove("index.hidden");
        }
        Ok(Self { settings, mappings, aliases, notes: rewrite.notes })
    }

    /// Makes the index with its mark, in one step. Its aliases come later.
    pub(super) async fn create_index(&self, setup: &Setup, mark: &Mark) -> Result<()> {
        let mut mappings = self.mappings.clone();
        mark.stamp(&mut mappings);
        let body = json!({ "settings": self.settings, "mappings": mappings });
        put(setup, &[&mark.target], body, "/settings").await
    }
}

/// A data stream takes its definitions from the template that matches its name.
pub(super) async fn create_stream(setup: &Setup, name: &str) -> Result<()> {
    let reply = setup.to.send(setup.to.put(["_data_stream", name])).await?;
    match reply.is_success() || reply.is_error(ALREADY_EXISTS) {
        true => Ok(()),
        false => Err(refused(reply.to_error(), &format!("the data stream {name}"))),
    }
}

/// Creates something on the target's cluster, less any of its settings that the cluster does not
/// know. `settings` points to them in `body`.
pub(super) async fn put(
    setup: &Setup,
    path: &[&str],
    mut body: Value,
    settings: &str,
) -> Result<()> {
    let name = path.last().unwrap_or(&"");
    loop {
        let reply = setup.to.send(setup.to.put(path).json(&body)).await?;
        if reply.is_success() || reply.is_error(ALREADY_EXISTS) {
            return Ok(());
        }
        let words = reply.error().map(|error| error.to_string()).unwrap_or_default();
        let starts = ["unknown setting [", "private index setting [", "Settings ["];
        let rest = starts.iter().find_map(|start| Some(words.split_once(start)?.1));
        let setting = rest.and_then(|rest| rest.split([']', ',']).next()).unwrap_or_default();
        if body.pointer_mut(settings).and_then(|all| all.as_object_mut()?.remove(setting)).is_none()
        {
            return Err(refused(reply.to_error(), name));
        }
        setup.warn_once(format!(
            "{name} is created without {setting}, which its cluster does not take"
        ));
    }
}

fn refused(cause: Error, what: &str) -> Error {
    let kind = if cause.kind() == ErrorKind::Other { ErrorKind::Output } else { cause.kind() };
    let message = format!("cannot create {what} as the source has it; create it yourself first");
    cause.context(message).with_kind(kind)
}
