//! Amazon OpenSearch Service: its two kinds, and with the feature `aws`, signing for them.

#[cfg(feature = "aws")]
mod chain;
#[cfg(feature = "aws")]
mod login;
#[cfg(feature = "aws")]
mod signing;
#[cfg(not(feature = "aws"))]
mod unsigned;

use std::str::FromStr;

use es_pipe_core::{Error, Result};

#[cfg(feature = "aws")]
pub use self::login::AwsLogin;
#[cfg(feature = "aws")]
pub(crate) use self::signing::Signing;
#[cfg(not(feature = "aws"))]
pub(crate) use self::unsigned::Signing;

/// What a request is [signed for](crate::ConnectionOptions::with_aws_sigv4).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AwsService {
    /// `es`: a managed domain.
    Domain,
    /// `aoss`: a serverless collection.
    Collection,
}

/// The steps of a path that name an API which a collection lacks.
const NOT_IN_COLLECTIONS: [&str; 15] = [
    "_cluster",
    "_data_stream",
    "_delete_by_query",
    "_ilm",
    "_nodes",
    "_plugins",
    "_refresh",
    "_reindex",
    "_script_language",
    "_scripts",
    "_search_shards",
    "_simulate",
    "_stats",
    "_tasks",
    "_template",
];

impl AwsService {
    fn name(self) -> &'static str {
        match self {
            Self::Domain => "es",
            Self::Collection => "aoss",
        }
    }

    /// Whether it is known to lack the API that a request is for.
    pub(crate) fn lacks(self, path: &str, query: &[(String, String)]) -> bool {
        self == Self::Collection
            && (path.is_empty()
                || path.split('/').any(|step| NOT_IN_COLLECTIONS.contains(&step))
                || path.ends_with("/_search/scroll")
                || query.iter().any(|(name, _)| name == "scroll"))
    }
}

impl FromStr for AwsService {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Domain, Self::Collection];
        known.into_iter().find(|service| service.name().eq_ignore_ascii_case(name)).ok_or_else(
            || Error::usage("write es for a domain, or aoss for a serverless collection"),
        )
    }
}
