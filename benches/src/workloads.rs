//! The input files. All are made from the same seeded logs, and number their documents from 0.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use es_pipe_testkit::log_lines;
use serde_json::Value;

/// The seed of the logs.
pub const SEED: u64 = 1;

/// With a log line's message, these make a document of 200 KB.
const LINES_IN_A_LARGE_DOCUMENT: usize = 3200;
/// With a log line's message, these make a page of 4 KB.
const LINES_IN_A_PAGE: usize = 60;

const CSV_COLUMNS: [(&str, &str); 14] = [
    ("timestamp", "/@timestamp"),
    ("message", "/message"),
    ("level", "/log/level"),
    ("offset", "/log/offset"),
    ("path", "/log/file/path"),
    ("host", "/host/name"),
    ("service", "/service/name"),
    ("method", "/http/request/method"),
    ("status", "/http/response/status_code"),
    ("bytes", "/http/response/bytes"),
    ("ip", "/source/ip"),
    ("trace", "/trace/id"),
    ("sequence", "/event/sequence"),
    ("duration", "/event/duration"),
];

/// The kinds of input.
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    /// NDJSON with lines of about 520 bytes.
    Logs,
    /// The same, each led by an `_id`.
    LogsWithIds,
    /// Fourteen of the logs' fields.
    Csv,
    /// The logs as one line.
    JsonArray,
    /// NDJSON with lines of about 200 KB.
    LargeDocuments,
    /// Logs, with one more line of this many bytes in their middle.
    LogsAroundALongLine(usize),
    /// Pages of about 4 KB, with front matter.
    MarkdownFiles,
}

/// An input in the working folder.
#[derive(Debug, Clone)]
pub struct Workload {
    /// A file's name, or a glob.
    pub input: String,
    /// How many documents should arrive.
    pub documents: usize,
    /// Its size on disk.
    pub bytes: u64,
}

impl Workload {
    /// Writes the input into `folder`, unless it is there from an earlier row.
    pub fn make(shape: Shape, documents: usize, folder: &Path) -> Result<Self> {
        let input = match shape {
            Shape::Logs => format!("logs-{documents}.ndjson"),
            Shape::LogsWithIds => format!("ids-{documents}.ndjson"),
            Shape::Csv => format!("logs-{documents}.csv"),
            Shape::JsonArray => format!("logs-{documents}.json"),
            Shape::LargeDocuments => format!("large-{documents}.ndjson"),
            Shape::LogsAroundALongLine(bytes) => format!("long-{documents}-{bytes}.ndjson"),
            Shape::MarkdownFiles => {
                let bytes = write_pages(documents, &folder.join("pages"))?;
                return Ok(Self { input: "pages/*.md".into(), documents, bytes });
            }
        };
        let path = folder.join(&input);
        if !path.exists() {
            let mut file = BufWriter::with_capacity(1 << 20, File::create(&path)?);
            write(shape, documents, &mut file)?;
            // Or the kernel would be writing it out during the first runs.
            file.into_inner()?.sync_all()?;
        }
        Ok(Self { input, documents, bytes: path.metadata()?.len() })
    }
}

fn write(shape: Shape, documents: usize, out: &mut impl Write) -> Result<()> {
    let logs = log_lines(SEED).take(documents);
    match shape {
        Shape::LogsWithIds => {
            for (number, line) in logs.enumerate() {
                writeln!(out, r#"{{"_id":"log-{number:012}",{}"#, &line[1..])?;
            }
        }
        Shape::Csv => {
            writeln!(out, "{}", CSV_COLUMNS.map(|(name, _)| name).join(","))?;
            for line in logs {
                let log: Value = serde_json::from_str(&line)?;
                // No value holds a quote, so JSON's quoting is CSV's.
                let cells = CSV_COLUMNS.map(|(_, path)| log.pointer(path).map(Value::to_string));
                let cells: Option<Vec<_>> = cells.into_iter().collect();
                writeln!(out, "{}", cells.context("the logs lack a column's field")?.join(","))?;
            }
        }
        Shape::JsonArray => {
            for (number, line) in logs.enumerate() {
                write!(out, "{}{line}", if number == 0 { '[' } else { ',' })?;
            }
            writeln!(out, "]")?;
        }
        Shape::LargeDocuments => {
            let mut messages = messages();
            for number in 0..documents {
                let text: Vec<_> = messages.by_ref().take(LINES_IN_A_LARGE_DOCUMENT).collect();
                writeln!(out, r#"{{"sequence":{number},"text":"{}"}}"#, text.join(". "))?;
            }
        }
        Shape::LogsAroundALongLine(bytes) => {
            for (number, line) in logs.enumerate() {
                if number == documents / 2 {
                    writeln!(out, r#"{{"text":"{}"}}"#, "x".repeat(bytes))?;
                }
                writeln!(out, "{line}")?;
            }
        }
        Shape::Logs | Shape::MarkdownFiles => {
            for line in logs {
                writeln!(out, "{line}")?;
            }
        }
    }
    Ok(())
}

fn write_pages(count: usize, folder: &Path) -> Result<u64> {
    fs::create_dir_all(folder)?;
    let mut messages = messages();
    let mut bytes = 0;
    for number in 0..count {
        let list: Vec<_> = messages.by_ref().take(LINES_IN_A_PAGE).collect();
        let page = format!(
            "---\ntitle: Incident {number}\nsequence: {number}\ntags: [web, on-call]\n---\n\
             # Incident {number}\n\nThese requests were \"slow\":\n\n- {}\n",
            list.join("\n- ")
        );
        bytes += page.len() as u64;
        fs::write(folder.join(format!("incident-{number}.md")), page)?;
    }
    Ok(bytes)
}

/// The logs' messages. They repeat, but too far apart for gzip to notice.
fn messages() -> impl Iterator<Item = String> {
    let message = |line: String| line.split('"').nth(7).map(str::to_owned);
    log_lines(SEED).take(10_000).filter_map(message).collect::<Vec<_>>().into_iter().cycle()
}
