//! The parts of an index's or a file's name, some of which come from each record.

use es_pipe_core::Record;
use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;

/// Why an output whose name [needs the document](Part::needs_document) takes no changes.
pub(crate) const NAMED_BY_FIELDS: &str =
    "its name comes from a field, which a delete does not have";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    Literal(String),
    SourceIndex,
    Field(String),
    Date { field: String, format: String },
}

impl Part {
    /// The parts of a name, or `None` if a brace is out of place.
    pub(crate) fn all_in(text: &str) -> Option<Vec<Self>> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = text;
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            literal += &rest[..at];
            if let Some(after) = after.strip_prefix(brace) {
                literal += brace;
                rest = after;
                continue;
            }
            let inside;
            (inside, rest) = after.split_once('}').filter(|_| brace == "{")?;
            parts.push(Self::Literal(std::mem::take(&mut literal)));
            parts.push(Self::parse(inside)?);
        }
        parts.push(Self::Literal(literal + rest));
        parts.retain(|part| !matches!(part, Self::Literal(text) if text.is_empty()));
        Some(parts)
    }

    pub(crate) fn needs_document(&self) -> bool {
        matches!(self, Self::Field(_) | Self::Date { .. })
    }

    /// Reads what stands between braces.
    fn parse(inside: &str) -> Option<Self> {
        let (field, format) = inside.split_once(':').map_or((inside, None), |(a, b)| (a, Some(b)));
        match (field.trim(), format) {
            ("", _) | (_, Some("")) => None,
            _ if inside.contains('{') => None,
            ("_index", None) => Some(Self::SourceIndex),
            (field, None) => Some(Self::Field(field.into())),
            (field, Some(format)) => {
                Some(Self::Date { field: field.into(), format: format.into() })
            }
        }
    }

    pub(crate) fn write(&self, record: &Record, name: &mut String) -> Result<(), String> {
        let scalar = |path: &str| match record.get(path).filter(|value| !value.is_null()) {
            None => Err(format!("the record has no {path}")),
            Some(value) if value.is_object() || value.is_array() => {
                Err(format!("{path} is not a single value"))
            }
            Some(value) => Ok(value),
        };
        match self {
            Self::Literal(text) => *name += text,
            Self::SourceIndex => *name += record.index().ok_or("the record has no _index")?,
            Self::Field(path) => {
                let text = scalar(path)?.text().filter(|text| !text.is_empty());
                *name += &text.ok_or_else(|| format!("{path} is empty"))?;
            }
            Self::Date { field, format } => {
                let time = scalar(field)?.as_time().ok_or_else(|| {
                    format!("{field} is neither an ISO 8601 time nor a count since the epoch")
                })?;
                write_date(time.timestamp(), format, name)?;
            }
        }
        Ok(())
    }
}

pub(crate) fn write_date(time: Timestamp, format: &str, name: &mut String) -> Result<(), String> {
    if !format.contains('%') {
        return Err(format!("the date format {format:?} has no %; write it like %Y.%m.%d"));
    }
    BrokenDownTime::from(time).format(format, name).map_err(|cause| cause.to_string())
}
