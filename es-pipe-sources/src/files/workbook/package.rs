//! Checks the zip file that holds an xlsx, xlsb or ods workbook, before a parser takes it at its word.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use es_pipe_core::Result;
use regex::bytes::Regex;
use zip::ZipArchive;

use crate::files::complaint::flaw;

/// The parts that are read may unpack to this many times the file's size, or else to the least limit.
const MAX_RATIO: u64 = 200;
const LEAST_LIMIT: u64 = 256 << 20;
/// For a part that is held in memory, as the shared strings are.
const MAX_HELD_BYTES: u64 = 256 << 20;
/// For one tag of XML and the text after it.
const MAX_TEXT_BYTES: u64 = 16 << 20;
const MAX_STRINGS: u64 = 10_000_000;
const MAX_MERGES: u64 = 2_000_000;

/// A number of shared strings, or the index of a shared formula. Room is made for that many.
static CLAIMED_COUNT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)^[^>]*\s(?:uniqueCount|si)\s*=\s*["']\+?0*[1-9]\d{7}"#).expect("it is valid")
});

#[derive(Default)]
pub(super) struct Package {
    pub(super) is_ods: bool,
    pub(super) has_merges: bool,
}

/// `None` if it is damaged, or no zip file.
pub(super) fn survey(bytes: &[u8]) -> Result<Option<Package>> {
    let Ok(mut zip) = ZipArchive::new(Cursor::new(bytes)) else { return Ok(None) };
    let mut package = Package::default();
    let mut room = (bytes.len() as u64 * MAX_RATIO).max(LEAST_LIMIT);
    for index in 0..zip.len() {
        let Ok(part) = zip.by_index(index) else { return Ok(None) };
        let name = part.name().to_ascii_lowercase();
        package.is_ods |= name == "content.xml";
        let is_xml = name.ends_with(".xml") || name.ends_with(".rels");
        if !is_xml && !name.ends_with(".bin") {
            continue;
        }
        let is_held = ["sharedstrings.", "styles.", "workbook."].iter().any(|it| name.contains(it));
        let limit = if is_held { room.min(MAX_HELD_BYTES) } else { room };
        let mut part = BufReader::with_capacity(64 << 10, part.take(limit + 1));
        let read = match is_xml {
            true => scan(&mut part, &mut package),
            false => io::copy(&mut part, &mut io::sink()).map(drop),
        };
        if let Err(error) = read {
            return error.downcast().map_or(Ok(None), Err);
        }
        match part.get_ref().limit() {
            0 if limit == room => {
                return Err(flaw(format!("it unpacks to over {MAX_RATIO} times its size")));
            }
            0 => return Err(flaw(format!("its part {name:?} is over {} MiB long", limit >> 20))),
            left => room -= limit + 1 - left,
        }
    }
    Ok(Some(package))
}

fn scan(xml: &mut impl BufRead, package: &mut Package) -> io::Result<()> {
    let refuse = |why: String| Err(io::Error::other(flaw(why)));
    let mut strings = 0;
    let mut merges = 0;
    let mut piece = Vec::new();
    loop {
        piece.clear();
        match xml.by_ref().take(MAX_TEXT_BYTES).read_until(b'<', &mut piece)? as u64 {
            0 => return Ok(()),
            MAX_TEXT_BYTES => {
                return refuse(format!("it has a text of over {} MiB", MAX_TEXT_BYTES >> 20));
            }
            _ => {}
        }
        let is_end = |byte: &u8| matches!(byte, b'>' | b'/') || byte.is_ascii_whitespace();
        let name = piece.split(is_end).next().unwrap_or_default();
        match name.rsplit(|&byte| byte == b':').next().unwrap_or_default() {
            b"si" => strings += 1,
            b"mergeCell" => {
                merges += 1;
                package.has_merges = true;
            }
            b"sst" | b"f" if CLAIMED_COUNT.is_match(&piece) => strings = MAX_STRINGS,
            _ => {}
        }
        if strings >= MAX_STRINGS {
            return refuse(format!(
                "it has or claims {MAX_STRINGS} or more shared strings or formulas"
            ));
        }
        if merges > MAX_MERGES {
            return refuse(format!("a sheet has over {MAX_MERGES} merged cells"));
        }
    }
}
