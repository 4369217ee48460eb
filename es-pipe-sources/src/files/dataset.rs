//! A table that is a folder of parts, as Spark, Hive, pandas and R write it.
//!
//! A column that it is partitioned by is not in the parts, but in the names of their folders, as in
//! `sales/shop=a/part-0.parquet`.

use std::collections::HashMap;

use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Record, Rejection};
use percent_encoding::percent_decode_str;

use super::format::Format;
use super::input::Input;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Whether the file at this path below a folder is a writer's note to itself, and no data.
pub(super) fn is_marker(path: &str) -> bool {
    let steps = Vec::from_iter(path.split(std::path::is_separator));
    let Some((name, folders)) = steps.split_last() else { return false };
    let is_numbered =
        |start| name.strip_prefix(start).is_some_and(|id: &str| id.parse::<u64>().is_ok());
    matches!(*name, "_SUCCESS" | "_metadata" | "_common_metadata")
        || is_numbered("_started_")
        || is_numbered("_committed_")
        || (name.starts_with('.') && name.ends_with(".crc"))
        || folders.contains(&"_spark_metadata")
        // What a task writes here is moved up when it succeeds.
        || folders.windows(2).any(|pair| pair == ["_temporary", "0"])
}

/// The columns that the folders right above a file name, from the innermost outwards.
fn folder_columns(input: &Input) -> impl Iterator<Item = (String, Option<String>)> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = input.name.rsplit(std::path::is_separator).skip(1);
    let pairs =
        folders.map_while(|folder| folder.split_once('=').filter(|(name, _)| !name.is_empty()));
    pairs.map(move |(name, value)| (decoded(name), (value != NULL).then(|| decoded(value))))
}

#[derive(Clone, Copy, PartialEq)]
enum ValueType {
    Number,
    Boolean,
    Text,
}

impl ValueType {
    /// A number is spelled as programs spell one, so `007` and `1.10` are text.
    fn of(text: &str) -> Self {
        let is_whole = text.parse::<i64>().is_ok_and(|it| it.to_string() == text);
        let is_decimal =
            text.parse::<f64>().is_ok_and(|it| it.is_finite() && format!("{it:?}") == text);
        match text {
            "true" | "false" | "True" | "False" => Self::Boolean,
            _ if is_whole || (is_decimal && text.contains('.')) => Self::Number,
            _ => Self::Text,
        }
    }
}

/// For each partition column of a job's inputs, the type that all its values have.
pub(super) struct PartitionTypes(HashMap<String, ValueType>);

impl PartitionTypes {
    pub(super) fn of(inputs: impl Iterator<Item = Input>) -> Self {
        let mut columns = HashMap::new();
        for (name, value) in inputs.flat_map(|input| Vec::from_iter(folder_columns(&input))) {
            let Some(found) = value.as_deref().map(ValueType::of) else { continue };
            let known = columns.entry(name).or_insert(found);
            if *known != found {
                *known = ValueType::Text;
            }
        }
        Self(columns)
    }

    fn is_literal(&self, name: &str, text: &str) -> bool {
        let found = ValueType::of(text);
        found != ValueType::Text && self.0.get(name) == Some(&found)
    }

    pub(super) fn columns_of(
        &self,
        input: &Input,
        format: Format,
        is_collection: bool,
    ) -> PartitionColumns {
        let file = input.name.rsplit(std::path::is_separator).next().unwrap_or_default();
        let is_rows = format.is_table() || (format.is_json() && file.starts_with("part-"));
        let mut columns = Vec::<(String, Vec<u8>)>::new();
        if format != Format::Parquet && !(is_collection && is_rows) {
            return PartitionColumns(columns);
        }
        for (name, value) in folder_columns(input) {
            let mut member = Vec::new();
            push_string(&mut member, &name);
            member.push(b':');
            match value {
                None => member.extend(b"null"),
                Some(text) if self.is_literal(&name, &text) => {
                    member.extend(text.to_ascii_lowercase().bytes());
                }
                Some(text) => push_string(&mut member, &text),
            }
            if columns.iter().all(|(other, _)| *other != name) {
                columns.insert(0, (name, member));
            }
        }
        PartitionColumns(columns)
    }
}

/// What one part's folders add to its records: each name, and its member as JSON.
#[derive(Default)]
pub(super) struct PartitionColumns(Vec<(String, Vec<u8>)>);

impl PartitionColumns {
    /// A rejected record gets them too, so that it is whole when it is mended and loaded.
    #[inline]
    pub(super) fn add_to(&self, item: Result<Record, Rejection>) -> Result<Record, Rejection> {
        if self.0.is_empty() {
            return item;
        }
        let rejection = match item {
            Ok(record) => return self.complete(record),
            Err(rejection) => rejection,
        };
        let Some(record) = rejection.record() else { return Err(rejection) };
        let completed = Rejection::of_record(self.complete(record.clone())?, rejection.reason());
        Err(rejection.remedies().iter().cloned().fold(completed, Rejection::with_remedy))
    }

    /// A record's own field stays as it is.
    fn complete(&self, mut record: Record) -> Result<Record, Rejection> {
        let mut json = record.json()[..record.json().len() - 1].trim_ascii_end().to_vec();
        for (name, member) in &self.0 {
            if !record.root().members().any(|(key, _)| key == name.as_str()) {
                json.extend((json.len() > 1).then_some(b','));
                json.extend(member);
            }
        }
        json.push(b'}');
        match record.set_json(json) {
            Ok(()) => Ok(record),
            Err(error) => Err(Rejection::of_record(record, error.to_string())),
        }
    }
}
