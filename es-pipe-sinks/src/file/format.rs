//! How records become lines.

use std::io;
use std::path::Path;

use es_pipe_core::{Action, Error, MetadataField, Outcome, Record, Remedy, Result, SinkInfo};
use serde_json::json;

use super::csv;
use super::paths::extension;

/// The form of the lines that a [`FileSink`](super::FileSink) or [`StdoutSink`](super::StdoutSink)
/// writes. The default is NDJSON.
///
/// ```
/// use es_pipe_core::MetadataField;
/// use es_pipe_sinks::{OutputFormat, StdoutSink};
///
/// let format = OutputFormat::csv(["name", "address.city"])?.with_metadata([MetadataField::Id]);
/// let sink = StdoutSink::new().with_format(format);
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct OutputFormat(Layout);

#[derive(Debug, Clone, Default)]
enum Layout {
    #[default]
    AsRead,
    LedBy(Vec<MetadataField>),
    Table {
        columns: Vec<String>,
        delimiter: u8,
    },
    GrowingTable {
        metadata: Option<Vec<MetadataField>>,
        delimiter: u8,
    },
}

impl OutputFormat {
    /// One document a line, as [`Record::write_line`] writes it. Only this format takes deletes,
    /// in change lines.
    pub fn ndjson() -> Self {
        Self::default()
    }

    /// A header and one row for each record. A column is a dotted path, `_id`, `_routing` or
    /// `_index`. Text that a spreadsheet would run as a formula gets an apostrophe before it.
    ///
    /// With no column given, there is one for each field of any record, in the order first seen,
    /// with dots in the names of nested ones. The rows then wait on disk until the run ends.
    ///
    /// # Errors
    /// If a column holds a `*`.
    pub fn csv(columns: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        Self::table(columns, b',')
    }

    /// Like [`csv`](Self::csv), with tabs between the cells.
    ///
    /// # Errors
    /// As for [`csv`](Self::csv).
    pub fn tsv(columns: impl IntoIterator<Item: Into<String>>) -> Result<Self> {
        Self::table(columns, b'\t')
    }

    /// The format that a file's name asks for: a table of `columns` for `.csv` and `.tsv`, also
    /// before `.gz` or `.zst`, and NDJSON for any other.
    ///
    /// # Errors
    /// As for [`csv`](Self::csv), if the name asks for a table.
    pub fn for_path(
        path: impl AsRef<Path>,
        columns: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let path = path.as_ref();
        let format = match extension(path).as_str() {
            "gz" | "zst" => extension(&path.with_extension("")),
            format => format.to_owned(),
        };
        let format = match format.as_str() {
            "csv" => Self::csv(columns),
            "tsv" => Self::tsv(columns),
            _ => Ok(Self::ndjson()),
        };
        format.map_err(|error| error.context(format!("cannot write {}", path.display())))
    }

    /// Leads each line or row with these pieces of metadata. NDJSON then holds no others.
    #[must_use]
    pub fn with_metadata(self, fields: impl IntoIterator<Item = MetadataField>) -> Self {
        let fields = distinct(fields);
        Self(match self.0 {
            Layout::AsRead | Layout::LedBy(_) => Layout::LedBy(fields),
            Layout::GrowingTable { delimiter, .. } => {
                Layout::GrowingTable { metadata: Some(fields), delimiter }
            }
            Layout::Table { columns, delimiter } => {
                let names = fields.iter().map(|field| field.name().to_owned());
                Layout::Table { columns: distinct(names.chain(columns)), delimiter }
            }
        })
    }

    /// Whether it is CSV or TSV.
    pub fn is_table(&self) -> bool {
        matches!(self.0, Layout::Table { .. } | Layout::GrowingTable { .. })
    }

    fn table(columns: impl IntoIterator<Item: Into<String>>, delimiter: u8) -> Result<Self> {
        let columns: Vec<String> = distinct(columns.into_iter().map(Into::into));
        if columns.is_empty() {
            return Ok(Self(Layout::GrowingTable { metadata: None, delimiter }));
        }
        if let Some(pattern) = columns.iter().find(|column| column.contains('*')) {
            let advice = "the header comes before any record, so name each column in full";
            return Err(Error::usage(format!("{pattern:?} cannot be a column: {advice}")));
        }
        Ok(Self(Layout::Table { columns, delimiter }))
    }

