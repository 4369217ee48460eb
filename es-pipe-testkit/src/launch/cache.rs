//! The folder where servers and benchmark peers are installed.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::run_quietly;

/// Names a folder to use in place of the usual one.
const VARIABLE: &str = "ES_PIPE_CACHE";

/// The newest JDK that still has the Security Manager, which the older servers need.
pub(super) const JDK: &str = "openjdk=21";

/// Installed programs, one folder each. Nothing writes to a folder once it is installed.
#[derive(Debug, Clone)]
pub struct Cache(PathBuf);

impl Cache {
    /// Opens `$ES_PIPE_CACHE`, or the user's cache folder.
    ///
    /// Root's is under `/var/cache`, since its servers run as a user who cannot enter its home.
    pub fn open() -> Result<Self> {
        let folder = match (env::var_os(VARIABLE), env::var_os("XDG_CACHE_HOME")) {
            (Some(folder), _) => std::path::absolute(folder)?,
            _ if nix::unistd::geteuid().is_root() => "/var/cache/es-pipe".into(),
            (_, Some(caches)) => Path::new(&caches).join("es-pipe"),
            _ => env::home_dir().context("no home folder")?.join(".cache/es-pipe"),
        };
        fs::create_dir_all(&folder).with_context(|| {
            format!("cannot create {}; set {VARIABLE} to another folder", folder.display())
        })?;
        Ok(Self(folder))
    }

    /// The folder called `name`, which `install` fills unless an earlier run finished doing so.
    pub fn install(
        &self,
        name: &str,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.0.join(name);
        let finished = folder.join(".installed");
        let _lock = self.lock(name)?;
        if !finished.exists() {
            eprintln!("Installing {name} into {}", self.0.display());
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            install(&folder).with_context(|| format!("cannot install {name}"))?;
            File::create(finished)?;
        }
        Ok(folder)
    }

    /// A conda environment called `name`, with `packages` from conda-forge.
    pub fn conda(&self, name: &str, packages: &[&str]) -> Result<PathBuf> {
        self.install(name, |folder| self.create_environment(folder, packages))
    }

    /// Makes a conda environment in `folder`, for an [`install`](Self::install) that adds to it.
    pub fn create_environment(&self, folder: &Path, packages: &[&str]) -> Result<()> {
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).context(
            "install micromamba, mamba or conda, or name a running server (see docs/testing.md)",
        )?;
        // Environments share a download folder, which conda does not guard well.
        let _lock = self.lock("conda")?;
        run_quietly(
            Command::new(conda)
                .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"])
                .arg("--prefix")
                .arg(folder)
                .args(packages),
        )
    }

    /// Fetches a zip from Maven, checks its SHA-256, and unpacks it into the empty `folder`.
    pub(super) fn unpack_maven(
        &self,
        artifact: &str,
        sha256: &str,
        folder: &Path,
        jdk: &Path,
    ) -> Result<()> {
        let mut maven = match on_path("mvn") {
            Some(installed) => Command::new(installed),
            None => {
                let environment = self.conda("maven", &["maven", JDK])?;
                let mut maven = Command::new(environment.join("bin/mvn"));
                maven.env("JAVA_HOME", environment.join("lib/jvm"));
                maven
            }
        };
        let _lock = self.lock("mvn")?;
        run_quietly(
            (maven.current_dir(folder))
                .args(["--batch-mode", "--quiet", "dependency:copy"])
                .arg(format!("-Dartifact={artifact}"))
                .arg(format!("-DoutputDirectory={}", folder.display())),
        )?;
        let file = fs::read_dir(folder)?.next().context("Maven fetched nothing")??.path();
        check_sha256(&file, sha256)?;
        run_quietly(Command::new(jdk.join("bin/jar")).arg("xf").arg(&file).current_dir(folder))?;
        Ok(fs::remove_file(file)?)
    }

    /// Keeps other threads and processes out until the file is dropped.
    fn lock(&self, name: &str) -> Result<File> {
        let file = File::create(self.0.join(format!(".{name}.lock")))?;
        file.lock()?;
        Ok(file)
    }
}

fn check_sha256(file: &Path, expected: &str) -> Result<()> {
    let digest = Sha256::digest(fs::read(file)?);
    let found: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(found == expected, "{} has the SHA-256 {found}, not {expected}", file.display());
    Ok(())
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|p| p.is_file())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_install_that_failed_is_done_again_and_one_that_finished_is_not() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache(root.path().to_owned());
        let failed = cache.install("tool", |folder| {
            fs::create_dir_all(folder.join("half"))?;
            bail!("interrupted")
        });
        assert!(failed.is_err());

        let folder = cache.install("tool", |folder| Ok(fs::create_dir(folder)?)).unwrap();
        assert!(!folder.join("half").exists());
        assert_eq!(cache.install("tool", |_| bail!("installed twice")).unwrap(), folder);
    }

    #[test]
    fn a_download_with_another_checksum_is_refused() {
        const OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(check_sha256(file.path(), OF_NOTHING).is_ok());
        fs::write(&file, "changed").unwrap();
        assert!(check_sha256(file.path(), OF_NOTHING).is_err());
    }
}
