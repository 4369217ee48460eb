//! The formats that need a parser of their own.

use std::panic::{AssertUnwindSafe, catch_unwind};

use es_pipe_core::Result;
use serde_json::Value;

use super::{Document, Fields, document, text, yaml};
use crate::files::complaint::flaw;
use crate::files::format::Format;

pub(super) fn convert(bytes: &[u8], file: &Document) -> Result<Vec<Vec<u8>>> {
    // These parsers are other people's, and one bad file must not end the run.
    let converted = catch_unwind(AssertUnwindSafe(|| match file.format {
        Format::Toon => toon(text(bytes)?),
        Format::Yaml => {
            let fields = yaml::fields(text(bytes)?, file.name)
                .map_err(flaw)?
                .ok_or_else(|| flaw("it is empty, where one YAML map must be"))?;
            Ok(vec![document(fields, None, file)?])
        }
        Format::Office => Ok(vec![markdown(&office(bytes, file.name)?, file)?]),
        _ => Ok(vec![markdown(text(bytes)?, file)?]),
    }));
    converted.unwrap_or_else(|_| {
        Err(flaw(format!("it is damaged, and not valid {}", file.format.name())))
    })
}

fn office(bytes: &[u8], name: &str) -> Result<String> {
    let by_name = name.rsplit('.').find_map(anydoc::Format::from_extension);
    let format = anydoc::Format::from_bytes(bytes).or(by_name);
    if matches!(format, Some(anydoc::Format::Excel | anydoc::Format::Ods)) {
        crate::files::workbook::check_size_as_document(bytes)?;
    }
    anydoc::to_markdown_bytes(bytes, format).map_err(|cause| flaw(cause.to_string()))
}

fn markdown(text: &str, file: &Document) -> Result<Vec<u8>> {
    let Some((front_matter, body)) = split_front_matter(text) else {
        return document(Fields::new(), Some(text), file);
    };
    let fields = yaml::fields(front_matter, file.name)
        .map_err(|why| flaw(format!("in its front matter, {why}")))?;
    document(fields.unwrap_or_default(), Some(body), file)
}

fn is_rule(line: &str) -> bool {
    line.trim_end() == "---"
}

/// What stands between a first line `---` and the next such line, and what follows.
fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    let mut lines = text.split_inclusive('\n');
    let start = lines.next().filter(|first| is_rule(first))?.len();
    let mut end = start;
    for line in lines {
        if is_rule(line) {
            return Some((&text[start..end], &text[end + line.len()..]));
        }
        end += line.len();
    }
    None
}

fn toon(text: &str) -> Result<Vec<Vec<u8>>> {
    let lines: Vec<_> = text.lines().collect();
    let mut documents = Vec::new();
    for section in lines.split(|line| is_rule(line)).map(|lines| lines.join("\n")) {
        if section.trim().is_empty() {
            continue;
        }
        // That crate has serde_json keep the order of keys.
        let value: Value = toon_format::decode_default(&section)
            .map_err(|cause| flaw(format!("not valid Toon: {cause}")))?;
        let rows = match &value {
            Value::Object(members) if members.len() == 1 => {
                members.values().find_map(Value::as_array)
            }
            other => other.as_array(),
        };
        let objects = rows.map_or(std::slice::from_ref(&value), Vec::as_slice);
        if objects.is_empty() || !objects.iter().all(Value::is_object) {
            return Err(flaw(
                "each Toon section must be an object, or a table with at least one row",
            ));
        }
        documents.extend(objects.iter().map(|object| object.to_string().into_bytes()));
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(300))]

        #[test]
        fn front_matter_ends_at_the_first_rule_and_the_body_keeps_the_rest(
            front in "([a-c:-]{4,6}\r?\n){0,3}", body in "(---\n|[a-cé\r\n]){0,8}", crlf: bool,
        ) {
            let rule = if crlf { "---\r\n" } else { "---\n" };
            let text = format!("{rule}{front}{rule}{body}");
            prop_assert_eq!(split_front_matter(&text), Some((&*front, &*body)));
            let unclosed = format!("{rule}{front}");
            prop_assert_eq!(split_front_matter(&unclosed), None);
        }
    }
}
