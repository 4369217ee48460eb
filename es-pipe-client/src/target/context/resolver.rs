//! `$(RESOLVER:ARGUMENT)`: a part of a context's value that is kept somewhere else.
//!
//! An expression may be a password that only looks like one, so no error quotes any of it.

use std::io::{self, Read};
use std::time::Duration;

use super::{command, keyring};

/// The most bytes that a file or a command may give.
const MOST_BYTES: u64 = 1 << 20;
/// How long `cmd` and `pass` may take.
const PATIENCE: Duration = Duration::from_secs(5);

/// Replaces each expression in `text` with its value, which is not searched for more expressions.
pub(super) fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, opened)) = text.split_once("$(") {
        let broken = "a $(…) expression is broken; write it as $(RESOLVER:ARGUMENT)";
        let (expression, after) = opened.split_once(')').ok_or(broken)?;
        let (resolver, argument) = expression.split_once(':').ok_or(broken)?;
        expanded.push_str(before);
        expanded.push_str(&resolve(resolver, argument)?);
        text = after;
    }
    Ok(expanded + text)
}

fn resolve(resolver: &str, argument: &str) -> Result<String, String> {
    let value = match resolver {
        "env" => std::env::var(argument)
            .map_err(|_| io::Error::other("the variable is not set, or is not UTF-8")),
        "file" => file(argument),
        "cmd" => command::words(argument).and_then(|words| {
            let (program, arguments) =
                words.split_first().ok_or_else(|| io::Error::other("it names no command"))?;
            Ok(announced(program, arguments)?.trim().to_owned())
        }),
        "pass" => announced("pass", &["show", argument])
            .map(|entry| entry.lines().next().unwrap_or_default().trim().to_owned()),
        "keychain" | "secret_service" | "credential_manager" => keyring::secret(resolver, argument),
        _ => {
            return Err("a $(…) expression names no known resolver: use env, file, cmd, pass, \
                        keychain, secret_service or credential_manager"
                .to_owned());
        }
    };
    value.map_err(|cause| format!("$({resolver}:…) failed: {cause}"))
}

fn file(path: &str) -> io::Result<String> {
    // Opening a pipe could wait for ever.
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(read_value(std::fs::File::open(path)?)?.trim().to_owned())
}

fn announced(program: &str, arguments: &[impl AsRef<str>]) -> io::Result<String> {
    tracing::warn!("running a command that the Elastic CLI context names");
    command::output(program, arguments, PATIENCE)
}

pub(super) fn read_value(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if reader.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err(io::Error::other("it gives more than 1 MiB"));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("its text is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
