//! AWS's usual order of logins, in which the first that is configured is the only one to be tried.
//!
//! reqsign's own chain goes on after a login that fails, and would end with the instance's role,
//! which may have other rights, or be of another account.

use std::sync::atomic::{AtomicBool, Ordering};

use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider, Profile,
    SharedConfig,
};
use reqsign_core::{Context, Error, ProvideCredential, Result};

/// Each file's variable, and its usual place.
const FILES: [(&str, &str); 2] =
    [("AWS_CONFIG_FILE", "~/.aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")];
/// A profile with no login of its own shows by one of these that it exists.
const PLAIN_SETTINGS: [&str; 4] = ["endpoint_url", "output", "region", "services"];

#[derive(Debug, Default)]
pub(super) struct Chain {
    /// A configured login was found, so one that vanishes later is a failure too.
    was_configured: AtomicBool,
}

impl ProvideCredential for Chain {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        let failed = |cause| Error::unexpected(format!("the AWS login failed: {cause}"));
        if let Some(credential) = configured(context).await.map_err(failed)? {
            self.was_configured.store(true, Ordering::Relaxed);
            return Ok(Some(credential));
        }
        if self.was_configured.load(Ordering::Relaxed) {
            return Err(Error::config_invalid("the login that gave them is gone"));
        }
        match IMDSv2CredentialProvider::new().provide_credential(context).await {
            Ok(Some(credential)) => Ok(Some(credential)),
            _ => Err(Error::config_invalid(
                "found no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 AWS_PROFILE",
            )),
        }
    }
}

/// The credentials of any login but the instance's. `None` only if none is configured.
async fn configured(context: &Context) -> Result<Option<Credential>> {
    let is_set = |name: &str| context.env_var(name).is_some_and(|value| !value.is_empty());
    if is_set("AWS_ACCESS_KEY_ID") != is_set("AWS_SECRET_ACCESS_KEY") {
        return Err(Error::config_invalid("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    // What is left are keys, a profile's role and SSO, of which the last two report their failures.
    let first = DefaultCredentialProvider::builder();
    let first = first.no_web_identity().no_process().no_ecs().no_imds().build();
    if let Some(credential) = first.provide_credential(context).await? {
        return Ok(Some(credential));
    }
    let profile = SharedConfig::new().load(context).await?;
    let command = profile.get("credential_process");
    if command.is_none() {
        check_profile(&profile, is_set("AWS_PROFILE"))?;
    }
    if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") {
        let provider = AssumeRoleWithWebIdentityCredentialProvider::default();
        let lacks_role = || Error::config_invalid("a web identity needs AWS_ROLE_ARN");
        return provider.provide_credential(context).await?.ok_or_else(lacks_role).map(Some);
    }
    if let Some(command) = command {
        let provider = ProcessCredentialProvider::new().with_command(command);
        return provider.provide_credential(context).await;
    }
    check_files(context)?;
    ECSCredentialProvider::default().provide_credential(context).await
}

/// Refuses a profile that gave no credentials although it was meant to.
fn check_profile(profile: &Profile, is_named: bool) -> Result<()> {
    let has_any = |keys: &[&str]| keys.iter().any(|key| profile.get(key).is_some());
    let flaw = if has_any(&["aws_access_key_id", "aws_secret_access_key"]) {
        "needs both aws_access_key_id and aws_secret_access_key, in one file"
    } else if has_any(&["login_session", "sso_session", "sso_start_url", "web_identity_token_file"])
    {
        "has a login that is incomplete, or not supported"
    } else if is_named && !has_any(&PLAIN_SETTINGS) {
        "does not exist, or has no login"
    } else {
        return Ok(());
    };
    Err(Error::config_invalid(format!("the profile {} {flaw}", profile.name())))
}

/// Refuses a file that is named or is there, but cannot be read. reqsign takes it for an empty one.
fn check_files(context: &Context) -> Result<()> {
    for (variable, usual) in FILES {
        let named = context.env_var(variable).filter(|path| !path.is_empty());
        let Some(path) = context.expand_home_dir(named.as_deref().unwrap_or(usual)) else {
            continue;
        };
        if let Err(cause) = std::fs::read(&path)
            && (named.is_some() || std::path::Path::new(&path).exists())
        {
            return Err(Error::config_invalid(format!("cannot read {path}: {cause}")));
        }
    }
    Ok(())
}
