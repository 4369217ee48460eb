//! Sends each document of a data stream to the copy of the backing index that it came from.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Outcome, Record, Result, Sink};
use es_pipe_sinks::{BackingWriter, BulkSink};

use crate::definitions::backing::older_copies;
use crate::definitions::{PlannedTarget, SourceDefinitions};

#[derive(Debug)]
pub(super) struct History {
    writer: BackingWriter,
    /// By the name of the source, for the copies that are not their stream's write index.
    copies: BTreeMap<String, String>,
}

impl History {
    pub(super) fn new(to: &Cluster, gzip: bool) -> Result<Self> {
        Ok(Self { writer: BackingWriter::new(to.client.clone(), gzip)?, copies: BTreeMap::new() })
    }

    /// Looks the backing indices of a target up, once they are created.
    pub(super) async fn add(&mut self, to: &Cluster, target: &PlannedTarget) -> Result<()> {
        if !target.backing.is_empty() {
            let mut copies =
                older_copies(&SourceDefinitions::fetch(to, [&target.name]).await?.indices);
            copies.retain(|source, _| target.sources.contains(source));
            self.copies.extend(copies);
        }
        Ok(())
    }

    /// One attempt. `sink` takes the records that belong in no older backing index.
    pub(super) async fn write(&self, sink: &BulkSink, records: &[Record]) -> Result<Vec<Outcome>> {
        let places = || records.iter().map(|it| (BackingWriter::place_of(it, &self.copies), it));
        let older = Vec::from_iter(places().filter_map(|(index, record)| Some((index?, record))));
        if older.is_empty() {
            return sink.write(records).await;
        }
        let newest = Vec::from_iter(places().filter(|it| it.0.is_none()).map(|it| it.1.clone()));
        // These come first, since sending them again does no harm.
        let mut older = self.writer.write(&older).await?.0.into_iter();
        let newest = if newest.is_empty() { Vec::new() } else { sink.write(&newest).await? };
        let mut newest = newest.into_iter();
        Ok(places()
            .map_while(|(index, _)| if index.is_some() { older.next() } else { newest.next() })
            .collect())
    }
}
