//! A reply as a whole: its items, or why the request failed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use es_pipe_client::Reply;
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::item::Item;

/// All that is read of a reply. Every item has a status, so each keeps its place.
pub(super) const FILTER: &str =
    "errors,items.*.status,items.*.result,items.*.error,items.*.failure_store";

/// After this many lone records in a row have had a 400, the documents are not the cause.
const MOST_LONE_REFUSALS: usize = 50;

#[derive(Deserialize)]
struct Body {
    errors: bool,
    items: Vec<ItemUnderAction>,
}

#[derive(Deserialize)]
struct ItemUnderAction {
    #[serde(alias = "create", alias = "update", alias = "delete")]
    index: Item,
}

/// The items of a successful reply to `sent` records.
pub(super) fn items(reply: &Reply, sent: usize) -> Result<Vec<Item>> {
    parse(reply.body(), sent).map_err(|flaw| reply.unexpected(flaw).with_kind(ErrorKind::Output))
}

fn parse(body: &[u8], sent: usize) -> Result<Vec<Item>, String> {
    // Checking the text once spares a check of each key.
    let body = std::str::from_utf8(body).map_err(|cause| cause.to_string())?;
    if let Some(item) = repeated_item(body, sent) {
        return Ok(vec![item; sent]);
    }
    let body: Body = serde_json::from_str(body).map_err(|cause| cause.to_string())?;
    if body.items.len() != sent {
        return Err(format!("it has {} items for {sent} documents", body.items.len()));
    }
    let items: Vec<_> = body.items.into_iter().map(|entry| entry.index).collect();
    if body.errors && items.iter().all(Item::is_success) {
        return Err("it reports errors, but no item has one".into());
    }
    Ok(items)
}

/// The item of a reply that has no errors, and is nothing but `sent` copies of that item. Most are.
fn repeated_item(body: &str, sent: usize) -> Option<Item> {
    let items = body.strip_prefix(r#"{"errors":false,"items":["#)?.strip_suffix("]}")?;
    let stride = (items.len() + 1).checked_div(sent)?;
    let first = items.get(..stride.checked_sub(1)?)?;
    let others = &items.as_bytes()[first.len()..];
    let is_copy = |other: &[u8]| other.strip_prefix(b",") == Some(first.as_bytes());
    let is_repeated = others.len() == (sent - 1) * stride && others.chunks(stride).all(is_copy);
    is_repeated.then(|| serde_json::from_str::<ItemUnderAction>(first).ok())?.map(|it| it.index)
}

/// Tells a 400 that one document caused from one that any request would get. Halving the second
/// kind would turn an outage into a rejection of every record.
#[derive(Debug, Default)]
pub(super) struct Refusals {
    any_passed: AtomicBool,
    lone_in_a_row: AtomicUsize,
}

impl Refusals {
    /// The reply to `sent` records, if its status is 2xx.
    pub(super) fn judge(&self, reply: Reply, sent: usize) -> Result<Reply> {
        if reply.is_success() {
            self.any_passed.store(true, Ordering::Relaxed);
            self.lone_in_a_row.store(0, Ordering::Relaxed);
            return Ok(reply);
        }
        let error = reply.to_error();
        Err(match error.kind() {
            ErrorKind::Other if reply.status() == 400 => self.judge_400(&reply, error, sent),
            ErrorKind::Other => error.with_kind(ErrorKind::Output),
            _ => error,
        })
    }

    fn judge_400(&self, reply: &Reply, error: Error, sent: usize) -> Error {
        let lone = usize::from(sent == 1);
        if self.lone_in_a_row.fetch_add(lone, Ordering::Relaxed) >= MOST_LONE_REFUSALS {
            return error
                .context("every request is refused, whatever it holds")
                .with_kind(ErrorKind::Output);
        }
        let about_a_document = reply.error().is_some_and(|error| {
            let about_the_request = ["no handler found", "unrecognized parameter", "Content-Type"];
            !about_the_request.iter().any(|words| error.reason().contains(words))
        });
        match about_a_document || self.any_passed.load(Ordering::Relaxed) {
            true => error.with_kind(ErrorKind::BadRecord),
            false => error.with_kind(ErrorKind::Output),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REPLY: &str = r#"{"took":1,"errors":true,"items":[{"index":{"_id":null,"status":201,"result":"new"}},
        {"create":{"status":409,"error":{"type":"t","reason":"r"}}}]}"#;

    #[test]
    fn a_reply_that_was_not_filtered_is_read_too() {
        let successes: Vec<_> =
            parse(REPLY.as_bytes(), 2).unwrap().iter().map(Item::is_success).collect();
        assert_eq!(successes, [true, false]);
    }

    #[test]
    fn equal_items_are_read_once_and_no_other_is_taken_for_them() {
        let reply = |statuses: &[u16]| {
            let items =
                statuses.iter().map(|status| format!(r#"{{"index":{{"status":{status}}}}}"#));
            format!(r#"{{"errors":false,"items":[{}]}}"#, Vec::from_iter(items).join(","))
        };
        assert!(repeated_item(&reply(&[201; 4]), 4).is_some_and(|item| item.is_success()));
        for sent in [0, 1, 2, 3, 5, 8] {
            assert!(parse(reply(&[201; 4]).as_bytes(), sent).is_err(), "{sent}");
        }
        let mixed = parse(reply(&[201, 201, 429]).as_bytes(), 3).unwrap();
        assert_eq!(Vec::from_iter(mixed.iter().map(Item::is_success)), [true, true, false]);
    }

    #[test]
    fn a_reply_that_does_not_add_up_is_refused() {
        for body in [
            "",
            "<html>OK</html>",
            r#"{"errors":false}"#,
            r#"{"items":[{"index":{"status":201}}]}"#,
            r#"{"errors":false,"items":[]}"#,
            r#"{"errors":false,"items":[{}]}"#,
            r#"{"errors":false,"items":[{"index":{}}]}"#,
            r#"{"errors":true,"items":[{"index":{"status":201}}]}"#,
            REPLY,
        ] {
            assert!(parse(body.as_bytes(), 1).is_err(), "{body}");
        }
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(300))]

        #[test]
        fn no_part_of_a_reply_passes_for_the_whole(end in 0..REPLY.len()) {
            for sent in 0..3 {
                prop_assert!(parse(&REPLY.as_bytes()[..end], sent).is_err());
            }
        }
    }
}
