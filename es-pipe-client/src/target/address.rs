//! Targets written as URLs.
//!
//! The index is split off by hand, because a URL parser would encode the braces of
//! `logs-{@timestamp:%Y}` and decode its `%`. No message quotes more than a redacted URL.

use es_pipe_core::{Error, Result};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Target;
use crate::redact::may_be_a_login;
use crate::{Credentials, redact_url};

/// `scheme://[user:password@]host[,host…][/prefix…][/index][?query]`
pub(super) fn with_index(text: &str) -> Result<Target> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let path_end = outside_braces(rest).find(|&(_, c)| matches!(c, '?' | '#'));
    let (path, query) = rest.split_at(path_end.map_or(rest.len(), |(at, _)| at));
    let path = path.trim_end_matches('/');
    let last_slash = outside_braces(path).filter(|&(_, c)| c == '/').last();
    let (prefix, index) = path.split_at(last_slash.map_or(0, |(at, _)| at));
    // In `ada:12/34@host`, all but the user may be a password.
    let ends_a_password = may_be_a_login(authority) && outside_braces(index).any(|(_, c)| c == '@');
    if query.contains('@') || ends_a_password {
        return Err(bare_password());
    }
    if prefix.contains("//") {
        return Err(Error::usage(format!(
            "a target's path holds `//`; write several hosts as {scheme}://a:9200,b:9200/INDEX"
        )));
    }

    let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let urls = hosts.split(',').map(|host| format!("{scheme}://{login}{host}{prefix}"));
    let mut target = from_urls(urls).map_err(|error| match index.contains('@') {
        true => bare_password(),
        false => error,
    })?;
    target.index = index_name(index.trim_start_matches('/'))?;
    target.had_query = query.starts_with('?');
    Ok(target)
}

pub(super) fn cluster(urls: &str) -> Result<Target> {
    let mut found: Vec<String> = Vec::new();
    let mut rest = urls.trim();
    let mut scheme = "http";
    while !rest.is_empty() {
        let next_url = [",http://", ",https://", ", http://", ", https://"]
            .iter()
            .filter_map(|s| rest.find(s))
            .min();
        // A comma before the `@` is part of a password.
        let login_end = rest[..next_url.unwrap_or(rest.len())].rfind('@').unwrap_or(0);
        let end = rest[login_end..].find(',').map_or(rest.len(), |at| login_end + at);
        let address;
        (scheme, address) = rest[..end].split_once("://").unwrap_or((scheme, &rest[..end]));
        found.push(format!("{}://{}", scheme.trim_start_matches("es+"), address.trim()));
        rest = rest[end..].trim_start_matches([',', ' ']);
    }
    from_urls(found)
}

fn from_urls(urls: impl IntoIterator<Item = String>) -> Result<Target> {
    let mut hosts = Vec::new();
    let mut credentials = None;
    let mut had_query = false;
    for text in urls {
        let address = text.split_once("://").map_or("", |(_, address)| address);
        let authority_end = address.find(['/', '?', '#', '\\']).unwrap_or(address.len());
        if address[authority_end..].contains('@') {
            return Err(bare_password());
        }
        let invalid = |why: &dyn std::fmt::Display| {
            Error::usage(format!("{:?} is not a valid URL: {why}", redact_url(&text)))
        };
        if authority_end == 0 {
            return Err(invalid(&"it names no host"));
        }
        let mut url = Url::parse(&text).map_err(|cause| invalid(&cause))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        credentials = credentials.or(Credentials::take_from(&mut url));
        had_query |= url.query().is_some();
        url.set_query(None);
        url.set_fragment(None);
        hosts.push(url);
    }
    if hosts.is_empty() {
        return Err(Error::usage("the server's URL is empty; write it like http://localhost:9200"));
    }
    Ok(Target { hosts, index: None, credentials, insecure: false, had_query })
}

fn bare_password() -> Error {
    Error::usage(
        "a URL has an `@` after its host; if its password holds `/`, `?` or `#`, \
         write them as %2F, %3F and %23, and write any other `@` as %40",
    )
}

