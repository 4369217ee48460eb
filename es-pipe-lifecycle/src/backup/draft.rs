//! The parts of a restore point that is being made.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Result};
use futures::future::try_join_all;

use super::manifest::{Listed, Part, check_present, folder_for};
use super::part::{Chunk, OpenPart, recover};

/// What the open parts may hold together, beyond the size of one.
const SPARE_BYTES: usize = 8 << 20;
const MOST_OPEN_PARTS: usize = 64;

pub(super) struct Draft {
    pub(super) store: Arc<dyn Store>,
    pub(super) part_size: usize,
    /// Of the point, and of its folder.
    pub(super) id: String,
    /// In the name of each file, so that no run of a job writes over another's.
    tag: String,
    /// By the name of the index.
    pub(super) closed: BTreeMap<String, Vec<Part>>,
    /// With their indices. The one that was written last is last.
    open: Vec<(String, OpenPart)>,
}

impl Draft {
    pub(super) fn new(store: Arc<dyn Store>, part_size: usize, id: String) -> Self {
        let tag = format!("{:08x}", fastrand::u32(..));
        Self { store, part_size, id, tag, closed: BTreeMap::new(), open: Vec::new() }
    }

    /// Goes back to a save. What was written since is left for the sweep.
    pub(super) async fn resume(
        &mut self,
        closed: BTreeMap<String, Vec<Part>>,
        open: BTreeMap<String, Part>,
    ) -> Result<()> {
        let store = Arc::clone(&self.store);
        let found = store.files(&self.id).await?;
        check_present(&*store, &found, closed.values().flatten().flat_map(Part::files))?;
        self.closed = closed;
        for (index, part) in open {
            if check_present(&*store, &found, part.files()).is_ok() {
                self.closed.entry(index).or_default().push(part);
            } else {
                self.push(&index, recover(&*store, &found, &part).await?);
            }
        }
        Ok(())
    }

    /// Makes the open parts durable, and gives each as it is.
    pub(super) async fn save(&mut self) -> Result<BTreeMap<String, Part>> {
        let store = &*self.store;
        try_join_all(self.open.iter_mut().map(|(_, part)| part.save(store))).await?;
        Ok(self.open.iter().map(|(index, part)| (index.clone(), part.so_far())).collect())
    }

    pub(super) async fn add(&mut self, index: &str, chunk: Chunk) -> Result<()> {
        self.push(index, chunk);
        while let Some(at) = self.due() {
            self.close(at).await?;
        }
        Ok(())
    }

    pub(super) async fn close_all(&mut self) -> Result<()> {
        while !self.open.is_empty() {
            self.close(0).await?;
        }
        Ok(())
    }

    /// Stores the file that marks the live lines of an index's part. `number` tells it from others.
    pub(super) async fn put_marks(
        &self,
        index: &str,
        number: usize,
        marks: Bytes,
    ) -> Result<Listed> {
        let file = format!("{}/live/{}.gz", self.folder(index), self.file_stem(number));
        let listed = Listed::new(file, &marks);
        self.store.put(&listed.file, vec![marks]).await?;
        Ok(listed)
    }

    fn folder(&self, index: &str) -> String {
        format!("{}/{}", self.id, folder_for(index))
    }

    fn file_stem(&self, number: usize) -> String {
        format!("{number:06}-{}", self.tag)
    }

    fn push(&mut self, index: &str, chunk: Chunk) {
        let mut part = match self.open.iter().position(|(open, _)| open == index) {
            Some(at) => self.open.remove(at).1,
            None => {
                let number = self.closed.get(index).map_or(0, Vec::len) + 1;
                OpenPart::new(&self.folder(index), &self.file_stem(number))
            }
        };
        part.push(chunk);
        self.open.push((index.into(), part));
    }

    /// The part to close next: a full one, or while too much is open, the longest unused.
    fn due(&self) -> Option<usize> {
        let mut sizes = self.open.iter().map(|(_, part)| part.len());
        let is_crowded = self.open.len() > MOST_OPEN_PARTS
            || sizes.clone().sum::<usize>() > self.part_size + SPARE_BYTES;
        sizes.position(|size| size >= self.part_size).or(is_crowded.then_some(0))
    }

    async fn close(&mut self, at: usize) -> Result<()> {
        let (index, part) = self.open.remove(at);
        let part = part.close(&*self.store).await?;
        self.closed.entry(index).or_default().push(part);
        Ok(())
    }
}
