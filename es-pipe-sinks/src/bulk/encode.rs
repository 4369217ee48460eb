//! Records to a request's body.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use es_pipe_core::{Action, Error, Record, Result};
use tokio::sync::Semaphore;

use super::{IfUnchanged, IndexName, gzip, operation};

/// Room for a short action line, so that most bodies never grow.
const ACTION_LINE: usize = 64;
/// A buffer that one outsized record has stretched is not kept.
const LARGEST_KEPT: usize = 16 << 20;

/// What an action line says of where its record goes, if the request's URL cannot say it.
pub(super) struct Destinations {
    pub(super) index: Arc<IndexName>,
    pub(super) without_pipeline: Arc<HashSet<String>>,
}

/// Builds bodies, and compresses them on blocking threads, as many at once as there are cores.
pub(super) struct Encoder {
    turns: Arc<Semaphore>,
    /// Buffers for bodies before gzip. They are reused, since fresh pages cost as much as the copy.
    idle: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Encoder {
    pub(super) fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(*crate::CORES)), idle: Arc::default() }
    }

    pub(super) async fn encode(
        &self,
        records: &[Record],
        actions: &[Action],
        destinations: Destinations,
        compresses: bool,
    ) -> Result<Bytes> {
        // Copying the text takes about as long as cloning the records for another thread would.
        if !compresses {
            let mut body = Vec::new();
            return write_body(records, actions, &destinations, &mut body).map(|()| body.into());
        }
        let turn = Arc::clone(&self.turns).acquire_owned().await.map_err(Error::other)?;
        let idle = Arc::clone(&self.idle);
        let mut plain = crate::lock(&idle).pop().unwrap_or_default();
        write_body(records, actions, &destinations, &mut plain)?;
        let work = move || {
            let _turn = turn;
            let body = gzip::compress(&plain);
            if plain.capacity() <= LARGEST_KEPT {
                plain.clear();
                crate::lock(&idle).push(plain);
            }
            body.into()
        };
        Ok(es_pipe_core::plumbing::spawn_blocking(work).await?)
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}

fn write_body(
    records: &[Record],
    actions: &[Action],
    destinations: &Destinations,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.reserve(records.iter().map(|record| record.json().len() + ACTION_LINE).sum());
    let index = Some(&*destinations.index).filter(|index| index.fixed().is_none());
    for (record, &action) in records.iter().zip(actions) {
        let destination = index.map(|index| operation::destination(record, index)).transpose()?;
        let skips = destination
            .as_ref()
            .is_some_and(|name| destinations.without_pipeline.contains(&**name));
        write_action(record, action, destination.as_deref(), skips.then_some("_none"), out)?;
        let (before, after): (&[u8], &[u8]) = match action {
            Action::Delete => continue,
            Action::Update => (b"{\"doc\":", b"}\n"),
            Action::Upsert => (b"{\"doc\":", b",\"doc_as_upsert\":true}\n"),
            _ => (b"", b"\n"),
        };
        out.extend_from_slice(before);
        out.extend_from_slice(record.json());
        out.extend_from_slice(after);
    }
    Ok(())
}

fn write_action(
    record: &Record,
    action: Action,
    index: Option<&str>,
    pipeline: Option<&str>,
    out: &mut Vec<u8>,
) -> Result<()> {
    out.extend_from_slice(b"{\"");
    out.extend_from_slice(operation::verb(action).as_bytes());
    out.extend_from_slice(b"\":{");
    let members = [
        ("\"_index\":", index),
        ("\"_id\":", record.id()),
        ("\"routing\":", record.routing()),
        ("\"pipeline\":", pipeline),
    ];
    for (key, value) in members {
        let Some(value) = value else { continue };
        if out.last() != Some(&b'{') {
            out.push(b',');
        }
        out.extend_from_slice(key.as_bytes());
        es_pipe_core::plumbing::push_string(out, value);
    }
    if let Some(version) = record.version().filter(|_| record.id().is_some()) {
        out.extend_from_slice(b",\"version_type\":\"external_gte\",\"version\":");
        serde_json::to_writer(&mut *out, &version)?;
    }
    if let Some(IfUnchanged { seq_no, primary_term }) = record.attachment() {
        out.extend(format!(",\"if_seq_no\":{seq_no},\"if_primary_term\":{primary_term}").bytes());
    }
    out.extend_from_slice(b"}}\n");
    Ok(())
}

#[cfg(test)]
mod tests {

    use super::*;

    fn body(line: &'static str, action: Action, index: &str) -> String {
        let mut out = Vec::new();
        let index = Arc::new(index.parse().unwrap());
        let destinations = Destinations { index, without_pipeline: Arc::default() };
        write_body(&[Record::parse(line).unwrap()], &[action], &destinations, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn each_action_wraps_the_same_text() {
        for (action, verb, source) in [
            (Action::Index, "index", "{\"n\":1.10}\n"),
            (Action::Create, "create", "{\"n\":1.10}\n"),
            (Action::Update, "update", "{\"doc\":{\"n\":1.10}}\n"),
            (Action::Upsert, "update", "{\"doc\":{\"n\":1.10},\"doc_as_upsert\":true}\n"),
            (Action::RawUpdate, "update", "{\"n\":1.10}\n"),
            (Action::Delete, "delete", ""),
        ] {
            let expected = format!("{{\"{verb}\":{{\"_id\":\"a\"}}}}\n{source}");
            assert_eq!(body(r#"{"_id":"a","n":1.10}"#, action, "i"), expected);
        }
    }

    #[test]
    fn metadata_is_escaped_and_only_the_output_names_the_index() {
        let line = r#"{"_index":"old","_id":"a\"}}\n{","_routing":"r"}"#;
        let metadata = r#""_id":"a\"}}\n{","routing":"r"}}"#;
        assert_eq!(body(line, Action::Index, "i"), format!("{{\"index\":{{{metadata}\n{{}}\n"));
        let named = format!("{{\"index\":{{\"_index\":\"old-2\",{metadata}\n{{}}\n");
        assert_eq!(body(line, Action::Index, "{_index}-2"), named);
        assert_eq!(body("{}", Action::Index, "i"), "{\"index\":{}}\n{}\n");
    }
}
