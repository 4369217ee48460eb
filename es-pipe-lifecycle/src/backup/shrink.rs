//! Whether a new restore point holds enough to become the latest. Nothing here does I/O.

use std::collections::BTreeMap;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use super::manifest::Point;
use crate::replace::check_shrink;

/// By default each index counts by itself, and none may be left with nothing. A share that the user
/// gives holds for the whole backup, so that old indices can be dropped from a pattern.
pub(super) fn check(old: &Point, new: &Point, max_shrink: Option<f64>) -> Result<()> {
    if max_shrink.is_none() {
        let now = documents_by_name(new);
        for (name, before) in documents_by_name(old) {
            let after = now.get(name).copied().unwrap_or(0);
            if after == 0 && before > 0 {
                let message = format!(
                    "it has {before} documents of {name}, and the new backup has none; see whether \
                     that input is empty, closed or gone"
                );
                return Err(
                    Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("max_shrink"))
                );
            }
            check_shrink(name, before, after, None)?;
        }
    }
    check_shrink("the backup", old.documents, new.documents, max_shrink)
}

/// A data stream counts as one, since its backing indices come and go.
fn documents_by_name(point: &Point) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for (name, index) in &point.indices {
        let name = index.data_stream.as_deref().unwrap_or(name);
        *counts.entry(name).or_default() += index.documents();
    }
    counts
}
