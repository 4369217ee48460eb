//! The states that a backup keeps of its input, and how a user picks one. No I/O.

use std::fmt;

use es_pipe_core::{Error, ErrorKind, Result, Time};

/// One state that can be read from a backup.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RestorePoint {
    name: String,
    finished: Time,
    documents: Option<u64>,
    added_bytes: Option<u64>,
}

impl RestorePoint {
    #[doc(hidden)]
    pub fn new(
        name: impl Into<String>,
        finished: Time,
        documents: Option<u64>,
        added_bytes: Option<u64>,
    ) -> Self {
        Self { name: name.into(), finished, documents, added_bytes }
    }

    /// The name that an [`At`] picks it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When its run ended. It holds no write from after that.
    pub fn finished(&self) -> Time {
        self.finished
    }

    /// How many documents it gives, if that is known without reading it.
    pub fn documents(&self) -> Option<u64> {
        self.documents
    }

    /// What its run stored, beyond the files that it shares with earlier points, if that is known.
    pub fn added_bytes(&self) -> Option<u64> {
        self.added_bytes
    }
}

/// Picks a [`RestorePoint`]: by its name, or else as the latest that had finished at a time.
///
/// A time is anything that [`Time::parse`] reads, so one without an offset is in UTC.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct At(String);

impl At {
    /// The place of the point among `points`, which may be in any order. `holder` is what a
    /// message calls the backup.
    ///
    /// # Errors
    /// Of kind [`Input`](ErrorKind::Input) if there is no such point.
    #[doc(hidden)]
    pub fn pick(&self, points: &[RestorePoint], holder: &str) -> Result<usize> {
        let wanted = self.0.trim();
        if let Some(place) = points.iter().position(|point| point.name == wanted) {
            return Ok(place);
        }
        let nanos = |place: &usize| points[*place].finished.unix_nanos();
        let lack = match Time::parse(wanted) {
            Some(time) => {
                let earlier = (0..points.len()).filter(|place| nanos(place) <= time.unix_nanos());
                if let Some(place) = earlier.max_by_key(nanos) {
                    return Ok(place);
                }
                format!("from {time} or before")
            }
            None => format!("named {wanted:?}, nor is that a time such as 2025-03-01T14:00+01:00"),
        };
        let mut message = format!("{holder} has no restore point {lack}");
        if let Some(first) = (0..points.len()).min_by_key(nanos) {
            let RestorePoint { name, finished, .. } = &points[first];
            message += &format!("; its first is {name}, from {finished}");
        }
        Err(Error::new(ErrorKind::Input, message))
    }
}

impl From<String> for At {
    fn from(name_or_time: String) -> Self {
        Self(name_or_time)
    }
}

impl From<&str> for At {
    fn from(name_or_time: &str) -> Self {
        Self(name_or_time.into())
    }
}

impl From<Time> for At {
    fn from(time: Time) -> Self {
        Self(time.to_string())
    }
}

impl From<&RestorePoint> for At {
    fn from(point: &RestorePoint) -> Self {
        Self(point.name.clone())
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
