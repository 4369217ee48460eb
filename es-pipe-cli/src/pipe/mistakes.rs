//! Command lines that are more likely a slip than what they literally say.

use std::path::Path;

use es_pipe::Error;

use super::query_input::Language;

const COMMANDS: [&str; 3] = ["load", "migrate", "status"];

/// The command that `word` is, or nearly is, unless a file has that name.
fn command_like(word: &str) -> Option<&'static str> {
    if !word.chars().all(char::is_alphabetic) || Path::new(word).exists() {
        return None;
    }
    let word = word.to_lowercase();
    let slips = |command: &str| strsim::osa_distance(&word, command);
    COMMANDS.into_iter().find(|command| slips(command) <= command.len() / 3)
}

/// What to say about a first argument that is nearly a command.
pub(super) fn mistyped_command(program: &str, word: &str) -> Option<String> {
    if word == "help" && !Path::new(word).exists() {
        return Some(format!("for help, run `{program} --help` or `{program} COMMAND --help`"));
    }
    let command = command_like(word)?;
    Some(format!("there is no command or file `{word}`; did you mean `{program} {command}`?"))
}

/// What to say about a command that follows a flag.
pub(super) fn late_command(program: &str, first_path: &str) -> Option<String> {
    let command = command_like(first_path)?;
    Some(format!("a command comes before any flag: `{program} {command} [OPTIONS]`"))
}

/// What to say about `--follow` on an input that is no file.
pub(super) fn nothing_to_follow(language: Language) -> Error {
    let again = "leave out --follow, and run a job with --checkpoint again for what is new";
    Error::usage(match language {
        Language::Search => format!("to follow an index into another, add --mirror; or {again}"),
        _ => format!("only files and a mirrored index can be followed; {again}"),
    })
}
