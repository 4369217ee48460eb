//! From paths, globs, folders and URLs to the list of inputs.

use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};

use es_pipe_core::{Error, Result};
use globset::{GlobBuilder, GlobMatcher};
use walkdir::{DirEntry, WalkDir};

use super::complaint::{flaw, set_to};
use super::dataset;
use super::input::Input;
use super::listed::{Listed, absolute};
use super::options::{Argument, Options, Policy};

const REJECTS_PREFIX: &str = "es-pipe-rejects-";

#[derive(Debug)]
pub(super) struct Found {
    pub(super) arguments: Vec<Argument>,
    pub(super) listed: Vec<Listed>,
    /// An input can be read only once.
    pub(super) has_stream: bool,
    /// What could not even be listed, each with its reason.
    pub(super) unreadable: Vec<(String, String)>,
    /// There are several arguments, a glob or a folder, so a bad file costs only itself.
    pub(super) has_several: bool,
    /// That, or the one input is an archive.
    pub(super) is_collection: bool,
    pub(super) working_folder: PathBuf,
    pub(super) excluded: Vec<PathBuf>,
    /// The arguments as messages show them, and as a saved job knows them.
    pub(super) names: Vec<String>,
    pub(super) identities: Vec<String>,
}

impl Found {
    pub(super) fn inputs(&self) -> impl Iterator<Item = Input> {
        self.listed.iter().map(|listed| listed.input(&self.working_folder))
    }
}

struct Finder<'a> {
    options: &'a Options,
    found: Found,
    /// A file is here as often as it is named or matched.
    files: Vec<Mention>,
    /// URLs and stdin, each with the number of its argument.
    remote: Vec<(Input, usize)>,
    left_out: usize,
}

/// An input, and the argument that gives it its turn.
struct Mention {
    listed: Listed,
    /// A file's absolute path, or an object's address.
    path: Box<Path>,
    argument: usize,
    is_by_name: bool,
}

pub(super) fn find(arguments: &[Argument], options: &Options) -> Result<Found> {
    if arguments.is_empty() {
        return Err(Error::usage("name an input: a file, a folder, a glob, a URL, or - for stdin"));
    }
    let working_folder = std::env::current_dir()?;
    let mut finder = Finder {
        options,
        found: Found {
            excluded: options.excluded.iter().map(|path| absolute(&working_folder, path)).collect(),
            arguments: arguments.to_vec(),
            listed: Vec::new(),
            has_stream: false,
            unreadable: Vec::new(),
            has_several: arguments.len() > 1,
            is_collection: false,
            working_folder,
            names: Vec::new(),
            identities: Vec::new(),
        },
        files: Vec::new(),
        remote: Vec::new(),
        left_out: 0,
    };
    arguments.iter().try_for_each(|argument| finder.add(argument))?;
    if finder.left_out > 0 && !options.follows {
        let count = finder.left_out;
        tracing::info!("left out {count} hidden or linked names");
    }
    let mut found = finder.found;
    let mut mentions = finder.files;
    // A file has its turn where it is first named, or else where it is first matched.
    let rank = |mention: &Mention| (!mention.is_by_name, mention.argument);
    mentions.sort_unstable_by(|a, b| a.path.cmp(&b.path).then(rank(a).cmp(&rank(b))));
    mentions.dedup_by(|a, b| a.path == b.path);
    let files = mentions.into_iter().map(|mention| (mention.listed, mention.argument));
    let remote = finder.remote.into_iter().map(|(input, at)| (Listed::Other(input.into()), at));
    let mut turns = Vec::from_iter(files.chain(remote));
    if !options.sorts_by_path {
        turns.sort_by_key(|&(_, argument)| argument);
    }
    found.listed = turns.into_iter().map(|(listed, _)| listed).collect();
    found.listed.shrink_to_fit();
    found.has_stream = found.listed.iter().any(Listed::is_stream);
    let is_collection =
        found.has_several || found.inputs().any(|input| input.archive(options).is_some());
    found.is_collection = is_collection;
    found.identities.sort();
    Ok(found)
}

