//! `.es:/index` and `.NAME.es:/index`: the cluster in a context of the Elastic CLI.

use elasticrc::{Auth, ConfigFile};
use es_pipe_core::{Error, Result};

use super::Target;
use crate::Credentials;

pub(super) fn cluster(name: Option<&str>) -> Result<Target> {
    let config = ConfigFile::load_with_options(None, None).map_err(explain)?;
    let name = name.unwrap_or(config.current_context_name());
    let service =
        config.context(name).map_err(explain)?.elasticsearch.as_ref().ok_or_else(|| {
            Error::usage(format!("the Elastic CLI context {name:?} has no `elasticsearch` section"))
        })?;
    let service = service.resolve().map_err(explain)?;
    let credentials = match &service.auth {
        Auth::ApiKey(key) => Some(Credentials::api_key(key.expose_secret())),
        Auth::Basic { username, password } => {
            Some(Credentials::basic(username, password.expose_secret()))
        }
        Auth::None => None,
    };
    Ok(Target::cluster(service.url.as_str())?.or_credentials(credentials))
}

/// Some of the crate's messages quote a value from the file, which may be a secret.
fn explain(error: elasticrc::Error) -> Error {
    use elasticrc::Error as Cause;
    let malformed = |path: &std::path::Path, line: Option<usize>| {
        let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        format!("{} is not a valid Elastic CLI configuration{place}", path.display())
    };
    Error::usage(match &error {
        Cause::Json { path, source } => malformed(path, Some(source.line())),
        Cause::Yaml { path, source } => malformed(path, source.location().map(|at| at.line())),
        Cause::InvalidServiceUrl { .. } | Cause::InvalidServiceUrlScheme { .. } => {
            "the Elastic CLI context's `url` is not a valid http or https URL".to_owned()
        }
        Cause::InvalidResolverExpression { field, .. } => {
            format!("{field} in the Elastic CLI context has a broken $(…) expression")
        }
        Cause::ConfigNotFound { .. } => format!("{error}; set ELASTIC_CLI_CONFIG_FILE to name one"),
        _ => error.to_string(),
    })
}
