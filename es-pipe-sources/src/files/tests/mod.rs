//! Files as people save them, through the public API.

mod archives;
mod datasets;
mod follow;
mod jobs;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod sheets;
mod stray_bytes;
mod tables;
mod text;
mod workbooks;
mod zones;

use std::io::Write;
use std::sync::{Arc, Mutex};

use es_pipe_core::{ErrorKind, Event, MemoryCheckpoint, MemorySink, Pipeline, Remedy, contract};
use serde_json::{Value, json};

use super::*;

#[derive(Debug, Default)]
struct Read {
    lines: Vec<String>,
    /// Each rejection as `line: reason`, and then the error that ended the run, if one did.
    complaints: Vec<String>,
}

fn read_with(
    name: &str,
    content: impl AsRef<[u8]>,
    options: impl FnOnce(FileSourceBuilder) -> FileSourceBuilder,
) -> Read {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let source = options(FileSource::builder([folder.path().join(name)])).build().unwrap();
    // The smallest buffers, so that records straddle them.
    let sink = MemorySink::new();
    let complaints = Arc::new(Mutex::new(Vec::new()));
    let run =
        Pipeline::new(source, sink.clone()).observe(noting(&complaints)).memory(64 << 10).run();
    let result = tokio::runtime::Runtime::new().unwrap().block_on(run);
    let mut complaints = complaints.lock().unwrap().clone();
    let failure = result.err().filter(|error| error.kind() != ErrorKind::Rejected);
    complaints.extend(failure.map(|error| format!("{error:?}")));
    Read { lines: sink.lines(), complaints }
}

/// An observer that notes each rejected record and input, with its remedies.
fn noting(complaints: &Arc<Mutex<Vec<String>>>) -> impl Fn(&Event<'_>) + Send + Sync + use<> {
    let complaints = Arc::clone(complaints);
    move |event| {
        let (place, reason, remedies) = match *event {
            Event::Rejected(it) => {
                (it.location().line().unwrap().to_string(), it.reason(), it.remedies())
            }
            Event::InputRejected { input, reason, remedies, .. } => {
                (input.into(), reason, remedies)
            }
            _ => return,
        };
        let remedies: Vec<_> = remedies.iter().map(Remedy::to_string).collect();
        complaints.lock().unwrap().push(format!("{place}: {reason}; {}", remedies.join(", or ")));
    }
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Read {
    read_with(name, content, |builder| builder)
}

impl Read {
    #[track_caller]
    fn gives(self, lines: &[&str], complaints: &[&str]) {
        assert_eq!(self.lines, lines, "{:?}", self.complaints);
        let is_each_made =
            self.complaints.iter().zip(complaints).all(|(made, wanted)| made.contains(wanted));
        assert!(is_each_made && self.complaints.len() == complaints.len(), "{:?}", self.complaints);
    }

    fn values(self) -> Vec<Value> {
        assert_eq!(self.complaints, [""; 0]);
        self.lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// `a\nb\n`, as `xz` and `bzip2` write it.
const XZ: &[u8] = b"\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x16\x00\x00\
    \x00\x74\x2f\xe5\xa3\x01\x00\x03\x61\x0a\x62\x0a\x00\x44\x8e\x2c\xb5\xad\xa0\
    \xcd\xac\x00\x01\x1c\x04\x6f\x2c\x9c\xc1\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\
    \x04\x59\x5a";
const BZIP2: &[u8] =
    b"\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x3c\x85\x41\x12\x00\x00\x01\x41\x00\
    \x00\x10\x30\x00\x20\x00\x30\xcc\x0c\x7a\x82\x71\x77\x24\x53\x85\x09\x03\xc8\
    \x54\x11\x20";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
