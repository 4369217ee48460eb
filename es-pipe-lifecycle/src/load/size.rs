//! Whether there is enough data to take the place of what is there. Nothing here does I/O.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use crate::replace::check_shrink;

/// An index that is too small for the default limit gets a warning if it loses more than this share.
const SHARP: f64 = 0.5;

#[derive(Debug, Default)]
pub(super) struct SizeLimits {
    pub(super) min_docs: u64,
    pub(super) max_shrink: Option<f64>,
    /// The data comes from what it replaces, so by default none of it may go missing.
    pub(super) is_reindex: bool,
    /// The documents that are replaced, once they are counted.
    pub(super) old: Option<u64>,
}

impl SizeLimits {
    /// Takes the old count. An index that is closed, or too broken to be counted, can be replaced
    /// only where any shrink is allowed.
    pub(super) fn replaces(&mut self, counted: Result<u64>) -> Result<()> {
        match counted {
            Ok(documents) => self.old = Some(documents),
            Err(error) if error.kind() == ErrorKind::Stopped || self.is_reindex => {
                return Err(error);
            }
            Err(_) if self.max_shrink == Some(1.0) => {}
            Err(error) => return Err(error.with_remedy(Remedy::SetTo("max_shrink", "100%".into()))),
        }
        Ok(())
    }

    /// Fails if `documents` are too few, and gives a warning if they are sharply fewer than before.
    pub(super) fn check(&self, documents: u64, rejected: u64) -> Result<Option<String>> {
        let too_few = |message: String, option| {
            Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set(option)))
        };
        let min_docs = self.min_docs;
        if documents < min_docs {
            let message = format!(
                "there are {documents} documents, and at least {min_docs} are needed; check the data"
            );
            return too_few(message, "min_docs");
        }
        let old = self.old.unwrap_or(0);
        check_shrink("the index", old, documents, self.max_shrink)?;
        let lost = old.saturating_sub(documents);
        let share = lost as f64 / old.max(1) as f64;
        let shrinks = format!("the index shrinks from {old} documents to {documents}");
        match self.max_shrink {
            None if self.is_reindex && lost > rejected => {
                let causes = "a filter, a pipeline that drops documents, or ids that repeat";
                too_few(format!("{shrinks} in being read again; look for {causes}"), "max_shrink")
            }
            None if share > SHARP => Ok(Some(shrinks)),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shrink_of_exactly_the_limit_passes() {
        for percent in 0..100_u32 {
            let max_shrink = Some(f64::from(percent) / 100.0);
            let limits = SizeLimits { max_shrink, old: Some(700), ..SizeLimits::default() };
            let left = u64::from(700 - 7 * percent);
            assert_eq!(limits.check(left, 0).unwrap(), None);
            assert!(limits.check(left - 1, 0).is_err(), "{percent}%");
        }
    }
}
