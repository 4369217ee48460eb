//! File names that take parts of each record. No I/O.

use std::fmt::{self, Write};
use std::path::{PathBuf, is_separator};
use std::str::FromStr;

use es_pipe_core::{Error, ErrorKind, Record, Result, Shard};
use jiff::Timestamp;

use crate::name_part::{Part, write_date};

const LONGEST_STEP: usize = 255;

/// A path that takes parts of each record, as in `days/{_index}/{@timestamp:%Y-%m-%d}.ndjson`.
///
/// Its parts are those of an index's name, and `{shard}` is the shard's index. A value stays within
/// its step of the path: a slash, a dot that would start the step, `%`, and whatever some file
/// system refuses are written as `%XX`.
///
/// ```
/// # use es_pipe_core::{Record, Shard};
/// # use es_pipe_sinks::FileName;
/// let name: FileName = "hosts/{host}.ndjson".parse()?;
/// let path = name.for_record(&Record::parse(r#"{"host":"../a"}"#)?, Shard::default())?;
/// assert_eq!(path.to_str(), Some("hosts/%2E.%2Fa.ndjson"));
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileName {
    text: String,
    parts: Vec<Part>,
}

impl FileName {
    /// The file for `record`.
    ///
    /// # Errors
    /// One of kind [`BadRecord`](ErrorKind::BadRecord), if a part is missing or too long.
    pub fn for_record(&self, record: &Record, shard: Shard) -> Result<PathBuf> {
        let bad = |why: String| {
            Error::new(ErrorKind::BadRecord, format!("cannot fill in the file name {self}: {why}"))
        };
        let mut path = String::with_capacity(self.text.len() + 16);
        let mut value = String::new();
        for part in &self.parts {
            match part {
                _ if is_shard(part) => path += &shard.index().to_string(),
                Part::Literal(_) | Part::Date { .. } => {
                    part.write(record, &mut path).map_err(bad)?
                }
                Part::SourceIndex | Part::Field(_) => {
                    value.clear();
                    part.write(record, &mut value).map_err(bad)?;
                    if value.is_empty() {
                        return Err(bad("its _index is empty".into()));
                    }
                    push_escaped(&mut path, &value);
                }
            }
        }
        match path.split(is_separator).any(|step| step.len() > LONGEST_STEP) {
            true => Err(bad(format!("a name may have {LONGEST_STEP} bytes at most"))),
            false => Ok(path.into()),
        }
    }

    pub(super) fn needs_document(&self) -> bool {
        self.parts.iter().any(|part| part.needs_document() && !is_shard(part))
    }

    pub(super) fn has_shard(&self) -> bool {
        self.parts.iter().any(is_shard)
    }
}

fn is_shard(part: &Part) -> bool {
    matches!(part, Part::Field(field) if field == "shard")
}

fn push_escaped(path: &mut String, value: &str) {
    for c in value.chars() {
        let step_is_dots =
            || path.rsplit(is_separator).take(1).flat_map(str::chars).all(|c| c == '.');
        if c.is_ascii_control() || "/\\%:*?\"<>|".contains(c) || (c == '.' && step_is_dots()) {
            let _ = write!(path, "%{:02X}", c as u32);
        } else {
            path.push(c);
        }
    }
}

impl FromStr for FileName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unusable =
            |why: &str| Error::usage(format!("cannot use the file name {text:?}: {why}"));
        let parts = Part::all_in(text).ok_or_else(|| {
            unusable(
                "a brace is out of place; write a field as {service}, a date as \
                 {@timestamp:%Y-%m}, and a plain brace twice",
            )
        })?;
        for part in &parts {
            if let Part::Date { format, .. } = part {
                write_date(Timestamp::UNIX_EPOCH, format, &mut String::new())
                    .map_err(|why| unusable(&why))?;
            }
        }
        Ok(Self { text: text.into(), parts })
    }
}

/// The name as it was written.
impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn path(name: &str, value: &str) -> PathBuf {
        let record = Record::from_value(&json!({ "a": value })).unwrap();
        name.parse::<FileName>().unwrap().for_record(&record, Shard::default()).unwrap()
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(300))]

        #[test]
        fn a_value_stays_in_its_step_and_apart_from_others(a in r"[./\\%2EF\x00é]{1,4}", b in r"[./%2EF]{1,4}") {
            for name in ["{a}/x", "out/{a}", "out/.{a}", "{a}{a}/{a}."] {
                let ours = path(name, &a);
                prop_assert!(ours.components().all(|step| matches!(step, Component::Normal(_))));
                prop_assert_eq!(ours.components().count(), 2);
                prop_assert_eq!(ours == path(name, &b), a == b);
            }
        }
    }
}
