//! Whole files as documents: text, Markdown, YAML, Toon, office files and PDF.

#[cfg(feature = "documents")]
mod structured;
#[cfg(feature = "documents")]
mod yaml;

use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Remedy, Result};

use super::complaint::{NAME_THE_ENCODING, NOT_UTF8, flaw};
use super::format::Format;
use super::options::Options;

/// The first bytes of files that people bring, but that hold no text to read as it is.
const FOREIGN: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a zip or office file under another name; rename it"),
    (b"7z\xbc\xaf", "a 7z archive; unpack it first"),
    (b"Rar!", "a RAR archive; unpack it first"),
    (b"PAR1", "Parquet under another name; rename it, or give its format"),
    (b"Obj\x01", "Avro, which cannot be read; export it as NDJSON"),
    (b"SQLite format", "a database; name it as sqlite://PATH, with a query"),
];

/// The file that is converted.
pub(super) struct Document<'a> {
    #[cfg_attr(not(feature = "documents"), expect(dead_code, reason = "plain text needs no name"))]
    pub(super) name: &'a str,
    pub(super) format: Format,
    pub(super) origin: Option<&'a str>,
    pub(super) options: &'a Options,
}

/// Keys, and the JSON text of their values.
type Fields = Vec<(String, String)>;

/// The JSON text of each document in the file. `Err` is why it cannot be read.
pub(super) fn convert(bytes: &[u8], file: &Document) -> Result<Vec<Vec<u8>>> {
    match file.format {
        Format::Text => Ok(vec![document(Fields::new(), Some(text(bytes)?), file)?]),
        #[cfg(feature = "documents")]
        _ => structured::convert(bytes, file),
        #[cfg(not(feature = "documents"))]
        other => Err(flaw(format!(
            "reading {} needs the documents feature of es-pipe-sources",
            other.name()
        ))),
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| match FOREIGN.iter().find(|(start, _)| bytes.starts_with(start)) {
        Some((_, what)) => flaw(format!("it is {what}")),
        None => flaw(format!("it is binary, or {NOT_UTF8}")).with_remedy(NAME_THE_ENCODING),
    })
}

/// `{"origin":…,"content":{…fields, body}}`
fn document(fields: Fields, body: Option<&str>, file: &Document) -> Result<Vec<u8>> {
    let name = &file.options.content;
    if fields.iter().any(|(key, _)| key == name) {
        let error = flaw(format!("it has a field {name:?}, the name of a document's text"));
        return Err(error.with_remedy(Remedy::SetTo("content_field", "NAME".into())));
    }
    let mut out = Vec::with_capacity(body.map_or(0, str::len) * 9 / 8 + 256);
    out.push(b'{');
    if let Some(origin) = &file.origin {
        out.extend([b"\"origin\":", origin.as_bytes(), b","].concat());
    }
    out.extend(b"\"content\":{");
    push_fields(&fields, &mut out);
    if let Some(body) = body {
        out.extend((!fields.is_empty()).then_some(b','));
        push_string(&mut out, name);
        out.push(b':');
        match body.contains('\r') && !file.options.keeps_whitespace {
            true => push_string(&mut out, &body.replace("\r\n", "\n")),
            false => push_string(&mut out, body),
        }
    }
    out.extend(b"}}");
    Ok(out)
}

fn push_fields(fields: &Fields, out: &mut Vec<u8>) {
    for (index, (key, value)) in fields.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        push_string(out, key);
        out.push(b':');
        out.extend_from_slice(value.as_bytes());
    }
}
