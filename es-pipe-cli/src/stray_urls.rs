//! Keeps the secrets of a URL that was typed in the wrong place out of messages and file names.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::{ArgMatches, Command};
use es_pipe_client::redact_url;
use es_pipe_client::store::{is_bucket, scheme};

/// A URL that is taken for a path would become a folder's name, or show in an error with its password.
pub(crate) fn refuse_for_paths(command: &Command, matches: &ArgMatches) -> Result<(), clap::Error> {
    for flag in command.get_arguments() {
        let Some(name) = flag.get_long() else { continue };
        let Ok(Some(paths)) = matches.try_get_many::<PathBuf>(flag.get_id().as_str()) else {
            continue;
        };
        let takes_bucket = name == "rejects";
        let is_refused = |text: &str| {
            scheme(text).is_some_and(|it| it != "file") && !(takes_bucket && is_bucket(text))
        };
        if paths.into_iter().any(|path| is_refused(&path.to_string_lossy())) {
            let or_bucket = if takes_bucket { " or in a bucket" } else { "" };
            let message =
                format!("--{name} takes a path on this machine{or_bucket}, not that URL\n");
            return Err(clap::Error::raw(clap::error::ErrorKind::ValueValidation, message));
        }
    }
    Ok(())
}

/// Prints the help or the mistake. A mistake loses its colours only if it has a secret to hide.
pub(crate) fn print(error: &clap::Error, args: &[OsString]) -> io::Result<()> {
    if error.use_stderr() {
        let text = redacted(error, args);
        if text != error.to_string() {
            return io::stderr().write_all(text.as_bytes());
        }
    }
    error.print()
}

/// The text of `error`, which may quote any of `args`, without the secrets of their URLs.
pub(crate) fn redacted(error: &clap::Error, args: &[OsString]) -> String {
    // A password may hold a space, so whole arguments go first.
    let mut text = error.to_string();
    for arg in args.iter().map(|arg| arg.to_string_lossy()) {
        // A URL inside a longer text, such as a jq program, does not run to the argument's end.
        if let Some(at) = arg.find("://").filter(|&at| !arg[..at].contains([' ', '"'])) {
            let (url, shown) = (&arg[at..], redact_url(&arg[at..]));
            let escaped = format!("{url:?}");
            text = text.replace(url, &shown).replace(&escaped[1..escaped.len() - 1], &shown);
        }
    }
    // These are the URLs that are inside a longer text, or came from a variable.
    let redact = |word: &str| {
        let url = word.trim_end();
        if url.contains("://") { redact_url(url) + &word[url.len()..] } else { word.to_owned() }
    };
    text.split_inclusive(char::is_whitespace).map(redact).collect()
}
