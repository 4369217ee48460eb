//! `NAME:index`: the cluster in the hosts file, whose place and format are espipe's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use es_pipe_core::{Error, Result};
use yaml_serde::Value;

use super::{Target, read_text};
use crate::Credentials;

pub(super) fn cluster(name: &str) -> Result<Target> {
    let advice = format!("for a URL, start with http://; for a file, write ./{name}:…");
    let path = path().ok_or_else(|| {
        Error::usage(format!(
            "cannot look up the host {name:?}: set ESPIPE_HOSTS or HOME; {advice}"
        ))
    })?;
    let file = path.display();
    let text = read_text(&path).map_err(|cause| {
        Error::usage(format!("cannot look up the host {name:?} in {file}: {cause}; {advice}"))
    })?;
    let hosts = parse(&text).map_err(|error| error.context(format!("cannot read {file}")))?;
    let entry = hosts.get(name).ok_or_else(|| {
        let known: Vec<_> = hosts.keys().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Error::usage(format!("{file} has no host {name:?} (it has {known}); {advice}"))
    })?;
    target(entry).map_err(|error| error.context(format!("cannot use the host {name:?} in {file}")))
}

fn path() -> Option<PathBuf> {
    let named = std::env::var_os("ESPIPE_HOSTS").filter(|path| !path.is_empty());
    named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".espipe/hosts.yml")))
}

/// Plain values are read as their text, so that a password such as `0123` or `1e3` keeps it.
#[derive(serde::Deserialize)]
struct Entry {
    url: Option<String>,
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    apikey: Option<String>,
    insecure: Option<Value>,
}

fn parse(text: &str) -> Result<BTreeMap<String, Entry>> {
    // The parser's own message may quote a value, which may be a secret.
    let hosts: Option<_> = yaml_serde::from_str(text).map_err(|error| {
        let place =
            error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        Error::usage(format!(
            "it must be YAML that maps each name to a `url` and so on, but is not{place}"
        ))
    })?;
    Ok(hosts.unwrap_or_default())
}

fn target(entry: &Entry) -> Result<Target> {
    let need = |value: &Option<String>, key| {
        value.clone().ok_or_else(|| Error::usage(format!("it has no `{key}`")))
    };
    let implied = match entry {
        Entry { apikey: Some(_), .. } => "apikey",
        Entry { username: Some(_), .. } => "basic",
        _ => "none",
    };
    let credentials = match entry.auth.as_deref().unwrap_or(implied).to_lowercase().as_str() {
        "none" => None,
        "apikey" => Some(Credentials::api_key(need(&entry.apikey, "apikey")?)),
        "basic" => Some(Credentials::basic(
            need(&entry.username, "username")?,
            need(&entry.password, "password")?,
        )),
        _ => return Err(Error::usage("its `auth` must be None, Basic or ApiKey")),
    };
    let insecure = entry.insecure.as_ref().map_or(Some(false), Value::as_bool);
    let insecure = insecure.ok_or_else(|| Error::usage("its `insecure` must be true or false"))?;
    let cluster = Target::cluster(&need(&entry.url, "url")?)?;
    Ok(Target { insecure, ..cluster.or_credentials(credentials) })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn host(text: &str) -> Result<Target> {
        target(&parse(text)?["a"])
    }

    #[test]
    fn a_password_that_looks_like_a_number_keeps_its_text() {
        let target = host("a:\n  url: http://h\n  auth: Basic\n  username: u\n  password: 1.10\n");
        let expected = Credentials::basic("u", "1.10").header();
        let header = target.unwrap().credentials.unwrap().header();
        assert_eq!(header.expose_secret(), expected.expose_secret());
    }

    #[test]
    fn a_mistake_is_named_and_no_value_is_quoted() {
        for (text, expected) in [
            ("a: SECRET", "at line 1"),
            ("a:\n  url: http://h\n  auth: SECRET", "None, Basic or ApiKey"),
            ("a:\n  url: http://h\n  auth: Basic\n  password: SECRET", "no `username`"),
            ("a:\n  url: http://h\n  insecure: SECRET", "true or false"),
            ("a:\n  apikey: SECRET", "no `url`"),
        ] {
            let message = format!("{:#}", host(text).unwrap_err());
            assert!(message.contains(expected) && !message.contains("SECRET"), "{message}");
        }
    }

    #[test]
    fn an_empty_file_has_no_hosts() {
        assert!(parse("").unwrap().is_empty() && parse("# none yet\n").unwrap().is_empty());
    }
}
