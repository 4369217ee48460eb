//! A server's process and its scratch folder, neither of which outlives us.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;

use super::last_lines;

/// Long enough for several JVMs that share two cores with a build.
const PATIENCE: Duration = Duration::from_secs(600);

/// The user and group `nobody`. None of the servers will run as root.
const NOBODY: u32 = 65534;

/// Waits for its input to close, which it does however we end, and then cleans up in our place.
const WATCHDOG: &str = r#"read -r _; kill -s "$1" -- "-$2"; sleep 2; rm -rf "$3""#;

/// A folder for one run of a server, owned by the user it runs as.
#[derive(Debug)]
pub(super) struct Scratch {
    folder: TempDir,
    user: Option<u32>,
}

impl Scratch {
    pub(super) fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("es-pipe-server-").tempdir()?;
        let scratch = Self { folder, user: geteuid().is_root().then_some(NOBODY) };
        scratch.hand_over(scratch.folder.path())?;
        Ok(scratch)
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn create_folder(&self, name: &str) -> Result<PathBuf> {
        fs::create_dir(self.join(name))?;
        self.hand_over(&self.join(name))
    }

    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        fs::write(self.join(name), content)?;
        self.hand_over(&self.join(name))
    }

    fn hand_over(&self, path: &Path) -> Result<PathBuf> {
        std::os::unix::fs::chown(path, self.user, self.user)?;
        Ok(path.to_owned())
    }

    /// A command that runs in this folder, with none of the caller's settings.
    pub(super) fn command(&self, program: PathBuf) -> Command {
        let folder = self.folder.path();
        let mut command = Command::new(program);
        command.current_dir(folder).env_clear().env("HOME", folder).env("TMPDIR", folder);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Starts a server that `stop` ends at once, since its data is not worth saving.
    pub(super) fn spawn(self, mut command: Command, stop: Signal, url: String) -> Result<Running> {
        let log = File::create(self.join("server.log"))?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let server = command.spawn().with_context(|| {
            format!("cannot run {} as an unprivileged user", command.get_program().display())
        })?;
        let mut running = Running { url, server, stop, watchdog: None, scratch: self };
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog", stop.as_str().trim_start_matches("SIG")])
            .arg(running.server.id().to_string())
            .arg(running.scratch.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        running.watchdog = Some(watchdog);
        Ok(running)
    }
}

/// A server that is stopped, and its data removed, on drop or when this process is killed.
#[derive(Debug)]
pub struct Running {
    url: String,
    server: Child,
    stop: Signal,
    watchdog: Option<Child>,
    scratch: Scratch,
}

impl Running {
    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn log(&self) -> Vec<u8> {
        fs::read(self.scratch.join("server.log")).unwrap_or_default()
    }

    pub(super) fn wait_until(mut self, name: &str, ready: impl Fn(&Self) -> bool) -> Result<Self> {
        let began = Instant::now();
        while !ready(&self) {
            if let Some(status) = self.server.try_wait()? {
                bail!("{name} stopped while starting ({status}):\n{}", last_lines(&self.log()));
            }
            if began.elapsed() > PATIENCE {
                bail!("{name} did not start within {PATIENCE:?}:\n{}", last_lines(&self.log()));
            }
            std::thread::sleep(Duration::from_millis(250));
        }
        eprintln!("Started {name} at {} in {} s", self.url, began.elapsed().as_secs());
        Ok(self)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.server.id().cast_signed()), self.stop);
        let _ = self.server.wait();
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Running {
        let scratch = Scratch::new().unwrap();
        let mut command = scratch.command("/bin/sh".into());
        command.args(["-c", script]);
        scratch.spawn(command, Signal::SIGKILL, String::new()).unwrap()
    }

    #[test]
    fn a_server_that_dies_while_starting_shows_its_log() {
        let error = shell("echo port in use").wait_until("sh", |_| false).unwrap_err();
        assert!(error.to_string().contains("port in use"), "{error}");
    }

    #[test]
    fn the_watchdog_cleans_up_when_its_input_closes() {
        let mut running = shell("exec sleep 600");
        // Waiting closes its input, as our death would.
        running.watchdog.as_mut().unwrap().wait().unwrap();

        assert!(!running.server.wait().unwrap().success());
        assert!(!running.scratch.folder.path().exists());
    }
}
