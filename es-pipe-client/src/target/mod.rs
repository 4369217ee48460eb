//! Where a cluster is, and which index is meant.

mod address;
mod cloud;
#[cfg(feature = "contexts")]
mod context;
mod env;
mod hosts;

use std::fmt;
use std::str::FromStr;

use es_pipe_core::{Error, Result};
use url::Url;

use crate::redact::shown;
use crate::{ConnectionOptions, Credentials};

/// A cluster's addresses, with the index and the credentials that came with them.
///
/// | Form | Cluster |
/// |---|---|
/// | `https://user:password@host:9200/prefix/index` | at that URL; `es+https://` is the same |
/// | `https://a:9200,b:9200/index` | at the first of these hosts that answers |
/// | `cloud://CLOUD_ID/index` | an Elastic Cloud deployment |
/// | `env:/index` | in `ELASTIC_ES_URL`, from the environment or `.env` |
/// | `.es:/index`, `.NAME.es:/index` | in the active or the named Elastic CLI context |
/// | `NAME:index` | in the hosts file |
///
/// [`parse`](Self::parse) reads the first three, and [`resolve`](Self::resolve) all of them.
/// `Display` and `Debug` show no secret.
///
/// ```
/// # use es_pipe_client::Target;
/// let target = Target::parse("https://ada:secret@example.com/search/logs-{@timestamp:%Y}")?;
/// assert_eq!(target.index(), Some("logs-{@timestamp:%Y}"));
/// assert_eq!(target.to_string(), "https://example.com/search/logs-{@timestamp:%Y}");
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Target {
    /// Never empty. Each has its path prefix, and no credentials or query.
    hosts: Vec<Url>,
    index: Option<String>,
    credentials: Option<Credentials>,
    insecure: bool,
    had_query: bool,
}

/// The forms, told apart by their text alone.
enum Form<'a> {
    Url(&'a str),
    Cloud(&'a str),
    Env { index: &'a str },
    Context { name: Option<&'a str>, index: &'a str },
    KnownHost { name: &'a str, index: &'a str },
}

impl<'a> Form<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        if let Some(address) = rest.strip_prefix("//") {
            match scheme.to_ascii_lowercase().as_str() {
                "http" | "https" => return Some(Self::Url(text)),
                "es+http" | "es+https" => return Some(Self::Url(&text["es+".len()..])),
                "cloud" => return Some(Self::Cloud(address)),
                _ => return None,
            }
        }
        if scheme.contains(['/', '\\']) {
            return None;
        }
        if scheme == "env" {
            return Some(Self::Env { index: rest });
        }
        if let Some(context) = [".es", ".elasticsearch"].iter().find_map(|s| scheme.strip_suffix(s))
            && (context.is_empty() || context.starts_with('.'))
        {
            return Some(Self::Context { name: context.strip_prefix('.'), index: rest });
        }
        let is_name = scheme.starts_with(char::is_alphanumeric)
            && scheme.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
            && !scheme.eq_ignore_ascii_case("file")
            && !(cfg!(windows) && scheme.len() == 1);
        // `dump-10:30.ndjson` is a file, and `NAME:/index` is there for an index of such a name.
        let extension = rest.rsplit_once('.').map(|(_, end)| end.to_ascii_lowercase());
        let is_file = !rest.starts_with('/')
            && extension.is_some_and(|end| FILE_EXTENSIONS.contains(&end.as_str()));
        (is_name && !is_file).then_some(Self::KnownHost { name: scheme, index: rest })
    }
}

const FILE_EXTENSIONS: [&str; 7] = ["ndjson", "jsonl", "json", "csv", "tsv", "gz", "zst"];

impl Target {
    /// Whether `text` has the shape of a target, as against a file's path. Nothing is looked up.
    pub fn is_target(text: &str) -> bool {
        Form::of(text).is_some()
    }

    /// Reads a URL or a Cloud id, whose last path segment is the index. It reads no file and no
    /// variable.
    ///
    /// # Errors
    /// If `text` is neither.
    pub fn parse(text: &str) -> Result<Self> {
        match Form::of(text) {
            Some(Form::Url(url)) => address::with_index(url),
            Some(Form::Cloud(rest)) => cloud::with_index(rest),
            _ => Err(Error::usage(format!(
                "{:?} is not a cluster's address; write it like http://localhost:9200/INDEX",
                crate::redact_url(text)
            ))),
        }
    }

