//! From paths, globs, folders and URLs to the list of inputs.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};

use es_pipe_core::{Error, Result};
use globset::{GlobBuilder, GlobMatcher};
use walkdir::{DirEntry, WalkDir};

use super::builder::{Argument, Options};
use super::flaw;
use super::input::Input;

const REJECTS_PREFIX: &str = "es-pipe-rejects-";

/// What a glob or a folder does with a hidden or linked file. One that is named is always read,
/// unless this is [`Fail`](Self::Fail).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Leaves it out.
    Skip,
    /// Reads it.
    Include,
    /// Refuses to start.
    Fail,
}

#[derive(Debug)]
pub(super) struct Found {
    pub(super) inputs: Vec<Input>,
    /// What could not even be listed, each with its reason.
    pub(super) unreadable: Vec<(String, String)>,
    /// There are several arguments, a glob or a folder, so a bad file costs only itself.
    pub(super) is_collection: bool,
    pub(super) working_folder: PathBuf,
    /// The arguments as messages show them, and as a saved job knows them.
    pub(super) names: Vec<String>,
    pub(super) identities: Vec<String>,
}

struct Finder<'a> {
    options: &'a Options,
    found: Found,
    /// By absolute path, which sorts them and drops repeats.
    files: BTreeMap<PathBuf, Input>,
    excluded: Vec<PathBuf>,
    left_out: usize,
}

pub(super) fn find(arguments: &[Argument], options: &Options) -> Result<Found> {
    if arguments.is_empty() {
        return Err(Error::usage("name an input: a file, a folder, a glob, a URL, or - for stdin"));
    }
    let working_folder = std::env::current_dir()?;
    let mut finder = Finder {
        options,
        excluded: options.excluded.iter().map(|path| absolute(&working_folder, path)).collect(),
        found: Found {
            inputs: Vec::new(),
            unreadable: Vec::new(),
            is_collection: arguments.len() > 1,
            working_folder,
            names: Vec::new(),
            identities: Vec::new(),
        },
        files: BTreeMap::new(),
        left_out: 0,
    };
    arguments.iter().try_for_each(|argument| finder.add(argument))?;
    if finder.left_out > 0 {
        let count = finder.left_out;
        tracing::info!("left out {count} hidden or linked names; see --hidden and --symlinks");
    }
    let mut found = finder.found;
    found.inputs.splice(..0, finder.files.into_values());
    found.identities.sort();
    Ok(found)
}