impl Finder<'_> {
    fn add(&mut self, argument: &Argument) -> Result<()> {
        if let Some((_, files)) = self.options.remote.iter().find(|(of, _)| *of == argument.0) {
            let name = argument.0.display().to_string();
            self.found.has_several |= files.iter().any(|file| file.address() != name);
            self.found.identities.push(name.clone());
            self.found.names.push(name.clone());
            for file in files {
                let address = file.address();
                let below = address.strip_prefix(&name).unwrap_or(&address);
                if self.is_marker(below, !name.contains('*'))? {
                    continue;
                }
                self.files.push(Mention {
                    listed: Listed::Other(Input::remote(file)?.into()),
                    path: Path::new(&address).into(),
                    argument: self.found.names.len(),
                    is_by_name: false,
                });
            }
            return Ok(());
        }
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
                if self.found.has_several {
                    refuse(self.options, path, is_hidden, path.is_symlink())?;
                }
                self.add_file(path, &metadata, true);
                Ok(())
            }
            // What follows the scheme may hold a password.
            Err(_) if name.contains("://") => {
                let scheme = name.split(':').next().unwrap_or_default();
                Err(Error::usage(format!(
                    "an input is a {scheme}:// URL, and not an http(s) one or a file"
                )))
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
            Err(cause) if self.may_come_later(&cause) => Ok(()),
            Err(cause) => Err(flaw(format!("cannot read {name}")).with_source(cause)),
        }
    }

    /// URLs that differ only in their query have one name, and still need a position each.
    fn add_remote(&mut self, mut input: Input) {
        let namesakes = self
            .remote
            .iter()
            .map(|(other, _)| other)
            .filter(|other| other.partition.split(' ').next() == Some(&input.partition));
        if namesakes.clone().any(|other| other.is_same_url(&input)) {
            return;
        }
        if let earlier @ 1.. = namesakes.count() {
            input.partition = format!("{} {}", input.partition, earlier + 1);
        }
        self.remote.push((input, self.found.names.len()));
    }

    fn may_come_later(&self, cause: &std::io::Error) -> bool {
        self.options.follows && cause.kind() == std::io::ErrorKind::NotFound
    }

    fn add_file(&mut self, path: &Path, metadata: &Metadata, is_by_name: bool) {
        self.files.push(Mention {
            listed: Listed::file(path, metadata),
            path: absolute(&self.found.working_folder, path).into(),
            argument: self.found.names.len(),
            is_by_name,
        });
    }

    fn walk(&mut self, name: &str, base: &Path, pattern: Option<&str>) -> Result<()> {
        self.found.has_several = true;
        let matcher = matcher(pattern.unwrap_or("**"))?;
        let depth = pattern.filter(|pattern| !pattern.contains("**")).map(|p| p.split('/').count());
        let walk = WalkDir::new(base).min_depth(1).max_depth(depth.unwrap_or(usize::MAX));
        let mut entries = walk.follow_links(self.options.symlinks == Policy::Include).into_iter();
        let below = |path: &Path| path.strip_prefix(base).unwrap_or(path).to_owned();
        let mut matched = false;
        let left_out_before = self.left_out;
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.io_error().is_some_and(|it| self.may_come_later(it)) => {
                    continue;
                }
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
            if !is_wanted
                || (!is_folder && self.is_marker(&relative.to_string_lossy(), pattern.is_none())?)
            {
                continue;
            }
            let hidden = relative.iter().any(is_hidden);
            refuse(self.options, entry.path(), hidden && !is_folder, entry.path_is_symlink())?;
            if (hidden && self.options.hidden == Policy::Skip) || entry.file_type().is_symlink() {
                self.left_out += 1;
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if entry.file_type().is_file() && !self.is_our_own(&entry, name) {
                matched = true;
                match fs::metadata(entry.path()) {
                    Ok(metadata) => self.add_file(entry.path(), &metadata, false),
                    Err(cause) if self.may_come_later(&cause) => {}
                    Err(cause) => self
                        .found
                        .unreadable
                        .push((relative.display().to_string(), cause.to_string())),
                }
            }
        }
        match (matched || self.options.follows, self.left_out > left_out_before) {
            (true, _) => Ok(()),
            (false, false) => Err(flaw(format!("{name} matches no file"))),
            (false, true) => {
                Err(flaw(format!("{name} matches no file that is not hidden or linked"))
                    .with_remedy(set_to("hidden", "include"))
                    .with_remedy(set_to("symlinks", "follow")))
            }
        }
    }

    /// Whether a file that a folder or a glob finds is left out as no data.
    fn is_marker(&self, path: &str, is_in_named_folder: bool) -> Result<bool> {
        if !self.options.inspects {
            return Ok(false);
        }
        if is_in_named_folder
            && path.split(std::path::is_separator).any(|step| step == "_delta_log")
        {
            return Err(flaw(format!(
                "{path} belongs to a Delta table, whose files also hold rows that were changed or \
                 deleted; export the table, or name its files with a glob to read them all"
            )));
        }
        Ok(dataset::is_marker(path))
    }

    /// An earlier run's rejects are input only when they are asked for, and a mirror's ledger never.
    fn is_our_own(&self, entry: &DirEntry, argument: &str) -> bool {
        let name = entry.file_name().to_string_lossy();
        (name.starts_with(REJECTS_PREFIX) && !argument.contains("rejects"))
            || name.starts_with("es-pipe-ledger-")
            || self.found.excluded.contains(&absolute(&self.found.working_folder, entry.path()))
    }
}

/// Fails for a hidden or linked file whose policy says so.
pub(super) fn refuse(options: &Options, path: &Path, is_hidden: bool, is_link: bool) -> Result<()> {
    let (what, option) = match options {
        Options { hidden: Policy::Fail, .. } if is_hidden => ("hidden", "hidden"),
        Options { symlinks: Policy::Fail, .. } if is_link => ("a symbolic link", "symlinks"),
        _ => return Ok(()),
    };
    Err(flaw(format!("{} is {what}", path.display())).with_remedy(set_to(option, "skip")))
}

pub(super) fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Only `*` and `**` are special, so that brackets and the like in a name stay text.
fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let escaped = pattern.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    let glob = GlobBuilder::new(&escaped).literal_separator(true).backslash_escape(false).build();
    Ok(glob.map_err(|cause| Error::usage(cause.to_string()))?.compile_matcher())
}
