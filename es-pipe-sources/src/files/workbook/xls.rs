//! Checks and tidies the records of an xls file before `calamine` parses them.
//!
//! That parser would take the values cached in a chart for the sheet's own, apply a code page to
//! text that is always UTF-16, and make room for any number of cells that the file claims.

use std::borrow::Cow;
use std::io::{self, Cursor, Read, Write};

use calamine::{Xls, XlsOptions};
use cfb::CompoundFile;
use es_pipe_core::Result;

use super::Extent;
use crate::files::complaint::flaw;

pub(super) const MAGIC: &[u8] = b"\xd0\xcf\x11\xe0";

/// In all sheets together, with the empty cells between the others.
const MAX_CELLS: u64 = 10_000_000;
const MAX_CHARACTERS: u64 = 128 << 20;
const UTF_16: u16 = 1200;

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000a;
const FILE_PASS: u16 = 0x002f;
const CONTINUE: u16 = 0x003c;
const CODE_PAGE: u16 = 0x0042;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00bd;
const R_STRING: u16 = 0x00d6;
const SST: u16 = 0x00fc;
const LABEL_SST: u16 = 0x00fd;
const DIMENSIONS: u16 = 0x0200;
const NUMBER: u16 = 0x0203;
const LABEL: u16 = 0x0204;
const BOOL_ERR: u16 = 0x0205;
const RK: u16 = 0x027e;
const BOF: u16 = 0x0809;
/// No record has this type, so the parser passes over it.
const IGNORED: u16 = 0xffff;

type Workbook<'a> = Xls<Cursor<Cow<'a, [u8]>>>;

/// `None` if it is damaged, has a password, or holds something else.
pub(super) fn open<'a>(bytes: &[u8]) -> Result<Option<Workbook<'a>>> {
    let Ok(mut stream) = unwrap(bytes) else { return Ok(None) };
    let Some(globals) = Globals::read(&stream) else { return Ok(None) };
    if !globals.is_unicode && matches!(globals.code_page, 932 | 936 | 949 | 950 | 1361) {
        return Err(flaw("it is from Excel 95, with East Asian text; save it as xlsx"));
    }
    let mut size = Size::default();
    for &start in &globals.sheets {
        if tidy_sheet(&mut stream, start, &globals.string_lengths, &mut size).is_none() {
            return Ok(None);
        }
        if size.cells > MAX_CELLS || size.characters > MAX_CHARACTERS {
            return Err(flaw(format!(
                "an xls file may span {MAX_CELLS} cells and hold {} MiB of text; save it as xlsx",
                MAX_CHARACTERS >> 20
            )));
        }
    }
    let mut options = XlsOptions::default();
    options.force_codepage = globals.is_unicode.then_some(UTF_16);
    Ok(Xls::new_with_options(Cursor::new(wrap(&stream)?.into()), options).ok())
}

/// The file is a small file system, and the workbook is one stream in it.
fn unwrap(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = CompoundFile::open(Cursor::new(bytes))?;
    let name = if file.is_stream("Workbook") { "Workbook" } else { "Book" };
    let mut stream = Vec::new();
    file.open_stream(name)?.take(bytes.len() as u64).read_to_end(&mut stream)?;
    Ok(stream)
}

fn wrap(stream: &[u8]) -> io::Result<Vec<u8>> {
    // The parser refuses a file of version 4 that has no short stream.
    let mut file = CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new()))?;
    let mut workbook = file.create_stream("Workbook")?;
    workbook.write_all(stream)?;
    workbook.flush()?;
    drop(workbook);
    file.flush()?;
    Ok(file.into_inner().into_inner())
}

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}

/// Gives the type and the body of the record at `at`, and moves that past it.
fn next_record<'a>(stream: &'a [u8], at: &mut usize) -> Option<(u16, &'a [u8])> {
    let kind = u16_at(stream, *at)?;
    let length = usize::from(u16_at(stream, *at + 2)?);
    let body = stream.get(*at + 4..)?.get(..length)?;
    *at += 4 + length;
    Some((kind, body))
}

