//! The two transforms that run a program.

use std::fmt;
use std::sync::Arc;

use serde_json::json;

use super::comparison::Comparison;
use super::json::{self, Spelling};
use super::limits::{self, Limit};
use super::reads::{self, Needs};
use super::syntax::Program;
use super::value::{Stop, Value};
use super::{convert, eval, parse};
use crate::transform::edit::{clear_metadata, ensure_document, reject};
use crate::{Error, MetadataField, Record, Result, Transform};

/// After this many records in a row have met a limit, the program is at fault and not they.
const MOST_LIMITS_IN_A_ROW: u32 = 5;
/// A message may quote the whole record.
const LONGEST_MESSAGE: usize = 300;

/// Keeps the records for which a test in jq's language gives a result other than `false` and `null`,
/// and leaves their bytes alone. Metadata, errors and limits are as for [`Jq`].
///
/// ```
/// # use es_pipe_core::{MemorySink, Pipeline, StreamSource, transform::Where};
/// # use serde_json::json;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let logs = StreamSource::from_values([json!({ "level": "ERROR" }), json!({ "level": "INFO" })]);
/// let errors = Pipeline::new(logs, MemorySink::new()).transform(Where::new(r#".level == "ERROR""#)?);
/// assert_eq!(errors.run().await?.to_string(), "2 read, 1 written, 1 filtered");
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Where {
    evaluator: Evaluator,
    shortcut: Option<Comparison>,
}

/// Turns each record into the results of a program in jq's language: none, one or several objects.
///
/// A program means what it means in jq 1.8. Keys keep their order, and numbers that the program
/// does not compute keep their text.
///
/// A program that names `_id`, `_routing` or `_index` finds that metadata as a member, and each
/// result then has what it holds there, or none. Other metadata passes to every result. Results
/// after the first that still have the record's id get `.1`, `.2` and so on added to it.
///
/// An error rejects the record, and so does passing a limit: a million steps and 100 more for each
/// of its bytes, 512 MiB of memory, 100,000 results, or 100 MiB of them. When five records in a row
/// pass one, the run ends. A limit unwinds, so it needs `panic = "unwind"`, the default.
///
/// ```
/// # use es_pipe_core::{MemorySink, Pipeline, StreamSource, transform::Jq};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let order = serde_json::json!({ "items": [{ "sku": "a" }, { "sku": "b" }] });
/// let sink = MemorySink::new();
/// let pipeline = Pipeline::new(StreamSource::from_values([order]), sink.clone());
/// pipeline.transform(Jq::new(".items[] | ._id = .sku")?).run().await?;
/// assert_eq!(sink.lines()[1], r#"{"_id":"b","sku":"b"}"#);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Jq(Evaluator);

impl Where {
    /// Compiles the test.
    ///
    /// # Errors
    /// Of kind [`Usage`](crate::ErrorKind::Usage), if it is not a valid program, or is an assignment,
    /// which every record would pass.
    pub fn new(test: &str) -> Result<Self> {
        let evaluator = Evaluator::new(test)?;
        let test = &evaluator.shared.program.main;
        if reads::decides_by_assignment(test) {
            return Err(Error::usage(
                "the test assigns with =, so it is always true; compare with ==",
            ));
        }
        let shortcut = Comparison::of(test).filter(|_| evaluator.shared.metadata.is_empty());
        Ok(Self { evaluator, shortcut })
    }
}

impl Jq {
    /// Compiles the program.
    ///
    /// # Errors
    /// Of kind [`Usage`](crate::ErrorKind::Usage), if it is not valid.
    pub fn new(program: &str) -> Result<Self> {
        Evaluator::new(program).map(Self)
    }
}

