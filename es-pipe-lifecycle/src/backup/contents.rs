//! One restore point of a backup, or some of its indices.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::cluster::expression;
use es_pipe_client::store::Store;
use es_pipe_core::{Error, ErrorKind, Result};
use es_pipe_sources::{At, RestorePoint};

use super::manifest::{MANIFEST, Manifest, Point, is_id};

#[derive(Clone)]
pub struct Backup {
    pub store: Arc<dyn Store>,
    pub(super) point: Arc<Point>,
    /// As it was typed, or empty for all.
    pub(super) expression: String,
    /// Each index to read, and the name that its documents go by: a backing index's stream.
    pub(crate) picked: BTreeMap<String, String>,
}

impl Backup {
    pub(super) fn new(store: Arc<dyn Store>, point: Point) -> Self {
        let named = point.indices.iter().map(|(name, index)| {
            (name.clone(), index.data_stream.as_ref().unwrap_or(name).clone())
        });
        let picked = named.collect();
        Self { store, point: Arc::new(point), expression: String::new(), picked }
    }

    /// The point that `at` picks in `store`, or else the latest, if there is a manifest.
    pub async fn find(store: &Arc<dyn Store>, at: Option<&At>) -> Result<Option<Self>> {
        let Some(manifest) = Manifest::read(&**store).await? else { return Ok(None) };
        let place = at.map(|at| at.pick(&manifest.points(), &store.to_string())).transpose()?;
        let point = match place.and_then(|place| manifest.earlier.get(place)) {
            Some(earlier) => earlier.read(&**store).await?,
            None => manifest.latest,
        };
        Ok(Some(Self::new(Arc::clone(store), point)))
    }

    /// The points in `store`, oldest first, if there is a manifest.
    pub async fn points(store: &dyn Store) -> Result<Option<Vec<RestorePoint>>> {
        Ok(Manifest::read(store).await?.map(|manifest| manifest.points()))
    }

    /// The folder of the backup that this point was read from, if it was read from one.
    pub fn copy_of(&self) -> Option<&str> {
        self.point.copy_of.as_deref()
    }

    /// For a store without a manifest, whose parts must not pass for plain files.
    pub async fn refuse_unfinished(store: &dyn Store) -> Result<()> {
        if store.names().await?.iter().any(|name| is_id(name)) {
            let message = format!("{store} has no {MANIFEST}, so its backup was never finished");
            return Err(Error::new(ErrorKind::Input, message));
        }
        Ok(())
    }

    /// Only the indices and data streams that an expression such as `logs-*,-logs-old` names.
    pub fn pick(self, expression: &str) -> Result<Self> {
        let lacks =
            |lack| Error::new(ErrorKind::Input, format!("the backup {} {lack}", self.store));
        let picked = expression::pick(&self.picked, expression).map_err(lacks)?;
        Ok(Self { expression: expression.into(), picked, ..self })
    }

    pub(crate) fn documents(&self, index: &str) -> u64 {
        self.point.indices[index].documents()
    }
}