/// What the records before the first sheet say.
#[derive(Default)]
struct Globals {
    /// It is from Excel 97 or later.
    is_unicode: bool,
    code_page: u16,
    /// Where each starts in the stream.
    sheets: Vec<usize>,
    string_lengths: Vec<u16>,
}

impl Globals {
    fn read(stream: &[u8]) -> Option<Self> {
        let mut globals = Self::default();
        let mut at = 0;
        loop {
            match next_record(stream, &mut at)? {
                (EOF, _) => return Some(globals),
                (FILE_PASS, _) => return None,
                (BOF, body) => globals.is_unicode = u16_at(body, 0)? == 0x0600,
                (CODE_PAGE, body) => globals.code_page = u16_at(body, 0)?,
                (BOUND_SHEET, body) => globals.sheets.push(u32_at(body, 0)? as usize),
                (SST, body) => {
                    let mut strings = SharedStrings { body: body.get(8..)?, stream, next: at };
                    globals.string_lengths = std::iter::from_fn(|| strings.next_length()).collect();
                }
                _ => {}
            }
        }
    }
}

/// The table of shared strings, which runs on through the records that continue it.
struct SharedStrings<'a> {
    body: &'a [u8],
    stream: &'a [u8],
    next: usize,
}

impl SharedStrings<'_> {
    fn refill(&mut self) -> Option<()> {
        while self.body.is_empty() {
            (_, self.body) =
                next_record(self.stream, &mut self.next).filter(|it| it.0 == CONTINUE)?;
        }
        Some(())
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        self.refill()?;
        let digits = self.body.split_off(..bytes)?;
        Some(digits.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Passes a string, and gives the number of its characters.
    fn next_length(&mut self) -> Option<u16> {
        let length = self.number(2)?;
        let mut flags = self.number(1)?;
        let style_bytes = if flags & 8 == 0 { 0 } else { self.number(2)? * 4 };
        let phonetic_bytes = if flags & 4 == 0 { 0 } else { self.number(4)? };
        let mut characters = length;
        loop {
            let width = 1 + (flags & 1);
            let here = characters.min(self.body.len() / width);
            self.body = &self.body[here * width..];
            characters -= here;
            if characters == 0 {
                break;
            }
            // Each record that continues a string says anew how wide its characters are.
            self.body = &[];
            flags = self.number(1)?;
        }
        let mut extra = style_bytes.saturating_add(phonetic_bytes);
        while extra > 0 {
            self.refill()?;
            extra -= self.body.split_off(..extra.min(self.body.len()))?.len();
        }
        Some(length as u16)
    }
}

#[derive(Default)]
struct Size {
    cells: u64,
    characters: u64,
}

/// Hides what the parser must not see of one sheet, and adds its size. `None` if it is damaged.
fn tidy_sheet(
    stream: &mut [u8],
    mut at: usize,
    string_lengths: &[u16],
    size: &mut Size,
) -> Option<()> {
    let mut extent = Extent::default();
    let mut depth = 0;
    loop {
        let start = at;
        let (kind, body) = next_record(stream, &mut at)?;
        depth += i32::from(kind == BOF);
        // A chart is a series of records within the sheet's, from a `BOF` to an `EOF` of its own.
        let is_hidden = depth > 1 || kind == DIMENSIONS;
        depth -= i32::from(kind == EOF);
        match kind {
            _ if is_hidden => stream[start..start + 2].copy_from_slice(&IGNORED.to_le_bytes()),
            EOF => break,
            FORMULA | MUL_RK | R_STRING | LABEL_SST | NUMBER | LABEL | BOOL_ERR | RK => {
                let row = u16_at(body, 0)?.into();
                extent.add(row, u16_at(body, 2)?.into());
                match kind {
                    MUL_RK => extent.add(row, u16_at(body, body.len() - 2)?.into()),
                    // The parser would leave a cell empty whose string is missing.
                    LABEL_SST => {
                        size.characters +=
                            u64::from(*string_lengths.get(u32_at(body, 6)? as usize)?)
                    }
                    LABEL | R_STRING => size.characters += body.len() as u64,
                    _ => {}
                }
            }
            _ => {}
        }
    }
    size.cells += extent.cells();
    Some(())
}
