//! A file source's options, checked once.

use std::path::PathBuf;
use std::sync::Arc;

use encoding_rs::Encoding;
use es_pipe_core::{Error, Remedy, Result};

use super::format::Format;
use super::lines::LineOptions;
use super::options::{Argument, Options, Policy};
use super::remote::RemoteFile;
use super::source::FileSource;
use super::table::{CellType, EmptyCells};
use super::zone::GivenZone;
use super::{discover, follow, json};

/// The options of a [`FileSource`], from [`FileSource::builder`].
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct FileSourceBuilder {
    arguments: Vec<Argument>,
    encoding: Option<String>,
    split: Option<String>,
    record_start: Option<String>,
    time_pattern: Option<String>,
    time_zone: Option<String>,
    options: Options,
}

impl FileSource {
    /// A source for one path, glob or URL, with default options. See [`FileSourceBuilder::build`].
    ///
    /// # Errors
    /// If it names no file.
    pub fn new(input: impl Into<PathBuf>) -> Result<Self> {
        Self::builder([input]).build()
    }

    /// The options for reading these paths, globs and URLs, in this order. In a glob, only `*` and
    /// `**` are special.
    pub fn builder(inputs: impl IntoIterator<Item: Into<PathBuf>>) -> FileSourceBuilder {
        FileSourceBuilder {
            arguments: inputs.into_iter().map(|input| Argument(input.into())).collect(),
            encoding: None,
            split: None,
            record_start: None,
            time_pattern: None,
            time_zone: None,
            options: Options::new(),
        }
    }
}

impl FileSourceBuilder {
    /// Reads every input as this, whatever its name, and recognises no export.
    pub fn format(mut self, format: Format) -> Self {
        self.options.format = Some(format);
        self
    }

    /// The format of a file whose extension is unknown. The default is [`Format::Text`], unless the
    /// file is [found](Self::inspect_contents) to hold records.
    pub fn default_format(mut self, format: Format) -> Self {
        self.options.default_format = format;
        self
    }

    /// The encoding of text without a byte-order mark, such as `windows-1252`. The default is UTF-8.
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// Whether bytes that are not valid UTF-8, and NULs in a line, become U+FFFD. By default their
    /// record is rejected.
    pub fn replace_bad_bytes(mut self, replace: bool) -> Self {
        self.options.replaces_bad_bytes = replace;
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

    /// Whether JSON whose opening records fit exactly is read as another tool's export or as a
    /// search reply, which is the default.
    pub fn recognize_exports(mut self, recognize: bool) -> Self {
        self.options.recognize_exports = recognize;
        self
    }

    /// Whether what a file holds may overrule what its name suggests, which is the default. Without
    /// this, a log is one text, a workbook is one document, an archive is not opened, a table's first
    /// row is its header whatever it looks like, folders named `shop=a` give no column, and only
    /// bulk and elasticdump files are recognised.
    pub fn inspect_contents(mut self, inspect: bool) -> Self {
        self.options.inspects = inspect;
        self
    }

    /// Whether all files are read in order of path. By default the arguments keep their order, and
    /// only what a glob or a folder finds is sorted.
    pub fn sort_by_path(mut self, sort: bool) -> Self {
        self.options.sorts_by_path = sort;
        self
    }

    /// Whether to read on as the files grow, are rotated or appear, so that the input never ends.
    /// They must be local, and hold plain lines or NDJSON.
    pub fn follow(mut self, follow: bool) -> Self {
        self.options.follows = follow;
        self
    }

    /// A regular expression for the lines that start a log's records, such as `^\S`. Any other line
    /// continues the record before it, as a stack trace does.
    pub fn record_start(mut self, pattern: impl Into<String>) -> Self {
        self.record_start = Some(pattern.into());
        self
    }

    /// How a log spells its times: `iso8601`, or a `strftime` pattern. The first such time in a
    /// record becomes its `@timestamp`, and a record with none is rejected.
    pub fn time_pattern(mut self, pattern: impl Into<String>) -> Self {
        self.time_pattern = Some(pattern.into());
        self
    }

    /// The zone of a log's or a table's times that have none, such as `Europe/Berlin` or `+02:00`.
    /// It also settles an abbreviation with several meanings, such as `CST`. The default is UTC.
    pub fn time_zone(mut self, zone: impl Into<String>) -> Self {
        self.time_zone = Some(zone.into());
        self
    }

    /// Reads the rows of each spreadsheet's sheet with this name, or else this number from 1.
    pub fn sheet(mut self, name: impl Into<String>) -> Self {
        self.options.sheet = Some(name.into());
        self
    }

    /// Names the columns of a table that has no header. With a [`header_row`](Self::header_row), they
    /// take the place of its names.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.table.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Whether quotes enclose a table's cells, or are text like any other. By default they enclose
    /// them, and lines that stray quotes would explain as well are rejected.
    pub fn quoting(mut self, quoting: bool) -> Self {
        self.options.table.quoting = Some(quoting);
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

    /// Says which files one of the inputs stands for, such as the objects that a glob finds in a
    /// bucket. They are read in this order.
    pub fn remote(mut self, input: impl Into<PathBuf>, files: Vec<Arc<dyn RemoteFile>>) -> Self {
        self.options.remote.push((input.into(), files));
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
        let Self { arguments, encoding, split, record_start, time_pattern, time_zone, mut options } =
            self;
        if options.content.is_empty() || options.content.contains('.') {
            let error =
                Error::usage("the field for a document's text needs a name with no dot in it");
            return Err(error.with_remedy(Remedy::Set("content_field")));
        }
        options.table.check()?;
        options.table.time_zone = time_zone.as_deref().map(GivenZone::new).transpose()?;
        options.lines = LineOptions::new(record_start.as_deref(), time_pattern.as_deref())?;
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
        options.has_lone_file = !found.is_collection;
        if options.follows {
            follow::check(&found, &options)?;
        }
        Ok(FileSource::from_parts(Arc::new(found), Arc::new(options)))
    }
}
