//! Runs the binary in a folder of its own, with a clean environment.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

pub(crate) use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin};
use tokio::task::JoinHandle;

use super::{DEADLINE, documents, until};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_es-pipe");

/// A working folder, `…/work`, beside an empty home folder. Both go when it is dropped.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        // The default prefix starts with a dot, which would make every file a hidden one.
        let sandbox = Self(TempDir::with_prefix("es-pipe-test-").unwrap());
        fs::create_dir(sandbox.dir()).unwrap();
        fs::create_dir(sandbox.home()).unwrap();
        sandbox
    }

    pub(crate) fn dir(&self) -> PathBuf {
        self.0.path().join("work")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.0.path().join("home")
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes a file, and makes the folders above it.
    pub(crate) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub(crate) fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path(name);
        let text = fs::read_to_string(&path);
        text.unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// The names in the working folder, sorted.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.dir()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// What `--report report.json` wrote.
    #[track_caller]
    pub(crate) fn report(&self) -> Value {
        serde_json::from_str(&self.read("report.json")).unwrap()
    }

    /// `es-pipe` with these arguments, to adjust and then run or spawn.
    pub(crate) fn command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        self.program(BINARY, args)
    }

    /// Any program, in the same folder and environment.
    pub(crate) fn program(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Command {
        let mut process = tokio::process::Command::new(program);
        process.args(args).current_dir(self.dir()).kill_on_drop(true);
        process.env_clear().env("HOME", self.home()).env("PATH", std::env::var("PATH").unwrap());
        // A job that lacks its credentials must not go asking for an instance's.
        process.env("AWS_EC2_METADATA_DISABLED", "true");
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Command { process, input: None }
    }

    /// Runs `es-pipe` to its end, with an empty stdin.
    pub(crate) async fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Ran {
        self.command(args).run().await
    }
}

pub(crate) struct Command {
    process: tokio::process::Command,
    input: Option<Vec<u8>>,
}

impl Command {
    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.process.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.process.env(name, value);
        self
    }

    pub(crate) fn envs<'a>(
        mut self,
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        self.process.envs(variables);
        self
    }

    /// Runs under another name, as through a link called `espipe`.
    pub(crate) fn named(mut self, name: &str) -> Self {
        self.process.arg0(name);
        self
    }

    pub(crate) fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.process.current_dir(dir);
        self
    }

    /// Feeds this to stdin, and then closes it.
    pub(crate) fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    pub(crate) async fn run(self) -> Ran {
        let mut running = self.spawn();
        running.close_stdin();
        running.wait().await
    }

    /// Starts the process. Unless [`stdin`](Self::stdin) was given, its stdin stays open.
    pub(crate) fn spawn(mut self) -> Running {
        let mut child = self.process.spawn().unwrap();
        let mut stdin = child.stdin.take();
        if let Some(input) = self.input {
            let mut stdin = stdin.take().unwrap();
            // The process may rightly exit without reading it all.
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        let stdout = Capture::start(child.stdout.take().unwrap());
        let stderr = Capture::start(child.stderr.take().unwrap());
        Running { child, stdin, stdout, stderr }
    }
}

/// A live process, killed when dropped.
pub(crate) struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub(crate) async fn feed(&mut self, input: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("stdin is closed").write_all(input.as_ref()).await.unwrap();
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// What it has printed so far.
    pub(crate) fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub(crate) async fn wait_for_stderr(&self, text: &str) {
        until(&format!("{text:?} on stderr"), async || {
            let ended = self.stderr.task.is_finished();
            let found = self.stderr().contains(text);
            assert!(found || !ended, "it ended without saying {text:?}:\n{}", self.stderr());
            found
        })
        .await;
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Does nothing once the process is known to have exited.
    pub(crate) fn signal(&self, signal: Signal) {
        if let Some(id) = self.child.id() {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(id as i32), signal).unwrap();
        }
    }

    /// `kill -9`. The code is -9, unless the process had already exited.
    pub(crate) async fn kill(self) -> Ran {
        self.signal(Signal::SIGKILL);
        self.wait().await
    }

    pub(crate) async fn wait(mut self) -> Ran {
        let Ok(status) = tokio::time::timeout(DEADLINE, self.child.wait()).await else {
            panic!("still running after {DEADLINE:?}; stderr:\n{}", self.stderr());
        };
        let status = status.unwrap();
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Ran { code, stdout: self.stdout.finish().await, stderr: self.stderr.finish().await }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    task: JoinHandle<()>,
}

impl Capture {
    fn start(mut pipe: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let task = tokio::spawn(async move {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
                shared.lock().unwrap().extend_from_slice(&chunk[..length]);
            }
        });
        Self { bytes, task }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    async fn finish(mut self) -> String {
        (&mut self.task).await.unwrap();
        self.text()
    }
}

/// A process that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    /// The exit code, or minus the number of the signal that killed it.
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    /// Asserts the exit code.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "wrong exit code; stderr:\n{}", self.stderr);
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr:\n{}", self.stderr);
        self
    }

    /// Asserts that neither stream holds `text`, such as a password.
    #[track_caller]
    pub(crate) fn never_says(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text) && !self.stdout.contains(text), "{text:?} in {self:?}");
        self
    }

    /// stdout as NDJSON.
    #[track_caller]
    pub(crate) fn documents(&self) -> Vec<Value> {
        documents(&self.stdout)
    }
}
