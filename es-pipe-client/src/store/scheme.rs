//! Which kind of address a text is.

use std::path::Path;

/// What stands before `://`, in lower case, unless a file has that name.
pub fn scheme(address: &str) -> Option<String> {
    let (scheme, _) = address.split_once("://").filter(|_| !Path::new(address).exists())?;
    Some(scheme.to_ascii_lowercase())
}
