//! An index template to install, or to add an index to.

use std::path::Path;
use std::time::Duration;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::expression::matches;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::{Value, json};

use crate::names::check_name;

const APPEND_TRIES: u32 = 10;
/// How long to wait for the write of another process that read the template when we did.
const SETTLING: Duration = Duration::from_millis(250);
/// Newer servers add these, and refuse to be given them.
const SERVER_DATES: [&str; 4] =
    ["created_date", "created_date_millis", "modified_date", "modified_date_millis"];

/// A composable index template for a [`Setup`](crate::Setup).
#[derive(Debug, Clone)]
pub struct Template {
    name: String,
    body: Value,
    /// It has no patterns of its own, and gains each index that is loaded with it.
    is_shared: bool,
    overwrite: bool,
}

impl Template {
    /// The template with this name and body, which keeps its own `index_patterns`.
    pub fn new(name: impl Into<String>, body: Value) -> Self {
        Self { name: name.into(), body, is_shared: false, overwrite: true }
    }

    /// The template in a JSON, JSONC, JSON5 or YAML file, named after the file's stem.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no object.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        super::file::read("template", path.as_ref()).map(|(name, body)| Self::new(name, body))
    }

    /// The bundled template for Open Knowledge Format v0.2, named `open-knowledge-format`.
    ///
    /// If the cluster has a template of its name, the index is added to that one's patterns, and
    /// all else in it is kept.
    pub fn open_knowledge_format() -> Self {
        let body = serde_json::from_str(include_str!("okf.json")).unwrap_or_default();
        Self { is_shared: true, ..Self::new("open-knowledge-format", body) }
    }

    /// Installs it under another name.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Whether an existing template of its name may be changed, which is the default.
    #[must_use]
    pub fn with_overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Its name in the cluster.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn default_pipeline(&self) -> Option<&str> {
        let settings = self.body.pointer("/template/settings")?;
        let places = ["/index.default_pipeline", "/index/default_pipeline", "/default_pipeline"];
        places.into_iter().find_map(|place| settings.pointer(place)?.as_str())
    }

    pub(super) async fn install(&self, cluster: &Cluster, index: &str) -> Result<()> {
        check_name("template", &self.name)?;
        if self.is_shared {
            return self.include(cluster, index).await;
        }
        if !patterns(&self.body).iter().any(|pattern| matches(pattern, index)) {
            tracing::warn!(
                "the index_patterns of template {} do not match {index}, so it will not apply",
                self.name
            );
        }
        if self.put(cluster, &self.body, !self.overwrite).await? {
            return Ok(());
        }
        Err(may_not_overwrite("it exists"))
    }

    /// The server has no atomic append, so each write is read back.
    async fn include(&self, cluster: &Cluster, index: &str) -> Result<()> {
        let mut wanted = vec![index.to_owned()];
        for _ in 0..APPEND_TRIES {
            let stored = self.stored(cluster).await?;
            let mut listed = stored.as_ref().map(patterns).unwrap_or_default();
            if listed.iter().any(|pattern| pattern == index) {
                return Ok(());
            }
            if stored.is_some() && !self.overwrite {
                return Err(may_not_overwrite(&format!("it exists and does not list {index}")));
            }
            // What we saw before may have been written over along with our own entry.
            wanted.retain(|pattern| !listed.contains(pattern));
            listed.append(&mut wanted);
            let is_new = stored.is_none();
            let mut body = stored.unwrap_or_else(|| self.body.clone());
            body["index_patterns"] = json!(listed);
            wanted = listed;
            if self.put(cluster, &body, is_new).await? && !is_new {
                tokio::time::sleep(SETTLING.mul_f64(1.0 + fastrand::f64())).await;
            }
        }
        Err(Error::new(
            ErrorKind::Output,
            format!("other processes keep writing over its entry for {index}"),
        ))
    }

    async fn stored(&self, cluster: &Cluster) -> Result<Option<Value>> {
        let Some(mut found) =
            cluster.found::<Value>(cluster.get(["_index_template", &self.name])).await?
        else {
            return Ok(None);
        };
        let body =
            found.pointer_mut("/index_templates/0/index_template").and_then(Value::as_object_mut);
        Ok(body.map(|body| {
            body.retain(|key, _| !SERVER_DATES.contains(&key.as_str()));
            std::mem::take(body).into()
        }))
    }

    /// `false` if it was only to be created, and exists.
    async fn put(&self, cluster: &Cluster, body: &Value, only_create: bool) -> Result<bool> {
        let path = ["_index_template", &self.name];
        let request =
            if only_create { cluster.post(path).query("create", true) } else { cluster.put(path) };
        let reply = cluster.send(request.json(body)).await?;
        if only_create
            && reply.error().is_some_and(|error| error.reason().contains("already exists"))
        {
            return Ok(false);
        }
        reply.success().map(|_| true)
    }
}

fn may_not_overwrite(why: &str) -> Error {
    let error = Error::new(ErrorKind::Output, format!("{why}, and may not be overwritten"));
    error.with_remedy(Remedy::SetTo("template_overwrite", "true".into()))
}

fn patterns(body: &Value) -> Vec<String> {
    let patterns = &body["index_patterns"];
    let list = patterns.as_array().map_or(std::slice::from_ref(patterns), Vec::as_slice);
    list.iter().filter_map(Value::as_str).map(Into::into).collect()
}
