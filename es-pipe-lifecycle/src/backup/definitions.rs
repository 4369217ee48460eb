//! The definitions that a backup keeps.

use es_pipe_client::store::Store;
use es_pipe_core::Result;

use super::contents::Backup;
use super::manifest::Listed;
use crate::definitions::SourceDefinitions;

impl Listed {
    pub(super) async fn read_definitions(&self, store: &dyn Store) -> Result<SourceDefinitions> {
        serde_json::from_slice(&self.read(store).await?)
            .map_err(|cause| self.flaw(store, "is damaged").with_source(cause))
    }
}

impl Backup {
    pub fn has_definitions(&self) -> bool {
        self.point.definitions.is_some()
    }

    /// Those of the picked indices, if it has any.
    pub(crate) async fn definitions(&self) -> Result<Option<SourceDefinitions>> {
        let Some(listed) = &self.point.definitions else { return Ok(None) };
        let mut all = listed.read_definitions(&*self.store).await?;
        all.indices.retain(|index, _| self.picked.contains_key(index));
        Ok(Some(all))
    }
}
