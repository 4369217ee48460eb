//! What kind of thing an argument names, as far as its text tells.

use std::path::Path;

use es_pipe_client::Target;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Endpoint {
    /// `-`.
    Standard,
    /// A path, a glob or a `file:` URI.
    File,
    /// `http(s)://`: a cluster, or, as an input, perhaps a file to download.
    Http,
    /// `es+http(s)://`, `env:/index`, `.es:/index` or `known-host:index`.
    Cluster,
    /// `loki+http(s)://`.
    Loki,
}

impl Endpoint {
    pub(super) fn of(argument: &str) -> Self {
        if argument == "-" {
            return Self::Standard;
        }
        let Some((scheme, _)) = argument.split_once(':') else { return Self::File };
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Self::File,
            "http" | "https" => Self::Http,
            "loki+http" | "loki+https" => Self::Loki,
            _ if Target::is_target(argument) && !Path::new(argument).exists() => Self::Cluster,
            _ => Self::File,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_by_its_text() {
        for (kind, arguments) in [
            (Endpoint::Standard, &["-"][..]),
            (Endpoint::File, &["a.ndjson", "./a:b", "logs/10:00.csv", "*:00.csv", "file:///a"]),
            (Endpoint::Http, &["http://host/logs", "HTTPS://host/a.csv"]),
            (Endpoint::Cluster, &["es+https://host/a", "env:/a", ".a.b.es:/a", "prod:logs-*"]),
            (Endpoint::Loki, &["loki+http://host:3100"]),
        ] {
            for argument in arguments {
                assert_eq!(Endpoint::of(argument), kind, "{argument}");
            }
        }
    }
}
