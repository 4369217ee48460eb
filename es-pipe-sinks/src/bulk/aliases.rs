//! Keeps changes out of an alias with several indices. A write reaches only one of those, so an
//! update or a delete would leave the old document in another.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use es_pipe_core::{Error, ErrorKind, Record, Result};
use serde::de::IgnoredAny;

use super::{BulkSink, lookup, operation};
use crate::lock;

/// The destinations that are known to be no alias. An alias is asked about before each write, as it
/// may roll over.
#[derive(Debug, Default)]
pub(super) struct NoAliases(Mutex<HashSet<String>>);

impl BulkSink {
    pub(super) async fn refuse_changes_across_indices(&self, records: &[Record]) -> Result<()> {
        let changes = records.iter().filter(|record| record.is_change());
        let destinations = changes.map(|record| operation::destination(record, &self.index));
        for name in destinations.collect::<Result<BTreeSet<_>>>()? {
            if lock(&self.no_aliases.0).contains(&*name) {
                continue;
            }
            let reply = lookup::ask(self.client.get([&name, "_alias"])).await?;
            let reply = reply.filter(|reply| reply.is_success());
            let indices = reply.and_then(|reply| reply.json::<BTreeMap<String, IgnoredAny>>().ok());
            match indices.unwrap_or_default() {
                indices if indices.len() > 1 => {
                    let message = format!(
                        "{name} stands for {} indices, and a change would reach only one of them; \
                         name a single index",
                        indices.len()
                    );
                    return Err(Error::new(ErrorKind::Output, message));
                }
                indices if indices.keys().any(|index| *index != name) => {}
                _ => drop(lock(&self.no_aliases.0).insert(name.into_owned())),
            }
        }
        Ok(())
    }
}
