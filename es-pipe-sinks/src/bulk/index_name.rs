//! Index names that take parts of each record.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use es_pipe_client::check_index_name;
use es_pipe_core::{Error, ErrorKind, Record, Result};
use jiff::Timestamp;

use crate::name_part::{Part, write_date};

/// The name of an index, which may take parts of each record.
///
/// | Part | Becomes |
/// |---|---|
/// | `{service.name}` | the string, number or boolean at that dotted path |
/// | `{@timestamp:%Y.%m}` | the [time](es_pipe_core::Time::parse) there, in UTC, as [`strftime`](jiff::fmt::strtime) writes it |
/// | `{_index}` | the [index that the record came from](Record::index) |
/// | `{{`, `}}` | one brace |
///
/// ```
/// # use es_pipe_core::Record;
/// # use es_pipe_sinks::IndexName;
/// let name: IndexName = "logs-{service}-{@timestamp:%Y.%m}".parse()?;
/// let record = Record::parse(r#"{"service":"api","@timestamp":"2024-03-01T12:00:00Z"}"#)?;
/// assert_eq!(name.for_record(&record)?, "logs-api-2024.03");
/// assert_eq!(name.wildcard(), "logs-*-*");
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndexName {
    text: String,
    parts: Vec<Part>,
    /// The data stream that `{_index}` stands for in place of each of these backing indices.
    streams: BTreeMap<String, String>,
}

impl IndexName {
    /// The one name, if it takes nothing from the records.
    pub fn fixed(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Literal(name)] => Some(name),
            _ => None,
        }
    }

    /// A pattern that matches every name this can give, with `*` for each part of a record.
    pub fn wildcard(&self) -> String {
        let pieces = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text,
            _ => "*",
        });
        pieces.collect()
    }

    /// Lets `{_index}` stand for a data stream, given by the name of each backing index.
    #[doc(hidden)]
    #[must_use]
    pub fn with_streams(self, streams: BTreeMap<String, String>) -> Self {
        Self { streams, ..self }
    }

    pub(super) fn needs_document(&self) -> bool {
        self.parts.iter().any(Part::needs_document)
    }

    /// Whether the records of the index that `record` came from have a target to themselves.
    pub(super) fn keeps_apart(&self, record: &Record) -> bool {
        let stream = record.index().map(|index| self.streams.get(index).map_or(index, |it| it));
        self.parts.iter().any(|part| matches!(part, Part::SourceIndex))
            && stream == record.concrete_index()
    }

    /// The index for every document of the index `source`, unless that depends on their fields.
    pub fn for_index(&self, source: &str) -> Option<String> {
        let mut record = Record::parse("{}").ok()?;
        record.set_index(Some(source.into()));
        self.for_record(&record).ok().map(Into::into)
    }

    /// The index for `record`.
    ///
    /// # Errors
    /// One of kind [`BadRecord`](ErrorKind::BadRecord), if a part is missing or the name is illegal.
    /// A field cannot start the name with a dot, which would reach the cluster's own indices.
    pub fn for_record(&self, record: &Record) -> Result<Cow<'_, str>> {
        if let Some(name) = self.fixed() {
            return Ok(name.into());
        }
        let bad = |why: String| Error::new(ErrorKind::BadRecord, why);
        let mut name = String::with_capacity(self.text.len() + 16);
        for part in &self.parts {
            if matches!(part, Part::SourceIndex)
                && let Some(stream) = record.index().and_then(|index| self.streams.get(index))
            {
                name += stream;
                continue;
            }
            part.write(record, &mut name)
                .map_err(|why| bad(format!("cannot fill in the index name {self}: {why}")))?;
        }
        check_index_name(&name).map_err(|error| bad(error.to_string()))?;
        if name.starts_with('.') && matches!(self.parts[0], Part::Field(_)) {
            return Err(bad(format!("a field may not name the hidden index {name:?}")));
        }
        Ok(name.into())
    }

    /// Refuses a name that no record could make legal.
    fn check(&self) -> Result<()> {
        let mut sample = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(text) => sample += text,
                Part::SourceIndex | Part::Field(_) => sample.push('x'),
                Part::Date { format, .. } => write_date(Timestamp::UNIX_EPOCH, format, &mut sample)
                    .map_err(|why| {
                        Error::usage(format!("cannot use the index name {self}: {why}"))
                    })?,
            }
        }
        check_index_name(&sample).map_err(|error| match self.fixed() {
            None if !self.parts.is_empty() => {
                error.context(format!("cannot use the index name {self}"))
            }
            _ => error,
        })
    }
}

