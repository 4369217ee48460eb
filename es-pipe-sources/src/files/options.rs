//! A file source's options once they are checked, and the identity that saved jobs know them by.

use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;
use serde_json::json;

use super::format::Format;
use super::lines::LineOptions;
use super::position::VERSION;
use super::remote::RemoteFile;
use super::table::{Manner, TableOptions};

/// What a glob or a folder does with a hidden or linked file. One that is named is always read,
/// unless this is [`Fail`](Self::Fail).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Leaves it out.
    Skip,
    /// Reads it.
    Include,
    /// Refuses to start.
    Fail,
}

/// A path, glob or URL as it was given. `Debug` leaves out what may be a URL's secret.
#[derive(Clone)]
pub(super) struct Argument(pub(super) PathBuf);

impl std::fmt::Debug for Argument {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.0.to_string_lossy().contains("://") { f.write_str("a URL") } else { self.0.fmt(f) }
    }
}

impl Argument {
    pub(super) fn url(&self) -> Option<&str> {
        let is_http =
            |scheme: &str| ["http", "https"].iter().any(|s| s.eq_ignore_ascii_case(scheme));
        self.0.to_str().filter(|text| text.split_once("://").is_some_and(|(s, _)| is_http(s)))
    }
}

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) format: Option<Format>,
    pub(super) default_format: Format,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) replaces_bad_bytes: bool,
    pub(super) split: Option<Vec<String>>,
    pub(super) content: String,
    pub(super) recognize_exports: bool,
    pub(super) inspects: bool,
    pub(super) keeps_whitespace: bool,
    pub(super) sorts_by_path: bool,
    pub(super) follows: bool,
    /// The job was begun with positions of version 1, so files must be cut up as they were then.
    pub(super) is_version_1: bool,
    /// The version of the job's positions. Before 3, a workbook was a document unless an option said
    /// otherwise, merged cells were empty, and folders gave no columns.
    pub(super) version: u32,
    /// The only input is one file that is named, and no archive.
    pub(super) has_lone_file: bool,
    pub(super) table: TableOptions,
    pub(super) lines: LineOptions,
    pub(super) sheet: Option<String>,
    pub(super) hidden: Policy,
    pub(super) symlinks: Policy,
    pub(super) excluded: Vec<PathBuf>,
    pub(super) generate_ids: Option<bool>,
    pub(super) bundle: Option<String>,
    pub(super) origin: bool,
    /// What some of the arguments stand for.
    pub(super) remote: Vec<(PathBuf, Vec<Arc<dyn RemoteFile>>)>,
    #[cfg(feature = "http")]
    pub(super) connection: es_pipe_client::ConnectionOptions,
}

impl Options {
    pub(super) fn new() -> Self {
        Self {
            format: None,
            default_format: Format::Text,
            encoding: None,
            replaces_bad_bytes: false,
            split: None,
            content: "body".into(),
            recognize_exports: true,
            inspects: true,
            keeps_whitespace: false,
            sorts_by_path: false,
            follows: false,
            is_version_1: false,
            version: VERSION,
            has_lone_file: false,
            table: TableOptions::default(),
            lines: LineOptions::default(),
            sheet: None,
            hidden: Policy::Skip,
            symlinks: Policy::Skip,
            excluded: Vec::new(),
            generate_ids: None,
            bundle: None,
            origin: false,
            remote: Vec::new(),
            #[cfg(feature = "http")]
            connection: es_pipe_client::ConnectionOptions::default(),
        }
    }

    pub(super) fn for_version(&self, version: u32) -> Self {
        let options = Self { version, ..self.clone() };
        match version {
            1 => Self { is_version_1: true, inspects: false, sorts_by_path: true, ..options },
            _ => options,
        }
    }

    /// Whether a workbook gives rows, if it is one table, though no option asks for them.
    pub(super) fn prefers_rows(&self) -> bool {
        cfg!(feature = "sheets") && self.has_lone_file && self.inspects && self.version >= 3
    }

    pub(super) fn table_manner(&self) -> Manner {
        let Self { keeps_whitespace, inspects, is_version_1, .. } = *self;
        Manner {
            keeps_whitespace,
            inspects,
            is_version_1,
            interprets: inspects && self.version > 2,
        }
    }

    /// Saved jobs depend on this text, so a new option may appear in it only when it is set.
    ///
    /// `inspects` and `sorts_by_path` never do, since jobs were saved that way before they were
    /// options. A position's hash notices if they make a difference.
    pub(super) fn identity(&self, inputs: &[String]) -> String {
        let formats = [self.format.map(Format::name), Some(self.default_format.name())];
        let encoding = self.encoding.map(Encoding::name);
        let reading = json!([formats, encoding, self.split, self.content, self.recognize_exports]);
        let finding = [self.hidden, self.symlinks].map(|policy| policy == Policy::Include);
        let marking = json!([self.generate_ids, self.bundle, self.origin]);
        let TableOptions { delimiter, header_line, types, empty, expand_dots, .. } = &self.table;
        let types: Vec<_> = types.iter().map(|(column, kind)| format!("{column}={kind}")).collect();
        let table = json!([delimiter, header_line, types, empty.name(), expand_dots]);
        let mut identity = json!(["files", inputs, reading, table, finding, marking]).to_string();
        identity.extend(self.keeps_whitespace.then_some(" whitespace"));
        identity.extend(self.table.decimal_mark.map(|mark| format!(" decimals{mark}")));
        let later = [
            ("columns", json!(self.table.columns)),
            ("quoting", json!(self.table.quoting)),
            ("sheet", json!(self.sheet)),
            ("start", json!(self.lines.record_start.as_ref().map(|start| start.as_str()))),
            ("time", json!(self.lines.time.as_ref().map(|time| time.as_str()))),
            ("follow", json!(self.follows.then_some(true))),
            ("zone", json!(self.table.time_zone.as_ref().map(|zone| &zone.name))),
            ("replace", json!(self.replaces_bad_bytes.then_some(true))),
        ];
        let set = later.iter().filter(|(_, value)| !value.is_null());
        identity.extend(set.map(|(name, value)| format!(" {name}={value}")));
        identity
    }
}
