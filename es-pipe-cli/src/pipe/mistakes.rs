//! Command lines that are more likely a slip than what they literally say.

use std::path::Path;

use es_pipe::Error;

use crate::query_input::Language;

const COMMANDS: [&str; 3] = ["load", "migrate", "status"];

/// Words that other tools start with, and what does that job here.
const JOBS: [(&[&str], &str); 6] = [
    (&["mirror", "sync"], "OLD/INDEX NEW/INDEX --mirror"),
    (&["backup", "dump"], "URL/INDEX FOLDER/"),
    (&["restore"], "FOLDER/ 'URL/{_index}' --with-definitions"),
    (&["copy", "reindex"], "URL/INDEX URL/OTHER --with-definitions"),
    (&["export"], "URL/INDEX FILE"),
    (&["import", "--input", "--output"], "INPUT OUTPUT"),
];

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
    let verb = word.split_once('=').filter(|_| word.starts_with('-')).map_or(word, |it| it.0);
    let job = JOBS.iter().find(|(verbs, _)| verbs.contains(&verb) && !Path::new(word).exists());
    if let Some((_, usage)) = job {
        return Some(format!("`{verb}` is no command, flag or file; write `{program} {usage}`"));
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
        Language::Search => format!(
            "to follow an index, add --changes, or --mirror for another index as the output; or {again}"
        ),
        _ => format!("to keep an index in step with this input, add --mirror; or {again}"),
    })
}
