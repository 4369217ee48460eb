//! The result of comparing both sides of a copy.

use std::fmt;

const NAMED: usize = 10;

/// How the two sides of a copy differ. It prints as a report that names the first few documents.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    pub(super) compared: u64,
    pub(super) missing: Ids,
    pub(super) different: Ids,
    pub(super) extra: Ids,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Ids {
    pub(super) count: u64,
    pub(super) first: Vec<String>,
}

impl Ids {
    pub(super) fn append(&mut self, more: Self) {
        self.count += more.count;
        self.first.extend(more.first);
        self.first.truncate(NAMED);
    }

    pub(super) fn add(&mut self, index: &str, id: &str) {
        self.count += 1;
        self.first.extend((self.first.len() < NAMED).then(|| format!("{id:?} in {index}")));
    }
}

impl Comparison {
    /// Whether nothing differs.
    pub fn is_same(&self) -> bool {
        self.missing() + self.different() + self.extra() == 0
    }

    /// Documents that the target lacks.
    pub fn missing(&self) -> u64 {
        self.missing.count
    }

    /// Documents whose content or routing is not the same.
    pub fn different(&self) -> u64 {
        self.different.count
    }

    /// Documents that only the target has. They are not looked for if the source is filtered or
    /// sharded.
    pub fn extra(&self) -> u64 {
        self.extra.count
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same = self.compared - self.missing() - self.different();
        write!(f, "{same} of {} documents are the same on both sides", self.compared)?;
        let kinds = [
            (&self.missing, "missing from the output"),
            (&self.different, "different"),
            (&self.extra, "only in the output"),
        ];
        for (ids, what) in kinds.into_iter().filter(|(ids, _)| ids.count > 0) {
            let more = if ids.count > ids.first.len() as u64 { ", …" } else { "" };
            write!(f, "\n{} {what}: {}{more}", ids.count, ids.first.join(", "))?;
        }
        Ok(())
    }
}
