//! The two transforms that run a program.

use std::fmt;
use std::sync::Arc;

use jaq_core::ValT;
use jaq_json::{Map, Val};
use serde_json::json;

use super::comparison::Comparison;
use super::convert;
use super::limits::{self, Budget, Limit};
use super::program::Program;
use super::reads::{self, Needs};
use crate::transform::edit::{clear_metadata, ensure_document, reject};
use crate::{Action, Error, MetadataField, Record, Result, Transform};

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
/// Keys keep their order, and numbers that the program does not compute keep their text.
///
/// A program that names `_id`, `_routing` or `_index` finds that metadata as a member, and each
/// result then has what it holds there, or none. Other metadata passes to every result. Results
/// after the first that still have the record's id get `.1`, `.2` and so on added to it.
///
/// An error rejects the record, and so does passing a limit: a million steps and 100 more for each
/// of its bytes, 100,000 results, or 100 MiB of them. When five records in a row pass one, the run
/// ends. A limit unwinds, so it needs `panic = "unwind"`, which is the default.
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
        if reads::decides_by_assignment(test) {
            return Err(Error::usage(
                "the test assigns with =, so it is always true; compare with ==",
            ));
        }
        let evaluator = Evaluator::new(test)?;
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
                matches = result.as_bool();
                Ok(!matches)
            })?;
        }
        out.extend(matches.then_some(record));
        Ok(())
    }

    fn identity(&self) -> String {
        json!(["where", self.evaluator.shared.text]).to_string()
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

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

/// The record for result number `nth` of `input`.
fn record_of(result: &Val, input: &Record, named: &[MetadataField], nth: usize) -> Result<Record> {
    if !matches!(result, Val::Obj(_)) {
        return Err(failed(&format!("its result is not an object: {result}")));
    }
    let mut text = Vec::with_capacity(input.json().len().min(4096) + 64);
    convert::write(result, 1, &mut text)
        .map_err(|flaw| failed(&format!("its result has {flaw}")))?;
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
    /// How many members the last input had.
    members: usize,
}

struct Compiled {
    text: String,
    program: Program,
    metadata: Vec<MetadataField>,
    needs: Needs,
}

impl Evaluator {
    fn new(text: &str) -> Result<Self> {
        let compiled = Compiled {
            text: text.to_owned(),
            program: Program::compile(text)?,
            metadata: reads::named_metadata(text),
            needs: reads::needs(text),
        };
        Ok(Self { shared: Arc::new(compiled), limits_in_a_row: 0, members: 0 })
    }

    /// A delete has no document to run on, so it passes unless its metadata might have to change.
    fn passes_unseen(&self, record: &Record) -> Result<bool> {
        ensure_document(record)?;
        let is_delete = record.action() == Some(Action::Delete);
        if is_delete && !self.shared.metadata.is_empty() {
            return Err(reject("a delete has no document for a jq program that names metadata"));
        }
        Ok(is_delete)
    }

    /// Shows `take` each result, for as long as it says `true`.
    fn run(&mut self, record: &Record, mut take: impl FnMut(Val) -> Result<bool>) -> Result<()> {
        let input = self.input(record);
        let ran = Budget::run(record, |budget| {
            for result in self.shared.program.run(input, budget) {
                if !take(result.map_err(|message| failed(&message))?)? {
                    break;
                }
            }
            Ok(())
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

    fn input(&mut self, record: &Record) -> Val {
        let Compiled { metadata, needs, .. } = &*self.shared;
        let mut members = Map::with_capacity_and_hasher(self.members, Default::default());
        for &field in metadata {
            if let Some(value) = record.metadata_value(field) {
                members.insert(Val::utf8_str(field.name()), value.to_owned().into());
            }
        }
        convert::read_record(record, needs, &mut members);
        self.members = members.len().min(64);
        Val::obj(members)
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shared.text.fmt(f)
    }
}