impl FromStr for IndexName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::usage(format!(
                "the index name {text:?} has a brace out of place; write a field as {{service}}, \
                 a date as {{@timestamp:%Y.%m}}, and a plain brace twice"
            ))
        };
        let parts = Part::all_in(text).ok_or_else(malformed)?;
        let name = Self { text: text.to_owned(), parts, streams: BTreeMap::new() };
        name.check().map(|()| name)
    }
}

/// The name as it was written.
impl fmt::Display for IndexName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn name(template: &str, line: &str) -> Result<String> {
        let record = Record::parse(line.to_owned()).unwrap();
        Ok(template.parse::<IndexName>().unwrap().for_record(&record)?.into_owned())
    }

    #[test]
    fn fields_dates_and_the_source_index_fill_the_name() {
        let line = r#"{"_index":".old","a":{"b":1.10},"ok":true,"t":"2024-01-01T00:30+01:00","ms":1709294400500}"#;
        for (template, expected) in [
            ("x-{a.b}-{ ok }", "x-1.10-true"),
            ("{t:%Y.%m.%d}", "2023.12.31"),
            ("{ms:%G-w%V}", "2024-w09"),
            ("{_index}-v2", ".old-v2"),
            ("{{a}}-{{{ok}}}", "{a}-{true}"),
        ] {
            assert_eq!(name(template, line).unwrap(), expected);
        }
    }

    #[test]
    fn a_record_that_cannot_name_its_index_is_told_why() {
        for (template, line, why) in [
            ("l-{a}", r#"{"a":null}"#, "has no a"),
            ("l-{a}", r#"{"a":""}"#, "a is empty"),
            ("l-{a}", r#"{"a":[1]}"#, "not a single value"),
            ("l-{a}", r#"{"a":"API"}"#, "lowercase"),
            ("l-{a}", r#"{"a":"x,y"}"#, "holds ','"),
            ("{a}", r#"{"a":".kibana"}"#, "hidden index"),
            ("l-{a:%Y}", r#"{"a":"01/02/2024"}"#, "ISO 8601"),
            ("{_index}", "{}", "no _index"),
        ] {
            let error = name(template, line).unwrap_err();
            assert!(error.to_string().contains(why), "{line}: {error}");
            assert_eq!(error.kind(), ErrorKind::BadRecord);
        }
    }

    #[test]
    fn a_name_that_no_record_can_mend_is_refused_at_once() {
        let templates =
            "|Logs|l-*|l-{|l-}|l-{}|{a{b}|L-{a}|{t:}|{t:%}|{t:%b}|{t:%H:%M}|{t:yyyy.mm}";
        for template in templates.split('|') {
            let error = template.parse::<IndexName>().expect_err(template);
            assert_eq!(error.kind(), ErrorKind::Usage);
        }
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(1000))]

        #[test]
        fn any_name_that_comes_out_is_legal(
            template in "([aé{}:%Y*-]|\\{a\\}|\\{a:%Y\\}){0,5}",
            value in "[aA.*,_ 1é/-]{0,4}",
        ) {
            let record = Record::from_value(&json!({ "a": value }))?;
            if let Ok(template) = template.parse::<IndexName>()
                && let Ok(name) = template.for_record(&record)
            {
                prop_assert!(check_index_name(&name).is_ok(), "{name}");
            }
        }

        #[test]
        fn doubled_braces_give_the_text_back(text in "[a-c{}é%]{1,12}") {
            let template: IndexName = text.replace('{', "{{").replace('}', "}}").parse()?;
            prop_assert_eq!(template.fixed(), Some(text.as_str()));
        }
    }
}