/// Percent-decodes the text outside `{…}`. Inside, `%d` is a day.
pub(super) fn index_name(text: &str) -> Result<Option<String>> {
    let mut name = String::new();
    for piece in text.split_inclusive('}') {
        let (literal, field) = piece.split_at(piece.find('{').unwrap_or(piece.len()));
        name += &percent_decode_str(literal).decode_utf8().map_err(|_| {
            Error::usage(format!("the index {text:?} is not UTF-8; write a bare % as %25"))
        })?;
        name += field;
    }
    Ok(Some(name).filter(|name| !name.is_empty()))
}

fn outside_braces(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut inside = false;
    text.char_indices().filter(move |&(_, c)| {
        inside = c == '{' || (inside && c != '}');
        !inside
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;

    fn parts(target: &Target) -> (Vec<&str>, Option<&str>) {
        (target.hosts.iter().map(crate::redact::shown).collect(), target.index())
    }

    fn login(target: &Target) -> Option<String> {
        Some(target.credentials.as_ref()?.header().expose_secret().to_owned())
    }

    #[test]
    fn the_last_segment_is_the_index_and_the_rest_a_prefix() {
        for (text, host, index) in [
            ("http://h:9200/logs", "http://h:9200", Some("logs")),
            ("HTTP://H:9200/logs/", "http://h:9200", Some("logs")),
            ("es+https://h/a/b/logs-*,x?pretty", "https://h/a/b", Some("logs-*,x")),
            ("http://[::1]:9200/a%C3%B1o+100%", "http://[::1]:9200", Some("año+100%")),
            ("http://h/l-{@timestamp:%d%b}-{a/b}", "http://h", Some("l-{@timestamp:%d%b}-{a/b}")),
            ("http://h:9200/", "http://h:9200", None),
            ("http://h:9200", "http://h:9200", None),
        ] {
            assert_eq!(parts(&Target::parse(text).unwrap()), (vec![host], index), "{text}");
        }
    }

    #[test]
    fn several_hosts_share_a_scheme_a_login_and_a_prefix() {
        let target = Target::parse("https://u:p,q@a:1,b:2/es/logs").unwrap();
        assert_eq!(parts(&target), (vec!["https://a:1/es", "https://b:2/es"], Some("logs")));
        assert_eq!(login(&target).unwrap(), "Basic dTpwLHE=");
    }

    #[test]
    fn a_list_of_urls_has_no_index() {
        let target = Target::cluster(" https://u:p,q@a:1/es/,b:2, http://c ,").unwrap();
        assert_eq!(parts(&target), (vec!["https://a:1/es", "https://b:2", "http://c"], None));
        assert_eq!(login(&target).unwrap(), "Basic dTpwLHE=");
        assert_eq!(Target::cluster("localhost:9200").unwrap().to_string(), "http://localhost:9200");
    }

    #[test]
    fn a_url_without_a_usable_host_is_refused() {
        for text in ["http:///logs", "http://h:port/i", "http://a,/i", "http://a:1,http://b:1/i"] {
            assert!(Target::parse(text).is_err(), "{text}");
        }
        for text in ["", " , ", "ftp://h"] {
            assert!(Target::cluster(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

        #[test]
        fn a_password_is_never_shown_whatever_it_holds(odd in "[/?#@:,%\\\\ 0-9]{0,4}", path in "(/logs)?") {
            let url = format!("https://ada:{odd}SECRET{odd}@host:9200{path}");
            prop_assert!(!redact_url(&url).contains("SECRET"), "{url}");
            for result in [Target::parse(&url), Target::cluster(&url)] {
                let shown = format!("{result:?}");
                prop_assert!(!shown.to_uppercase().contains("SECRET"), "{url} gave {shown}");
            }
        }

        #[test]
        fn an_encoded_password_and_index_come_back_whole(password in "\\PC{1,8}", index in "\\PC{1,8}") {
            let encode = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
            let target = Target::parse(&format!("http://u:{}@h/{}", encode(&password), encode(&index)))?;
            let expected = Credentials::basic("u", &password).header();
            prop_assert_eq!(login(&target), Some(expected.expose_secret().to_owned()));
            prop_assert_eq!(target.index(), Some(index.as_str()));
        }

        #[test]
        fn no_text_panics(text in "(http://|cloud://|es\\+https://)?[a-cé:/@,{}%?# \\[\\]]{0,16}") {
            let _ = (Target::parse(&text), Target::cluster(&text), redact_url(&text));
        }
    }
}
