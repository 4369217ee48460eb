//! A file source's options, checked once.

use std::path::PathBuf;

use encoding_rs::Encoding;
use es_pipe_core::{Error, Result};
use serde_json::json;

use super::discover::{self, Policy};
use super::table::TableOptions;
use super::{CellType, EmptyCells, FileSource, Format, json};

/// The options of a [`FileSource`], from [`FileSource::builder`].
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct FileSourceBuilder {
    arguments: Vec<Argument>,
    encoding: Option<String>,
    split: Option<String>,
    options: Options,
}

/// A path, glob or URL as it was given. `Debug` leaves out what may be a URL's secret.
#[derive(Clone)]
pub(super) struct Argument(pub(super) PathBuf);

impl std::fmt::Debug for Argument {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.url().is_some() { f.write_str("a URL") } else { self.0.fmt(f) }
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
    pub(super) split: Option<Vec<String>>,
    pub(super) content: String,
    pub(super) recognize_exports: bool,
    pub(super) keeps_whitespace: bool,
    pub(super) table: TableOptions,
    pub(super) hidden: Policy,
    pub(super) symlinks: Policy,
    pub(super) excluded: Vec<PathBuf>,
    pub(super) generate_ids: Option<bool>,
    pub(super) bundle: Option<String>,
    pub(super) origin: bool,
    #[cfg(feature = "http")]
    pub(super) connection: es_pipe_client::ConnectionOptions,
}

impl FileSourceBuilder {
    pub(super) fn new(arguments: Vec<Argument>) -> Self {
        let options = Options {
            format: None,
            default_format: Format::Text,
            encoding: None,
            split: None,
            content: "body".into(),
            recognize_exports: true,
            keeps_whitespace: false,
            table: TableOptions::default(),
            hidden: Policy::Skip,
            symlinks: Policy::Skip,
            excluded: Vec::new(),
            generate_ids: None,
            bundle: None,
            origin: false,
            #[cfg(feature = "http")]
            connection: es_pipe_client::ConnectionOptions::default(),
        };
        Self { arguments, encoding: None, split: None, options }
    }

    /// Reads every input as this, whatever its name, and recognises no export.
    pub fn format(mut self, format: Format) -> Self {
        self.options.format = Some(format);
        self
    }

    /// The format of a file whose extension is unknown. The default is [`Format::Text`].
    pub fn default_format(mut self, format: Format) -> Self {
        self.options.default_format = format;
        self
    }

    /// The encoding of text without a byte-order mark, such as `windows-1252`. The default is UTF-8.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// Takes the documents from the array or map at this JSON Pointer. A map's key becomes the
    /// field `id`.
    pub fn split(mut self, pointer: impl Into<String>) -> Self {
        self.split = Some(pointer.into());
        self
    }

    /// Names the field under `content` that holds a document's text. The default is `body`.
    pub fn content_field(mut self, name: impl Into<String>) -> Self {
        self.options.content = name.into();
        self
    }

    /// Whether JSON whose opening records fit exactly is read as a bulk or elasticdump file, which
    /// is the default.
    pub fn recognize_exports(mut self, recognize: bool) -> Self {
        self.options.recognize_exports = recognize;
        self
    }

    /// Whether a document's CRLF line ends, and the spaces around a table's names and after its
    /// delimiters, stay as they are. By default, such files give the clean file's records.
    pub fn keep_whitespace(mut self, keep: bool) -> Self {
        self.options.keeps_whitespace = keep;
        self
    }

    /// The point or comma before a table's decimals, which makes the other one a thousands mark.
    /// Without it, a typed cell that could be read both ways is rejected.
    pub fn decimal_mark(mut self, mark: char) -> Self {
        self.options.table.decimal_mark = Some(mark);
        self
    }

