//! `env:/index`: the cluster in the environment, or in the nearest `.env` file.

use std::collections::HashMap;
use std::path::Path;

use es_pipe_core::{Error, Result};

use super::{Target, read_text};
use crate::Credentials;

const URL: &str = "ELASTIC_ES_URL";
const CLOUD_ID: &str = "ELASTIC_CLOUD_ID";
const API_KEY: &str = "ELASTIC_ES_API_KEY";

type Variables = HashMap<String, String>;

pub(super) fn cluster() -> Result<Target> {
    let set =
        [URL, CLOUD_ID, API_KEY].map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let process: Variables = set.into_iter().flatten().collect();
    let complete = address(&process).is_some() && value(&process, API_KEY).is_some();
    let file = if complete { Variables::new() } else { nearest_file()? };

    let target = address(&process).or_else(|| address(&file)).ok_or_else(|| {
        Error::usage(format!(
            "an env: target needs {URL} or {CLOUD_ID}; set one in the environment or in a .env file"
        ))
    })??;
    let key = value(&process, API_KEY).or_else(|| value(&file, API_KEY));
    Ok(target.or_credentials(key.map(Credentials::api_key)))
}

fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

fn address(variables: &Variables) -> Option<Result<Target>> {
    let (name, target) = match value(variables, URL) {
        Some(url) => (URL, Target::cluster(url)),
        None => (CLOUD_ID, Target::from_cloud_id(value(variables, CLOUD_ID)?)),
    };
    Some(target.map_err(|error| error.context(format!("cannot use {name}"))))
}

fn nearest_file() -> Result<Variables> {
    let here = std::env::current_dir()?;
    let nearest = here.ancestors().map(|folder| folder.join(".env")).find(|path| path.is_file());
    nearest.map_or_else(|| Ok(Variables::new()), |path| read(&path))
}

/// The process's own environment is left as it is.
fn read(path: &Path) -> Result<Variables> {
    let cannot_read = |why| Error::usage(format!("cannot read {}: {why}", path.display()));
    let text = read_text(path).map_err(|cause| cannot_read(cause.to_string()))?;
    let mut variables = Variables::new();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = entry.map_err(|error| match error {
            // The error's own message quotes the line, which may hold a secret.
            dotenvy::Error::LineParse(line, _) => {
                let before = &text[..text.find(line.trim_end()).unwrap_or(0)];
                let number = before.matches('\n').count() + 1;
                cannot_read(format!("line {number} is not NAME=value; quote a value with spaces"))
            }
            other => cannot_read(other.to_string()),
        })?;
        // As when such a file is loaded, the first value of a name stands.
        variables.entry(name).or_insert(value);
    }
    Ok(variables)
}
