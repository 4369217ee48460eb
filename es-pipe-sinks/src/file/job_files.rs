//! One list of the files that a job reads and writes, so that it writes over none of its own.

use std::path::{Component, Path, PathBuf};

use es_pipe_core::plumbing::path_for_shard;
use es_pipe_core::{Error, Remedy, Result, Shard};
use same_file::Handle;

use super::paths;

const OUTPUT: &str = "output";

/// Each path is a local file, an object in a bucket, or `-` for stdin or stdout. Any other address,
/// a folder, a pipe and a device clash with nothing.
#[derive(Debug, Clone, Default)]
pub struct JobFiles {
    inputs: PathList,
    /// Each with the option that names it.
    written: Vec<(&'static str, PathBuf)>,
    /// The output as it was given, which may be a folder or a pattern of names.
    output_address: Option<PathBuf>,
    repositories: Vec<PathBuf>,
    shard: Shard,
}

/// Several parts of a job each list its inputs, so those that are text share one allocation.
#[derive(Debug, Clone, Default)]
struct PathList {
    /// Each ends in a NUL, which no file's path holds.
    texts: String,
    others: Vec<PathBuf>,
}

impl PathList {
    fn push(&mut self, path: PathBuf) {
        match path.to_str() {
            Some(text) => self.texts.extend([text, "\0"]),
            None => self.others.push(path),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Path> {
        self.texts.split_terminator('\0').map(Path::new).chain(self.others.iter().map(Path::new))
    }
}

/// What a path stands for, under any spelling or link.
#[derive(PartialEq)]
enum Identity {
    File(Handle),
    /// A file that is yet to be made, by its real folder.
    Missing(PathBuf),
    Object(PathBuf),
}

impl JobFiles {
    /// An empty list, in whose written names `{shard}` stands for this shard.
    pub fn of_shard(shard: Shard) -> Self {
        Self { shard, ..Self::default() }
    }

    pub(super) fn reading(inputs: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        let mut files = Self::default();
        files.add_inputs(inputs);
        files
    }

    /// Adds files that the job reads.
    pub fn add_inputs(&mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) {
        paths.into_iter().for_each(|path| self.inputs.push(path.into()));
    }

    /// Adds the folder of a snapshot repository that the job reads, in which it writes nothing.
    pub fn add_repository(&mut self, folder: impl Into<PathBuf>) {
        self.repositories.push(folder.into());
    }

    /// Names the output as it was given, which may be a folder or a pattern of names.
    pub fn set_output_address(&mut self, address: &str) {
        self.output_address = Some(address.into());
    }

    /// Names the file that the records go to.
    pub fn set_output(&mut self, path: impl AsRef<Path>) {
        self.set(OUTPUT, Some(path));
    }

    /// Names the file of an option such as `rejects`, if it has one.
    pub fn set(&mut self, option: &'static str, path: Option<impl AsRef<Path>>) {
        let Some(path) = path else { return };
        let path = path.as_ref();
        self.written.retain(|(known, _)| *known != option);
        self.written
            .push((option, path_for_shard(path, self.shard).unwrap_or_else(|| path.into())));
    }

    /// Names the checkpoint, whose URL may stand for a local file.
    pub fn set_checkpoint(&mut self, location: Option<&str>) {
        let Some(location) = location else { return };
        let path = match location.strip_prefix("sqlite://") {
            Some(url) => url.split('?').next(),
            None => location.strip_prefix("file://"),
        };
        self.set("checkpoint", Some(path.unwrap_or(location)));
    }

    /// The files that the job reads.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter()
    }

    /// The files that it writes besides its output, which a glob must not find.
    pub fn side_files(&self) -> Vec<PathBuf> {
        let others = self.written.iter().filter(|(option, _)| *option != OUTPUT);
        others.map(|(_, path)| path.clone()).collect()
    }

    /// # Errors
    /// Of kind `Usage`, if a file that the job writes has another use in it.
    pub fn check(&self) -> Result<()> {
        self.output_address.iter().try_for_each(|path| self.refuse_repository(OUTPUT, path))?;
        self.written.iter().try_for_each(|(option, _)| self.check_option(option))
    }

    /// # Errors
    /// Of kind `Usage`, if the file of this option has another use.
    pub fn check_option(&self, option: &str) -> Result<()> {
        let found = self.written.iter().find(|(known, _)| *known == option);
        let Some((option, path)) = found else { return Ok(()) };
        self.refuse_repository(option, path)?;
        let Some(identity) = Identity::of(path, Handle::stdout) else { return Ok(()) };
        let another_file = |option| Remedy::SetTo(option, "ANOTHER-FILE".into());
        for (other, other_path) in self.written.iter().filter(|(other, _)| other != option) {
            // Both write through the one descriptor, in turn.
            let share_stdout = is_dash(path) && is_dash(other_path);
            if share_stdout || Identity::of(other_path, Handle::stdout).as_ref() != Some(&identity)
            {
                continue;
            }
            let (blamed, message) = match (*option, *other) {
                (OUTPUT, side) | (side, OUTPUT) => {
                    (side, format!("the {side} file names the output"))
                }
                (first, second) => (first, format!("the {first} file is also the {second} file")),
            };
            return Err(Error::usage(message).with_remedy(another_file(blamed)));
        }
        self.refuse_input(&identity, path).map_err(|error| match *option {
            OUTPUT => error,
            option => error.with_remedy(another_file(option)),
        })
    }

    /// Refuses a file to write that is one of the inputs.
    pub(super) fn refuse_path(&self, output: &Path) -> Result<()> {
        match Identity::of_file(output) {
            Some(identity) => self.refuse_input(&identity, output),
            None => Ok(()),
        }
    }

    /// Refuses a stdout that is redirected to one of the inputs.
    pub(super) fn refuse_stdout(&self) -> Result<()> {
        let stdout = Path::new("-");
        match Identity::of(stdout, Handle::stdout) {
            Some(identity) => self.refuse_input(&identity, stdout),
            None => Ok(()),
        }
    }

    fn refuse_repository(&self, option: &str, path: &Path) -> Result<()> {
        for folder in &self.repositories {
            if place(path).zip(place(folder)).is_some_and(|(path, top)| path.starts_with(top)) {
                return Err(Error::usage(format!(
                    "cannot write the {option} to {}: that is inside the snapshot repository {}, \
                     which the job reads; write outside it",
                    path.display(),
                    folder.display()
                )));
            }
        }
        Ok(())
    }

    fn refuse_input(&self, written: &Identity, path: &Path) -> Result<()> {
        let is_it = |input: &&Path| match written {
            Identity::File(_) if is_dash(input) => {
                Identity::of(input, Handle::stdin).as_ref() == Some(written)
            }
            Identity::File(_) => Identity::of_file(input).as_ref() == Some(written),
            Identity::Object(address) => address == *input,
            Identity::Missing(_) => false,
        };
        let Some(input) = self.inputs.iter().find(is_it) else { return Ok(()) };
        let name = if is_dash(path) { "stdout".into() } else { path.to_string_lossy() };
        let input = if is_dash(input) { "stdin".into() } else { input.to_string_lossy() };
        Err(Error::usage(format!(
            "cannot write {name}: it is also an input ({input}); write to another file"
        )))
    }
}

fn is_dash(path: &Path) -> bool {
    path == Path::new("-")
}

/// Where a file or folder is or would be, in a bucket or on this machine, with links followed.
fn place(path: &Path) -> Option<PathBuf> {
    let text = path.to_string_lossy();
    let local = text.strip_prefix("file://").or(text.strip_prefix("file:")).unwrap_or(&text);
    if let Some((scheme, rest)) = local.split_once("://") {
        return Some(format!("{}://{rest}", scheme.to_lowercase()).into());
    }
    let local = Path::new(local);
    if is_dash(local) || paths::is_stream(local) {
        return None;
    }
    let whole = paths::resolve(local).or_else(|_| std::path::absolute(local)).ok()?;
    let mut real = PathBuf::new();
    for step in whole.components() {
        if step == Component::ParentDir {
            real.pop();
        } else {
            real.push(step);
        }
        real = real.canonicalize().unwrap_or(real);
    }
    Some(real)
}

impl Identity {
    /// `standard` opens the stream that `-` stands for.
    fn of(path: &Path, standard: fn() -> std::io::Result<Handle>) -> Option<Self> {
        if is_dash(path) {
            // A terminal is both stdin and stdout, and rightly so.
            let is_file = |it: &Handle| it.as_file().metadata().is_ok_and(|found| found.is_file());
            return standard().ok().filter(is_file).map(Self::File);
        }
        let text = path.to_string_lossy();
        if let Some((scheme, _)) = text.split_once("://") {
            let is_object = matches!(scheme, "s3" | "gs" | "az") && !text.ends_with('/');
            return is_object.then(|| Self::Object(path.into()));
        }
        if paths::is_stream(path) {
            return None;
        }
        Self::of_file(path).or_else(|| {
            let missing = paths::resolve(path).ok()?;
            let folder = paths::folder(&missing).canonicalize().ok()?;
            Some(Self::Missing(folder.join(missing.file_name()?)))
        })
    }

    /// Anything but a regular file is left unopened, as opening a pipe waits for its other end.
    fn of_file(path: &Path) -> Option<Self> {
        path.is_file().then(|| Handle::from_path(path).ok().map(Self::File))?
    }
}