impl Transform for Where {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        let known = match self.evaluator.passes_unseen(&record)? {
            true => Some(true),
            false => self.shortcut.as_ref().and_then(|test| test.passes(record.root())),
        };
        let mut matches = known == Some(true);
        if known.is_none() {
            self.evaluator.run(&record, |result| {
                matches = result.is_true();
                Ok(!matches)
            })?;
        }
        out.extend(matches.then_some(record));
        Ok(())
    }

    fn identity(&self) -> String {
        json!(["where", self.evaluator.shared.text]).to_string()
    }

    fn check_delete(&self, delete: &Record) -> Result<()> {
        self.evaluator.passes_unseen(delete).map(drop)
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

impl Transform for Jq {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        if self.0.passes_unseen(&record)? {
            out.push(record);
            return Ok(());
        }
        let named = self.0.shared.metadata.clone();
        let mut bytes = 0;
        self.0.run(&record, |result| {
            let new = record_of(&result, &record, &named, out.len())?;
            bytes += new.json().len();
            Limit::Size.check(bytes > limits::TEXT_BYTES);
            Limit::Results.check(out.len() >= limits::RESULTS);
            out.push(new);
            Ok(true)
        })
    }

    fn identity(&self) -> String {
        json!(["jq", self.0.shared.text]).to_string()
    }

    fn check_delete(&self, delete: &Record) -> Result<()> {
        self.0.passes_unseen(delete).map(drop)
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

/// The record for result number `nth` of `input`.
fn record_of(
    result: &Value,
    input: &Record,
    named: &[MetadataField],
    nth: usize,
) -> Result<Record> {
    if !matches!(result, Value::Object(_)) {
        return Err(failed(&format!("its result is not an object: {}", json::excerpt(result))));
    }
    let text = json::write(result, Spelling::Original, input.json().len().min(4096) + 64);
    let mut new = input.clone();
    named.iter().for_each(|&field| clear_metadata(&mut new, field));
    new.set_json(text.into_boxed_slice())?;
    // Or else each result would replace the one before it.
    if nth > 0 && new.id() == input.id() {
        new.add_to_id(&format!(".{nth}"));
    }
    Ok(new)
}

fn failed(message: &str) -> Error {
    let message: String = message.chars().take(LONGEST_MESSAGE).collect();
    reject(format!("the jq program failed: {message}"))
}

#[derive(Clone)]
struct Evaluator {
    shared: Arc<Compiled>,
    limits_in_a_row: u32,
}

struct Compiled {
    text: String,
    program: Program,
    metadata: Vec<MetadataField>,
    needs: Needs,
}

impl Evaluator {
    fn new(text: &str) -> Result<Self> {
        let program = parse::parse(text)?;
        let compiled = Compiled {
            text: text.to_owned(),
            metadata: reads::named_metadata(text),
            needs: Needs::of(&program.main),
            program,
        };
        Ok(Self { shared: Arc::new(compiled), limits_in_a_row: 0 })
    }

    /// A delete has no document to run on, so it passes unless its metadata might have to change.
    /// Among changes, the runner checks each document for that.
    fn passes_unseen(&self, record: &Record) -> Result<bool> {
        ensure_document(record)?;
        let is_delete = record.is_delete();
        if is_delete && !record.is_change() && !self.shared.metadata.is_empty() {
            return Err(reject("a delete has no document for a jq program that names metadata"));
        }
        Ok(is_delete)
    }

    /// Shows `take` each result, for as long as it says `true`.
    fn run(&mut self, record: &Record, mut take: impl FnMut(Value) -> Result<bool>) -> Result<()> {
        let Compiled { program, metadata, needs, .. } = &*self.shared;
        let ran = limits::within_budget(record.json().len(), || {
            let input = convert::read_record(record, metadata, needs)
                .map_err(|flaw| failed(&format!("it cannot read the record: {flaw}")))?;
            let mut wants_more = Ok(true);
            let flow = eval::run(program, input, &mut |result| {
                wants_more = take(result);
                if matches!(wants_more, Ok(true)) { Ok(()) } else { Err(Stop::Enough) }
            });
            match flow {
                Err(Stop::Error(message)) => Err(failed(&message.into_text())),
                _ => wants_more.map(drop),
            }
        });
        self.limits_in_a_row =
            if matches!(ran, Err(Some(_))) { self.limits_in_a_row + 1 } else { 0 };
        ran.unwrap_or_else(|limit| {
            let Some(limit) = limit else { return Err(failed("its interpreter broke down")) };
            let error = reject(format!("the jq program passed its limit of {limit}"));
            Err(match self.limits_in_a_row < MOST_LIMITS_IN_A_ROW {
                true => error,
                false => error.context("one record after another meets a limit").ending_the_run(),
            })
        })
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.text.fmt(f)
    }
}
