//! Names that are safe to put in a request's path.

use es_pipe_core::{Error, Result};

/// Refuses a name that the server would read as several, or as all. Percent-encoding does not help:
/// `%2A` and `%2C` still expand.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = if name.trim().is_empty() {
        "is empty"
    } else if name == "_all" || name.contains(['*', ',']) {
        "could match others"
    } else if name == "." || name == ".." {
        "would change the request's path"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "the {what} name {name:?} {fault}; give one exact name, without `*` or `,`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_expand_are_refused() {
        for name in ["", " ", "_all", "*", "a*", "a,b", ".", ".."] {
            assert!(check_name("index", name).is_err(), "{name:?}");
        }
        for name in ["users", ".users", "a%2Cb", "all"] {
            assert!(check_name("index", name).is_ok(), "{name:?}");
        }
    }
}
