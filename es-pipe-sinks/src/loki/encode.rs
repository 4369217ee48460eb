//! One stream's entries to a push body. No I/O.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::Bytes;
use es_pipe_client::Request;
use es_pipe_core::{Error, Result};
use libdeflater::{CompressionLvl, Compressor};
use prost::Message;
use serde_json::json;

use super::SECOND;
use super::entry::{Entry, StreamName};
use super::options::PushMode;

impl FromStr for PushMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "pb" | "protobuf" => Ok(Self::Protobuf),
            "gzip" => Ok(Self::Gzip),
            "json" => Ok(Self::Json),
            _ => Err(Error::usage(format!("{text:?} is not a push mode; write pb, gzip or json"))),
        }
    }
}

#[derive(Message)]
struct PushRequest {
    #[prost(message, required, tag = "1")]
    stream: StreamMessage,
}

#[derive(Message)]
struct StreamMessage {
    #[prost(string, tag = "1")]
    labels: String,
    #[prost(message, repeated, tag = "2")]
    entries: Vec<EntryMessage>,
}

#[derive(Message)]
struct EntryMessage {
    #[prost(message, required, tag = "1")]
    time: Timestamp,
    /// A string on the wire, which is the same as its bytes.
    #[prost(bytes = "bytes", tag = "2")]
    line: Bytes,
    #[prost(message, repeated, tag = "3")]
    metadata: Vec<Pair>,
}

#[derive(Message)]
struct Timestamp {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

impl PushMode {
    /// Adds the body to `request`. The entries must be of one stream, and in order of time.
    pub(super) fn encode(self, request: Request, entries: &[&Entry]) -> Result<Request> {
        let stream = &entries[0].stream;
        Ok(match self {
            Self::Protobuf => {
                let packed = snap::raw::Encoder::new().compress_vec(&protobuf(stream, entries));
                request.body("application/x-protobuf", packed.map_err(Error::other)?)
            }
            Self::Json => request.body("application/json", json(stream, entries)?),
            Self::Gzip => {
                let plain = json(stream, entries)?;
                let mut gzip = Compressor::new(CompressionLvl::new(1).unwrap_or_default());
                let mut packed = vec![0; gzip.gzip_compress_bound(plain.len())];
                let length = gzip.gzip_compress(&plain, &mut packed).map_err(Error::other)?;
                packed.truncate(length);
                request.body("application/json", packed).header("content-encoding", "gzip")
            }
        })
    }
}

fn protobuf(stream: &StreamName, entries: &[&Entry]) -> Vec<u8> {
    let pair = |(name, value): (&str, &str)| Pair { name: name.into(), value: value.into() };
    let entries = entries.iter().map(|entry| EntryMessage {
        time: Timestamp { seconds: entry.time() / SECOND, nanos: (entry.time() % SECOND) as i32 },
        line: entry.line.text.clone(),
        metadata: entry.line.metadata.iter().map(pair).collect(),
    });
    PushRequest { stream: StreamMessage { labels: stream.selector(), entries: entries.collect() } }
        .encode_to_vec()
}

fn json(stream: &StreamName, entries: &[&Entry]) -> Result<Vec<u8>> {
    let labels: BTreeMap<_, _> = stream.pairs().collect();
    let mut out = format!(r#"{{"streams":[{{"stream":{},"values":["#, json!(labels)).into_bytes();
    for (index, entry) in entries.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        let time = entry.time().to_string();
        let line = String::from_utf8_lossy(&entry.line.text);
        match entry.line.metadata.iter().collect::<BTreeMap<_, _>>() {
            metadata if metadata.is_empty() => serde_json::to_writer(&mut out, &(time, line))?,
            metadata => serde_json::to_writer(&mut out, &(time, line, metadata))?,
        }
    }
    out.extend(b"]}]}");
    Ok(out)
}
