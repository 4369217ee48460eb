//! The header and the footer that every file has.

use std::ops::RangeInclusive;

use crate::cursor::{Cursor, Endian};
use crate::{Error, Result, ensure};

pub(crate) const MAGIC: u32 = 0x3fd7_6c17;
/// The length of a file's footer.
pub const FOOTER_BYTES: usize = 16;

pub(crate) type SegmentId = [u8; 16];

/// The CRC-32 of a file's first bytes. It can be saved, and continued later.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checksum(pub u32);

impl Checksum {
    /// Takes in the next bytes before the footer.
    pub fn add(&mut self, bytes: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.0);
        hasher.update(bytes);
        self.0 = hasher.finalize();
    }

    /// Compares all that was added with the file's footer.
    pub fn check(self, footer: &[u8]) -> Result<()> {
        ensure(footer == self.footer(), "its checksum is wrong")
    }

    /// The footer of a file that has had these bytes.
    pub fn footer(mut self) -> [u8; FOOTER_BYTES] {
        let mut footer = [0; FOOTER_BYTES];
        footer[..4].copy_from_slice(&(!MAGIC).to_be_bytes());
        self.add(&footer[..8]);
        footer[12..].copy_from_slice(&self.0.to_be_bytes());
        footer
    }
}

/// What a whole file holds between a header with no id and its footer. The servers wrap a
/// repository's own files this way.
pub fn contents<'a>(file: &'a [u8], format: &str) -> Result<&'a [u8]> {
    let mut body = Cursor::new(checked(file)?, Endian::Big);
    let header = Header::read(&mut body)?;
    header.pick(&[(format, 1..=1, ())])?;
    Ok(body.rest)
}

/// A whole file without its footer.
fn checked(file: &[u8]) -> Result<&[u8]> {
    let (body, footer) = file.split_last_chunk::<FOOTER_BYTES>().ok_or(Error::Truncated)?;
    let mut checksum = Checksum::default();
    checksum.add(body);
    checksum.check(footer)?;
    Ok(body)
}

pub(crate) struct Header<'a> {
    format: &'a str,
    pub(crate) version: u32,
}

impl<'a> Header<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        ensure(cursor.unsigned(4)? == u64::from(MAGIC), "it has no Lucene header")?;
        Ok(Self { format: cursor.string()?, version: cursor.count()? })
    }

    /// The header of an index's file, and what follows it. A segment's files have its `id`.
    pub(crate) fn of_start(start: &'a [u8], id: Option<&SegmentId>) -> Result<(Self, Cursor<'a>)> {
        let mut cursor = Cursor::new(start, Endian::Big);
        let header = Self::read(&mut cursor)?;
        let found = cursor.take(size_of::<SegmentId>())?;
        ensure(id.is_none_or(|id| id == found), "it belongs to another segment")?;
        let suffix_length = cursor.byte()?;
        cursor.skip(suffix_length.into())?;
        Ok((header, cursor))
    }

    /// The same for a whole file, whose checksum is checked.
    pub(crate) fn of_file(file: &'a [u8], id: Option<&SegmentId>) -> Result<(Self, Cursor<'a>)> {
        Self::of_start(checked(file)?, id)
    }

    /// What goes with this header, among formats that are each given with their versions.
    pub(crate) fn pick<T: Copy>(&self, known: &[(&str, RangeInclusive<u32>, T)]) -> Result<T> {
        let Self { format, version } = self;
        let found = known.iter().find(|(name, all, _)| name == format && all.contains(version));
        let unknown = || Error::Unsupported(format!("version {version} of the format {format:?}"));
        found.map(|(.., value)| *value).ok_or_else(unknown)
    }
}