impl Finder<'_> {
    fn add(&mut self, argument: &Argument) -> Result<()> {
        let remote = match argument.url() {
            Some(url) => Some(Input::url(url)?),
            None => (argument.0 == Path::new("-")).then(Input::stdin),
        };
        if let Some(input) = remote {
            self.found.names.push(input.name.to_string());
            self.found.identities.push(input.partition.clone());
            self.add_remote(input);
            return Ok(());
        }

        let uri = argument.0.to_str().and_then(|text| text.strip_prefix("file:"));
        let path =
            uri.map_or(&*argument.0, |rest| Path::new(rest.strip_prefix("//").unwrap_or(rest)));
        let name = path.display().to_string();
        self.found
            .identities
            .push(absolute(&self.found.working_folder, path).display().to_string());
        self.found.names.push(name.clone());
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.walk(&name, path, None),
            Ok(metadata) => {
                let is_hidden = path.file_name().is_some_and(is_hidden);
                if self.found.is_collection {
                    self.refuse(path, is_hidden, path.is_symlink())?;
                }
                self.add_file(path, &metadata);
                Ok(())
            }
            Err(_) if name.contains('*') => {
                let is_literal =
                    |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains('*');
                let base: PathBuf = path.components().take_while(is_literal).collect();
                let pattern = path.strip_prefix(&base).unwrap_or(path).to_string_lossy();
                self.walk(
                    &name,
                    if base == Path::new("") { Path::new(".") } else { &base },
                    Some(&pattern),
                )
            }
            Err(cause) => Err(flaw(format!("cannot read {name}")).with_source(cause)),
        }
    }

    /// URLs that differ only in their query have one name, and still need a position each.
    fn add_remote(&mut self, mut input: Input) {
        let namesakes = self.found.inputs.iter().filter(|other| other.name == input.name);
        if namesakes.clone().any(|other| other.is_same_place(&input)) {
            return;
        }
        if let earlier @ 1.. = namesakes.count() {
            input.partition = format!("{} {}", input.partition, earlier + 1);
        }
        self.found.inputs.push(input);
    }

    fn add_file(&mut self, path: &Path, metadata: &Metadata) {
        let absolute = absolute(&self.found.working_folder, path);
        let input = Input::file(path, &absolute, metadata);
        self.files.insert(absolute, input);
    }

    fn refuse(&self, path: &Path, is_hidden: bool, is_link: bool) -> Result<()> {
        let (what, flag) = match self.options {
            Options { hidden: Policy::Fail, .. } if is_hidden => ("hidden", "--hidden"),
            Options { symlinks: Policy::Fail, .. } if is_link => ("a symbolic link", "--symlinks"),
            _ => return Ok(()),
        };
        Err(flaw(format!("{} is {what}, and {flag} is fail", path.display())))
    }

    fn walk(&mut self, name: &str, base: &Path, pattern: Option<&str>) -> Result<()> {
        self.found.is_collection = true;
        let matcher = matcher(pattern.unwrap_or("**"))?;
        let depth = pattern.filter(|pattern| !pattern.contains("**")).map(|p| p.split('/').count());
        let walk = WalkDir::new(base).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
        let mut entries = walk.follow_links(self.options.symlinks == Policy::Include).into_iter();
        let below = |path: &Path| path.strip_prefix(base).unwrap_or(path).to_owned();
        let (mut matched, left_out_before) = (false, self.left_out);
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(base);
                    let is_wanted = path.is_dir() || matcher.is_match(below(path));
                    // A link to a folder above it leads only to files that are found anyway.
                    if let Some(cause) = error.io_error().filter(|_| is_wanted && error.depth() > 0)
                    {
                        self.found.unreadable.push((path.display().to_string(), cause.to_string()));
                        matched = true;
                    } else if let Some(cause) = error.io_error().filter(|_| error.depth() == 0) {
                        return Err(flaw(format!("cannot read {}: {cause}", base.display())));
                    }
                    continue;
                }
            };
            let relative = below(entry.path());
            let is_folder =
                entry.file_type().is_dir() || (entry.path_is_symlink() && entry.path().is_dir());
            let is_wanted =
                if is_folder { depth != Some(entry.depth()) } else { matcher.is_match(&relative) };
            if !is_wanted {
                continue;
            }
            let hidden = relative.iter().any(is_hidden);
            self.refuse(entry.path(), hidden && !is_folder, entry.path_is_symlink())?;
            if (hidden && self.options.hidden == Policy::Skip) || entry.file_type().is_symlink() {
                self.left_out += 1;
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() && !self.is_our_own(&entry, name) {
                matched = true;
                match fs::metadata(entry.path()) {
                    Ok(metadata) => self.add_file(entry.path(), &metadata),
                    Err(cause) => self
                        .found
                        .unreadable
                        .push((relative.display().to_string(), cause.to_string())),
                }
            }
        }
        match (matched, self.left_out > left_out_before) {
            (true, _) => Ok(()),
            (false, false) => Err(flaw(format!("{name} matches no file"))),
            (false, true) => Err(flaw(format!(
                "{name} matches no file that is not hidden or linked; see --hidden and --symlinks"
            ))),
        }
    }

    /// An earlier run's rejects are input only when they are asked for.
    fn is_our_own(&self, entry: &DirEntry, argument: &str) -> bool {
        let is_rejects = entry.file_name().to_string_lossy().starts_with(REJECTS_PREFIX);
        (is_rejects && !argument.contains("rejects"))
            || self.excluded.contains(&absolute(&self.found.working_folder, entry.path()))
    }
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Only `*` and `**` are special, so that brackets and the like in a name stay text.
fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let escaped = pattern.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    let glob = GlobBuilder::new(&escaped).literal_separator(true).backslash_escape(false).build();
    Ok(glob.map_err(|cause| Error::usage(cause.to_string()))?.compile_matcher())
}

/// Without `.` and `..`, and without following any link.
fn absolute(working_folder: &Path, path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in working_folder.join(path).components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole
}
