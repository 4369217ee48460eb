//! The flags for reading files, stdin and URLs.

use es_pipe::sources::{CellType, EmptyCells, FileSourceBuilder, Policy};
use es_pipe::{Error, FileSource, Format, Result};

use crate::invocation::{Change, Given, Program};
use crate::run::Session;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Input from files, stdin or URLs")]
pub(crate) struct FileInputArgs {
    /// Read every input as ndjson, json, bulk, changes, elasticdump, mongoexport, csv, tsv, sheet,
    /// parquet, lines, text, markdown, yaml, toon or office [default: by its name] (or else by its start)
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    /// Encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// Put U+FFFD in place of bytes that are not valid UTF-8, instead of rejecting their record
    #[arg(long)]
    replace_bad_bytes: bool,

    /// Zone of a log's or table's times that name none, such as Europe/Berlin or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,

    /// Take the documents from the array or map at this JSON Pointer
    #[arg(long, value_name = "POINTER")]
    split: Option<String>,

    /// Field under `content` for a document's text
    #[arg(long, value_name = "NAME", default_value = "body")]
    content: String,

    /// Make ids from each record's file and place; false leaves them to the server, unless there is
    /// a checkpoint [default: true for several inputs, a glob or a folder]
    #[arg(long, value_name = "true|false", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    generate_id: Option<bool>,

    /// Name that sets this project's generated ids apart [default: the Git checkout's, or the parent folder's]
    #[arg(long, value_name = "NAME")]
    bundle: Option<String>,

    /// Add an `origin` field to data records, as documents have
    #[arg(long)]
    origin: bool,

    /// What a glob or folder does with hidden files
    #[arg(long, value_name = "HOW", ignore_case = true, default_value = "skip")]
    hidden: Hidden,

    /// What a glob or folder does with symbolic links
    #[arg(long, value_name = "HOW", ignore_case = true, default_value = "skip")]
    symlinks: Symlinks,

    #[command(flatten)]
    table: TableArgs,

    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Input from plain logs")]
struct LogArgs {
    /// Regular expression for the lines that start a record, such as '^\S'; others join the one before
    #[arg(long, value_name = "REGEX")]
    record_start: Option<String>,

    /// Take @timestamp from each record: iso8601, or a pattern such as '%d/%b/%Y:%H:%M:%S %z'
    #[arg(long, value_name = "PATTERN")]
    time_pattern: Option<String>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Input from CSV, TSV and spreadsheets")]
struct TableArgs {
    /// Read the rows of the sheet with this name or number [default: the only one, with --format sheet, or for a workbook on its own]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// Names for the columns of a table with no header, or in place of those of --header-row
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,

    /// Whether quotes enclose cells, or are plain text [default: worked out]
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    quoting: Option<bool>,

    /// Character between cells, or `tab` [default: worked out]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// Line that holds the header, from 1 [default: worked out]
    #[arg(long, value_name = "LINE")]
    header_row: Option<u64>,

    /// Columns that are not text, as in qty=int,price=float,paid=bool,when=date
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = column_type, value_delimiter = ',')]
    types: Vec<(String, CellType)>,

    /// The . or , before decimals in typed columns; the other then marks thousands [default: worked out]
    #[arg(long, value_name = "CHAR")]
    decimal_mark: Option<char>,

    /// What an empty cell becomes
    #[arg(long, value_name = "HOW", ignore_case = true, default_value = "keep")]
    empty: Empty,

