//! Reading stored documents by id. This needs no refresh.

use es_pipe_client::{Client, Reply, Request};
use es_pipe_core::{ErrorKind, Record, Result};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

/// What an index holds under a record's id.
#[derive(Clone, Copy)]
pub(super) enum Held {
    Nothing,
    Document {
        seq_no: Option<i64>,
        primary_term: Option<u64>,
        has_same_text: bool,
    },
    /// The cluster will not say, as to a login that may not read.
    Unknown,
}

#[derive(Deserialize)]
struct Answers<'a> {
    #[serde(borrow)]
    docs: Vec<Answer<'a>>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    found: Option<bool>,
    #[serde(rename = "_seq_no")]
    seq_no: Option<i64>,
    #[serde(rename = "_primary_term")]
    primary_term: Option<u64>,
    #[serde(borrow, rename = "_source")]
    source: Option<&'a RawValue>,
}

/// The reply to a request that only reads, or `None` if it is too large to take.
///
/// # Errors
/// For a fault that may pass, with a kind which says that nothing was stored.
pub(super) async fn ask(request: Request) -> Result<Option<Reply>> {
    let error = match request.send().await {
        Ok(reply) if !reply.is_transient() => return Ok(Some(reply)),
        Ok(reply) => reply.to_error(),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::TooLarge => Ok(None),
        ErrorKind::OutcomeUnknown => Err(error.with_kind(ErrorKind::Unavailable)),
        _ => Err(error),
    }
}

/// What `index` holds for each record.
pub(super) async fn held(client: &Client, index: &str, records: &[&Record]) -> Result<Vec<Held>> {
    let wanted = |record: &&Record| {
        // A derived id is proof enough.
        let mut wanted = json!({ "_id": record.id(), "_source": !record.has_derived_id() });
        if let Some(routing) = record.routing() {
            wanted["routing"] = routing.into();
        }
        wanted
    };
    // No `filter_path`, since that would respell the sources.
    let body = json!({ "docs": records.iter().map(wanted).collect::<Vec<_>>() });
    let reply = ask(client.post([index, "_mget"]).json(&body)).await?;
    let answers = reply.as_ref().and_then(|reply| reply.json::<Answers<'_>>().ok());
    let Some(answers) = answers.filter(|answers| answers.docs.len() == records.len()) else {
        return Ok(vec![Held::Unknown; records.len()]);
    };
    let held = |(answer, record): (Answer<'_>, &&Record)| match answer.found {
        Some(true) => Held::Document {
            seq_no: answer.seq_no,
            primary_term: answer.primary_term,
            has_same_text: answer.source.is_some_and(|it| it.get().as_bytes() == record.json()),
        },
        Some(false) => Held::Nothing,
        None => Held::Unknown,
    };
    Ok(answers.docs.into_iter().zip(records).map(held).collect())
}
