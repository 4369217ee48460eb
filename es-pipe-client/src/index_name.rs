//! The names that a cluster takes for an index, an alias or a data stream.

use es_pipe_core::{Error, Result};

const MAX_BYTES: usize = 255;

/// Checks that `name` can name one index, alias or data stream.
///
/// A name that passes is no pattern, no list and not `_all`, so it is safe in a `DELETE`.
///
/// ```
/// # use es_pipe_client::check_index_name;
/// assert!(check_index_name("logs-2024.03").is_ok());
/// assert!(check_index_name("logs-*").is_err());
/// ```
///
/// # Errors
/// One of kind [`Usage`](es_pipe_core::ErrorKind::Usage), which says what is wrong.
pub fn check_index_name(name: &str) -> Result<()> {
    let forbidden = |c: &char| c.is_control() || r#"\/*?"<>|,#: "#.contains(*c);
    let flaw = if name.is_empty() {
        "it is empty".to_owned()
    } else if name.len() > MAX_BYTES {
        format!("it is {} bytes long, over the limit of {MAX_BYTES}", name.len())
    } else if let Some(found) = name.chars().find(forbidden) {
        format!("it holds {found:?}")
    } else if name.chars().any(|c| c.to_lowercase().ne([c])) {
        "it must be lowercase".to_owned()
    } else if name.starts_with(['_', '-', '+']) {
        "it must not start with _, - or +".to_owned()
    } else if matches!(name, "." | "..") {
        "it must not be . or ..".to_owned()
    } else {
        return Ok(());
    };
    let shown: String = name.chars().take(80).collect();
    Err(Error::usage(format!("{shown:?} is not a legal index name: {flaw}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_but_legal_names_pass() {
        for name in [".hidden", "100%", "a+b", "año", "日本", "a@b", &"x".repeat(255)] {
            check_index_name(name).unwrap();
        }
    }

    #[test]
    fn nothing_that_names_several_indices_or_none_passes() {
        let long = "é".repeat(128);
        for name in ["", "*", "a,b", "_all", "-a", "..", "a/b", "A", "É", "a b", "a\n", &long] {
            assert!(check_index_name(name).is_err(), "{name:?}");
        }
    }
}
