//! The flags of the command that undoes a cut-over.

use es_pipe_client::redact_url;

use crate::invocation::Given;
use crate::run::shell_word;

/// The flags that find the job's state.
const KEPT: [&str; 3] = ["checkpoint", "job", "ledger"];
/// Each has a twin for the input, with which it changes places.
const CONNECTION: [&str; 8] = [
    "apikey",
    "username",
    "password",
    "aws-sigv4",
    "ca-cert",
    "client-cert",
    "client-key",
    "insecure",
];
const SECRET: [&str; 2] = ["apikey", "password"];

/// They follow the two addresses. A shell variable stands for each secret.
pub(super) fn flags(given: &Given) -> String {
    let value_of = |flag: &str| given.value(&flag.replace('-', "_"));
    let mut words = vec!["--mirror".to_owned()];
    for flag in KEPT {
        let Some(value) = value_of(flag) else { continue };
        let value = if value.contains("://") { redact_url(&value) } else { value };
        words.push(format!("--{flag} {}", shell_word(&value)));
    }
    for (before, now, side) in [("", "input-", "NEW"), ("input-", "", "OLD")] {
        for flag in CONNECTION {
            let Some(value) = value_of(&format!("{before}{flag}")) else { continue };
            words.push(match flag {
                "insecure" => format!("--{now}{flag}"),
                _ if SECRET.contains(&flag) => {
                    format!("--{now}{flag} \"${side}_{}\"", flag.to_uppercase())
                }
                _ => format!("--{now}{flag} {}", shell_word(&value)),
            });
        }
    }
    words.join(" ")
}
