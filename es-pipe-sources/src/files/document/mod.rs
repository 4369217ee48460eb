//! Whole files as documents: text, Markdown, YAML, Toon, office files and PDF.

#[cfg(feature = "documents")]
mod structured;
#[cfg(feature = "documents")]
mod yaml;

use super::convert::Converter;
use super::{Format, NOT_UTF8, push_string};

/// Keys, and the JSON text of their values.
type Fields = Vec<(String, String)>;

/// The JSON text of each document in the file. `Err` is why it cannot be read.
pub(super) fn convert(bytes: &[u8], file: &Converter) -> Result<Vec<Vec<u8>>, String> {
    match file.format {
        Format::Text => Ok(vec![document(Fields::new(), Some(text(bytes)?), file)?]),
        #[cfg(feature = "documents")]
        _ => structured::convert(bytes, file),
        #[cfg(not(feature = "documents"))]
        other => {
            Err(format!("reading {} needs the documents feature of es-pipe-sources", other.name()))
        }
    }
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| format!("it is binary, or {NOT_UTF8}"))
}

/// `{"origin":…,"content":{…fields, body}}`
fn document(fields: Fields, body: Option<&str>, file: &Converter) -> Result<Vec<u8>, String> {
    let name = &file.options.content;
    if fields.iter().any(|(key, _)| key == name) {
        return Err(format!(
            "it has a field {name:?}, the name of a document's text; pass another --content"
        ));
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