    /// `info`, saying whether the format takes deletes.
    pub(super) fn declare_deletes(&self, info: SinkInfo) -> SinkInfo {
        let obstacle = match self.0 {
            Layout::AsRead => None,
            Layout::LedBy(_) => Some("a change line has all its metadata, which cannot be chosen"),
            _ => Some("a table cannot hold a delete; write NDJSON"),
        };
        info.with_deletes(obstacle.is_none()).refusing_changes(obstacle)
    }

    /// Rejects a record that no line of this format can hold.
    pub(super) fn check(&self, record: &Record) -> Option<Outcome> {
        let has_line = matches!(self.0, Layout::AsRead) && record.is_change() && record.is_delete();
        if has_line { None } else { reject_unless_document(record) }
    }

    /// The format's part of a sink's identity, which checkpoints depend on.
    pub(super) fn identity(&self) -> serde_json::Value {
        let names =
            |fields: &[MetadataField]| fields.iter().map(|it| it.name()).collect::<Vec<_>>();
        match &self.0 {
            Layout::AsRead => json!(["ndjson"]),
            Layout::LedBy(fields) => json!(["ndjson", names(fields)]),
            Layout::GrowingTable { metadata, delimiter } => {
                json!(["growing table", char::from(*delimiter), metadata.as_deref().map(names)])
            }
            Layout::Table { columns, delimiter } => {
                json!(["table", char::from(*delimiter), columns])
            }
        }
    }

    /// The delimiter and metadata of a table whose columns are to be found in the records.
    pub(super) fn growing_table(&self) -> Option<(u8, Option<Vec<MetadataField>>)> {
        let Layout::GrowingTable { metadata, delimiter } = &self.0 else { return None };
        Some((*delimiter, metadata.clone()))
    }

    /// A stream gets a growing table only at the end, so a killed job would lose what it had saved.
    pub(super) fn check_for_stream(&self, name: &str, is_checkpointed: bool) -> Result<()> {
        if !is_checkpointed || self.growing_table().is_none() {
            return Ok(());
        }
        let message = format!("a table on {name} can resume only if its columns are named");
        Err(Error::usage(message).with_remedy(Remedy::Set("fields")))
    }

    pub(super) fn write_header(&self, out: &mut Vec<u8>) -> io::Result<()> {
        match &self.0 {
            Layout::Table { columns, delimiter } => csv::write_header(columns, *delimiter, out),
            _ => Ok(()),
        }
    }

    pub(super) fn write_lines(&self, records: &[Record], out: &mut Vec<u8>) -> io::Result<()> {
        let fields = match &self.0 {
            Layout::AsRead => None,
            Layout::GrowingTable { .. } => {
                return Err(io::Error::other("the table has no columns"));
            }
            Layout::LedBy(fields) => Some(fields),
            Layout::Table { columns, delimiter } => {
                return csv::write_rows(records, columns, *delimiter, out);
            }
        };
        for record in records {
            match fields {
                Some(fields) => record.write_line_with(fields, out),
                None => record.write_line(out),
            }
            out.push(b'\n');
        }
        Ok(())
    }
}

/// Rejects a record whose text is not a document.
pub(crate) fn reject_unless_document(record: &Record) -> Option<Outcome> {
    let action = match record.action()? {
        Action::Delete => "a delete",
        Action::RawUpdate => "an update request",
        Action::Update | Action::Upsert => "an update",
        _ => return None,
    };
    Some(Outcome::rejected(format!("{action} is not a document; only an index can carry it out")))
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saved jobs resume only while these stay as they are.
    #[test]
    fn identities_are_stable() {
        let identity = |format: OutputFormat| format.identity().to_string();
        let led = |format: OutputFormat| format.with_metadata([MetadataField::Id]);
        assert_eq!(identity(OutputFormat::ndjson()), r#"["ndjson"]"#);
        assert_eq!(identity(led(OutputFormat::ndjson())), r#"["ndjson",["_id"]]"#);
        let table = OutputFormat::for_path("x.TSV.Gz", ["a", "_id", "a"]).unwrap();
        assert_eq!(identity(led(table)), r#"["table","\t",["_id","a"]]"#);
    }

    #[test]
    fn a_table_needs_its_columns_in_full() {
        assert!(OutputFormat::for_path("x.csv", ["user.*"]).is_err());
        assert!(OutputFormat::for_path("x.ndjson", ["user.*"]).is_ok());
    }
}
