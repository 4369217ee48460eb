//! Which kind of address a text is.

use std::path::Path;

/// What stands before `://`, in lower case, unless a file has that name.
pub(crate) fn scheme(address: &str) -> Option<String> {
    let (scheme, _) = address.split_once("://").filter(|_| !Path::new(address).exists())?;
    Some(scheme.to_ascii_lowercase())
}

/// The database that an address names, by the name of its feature.
pub(crate) fn database(address: &str) -> Option<&'static str> {
    match &*scheme(address)? {
        "postgres" | "postgresql" => Some("postgres"),
        "mysql" | "mariadb" => Some("mysql"),
        "sqlite" => Some("sqlite"),
        _ => None,
    }
}
