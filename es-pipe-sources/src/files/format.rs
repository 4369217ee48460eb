//! The formats, and the names that stand for them.

use std::str::FromStr;

use es_pipe_core::{Error, Result};

/// How an input's text becomes records. It parses from its name or a file extension, in any case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One object a line.
    Ndjson,
    /// Objects one after another in any layout, or arrays of them.
    Json,
    /// `_bulk` actions and their documents. Updates and deletes are carried out.
    Bulk,
    /// Search hits, one a line, as elasticdump writes them.
    Elasticdump,
    /// A table with a header. The delimiter is a comma, a semicolon, a tab or `|`.
    Csv,
    /// A table with a header, and tabs between its cells.
    Tsv,
    /// The whole file is one document.
    Text,
    /// One document, with the front matter as fields. Needs the `documents` feature.
    Markdown,
    /// One map, which is one document. Needs the `documents` feature.
    Yaml,
    /// Toon objects with `---` lines between them. Needs the `documents` feature.
    Toon,
    /// An office file, e-book or PDF, converted to Markdown. Needs the `documents` feature.
    Office,
    /// A plain log, where each line gives `{"message":…}`.
    Lines,
    /// The rows of an xlsx, xls or ods file under their header. Needs the `sheets` feature.
    Sheet,
    /// MongoDB's Extended JSON, whose ids, dates and numbers become plain values.
    Mongoexport,
    /// The rows of a Parquet file. Needs the `parquet` feature.
    Parquet,
    /// [Change lines](es_pipe_core::Record::write_line). Their deletes are carried out.
    Changes,
}

const NAMES: [(Format, &str); 16] = [
    (Format::Ndjson, "ndjson jsonl ldjson"),
    (Format::Json, "json"),
    (Format::Bulk, "bulk"),
    (Format::Elasticdump, "elasticdump"),
    (Format::Csv, "csv"),
    (Format::Tsv, "tsv"),
    (Format::Text, "text txt"),
    (Format::Markdown, "markdown md"),
    (Format::Yaml, "yaml yml"),
    (Format::Toon, "toon"),
    (
        Format::Office,
        "office pdf rtf epub doc docx docm odt ods odp ppt pps pot pptx pptm ppsx ppsm xls xlsx \
         xlsm xlsb",
    ),
    (Format::Lines, "lines"),
    (Format::Sheet, "sheet"),
    (Format::Mongoexport, "mongoexport"),
    (Format::Parquet, "parquet"),
    (Format::Changes, "changes"),
];

impl Format {
    fn named(name: &str) -> Option<Self> {
        let has = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(name));
        NAMES.iter().find(|(_, names)| has(names)).map(|&(format, _)| format)
    }

    /// An extension alone never has deletes carried out.
    pub(super) fn of_extension(extension: &str) -> Option<Self> {
        match Self::named(extension)? {
            Self::Bulk => Some(Self::Ndjson),
            Self::Lines | Self::Sheet | Self::Mongoexport | Self::Changes => None,
            format => Some(format),
        }
    }

    #[cfg(feature = "http")]
    pub(super) fn of_media_type(content_type: &str) -> Option<Self> {
        let media_type = content_type.split(';').next()?.trim().to_ascii_lowercase();
        match media_type.rsplit(['/', '+']).next()?.trim_start_matches("x-") {
            "tab-separated-values" => Some(Self::Tsv),
            subtype => Self::of_extension(subtype),
        }
    }

    /// The name that saved jobs know it by.
    pub(super) fn name(self) -> &'static str {
        let names = NAMES.iter().find(|(format, _)| *format == self);
        names.and_then(|(_, names)| names.split(' ').next()).unwrap_or_default()
    }

    pub(super) fn is_json(self) -> bool {
        matches!(
            self,
            Self::Ndjson
                | Self::Json
                | Self::Bulk
                | Self::Elasticdump
                | Self::Mongoexport
                | Self::Changes
        )
    }

    /// Whether a file is converted whole, and so belongs to one shard.
    pub(super) fn is_document(self) -> bool {
        matches!(self, Self::Text | Self::Markdown | Self::Yaml | Self::Toon | Self::Office)
    }

    pub(super) fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named(name.trim().trim_start_matches('.')).ok_or_else(|| {
            let names = NAMES.map(|(format, _)| format.name()).join(", ");
            Error::usage(format!("{name:?} is not a format; the formats are {names}"))
        })
    }
}