    /// The byte between a table's cells. By default it is worked out from the first rows.
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.options.table.delimiter = Some(delimiter);
        self
    }

    /// The line, from 1, that holds a table's header. By default a title above it is recognised.
    pub fn header_row(mut self, line: u64) -> Self {
        self.options.table.header_line = Some(line);
        self
    }

    /// Gives a table's column a type. A row whose cell does not fit is rejected.
    pub fn column_type(mut self, column: impl Into<String>, cell_type: CellType) -> Self {
        self.options.table.types.insert(column.into(), cell_type);
        self
    }

    /// What a table's empty cells become.
    pub fn empty_cells(mut self, empty: EmptyCells) -> Self {
        self.options.table.empty = empty;
        self
    }

    /// Whether a column named `a.b` becomes a nested object.
    pub fn expand_dots(mut self, expand: bool) -> Self {
        self.options.table.expand_dots = expand;
        self
    }

    /// What a glob or a folder does with names that start with a dot. The default skips them.
    pub fn hidden(mut self, policy: Policy) -> Self {
        self.options.hidden = policy;
        self
    }

    /// What a glob or a folder does with symbolic links. The default skips them.
    pub fn symlinks(mut self, policy: Policy) -> Self {
        self.options.symlinks = policy;
        self
    }

    /// Keeps a glob or a folder from finding this file, such as the job's own checkpoint.
    pub fn exclude(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.excluded.push(path.into());
        self
    }

    /// Whether a local file's records get ids made from the bundle, the path and their place, so
    /// that loading them again overwrites. It is on for several inputs, a glob or a folder.
    pub fn generate_ids(mut self, generate: bool) -> Self {
        self.options.generate_ids = Some(generate);
        self
    }

    /// The name that sets this project's generated ids apart. The default is the name of the Git
    /// checkout around the working folder, or else of that folder's parent.
    pub fn bundle(mut self, name: impl Into<String>) -> Self {
        self.options.bundle = Some(name.into());
        self
    }

    /// Whether data records get an `origin` field, as documents always do.
    pub fn origin(mut self, origin: bool) -> Self {
        self.options.origin = origin;
        self
    }

    /// How to reach inputs that are URLs.
    #[cfg(feature = "http")]
    pub fn connection(mut self, options: es_pipe_client::ConnectionOptions) -> Self {
        self.options.connection = options;
        self
    }

    /// Whether a [`format`](Self::format) is set.
    pub fn has_format(&self) -> bool {
        self.options.format.is_some()
    }

    /// Finds the files, and opens none yet. This blocks while it walks folders.
    ///
    /// # Errors
    /// If an option is unusable, a named file is missing, or a glob or folder has no file.
    pub fn build(self) -> Result<FileSource> {
        let Self { arguments, encoding, split, mut options } = self;
        if options.content.is_empty() || options.content.contains('.') {
            return Err(Error::usage("--content must be a field's name, with no dot in it"));
        }
        options.table.check()?;
        options.split = split.as_deref().map(json::parse_pointer).transpose()?;
        if let Some(label) = encoding {
            let encoding =
                Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                    let examples = "try utf-8, utf-16le, windows-1252 or shift_jis";
                    Error::usage(format!("{label:?} is not a known encoding; {examples}"))
                })?;
            // Decoding UTF-8 would replace bad bytes, where checking it rejects their record.
            options.encoding = Some(encoding).filter(|&encoding| encoding != encoding_rs::UTF_8);
        }
        let found = discover::find(&arguments, &options)?;
        Ok(FileSource::from_parts(found, options))
    }
}

impl Options {
    /// Saved jobs depend on this text, so a new option may appear in it only when it is set.
    pub(super) fn identity(&self, inputs: &[String]) -> String {
        let formats = [self.format.map(Format::name), Some(self.default_format.name())];
        let encoding = self.encoding.map(Encoding::name);
        let reading = json!([formats, encoding, self.split, self.content, self.recognize_exports]);
        let finding = [self.hidden, self.symlinks].map(|policy| policy == Policy::Include);
        let marking = json!([self.generate_ids, self.bundle, self.origin]);
        let mut identity =
            json!(["files", inputs, reading, self.table.identity(), finding, marking]).to_string();
        identity.extend(self.keeps_whitespace.then_some(" whitespace"));
        identity.extend(self.table.decimal_mark.map(|mark| format!(" decimals{mark}")));
        identity
    }
}
