//! `@csv` and its like.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

use super::Builtin;
use crate::transform::jq::json;
use crate::transform::jq::value::{Outcome, Text, Value, error};

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    Some(Builtin::Plain(match (name, arguments) {
        ("@text", 0) => |value, _| Ok(value.into_text().into()),
        ("@json", 0) => |value, _| Ok(json::to_text(&value).into()),
        ("@html", 0) => |value, _| Ok(escaped(&value.into_text(), HTML).into()),
        ("@csv", 0) => |row, _| table_row(&row, "csv", ",", |cell| quoted(cell, "\"", "\"\"")),
        ("@tsv", 0) => |row, _| table_row(&row, "tsv", "\t", |cell| escaped(cell, TSV)),
        ("@sh", 0) => |value, _| shell_words(&value),
        ("@uri", 0) => |value, _| Ok(encode_uri(&value.into_text()).into()),
        ("@urid", 0) => |value, _| {
            let text = value.into_text();
            decode_uri(&text)
                .map(Value::from)
                .ok_or_else(|| Value::from(text).error("is not a valid uri encoding"))
        },
        ("@base64", 0) => |value, _| {
            Ok(base64::prelude::BASE64_STANDARD.encode(value.into_text().as_bytes()).into())
        },
        ("@base64d", 0) => |value, _| decode_base64(value.into_text()),
        ("format", 1) => |value, [name, ..]| {
            let name = name.as_str().ok_or_else(|| name.error("is not a valid format"))?;
            match find(&format!("@{name}"), 0) {
                Some(Builtin::Plain(format)) => format(value, &Default::default()),
                _ => Err(error(format!("{name} is not a valid format"))),
            }
        },
        _ => return None,
    }))
}

type Escapes<'a> = &'a [(&'a str, &'a str)];

const NUL: (&str, &str) = ("\0", "\\0");
const HTML: Escapes<'_> =
    &[NUL, ("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&apos;"), ("\"", "&quot;")];
const TSV: Escapes<'_> = &[NUL, ("\t", "\\t"), ("\r", "\\r"), ("\n", "\\n"), ("\\", "\\\\")];

fn escaped(text: &str, escapes: Escapes<'_>) -> Text {
    let mut out = Text::from("");
    for letter in text.split_inclusive(|_| true) {
        out.push_str(
            escapes
                .iter()
                .find(|(special, _)| *special == letter)
                .map_or(letter, |(_, escape)| escape),
        );
    }
    out
}

fn quoted(text: &str, quote: &str, inner_quote: &str) -> Text {
    [quote, &escaped(text, &[NUL, (quote, inner_quote)]), quote].concat().into()
}

fn joined(cells: impl Iterator<Item = Outcome<Text>>, separator: &str) -> Outcome {
    let mut line = Text::from("");
    for (at, cell) in cells.enumerate() {
        line.push_str(if at > 0 { separator } else { "" });
        line.push_str(&cell?);
    }
    Ok(line.into())
}

fn table_row(row: &Value, format: &str, separator: &str, escape: fn(&str) -> Text) -> Outcome {
    let cells = row
        .as_array()
        .ok_or_else(|| row.error(&format!("cannot be {format}-formatted, only array")))?;
    let cells = cells.iter().map(|cell| match cell {
        Value::Array(_) | Value::Object(_) => Err(cell.error("is not valid in a csv row")),
        Value::String(text) => Ok(escape(text)),
        _ if cell.is_null() || cell.as_f64().is_some_and(f64::is_nan) => Ok("".into()),
        _ => Ok(json::to_text(cell)),
    });
    joined(cells, separator)
}

fn shell_words(value: &Value) -> Outcome {
    let words =
        value.as_array().unwrap_or(std::slice::from_ref(value)).iter().map(|word| match word {
            Value::Array(_) | Value::Object(_) => Err(word.error("can not be escaped for shell")),
            Value::String(text) => Ok(quoted(text, "'", "'\\''")),
            _ => Ok(json::to_text(word)),
        });
    joined(words, " ")
}

fn encode_uri(text: &str) -> Text {
    let mut out = Text::from("");
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            out.push_str(char::from(byte).encode_utf8(&mut [0]));
        } else {
            out.push_str(&format!("%{byte:02X}"));
        }
    }
    out
}

fn decode_uri(text: &str) -> Option<String> {
    let mut out = Vec::new();
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        out.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    String::from_utf8(out).ok()
}

fn decode_base64(text: Text) -> Outcome {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(base64::engine::DecodePaddingMode::RequireNone),
    );
    let flaw = match LENIENT.decode(text.split('=').next().unwrap_or_default()) {
        Ok(bytes) => return Ok(replace_invalid(&bytes).into()),
        Err(base64::DecodeError::InvalidLength(_)) => "trailing base64 byte found",
        Err(_) => "is not valid base64 data",
    };
    Err(Value::from(text).error(flaw))
}

/// Puts one U+FFFD for each broken sequence, which for jq is as long as its first byte announces.
fn replace_invalid(mut bytes: &[u8]) -> Text {
    let mut text = Text::from("");
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        let [first, rest @ ..] = &bytes[chunk.valid().len()..] else { break };
        let announced =
            if (0xC2..=0xF4).contains(first) { first.leading_ones() as usize - 1 } else { 0 };
        let continued =
            |tail: &[u8]| tail.iter().take_while(|byte| byte.leading_ones() == 1).count();
        bytes = &rest[rest.get(..announced).map_or(rest.len(), continued)..];
        text.push_str("\u{fffd}");
    }
    text
}
