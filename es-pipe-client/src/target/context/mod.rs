//! `.es:/index` and `.NAME.es:/index`: the cluster in a context of the Elastic CLI.

mod command;
mod keyring;
mod resolver;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use es_pipe_core::{Error, Result};
use serde::Deserialize;

use super::{Target, read_text};
use crate::Credentials;

const FILE_NAMES: [&str; 4] =
    [".elasticrc", ".elasticrc.json", ".elasticrc.yaml", ".elasticrc.yml"];

#[derive(Deserialize)]
struct Config {
    current_context: String,
    contexts: BTreeMap<String, Context>,
}

/// Only Elasticsearch is used. The others are read to see whether the file holds a secret.
#[derive(Deserialize)]
struct Context {
    elasticsearch: Option<Service>,
    kibana: Option<Service>,
    cloud: Option<Service>,
}

#[derive(Deserialize)]
struct Service {
    url: String,
    auth: Option<Auth>,
}

#[derive(Deserialize)]
struct Auth {
    api_key: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

pub(super) fn cluster(name: Option<&str>) -> Result<Target> {
    let path = path()?;
    let config = read(&path)?;
    if is_shared(&path) && config.holds_a_secret() {
        let file = path.display();
        tracing::warn!("{file} holds a secret that other users can reach; set its mode to 600");
    }
    let name = name.unwrap_or(&config.current_context);
    let context = config.contexts.get(name).ok_or_else(|| {
        let known: Vec<_> = config.contexts.keys().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Error::usage(format!("{} has no context {name:?} (it has {known})", path.display()))
    })?;
    let service = context.elasticsearch.as_ref().ok_or_else(|| {
        Error::usage(format!("the Elastic CLI context {name:?} has no `elasticsearch` section"))
    })?;
    target(service)
        .map_err(|error| error.context(format!("cannot use the Elastic CLI context {name:?}")))
}

fn path() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os("ELASTIC_CLI_CONFIG_FILE").filter(|path| !path.is_empty())
    {
        return Ok(named.into());
    }
    let missing = |place: &str| {
        Error::usage(format!(
            "no Elastic CLI config file found in {place}; set ELASTIC_CLI_CONFIG_FILE to name one"
        ))
    };
    let home = std::env::home_dir().ok_or_else(|| missing("a home folder"))?;
    let mut paths = FILE_NAMES.iter().map(|name| home.join(name));
    paths
        .find(|path| path.is_file() && std::fs::File::open(path).is_ok())
        .ok_or_else(|| missing(&home.to_string_lossy()))
}

fn read(path: &Path) -> Result<Config> {
    let file = path.display();
    let extension = path.extension().and_then(|extension| extension.to_str());
    if matches!(extension, Some("js" | "cjs" | "mjs" | "ts")) {
        return Err(Error::usage(format!(
            "{file} is a script; write the contexts as YAML or JSON"
        )));
    }
    let text =
        read_text(path).map_err(|cause| Error::usage(format!("cannot read {file}: {cause}")))?;
    // The parsers' own messages may quote a value, which may be a secret.
    let parsed = if extension == Some("json") {
        serde_json::from_str(&text).map_err(|error| Some(error.line()))
    } else {
        yaml_serde::from_str(&text).map_err(|error| error.location().map(|at| at.line()))
    };
    parsed.map_err(|line| {
        let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        Error::usage(format!("{file} is not a valid Elastic CLI configuration{place}"))
    })
}

fn target(service: &Service) -> Result<Target> {
    let expand = |text: &str, key: &str| {
        resolver::expand(text).map_err(|cause| Error::usage(format!("in its `{key}`, {cause}")))
    };
    let url = url::Url::parse(&expand(&service.url, "url")?).ok();
    let url = url
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Error::usage("its `url` is not a valid http or https URL"))?;
    let credentials = match &service.auth {
        None | Some(Auth { api_key: None, username: None, password: None }) => None,
        Some(Auth { api_key: Some(key), username: None, password: None }) => {
            Some(Credentials::api_key(expand(key, "api_key")?))
        }
        Some(Auth { api_key: None, username: Some(user), password: Some(password) }) => {
            Some(Credentials::basic(expand(user, "username")?, expand(password, "password")?))
        }
        Some(_) => {
            return Err(Error::usage(
                "its `auth` must hold either `api_key`, or both `username` and `password`",
            ));
        }
    };
    Ok(Target::cluster(url.as_str())?.or_credentials(credentials))
}

impl Config {
    fn holds_a_secret(&self) -> bool {
        self.contexts
            .values()
            .flat_map(|context| [&context.elasticsearch, &context.kibana, &context.cloud])
            .filter_map(|service| service.as_ref()?.auth.as_ref())
            .flat_map(|auth| [&auth.api_key, &auth.password])
            .flatten()
            .any(|value| !(value.trim().starts_with("$(") && value.trim().ends_with(')')))
    }
}

#[cfg(unix)]
fn is_shared(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;

    path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
}

#[cfg(not(unix))]
fn is_shared(_: &Path) -> bool {
    false
}