    /// Make a column named a.b a nested object
    #[arg(long)]
    expand_dots: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Hidden {
    Include,
    Fail,
    Skip,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Symlinks {
    Follow,
    Fail,
    Skip,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Empty {
    Keep,
    Null,
    Omit,
}

impl FileInputArgs {
    pub(crate) fn change(&self, session: &Session) -> impl Change<FileSourceBuilder> + use<> {
        let args = self.clone();
        let session = session.clone();
        move |builder| args.apply(builder, &session)
    }

    /// Whether a record that still has no id gets one before it is sent. espipe gives it none.
    pub(crate) fn derives_ids(&self, session: &Session) -> bool {
        self.generate_id.unwrap_or(session.program() != Program::Espipe)
    }

    fn apply(&self, builder: FileSourceBuilder, session: &Session) -> FileSourceBuilder {
        let is_espipe = session.program() == Program::Espipe;
        let table = &self.table;
        let run = session.args();
        // A path such as `_id.$oid` needs MongoDB's wrappers where they are.
        let unwraps_by_hand = run.transforms.id_field.as_ref().is_some_and(|it| it.contains(".$"));
        let mut builder = builder
            .content_field(&self.content)
            .replace_bad_bytes(self.replace_bad_bytes)
            .origin(self.origin || is_espipe)
            .recognize_exports(!is_espipe)
            .inspect_contents(!is_espipe && !unwraps_by_hand)
            .sort_by_path(is_espipe)
            .keep_whitespace(is_espipe)
            .expand_dots(table.expand_dots)
            .hidden(match self.hidden {
                Hidden::Include => Policy::Include,
                Hidden::Fail => Policy::Fail,
                Hidden::Skip => Policy::Skip,
            })
            .symlinks(match self.symlinks {
                Symlinks::Follow => Policy::Include,
                Symlinks::Fail => Policy::Fail,
                Symlinks::Skip => Policy::Skip,
            })
            .empty_cells(match table.empty {
                Empty::Keep => EmptyCells::Keep,
                Empty::Null => EmptyCells::Null,
                Empty::Omit => EmptyCells::Omit,
            });
        if let Some(format) = self.format {
            builder = builder.format(format);
        }
        if let Some(encoding) = &self.encoding {
            builder = builder.encoding(encoding);
        }
        if let Some(time_zone) = &self.time_zone {
            builder = builder.time_zone(time_zone);
        }
        if let Some(split) = &self.split {
            builder = builder.split(split);
        }
        if let Some(generate_id) = self.generate_id {
            builder = builder.generate_ids(generate_id);
        }
        if let Some(bundle) = &self.bundle {
            builder = builder.bundle(bundle);
        }
        if let Some(record_start) = &self.log.record_start {
            builder = builder.record_start(record_start);
        }
        if let Some(time_pattern) = &self.log.time_pattern {
            builder = builder.time_pattern(time_pattern);
        }
        if let Some(sheet) = &table.sheet {
            builder = builder.sheet(sheet);
        }
        if let Some(quoting) = table.quoting {
            builder = builder.quoting(quoting);
        }
        if !table.columns.is_empty() {
            builder = builder.columns(&table.columns);
        }
        if let Some(delimiter) = table.delimiter {
            builder = builder.delimiter(delimiter);
        }
        if let Some(decimal_mark) = table.decimal_mark {
            builder = builder.decimal_mark(decimal_mark);
        }
        if let Some(header_row) = table.header_row {
            builder = builder.header_row(header_row);
        }
        for (name, kind) in &table.types {
            builder = builder.column_type(name, kind.clone());
        }
        if let Some(checkpoint) = &run.checkpoint {
            builder = builder.exclude(checkpoint.trim_start_matches("sqlite://"));
        }
        if let Some(report) = &run.report {
            builder = builder.exclude(report);
        }
        if let Some(rejects) = &run.rejects {
            builder = builder.exclude(rejects);
        }
        builder
    }

    /// Refuses flags that none of the input's files could use.
    pub(crate) fn check(&self, source: &FileSource, given: &Given) -> Result<()> {
        let has = |wanted: &[Format]| {
            source.formats().any(|format| format.is_none_or(|format| wanted.contains(&format)))
        };
        let table_flags = given.flags_of::<TableArgs>().map(|flag| match flag {
            "sheet" => (flag, &[Format::Sheet][..], "spreadsheets"),
            "delimiter" | "quoting" => (flag, &[Format::Csv, Format::Tsv][..], "CSV and TSV"),
            _ => (flag, &[Format::Csv, Format::Tsv, Format::Sheet][..], "CSV and TSV, or a sheet"),
        });
        let log_flags =
            given.flags_of::<LogArgs>().map(|flag| (flag, &[Format::Lines][..], "plain logs"));
        if let Some((flag, _, inputs)) =
            table_flags.chain(log_flags).find(|(_, formats, _)| !has(formats))
        {
            let message = format!("--{flag} applies only to {inputs} (see --format); leave it out");
            return Err(Error::usage(message));
        }
        let has_times =
            self.log.time_pattern.is_some() || has(&[Format::Csv, Format::Tsv, Format::Sheet]);
        if self.time_zone.is_some() && !has_times {
            return Err(Error::usage(
                "--time-zone applies only to CSV, TSV, a sheet, or a plain log with --time-pattern",
            ));
        }
        if self.split.is_some() && !has(&[Format::Json, Format::Ndjson]) {
            return Err(Error::usage(
                "--split applies only to JSON; leave it out, or pass --format json",
            ));
        }
        Ok(())
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.as_bytes()) {
        ("tab" | "\\t", _) => Ok(b'\t'),
        (_, &[byte]) => Ok(byte),
        _ => Err("write one character, such as ';', or tab"),
    }
}

fn column_type(text: &str) -> Result<(String, CellType)> {
    let (column, kind) =
        text.rsplit_once('=').ok_or_else(|| Error::usage("write COLUMN=TYPE, such as qty=int"))?;
    Ok((column.trim().into(), kind.parse()?))
}
