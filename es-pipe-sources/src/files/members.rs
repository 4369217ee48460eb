//! Has the reader read each member of an archive as an input of its own.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use es_pipe_core::Result;

use super::archive::{self, Allowance, Visit};
use super::input::{Address, Input};
use super::name::Archive;
use super::options::Policy;
use super::reader::Reader;
use super::unpack::{Stream, read_error, unpack};
use super::{dataset, discover};

pub(super) fn read_archive(reader: &Reader, input: &Input) -> Result<()> {
    let members = Members { reader, allowance: Allowance::new(&reader.progress) };
    match (&input.address, input.file_name()) {
        (Address::File { path, stamp: Some(_), .. }, name)
            if name.archive() == Some(Archive::Zip) && !name.is_compressed =>
        {
            let file = File::open(path).map_err(read_error)?;
            members.visit_all(input, |visit| archive::zip_members(file, &reader.progress, visit))
        }
        _ => members.read_streamed(input, members.allowance.limit(reader.open(input)?.0)),
    }
}

struct Members<'a> {
    reader: &'a Reader,
    allowance: Allowance<'a>,
}

impl Members<'_> {
    fn read_streamed(&self, input: &Input, bytes: Stream<'_>) -> Result<()> {
        self.visit_all(input, |visit| match input.file_name().archive() {
            Some(Archive::Zip) => {
                archive::zip_members(archive::spool(bytes)?, &AtomicU64::default(), visit)
            }
            _ => archive::tar_members(bytes, visit),
        })
    }

    fn visit_all(&self, outer: &Input, walk: impl FnOnce(Visit<'_>) -> Result<()>) -> Result<()> {
        let mut has_any = false;
        let visit = &mut |path: &Path, length, bytes: Result<Stream<'_>>| {
            self.allowance.count_member()?;
            if self.reader.options.inspects && dataset::is_marker(&path.to_string_lossy()) {
                return Ok(());
            }
            let is_hidden = path.iter().any(discover::is_hidden);
            discover::refuse(&self.reader.options, path, is_hidden, false)?;
            if is_hidden && self.reader.options.hidden == Policy::Skip {
                return Ok(());
            }
            has_any = true;
            let member = outer.member(path);
            let result = bytes.and_then(|bytes| self.read_member(&member, bytes, length));
            result.or_else(|error| self.reader.skip(&member, error, self.allowance.check().is_ok()))
        };
        self.allowance.descend(|| walk(visit))?;
        if has_any {
            Ok(())
        } else {
            Err(super::complaint::flaw("it holds no file that is not hidden"))
        }
    }

    fn read_member(&self, member: &Input, stored: Stream<'_>, length: u64) -> Result<()> {
        let options = &self.reader.options;
        let Some(unread) = self.reader.unread(member)? else { return Ok(()) };
        let bytes = self.allowance.limit(unpack(stored, member.file_name().is_compressed)?);
        if member.archive(options).is_some() {
            return self.read_streamed(member, bytes);
        }
        let format = member.format(options).unwrap_or(options.default_format);
        self.reader.read(unread, bytes, format, Some(length))
    }
}
