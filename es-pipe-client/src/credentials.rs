//! What goes in the `Authorization` header.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

/// A way to log in. `Debug` shows the scheme and no secret.
#[derive(Debug, Clone)]
pub struct Credentials {
    scheme: &'static str,
    token: SecretString,
    /// What the token was encoded from, so that it can be struck from a server's messages too.
    plain: SecretString,
}

impl Credentials {
    /// An API key, either as Elasticsearch's `encoded` value or as `id:api_key`.
    pub fn api_key(key: impl AsRef<str>) -> Self {
        let key = key.as_ref().trim();
        // Base64 has no colon, so the two forms cannot be confused.
        let token = if key.contains(':') { STANDARD.encode(key) } else { key.to_owned() };
        Self { scheme: "ApiKey", token: token.into(), plain: key.into() }
    }

    /// A user name and a password.
    pub fn basic(username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        let token = STANDARD.encode(format!("{}:{}", username.as_ref(), password.as_ref()));
        Self { scheme: "Basic", token: token.into(), plain: password.as_ref().into() }
    }

    /// A bearer token, such as a service account's or a JWT.
    pub fn bearer(token: impl AsRef<str>) -> Self {
        let token = token.as_ref().trim();
        Self { scheme: "Bearer", token: token.into(), plain: token.into() }
    }

    /// Takes `user:password@` out of `url`.
    pub(crate) fn take_from(url: &mut Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let found = (!url.username().is_empty() || url.password().is_some())
            .then(|| Self::basic(decode(url.username()), decode(url.password().unwrap_or(""))));
        // These fail only for a URL that cannot hold credentials.
        let _ = (url.set_username(""), url.set_password(None));
        found
    }

    pub(crate) fn header(&self) -> SecretString {
        format!("{} {}", self.scheme, self.token.expose_secret()).into()
    }

    pub(crate) fn secrets(&self) -> [SecretString; 2] {
        [self.token.clone(), self.plain.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_key_is_encoded_only_if_it_is_not_yet() {
        for key in ["id:key", "aWQ6a2V5", "aWQ6a2V5\n"] {
            assert_eq!(Credentials::api_key(key).header().expose_secret(), "ApiKey aWQ6a2V5");
        }
    }

    #[test]
    fn debug_shows_no_secret() {
        let shown = format!("{:?}", Credentials::basic("ada", "hunter2"));
        assert!(!shown.contains("hunter2") && !shown.contains("YWRh"), "{shown}");
    }
}
