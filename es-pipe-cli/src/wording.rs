//! The library's errors and remedies, in the command's terms.

use es_pipe_core::{Error, Remedy};

/// The options whose flag is not just their name.
const FLAGS: [(&str, &str); 5] = [
    ("ca_file", "ca-cert"),
    ("client_certificate", "client-cert"),
    ("column_type", "types"),
    ("content_field", "content"),
    ("generate_ids", "generate-id"),
];

/// The error, its causes, and what to type about it.
pub(crate) fn explained(error: &Error) -> String {
    format!("{error:#}{}", advice(&error.remedies()))
}

/// The end of a sentence that offers these remedies, or nothing if there are none.
pub(crate) fn advice(remedies: &[Remedy]) -> String {
    let word = |remedy: &Remedy| match remedy {
        Remedy::StartOver => "pass --start-over".into(),
        Remedy::Set(option) => format!("pass {}", flag(option)),
        Remedy::SetTo(option, value) => format!("pass {} {value}", flag(option)),
        Remedy::Unset(option) => format!("leave out {}", flag(option)),
        other => other.to_string(),
    };
    match remedies.iter().map(word).collect::<Vec<_>>().join(", or ") {
        choices if choices.is_empty() => choices,
        choices => format!("; {choices}"),
    }
}

pub(crate) fn flag(option: &str) -> String {
    let renamed = FLAGS.iter().find(|(name, _)| *name == option);
    format!("--{}", renamed.map_or(option, |(_, flag)| flag).replace('_', "-"))
}
