//! A temporary copy of an input that can be read only once.
//!
//! Each record or rejection is two lines: a [`Head`], and the document or the rejection's entry.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::sync::Arc;

use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{
    Action, Batch, Error, ErrorKind, Location, Record, Rejection, Result, Source, SourceContext,
    SourceInfo, async_trait,
};
use serde::{Deserialize, Serialize};

const BATCH_BYTES: usize = 1 << 20;

type Text<'a> = Option<Cow<'a, str>>;

/// The input, line, id, routing, index, action, whether it is a change, and the reason for a
/// rejection.
#[derive(Serialize, Deserialize)]
struct Head<'a>(
    Text<'a>,
    Option<u64>,
    Text<'a>,
    Text<'a>,
    Text<'a>,
    Option<Action>,
    bool,
    Text<'a>,
);

/// Yields what its [`Recorder`] saw. The file has no name, so it goes however the process ends.
pub(super) struct Spool {
    file: Arc<File>,
    info: SourceInfo,
    reader: Option<BufReader<Arc<File>>>,
}

pub(super) struct Recorder {
    source: Box<dyn Source>,
    file: Arc<File>,
}

impl Spool {
    pub(super) fn new(info: SourceInfo) -> Result<Self> {
        let file = Arc::new(tempfile::tempfile().map_err(cannot_spool)?);
        Ok(Self { file, info: as_one_pass(&info), reader: None })
    }

    /// Another reading of the same file, for when this one has ended.
    pub(super) fn again(&self) -> Self {
        Self { file: self.file.clone(), info: self.info.clone(), reader: None }
    }

    pub(super) fn record(&self, source: Box<dyn Source>) -> Recorder {
        Recorder { source, file: self.file.clone() }
    }
}

fn as_one_pass(info: &SourceInfo) -> SourceInfo {
    SourceInfo::new(info.name()).with_deletes(info.gives_deletes())
}

fn cannot_spool(cause: io::Error) -> Error {
    let message = "cannot keep the data in a temporary file; point TMPDIR at a folder with room";
    Error::new(ErrorKind::Output, message).with_source(cause)
}

#[async_trait]
impl Source for Recorder {
    fn info(&self) -> SourceInfo {
        as_one_pass(&self.source.info())
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.source.open(context).await
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(batch) = self.source.read().await? else { return Ok(None) };
        let mut file = self.file.clone();
        let write = move || {
            let (text, copy) = encode(batch)?;
            file.write_all(&text).map_err(cannot_spool)?;
            Ok(Some(copy))
        };
        spawn_blocking(write).await?
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}

/// The batch's lines, and the batch without its wish to hear of delivery: a check delivers nothing.
fn encode(batch: Batch) -> Result<(Vec<u8>, Batch)> {
    let mut text = Vec::new();
    let mut copy = Batch::new();
    copy.reject_inputs_of(&batch);
    for item in batch {
        let (record, reason) = match &item {
            Ok(record) => (Cow::Borrowed(record), None),
            Err(rejection) => (Cow::Owned(rejection.to_entry()), Some(rejection.reason().into())),
        };
        let input = record.location().input().map(Cow::from);
        let line = record.location().line();
        let id = record.id().map(Cow::from);
        let routing = record.routing().map(Cow::from);
        let index = record.index().map(Cow::from);
        serde_json::to_writer(
            &mut text,
            &Head(input, line, id, routing, index, record.action(), record.is_change(), reason),
        )?;
        for part in [b"\n", record.json(), b"\n"] {
            text.extend_from_slice(part);
        }
        match item {
            Ok(record) => copy.push(record),
            Err(rejection) => copy.reject(rejection),
        }
    }
    Ok((text, copy))
}

#[async_trait]
impl Source for Spool {
    fn info(&self) -> SourceInfo {
        self.info.clone()
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        context.expect_work(self.file.metadata()?.len());
        self.file.rewind()?;
        self.reader = Some(BufReader::with_capacity(64 << 10, self.file.clone()));
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(mut reader) = self.reader.take() else { return Ok(None) };
        let (batch, reader) = spawn_blocking(move || (decode(&mut reader), reader)).await?;
        self.reader = Some(reader);
        Ok(Some(batch?).filter(|batch| !batch.is_empty()))
    }
}

fn decode(reader: &mut impl BufRead) -> Result<Batch> {
    let mut batch = Batch::new();
    let mut bytes = 0;
    let mut head = Vec::new();
    while bytes < BATCH_BYTES && reader.read_until(b'\n', &mut head)? > 0 {
        let mut text = Vec::new();
        bytes += head.len() + reader.read_until(b'\n', &mut text)?;
        text.pop();
        let Head(input, line, id, routing, index, action, is_change, reason) =
            serde_json::from_slice(&head)?;
        head.clear();
        let location =
            input.map(|input| Location::new(input, line.unwrap_or(0))).unwrap_or_default();
        let mut record = Record::from_document(text)?.at(location.clone());
        match reason {
            Some(reason) => batch.reject(rejection(&record, &reason).at(location)),
            None => {
                record.set_id(id.map(Cow::into_owned));
                record.set_routing(routing.map(Cow::into_owned));
                record.set_index(index.map(Cow::into_owned));
                record.set_action(action);
                record.set_change(is_change);
                batch.push(record);
            }
        }
    }
    Ok(batch.covering(bytes as u64))
}

fn rejection(entry: &Record, reason: &str) -> Rejection {
    match (entry.text("text"), Record::parse(entry.bytes().clone())) {
        (Some(text), _) => Rejection::of_text(text.into_owned(), reason),
        (None, Ok(record)) => Rejection::of_record(record, reason),
        (None, Err(rejection)) => rejection,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_and_rejections_come_back_as_they_went_in() {
        let sample = || {
            let mut batch = Batch::new();
            let lines: [&[u8]; 4] =
                [br#"{"_id":"a\n","_routing":"r","n":1.10}"#, b"{\"a\":\n 1}", b"nope", b"{\"\xff"];
            for (line, text) in (1..).zip(lines) {
                batch.parse(text, Location::new("stdin", line));
            }
            let record = Record::parse(r#"{"_id":"b"}"#).unwrap();
            batch.reject(Rejection::of_record(record.clone(), "unfit"));
            let mut delete = record;
            delete.set_action(Some(Action::Delete));
            batch.push(delete);
            batch
        };
        let entries = |batch: Batch| -> Vec<_> {
            let entry = |item: Result<Record, Rejection>| {
                item.map_or_else(|it| it, |record| Rejection::of_record(record, "")).to_entry()
            };
            batch.into_iter().map(|item| entry(item).bytes().clone()).collect()
        };
        let (text, copy) = encode(sample()).unwrap();
        assert_eq!(entries(copy), entries(sample()));
        assert_eq!(entries(decode(&mut &text[..]).unwrap()), entries(sample()));
    }
}
