//! Elastic Cloud ids: `label:base64(domain[:port]$cluster[:port]$kibana)`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use es_pipe_core::{Error, Result};

use super::{Target, address};

/// `ID/index`. Base64 may hold a slash too, so the index is what follows the last one.
pub(super) fn with_index(text: &str) -> Result<Target> {
    let text = text.trim_end_matches('/');
    let (id, index) = text.rsplit_once('/').unwrap_or((text, ""));
    Ok(Target { index: address::index_name(index)?, ..cluster(id)? })
}

pub(super) fn cluster(id: &str) -> Result<Target> {
    let url = url(id.trim()).ok_or_else(|| {
        Error::usage("the Cloud id is not valid; copy all of it from the deployment's page")
    })?;
    Target::cluster(&url)
}

fn url(id: &str) -> Option<String> {
    let encoded = id.rsplit(':').next()?.trim_end_matches('=');
    let decoded = String::from_utf8(STANDARD_NO_PAD.decode(encoded).ok()?).ok()?;
    let mut parts =
        decoded.trim().split('$').map(|part| part.split_once(':').unwrap_or((part, "")));
    let (domain, shared_port) = parts.next()?;
    let (cluster, own_port) = parts.next()?;
    let port = [own_port, shared_port].into_iter().find(|port| !port.is_empty()).unwrap_or("443");
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    let port: u16 = port.parse().ok()?;
    (is_name(domain) && is_name(cluster)).then(|| format!("https://{cluster}.{domain}:{port}"))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn an_id_gives_the_clusters_url_with_the_nearest_port() {
        for (inside, url) in [
            ("eu.example.com$abc$kib", "https://abc.eu.example.com/logs"),
            ("eu.example.com:9243$abc$kib", "https://abc.eu.example.com:9243/logs"),
            ("eu.example.com:9243$abc:9244$kib:1", "https://abc.eu.example.com:9244/logs"),
            ("eu.example.com$abc", "https://abc.eu.example.com/logs"),
        ] {
            let text = format!("cloud://My deployment:{}/logs", STANDARD.encode(inside));
            assert_eq!(Target::parse(&text).unwrap().to_string(), url);
        }
    }

    #[test]
    fn a_damaged_id_is_refused() {
        let inside =
            ["no-dollar", "$abc", "a.com/x$abc", "a.com:x$abc"].map(|s| STANDARD.encode(s));
        for id in inside.iter().map(String::as_str).chain(["", "name:", "name:???"]) {
            assert!(Target::from_cloud_id(id).is_err(), "{id}");
        }
    }
}
