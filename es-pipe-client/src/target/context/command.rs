//! Runs the program that a resolver needs. No shell is involved.

use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::resolver::read_value;

/// Splits a command at white space. Quotes group, and a backslash escapes only white space, a quote
/// or a backslash, so that a Windows path needs no escapes.
pub(super) fn words(line: &str) -> io::Result<Vec<String>> {
    let is_quote = |letter: char| letter == '"' || letter == '\'';
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        if letter == '\\' {
            let escaped =
                letters.next_if(|&next| next == '\\' || next.is_whitespace() || is_quote(next));
            word.get_or_insert_default().push(escaped.unwrap_or(letter));
        } else if open_quote == Some(letter) {
            open_quote = None;
        } else if open_quote.is_some() {
            word.get_or_insert_default().push(letter);
        } else if is_quote(letter) {
            open_quote = Some(letter);
            word.get_or_insert_default();
        } else if "|&;<>(){}`\r\n".contains(letter) {
            return Err(io::Error::other("it needs a shell; put it in a script, and name that"));
        } else if letter.is_whitespace() {
            words.extend(word.take());
        } else {
            word.get_or_insert_default().push(letter);
        }
    }
    if open_quote.is_some() {
        return Err(io::Error::other("a quote is not closed"));
    }
    words.extend(word);
    Ok(words)
}

/// What a program prints. Its standard error is dropped, since it may hold a secret.
pub(super) fn output(
    program: &str,
    arguments: &[impl AsRef<str>],
    patience: Duration,
) -> io::Result<String> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|argument| argument.as_ref()));
    // The program has no business with the logins of other contexts.
    for service in ["ES", "KIBANA", "CLOUD"] {
        for part in ["API_KEY", "USERNAME", "PASSWORD"] {
            command.env_remove(format!("ELASTIC_{service}_{part}"));
        }
    }
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = started.map_err(|cause| {
        io::Error::new(cause.kind(), format!("its program cannot be started: {cause}"))
    })?;
    let printed = finish(&mut child, patience);
    if printed.is_err() {
        // Either fails only if the program has already ended.
        let _ = child.kill();
        let _ = child.wait();
    }
    printed
}

fn finish(child: &mut Child, patience: Duration) -> io::Result<String> {
    let deadline = Instant::now() + patience;
    let late = || {
        let message = format!("its program did not end within {} s", patience.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, message)
    };
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    // Never joined: a process that the program started may keep the pipe open.
    std::thread::Builder::new().spawn(move || sender.send(read_value(stdout)))?;
    let printed = receiver.recv_timeout(patience).map_err(|_| late())??;
    loop {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(printed),
            Some(status) => {
                return Err(io::Error::other(format!("its program ended with {status}")));
            }
            None if Instant::now() >= deadline => return Err(late()),
            None => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_words_and_a_windows_path_keeps_its_backslashes() {
        let split = words(r#" C:\bin\op  read 'a "b;' "" c\ d"e f" \\ $HOME"#).unwrap();
        assert_eq!(split, [r"C:\bin\op", "read", "a \"b;", "", "c de f", "\\", "$HOME"]);
    }

    #[cfg(unix)]
    #[test]
    fn a_program_that_does_not_end_is_stopped() {
        let error = output("sleep", &["600"], Duration::ZERO).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
