//! URLs as messages show them, with no secret.

use url::Url;

/// A URL that has no credentials, up to the end of its path.
pub(crate) fn shown(url: &Url) -> &str {
    url[..url::Position::AfterPath].trim_end_matches('/')
}

/// `url` without its credentials, query and fragment, for a message. It need not be valid.
///
/// ```
/// # use es_pipe_client::redact_url;
/// assert_eq!(redact_url("https://ada:pw@host/a.csv?token=t"), "https://host/a.csv");
/// ```
pub fn redact_url(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = &rest[..rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len())];
    // What follows a line break is another setting that ran into this one.
    let is_end = |c: char| matches!(c, '?' | '#') || c.is_control();
    let to_path_end = |text: &str| text[..text.find(is_end).unwrap_or(text.len())].to_owned();
    let Some((before, after)) = rest.rsplit_once('@') else {
        return format!("{scheme}{}", to_path_end(rest));
    };
    // A password with a bare `/`, `?` or `#` runs on past the authority, and often spoils its port.
    if Url::parse(&format!("http://{authority}")).is_err() {
        return format!("{scheme}{}", to_path_end(after));
    }
    if before.len() < authority.len() || !may_be_a_login(authority) {
        let login_end = authority.rfind('@').map_or(0, |at| at + 1);
        return format!("{scheme}{}", to_path_end(&rest[login_end..]));
    }
    // Read one way, `before` ends in a password. Read the other, `after` may be part of a query.
    let first_word = authority.split([':', '@']).next().unwrap_or_default();
    let first_word = if authority.contains('@') { "" } else { first_word };
    let after = if before.contains(is_end) { String::new() } else { to_path_end(after) };
    format!("{scheme}{first_word}…{after}")
}

/// Whether what reads as a host and port may be a user and the start of a password, as in
/// `http://ada:12/34@host`.
pub(crate) fn may_be_a_login(authority: &str) -> bool {
    let Some((user, _)) = authority.split_once(':') else { return false };
    !(user == "localhost" || user.starts_with('[') || user.parse::<std::net::Ipv4Addr>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redacted_url_has_no_password_however_it_was_typed() {
        for password in ["plain", "a@b", "a/b", "a?b", "a#b", "a%2Fb"] {
            assert_eq!(redact_url(&format!("http://u:{password}@h:1/i?k=v")), "http://h:1/i");
        }
        for password in ["12/SECRET", "/SECRET", "80/SECRET?a", "12#SECRET", "a@SECRET/SECRET"] {
            let shown = redact_url(&format!("http://u:{password}@h:1/i?k=SECRET"));
            assert!(!shown.contains("SECRET") && !shown.contains("12"), "{shown}");
        }
        assert_eq!(redact_url("http://h:1/a?to=a@b&k=SECRET"), "http://h…");
        assert_eq!(redact_url("http://localhost:1/a@2.csv"), "http://localhost:1/a@2.csv");
        assert_eq!(redact_url("http://h:1\rKEY=secret"), "http://h:1");
        assert_eq!(redact_url("https://cdn/pkg@2/a.json#x"), "https://cdn/pkg@2/a.json");
    }
}
