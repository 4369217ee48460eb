//! The members of zip and tar files, one after another.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use es_pipe_core::{Error, Result};

use super::complaint::flaw;
use super::unpack::{Stream, read_error};

/// Archives within archives, the outermost included.
const MAX_DEPTH: usize = 3;
const MAX_MEMBERS: u64 = 100_000;
/// A zip must be on disk to be read, so one from a URL or another archive is copied there.
const MAX_SPOOLED_BYTES: u64 = 4 << 30;
/// An archive may unpack to this many times its size, or else to the least limit.
const MAX_RATIO: u64 = 1000;
const LEAST_LIMIT: u64 = 256 << 20;
/// What describes one member of a tar file is held in memory, and so are all the names.
const MAX_HEADER_BYTES: u64 = 16 << 20;
const MAX_NAME_BYTES: usize = 4096;

/// Takes a member's relative path, its length, and its bytes or why there are none.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&Path, u64, Result<Stream<'_>>) -> Result<()>;

/// What one named archive has used of its limits, with all that is nested in it.
pub(super) struct Allowance<'a> {
    /// The stored bytes read of all inputs, and their number when this one began.
    stored: (&'a AtomicU64, u64),
    unpacked: Cell<u64>,
    members: Cell<u64>,
    depth: Cell<usize>,
}

impl<'a> Allowance<'a> {
    pub(super) fn new(progress: &'a AtomicU64) -> Self {
        Self {
            stored: (progress, progress.load(Ordering::Relaxed)),
            unpacked: Default::default(),
            members: Default::default(),
            depth: Default::default(),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let stored = self.stored.0.load(Ordering::Relaxed) - self.stored.1;
        if self.unpacked.get() > stored.saturating_mul(MAX_RATIO).max(LEAST_LIMIT) {
            return Err(flaw(format!("it unpacks to over {MAX_RATIO} times its size")));
        }
        if self.members.get() > MAX_MEMBERS {
            return Err(flaw(format!("it has over {MAX_MEMBERS} members; unpack it first")));
        }
        Ok(())
    }

    /// Runs `read` on an archive that is one level deeper.
    pub(super) fn descend(&self, read: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.depth.get() >= MAX_DEPTH {
            return Err(flaw(format!("archives may be nested {MAX_DEPTH} deep at most")));
        }
        self.depth.update(|depth| depth + 1);
        let result = read();
        self.depth.update(|depth| depth - 1);
        result
    }

    pub(super) fn count_member(&self) -> Result<()> {
        self.members.update(|members| members + 1);
        self.check()
    }

    pub(super) fn limit<'b>(&'b self, unpacked: Stream<'b>) -> Stream<'b> {
        Box::new(Limited(unpacked, self))
    }
}

struct Limited<'a>(Stream<'a>, &'a Allowance<'a>);

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.unpacked.update(|unpacked| unpacked + length as u64);
        self.1.check().map(|()| length).map_err(io::Error::other)
    }
}

/// Gives each member a path of its own, which leads nowhere outside the archive.
#[derive(Default)]
struct MemberPaths(HashMap<PathBuf, u32>);

impl MemberPaths {
    fn next(&mut self, stored: &Path) -> PathBuf {
        let is_plain = |part: &Component<'_>| matches!(part, Component::Normal(_));
        let path: PathBuf = stored.components().filter(is_plain).collect();
        match *self.0.entry(path.clone()).and_modify(|seen| *seen += 1).or_insert(1) {
            1 => path,
            nth => Path::new(&format!("({nth})")).join(path),
        }
    }
}

pub(super) fn spool(bytes: Stream<'_>) -> Result<File> {
    let mut file = tempfile::tempfile()?;
    let length = io::copy(&mut bytes.take(MAX_SPOOLED_BYTES + 1), &mut file).map_err(read_error)?;
    if length > MAX_SPOOLED_BYTES {
        let limit = MAX_SPOOLED_BYTES >> 30;
        return Err(flaw(format!("a zip of over {limit} GiB must be a local file of its own")));
    }
    Ok(file)
}

/// `progress` gets each member's stored size, never more in all than the file's.
pub(super) fn zip_members(file: File, progress: &AtomicU64, visit: Visit<'_>) -> Result<()> {
    let damaged = |cause| flaw(format!("it is cut off, or not a zip file ({cause})"));
    let mut uncounted = file.metadata()?.len();
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut paths = MemberPaths::default();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        let name = entry.name().replace('\\', "/");
        let is_file = entry.is_file();
        let length = entry.size();
        let stored = entry.compressed_size().min(uncounted);
        drop(entry);
        uncounted -= stored;
        progress.fetch_add(stored, Ordering::Relaxed);
        if is_file {
            let bytes = archive.by_index(index).map_err(|cause| flaw(cause.to_string()));
            visit(&paths.next(name.as_ref()), length, bytes.map(|it| Box::new(it) as Stream<'_>))?;
        }
    }
    progress.fetch_add(uncounted, Ordering::Relaxed);
    Ok(())
}

pub(super) fn tar_members(bytes: Stream<'_>, visit: Visit<'_>) -> Result<()> {
    let damaged = |cause: io::Error| match cause.downcast::<Error>() {
        Ok(explained) => explained,
        Err(cause) => flaw(format!("it is damaged, or not a tar file ({cause})")),
    };
    let room = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(TarBytes { bytes, room: &room });
    let mut paths = MemberPaths::default();
    for entry in archive.entries().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        let stored = if kind.is_gnu_sparse() {
            entry.header().entry_size().map_err(damaged)?
        } else {
            entry.size()
        };
        room.set(stored.saturating_add(MAX_HEADER_BYTES));
        if entry.path_bytes().len() > MAX_NAME_BYTES {
            return Err(flaw(format!("a member's name is over {MAX_NAME_BYTES} bytes long")));
        }
        if kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous() {
            let path = paths.next(&entry.path().map_err(damaged)?);
            visit(&path, entry.size(), Ok(Box::new(entry)))?;
        } else if kind.is_hard_link() {
            let path = paths.next(&entry.path().map_err(damaged)?);
            visit(&path, 0, Err(flaw("it is a hard link to another member; unpack the archive")))?;
        }
    }
    // Reading on checks the compression's sum, and finds a second archive joined to this one.
    for byte in BufReader::new(archive.into_inner().bytes).bytes() {
        if byte.map_err(read_error)? != 0 {
            return Err(flaw("it goes on after its end mark; unpack it with tar --ignore-zeros"));
        }
    }
    Ok(())
}

/// Fails where the library would not: in headers that go on and on, and in a file that is cut off.
struct TarBytes<'a, 'b> {
    bytes: Stream<'a>,
    /// How much may be read before the next member's content must begin.
    room: &'b Cell<u64>,
}

impl Read for TarBytes<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length =
            self.bytes.read(buffer).map_err(|error| io::Error::other(read_error(error)))?;
        // A tar file has a mark at its end, so its bytes never run out.
        if length == 0 && !buffer.is_empty() {
            return Err(io::Error::other(flaw("the tar file is cut off")));
        }
        let Some(room) = self.room.get().checked_sub(length as u64) else {
            let limit = MAX_HEADER_BYTES >> 20;
            return Err(io::Error::other(flaw(format!(
                "a member's header is over {limit} MiB long"
            ))));
        };
        self.room.set(room);
        Ok(length)
    }
}
