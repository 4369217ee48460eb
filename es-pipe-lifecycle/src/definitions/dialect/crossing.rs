//! The two servers between which a definition travels, and what the target can do. No I/O.

use es_pipe_client::{ClusterInfo, Flavor, Version};

/// What a definition goes through on its way. The default changes nothing that depends on a server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Crossing {
    from: Flavor,
    /// `None` if the definition goes nowhere.
    to: Option<Flavor>,
    /// The target's, if it tells.
    version: Option<Version>,
}

/// The vendor that a definition goes over to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Vendor {
    OpenSearch,
    Elasticsearch,
}

impl Crossing {
    pub(crate) fn between(from: Flavor, to: &ClusterInfo) -> Self {
        Self::new(from, to.flavor(), to.version())
    }

    pub(super) fn new(from: Flavor, to: Flavor, version: Option<Version>) -> Self {
        Self { from, to: Some(to), version }
    }

    /// `None` if it stays with one vendor, or we cannot tell.
    pub(super) fn new_vendor(self) -> Option<Vendor> {
        use Flavor::{Elasticsearch, OpenSearch, Serverless};
        match (self.from, self.to?) {
            (Elasticsearch | Serverless, OpenSearch) => Some(Vendor::OpenSearch),
            (OpenSearch, Elasticsearch | Serverless) => Some(Vendor::Elasticsearch),
            _ => None,
        }
    }

    pub(crate) fn changes_vendor(self) -> bool {
        self.new_vendor().is_some()
    }

    /// The other side's word for one of a table's, which has Elasticsearch's first.
    pub(super) fn translate(
        self,
        table: &[(&'static str, &'static str)],
        word: &str,
    ) -> Option<&'static str> {
        table.iter().find_map(|&(elastic, open)| match self.new_vendor()? {
            Vendor::OpenSearch => (word == elastic).then_some(open),
            Vendor::Elasticsearch => (word == open).then_some(elastic),
        })
    }

    /// As with a login that may not ask for it. The target is then taken for a new one.
    pub(super) fn hides_version(self) -> bool {
        self.version.is_none() && self.to != Some(Flavor::Serverless)
    }

    /// Takes a target that hides its version for one from before those that rebuild `_source`.
    pub(in crate::definitions) fn assume_older_version(&mut self) {
        if self.hides_version() {
            let is_elasticsearch = self.to == Some(Flavor::Elasticsearch);
            self.version = Some(Version::new(if is_elasticsearch { 8 } else { 2 }, 0));
        }
    }

    fn is_to_elasticsearch_since(self, major: u32, minor: u32) -> bool {
        match self.to {
            Some(Flavor::Serverless) => true,
            Some(Flavor::Elasticsearch) => {
                self.version.is_none_or(|version| version >= Version::new(major, minor))
            }
            _ => false,
        }
    }

    /// Before Elasticsearch 8, vectors can be stored but not indexed.
    pub(super) fn indexes_vectors(self) -> bool {
        self.is_to_elasticsearch_since(8, 0)
    }

    /// Whether the target may misread a list in a dynamic template's conditions.
    pub(super) fn lacks_template_lists(self) -> bool {
        self.to.is_some() && (self.hides_version() || !self.is_to_elasticsearch_since(8, 13))
    }

    /// Whether `index.knn` may make the target rebuild `_source`.
    pub(super) fn derives_source(self) -> bool {
        matches!(self.to, Some(Flavor::OpenSearch | Flavor::Unknown))
            && self.version.is_none_or(|version| version.major() >= 3)
    }

    /// Whether a new index on the target leaves vectors out of the `_source` that it stores.
    pub(super) fn excludes_vectors(self) -> bool {
        self.is_to_elasticsearch_since(9, 2)
    }

    /// Whether a stream named like `logs-*-*` is in the mode `logsdb` unless it asks for another.
    pub(super) fn prefers_logsdb(self) -> bool {
        self.is_to_elasticsearch_since(9, 0)
    }
}