    /// Reads any form of target, from the environment and the user's files where the form says so.
    /// A context may name a command that gives its secret, so this can block for seconds.
    ///
    /// # Errors
    /// If `text` is no target, or what it refers to is missing or unreadable.
    pub fn resolve(text: &str) -> Result<Self> {
        let (cluster, index) = match Form::of(text) {
            Some(Form::Env { index }) => (env::cluster()?, index),
            Some(Form::KnownHost { name, index }) => (hosts::cluster(name)?, index),
            #[cfg(feature = "contexts")]
            Some(Form::Context { name, index }) => (context::cluster(name)?, index),
            #[cfg(not(feature = "contexts"))]
            Some(Form::Context { name, index }) => {
                let name = name.unwrap_or("the active context");
                let advice = "Elastic CLI contexts need es-pipe-client's `contexts` feature";
                return Err(Error::usage(format!("cannot find {index} in {name}: {advice}")));
            }
            _ => return Self::parse(text),
        };
        Ok(Self { index: address::index_name(index.trim_matches('/'))?, ..cluster })
    }

    /// A cluster with no index: one URL, or several with commas between them. Each whole path is a
    /// prefix, and a bare `host:port` is plain http.
    ///
    /// # Errors
    /// If a URL is not valid.
    pub fn cluster(urls: &str) -> Result<Self> {
        address::cluster(urls)
    }

    /// The Elastic Cloud deployment with this id, and no index.
    ///
    /// # Errors
    /// If `id` is not a Cloud id.
    pub fn from_cloud_id(id: &str) -> Result<Self> {
        cloud::cluster(id)
    }

    /// The same cluster, with this index.
    #[must_use]
    pub fn with_index(mut self, index: impl Into<String>) -> Self {
        self.index = Some(index.into());
        self
    }

    /// The index as given, so it may be a pattern, a list or a name with `{fields}`.
    pub fn index(&self) -> Option<&str> {
        self.index.as_deref()
    }

    /// The [index](Self::index).
    ///
    /// # Errors
    /// If the target names none.
    pub fn require_index(&self) -> Result<&str> {
        self.index().ok_or_else(|| {
            Error::usage(format!(
                "{self} names no index; add one at the end, as in {self}/my-index"
            ))
        })
    }

    /// The first host's name, without its port.
    pub fn host(&self) -> &str {
        self.hosts[0].host_str().unwrap_or_default()
    }

    /// Whether the URL had a `?query`, which a target leaves out.
    pub fn had_query(&self) -> bool {
        self.had_query
    }

    /// Whether both have the same addresses, so that a login for one may be shown to the other.
    pub fn has_same_hosts(&self, other: &Self) -> bool {
        self.hosts.iter().map(shown).eq(other.hosts.iter().map(shown))
    }

    pub(crate) fn hosts(&self) -> &[Url] {
        &self.hosts
    }

    /// `options`, with what the target knows where they are silent.
    pub(crate) fn complete(&self, options: &ConnectionOptions) -> ConnectionOptions {
        let mut options = options.clone();
        options.credentials = options.credentials.or_else(|| self.credentials.clone());
        options.insecure |= self.insecure;
        options
    }

    fn or_credentials(mut self, preferred: Option<Credentials>) -> Self {
        self.credentials = preferred.or(self.credentials);
        self
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// The first host's URL and the index.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(shown(&self.hosts[0]))?;
        self.index.iter().try_for_each(|index| write!(f, "/{index}"))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

/// A text file of the user's, without the byte-order mark that some editors add.
fn read_text(path: &std::path::Path) -> std::io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_told_from_files_by_their_shape() {
        let targets = "HTTP://h/i es+https://h/i cloud://d:abc/i env:/i .es:/i .a.b.elasticsearch:/i \
                       prod:i prod:/i.json prod:logs-{@timestamp:%Y.%m} prod.es:i";
        for text in targets.split(' ') {
            assert!(Target::is_target(text), "{text}");
        }
        let others =
            "- a.ndjson ./a:b dir/a:b file:a file:///a loki+http://h dump-10:30.NDJSON.GZ .a:b";
        for text in others.split(' ') {
            assert!(!Target::is_target(text), "{text}");
        }
    }

    #[test]
    fn a_context_name_may_hold_dots() {
        let name = |text| match Form::of(text) {
            Some(Form::Context { name, .. }) => name,
            _ => panic!("{text} is not a context"),
        };
        assert_eq!([name(".es:/i"), name(".elasticsearch:/i")], [None, None]);
        assert_eq!([name(".eu.prod.es:/i"), name(".es.es:/i")], [Some("eu.prod"), Some("es")]);
    }
}
